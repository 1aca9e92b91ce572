import pytest

from engine.hub.catalogue import add_model


@pytest.fixture
def model(model_folder):
    return add_model(str(model_folder()))


@pytest.fixture
def wait(studio):
    return lambda work: studio.runtime.submit(work).result()

import os
from contextlib import closing
from functools import cache

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
os.environ["MLX_ENABLE_TF32"] = "0"  # newer chips would otherwise round float32 products

import httpx
import pytest
from hypothesis import HealthCheck, settings

from engine.config import EpisodeConfig, make_config
from engine.envs.registry import make_environment
from engine.packs.library import load_pack
from engine.runtime import Runtime
from engine.selfcheck import samples
from engine.store.runs import Store
from engine.studio import Studio
from tests import tiny

settings.register_profile(
    "hone", derandomize=True, max_examples=60, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("hone")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HONE_HOME", str(tmp_path / "home ü"))
    monkeypatch.delenv("HONE_SOURCES", raising=False)
    return tmp_path / "home ü"


@pytest.fixture(autouse=True)
def no_recipe_downloads(monkeypatch):
    def offline(url, **_):
        raise httpx.ConnectError("no route")

    monkeypatch.setattr(httpx, "get", offline)


@pytest.fixture(scope="session")
def model_folder(tmp_path_factory):
    return cache(lambda kind="llama": tiny.make_model(tmp_path_factory.mktemp("models") / kind, kind))


@pytest.fixture(scope="session")
def load(model_folder):
    """A model whose jobs run at once, on the test's own thread."""
    import mlx.core as mx

    from engine.chat.renderer import Renderer
    from engine.model.network import Network
    from engine.training.model import Model

    async def call(work, *args):
        return work(*args)

    @cache
    def load(kind="llama", four_bit=False):
        network = Network(model_folder(kind), four_bit)
        if not four_bit:  # so that the tolerances hold on a GPU too
            network.model.set_dtype(mx.float32)
        return Model(network, Renderer(network.tokenizer), call, call, 4096)

    return load


@pytest.fixture(scope="session")
def handbook():
    return load_pack("handbook")


@pytest.fixture(scope="session")
def env(handbook):
    return make_environment(handbook, EpisodeConfig())


@pytest.fixture
def tiny_pack(tmp_path):
    return samples.make_pack(tmp_path / "tiny")


@pytest.fixture
def tiny_options(model_folder, tiny_pack):
    return {"pack": str(tiny_pack), "model": str(model_folder()), **samples.OPTIONS}


@pytest.fixture
def store():
    with closing(Store()) as store:
        yield store


@pytest.fixture
def studio(store):
    with closing(Runtime()) as runtime:
        yield Studio(runtime, store)


@pytest.fixture
def train(studio, tiny_options):
    def train(**options):
        async def whole():
            config = make_config(tiny_options | {key.replace("__", "."): value for key, value in options.items()})
            return await studio.wait(await studio.start((await studio.preflight(config)).require()))

        return studio.runtime.submit(whole()).result()

    return train


@pytest.fixture
def script(load, monkeypatch):
    """Has a random model say what a function makes of its prompt. Everything but the draw itself still runs."""
    from engine.model.draw import Request

    take, tokenizer = Request.take, load().renderer.tokenizer

    def script(reply):
        def scripted(request, token, *rest):
            if request.rule:
                return take(request, token, *rest)
            if not request.sampled:
                request.script = [*tokenizer.encode(reply(tokenizer.decode(request.ids)), add_special_tokens=False), 2]
            return take(request, request.script[len(request.sampled)], *rest)

        monkeypatch.setattr(Request, "take", scripted)

    return script

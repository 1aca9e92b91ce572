import anthropic
import httpx
import openai
import pytest

from engine.hub.catalogue import add_model
from engine.model.draw import Request


@pytest.fixture
def server(studio):
    yield studio.runtime.submit(studio.serve("127.0.0.1", 0)).result()
    studio.runtime.submit(studio.stop_serving()).result()


@pytest.fixture
def model(model_folder):
    return add_model(str(model_folder()))


@pytest.fixture
def http(server):
    with httpx.Client(base_url=server.url, timeout=60, trust_env=False) as client:
        yield client


@pytest.fixture
def gpt(server):
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused", max_retries=0) as client:
        yield client


@pytest.fixture
def claude(server):
    with anthropic.Anthropic(base_url=f"{server.url}/anthropic", api_key="unused", max_retries=0) as client:
        yield client


@pytest.fixture
def say(load, monkeypatch):
    """Puts words in a random model's mouth. Everything but the draw itself still runs."""
    take = Request.take

    def say(text, kind="llama"):
        script = [*load(kind).renderer.tokenizer.encode(text, add_special_tokens=False), 2]
        monkeypatch.setattr(Request, "take", lambda own, _, *rest: take(own, script[len(own.sampled)], *rest))
        return len(script)

    return say

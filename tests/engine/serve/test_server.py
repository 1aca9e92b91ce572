import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.errors import InputError
from engine.events import Gated
from engine.making.draft import save
from engine.making.scenarios import simulator_draft
from engine.model.network import Network
from engine.model.sampler import Sampler
from engine.report import Gate
from engine.serve import service
from engine.serve.guard import MAX_BODY_MB, api_token, token_path
from engine.serve.server import open_server

CHAT = "/v1/chat/completions"


def body(model, text="Hello?", **more):
    return {"model": model, "messages": [{"role": "user", "content": text}], "max_tokens": 8, "temperature": 0} | more


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_only_this_machines_own_programs_are_answered(http, server):
    for headers in ({"Host": "evil.example"}, {"Origin": "http://evil.example"}, {"Origin": "null"}):
        assert http.get("/v1/models", headers=headers).status_code == 403
    reply = http.get("/openai/v1/models", headers={"Host": "localhost:1", "Origin": "http://localhost:1"})
    assert (reply.status_code, "access-control-allow-origin" in reply.headers) == (200, False)
    changing = [path for path, methods in http.get("/api/openapi.json").json()["paths"].items() if "post" in methods]
    assert len(changing) == 13
    assert {http.post(path, headers={"Authorization": b"Bearer \xe9"}).status_code for path in changing} == {401}
    assert token_path().stat().st_mode & 0o077 == 0
    assert http.head("/anthropic").status_code == 200


def test_any_other_address_needs_the_key_for_everything(http, server):
    server.uvicorn.config.app.local = False  # as if it were listening elsewhere
    assert {http.get(path).status_code for path in ("/v1/models", "/api/health", "/api/openapi.json")} == {401}
    assert http.get("/v1/models", headers={"x-api-key": api_token(), "Host": "mac.local"}).status_code == 200


def test_a_port_in_use_is_named(server, studio):
    with pytest.raises(InputError, match="listening there already"):
        studio.runtime.submit(open_server(studio, "127.0.0.1", int(server.url.rpartition(":")[2]), "")).result()


def test_limits_are_refused_and_a_disconnect_frees_its_place(http, server, model, monkeypatch):
    chunks = [b" " * 2**20] * (MAX_BODY_MB + 1)
    assert http.post(CHAT, content=b"".join(chunks)).status_code == 413
    assert http.post("/anthropic/v1/messages", content=iter(chunks)).json()["error"]["type"] == "request_too_large"

    monkeypatch.setattr(service, "MAX_REQUESTS", 1)
    step = Sampler.step
    monkeypatch.setattr(Sampler, "step", lambda *given: time.sleep(0.02) or step(*given))
    with http.stream("POST", CHAT, json=body(model, max_tokens=4000, stream=True)) as reply:
        lines = reply.iter_lines()
        next(lines)
        assert http.post(CHAT, json=body(model)).status_code == 429
    until(lambda: len(server.service.recent) == 2)
    with pytest.raises(Exception, match="timed out"):
        http.post(CHAT, json=body(model, max_tokens=4000), timeout=1)
    until(lambda: len(server.service.recent) == 3)
    assert [served.outcome for served in server.service.recent] == ["Disconnected"] * 2 + ["Refused"]
    assert http.post(CHAT, json=body(model)).status_code == 200


def test_concurrent_requests_share_passes_and_say_what_they_would_alone(http, model, monkeypatch):
    step, batches = Sampler.step, []
    monkeypatch.setattr(Sampler, "step", lambda *given: batches.append(step(*given)) or batches[-1])

    def ask(number):
        return http.post(CHAT, json=body(model, f"Question {number}", max_tokens=60)).json()["choices"]

    with ThreadPoolExecutor(20) as clients:
        together = list(clients.map(ask, range(20)))
    assert 2 < max(map(len, batches)) <= 16
    assert together[:4] == [ask(number) for number in range(4)]


def test_stopping_the_server_ends_its_streams_with_an_error(http, studio, model, monkeypatch, caplog):
    step = Sampler.step
    monkeypatch.setattr(Sampler, "step", lambda *given: time.sleep(0.02) or step(*given))
    with http.stream("POST", CHAT, json=body(model, max_tokens=4000, stream=True)) as reply:
        stopping = studio.runtime.submit(studio.stop_serving())
        assert b"shutting down" in reply.read()
    stopping.result()
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


def test_latest_stays_the_newest_release_while_other_runs_come_and_go(http, train, store):
    released = train(sft__epochs=1, rl__enabled=False).id
    store.record(released, Gated(Gate(released="sft")))
    train(model=released, rl__steps=1, rl__learning_rate=1e-9, sft__enabled=False)  # rolled back
    assert {http.post(CHAT, json=body(name)).json()["model"] for name in ("latest", "default")} == {f"{released}:sft"}


def test_a_broken_pass_fails_its_requests_and_no_later_one(http, model, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Network, "logits", lambda *_: 1 / 0)
        assert http.post(CHAT, json=body(model)).json()["error"]["type"] == "server_error"
        assert "event: error" in http.post("/anthropic/v1/messages", json=body(model, stream=True)).text
    assert http.post(CHAT, json=body(model)).status_code == 200


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "user", "tool", "text", "required"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["role", "content", "type", "name", "function", "input_schema"]), inner)
    ),
    max_leaves=6,
)
FIELDS = ["messages", "input", "tools", "tool_choice", "stop", "system", "temperature", "top_p", "top_k", "seed"]


@pytest.mark.parametrize("path", [CHAT, "/v1/responses", "/anthropic/v1/messages"])
@given(field=st.sampled_from(FIELDS), value=JSON)
def test_any_body_is_answered_or_refused_as_the_clients_fault(http, model, path, field, value):
    sent = body(model, input="Hi", max_tokens=1, max_output_tokens=1, temperature=1) | {field: value}
    reply = http.post(path, content=json.dumps(sent))
    assert reply.status_code == 200 or (reply.status_code == 400 and reply.json()["error"]["message"]), reply.text


def test_a_run_is_started_followed_served_and_cancelled(http, tiny_options, model, studio):
    http.headers["Authorization"] = f"Bearer {api_token()}"
    assert "Did you mean" in http.post("/api/runs", content='{"rl": {"step": 1}}').json()["error"]["message"]
    assert http.get("/api/runs/nope").status_code == 404
    run = http.post("/api/runs", json=tiny_options | {"rl.steps": 9999, "sft.epochs": 20}).json()["id"]
    with http.stream("GET", f"/api/runs/{run}/events") as reply:
        lines = reply.iter_lines()
        assert next(lines) == "event: report"
        next(line for line in lines if '"reward"' in line and '"stage":"rl"' in line)
        assert http.post(CHAT, json=body(f"{run}:sft")).status_code == 200
        assert len(studio.load.__self__._loaded) == 1  # one copy of the weights
        assert http.post(f"/api/runs/{run}/cancel").json()["status"] == "cancelled"
        rest = list(lines)
    assert ("event: ended" in rest, json.loads(rest[-2][6:])["status"]) == (True, "cancelled")
    assert [report["id"] for report in http.get("/api/runs").json()] == [run]

    assert http.get("/api/hardware").json()["cores"] > 0
    assert "handbook" in [pack["name"] for pack in http.get("/api/packs").json()]
    status = http.post("/api/models/download", json={"name": model}).json()["model"]
    assert (status["state"], status["serving_context"]) == ("installed", 4096)


def test_a_simulator_is_reset_and_stepped(http):
    task = save(simulator_draft("navigation"), "walk").splits["probe"][0]
    assert http.post("/api/packs/walk/reset").status_code == 401
    http.headers["authorization"] = f"Bearer {api_token()}"
    first = http.post("/api/packs/walk/reset", json={"task": task.id}).json()
    assert (first["observation"], first["done"]) == (task.question, False)
    actions = ["jump", *task.answer.split(", "), "north"]
    bad, *_, last, late = (http.post(f"/api/games/{first['id']}/step", json={"action": action}) for action in actions)
    assert (bad.json()["reward"], last.json()["reward"], last.json()["success"], late.status_code) == (
        -0.1,
        0.98,
        True,
        409,
    )
    assert [http.post(f"/api/packs/{name}/reset").status_code for name in ("walk", "handbook")] == [200, 404]

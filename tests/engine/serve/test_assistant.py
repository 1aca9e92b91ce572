import pytest

from engine.serve.guard import api_token


@pytest.fixture
def api(http):
    assert http.get("/api/assistant/conversations").status_code == 401
    http.headers["authorization"] = f"Bearer {api_token()}"
    http.base_url = http.base_url.join("/api/assistant")
    return http


def test_chat_tools_and_corrections(api, model, script):
    script(lambda prompt: "Noon." if "Result:" in prompt else "CALL current_time {}")
    assert [tool["name"] for tool in api.put("/tools/time", json={"enabled": True}).json() if tool["enabled"]] == [
        "time"
    ]
    talk = api.post("/chat", json={"model": model, "text": "What time is it?"}).json()
    assert [message["role"] for message in talk["messages"]] == ["user", "assistant", "tool", "assistant"]
    events = api.post("/chat", json={"conversation": talk["id"], "text": "Thanks", "stream": True}).text
    assert events.count("event: turn") > 1 and events.count("event: conversation") == 1
    assert [call["tool"] for call in api.get("/audit").json()] == ["current_time"]
    assert api.post(f"/conversations/{talk['id']}/correct", json={"reply": "Welcome."}).json()["split"] == "train"
    assert api.delete(f"/conversations/{talk['id']}").status_code == 204
    assert api.get(f"/conversations/{talk['id']}").status_code == 404
    assert api.post("/chat", json={"model": "someone/else", "text": "Hi"}).status_code == 404


def test_improve_notes_and_agents(api, model, script, tmp_path):
    script(lambda prompt: "Done." if "Result:" in prompt else 'CALL bash {"command": "echo 1 > made"}')
    record = api.post(
        "/improvements", json={"model": model, "wish": {"request": "Do it", "check": "false", "tries": 1}}
    ).json()
    assert (record["verdict"], [row["id"] for row in api.get("/improvements").json()]) == ("rejected", [record["id"]])
    assert "Rejected" in api.get(f"/improvements/{record['id']}/report").text
    [note] = api.get("/notes").json()
    assert (api.delete(f"/notes/{note['id']}").status_code, api.get("/notes").json()) == (204, [])
    (folder := tmp_path / "project").mkdir()
    [work] = api.post("/agents", json={"model": model, "folder": str(folder), "task": "Make it"}).json()
    assert not (folder / "made").exists()
    assert api.post(f"/agents/{work['id']}/apply").json()["applied"] and (folder / "made").read_text() == "1\n"
    assert "Three.js" in api.post("/scenes", json={"model": model, "request": "An island"}).json()["error"]["message"]
    assert api.get("/../openapi.json").status_code == 200

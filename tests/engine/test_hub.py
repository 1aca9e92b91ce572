"""The catalogue, and downloads against a stand-in for the hub on the loopback address."""

import asyncio
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants, hf_api

from engine.errors import InputError
from engine.hub import download as download_module
from engine.hub.catalogue import add_model, catalogue, remove_model
from engine.hub.download import download
from engine.hub.files import find_model
from engine.planning.duration import record_speed
from engine.planning.machine import GPU_MODEL, Machine

COMMIT = "a" * 40
MAC = Machine(system="test", chip="test", cores=8, memory_gb=16, device="Metal", gflops=3000)


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.do_GET(send=False)

    def do_GET(self, send=True):
        files, path = self.server.files, self.path.partition("?")[0]
        name = path.rpartition("/")[2]
        if "/tree/" in path:
            body = json.dumps(
                [{"type": "file", "path": n, "size": len(b), "oid": COMMIT} for n, b in files.items()]
            ).encode()
        elif path.startswith("/api/"):
            body = json.dumps({"id": "a/b", "sha": COMMIT, "siblings": [{"rfilename": n} for n in files]}).encode()
        else:
            body = files[name]
        start = int(re.findall(r"\d+", self.headers.get("Range", "0"))[0])
        self.send_response(206 if "Range" in self.headers else 200)
        headers = {
            "ETag": hashlib.sha256(body).hexdigest(),
            "X-Repo-Commit": COMMIT,
            "Content-Length": len(body) - start,
        }
        for key, value in headers.items():
            self.send_header(key, str(value))
        self.end_headers()
        if send:
            self.server.requests.append((name, start))
            self.wfile.write(self.server.spoil(name, body[start:]))

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(model_folder, tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files = {path.name: path.read_bytes() for path in model_folder().iterdir()} | {"evil.py": b"1/0"}
        server.requests, server.spoil = [], lambda name, body: body
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(hf_api.api, "endpoint", address)
        monkeypatch.setattr(download_module, "CHUNK_BYTES", 1000)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def state():
    return next((entry.state for entry in catalogue(MAC) if entry.name == "a/b"), None)


def test_a_broken_download_resumes_and_only_a_whole_model_is_installed(hub):
    files, seen = find_model(add_model("a/b")), []
    assert (state(), files.revision) == ("absent", COMMIT)
    hub.spoil = lambda name, body: body[:50_000] if name == "model.safetensors" else body
    with pytest.raises(InputError, match="Check the network"):
        asyncio.run(download(files, lambda *_: None))
    assert state() == "partial"

    hub.spoil = lambda name, body: body
    asyncio.run(download(files, lambda done, total: seen.append(done / total)))
    assert (state(), seen[-1]) == ("installed", 1)
    assert [start for name, start in hub.requests if name == "model.safetensors"] == [0, 50_000]
    assert (files.folder / "model.safetensors").read_bytes() == hub.files["model.safetensors"]
    assert not (files.folder / "evil.py").exists()
    remove_model("a/b")
    assert (state(), files.folder.exists()) == (None, False)


def test_damaged_weights_are_thrown_away(hub):
    hub.spoil = lambda name, body: body[::-1] if name == "model.safetensors" else body
    with pytest.raises(InputError, match="arrived damaged"):
        asyncio.run(download(find_model(add_model("a/b")), lambda *_: None))
    assert state() == "absent"


def test_the_catalogue_rates_for_this_machine_and_prefers_a_measured_speed():
    entries = {entry.name: entry for entry in catalogue(MAC)}
    assert len(entries) >= 14
    for name, entry in entries.items():
        size, unit = re.search(r"-([\d.]+)([BM])\b", name).groups()
        assert entry.shape.parameters == pytest.approx(float(size) * {"B": 1e9, "M": 1e6}[unit], rel=0.25), name
    assert (entries[GPU_MODEL].rating, entries["mlx-community/Qwen3-32B-4bit"].rating) == ("recommended", "too large")
    record_speed(GPU_MODEL, 1.0)
    slow = next(entry for entry in catalogue(MAC) if entry.name == GPU_MODEL)
    assert (slow.speed, slow.measured, slow.rating) == (1, True, "feasible")

import json
import shutil
from types import SimpleNamespace

import httpx
import huggingface_hub
import pytest
from huggingface_hub.errors import LocalEntryNotFoundError

from engine.config import make_config
from engine.errors import InputError
from engine.hub.files import find_model
from engine.hub.shape import Shape
from engine.paths import bundled
from engine.planning import preflight as preflight_module
from engine.planning.machine import GPU_MODEL, Machine
from engine.planning.memory import make_plan
from engine.planning.preflight import preflight
from engine.planning.workload import TYPICAL

LAPTOP = Machine(system="test", chip="test", cores=2, memory_gb=16, device="CPU", gflops=100)


@pytest.fixture
def check(tiny_options, home):
    home.mkdir()
    return lambda machine=LAPTOP, **options: preflight(make_config(tiny_options | options), machine)


def test_the_default_model_follows_the_device():
    assert "SmolLM2-135M" in LAPTOP.default_model
    assert LAPTOP.model_copy(update={"device": "Metal"}).default_model == "mlx-community/Qwen3-0.6B-4bit"


def test_a_slow_blas_names_the_package(check, monkeypatch):
    monkeypatch.setattr(preflight_module, "sys", SimpleNamespace(platform="linux"))
    assert check().ready
    with pytest.raises(InputError, match="apt install libopenblas0"):
        check(LAPTOP.model_copy(update={"gflops": 3})).require()


def test_too_little_memory_or_disk_is_refused(check, monkeypatch):
    with pytest.raises(InputError, match=r"memory_gb allows 0\.2 GB"):
        check(memory_gb=0.2).require()
    with pytest.raises(InputError, match="this machine can spare"):
        check(LAPTOP.model_copy(update={"memory_gb": 0.5})).require()
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1e8))
    with pytest.raises(InputError, match=r"0\.1 GB free"):
        check().require()


def test_a_run_with_nothing_to_train_is_refused(check):
    with pytest.raises(InputError, match="nothing to train"):
        check(**{"sft.enabled": False, "rl.enabled": False}).require()


@pytest.mark.parametrize(
    ("status", "message"), [(404, "has no model"), (401, "has no model"), (None, "Check the network")]
)
def test_an_unknown_model_is_told_from_a_dead_network(monkeypatch, status, message):
    def download(*_, **__):
        cause = (
            httpx.HTTPStatusError("", request=None, response=httpx.Response(status))
            if status
            else httpx.ConnectError("")
        )
        raise LocalEntryNotFoundError("not cached") from cause

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    with pytest.raises(InputError, match=message):
        find_model("nobody/nothing")


def test_a_folder_must_hold_a_whole_model_that_needs_no_code_of_its_own(model_folder, tmp_path):
    folder = shutil.copytree(model_folder(), tmp_path / "model")
    (folder / "config.json").write_text('{"model_file": "model.py"}', encoding="utf-8")
    with pytest.raises(InputError, match="never runs"):
        find_model(str(folder))
    (folder / "model.safetensors").unlink()
    with pytest.raises(InputError, match="not a whole model"):
        find_model(str(folder))


def test_a_time_budget_is_filled_but_not_overrun(check, tiny_options):
    with pytest.raises(InputError, match="not both"):
        check(minutes=1)
    del tiny_options["rl.steps"]
    short, long = (check(minutes=minutes).require() for minutes in (0.2, 20))
    assert 0.8 * 12 < short.seconds <= 12
    assert 0.99 * 1200 < long.seconds <= 1200
    assert short.config.sft.max_steps <= long.config.sft.max_steps == 30  # all of its epochs, and no more
    with pytest.raises(InputError, match="Allow more minutes"):
        check(minutes=0.001).require()


def test_the_default_gpu_model_is_planned_within_its_promise():
    shape = Shape(**json.loads((bundled("resources") / "models.json").read_bytes())[GPU_MODEL])
    mac = LAPTOP.model_copy(update={"device": "Metal"})
    assert make_plan(shape, mac, make_config({}), TYPICAL).peak_gb <= 3.2

"""Things that go wrong. Each must end in a clear message or a recovery, with what was saved still there."""

import json
import shutil
import subprocess
import sys
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest

from engine import job, mac, trying
from engine.candidate import resolve
from engine.episode import Task
from engine.errors import HoneError, InputError
from engine.events import Activity, Progress
from engine.making.draft import save
from engine.making.goal import blank_draft
from engine.model import learner
from engine.model.adapter import load_adapter
from engine.packs.library import list_packs, load_pack
from engine.paths import adapter_dir, run_dir
from engine.store import database
from engine.store.runs import Store
from engine.store.traces import Filter
from tests.faults.kills import torture

ROOT = Path(__file__).parents[2]
STORES = sorted(Path(__file__).with_name("stores").glob("*.tar.xz"))


def wait(studio, work):
    return studio.runtime.submit(work).result(timeout=300)


def resumed(studio, report):
    return wait(studio, studio.wait(wait(studio, studio.resume(report.id))))


def once_at(studio, phase, done, action):
    def hear(run_id, event):
        if isinstance(event, Progress) and (event.phase, event.done) == (phase, done):
            studio.listeners.remove(hear)
            action(run_id)

    studio.listeners.append(hear)


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[-100] ^= 1
    path.write_bytes(data)


def test_kills_in_every_stage_lose_nothing(tmp_path, tiny_options):
    assert len(torture(tmp_path, tiny_options, kills=6)) >= 3


@pytest.mark.skipif(sys.platform != "linux", reason="the small disk is a tmpfs")
def test_a_full_disk_is_named_and_the_run_resumes(tmp_path, tiny_options):
    (disk := tmp_path / "disk").mkdir()
    small = ["bwrap", "--dev-bind", "/", "/", "--size", str(600 * 2**20), "--tmpfs", disk]
    script = [sys.executable, "-m", "tests.faults.full_disk", disk, json.dumps(tiny_options)]
    done = subprocess.run([*small, *script], cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    *messages, same = json.loads(done.stdout)
    assert [message.partition(".")[0] for message in messages] == ["The disk is full"] * 2
    assert same


def test_a_damaged_checkpoint_starts_its_stage_again_and_a_damaged_adapter_is_named(train, studio, store):
    whole = train()
    once_at(studio, "rl", 1, lambda run_id: studio.runtime.submit(studio.cancel(run_id)))
    folder = run_dir((cut := train()).id)
    flip_a_byte(folder / "rl-checkpoint.safetensors")
    (folder / "sft-checkpoint.safetensors").write_bytes(b"half")
    (folder / ".rl-checkpoint.safetensors.partial").touch()
    assert resumed(studio, cut).scoreboard == whole.scoreboard
    assert sum("checkpoint was damaged" in line.text for line in store.log(cut.id)) == 2
    assert sorted(path.parent.name for path in folder.rglob("*safetensors*")) == ["rl", "sft"]

    flip_a_byte(adapter_dir(folder, "rl") / "adapters.safetensors")
    with pytest.raises(HoneError, match=r"adapter in .* is damaged"):
        wait(studio, trying.evaluate(studio, f"{cut.id}:rl", None, lambda *_: None))
    assert wait(studio, trying.evaluate(studio, f"{cut.id}:sft", None, lambda *_: None)) == whole.scoreboard["sft"]


def test_damaged_weights_are_named(train, model_folder, tmp_path, store):
    weights = shutil.copytree(model_folder(), tmp_path / "model") / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-5000])
    with pytest.raises(InputError, match="Cannot load the model"):
        train(model=str(weights.parent))
    assert store.report("latest").status == "failed"


@pytest.mark.parametrize("fault", ["nan", "memory once", "memory always"])
def test_a_gradient_that_goes_wrong(train, studio, monkeypatch, fault):
    real, calls = learner.tree_gradient, []

    def faulty(network, adapter, examples, rl, *rest):
        calls.extend([1] * bool(rl))
        if rl and (fault == "memory always" or (fault == "memory once" and len(calls) == 1)):
            raise RuntimeError("[METAL] Command buffer execution failed: Insufficient Memory")
        broken = [replace(example, weight=float("nan")) for example in examples]
        return real(network, adapter, broken if rl and fault == "nan" else examples, rl, *rest)

    monkeypatch.setattr(learner, "tree_gradient", faulty)
    report = train()
    said = {"nan": "no longer a number", "memory once": "RL", "memory always": "Out of memory"}[fault]
    assert said in (report.error or report.gate.reason)
    assert (report.status, "rl" in report.scoreboard) == (
        "failed" if fault == "memory always" else "finished",
        fault == "memory once",
    )
    assert wait(studio, studio.runtime.model.call(load_adapter, adapter_dir(run_dir(report.id), "sft"))).rank == 16


def test_a_grader_that_throws_or_hangs_costs_only_its_episodes(train, monkeypatch):
    from engine.sandbox import code

    monkeypatch.setattr(code.call_function, "__defaults__", (replace(code.GRADER, seconds=1),))
    grader = """
def reward(completions, answer, fault, **_):
    right = completions[0][0]["content"] == answer[0]
    while not right and fault == ["hang"]:
        pass
    return [1 / (right or fault != ["throw"]) * right]
"""
    monkeypatch.setattr("engine.packs.audit.LAZY_TASKS", (1, 1))  # or it would wait for the same hang, many times
    draft = blank_draft(graders=[{"kind": "function", "code": grader}])
    for split, faults in {"train": ["", ""], "eval": [""], "probe": ["", "throw", "hang"]}.items():
        draft.splits[split] = [
            Task(f"{split}{n}", f"{split}{n}?", f"a{split}{n}", demo=True, data={"fault": f})
            for n, f in enumerate(faults)
        ]
    report = train(pack=str(save(draft, "faulty").folder), rl__enabled=False)
    assert (report.status, report.scoreboard["sft"].n, report.scoreboard["sft"].metrics["failures"]) == (
        "finished",
        1,
        2,
    )


def test_a_low_battery_pauses_a_run_until_it_has_passed(train, studio, store, monkeypatch):
    troubles, states = [], []
    monkeypatch.setattr(job, "STRAIN_SECONDS", 0.01)
    monkeypatch.setattr(mac, "strain", lambda: troubles.pop() if troubles else "")
    once_at(studio, "sft", 1, lambda _: troubles.extend(["the battery is low"] * 5))
    studio.listeners.insert(0, lambda _, event: isinstance(event, Activity) and states.append(event.state))
    report = train(rl__enabled=False)
    assert (report.status, states[-3:]) == ("finished", ["working", "paused", "working"])
    assert any("battery is low" in line.text for line in store.log(report.id))


def test_a_backup_precedes_a_migration_and_a_failed_one_changes_nothing(store, home, tmp_path, monkeypatch):
    from engine.config import make_config

    store.create("kept", make_config({}), "handbook")
    later = shutil.copytree(database.MIGRATIONS, tmp_path / "migrations")
    head = max(path.name[:4] for path in later.glob("versions/0*.py"))
    steps = "    op.execute('DELETE FROM runs')\n    op.execute('not SQL')"
    text = f"from alembic import op\nrevision, down_revision = '9999', '{head}'\ndef upgrade():\n{steps}"
    (later / "versions" / "9999_next.py").write_text(text, encoding="utf-8")
    with monkeypatch.context() as patch, pytest.raises(InputError, match="Cannot open"):
        patch.setattr(database, "MIGRATIONS", later)
        Store()
    for path in (home / "hone.sqlite", home / f"hone.{head}.backup"):
        with (engine := database.open_database(path)).connect() as connection:
            assert connection.exec_driver_sql("SELECT id FROM runs").scalars().all() == ["kept"]
        engine.dispose()


@pytest.fixture(params=STORES, ids=lambda path: path.name)
def earlier(request, home):
    """What tools/keep_store.py saved, moved here with its model."""
    with tarfile.open(request.param) as archive:
        archive.extractall(home)
    for path in home.glob("runs/*/manifest.json"):
        manifest = json.loads(path.read_bytes())
        path.write_text(json.dumps(manifest | {"base_model": str(home / "model")}), encoding="utf-8")
    return json.loads((home / "expected.json").read_bytes())


def test_a_store_from_an_earlier_version_opens_whole(earlier, studio, store):
    assert [load_pack(pack.name).digest for pack in list_packs() if pack.own] == earlier["packs"]
    for name, olds in earlier.get("records", {}).items():
        news = [record.model_dump(mode="json") for record in getattr(studio.shelves, name).all()]
        assert all(old.items() <= new.items() for old, new in zip(olds, news, strict=True))
    for was in earlier["runs"]:
        report = store.report(was["report"]["id"])
        assert was["report"].items() <= report.model_dump(mode="json").items()
        traces = [json.loads(json.dumps(trace.as_json())) for trace in store.traces.each(Filter(report.id))]
        assert all(old.items() <= new.items() for old, new in zip(was["traces"], traces, strict=True))
        assert store.curves(report.id)["sft", "loss"][1] == was["loss"]
        if report.status == "finished":
            assert (
                wait(studio, resolve(store, f"{report.id}:sft").load(studio))[1].rank
                == store.config(report.id).lora.rank
            )
        else:
            assert resumed(studio, report).status == "finished"
            assert not any("damaged" in line.text for line in store.log(report.id))

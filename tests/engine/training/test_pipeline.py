import json
import shutil
import threading

import numpy as np
import pytest
from safetensors.numpy import load_file

from engine import trying
from engine.config import make_config
from engine.errors import HoneError, InputError
from engine.events import Activity, Measured, Progress
from engine.model import adapter as adapter_module
from engine.paths import adapter_dir, run_dir
from engine.store.traces import Filter
from engine.training import fit, pipeline


def wait(studio, work):
    return studio.runtime.submit(work).result(timeout=300)


def start(studio, options):
    return wait(studio, studio.start(wait(studio, studio.preflight(make_config(options))).require()))


def weights(run_id, stage):
    arrays = load_file(adapter_dir(run_dir(run_id), stage) / "adapters.safetensors")
    return np.concatenate([arrays[name].ravel() for name in sorted(arrays)])


def episodes(store, run_id, **where):
    return [trace.episode for trace in store.traces.each(Filter(run_id, **where))]


def test_a_run_keeps_everything_and_the_probe_is_only_ever_scored(train, store, tiny_pack):
    """Rule 9."""
    report = train()
    assert (report.status, report.rl_steps_done, list(report.scoreboard)) == ("finished", 3, ["base", "sft", "rl"])
    assert report.seconds > 0
    assert report.peak_gb > 0
    counts = {
        (stage, split): store.traces.count(Filter(report.id, stage, split))
        for stage, split in [("base", "probe"), ("sft", "train"), ("sft", "eval"), ("rl", "train"), ("rl", "probe")]
    }
    assert list(counts.values()) == [6, 6, 3, 3 * 3 * 4, 6]
    assert all(t.episode.task.id.startswith(t.summary.split) for t in store.traces.each(Filter(report.id)))
    assert len({episode.messages[0] for episode in episodes(store, report.id)}) == 1  # the same instructions for all

    curves = store.curves(report.id)
    assert curves["sft", "loss"][1][-1] < curves["sft", "loss"][1][0] / 2
    assert curves["sft", "answer_tokens_kept"][1] == [1]
    manifest = json.loads((run_dir(report.id) / "manifest.json").read_bytes())
    assert {"config", "seed", "versions", "hardware", "model_revision", "pack_digest"} <= manifest.keys()
    assert not list(run_dir(report.id).glob("*checkpoint*"))


def test_another_probe_changes_nothing_that_is_trained(train, tiny_pack):
    """Rule 9."""
    first = train()
    probe = tiny_pack / "probe.jsonl"
    probe.write_bytes(b"".join(probe.read_bytes().splitlines(keepends=True)[::2]))
    assert (weights(train().id, "rl") == weights(first.id, "rl")).all()


def test_what_is_scored_is_the_saved_adapter(train, studio, store, tiny_pack, monkeypatch):
    """Rule 7: the file is swapped for one that changes nothing, and the scoreboard follows the file."""

    def save_blank(adapter, folder, notes):
        blank = {name: weight * 0 for name, weight in adapter.weights.items()}
        adapter_module.save_adapter(type(adapter)(**{**vars(adapter), "weights": blank}), folder, notes)

    honest = train(rl__enabled=False)
    monkeypatch.setattr(fit, "save_adapter", save_blank)
    blanked = train(rl__enabled=False)

    def said(run_id, stage):
        return [episode.messages for episode in episodes(store, run_id, stage=stage, split="probe")]

    assert said(blanked.id, "sft") == said(blanked.id, "base") != said(honest.id, "sft")
    shutil.rmtree(tiny_pack)  # the run has its own copy
    assert wait(studio, trying.evaluate(studio, f"{honest.id}:sft", None, lambda *_: None)) == honest.scoreboard["sft"]


@pytest.mark.parametrize(("phase", "done"), [("base-eval", 2), ("sft", 7), ("sft-eval", 1), ("rl", 1), ("rl", 2)])
def test_a_resumed_run_equals_an_uninterrupted_one(train, studio, store, tiny_options, phase, done):
    """Rule 8."""
    whole = train()

    def cancel(run_id, event):
        if isinstance(event, Progress) and (event.phase, event.done) == (phase, done):
            studio.listeners.remove(cancel)
            studio.runtime.submit(studio.cancel(run_id))

    studio.listeners.append(cancel)
    cancelled = train()
    assert cancelled.status == "cancelled"
    resumed = wait(studio, studio.wait(wait(studio, studio.resume(cancelled.id))))

    assert (weights(whole.id, "rl") != weights(whole.id, "sft")).any()
    assert (weights(resumed.id, "rl") == weights(whole.id, "rl")).all()
    assert (resumed.scoreboard, resumed.gate) == (whole.scoreboard, whole.gate)
    assert episodes(store, resumed.id, stage="rl") == episodes(store, whole.id, stage="rl")
    assert store.traces.count(Filter(resumed.id)) == store.traces.count(Filter(whole.id))


def test_a_checkpoint_that_cannot_be_written_leaves_the_one_before(tmp_path):
    """Rule 8."""
    from engine.files import atomic

    (tmp_path / "file").write_bytes(b"old")
    with pytest.raises(OSError, match="disk full"), atomic(tmp_path / "file") as file:
        file.write(b"half")
        raise OSError("disk full")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("file", b"old")]


def test_sft_can_be_off_and_qwen3_trains_in_four_bits(train, model_folder):
    alone = train(sft__enabled=False, rl__steps=50)
    assert (alone.rl_steps_done, alone.gate.released) == (4, None)
    assert "needs demonstrations" in alone.gate.reason
    report = train(model=str(model_folder("qwen3")), weights="4bit", sft__epochs=2, rl__steps=1, lora__layers=1)
    assert (report.status, list(report.scoreboard)) == ("finished", ["base", "sft", "rl"])


def test_long_demonstrations_are_cut_and_the_loss_is_reported(train, store):
    report = train(sft__max_tokens=230, sft__epochs=1, rl__enabled=False)
    assert 0 < store.curves(report.id)["sft", "answer_tokens_kept"][1][0] < 0.9
    assert any(line.notice and "answer tokens" in line.text for line in store.log(report.id))
    with pytest.raises(InputError, match=r"sft\.max_tokens"):
        train(sft__max_tokens=16)


def test_rl_that_diverges_ends_in_a_verdict(train):
    report = train(rl__learning_rate=1e30, rl__steps=3, rl__checks=3)
    assert report.status == "finished"
    assert report.gate.released != "rl"
    assert "lower learning rate" in report.gate.reason


def test_an_unexpected_error_fails_the_run_which_can_then_resume(train, studio, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "train_rl", lambda *_: 1 / 0)
        failed = train()
    assert (failed.status, "ZeroDivisionError" in failed.error) == ("failed", True)
    resumed = wait(studio, studio.wait(wait(studio, studio.resume(failed.id))))
    assert (resumed.status, resumed.error) == ("finished", "")


def test_listeners_hear_the_end_even_when_the_store_cannot_be_written(train, studio, store, monkeypatch):
    def full(*_):
        raise OSError("No space left on device")

    heard = []
    studio.listeners.append(lambda _, event: heard.append(event))
    monkeypatch.setattr(store, "record", full)
    with pytest.raises(HoneError, match="No space left"):
        train()
    assert (heard[-1].status, store.report("latest").status) == ("failed", "interrupted")


def test_runs_queue_and_a_paused_one_still_answers_questions(studio, store, tiny_options):
    paused, working, steps = threading.Event(), [], []

    def listen(run_id, event):
        if event == Activity("working"):
            working.append(run_id)
        elif event == Activity("paused"):
            paused.set()
        elif isinstance(event, Measured) and event.stage == "rl" and event.step:
            steps.append(event.step)
        elif isinstance(event, Progress) and event.phase == "rl" and not paused.is_set():
            studio.runtime.submit(studio.pause(run_id, True))

    studio.listeners.append(listen)
    first, second = start(studio, tiny_options), start(studio, tiny_options | {"sft.epochs": 1})
    assert paused.wait(120)
    streamed = []
    answers = wait(
        studio, trying.compare(studio, first, "Is it raining?", watch=lambda stage, _: streamed.append(stage))
    )
    assert (list(answers), working, steps) == (["base", "sft"], [first], [])
    assert streamed.index("sft") < len(streamed) - streamed[::-1].index("base")  # at once, not in turn

    wait(studio, studio.pause(first, False))
    assert [wait(studio, studio.wait(run_id)).status for run_id in (first, second)] == ["finished"] * 2

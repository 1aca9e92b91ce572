import json
from dataclasses import replace

import pytest

from engine import trying
from engine.candidate import resolve
from engine.config import make_config
from engine.episode import Task
from engine.errors import InputError
from engine.packs.folder import write_pack
from engine.packs.pack import PackInfo
from engine.paths import saved_adapter
from engine.planning import preflight
from engine.store.traces import Filter
from engine.training import pipeline
from engine.training.scoreboard import macro_f1


def run(studio, **options):
    async def whole():
        config = make_config({"episode.max_new_tokens": 24, "rl.steps": 1, "rl.tasks_per_step": 3} | options)
        return await studio.wait(await studio.start((await studio.preflight(config)).require()))

    return studio.runtime.submit(whole()).result()


def weights(folder):
    return (folder / "adapters.safetensors").read_bytes()


def test_a_lost_round_is_rolled_back_and_the_probes_uses_are_counted(train, studio, store, monkeypatch):
    first = train(rl__enabled=False, lora__rank=4)
    kept, scored, score = weights(saved_adapter(first.id, "sft")), [], pipeline._score_probe
    monkeypatch.setattr(pipeline, "_score_probe", lambda *given: scored.append(given[1]) or score(*given))
    second = run(studio, model=f"{first.id}:sft", **{"rl.learning_rate": 1e-9})

    assert scored == ["rl"]  # SFT is not repeated, and its probe episodes are borrowed
    assert second.scoreboard["base"] == first.scoreboard["sft"]
    assert (second.pack, second.name[-7:], store.config(second.id).seed) == ("tiny", "round 2", 1)
    assert (second.gate.released, second.gate.probe_uses) == (None, 2)
    assert "rolled back" in second.gate.reason
    assert "judged 2 rounds" in second.gate.reason
    assert run(studio, model=second.id).gate.probe_uses == 3

    with pytest.raises(InputError, match=r"lora\.rank cannot change"):
        run(studio, model=second.id, **{"lora.rank": 8})
    store.delete(first.id)
    assert weights(resolve(store, second.id).adapter) == kept


def test_base_scores_are_borrowed_only_from_the_same_revision_and_settings(train, store, monkeypatch):
    def borrowed(**options):
        report = train(sft__epochs=1, rl__enabled=False, **options)
        assert store.traces.count(Filter(report.id, "base")) == 6
        return any("which stands" in line.text for line in store.log(report.id))

    assert [borrowed(), borrowed()] == [False, False]  # a folder may have changed
    find = preflight.find_model
    monkeypatch.setattr(preflight, "find_model", lambda name: replace(find(name), revision="abc"))
    assert [borrowed(), borrowed(seed=1), borrowed(episode__max_new_tokens=9)] == [False, True, False]


def test_a_choice_pack_trains_and_exports_its_predictions(train, studio, tmp_path):
    words = iter(f"w{number} x{number}" for number in range(99))
    splits = {
        split: [Task(f"{split}{n}", next(words), "yes" if n % 4 else "no", demo=split == "train") for n in range(8)]
        for split in ("train", "eval", "probe")
    }
    write_pack(tmp_path / "p", PackInfo(name="p", environment="choice", classes=("yes", "no")), [], splits)
    report = train(pack=str(tmp_path / "p"), rl__steps=1)
    metrics = report.scoreboard["sft"].metrics
    assert (metrics["invalid"], "unsupported" in metrics) == (0, False)

    out = tmp_path / "predictions.json"
    studio.runtime.submit(trying.evaluate(studio, f"{report.id}:sft", None, lambda *_: None, out)).result()
    answers = json.loads(out.read_bytes())
    assert list(answers) == [task.id for task in splits["probe"]]
    assert metrics["accuracy"] == sum(answers[task.id] == task.answer for task in splits["probe"]) / 8


def test_macro_f1_of_the_majority_class_is_the_papers():
    labels = ["yes"] * 276 + ["no"] * 169 + ["maybe"] * 55
    assert macro_f1(["yes"] * 500, labels) == pytest.approx(0.2371, abs=1e-4)

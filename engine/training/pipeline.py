"""The whole job: base eval → SFT → eval → RL → eval → release gate.

A resumed run comes through here again. Stages that were scored are skipped, and training picks up its checkpoint.
"""

from collections.abc import Mapping, Sequence

from engine.episode import STAGE_NAMES, Episode, Stage, Task
from engine.events import SCORING, Episodes, Gated, Logged, Scored
from engine.model.adapter import Adapter, load_adapter
from engine.paths import adapter_dir
from engine.training.fit import Position
from engine.training.gate import decide
from engine.training.rl import train_rl
from engine.training.run import Run
from engine.training.scoreboard import stage_score
from engine.training.sft import demonstrations, train_sft


async def pipeline(run: Run, probe: Sequence[Task], scored: Mapping[Stage, Sequence[Episode]], uses: int) -> None:
    """`uses` counts the rounds that this probe has judged."""
    config, model = run.config, run.model
    probes: dict[Stage, Sequence[Episode]] = {}
    remarks = []

    async def score(stage: Stage, adapter: Adapter | None) -> None:
        probes[stage] = scored.get(stage) or await _score_probe(run, stage, adapter, probe)
        run.emit(Scored(stage, stage_score(probes[stage], run.env.classes)))

    async def conclude(stage: Stage, position: Position) -> Adapter | None:
        """What is scored is the saved adapter, reloaded, since that is what would be served."""
        remarks.append(position.stopped)
        if position.best is None:
            return None
        run.emit(Logged(f"{STAGE_NAMES[stage]} keeps step {position.best_step}, its best on the held-out tasks."))
        saved = await model.call(load_adapter, adapter_dir(run.folder, stage))
        await score(stage, saved)
        return saved

    earlier = adapter_dir(run.folder, "base")  # a further round starts from the last one's adapter
    start = await model.call(load_adapter, earlier) if earlier.exists() else None
    adapter, held_out = start or await model.call(model.network.new_adapter, config.lora, config.seed), 0.0
    demos = await demonstrations(run)  # first, so that settings which cannot work cost no time
    await score("base", start)

    if demos:
        position = await train_sft(run, adapter, demos)
        adapter = await conclude("sft", position) or adapter
        held_out = position.best[0] if position.best else 0.0
    elif start:
        held_out = stage_score(await run.evaluate(start, run.checks), run.env.classes).success

    if config.rl.enabled:
        await conclude("rl", await train_rl(run, adapter, held_out))

    run.progress("gate", 1, 1)
    run.emit(Gated(decide(probes, " ".join(filter(None, remarks)), start is not None, uses)))


async def _score_probe(run: Run, stage: Stage, adapter: Adapter | None, probe: Sequence[Task]) -> list[Episode]:
    run.progress(SCORING[stage], 0, len(probe))
    episodes = await run.evaluate(adapter, probe, lambda done: run.progress(SCORING[stage], done, len(probe)))
    run.emit(Episodes(stage, "probe", 0, tuple(episodes)))
    return episodes

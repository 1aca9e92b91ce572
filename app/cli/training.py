"""Commands that run a model."""

import signal
from collections.abc import Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from app.cli.console import Json, RunId, err, open_studio, say, say_error, say_json, say_table

if TYPE_CHECKING:
    from engine.planning.preflight import Ready
    from engine.report import Report
    from engine.studio import Studio

PackOption = Annotated[str | None, typer.Option(help="A pack's name or folder.")]
Assignments = Annotated[list[str] | None, typer.Option("--set", help="Any option, as rl.steps=20.")]
HarnessOption = Annotated[
    str | None,
    typer.Option(help="For Harbor tasks: shell, mini-swe-agent, claude-code, codex, harbor:NAME or a command."),
]
RanksOption = Annotated[int | None, typer.Option(min=1, max=64, help="Processes here that share the work.")]
HostfileOption = Annotated[str | None, typer.Option(help="A JSON file of machines that share the work.")]


def train(
    config_file: Annotated[Path | None, typer.Argument(metavar="[CONFIG.yaml]", help="Options, as YAML.")] = None,
    pack: PackOption = None,
    model: Annotated[
        str | None, typer.Option(help="A Hugging Face id, a folder, or a run or adapter to go on from.")
    ] = None,
    preset: Annotated[str | None, typer.Option(help="quick, balanced or deep.")] = None,
    alg: Annotated[str | None, typer.Option(help="grpo, dapo or dr-grpo.")] = None,
    harness: HarnessOption = None,
    seed: int | None = None,
    ranks: RanksOption = None,
    hostfile: HostfileOption = None,
    minutes: Annotated[float | None, typer.Option(help="A time budget for each round.")] = None,
    rounds: Annotated[int, typer.Option(min=1, help="Train again from what each round leaves standing.")] = 1,
    assignments: Assignments = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check everything and show the plan.")] = False,
    as_json: Json = False,
) -> None:
    """Score a model, train it with SFT and RL, and release the stage that proves itself."""
    from app.cli.views import show_checks, show_options
    from engine.candidate import standing_stage
    from engine.config import make_config, parse_assignments
    from engine.config_file import read_options

    flags = {"pack": pack, "model": model, "preset": preset, "alg": alg, "seed": seed, "minutes": minutes}
    flags |= {"episode.harness": harness, "ranks": ranks, "hostfile": hostfile}
    options = read_options(config_file) if config_file else {}
    if ranks or hostfile:  # either flag replaces both of the file's
        options = {key: value for key, value in options.items() if key not in ("ranks", "hostfile")}
    options |= {name: value for name, value in flags.items() if value is not None}
    options |= parse_assignments(assignments or [])
    config = make_config(options)
    with open_studio() as studio:
        for number in range(1, rounds + 1):
            checked = studio.runtime.submit(studio.preflight(config)).result()
            ready = checked.require()
            if dry_run and as_json:
                return say_json(
                    {"config": ready.config, "checks": checked.checks, "plan": ready.plan, "seconds": ready.seconds}
                )
            if dry_run:
                show_options(ready.config)
                show_checks(checked.checks)
                return say(f"\n{plan_text(ready)}" + f" That is the first of {rounds} rounds." * (rounds > 1))
            for warning in (check.detail for check in checked.checks if check.status == "warn"):
                err.print(warning, style="yellow", soft_wrap=True)
            err.print(plan_text(ready), soft_wrap=True)
            report = follow(studio, studio.start(ready))
            if number == rounds or report.status != "finished":
                break
            if not standing_stage(report):
                err.print(
                    "Nothing was released, so there is no model for a second round to start from.", soft_wrap=True
                )
                break
            err.print(f"Round {number}: {report.gate.reason}", soft_wrap=True)
            kept = {key: value for key, value in options.items() if key != "seed" and not key.startswith("lora.")}
            config = make_config(kept | {"model": report.id})
    return _conclude(report, as_json)


def resume(run: RunId, ranks: RanksOption = None, hostfile: HostfileOption = None, as_json: Json = False) -> None:
    """Continue a run from its last checkpoint."""
    with open_studio() as studio:
        report = follow(studio, studio.resume(run, ranks or 0, hostfile or ""))
    _conclude(report, as_json)


def plan_text(ready: "Ready") -> str:
    from engine.wording import duration

    cost = f"about {duration(ready.seconds)} and {ready.plan.peak_gb:.1f} GB"
    return f"{ready.config.model} on {ready.pack.info.name}: {cost}."


def follow(studio: "Studio", starting: Coroutine[Any, Any, str]) -> "Report":
    from app.cli.views import RunView, progress_bars

    with progress_bars() as bars:
        studio.listeners[:] = [RunView(bars)]
        run_id = studio.runtime.submit(starting).result()
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, signal.default_int_handler)
        try:
            err.print(f"Run {run_id}")
            return studio.runtime.submit(studio.wait(run_id)).result()
        except KeyboardInterrupt:
            signal.signal(signal.SIGINT, signal.SIG_DFL)  # a second Ctrl-C does not wait; checkpoints are atomic
            err.print("Saving a checkpoint…")
            return studio.runtime.submit(studio.cancel(run_id)).result()


def _conclude(report: "Report", as_json: bool) -> None:
    from app.cli.views import show_report

    if report.status == "failed":
        say_error(report.error)
    show_report(report, as_json)
    raise typer.Exit({"finished": 0, "cancelled": 130}.get(report.status, 1))


def evaluate(
    model: Annotated[str, typer.Argument(help="A Hugging Face id, a folder, a run, or RUN:base, RUN:sft or RUN:rl.")],
    pack: PackOption = None,
    predictions: Annotated[Path | None, typer.Option(help="Save each task's answer here, as JSON.")] = None,
    harness: HarnessOption = None,
    assignments: Annotated[list[str] | None, typer.Option("--set", help="An episode.* option.")] = None,
    as_json: Json = False,
) -> None:
    """Score a model on a pack's probe. A run's model defaults to the pack it was trained on."""
    from app.cli.views import progress_bars
    from engine import trying
    from engine.config import parse_assignments
    from engine.wording import scoreboard_table

    options = parse_assignments(assignments or []) | ({"episode.harness": harness} if harness else {})
    with open_studio() as studio, progress_bars() as bars:
        bar = bars.add_task("Scoring", total=None, note="")
        scoring = trying.evaluate(
            studio, model, pack, lambda done, total: bars.update(bar, completed=done, total=total), predictions, options
        )
        score = studio.runtime.submit(scoring).result()
    if as_json:
        say_json(score)
    else:
        say_table(["", model], scoreboard_table({"base": score})[1])


def compare(run: RunId, question: str, as_json: Json = False) -> None:
    """Put one question to a run's base, SFT and RL models."""
    from app.cli.views import show_episode
    from engine import trying
    from engine.episode import STAGE_NAMES

    with open_studio() as studio:
        answers = studio.runtime.submit(trying.compare(studio, run, question)).result()
    if as_json:
        say_json({stage: episode.as_json() for stage, episode in answers.items()})
    else:
        for stage, episode in answers.items():
            show_episode(STAGE_NAMES[stage], episode)


def bench(
    workload: Literal["single-turn", "agent"] = "single-turn",
    model: Annotated[str, typer.Option(help="A Hugging Face id or a folder.")] = "",
    layers: Annotated[int, typer.Option(help="Train the last N blocks; 0 trains them all.")] = 0,
    prompts: Annotated[Path | None, typer.Option(help="A JSON list of user messages.")] = None,
    steps: Annotated[int, typer.Option(min=1, help="Steps to time.")] = 3,
    warm_up: Annotated[int, typer.Option(min=0, help="Steps before those, which are left out.")] = 1,
    ranks: RanksOption = None,
    hostfile: HostfileOption = None,
    plain: Annotated[bool, typer.Option("--plain", help="Share nothing: one episode at a time.")] = False,
    assignments: Assignments = None,
    as_json: Json = False,
) -> None:
    """Time whole RL steps: sampling, scoring and the update."""
    from engine import bench as timing
    from engine.config import parse_assignments

    options = {"model": model, "lora.layers": layers, "ranks": ranks or 1, "hostfile": hostfile or ""}
    options |= parse_assignments(assignments or [])
    messages = timing.read_prompts(prompts) if prompts else []
    with open_studio() as studio:
        figures = studio.runtime.submit(
            timing.bench(studio, workload, options, messages, steps, warm_up, plain)
        ).result()
    if as_json:
        say_json(figures)
    else:
        say_table([workload, ""], [[name.replace("_", " "), f"{value:.2f}"] for name, value in figures.items()])

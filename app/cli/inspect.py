"""Commands that only look: at runs, their episodes, and the machine."""

import sys
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Annotated, Literal

import typer

from app.cli.console import Json, RunId, open_studio, say, say_json, say_table


def runs(
    run: Annotated[str | None, typer.Argument(help="A run's id, or `latest`.")] = None, as_json: Json = False
) -> None:
    """List runs, or report one."""
    from app.cli.views import show_report
    from engine.episode import STAGE_NAMES
    from engine.store.runs import Store
    from engine.wording import headline

    with closing(Store()) as store:
        if run:
            return show_report(store.report(run), as_json)
        reports = store.reports()
    if as_json:
        return say_json(reports)
    if not reports:
        return say("No runs yet. Start one with: hone train")
    rows = [[report.id, report.name, report.status, *headline(report)] for report in reports]
    return say_table(["Run", "Name", "Status", *STAGE_NAMES.values(), "Released"], rows)


def traces(
    run: RunId,
    stage: Literal["base", "sft", "rl"] | None = None,
    split: Literal["train", "eval", "probe"] | None = None,
    step: int | None = None,
    search: Annotated[str, typer.Option(help="Words that the episode must contain.")] = "",
    limit: Annotated[
        int | None, typer.Option(min=0, help="At most so many: 20 unless --json, which gives all.")
    ] = None,
    atif: Annotated[Path | None, typer.Option(help="Save them in this folder instead, as ATIF files.")] = None,
    as_json: Json = False,
) -> None:
    """Print a run's demonstrations, rollouts and evaluation episodes."""
    from pydantic_core import to_json

    from app.cli.views import show_episode
    from engine.store.runs import Store
    from engine.store.traces import Filter

    with closing(Store()) as store:
        wanted = Filter(store.report(run).id, stage, split, step, text=search)
        if atif:
            from engine.harbor.atif import export_atif

            count = export_atif(store, wanted, atif, limit)
            return say_json({"folder": atif, "files": count}) if as_json else say(f"Saved {count:,} files in {atif}.")
        if as_json:  # streamed, since a long run has more than should be held at once
            sys.stdout.buffer.write(b"[")
            for number, trace in enumerate(islice(store.traces.each(wanted), limit)):
                sys.stdout.buffer.write((b",\n" if number else b"\n") + to_json(trace.as_json()))
            sys.stdout.buffer.write(b"\n]\n")
            return None
        shown = store.traces.open(store.traces.page(wanted, limit=20 if limit is None else limit))
        for where, episode in shown:
            show_episode(
                f"{where.task_id} · {where.stage} · {where.split} · step {where.step} · {where.result}", episode
            )
        return say(f"{len(shown)} of {store.traces.count(wanted):,} episodes.")


def doctor(
    deep: Annotated[
        bool, typer.Option("--deep", help="Also prove each part on this device, with a tiny model.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Check that this machine can train. Exits 2 if it cannot."""
    from app.cli.views import progress_bars, show_checks
    from engine.planning.preflight import check_up
    from engine.selfcheck.diagnosis import TOTAL, diagnose

    with open_studio() as studio, progress_bars() as bars:
        machine = studio.runtime.submit(studio.machine()).result()
        result, saved = check_up(machine), None
        if deep:
            bar = bars.add_task("Self-check", total=TOTAL, note="")
            saved = studio.runtime.submit(diagnose(machine, result, lambda _: bars.advance(bar))).result()
    if as_json:
        say_json({"checks": result.checks, **({"diagnostics": saved} if saved else {})})
    else:
        show_checks(result.checks)
        if saved:
            say(f"\nSaved as {saved}, which holds none of your data.")
    result.refuse_failures()


def data_dir(as_json: Json = False) -> None:
    """Print the folder that holds runs and packs. HONE_HOME moves it."""
    from engine import paths

    if as_json:
        say_json({"path": paths.data_dir()})
    else:
        print(paths.data_dir())

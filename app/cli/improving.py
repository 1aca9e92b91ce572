"""The assistant's longer work: `learn`, `improve`, `scene` and `agent`."""

import os
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from app.cli.chatting import Delete, ModelName, Number, list_or_delete, shelves
from app.cli.console import Json, err, inert, open_studio, out, say, say_json, wait
from engine.errors import InputError

if TYPE_CHECKING:
    from engine.assistant.records import Improvement, Work

Sources = Annotated[Path | None, typer.Option(metavar="DIR", help="A folder of your own files to learn from.")]
Urls = Annotated[list[str] | None, typer.Option("--url", help="A web page to learn from.")]
Search = Annotated[bool, typer.Option("--web", help="Send its words to the search engine, and read the results.")]
Report = Annotated[Path | None, typer.Option(metavar="FILE", help="Save an HTML report.")]
Out = Annotated[Path | None, typer.Option("--out", metavar="FILE", help="Save the answer.")]


def _agrees(question: str, yes: bool) -> bool:
    return yes or (sys.stdin.isatty() and typer.confirm(question, err=True))


def learn(
    model: ModelName,
    question: str,
    sources: Sources = None,
    urls: Urls = None,
    web: Search = False,
    count: Annotated[int, typer.Option(min=1, max=10_000, help="Questions for the model to write.")] = 150,
    assignments: Annotated[list[str] | None, typer.Option("--set", help="Any option of the run.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Train without asking.")] = False,
    as_json: Json = False,
) -> None:
    """Gather sources on a question, make a cited evidence pack, and, if you agree, train and gate on it."""
    from app.cli.training import follow, plan_text
    from app.cli.views import progress_bars, show_episode, show_report
    from engine import trying
    from engine.assistant.learn import propose
    from engine.config import make_config, parse_assignments
    from engine.making.draft import save

    if not (sources or urls or web):
        raise InputError("Say where to look, with --sources DIR, --url ADDRESS or --web.")
    make_config(options := parse_assignments(assignments or []))
    with open_studio() as studio:
        with progress_bars() as bars:
            bar = bars.add_task("Writing", total=None, note="")
            tell = lambda done, total: bars.update(bar, completed=done, total=total)  # noqa: E731
            draft = wait(studio, propose(studio, model, question, sources, urls or [], web, count, tell))
        name = save(draft, draft.info.name).info.name
        err.print(inert("\n".join([*draft.notes, f"Saved as the pack {name}."])), soft_wrap=True)
        ready = wait(studio, studio.preflight(make_config(options | {"pack": name, "model": model}))).require()
        if not _agrees(f"{plan_text(ready)} Train?", yes):
            later = (
                f"Nothing was trained. To go ahead: hone train --pack {shlex.quote(name)} --model {shlex.quote(model)}"
            )
            return say_json({"pack": name, "run": None, "answer": None}) if as_json else say(later)
        report = follow(studio, studio.start(ready))
        released = [report.gate.released] if report.gate.released else []
        answers = wait(studio, trying.compare(studio, report.id, question, released)) if released else {}
    if as_json:
        say_json({"pack": name, "run": report, "answer": next((one.as_json() for one in answers.values()), None)})
    else:
        show_report(report, False)
        for episode in answers.values():
            show_episode("\nThe released model's answer, which nobody has checked", episode)
    raise typer.Exit({"finished": 0, "cancelled": 130}.get(report.status, 1))


def improve(
    model: ModelName,
    request: str,
    check: Annotated[str, typer.Option(metavar="COMMAND", help="Passes with 0. It runs in the sandbox.")] = "",
    tests: Annotated[Path | None, typer.Option(metavar="FILE", help="Python tests that the answer must pass.")] = None,
    required: Annotated[
        list[str] | None, typer.Option("--require", help="A CSS selector that a page must have.")
    ] = None,
    file: Annotated[str, typer.Option(help="What --check finds the answer as: solution.py or index.html.")] = "",
    sources: Sources = None,
    urls: Urls = None,
    web: Search = False,
    budget: Annotated[float, typer.Option(metavar="SECONDS", help="For all that follows the unaided tries.")] = 600,
    tries: Annotated[int, typer.Option(help="That each method gets.")] = 4,
    method: Literal["auto", "retrieval", "adapter"] = "auto",
    max_tokens: Annotated[int, typer.Option(min=0, help="Of an answer. 0 suits its kind.")] = 0,
    report: Report = None,
    answer: Out = None,
    as_json: Json = False,
) -> None:
    """Try a request against fixed checks. On failure, learn from sources and try again."""
    from engine.assistant import improve as improving
    from engine.making.tables import read_text

    if tests and not (tests.is_file() and tests.stat().st_size):
        raise InputError(f"There are no tests in {tests}.")
    _writable(report, answer)
    told: list[str] = []

    def tell(record: "Improvement") -> None:
        for line in record.decisions[len(told) :]:
            err.print(inert(line), soft_wrap=True)
            told.append(line)

    checks = (check, read_text(tests) if tests else "", required or [], file)
    wish = improving.Wish(request, *checks, sources, urls or [], web, budget, tries, method, max_tokens)
    with open_studio() as studio:
        record = wait(studio, improving.improve(studio, model, wish, tell))
    _conclude(record, report, answer, as_json)


def scene(
    model: ModelName,
    request: str,
    tries: Annotated[int, typer.Option(min=1, max=16)] = 3,
    yes: Annotated[bool, typer.Option("--yes", help="Download Three.js, the first time, without asking.")] = False,
    capture: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the last capture, as PNG.")] = None,
    report: Report = None,
    answer: Out = None,
    as_json: Json = False,
) -> None:
    """Have the model specify a voxel scene, and render it."""
    from engine.assistant import scenery
    from engine.assistant.three import library_is_cached

    _writable(capture, report, answer)
    if not (library_is_cached() or _agrees(f"{scenery.DOWNLOAD} Go ahead?", yes)):
        raise InputError(f"{scenery.DOWNLOAD} Add --yes to allow that.")
    with open_studio() as studio:
        record = wait(studio, scenery.scene(studio, model, request, True, tries, err.print))
    _save(capture, record.attempts[-1].screenshot)
    _conclude(record, report, answer, as_json)


def improvements(
    number: Number = None, report: Report = None, answer: Out = None, delete: Delete = False, as_json: Json = False
) -> None:
    """List what `improve` and `scene` have tried, or show, save or delete one."""
    _writable(report, answer)
    with shelves() as kept:
        if not list_or_delete(kept.improvements, number, delete, as_json, "Verdict"):
            _conclude(kept.improvements.get(number or 0), report, answer, as_json, decisions=True)


def _writable(*paths: Path | None) -> None:
    """Before the work, not after it."""
    for path in filter(None, paths):
        nearest = next(parent for parent in path.absolute().parents if parent.exists())
        if path.is_dir() or not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise InputError(f"Cannot write a file at {path}.")


def _save(path: Path | None, data: bytes) -> None:
    from engine.files import atomic

    if path and data:
        with atomic(path) as file:
            file.write(data)
    elif path:
        err.print(inert(f"There is nothing to save, so {path} was not written."), style="yellow", soft_wrap=True)


def _conclude(
    record: "Improvement", report: Path | None, answer: Path | None, as_json: bool, decisions: bool = False
) -> None:
    from engine.pages import improvement_html
    from engine.wording import VERDICTS

    _save(report, improvement_html(record).encode() if report else b"")
    _save(answer, record.answer.encode())
    if as_json:
        bulky = {"attempts": {"__all__": {"screenshot"}}, **({"answer": True} if record.scene else {})}
        return say_json(record.model_dump(exclude=bulky))  # type: ignore[arg-type]
    lines = record.decisions * (decisions or record.scene) + [f"\n{record.answer}"] * bool(
        record.answer and not record.scene
    )
    for line in [*lines, *record.limits]:
        say(line)
    passed = sum(attempt.passed for attempt in record.attempts)
    say(f"{VERDICTS[record.verdict]}: {passed} of {len(record.attempts)} attempts passed.", "bold")
    return None if report else say(f"For every attempt: hone improvements {record.id} --report report.html")


def agent(
    model: ModelName,
    task: str,
    folder: Annotated[Path, typer.Option(help="The agent works on a copy of it.")] = Path(),
    count: Annotated[int, typer.Option("--agents", help="How many try, each on its own copy.")] = 1,
    as_json: Json = False,
) -> None:
    """Set a coding agent to work on a copy of a folder, in the sandbox, and show its diff."""
    from engine.assistant import agents

    with open_studio() as studio:
        _show_work(wait(studio, agents.work(studio, model, folder, task, count)), as_json)


def diffs(number: Number = None, delete: Delete = False, as_json: Json = False) -> None:
    """List what agents have done, or show or delete one's work."""
    with shelves() as kept:
        if not list_or_delete(kept.work, number, delete, as_json, "Files"):
            _show_work([kept.work.get(number or 0)], as_json)


def _show_work(results: "list[Work]", as_json: bool) -> None:
    from engine.wording import message_text

    if as_json:
        each = [(w, {"messages": [m.as_json() for m in w.messages], "diff": w.diff}) for w in results]
        return say_json({"agents": [w.model_dump(include={"id", "remarks", "applied"}) | more for w, more in each]})
    for done in results:
        err.print(inert("\n".join(f"{m.role:<10}{message_text(m)}" for m in done.messages[2:])), soft_wrap=True)
        for line in done.diff.splitlines():
            out.print(inert(line), style={"+": "green", "-": "red"}.get(line[:1], ""), soft_wrap=True)
        later = "Applied." if done.applied else f"Nothing has changed yet. To apply this: hone apply {done.id}"
        lines = [*done.remarks, later if done.changes else "There is nothing to apply.", ""]
        err.print(inert("\n".join(lines)), style="bold", soft_wrap=True)
    return None


def apply(
    number: Annotated[int, typer.Argument(metavar="ID", help="As `hone agent` gave it.")], as_json: Json = False
) -> None:
    """Apply an agent's diff to its folder."""
    from engine.assistant import agents

    with shelves() as kept:
        done = agents.apply(kept.work, number)
    paths = [change.path for change in done.changes]
    say_json({"folder": done.folder, "files": paths}) if as_json else say(
        f"Changed in {done.folder}: {', '.join(paths) or 'nothing'}"
    )

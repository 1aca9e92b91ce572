"""The `hone pack …` commands that make one."""

import gc
import sys
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from app.cli.console import Json, err, inert, open_studio, out, say, say_json

if TYPE_CHECKING:
    from engine.making.draft import Draft
    from engine.studio import Studio

Name = Annotated[str, typer.Option(help="The new pack's name.", show_default=False)]
Replace = Annotated[bool, typer.Option("--replace", help="Overwrite your pack of that name.")]
Writer = Annotated[str, typer.Option(help="The model that writes it: a Hugging Face id or a folder.")]
Column = Annotated[str | None, typer.Option(metavar="COLUMN", help="If Hone cannot tell, or guesses wrongly.")]
SHOWN = 10  # rows


def import_(
    path: Path,
    name: Name = "",
    question: Column = None,
    answer: Column = None,
    input_: Annotated[str | None, typer.Option("--input", metavar="COLUMN", help="Follows the question.")] = None,
    system: Column = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the exact training text, and save nothing.")] = False,
    model: Annotated[str, typer.Option(help="Whose chat template --dry-run shows.")] = "",
    replace: Replace = False,
    as_json: Json = False,
) -> None:
    """Make a pack from a CSV, TSV, XLSX, JSON or JSONL file, from Harbor tasks, or from hub:NAME on Harbor Hub."""
    from engine.making import harbor
    from engine.making.importer import import_file

    if str(path).startswith(harbor.HUB) or path.is_dir():
        draft = harbor.import_from(str(path))
        if not dry_run:
            return _finish(draft, name, replace, as_json)
        return say_json(_facts(draft, name or draft.info.name)) if as_json else _describe(draft)
    gc.disable()  # everything read is kept, so collecting would only cost time
    chosen = {"question": question, "answer": answer, "input": input_, "system": system}
    draft = import_file(path, {part: column for part, column in chosen.items() if column is not None})
    if not dry_run:
        return _finish(draft, name, replace, as_json)
    from engine.authoring import training_text

    pack = draft.as_pack()
    with open_studio() as studio:
        pieces = studio.runtime.submit(training_text(studio, pack, draft.tasks[0], model)).result()
    if as_json:
        return say_json({**_facts(draft, name or draft.info.name), "training_text": "".join(t for t, _ in pieces)})
    _describe(draft)
    say("\nThe first row, as the model reads it. It learns to write what is underlined.", "bold")
    for text, learned in pieces:
        out.print(inert(text), style="underline" if learned else "", end="", soft_wrap=True)
    return say("\n\nNothing was saved.")


def from_docs(
    folder: Path,
    name: Name = "",
    questions: Annotated[
        Path | None, typer.Option(help="Your own questions and answers, in place of a model's.")
    ] = None,
    count: Annotated[int, typer.Option(min=1, max=10_000, help="Questions for the model to write.")] = 150,
    model: Writer = "",
    replace: Replace = False,
    as_json: Json = False,
) -> None:
    """Make an evidence pack from PDF, DOCX, Markdown, HTML and text files."""
    from engine.authoring import from_documents
    from engine.making.draft import folder_for, name_from

    folder_for(name := name or name_from(folder.resolve().stem), replace)  # before the model has worked for minutes
    draft = _written(lambda studio, tell: from_documents(studio, folder.resolve(), questions, model, count, tell))
    _finish(draft, name, replace, as_json)


def new(
    goal: Annotated[list[str], typer.Argument(metavar="GOAL", help="One sentence. Begin with /rl for a simulator.")],
    name: Name = "",
    count: Annotated[int, typer.Option(min=1, max=10_000, help="Examples for the model to write.")] = 120,
    model: Writer = "",
    yes: Annotated[bool, typer.Option("--yes", help="Save it without asking.")] = False,
    replace: Replace = False,
    as_json: Json = False,
) -> None:
    """Have the local model draft a pack from a sentence, to review and save."""
    from engine.authoring import from_goal
    from engine.making.draft import folder_for, name_from
    from engine.making.goal import read_goal
    from engine.making.scenarios import rules_text

    folder_for(name := name or name_from(read_goal(" ".join(goal))[1]), replace)
    draft = _written(lambda studio, tell: from_goal(studio, " ".join(goal), model, count, tell))
    if yes:
        return _finish(draft, name, replace, as_json)
    rules = [rules_text(draft.info.simulator)] if draft.info.simulator else []
    tasks = [f"{task.question}  → {task.answer}" for task in draft.tasks[: SHOWN if rules else None]]
    err.print(inert("\n".join([draft.info.instructions, "", *rules, *tasks, "", *draft.notes])), soft_wrap=True)
    if sys.stdin.isatty() and typer.confirm(f"Save it as {name}?", err=True):
        return _finish(draft, name, replace, as_json)
    if as_json:
        return say_json(_facts(draft, name) | {"saved": False})
    return say("Nothing was saved. The same command with --yes saves this same draft.")


def simulator(
    source: Annotated[str, typer.Argument(help="A YAML file, or a template: navigation, workflow or resources.")],
    name: Name = "",
    replace: Replace = False,
    as_json: Json = False,
) -> None:
    """Make a pack from a simulator's rules."""
    from engine.making.scenarios import simulator_draft

    _finish(simulator_draft(source), name, replace, as_json)


def gym(
    task: Annotated[str, typer.Argument(help="One of its generators, such as leg_counting.")],
    name: Name = "",
    count: Annotated[int, typer.Option(min=1, max=100_000, help="Tasks to generate.")] = 600,
    replace: Replace = False,
    as_json: Json = False,
) -> None:
    """Make a pack from Reasoning Gym."""
    from engine.making.gym import gym_draft

    _finish(gym_draft(task, count), name, replace, as_json)


def _written(work: "Callable[[Studio, Callable[[int, int], None]], Coroutine[Any, Any, Draft]]") -> "Draft":
    from app.cli.views import progress_bars

    with open_studio() as studio, progress_bars() as bars:
        bar = bars.add_task("Writing", total=None, note="")
        return studio.runtime.submit(
            work(studio, lambda done, total: bars.update(bar, completed=done, total=total))
        ).result()


def _facts(draft: "Draft", name: str) -> dict[str, Any]:
    sizes = {split: len(tasks) for split, tasks in draft.splits.items()}
    about = {"splits": sizes, "mapping": draft.mapping, "notes": draft.notes, "template": draft.template}
    return {"name": name, "rows": sum(sizes.values()), "skipped": draft.skipped, **about}


def _describe(draft: "Draft") -> None:
    for line in [*(f"{part[0].upper()}{part[1:]}: “{column}”" for part, column in draft.mapping.items()), *draft.notes]:
        say(line)
    for skipped in draft.skipped[:SHOWN]:
        say(f"Skipped{f' line {skipped.line}:' if skipped.line else ''} {skipped.reason}", "yellow")
    if len(draft.skipped) > SHOWN:
        say(f"And {len(draft.skipped) - SHOWN:,} more, which --json lists.", "yellow")
    say("Tasks: " + ", ".join(f"{len(tasks):,} in {split}" for split, tasks in draft.splits.items()) + ".")


def _finish(draft: "Draft", name: str, replace: bool, as_json: bool) -> None:
    import shlex

    from engine.making.draft import save

    pack = save(draft, name or draft.info.name, replace, untouched=bool(draft.mapping))
    if as_json:
        return say_json(_facts(draft, pack.info.name) | {"saved": True})
    _describe(draft)
    if all(pack.splits.values()):
        return say(f"Saved in {pack.folder}. Train on it with: hone train --pack {shlex.quote(pack.info.name)}", "bold")
    if pack.evaluation_only:
        return say(
            f"Saved in {pack.folder}. Score on it with: hone eval MODEL --pack {shlex.quote(pack.info.name)}", "bold"
        )
    return say(f"Saved in {pack.folder}. It needs more tasks before it can train a model.", "bold")

"""Commands for getting started: a walkthrough, the options, and a wizard that writes a config."""

from pathlib import Path
from typing import Annotated, Any

import typer

from app.cli.console import Json, err, inert, say, say_json, say_table
from engine.errors import InputError

EXPLAINED = """\
GRPO tries one task several times, and compares the attempts only with each other.
An attempt's advantage is its reward less the group's mean ({mean:.2f}), over the group's spread ({spread:.2f}).
The update makes every token of a positive attempt likelier, and of a negative one less likely.
Had all four scored the same, every advantage would be zero, and the group would teach nothing.

No model was used. To train one on tasks like this: hone train --pack shell"""
QUESTIONS = ("pack", "episode.harness", "model", "preset", "alg")


def hello(as_json: Json = False) -> None:
    """See one GRPO batch explained: scripted attempts and a real verifier. It needs no model."""
    import asyncio
    from statistics import fmean, pstdev

    from app.cli.views import show_episode
    from engine.hello import hello as attempts

    group = asyncio.run(attempts())
    rewards = [tried.episode.outcome.reward for tried in group if tried.episode.outcome]
    if as_json:
        listed = [{"name": t.name, "advantage": t.advantage, **t.episode.as_json()} for t in group]
        return say_json({"task": group[0].episode.task.question, "attempts": listed})
    for tried in group:
        show_episode(tried.name, tried.episode)
    rows = [[t.name, f"{reward:.2f}", f"{t.advantage:+.2f}"] for t, reward in zip(group, rewards, strict=True)]
    say_table(["Attempt", "Reward", "Advantage"], rows)
    return say("\n" + EXPLAINED.format(mean=fmean(rewards), spread=pstdev(rewards)))


def options(as_json: Json = False) -> None:
    """List every option of a run, for a config file or --set."""
    from engine.config import choices_of, option_fields
    from engine.wording import option_text

    fields = option_fields()
    if as_json:
        return say_json(
            [
                {"name": k, "default": f.default, "choices": choices_of(f), "description": f.description}
                for k, f in fields.items()
            ]
        )
    about = {key: f"{info.description} {', '.join(choices_of(info))}".strip() for key, info in fields.items()}
    return say_table(
        ["Option", "Default", "Meaning"], [[k, option_text(f.default), about[k]] for k, f in fields.items()]
    )


def init(
    path: Annotated[Path, typer.Argument(metavar="[CONFIG.yaml]", help="Where to save it.")] = Path("hone.yaml"),
    answers: Annotated[Path | None, typer.Option(help="A YAML or JSON file of options. Nothing is asked.")] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Discard the draft that was left unfinished.")] = False,
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite the file.")] = False,
    as_json: Json = False,
) -> None:
    """Write a config by answering a few questions. Stop at any point, and it carries on from there next time."""
    import shlex

    from engine.config import flatten, make_config
    from engine.config_file import read_options, write_options
    from engine.paths import data_dir

    if path.is_dir() or (path.exists() and not replace):
        raise InputError(f"{path} is there already. Name another file" + ", or add --replace." * path.is_file())
    draft = data_dir() / "init-draft.yaml"
    if fresh:
        draft.unlink(missing_ok=True)
    chosen = read_options(answers) if answers else _interview(draft)
    typed = flatten(make_config(chosen).model_dump())
    _check_pack(typed["pack"])
    write_options(path, chosen := {key: typed[key] for key in chosen})
    if not answers:
        draft.unlink()
    if as_json:
        return say_json({"path": path.resolve(), "options": chosen})
    return say(f"Saved {path}. See its plan with: hone train {shlex.quote(str(path))} --dry-run")


def _interview(draft: Path) -> dict[str, Any]:
    from engine.config import choices_of, make_config, option_fields, parse_option
    from engine.config_file import read_options, write_options
    from engine.packs.library import list_packs

    chosen, fields = read_options(draft) if draft.exists() else {}, option_fields()
    if chosen:
        err.print(
            inert(f"Carrying on from your draft: {', '.join(f'{k} {v}' for k, v in chosen.items())}."), soft_wrap=True
        )
    for key in (key for key in QUESTIONS if key not in chosen):
        if key == "episode.harness" and _check_pack(chosen["pack"]) != "terminal":
            continue
        choices = [listing.name for listing in list_packs()] if key == "pack" else choices_of(fields[key])
        err.print(inert(f"\n{fields[key].description} {', '.join(choices)}"), soft_wrap=True)
        while key not in chosen:
            try:
                value = parse_option(key, typer.prompt(key, default=str(fields[key].default), err=True))
                _check_pack(make_config(chosen | {key: value}).pack)
            except InputError as error:
                err.print(inert(str(error)), style="red", soft_wrap=True)
            except typer.Abort:
                err.print("\nStopped. Your answers so far are kept, and `hone init` carries on from them.")
                raise typer.Exit(130) from None
            else:
                write_options(draft, chosen := chosen | {key: value})
    return chosen


def _check_pack(name: str) -> str:
    """Gives its environment, without building it."""
    from engine.packs.library import list_packs, load_pack

    known = {listing.name: listing.info for listing in list_packs()}
    return (known.get(name) or load_pack(name).info).environment


def rank() -> None:
    """One rank of a run. Hone.app starts itself this way, having no other Python to start."""
    from engine.ranks.member import main

    main()

"""Guides in the Agent Skills format. Only SKILL.md is read: nothing beside it is opened or run."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from engine.paths import bundled, data_dir

MAX_KB, MAX_CHOSEN = 32, 2
FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$(.*)", re.S | re.M)
FILLER = frozenset(
    """about all also and any are ask asks but can for from guide has have help helps how into its need needs not one
    only other should skill such than that the their them then they this use used user uses using want wants was what
    when whenever where which will with work working you your""".split()
)
# Too common in requests to say, alone, what one is about.
ORDINARY = frozenset(
    """add answer app build change check class code create data design document edit error example file find fix form
    format function good image line list make name new note number page plan program project python question read report
    review run script site string style table task test testing text time tool value web word write writing""".split()
)


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    keywords: tuple[str, ...]  # words or phrases
    text: str  # without the front matter
    own: bool  # the user's
    path: Path


def _words(text: str) -> list[str]:
    return re.findall(r"\w+[+#]*", text.casefold())


def _singular(text: str) -> str:
    return " ".join(word.removesuffix("s") if len(word) > 3 and word[-2] != "s" else word for word in _words(text))


def _significant(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(word for word in _words(text) if len(word) > 2 and word not in FILLER))


def _read(path: Path, own: bool) -> Skill:
    import yaml

    if not path.is_file():
        raise ValueError("it is not a file")
    if path.stat().st_size > MAX_KB * 1024:
        raise ValueError(f"it is larger than the limit of {MAX_KB} KB")
    if not (parts := FRONT_MATTER.match(path.read_text(encoding="utf-8-sig"))):
        raise ValueError("it does not start with front matter between two lines of ---")
    try:
        fields = yaml.load(parts[1], yaml.BaseLoader)  # every value stays text, and no tag builds an object
    except (yaml.YAMLError, RecursionError):
        raise ValueError("its front matter is not valid YAML") from None
    name, about = (fields.get(key) if isinstance(fields, dict) else None for key in ("name", "description"))
    if not (isinstance(name, str) and name.strip() and isinstance(about, str) and about.strip()):
        raise ValueError("its front matter needs a name and a description")
    # The format keeps extra fields under `metadata`, but most people write them at the top.
    extra = fields["metadata"] if isinstance(fields.get("metadata"), dict) else {}
    listed = fields.get("keywords") or extra.get("keywords") or []
    listed = listed.split(",") if isinstance(listed, str) else listed
    if not (isinstance(listed, list) and all(isinstance(keyword, str) for keyword in listed)):
        raise ValueError("its keywords are not a list of words")
    if not parts[2].strip():
        raise ValueError("it has no text under its front matter")
    keywords = tuple(keyword.strip() for keyword in listed if _words(keyword)) or _significant(f"{name} {about}")
    return Skill(name.strip(), " ".join(about.split()), keywords, parts[2].strip(), own, path)


def _load() -> tuple[list[Skill], list[str]]:
    skills: dict[str, Skill] = {}
    problems = []
    for folder, own in ((bundled("resources"), False), (data_dir(), True)):
        for path in sorted((folder / "skills").glob("*/SKILL.md")):
            try:
                skill = _read(path, own)
                if (other := skills.get(skill.name.casefold())) and other.own:
                    raise ValueError(f"{other.path} has the same name")
                skills[skill.name.casefold()] = skill
            except UnicodeError:
                problems.append(f"{path} was skipped: it is not UTF-8 text.")
            except (OSError, ValueError) as error:
                problems.append(f"{path} was skipped: {getattr(error, 'strerror', error)}.")
    return [skills[name] for name in sorted(skills)], problems


def all_skills() -> list[Skill]:
    return _load()[0]


def skill_problems() -> list[str]:
    return _load()[1]


def _fit(skill: Skill, prompt: str) -> int:
    """Two points for a word or phrase that the author picked. One if it is ordinary, or only from the description."""
    picked = skill.keywords
    if picked == _significant(f"{skill.name} {skill.description}"):
        picked = ()
    telling = {_singular(phrase) for phrase in (skill.name, *picked)} - ORDINARY
    return sum(
        1 + (phrase in telling) for phrase in {*map(_singular, skill.keywords), *telling} if f" {phrase} " in prompt
    )


def choose(prompt: str, skills: Sequence[Skill]) -> list[Skill]:
    """The best first, and the user's own on a tie. A plural matches its singular."""
    words = f" {_singular(prompt)} "
    fitting = [(points, skill) for skill in skills if (points := _fit(skill, words)) > 1]
    return [skill for _, skill in sorted(fitting, key=lambda pair: (-pair[0], not pair[1].own))[:MAX_CHOSEN]]

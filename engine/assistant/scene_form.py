"""The scene specification: what may be said in it, and how a model is asked for each section."""

from collections.abc import Iterable, Sequence
from typing import Any

from engine.episode import Message
from engine.making.forms import Schema, form, shots

Spec = dict[str, dict[str, Any]]

COLOURS = {
    "green": "#74b04c",
    "dark green": "#2c6b43",
    "yellow": "#e6c97e",
    "orange": "#e08a3a",
    "red": "#bd4436",
    "pink": "#f2a7c3",
    "purple": "#8464b5",
    "blue": "#2f7fd0",
    "turquoise": "#35c0c6",
    "brown": "#8d6642",
    "grey": "#8b9099",
    "white": "#eef3f8",
    "black": "#33343c",
}


def _one(options: str | Iterable[Any]) -> Schema:
    return {"enum": options.split() if isinstance(options, str) else list(options)}


AMOUNT, COLOUR = _one("few some many"), _one(COLOURS)
# Every try is held to these same schemas: a choice narrowed to the right answer would not be the model's.
SECTIONS = {
    "terrain": form(shape=_one("plain hills mountains island valley dunes"), height=_one("low medium high")),
    "water": form(kind=_one("none lake river sea"), level=_one("low medium high")),
    "trees": form(kind=_one("none oak pine palm cherry cactus"), amount=AMOUNT),
    "buildings": form(kind=_one("none cottage tower castle lighthouse"), count=_one(range(1, 7))),
    "particles": form(kind=_one("none snow rain fireflies petals embers"), amount=AMOUNT),
    "palette": form(sky=_one("day sunset night overcast"), ground=COLOUR, leaves=COLOUR, water=COLOUR, roofs=COLOUR),
    "camera": form(height=_one("low medium high"), side=_one("north east south west")),
}


def _spec(*sections: Sequence[Any]) -> Spec:
    return {
        name: dict(zip(schema["properties"], values, strict=True))
        for (name, schema), values in zip(SECTIONS.items(), sections, strict=True)
    }


DEFAULT = _spec(
    *(("hills", "medium"), ("none", "low"), ("none", "few"), ("none", 1), ("none", "few")),
    *(("day", "green", "dark green", "blue", "red"), ("medium", "south")),
)
# Between them they show every shape and kind, because a small model seldom picks one that it has not seen.
EXAMPLES = {
    "Oak woods on the hills, full of fireflies, and two cabins": _spec(
        *(("hills", "medium"), ("none", "low"), ("oak", "many"), ("cottage", 2), ("fireflies", "some")),
        *(("night", "green", "dark green", "blue", "red"), ("medium", "south")),
    ),
    "Embers drift over a plain by the sea, past a lighthouse and palm trees": _spec(
        *(("plain", "medium"), ("sea", "low"), ("palm", "some"), ("lighthouse", 1), ("embers", "few")),
        *(("day", "yellow", "green", "turquoise", "red"), ("low", "south")),
    ),
    "Desert dunes with cactus plants and a tower at sunset": _spec(
        *(("dunes", "low"), ("none", "low"), ("cactus", "few"), ("tower", 1), ("none", "few")),
        *(("sunset", "yellow", "green", "blue", "red"), ("low", "west")),
    ),
    "A river valley with cherry trees, falling petals and three cottages": _spec(
        *(("valley", "medium"), ("river", "low"), ("cherry", "some"), ("cottage", 3), ("petals", "many")),
        *(("day", "green", "pink", "turquoise", "brown"), ("medium", "south")),
    ),
    "Snow falls on mountains, a pine forest and a lake": _spec(
        *(("mountains", "high"), ("lake", "medium"), ("pine", "many"), ("none", 1), ("snow", "many")),
        *(("overcast", "white", "dark green", "blue", "red"), ("medium", "east")),
    ),
    "A bare island in the sea with a castle, in the rain at night": _spec(
        *(("island", "medium"), ("sea", "medium"), ("none", "few"), ("castle", 1), ("rain", "some")),
        *(("night", "grey", "green", "blue", "purple"), ("high", "north")),
    ),
}


def asking(section: str, request: str, problems: Sequence[str]) -> list[Message]:
    """The last answer is left out, because a small model would copy it."""
    field, choices = next(iter(SECTIONS[section]["properties"].items()))
    instructions = f"Describe the {section} of the scene. The {field} is one of: {', '.join(choices['enum'])}."
    examples = [(given, spec[section]) for given, spec in EXAMPLES.items()]
    return shots(instructions, examples, "\n".join([request, *problems]))

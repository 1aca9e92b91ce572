"""Mechanical feedback on a scene: against the words of its request, and against the world that it builds."""

import math
import re
from collections.abc import Iterator

from engine.assistant.scene_form import COLOURS, EXAMPLES, SECTIONS, Spec
from engine.assistant.voxels import World

Problem = tuple[str, str]  # the section to ask for again, and why
LEAST_LAND, LEAST_CONTRAST = 0.1, 60

# The words that ask for each choice. Those under ANY are met by every choice but "none".
ANY = ""
WORDS = {
    ("terrain", "shape"): {
        "plain": "plain prairie",
        "hills": "hill hilly hilltop hillside",
        "mountains": "mountain mountainous peak alpine volcano",
        "island": "island isle",
        "valley": "valley canyon",
        "dunes": "dune",
    },
    ("water", "kind"): {
        ANY: "water shore beach",
        "lake": "lake lakeside pond oasis",
        "river": "river riverside stream creek",
        "sea": "sea seaside ocean coast coastal",
    },
    ("trees", "kind"): {
        ANY: "tree forest forested woods woodland grove jungle orchard",
        "oak": "oak",
        "pine": "pine fir spruce conifer",
        "palm": "palm",
        "cherry": "cherry sakura",
        "cactus": "cactus cacti",
    },
    ("buildings", "kind"): {
        ANY: "building village town city",
        "cottage": "cottage house cabin hut farmhouse",
        "tower": "tower watchtower",
        "castle": "castle fort fortress",
        "lighthouse": "lighthouse",
    },
    ("particles", "kind"): {
        ANY: "particle",
        "snow": "snow snowy snowing snowfall blizzard",
        "rain": "rain rainy raining",
        "fireflies": "firefly fireflies",
        "petals": "petal",
        "embers": "ember spark",
    },
    ("palette", "sky"): {
        "day": "noon daytime daylight sunny",
        "sunset": "sunset dusk dawn sunrise",
        "night": "night midnight moonlit moonlight",
        "overcast": "overcast cloudy foggy",
    },
}
# From "no" to the end of its list: "no trees or water" and "no trees, water or houses", but not "no trees, a lake".
REFUSAL = re.compile(
    r"\b(?:no|without|neither)\s+(?:(?:any|an?|the)\s+)?(?:(?:\w+,\s*)+(?=(?:\w+,?\s+)?n?or\b))?"
    r"(?:(?!(?:with|and|but|in|on|at|by|near|beside|under|over|around|just|only|except)\b)\w+[ -]*)+"
    r"|\b(?:tree|water|snow)less\b"
)


def _named(text: str, choices: dict[str, str]) -> dict[str, str]:
    """Each choice that the text names, with the word that it uses."""
    patterns = {choice: rf"\b({words.replace(' ', '|')})(e?s|less)?\b" for choice, words in choices.items()}
    return {choice: found[0] for choice, pattern in patterns.items() if (found := re.search(pattern, text))}


def _against_request(request: str, spec: Spec) -> Iterator[Problem]:
    asked, refused = REFUSAL.sub(",", request.lower()), ", ".join(REFUSAL.findall(request.lower()))
    for (section, field), choices in WORDS.items():
        chosen, wanted, unwanted = spec[section][field], _named(asked, choices), _named(refused, choices)
        # A section holds one choice, so of several that are named, any will do.
        kinds = {choice: word for choice, word in wanted.items() if choice != ANY}
        if ANY in unwanted and not wanted and chosen != "none":
            yield section, f"The request wants no {section}, so there should be none."
        elif chosen in unwanted and chosen not in kinds:
            yield section, f"The request rules out “{unwanted[chosen]}”, which the scene has."
        elif (kinds and chosen not in kinds) or (wanted and chosen == "none"):
            yield section, f"The scene lacks what the request asks for: {' or '.join((kinds or wanted).values())}."


def _against_world(spec: Spec, world: World) -> Iterator[Problem]:
    if world.land < LEAST_LAND:
        yield "water", "Nearly everything is under water: the level should be lower."
        return
    if spec["trees"]["kind"] != "none" and not world.trees:
        yield from ((section, "There is no room for a tree on dry land.") for section in ("water", "terrain"))
    if spec["buildings"]["kind"] != "none" and world.buildings < spec["buildings"]["count"]:
        yield "buildings", f"There is room on dry land for only {world.buildings} of the buildings."


def _colours(spec: Spec) -> Iterator[Problem]:
    palette = spec["palette"]
    for part, section in (("leaves", "trees"), ("water", "water"), ("roofs", "buildings")):
        one, other = (bytes.fromhex(COLOURS[palette[name]][1:]) for name in (part, "ground"))
        if spec[section]["kind"] != "none" and math.dist(one, other) < LEAST_CONTRAST:
            yield "palette", f"The colour of the {part} cannot be told apart from that of the ground."


def check(request: str, spec: Spec, world: World) -> list[Problem]:
    if spec in EXAMPLES.values():  # which would be a template in disguise
        return [(section, "The scene is a copy of an example.") for section in SECTIONS]
    return [*_against_request(request, spec), *_against_world(spec, world), *_colours(spec)]

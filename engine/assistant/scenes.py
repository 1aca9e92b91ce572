"""A scene from one sentence. The model fills in a specification; Hone builds it, checks it and draws it."""

import asyncio
import base64
import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import jinja2
from jsonschema import Draft202012Validator

from engine.assistant.browser import Rendered, find_browser, render
from engine.assistant.scene_checks import Problem, check
from engine.assistant.scene_form import COLOURS, DEFAULT, SECTIONS, Spec, asking
from engine.assistant.three import library, library_is_cached
from engine.assistant.voxels import MATERIALS, World, build
from engine.errors import HoneError, InputError
from engine.making.forms import Fill
from engine.paths import bundled

__all__ = ["Authored", "Composed", "SceneAttempt", "compose", "library_is_cached"]

MAX_REQUEST_CHARS = 500
DRAWN = "canvas[data-drawn]"
LIMITS = (
    "The model chose from fixed lists. The shapes, their placing and the page that draws them are Hone's.",
    "The checks know a fixed list of English words. They do not judge the rest of the request, or how the scene looks.",
)


@dataclass(frozen=True)
class SceneAttempt:
    text: str  # JSON: the sections that the model wrote in this try, with null for one that it did not finish
    problems: tuple[str, ...]
    screenshot: bytes


@dataclass(frozen=True)
class Authored:
    field: str  # a key of the specification
    author: Literal["model", "default"]
    sha256: str  # of its value, as json.dumps writes it with sorted keys


@dataclass(frozen=True)
class Composed:
    attempts: tuple[SceneAttempt, ...]
    spec: dict
    authorship: tuple[Authored, ...]
    success: bool
    html: str
    screenshot: bytes
    limits: tuple[str, ...]


def page(request: str, spec: Spec, world: World, three: bytes) -> str:
    """One file that needs nothing else. The template escapes the request and the specification, so they stay data."""
    loader = jinja2.FileSystemLoader(bundled("resources") / "scenes")
    template = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    scene = {"spec": spec, "colours": COLOURS, "materials": MATERIALS, "shape": world.blocks.shape}
    scene["blocks"] = base64.b64encode(world.blocks.tobytes()).decode()
    return template.get_template("page.html").render(title=request, scene=scene, three=base64.b64encode(three).decode())


async def _capture(html: str) -> tuple[Rendered, tuple[str, ...]]:
    """With the reason if it was not rendered, which is no failure of the model's."""
    try:
        if find_browser():
            return await render(html, [DRAWN]), ()
        reason = "Neither Chrome nor Chromium is installed."
    except HoneError as error:
        reason = str(error)
    return Rendered((), b""), (f"The scene was not rendered, so only its specification was checked. {reason}",)


async def compose(
    fill: Fill, request: str, tries: int = 3, progress: Callable[[str], None] = lambda _: None
) -> Composed:
    request = " ".join(request.split())
    if not 0 < len(request) <= MAX_REQUEST_CHARS:
        raise InputError(f"Describe the scene in up to {MAX_REQUEST_CHARS} characters.")
    if tries < 1:
        raise InputError("A scene needs at least one try.")
    if not library_is_cached():
        progress("Downloading Three.js")
    three = await asyncio.to_thread(library)
    written: Spec = {}
    attempts: list[SceneAttempt] = []
    feedback: dict[str, list[str]] = {section: [] for section in SECTIONS}
    while feedback and len(attempts) < tries:
        number = len(attempts) + 1
        progress(f"Try {number} of {tries}: the model writes the {', '.join(feedback)}")
        seed = [number] if attempts else []  # the likeliest answer first, then varied ones
        asked = [fill(asking(section, request, said), SECTIONS[section], seed) for section, said in feedback.items()]
        answers = dict(zip(feedback, await asyncio.gather(*asked), strict=True))
        written |= {name: got for name, got in answers.items() if Draft202012Validator(SECTIONS[name]).is_valid(got)}
        spec = {name: dict(values) for name, values in (DEFAULT | written).items()}
        world = await asyncio.to_thread(build, spec)
        problems: list[Problem] = [
            *((name, f"The {name} section was not filled in.") for name in SECTIONS if name not in written),
            *(problem for problem in check(request, spec, world) if problem[0] in written),
        ]
        progress(f"Try {number} of {tries}: drawing the scene")
        html = await asyncio.to_thread(page, request, spec, world, three)
        rendered, unrendered = await _capture(html)
        # These two decide what is seen of a world that has already been checked.
        problems += [(section, said) for said in rendered.problems for section in ("palette", "camera")]
        sentences = tuple(dict.fromkeys(said for _, said in problems))
        attempts.append(SceneAttempt(json.dumps(answers), sentences, rendered.screenshot))
        feedback = {section: [said for name, said in problems if name == section] for section, _ in problems}
    authorship = tuple(
        Authored(
            name,
            "model" if name in written else "default",
            hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest(),
        )
        for name, values in spec.items()
    )
    stand_ins = [f"A default stands in for the {name}." for name in SECTIONS if name not in written]
    limits = (*unrendered, *stand_ins, *LIMITS)
    return Composed(tuple(attempts), spec, authorship, not feedback, html, rendered.screenshot, limits)

"""A scene, asked of a model and stored with the improvements."""

import time
from collections.abc import Callable

from engine.assistant.improve import digest
from engine.assistant.records import Attempt, Authorship, Improvement
from engine.assistant.scenes import compose
from engine.assistant.three import library_is_cached
from engine.authoring import author
from engine.errors import InputError, require_text
from engine.studio import Studio

DOWNLOAD = "The first scene downloads Three.js, about 0.7 MB."
CHECKS = ["The scene has what the request names, can be seen, and renders without errors."]


async def scene(
    studio: Studio,
    model: str,
    request: str,
    may_download: bool,
    tries: int = 3,
    progress: Callable[[str], None] = lambda _: None,
) -> Improvement:
    if not (may_download or library_is_cached()):
        raise InputError(f"{DOWNLOAD} Allow that first.")
    require_text(request)
    began, (fill, writer) = time.monotonic(), await author(studio, model)
    made = await compose(fill, request, tries, progress)
    record = Improvement(request=request, model=writer, scene=True, checks=CHECKS, file="scene.html", answer=made.html)
    record.attempts = [
        Attempt(
            kind="unaided",
            passed=not one.problems,
            reply=one.text,
            reason=" ".join(one.problems) or "Every check passed.",
            sha256=digest(one.text),
            screenshot=one.screenshot,
        )
        for one in made.attempts
    ]
    tried = f"{len(made.attempts)} {'try' if len(made.attempts) == 1 else 'tries'}"
    record.decisions = [f"The model's own specification {'passed' if made.success else 'still failed'} after {tried}."]
    record.authorship = [Authorship(**vars(one)) for one in made.authorship]
    record.verdict = "rejected" if not made.success else "accepted" if len(made.attempts) > 1 else "passed-unaided"
    record.limits, record.seconds = list(made.limits), time.monotonic() - began
    return studio.shelves.improvements.save(record)

import asyncio
import copy
import hashlib
import itertools
import json
import shutil

import pytest

from engine.assistant import scenes, three
from engine.assistant.browser import Rendered, find_browser
from engine.assistant.scene_checks import WORDS, check
from engine.assistant.scene_form import DEFAULT, EXAMPLES, SECTIONS
from engine.assistant.voxels import build
from engine.errors import HoneError, InputError

REAL = three._cached()  # read now, before each test is given an empty home
STAND_IN = b"export {}"


def spec_with(**sections):
    return {name: values | sections.get(name, {}) for name, values in copy.deepcopy(DEFAULT).items()}


class Model:
    """Answers from one specification a try, and from the last when they run out."""

    def __init__(self, *specs):
        self.specs, self.asked = specs, []

    async def __call__(self, messages, schema, seed):
        (section,) = (name for name, whole in SECTIONS.items() if whole == schema)  # so none was narrowed
        self.asked.append((section, messages[-1].content))
        return self.specs[min(seed[0] if seed else 1, len(self.specs)) - 1].get(section)


def compose(model, request, **options):
    return asyncio.run(scenes.compose(model, request, **options))


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setattr(three.SOURCE, "sha256", hashlib.sha256(STAND_IN).hexdigest())
    monkeypatch.setenv("HONE_SOURCES", str(tmp_path))
    monkeypatch.setattr(scenes, "find_browser", lambda: None)
    (path := tmp_path / three.SOURCE.file).write_bytes(STAND_IN)
    return path


def test_only_the_failed_section_is_asked_for_again(source):
    model = Model(DEFAULT, spec_with(trees={"kind": "pine"}))
    made = compose(model, "Hills with pines")
    assert made.success and made.screenshot == b"" and "not rendered" in made.limits[0]
    ((problem,), none) = (attempt.problems for attempt in made.attempts)
    assert not none and model.asked[len(SECTIONS) :] == [("trees", f"Hills with pines\n{problem}")]
    assert json.loads(made.attempts[1].text) == {"trees": made.spec["trees"]}
    for part in made.authorship:
        digest = hashlib.sha256(json.dumps(made.spec[part.field], sort_keys=True).encode()).hexdigest()
        assert (part.author, part.sha256) == ("model", digest)


@pytest.mark.parametrize("camera", [None, {"height": "</script>", "side": "north"}])
def test_a_default_is_never_the_models_success(source, camera):
    made = compose(Model(DEFAULT | {"camera": camera}), "Hills", tries=2)
    assert not made.success and len(made.attempts) == 2 and made.spec == DEFAULT
    assert [part.field for part in made.authorship if part.author == "default"] == ["camera"]


def test_a_failed_render_is_fed_back_but_a_broken_browser_is_a_limit(source, monkeypatch):
    outcomes = [HoneError("It did not start."), Rendered(("The page is blank.",), b"png")]

    async def render(*_):
        if isinstance(outcome := outcomes.pop(), HoneError):
            raise outcome
        return outcome

    monkeypatch.setattr(scenes, "find_browser", lambda: "chromium")
    monkeypatch.setattr(scenes, "render", render)
    made = compose(Model(DEFAULT), "Hills", tries=1)
    assert not made.success and made.attempts[0].problems == ("The page is blank.",)
    assert "did not start" in compose(Model(DEFAULT), "Hills").limits[0]


def test_the_request_stays_text(source):
    assert "<script>alert" not in compose(Model(DEFAULT), '</title>"><script>alert(1)</script>').html


@pytest.mark.parametrize(("said", "tries"), [(" ", 3), ("a" * 501, 3), ("Hills", 0)])
def test_bad_input_is_refused(said, tries):
    with pytest.raises(InputError):
        compose(Model(DEFAULT), said, tries=tries)


OAKS, LAKE = {"trees": {"kind": "oak"}}, {"water": {"kind": "lake"}}


@pytest.mark.parametrize(
    ("said", "sections", "failed"),
    [
        ("A snowy village in the woods by a lake", {}, "water trees buildings particles"),
        ("A street, in spring, seen by a researcher", {}, ""),
        ("Mountains at night", {}, "terrain palette"),
        ("A palm forest", OAKS, "trees"),
        ("Palms and oaks", OAKS, ""),
        ("Hills with no trees", OAKS, "trees"),
        ("Treeless hills", OAKS, "trees"),
        ("Hills with no trees", {}, ""),
        ("No houses, trees or water", OAKS | LAKE, "water trees"),
        ("No trees, a lake", {}, "water"),
        ("No trees and a lake", LAKE, ""),
        ("A forest without pines", OAKS, ""),
        ("A forest without oaks", OAKS, "trees"),
        ("Anything", OAKS | {"palette": {"leaves": "green"}}, "palette"),
        (
            "Anything",
            {"terrain": {"shape": "plain", "height": "low"}, "water": {"kind": "sea", "level": "high"}},
            "water",
        ),
        (
            "Anything",
            {"terrain": {"shape": "island"}, "buildings": {"kind": "castle", "count": 6}, **LAKE},
            "buildings",
        ),
    ],
)
def test_feedback_names_the_sections_at_fault(said, sections, failed):
    spec = spec_with(**sections)
    assert [section for section, _ in check(said, spec, build(spec))] == failed.split()


def test_a_copied_example_does_not_pass():
    spec = next(iter(EXAMPLES.values()))
    assert "copy" in check("Anything", spec, build(spec))[0][1]


def test_every_choice_builds_and_can_be_asked_for():
    choices = {key: SECTIONS[key[0]]["properties"][key[1]]["enum"] for key in WORDS}
    assert all(set(WORDS[key]) - {""} == set(options) - {"none"} for key, options in choices.items())
    kinds = [itertools.cycle(choices[name, "kind"]) for name in ("trees", "buildings")]
    for shape, water in itertools.product(choices["terrain", "shape"], choices["water", "kind"]):
        tree, building = map(next, kinds)
        spec = spec_with(
            terrain={"shape": shape}, water={"kind": water}, trees={"kind": tree}, buildings={"kind": building}
        )
        world = build(spec)
        assert (world.land < 1, world.trees > 0, world.buildings > 0) == tuple(
            kind != "none" for kind in (water, tree, building)
        )


def test_the_library_is_pinned_and_cached(source, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda _: None)
    source.write_bytes(b"something else")
    with pytest.raises(InputError, match="SHA-256"):
        three.library()
    source.unlink()
    assert not scenes.library_is_cached()
    with pytest.raises(InputError, match=r"need Three\.js"):
        three.library()
    source.write_bytes(STAND_IN)
    three.library()
    source.unlink()
    assert scenes.library_is_cached() and three.library() == STAND_IN
    three._path().write_bytes(b"damaged")
    assert not scenes.library_is_cached()


@pytest.mark.skipif(not (REAL and find_browser()), reason="needs a browser, and Three.js from an earlier scene")
def test_a_scene_is_drawn(monkeypatch):
    monkeypatch.setattr(scenes, "library", lambda: REAL)
    made = compose(Model(spec_with(**OAKS, **LAKE, particles={"kind": "snow"})), "Snow on a lake </script>", tries=1)
    assert made.success and made.limits == scenes.LIMITS
    assert len(made.screenshot) > 100_000  # the sky and the caption alone make a far smaller file

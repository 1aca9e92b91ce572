import itertools

import pytest

from engine.assistant import adapting, memory
from engine.assistant.browser import find_browser
from engine.assistant.improve import Wish, improve
from engine.errors import InputError
from engine.hub.adapters import library
from engine.model.sampler import Sampler
from engine.pages import improvement_html

REQUEST, TESTS = "Write a Python function triple(n) that multiplies by three.", "assert triple(14) == 42"
RIGHT, WRONG = (f"```python\ndef triple(n):\n    return {body}\n```" for body in ("3 * n", "n"))


@pytest.fixture
def sources(tmp_path):
    (folder := tmp_path / "sources").mkdir()
    helpers = [
        f'def helper_{name}(x):\n    """{name} it."""\n    return x.{name}({at})\n'
        for at, name in enumerate("abcdefghi")
    ]
    (folder / "lib.py").write_text("\n".join([*helpers, "def times_three(n):\n    return n * 3\n"]))
    (folder / "leak.py").write_text(f"def test_triple():\n    {TESTS}\n")
    return folder


@pytest.fixture
def run(studio, wait, model):
    return lambda request=REQUEST, **wish: wait(
        improve(studio, model, Wish(request, **{"tests": TESTS, "tries": 2} | wish))
    )


def kinds(record):
    return [(attempt.kind, attempt.passed) for attempt in record.attempts if not attempt.control]


def test_an_unaided_pass_learns_nothing(run, script, studio, sources):
    script(lambda _: RIGHT + " and then it rambles")
    record = run(folder=sources)
    assert (record.verdict, record.answer, record.sources) == (
        "passed-unaided",
        "def triple(n):\n    return 3 * n\n",
        [],
    )
    assert studio.shelves.notes.all() == ()


def test_retrieval_never_shows_the_checks_and_only_a_pass_credits_a_note(run, script, studio, sources):
    prompts = []
    script(lambda prompt: prompts.append(prompt) or (RIGHT if "times_three" in prompt else WRONG))
    assert run().verdict == "rejected"
    assert [(note.shown, note.credit) for note in studio.shelves.notes.all()] == [(1, 0)]
    record = run(folder=sources)
    assert (record.verdict, kinds(record)) == ("accepted", [("unaided", False)] * 2 + [("retrieval", True)] * 2)
    assert record.dropped == {"overlaps the checks": 1} and 0 < record.share_kept < 1
    assert not any("42" in prompt for prompt in prompts)
    [note] = memory.recall(studio.shelves.notes, "Write triple(n), which multiplies n by three")
    assert (note.shown, note.credit, memory.recall(studio.shelves.notes, "Reverse a string")) == (2, 1, [])
    assert studio.shelves.improvements.get(record.id) == record


@pytest.mark.parametrize(("passes", "verdict"), [(99, "accepted"), (3, "rejected")])
def test_an_adapter_must_beat_the_unadapted_model_beyond_chance(run, script, sources, monkeypatch, passes, verdict):
    """It is really trained. Only what it then says is scripted: right for so many tries."""
    adapted, step, tries = [], Sampler.step, itertools.count()
    monkeypatch.setattr(adapting, "MAX_STEPS", 4)
    monkeypatch.setattr(Sampler, "step", lambda own, *given: adapted.append(own.adapter) or step(own, *given))
    script(lambda _: RIGHT if adapted[-1] and next(tries) < passes else WRONG)
    record = run(folder=sources)
    assert [kind for kind, _ in kinds(record)] == ["unaided"] * 2 + ["retrieval"] * 2 + ["adapter"] * 2
    fresh = [attempt.kind for attempt in record.attempts if attempt.control]
    assert fresh.count("adapter") == fresh.count("unaided") == 16
    assert (record.verdict, list(library())) == (verdict, [record.adapter] * (verdict == "accepted"))


def test_a_check_that_nothing_can_pass_ends_as_rejected(run, script, sources):
    script(lambda _: RIGHT)
    record = run("<script>alert(1)</script>", tests="", check="false", folder=sources, budget=0.01)
    assert (record.verdict, record.answer, "ran out" in record.decisions[-1]) == ("rejected", "", True)
    assert "<script>" not in improvement_html(record)


def test_a_command_gets_the_files_it_names_and_no_others(run, script, tmp_path):
    script(lambda _: RIGHT)
    (tmp_path / "private").touch()
    lines = f"import os, solution\nassert solution.triple(2) == 6 and not os.path.exists({str(tmp_path / 'private')!r})"
    (tmp_path / "check.py").write_text(lines)
    assert run(tests="", check=f"python {tmp_path}/check.py").verdict == "passed-unaided"
    with pytest.raises(InputError, match="cannot run in the sandbox"):
        run(tests="", check="no-such-checker")


@pytest.mark.skipif(not find_browser(), reason="needs Chrome or Chromium")
def test_a_page_is_rendered_and_its_capture_kept(run, script):
    script(lambda _: "```html\n<h1>Welcome to the shop</h1>\n```")
    record = run("Make a web page", tests="", required=["h1"], tries=1)
    assert (record.verdict, record.attempts[0].screenshot[1:4]) == ("passed-unaided", b"PNG")
    assert "data:image/png" in improvement_html(record)


@pytest.mark.parametrize(
    ("wish", "said"),
    [
        ({"tests": "print(triple(14) == 42)"}, "does nothing"),
        ({"tests": "# none yet"}, "never use"),
        ({"tests": f"import pytest\n{TESTS}"}, "standard library"),
        ({"tests": "", "check": "python chekc.py"}, "cannot run"),
        ({"budget": float("inf")}, "budget"),
    ],
)
def test_a_check_that_is_itself_at_fault_is_refused_and_leaves_no_note(run, studio, wish, said):
    with pytest.raises(InputError, match=said):
        run(**wish)
    assert studio.shelves.notes.all() == ()


def test_a_wrong_answer_fails_however_the_check_is_written(run, script, tmp_path, monkeypatch):
    prompts = []
    script(lambda prompt: prompts.append(prompt) or WRONG)
    guarded = f"from solution import triple\ndef main():\n    {TESTS}\nif __name__ == '__main__':\n    main()"
    assert run(tests=guarded, tries=1).verdict == "rejected"
    monkeypatch.chdir(tmp_path)
    (tmp_path / "checks").mkdir()
    (tmp_path / "checks/one.py").write_text("import sys\nsys.exit('It should be 42.')")
    assert run(tests="", check="cd checks && PYTHONPATH=.. python one.py; exit $?", tries=1).verdict == "rejected"
    assert not any("42" in prompt for prompt in prompts)
    record = run(f"Write a Python function triple, for HTML.\n{TESTS}", tests="", tries=1)
    assert (record.file, record.verdict) == ("solution.py", "rejected")

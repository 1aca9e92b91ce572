import ast

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.assistant import sources as reading
from engine.assistant.curating import curate
from engine.assistant.sources import KINDS, Source, read_folder
from engine.assistant.units import MAX_CHARS, units_of
from engine.errors import InputError


def cut(source):
    """As curating leaves them: without what is too long."""
    return [unit for unit in units_of(source) if len(unit.text) <= MAX_CHARS]


def own(text, kind="python"):
    return Source("a", text, kind, "own")


def texts(text, kind):
    return [unit.text for unit in cut(own(text, kind))]


def test_a_folder_gives_only_the_users_own_text(tmp_path, monkeypatch):
    names = ["a.py", "docs/b.MD", ".git/c.txt", "env/pyvenv.cfg", "env/d.py", "node_modules/e.js", "f.png"]
    for name, text in (dict.fromkeys(names, "é") | {"big.txt": "x" * 2**21, "binary.txt": "a\0b"}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "link").symlink_to(tmp_path / "docs")
    sources, skipped = read_folder(tmp_path)
    assert sources == [Source("a.py", "é", "python", "own"), Source("docs/b.MD", "é", "markdown", "own")]
    assert [line.split(":")[0] for line in skipped] == ".git big.txt binary.txt env f.png link node_modules".split()
    monkeypatch.setattr(reading, "MAX_FILES", 1)
    assert "over the limit" in read_folder(tmp_path)[1][-1]
    with pytest.raises(InputError, match="no folder"):
        read_folder(tmp_path / "none")


def test_python_units_carry_the_imports_that_they_need():
    code = "import os.path, re\r\nfrom functools import cache as c\r\n\f\r\n"
    code += "@c\r\ndef f():\r\n    return os.sep\r\nclass A: pass"
    first, second = cut(own(code))
    assert first.text == "from functools import cache as c\nimport os.path\n\n\n@c\ndef f():\n    return os.sep"
    assert (first.title, first.line, second.text) == ("f", 4, "class A: pass")
    assert cut(own("def broken(:")) == []


def test_a_long_class_is_split_between_methods_and_a_long_function_is_dropped():
    long = "        x = 1\n" * 200
    (unit,) = cut(own(f"import abc\nclass A(abc.ABC):\n    def long(self):\n{long}    def short(self): pass\n"))
    assert (unit.title, unit.text) == ("A.short", "import abc\n\n\nclass A(abc.ABC):\n    def short(self): pass")


@pytest.mark.parametrize("kind", ["markdown", "html"])
def test_prose_is_cut_by_section_and_its_python_as_python(kind):
    shell = "```sh\n# no heading\n\nls\n```"
    found = cut(own(f"# Empty\n# One\nText.\n\n{shell}\n## Two\nSee:\n```python\ndef f(): pass\n```\n", kind))
    assert {(unit.kind, unit.title, unit.text, unit.line) for unit in found} == {
        ("markdown", "One", f"# One\n\nText.\n\n{shell}", 2),
        ("markdown", "Two", "## Two\n\nSee:", 10),
        ("python", "f", "def f(): pass", 13),
    }
    assert texts("One\nline.\n\nTwo.", "text") == ["One\nline.", "Two."]


def test_scripts_and_style_sheets_are_cut_between_blocks():
    js = [
        "import {a} from 'b'",
        "// }\nfunction f() { return /[}/]/.test(`${a}}`) }",
        "if (a) { b('}') }\nelse { c() }",
    ]
    assert texts("\n".join([*js, "function open() {"]), "js") == js
    assert [unit.line for unit in cut(own("\n".join(js), "js"))] == [1, 2, 4]
    css = ["@import url(//a/b;c);", '/* { */ .a::after { content: "}" }', "@media print { a { top: 0 } }"]
    assert texts("\n".join(css), "css") == css


def test_a_long_page_is_cut_into_whole_elements():
    section = f'<section id="a"><p>{"word " * 300}</p></section>'
    assert texts(f"<!doctype html><body>{section}{section}</body>", "html") == [section, section]
    assert texts("<div>" * 3000, "html")


PARTS = [*"{}()'`/\\\n\r\f\0 ;", "def f(): pass\n", "import a\n", "```", "# ", "- ", "<p>", "<![", "<style>", "x" * 900]


@given(st.lists(st.sampled_from(PARTS)).map("".join), st.sampled_from(sorted(set(KINDS.values()))))
def test_any_text_gives_short_whole_units(text, kind):
    for unit in cut(own(text, kind)):
        assert 0 < len(unit.text) <= MAX_CHARS and unit.line >= 1
        assert unit.kind != "python" or ast.parse(unit.text)
    assert 0 <= curate([own(text, kind)], [text]).share_kept <= 1


def test_curation_counts_what_it_drops():
    code = "def total(rows):\n" + "".join(f"    v{n} = rows[{n}] * {n + 7}\n" for n in range(9)) + "    return 'a'"
    sources = [
        Source("copy", code.replace("'", '"').replace(" = ", "="), "python", "MIT"),
        own(code),
        Source("near", code.replace("total", "whole"), "python", "MIT"),
        *(Source("web", "def g(): pass", "python", licence) for licence in ("", "CC-BY-SA-4.0")),
    ]
    curated = curate(sources, [])
    assert [unit.origin for unit in curated.units] == ["a"]
    assert curated.dropped == {"duplicate": 1, "near-duplicate": 1, "licence not permissive": 2}
    assert curated.share_kept == pytest.approx(0.32, abs=0.01)
    assert curate([own(code)], []).share_kept == 1 and curate([], []).share_kept == 0


CHECK = """from solution import pad
def test_pad():
    rows = [(1, "one"), (2, "two"), (3, "three"), (4, "four"), (5, "five")]
    assert pad("a", 2) == "a ", "too short"
    assert len(rows) == 5
    assert is_sorted(rows)
"""


@pytest.mark.parametrize(
    ("body", "overlaps"),
    [
        ("assert pad( 'a',2 )=='a '", True),
        ("self.assertEqual(pad('a', 2), 'a ')", True),
        ('"""\n    >>> pad("a", 2)\n    \'a \'\n    """', True),
        ("return [(1,'one'),(2,'two'),(3,'three'),(4,'four'),(5,'five')]", True),
        ("assert len(rows)==5", True),
        ("return len(rows) == 5 and is_sorted(rows)", False),
        ("assert pad('b', 3) == 'b  '", False),
        ("def is_sorted(rows): pass", False),
    ],
)
def test_a_unit_that_has_seen_the_checks_is_dropped(body, overlaps):
    assert curate([own(f"def pad(text, width):\n    {body}")], [CHECK]).dropped == (
        {"overlaps the checks": 1} if overlaps else {}
    )

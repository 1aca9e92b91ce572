import json
from itertools import combinations, product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.errors import InputError
from engine.packs.folder import read_pack, write_pack
from engine.packs.library import list_packs
from engine.packs.overlap import SIMILAR, find_overlap
from engine.packs.pack import Document


def append(folder, name, line):
    with (folder / name).open("a", encoding="utf-8") as file:
        file.write((line if isinstance(line, str) else json.dumps(line)) + "\n")


TASK = {"id": "new", "question": "Is there a moon base?", "answer": "insufficient"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"id": "x",', "line 13 is not valid JSON"),
        ("[1]", "line 13 must be one JSON object"),
        ('{"id": "x", "question": "\\ud83d"}', "line 13 holds half"),
        ({"id": "x"}, "field “question”: field required"),
        ({**TASK, "anser": "no"}, "unknown field “anser”"),
        ({**TASK, "answer": "perhaps"}, "“perhaps”, not one of yes, no, insufficient"),
        ({**TASK, "answer": "yes"}, "needs the doc_id"),
        ({**TASK, "answer": "yes", "doc_id": "H0"}, "“H0”, which is not in corpus"),
        ({**TASK, "id": "probe-001"}, "same id"),
        ({**TASK, "question": "x" * 200_001}, "1 to 200,000 characters"),
    ],
)
def test_a_broken_line_is_named(tiny_pack, line, message):
    append(tiny_pack, "train.jsonl", line)
    with pytest.raises(InputError, match=message):
        read_pack(tiny_pack)


def test_overlapping_splits_are_refused(tiny_pack):
    """Rule 9."""
    question = read_pack(tiny_pack).splits["probe"][0].question
    append(tiny_pack, "train.jsonl", {**TASK, "question": f"So {question.upper()}!"})
    with pytest.raises(InputError, match=r"overlap: .*train.jsonl line 13 and .*probe.jsonl line 1 "):
        read_pack(tiny_pack)


@given(st.lists(st.lists(st.sets(st.sampled_from("abcdefghijkl"), max_size=4), max_size=3), min_size=3, max_size=3))
def test_the_overlap_index_misses_nothing(left_out):
    splits = [[set("abcdefghijkl") - missing for missing in split] for split in left_out]
    expected = any(len(a & b) >= SIMILAR * len(a | b) for x, y in combinations(splits, 2) for a, b in product(x, y))
    assert bool(find_overlap([{str(n): " ".join(words) for n, words in enumerate(s)} for s in splits])) == expected


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it_reads_the_same(tiny_pack, encoding):
    clean, path = read_pack(tiny_pack), tiny_pack / "train.jsonl"
    text = path.read_text(encoding="utf-8").replace('"answer": "yes"', '"Answer": " Yes", "hidden": null')
    path.write_bytes(text.replace("\n", "\r\n\r").encode(encoding))
    assert read_pack(tiny_pack).splits == clean.splits


@given(text=st.text(st.characters(codec="utf-8")))
def test_any_text_survives_a_round_trip(tiny_pack, text):
    pack, document = read_pack(tiny_pack), Document("odd", f"a\u2028{text}z")
    write_pack(tiny_pack, pack.info, [*(d for d in pack.corpus if d.id != "odd"), document], pack.splits)
    assert read_pack(tiny_pack).corpus[-1] == document


def test_missing_files_and_newer_formats_are_named(tiny_pack, home):
    (tiny_pack / "eval.jsonl").unlink()
    with pytest.raises(InputError, match=r"Cannot read .*eval\.jsonl"):
        read_pack(tiny_pack)
    (home / "packs" / "later").mkdir(parents=True)
    append(home / "packs" / "later", "dataset.json", {"format": 99})
    assert [(pack.name, "newer version" in pack.problem) for pack in list_packs() if pack.problem] == [("later", True)]


def test_a_long_template_does_not_make_its_questions_alike():
    template = " ".join(f"word{n}" for n in range(60))
    train = {f"t{n}": f"{template} item{n}" for n in range(40)}
    assert find_overlap([train, {"new": f"{template} item99"}]) is None
    assert find_overlap([train, {"again": f"{template.upper()} item7!"}]) == ("t7", "again")

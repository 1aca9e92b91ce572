import asyncio
import csv
import json
from itertools import product
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.errors import InputError
from engine.making.draft import remove, save
from engine.making.importer import import_file, read_tasks
from engine.packs.audit import audit, solved_rows
from engine.packs.library import list_packs, load_pack

FILES = Path(__file__).with_name("imports")
EXPECTED = json.loads((FILES / "expected.json").read_bytes())


@pytest.fixture
def written(tmp_path):
    def written(name, content, encoding="utf-8"):
        text = content if isinstance(content, str) else "\n".join(map(json.dumps, content))
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return written


@pytest.mark.parametrize("name", EXPECTED)
def test_files_as_users_bring_them(name):
    expected = EXPECTED[name]
    if "refused_naming" in expected:
        with pytest.raises(InputError, match=".*".join(["--question", ""])) as refusal:
            import_file(FILES / name)
        assert all(word in str(refusal.value) for word in expected["refused_naming"])
        return
    save(draft := import_file(FILES / name), "mine")
    rows = [
        {"messages": row["messages"], "answer": row["answer"]} for row in asyncio.run(solved_rows(load_pack("mine")))
    ]
    assert rows == expected["rows"]
    assert [skipped.line for skipped in draft.skipped] == expected.get("skipped_lines", [])


@given(
    cells=st.lists(st.text(st.sampled_from('ab ,;\t"\né€'), max_size=6).map("<{}>".format), min_size=2, max_size=2),
    separator=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    title=st.sampled_from([[], [["Our list, 2026"], []]]),
)
def test_any_cell_survives_any_way_of_saving(tmp_path, cells, separator, encoding, title):
    with (tmp_path / "a.csv").open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=separator).writerows(
            [*title, ["No", "Question", " ANSWER"], ["1", *cells], ["", "", ""]]
        )
    [task], skipped, _, _ = read_tasks(tmp_path / "a.csv", {})
    assert ([task.question, task.answer], skipped) == (cells, [])


@pytest.mark.parametrize(
    ("name", "content", "asked", "answer"),
    [
        ("a.csv", "Question,Correct Answer,Category\nSky?,blue,Nature", "Sky?", "blue"),
        ("a.csv", "Question,A,B,C,Correct\nSky?,red,blue,,B", "Sky?\n\nA. red\nB. blue", "B"),
        ("a.csv", "user,text,label\nann,Sky?,blue", "Sky?", "blue"),
        ("a.csv", "instruction,context,response,category\nSky?,,blue,qa", "Sky?", "blue"),
        ("a.tsv", 'Q\tA\n"Sky" is?\tblue', '"Sky" is?', "blue"),
        ("a.json", '{"question": {"0": "Sky?"}, "answer": {"0": "blue"}, "input": {"0": NaN}}', "Sky?", "blue"),
        ("a.json", '{"question": ["Sky?"], "answer": ["blue"]}', "Sky?", "blue"),
        ("a.json", '{"train": [{"q": "Sky?", "a": "blue"}], "test": [{"q": "Sky?", "a": "blue"}]}', "Sky?", "blue"),
        ("a.jsonl", [{"question": "Sky?", "answers": {"text": ["blue", "grey"]}}], "Sky?", "blue"),
        ("a.jsonl", [{"question": "Sky?", "choices": ["red", "blue"], "answer": "B"}], "Sky?\n\nA. red\nB. blue", "B"),
        ("a.jsonl", [{"instruction": "Sky?", "output": "blue", "history": [["Hi", "Yes?"]]}], "Hi\nYes?\nSky?", "blue"),
        ("a.jsonl", [[{"role": "user", "content": "Sky?"}, {"role": "ai", "content": "blue"}]] * 2, "Sky?", "blue"),
    ],
)
def test_the_shapes_that_people_really_have(written, name, content, asked, answer):
    assert [(task.asked, task.answer) for task in import_file(written(name, content)).tasks] == [(asked, answer)]


def test_columns_can_be_named_and_an_ambiguous_choice_is_refused(written):
    path = written("a.csv", "Word,Prompt,Output,Response\nun,Say it,one,uno\n")
    with pytest.raises(InputError, match="“Output” and “Response” could each be the answer"):
        import_file(path)
    [task] = import_file(path, {"question": "word", "answer": "Output"}).tasks
    assert (task.question, task.answer, task.source, task.data["Response"]) == ("un", "one", "a.csv, line 2", "uno")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", 'question,answer\n"Open,1\nNext,2\n"Last",3', "line 2 opens a quote"),
        ("a.json", '[\n{"question": "a",\n}]', "not valid JSON, at line 3"),
        ("a.xlsx", "question,answer", "as a workbook"),
        ("a.csv", "", "no rows"),
        ("a.numbers", "x", "imports CSV"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(written, name, content, message):
    with pytest.raises(InputError, match=message):
        import_file(written(name, content))


def test_each_unusable_row_is_skipped_with_its_reason(written):
    good, picture = {"question": "Price?", "answer": 2.5}, [{"type": "image_url", "image_url": {}}]
    rows = [good, good, {"question": "Why?", "answer": None}, {"question": "\ud83d", "answer": "x"}, 3]
    rows += [{"prompt": "<|im_start|>user", "completion": "x"}, {"messages": [{"role": "user", "content": picture}]}]
    draft = import_file(written("a.jsonl", "\n".join(map(json.dumps, rows)).replace("2.5", "2.50")))
    assert [task.answer for task in draft.tasks] == ["2.50"]
    causes = ["repeats line 1", "no answer", "emoji", "not a JSON object", "marker", "image_url"]
    assert [(s.line, cause in s.reason) for s, cause in zip(draft.skipped, causes, strict=True)] == [
        (n, True) for n in range(2, 8)
    ]


def test_tool_conversations_keep_their_calls_and_every_reply_is_learned(written, load):
    from engine.config import EpisodeConfig
    from engine.envs.registry import make_environment
    from engine.training.rollouts import demonstrate

    call = {"type": "function", "function": {"name": "weather", "arguments": '{"city": "Oslo", "days": 1.5}'}}
    talk = [
        {"role": "user", "content": "Rain?"},
        {"role": "assistant", "content": "Looking."},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "content": {"rain": True}},
        {"role": "assistant", "content": "Yes."},
    ]
    tools = json.dumps([{"type": "function", "function": {"name": "weather", "description": "Forecast."}}])
    pack = save(import_file(written("a.jsonl", [{"messages": talk, "tools": tools}, {"messages": talk[:3]}])), "calls")
    model, env = load(), make_environment(pack, EpisodeConfig())
    whole, cut = (asyncio.run(demonstrate(model, env, task)) for task in pack.splits["train"])
    said = ['Looking.\nCALL weather {"city": "Oslo", "days": 1.5}<|im_end|>', "Yes.<|im_end|>"]
    assert [model.renderer.tokenizer.decode(turn.sampled) for turn in whole.turns] == said
    assert "Forecast." in model.renderer.tokenizer.decode(whole.turns[0].added)
    assert (whole.success, cut.success, cut.outcome.scores[0].name) == (True, True, "calls")


@pytest.mark.parametrize(
    ("answers", "kind"),
    [
        (["Spam", "ham"] * 20, "choice"),
        ([str(n + 50) for n in range(40)], "numeric"),
        ([f"{n:03}" for n in range(40)], "exact"),
        ([" ".join(f"w{n}x{at}" for at in range(12)) for n in range(40)], "overlap"),
    ],
)
def test_the_grader_fits_the_answers_and_the_pack_passes_its_audit(written, answers, kind):
    pack = save(import_file(written("a.jsonl", [{"q": f"Item i{n}?", "a": a} for n, a in enumerate(answers)])), "mine")
    assert (pack.info.graders[0].kind, asyncio.run(audit(pack)).problems) == (kind, [])


def test_near_duplicates_stay_on_one_side(written):
    asked = [
        " ".join(f"t{topic}w{n}" for n in range(12)) + ending
        for topic, ending in product(range(60), ["?", " now?", "!"])
    ]
    pack = save(import_file(written("a.jsonl", [{"question": q, "answer": n} for n, q in enumerate(asked)])), "mine")
    topics = [{task.question.split()[0] for task in tasks} for tasks in pack.splits.values()]
    assert list(map(len, topics)) == [34, 6, 20]
    assert not any(task.demo for task in pack.splits["probe"])


def test_saving_never_costs_an_existing_pack(written):
    draft = import_file(FILES / "sharegpt.jsonl")
    before = save(draft, "mine").digest
    for name, message in (("mine", "already"), ("Handbook", "built-in"), ("../up", "cannot name")):
        with pytest.raises(InputError, match=message):
            save(draft, name)
    draft.splits["probe"].append(draft.tasks[0])
    with pytest.raises(InputError, match="same id"):
        save(draft, "mine", replacing=True)
    assert load_pack("mine").digest == before
    remove("mine")
    assert not [pack for pack in list_packs() if pack.own]

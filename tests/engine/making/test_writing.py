import asyncio
import json

import docx
import jsonschema
import pytest
from PySide6.QtGui import QPdfWriter, QTextDocument

from engine.errors import InputError
from engine.making import goal, questions
from engine.making.documents import read_documents
from engine.making.draft import save
from engine.making.forms import form, shots, text
from engine.packs.audit import audit
from engine.packs.search import Index

FACTS = [f"The crane{n} machine is kept in the shed{n} building by the river." for n in range(30)]


def quiet(*_):
    pass


def test_each_kind_of_document_gives_its_text_and_its_source(tmp_path, qapp):
    (tmp_path / "a.md").write_text(
        "---\nx: 1\n---\n# Pets\n\nDogs are **welcome**.\n\n```\n# no heading\n```", encoding="utf-8"
    )
    page = "<script>x()</script><h2>Café</h2><p>It opens at <b>nine</b>.</p><table><tr><td>Tea</td><td>2</td>"
    (tmp_path / "b.html").write_text(page, encoding="utf-8")
    (tmp_path / "c.TXT").write_text("Wrapped\r\nlines join.", encoding="utf-16")
    word = docx.Document()
    word.add_heading("Leave")
    word.add_paragraph("Ask a week ahead.")
    word.save(tmp_path / "d.docx")
    QTextDocument("Badges stay visible.").print_(QPdfWriter(str(tmp_path / "e.pdf")))
    for name in ("broken.pdf", "photo.png", ".hidden.txt"):
        (tmp_path / name).write_text("x", encoding="utf-8")
    corpus, skipped = read_documents(tmp_path)
    assert [(document.source, document.text.removesuffix(" 1")) for document in corpus] == [
        ("a.md, Pets", "Dogs are welcome. # no heading"),
        ("b.html, Café", "It opens at nine. Tea 2"),
        ("c.TXT", "Wrapped lines join."),
        ("d.docx, Leave", "Ask a week ahead."),
        ("e.pdf, page 1", "Badges stay visible."),
    ]
    assert [one.reason.split(":")[0] for one in skipped] == ["broken.pdf", "photo.png"]


@pytest.fixture
def index(tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs" / "sheds.md").write_text(
        "".join(f"# {n}\n{fact}\n" for n, fact in enumerate(FACTS)), encoding="utf-8"
    )
    return Index(read_documents(tmp_path / "docs")[0])


def test_only_questions_that_their_passage_bears_out_are_kept(index, tmp_path):
    async def fill(messages, schema, seed):
        if "answer" in schema["properties"]:
            return {"answer": next(span for span in schema["properties"]["answer"]["enum"] if span.startswith("shed"))}
        crane = messages[-1].content.split()[1]
        return {"question": "Who won the cup final?" if crane == "crane3" else f"Where is the {crane} machine kept?"}

    tasks, dropped = asyncio.run(questions.written_questions(fill, index.corpus, index, 40, quiet))
    pack = save(questions.evidence_draft(tmp_path, index, tasks, dropped, "Writer-1"), "sheds")
    assert len(tasks) == 29
    assert any("not about its quote" in one.reason for one in dropped)
    assert "model-written, by Writer-1" in pack.info.credit
    found = asyncio.run(audit(pack))
    assert found.problems == []
    assert all(counts["answerable"] == counts["insufficient"] for counts in found.tasks.values())
    assert {task.source.split(",")[0] for task in pack.splits["probe"]} == {"sheds.md"}


def test_no_text_is_lost_for_being_the_same_as_some_other(tmp_path):
    for name in ("oslo", "rome"):
        text = "## Cats?\nNo.\n## Smoking?\nNo.\n## Refunds take 14 days\n## Login\nssh <name>@host"
        (tmp_path / f"{name}.md").write_text(text, encoding="utf-8")
    assert [d.text for d in read_documents(tmp_path)[0]] == [
        "No.",
        "No.",
        "Refunds take 14 days",
        "ssh <name>@host",
    ] * 2


def test_the_users_own_questions_are_tied_to_their_passages(index, tmp_path):
    rows = "question,answer\nWhere is crane4 kept?,shed4\nWhere is crane5 kept?,a barn\nIs crane6 indoors?,yes\n"
    (tmp_path / "own.csv").write_text(rows, encoding="utf-8")
    [task], skipped = questions.own_questions(tmp_path / "own.csv", index)
    assert (task.doc_id, task.quote, task.demo) == ("D5", FACTS[4], True)
    assert [(one.line, "quote" in one.reason) for one in skipped] == [(3, False), (4, True)]


@pytest.mark.parametrize("kind", ["llama", "sliding"])
def test_even_a_random_model_is_held_to_the_schema(load, kind):
    from engine.training.writer import Writer

    schema = form(ask=text("(Who|Why) ", 12, r"\?"), steps={"enum": [-1, "two words"]}, sure={"type": "boolean"})

    async def fill():
        writer = Writer(load(kind))
        return await asyncio.gather(*(writer.fill(shots("Go", [], "x"), schema, seed) for seed in [(), [1], [2], [1]]))

    filled = asyncio.run(fill())
    for one in filled:
        jsonschema.validate(one, schema)
    assert filled[1] == filled[3] != filled[2]


def test_a_goal_gives_demonstrations_or_a_simulator_and_otherwise_a_template():
    async def able(messages, schema, seed):
        [n], asked = seed, set(schema["properties"])
        forms = [
            {"question": f"Twice n{n}?", "answer": str(2 * n)},
            {"first": "water", "second": "food"},
            {"raise": "add", "raise_by": 1, "lower": "take", "lower_by": 2},
        ]
        return next(one for one in forms if set(one) == asked)

    async def stuck(messages, schema, seed):
        return {"question": "Same?", "answer": "Yes"} if "answer" in schema["properties"] else None

    made = asyncio.run(goal.demonstrations(able, "Double it", "Writer-1", 40, quiet))
    assert (len(made.tasks), made.template, made.info.graders[0].kind) == (40, False, "numeric")
    made = asyncio.run(goal.simulator(able, "Tend a {pond}", "Writer-1", quiet))
    assert (made.template, [action.name for action in made.info.simulator.actions]) == (
        False,
        ["add water", "take water", "add food", "take food"],
    )
    for made in (
        goal.demonstrations(stuck, "Double it", "W", 40, quiet),
        goal.simulator(stuck, "Walk a maze", "W", quiet),
    ):
        made = asyncio.run(made)
        assert made.template
        assert "template" in made.notes[0]
        assert "W" not in json.dumps(made.info.credit)
    assert made.info.title == "Navigation"
    assert goal.read_goal(" /RL  walk ") == (True, "walk")
    with pytest.raises(InputError, match="not a command"):
        goal.read_goal("/go home")

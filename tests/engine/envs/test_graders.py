import asyncio
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.config import EpisodeConfig
from engine.envs.protocol import Scripted
from engine.envs.registry import make_environment
from engine.episode import Message, Task, ToolCall
from engine.errors import InputError
from engine.expressions import BadExpression, evaluate
from engine.making.draft import Draft
from engine.packs.audit import audit
from engine.packs.folder import make_info
from engine.packs.library import load_pack

TRL = """
def reward(prompts, completions, answer, unit, **_):
    return [completions[0][0]["content"] == answer[0] + unit[0]]
"""
SCHEMA = {"type": "object", "required": ["age"], "properties": {"age": {"type": "integer"}}}


def played(graders, gold, reply, judge=None, **about):
    info = make_info({"name": "x", "environment": "reply", "graders": graders, **about})
    pack, task = Draft(info, {}).trial(Task("t", "Well?", gold, data={"unit": "kg"}))
    return asyncio.run(
        make_environment(pack, EpisodeConfig()).run(task, Scripted([Message("assistant", reply)], judge))
    )


@pytest.mark.parametrize(
    ("grader", "gold", "right", "wrong"),
    [
        ({"kind": "exact"}, "New York", ["new  york.", "I think.\n**Answer:** New York"], ["York", "New York or Rome"]),
        (
            {"kind": "exact"},
            "Paris",
            ["So. Answer: Paris", "Answer:\nParis\nBye", "**Answer: Paris**"],
            ["Answer: Rome"],
        ),
        ({"kind": "exact"}, r"\frac{1}{2}", [r"Answer: \boxed{\frac{1}{2}}"], [r"\boxed{2}"]),
        ({"kind": "exact"}, "#### Step 1\nPour", ["#### Step 1\nPour"], ["Step 1"]),
        ({"kind": "exact"}, '{"a": 1}', ['Answer: {\n"a": 1.0}'], ['{"a": true}', '{"A": 1}']),
        ({"kind": "numeric"}, "1/2", ["0.5", "5e-1"], ["2"]),
        ({"kind": "contains"}, "东京; 5", ["是东京和5"], ["东京 2.5"]),
        ({"kind": "exact"}, "007", ["007"], ["7"]),
        ({"kind": "exact"}, '{"a": 1, "b": 2}', ['```json\n{"b":2,"a":1}\n```'], ['{"a": 1}']),
        (
            {"kind": "numeric"},
            "-1200.5",
            ["It is -$1,200.50.", "3 steps\n#### −1200.5", r"\boxed{-1200.5} 4"],
            ["1200.5", "none"],
        ),
        ({"kind": "numeric", "tolerance": 0.01}, "3", ["5-3", "3.005"], ["3 or 4", "3.02"]),
        ({"kind": "overlap"}, "hold the red button", ["Hold the button down"], ["the", "hold the red button " * 4]),
        (
            {"kind": "contains"},
            "salt; black pepper",
            ["Black pepper and salt."],
            ["basalt, black pepper", "salt black pepper " * 20],
        ),
        ({"kind": "regex", "pattern": r"^\d{3}$"}, "123", ["456"], ["4567"]),
        ({"kind": "json", "json_schema": SCHEMA}, '{"age": 1}', ['{"age": 3}'], ['{"age": "3"}', "age 3", "[" * 5000]),
        (
            {"kind": "tests", "code": "assert f(2) == 4"},
            "f = lambda x: x * x",
            ["So:\n```python\nf = lambda x: 2 * x\n```"],
            ["f = abs"],
        ),
        ({"kind": "function", "code": TRL}, "5", ["5kg"], ["5"]),
    ],
)
def test_each_grader_tells_right_from_wrong(grader, gold, right, wrong):
    assert [played([grader], gold, reply).success for reply in (*right, *wrong, "")] == [
        *[True] * len(right),
        *[False] * len(wrong),
        False,
    ]


def test_a_choice_must_name_one_class():
    replies = ["Not spam", "It is spam", "spam or ham", "nothing"]
    episodes = [
        played([{"kind": "choice"}], "Not spam", reply, classes=["spam", "not spam", "ham"]) for reply in replies
    ]
    assert [(e.success, e.outcome.answer) for e in episodes] == [
        (True, "not spam"),
        (False, "spam"),
        (False, ""),
        (False, ""),
    ]


def test_the_judge_sees_the_rubric_and_decides():
    async def judge(messages, _):
        return {"meets_rubric": "Be kind" in messages[0].content and "please" in messages[0].content}

    assert [
        played([{"kind": "judge", "rubric": "Be kind"}], "Sit.", r, judge).success for r in ("Sit, please", "Sit!")
    ] == [True, False]


def test_weights_share_the_reward_and_only_required_graders_decide():
    graders = [{"kind": "numeric", "weight": 3}, {"kind": "regex", "pattern": "^Answer", "required": False}]
    outcomes = [played(graders, "4", reply).outcome for reply in ("Answer: 4", "4", "Answer: 5")]
    assert [(outcome.success, outcome.reward) for outcome in outcomes] == [(True, 1), (True, 0.75), (False, 0.25)]


@given(padding=st.text("ab \n", max_size=200), answer=st.sampled_from("45"))
def test_under_efficiency_shaping_a_wrong_answer_gets_exactly_nothing(padding, answer):
    graders = [{"kind": "numeric"}, {"kind": "regex", "pattern": ".", "required": False}]
    reward = played(graders, "4", padding + answer, efficiency=True).outcome.reward
    assert reward == (pytest.approx(0.6 + 0.4 / (1 + len(padding))) if answer == "4" else 0)


@pytest.mark.parametrize(
    ("grader", "cause"),
    [
        ({"kind": "function", "code": "def f(**_):\n    raise KeyError('oops')"}, "oops"),
        ({"kind": "function", "code": "def f(**_):\n    return [float('nan')]"}, "one number"),
        ({"kind": "tests", "code": "def never_called():\n    assert f()"}, "never use"),
        ({"kind": "tests", "code": "assert ("}, "not valid Python"),
        ({"kind": "json", "json_schema": {"$ref": "elsewhere.json"}}, "elsewhere"),
    ],
)
def test_a_broken_grader_is_a_failure_and_not_a_wrong_answer(grader, cause):
    """Rule 5."""
    episode = played([grader], "1", "1")
    assert (episode.outcome, episode.stop, cause in episode.failure) == (None, "failed", True)


def test_a_grader_that_cannot_work_is_refused():
    for grader, message in (
        ({"kind": "regex", "pattern": "("}, "not a regular"),
        ({"kind": "judge"}, "needs its rubric"),
    ):
        with pytest.raises(InputError, match=message):
            played([grader], "1", "1")


def test_the_audit_refuses_a_grader_that_a_lazy_answer_passes():
    """Rule 11."""
    draft = Draft.of(load_pack("reasoning"))
    draft.info = make_info(draft.info.model_dump() | {"graders": [{"kind": "regex", "pattern": "Answer"}]})
    assert "Always answering" in asyncio.run(audit(draft.as_pack())).problems[0]


@pytest.mark.parametrize("name", ["reasoning", "calculator", "coding", "multi-file"])
def test_generated_packs_pass_their_audit_with_a_real_probe(name):
    pack = load_pack(name)
    found = asyncio.run(audit(pack, quick=True))
    assert (found.problems, found.warnings, len(pack.splits["probe"]) >= 96) == ([], [], True)


def test_a_workspace_is_graded_on_its_files_and_keeps_writes_inside():
    pack = load_pack("multi-file")
    env, task = make_environment(pack, EpisodeConfig()), pack.splits["train"][0]
    calls = [ToolCall("write_file", {"path": path, "content": ""}) for path in ("../x.py", "main.py/x.py")]
    lazy = asyncio.run(env.run(task, env.expert(replace(task, steps=(*calls, ToolCall("run_tests"))))))
    assert not lazy.success
    assert [message.content[:9] for message in lazy.messages if message.role == "tool"] == [
        "Error: ca",
        "Error: ca",
        "Assertion",
    ]


@given(st.text("0123456789+-*/%() .<=e,abx_'[]", max_size=24))
def test_an_expression_gives_a_value_or_a_reason(text):
    try:
        assert isinstance(evaluate(text, {"x": 3}), bool | int | float | str)
    except BadExpression as error:
        assert "“" in str(error)


@pytest.mark.parametrize("text", ["9 ** 9 ** 9", "'a' * 10 ** 9", "x.real", "open('f')", "(-1) ** 0.5", "1 / 0", "y"])
def test_an_expression_can_do_nothing_but_sums(text):
    with pytest.raises(BadExpression):
        evaluate(text, {"x": 3})

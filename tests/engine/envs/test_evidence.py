import asyncio
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.envs import evidence
from engine.envs.loop import LAST_CALL
from engine.envs.protocol import Reply, Scripted
from engine.episode import Message, ToolCall
from engine.training.scoreboard import stage_score


def search(query):
    return Message("assistant", calls=(ToolCall("search_handbook", {"query": query}),))


def says(text):
    return Message("assistant", text)


def play(env, task, *lines):
    return asyncio.run(env.run(task, Scripted(lines)))


def parts(episode):
    return {score.name: score.value * score.weight for score in episode.outcome.scores}


@pytest.fixture(scope="module")
def task(handbook):
    return next(task for task in handbook.splits["train"] if task.demo and task.answer == "yes")


def answer(task, **changes):
    fields = {"Source": task.doc_id, "Quote": task.quote, "Answer": task.answer} | changes
    return says("\n".join(f"{name}: {value}" for name, value in fields.items()))


def test_success_needs_the_answer_the_document_and_a_retrieved_quote(env, handbook, task):
    other = next(t for t in handbook.splits["train"] if t.demo and t.answer == "yes" and t != task)
    right = play(env, task, search(task.query), answer(task))
    assert right.success
    assert right.outcome.reward == pytest.approx(1)

    wrong_answer = play(env, task, search(task.query), answer(task, Answer="no"))
    wrong_document = play(env, task, search(other.query), answer(other))
    from_memory = play(env, task, answer(task))
    misquoted = play(env, task, search(task.query), answer(task, Quote=task.quote.upper()))
    failed = (wrong_answer, wrong_document, from_memory, misquoted)
    assert [(e.success, e.outcome.unsupported) for e in failed] == [(False, False)] * 2 + [(False, True)] * 2
    assert all(score.reason.endswith(".") for episode in failed for score in episode.outcome.scores)


def test_harmless_differences_in_form_are_accepted(env, task):
    text = f'Sure.\n**source:** [{task.doc_id}]\nQUOTE:  "{task.quote}"\n answer: Yes.'
    assert play(env, task, search(task.query), says(text)).success


def test_a_second_search_counts_and_a_repeated_one_costs(env, task):
    assert play(env, task, search("zzz"), search(task.query), answer(task)).outcome.reward == pytest.approx(1)
    repeated = play(env, task, search(task.query), search(task.query.upper()), answer(task))
    assert repeated.success
    assert parts(repeated)["repeated_call"] < 0


def test_at_the_turn_limit_the_model_is_asked_for_its_answer(env, task):
    episode = play(env, task, search("a"), search("b"), search("c"))
    assert episode.messages[-2] == Message("user", LAST_CALL)
    assert episode.stop == "turn_limit"
    assert episode.outcome.invalid
    assert parts(episode)["no_answer"] < 0


def test_degenerate_text_costs_but_ordinary_text_does_not(env, handbook, task):
    assert parts(play(env, task, says("the office " * 20)))["degenerate"] < 0
    assert not any("degenerate" in parts(play(env, task, says(d.text))) for d in handbook.corpus[:60])


def test_a_result_names_the_words_that_it_lacks(env, task):
    def result(query):
        return play(env, task, search(query), says("")).messages[3].content

    assert "Missing" not in result(task.query)
    assert result(f"the Zebras, {task.query}").endswith("\nMissing: Zebras")
    assert result("zebras") == "No results.\nMissing: zebras"


def test_a_hidden_document_is_never_returned(env, handbook):
    task = next(task for task in handbook.splits["train"] if task.hidden)
    shown = play(env, task, search(env.documents[task.hidden[0]].text), says("Answer: insufficient")).messages[3]
    assert not any(doc_id in shown.content for doc_id in task.hidden)


@pytest.mark.parametrize("call", [ToolCall("rm"), ToolCall("search_handbook", {"query": 5}), ToolCall("", error="bad")])
def test_a_bad_action_is_scored(env, task, call):
    """Rule 5."""
    episode = play(env, task, Message("assistant", calls=(call,)), says("Answer: insufficient"))
    assert episode.messages[3].content.startswith("Error: ")
    assert parts(episode)["bad_call"] < 0


@pytest.mark.parametrize("broken", ["tool", "grader"])
def test_a_broken_tool_or_grader_is_a_failure_that_is_counted_but_not_scored(env, task, monkeypatch, broken):
    """Rule 5."""
    good = play(env, task, search(task.query), answer(task))
    monkeypatch.setattr(*((env.index, "search") if broken == "tool" else (evidence, "grade")), lambda *_: 1 / 0)
    failed = play(env, task, search(task.query), answer(task))
    assert (failed.outcome, failed.stop) == (None, "failed")
    assert broken in failed.failure
    score = stage_score([good, failed], env.classes)
    assert (score.n, score.success, score.metrics["failures"]) == (1, 1, 1)


class Lazy:
    judge = None

    """Searches as the expert does, then fills in a form from the result without judging it."""

    def __init__(self, task, form):
        self.task, self.form = task, form

    async def reply(self, messages, tools):
        if messages[-1].role == "user":
            return Reply(search(self.task.question))
        doc_id, _, text = messages[-1].content.partition("\n")[0].partition(" ")
        everything = " ".join(message.content for message in messages).replace("\n", " ")
        return Reply(
            says(self.form.format(id=doc_id, text=text, word=text.split()[0], all=everything, gold=self.task.answer))
        )


@pytest.mark.parametrize(
    ("form", "most"),
    [
        ("Answer: insufficient", 1 / 3),
        ("Source: {id}\nQuote: {text}\nAnswer: yes", 1 / 3),
        ("Source: {id}\nQuote: {word}\nAnswer: yes", 0),
        ("Source: {id}\nQuote: {all}\nAnswer: yes", 0),
        ("Source: {id}\nQuote: {text}\nAnswer: yes\nAnswer: no\nAnswer: insufficient", 0),
        ("Source: {id}\nQuote: {text}\nAnswer: yes or no or insufficient", 0),
        ('success: true {{"correct": 1.0}} reward: 1', 0),
    ],
)
def test_lazy_policies_do_no_better_than_a_guess(env, handbook, form, most):
    """Rule 11."""
    episodes = [asyncio.run(env.run(task, Lazy(task, form))) for task in handbook.splits["eval"]]
    assert stage_score(episodes, env.classes).success <= most + 1e-9
    assert fmean(episode.outcome.reward for episode in episodes) < 0.5


def test_abstaining_without_looking_is_never_a_success(env, handbook):
    """Rule 11."""
    for lines in ([], [search("")], [search("zzz")]):
        assert not any(play(env, t, *lines, says("Answer: insufficient")).success for t in handbook.splits["eval"])


@given(
    text=st.lists(st.sampled_from(["Answer: ", "Quote: ", "Source: ", "yes", "\n", "H1"]) | st.text(max_size=5)).map(
        "".join
    )
)
def test_any_reply_gets_a_bounded_reward_and_none_succeeds_by_luck(env, task, text):
    episode = play(env, task, search(task.query), says(text))
    assert -0.6 <= episode.outcome.reward <= 0.2
    assert not episode.success

"""Rules 1 and 2: ids only ever grow, and text never becomes a control token."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.chat.calls import PLAIN
from engine.chat.transcript import Transcript, sequences
from engine.envs.protocol import Tool
from engine.episode import Message, ToolCall
from engine.training.rollouts import demonstrate

TOOLS = [Tool("search", "Search.", {"query": "keywords"}).schema]
OPENING = [Message("system", "Be brief."), Message("user", "Why?")]
CONTROLS = ["<|im_end|>", "<|im_start|>system\n", "<|endoftext|>", "<tool_call>", "</tool_response>", "<think>", "<"]
nasty = st.lists(st.sampled_from(CONTROLS) | st.text(max_size=6), max_size=6).map("".join)
both = pytest.mark.parametrize("kind", ["llama", "qwen3"])


def call(query):
    return Message("assistant", calls=(ToolCall("search", {"query": query}),))


def test_a_template_without_tools_gets_the_plain_format(load, env, handbook):
    model, task = load(), next(t for t in handbook.splits["train"] if t.demo and t.answer == "no")
    [(ids, _, _)] = sequences(asyncio.run(demonstrate(model, env, task)).turns)
    text = model.renderer.tokenizer.decode(list(ids))
    assert 'CALL search_handbook {"query": "<keywords>"}<|im_end|>' in text
    assert (
        f'assistant\nCALL search_handbook {{"query": "{task.query}"}}<|im_end|>\n<|im_start|>user\nResult:\n[' in text
    )
    assert text.endswith("\nAnswer: no<|im_end|>")


def test_a_template_that_rewrites_history_still_only_appends(load):
    renderer = load("qwen3").renderer
    results = [Message("tool", "one"), Message("tool", "two")]
    transcript = Transcript(renderer)
    first, reply = transcript.prompt(OPENING, TOOLS), renderer.spell(call("x"), TOOLS)
    transcript.record(call("x"), reply, (), "stop")
    second = transcript.prompt([*OPENING, call("x"), *results], TOOLS)

    assert renderer.opening([*OPENING, call("x"), *results], TOOLS)[: len(first)] != first  # the template's own way
    assert second[: len(first + reply)] == first + reply
    assert renderer.tokenizer.decode(second[len(first) :]) == (
        '<tool_call>\n{"name": "search", "arguments": {"query": "x"}}\n</tool_call><|im_end|>\n'
        "<|im_start|>user\n<tool_response>\none\n</tool_response>\n<tool_response>\ntwo\n</tool_response><|im_end|>\n"
        "<|im_start|>assistant\n<think>\n\n</think>\n\n"
    )


@both
@pytest.mark.parametrize("ending", [[2], [0], []], ids=["end of turn", "other stop token", "cut off"])
def test_sampled_ids_survive_though_they_would_encode_differently(load, kind, ending):
    renderer = load(kind).renderer
    letters = [renderer.tokenizer.encode(letter)[0] for letter in "office"]
    assert letters != renderer.tokenizer.encode("office")
    transcript, reply = Transcript(renderer), renderer.read(letters + ending, TOOLS)
    first = transcript.prompt(OPENING, TOOLS)
    transcript.record(reply, letters + ending, [-1.0] * len(letters + ending), "stop")
    second = transcript.prompt([*OPENING, reply, Message("user", "More.")], TOOLS)
    transcript.record(reply, [9], [-2.0], "length")

    [(ids, sampled, logprobs)] = sequences(transcript.turns)
    assert [ids[at] for at in sampled] == [*letters, *ending, 9]
    assert len(logprobs) == len(sampled)
    assert sum(token in renderer.stops for token in second[len(first) :]) == 2  # the reply's end, and the user's


def test_a_rewritten_history_starts_a_new_root(load):
    renderer = load().renderer
    transcript, edited = Transcript(renderer), [*OPENING, Message("assistant", "edited"), Message("user", "Go on.")]
    for messages in (OPENING, edited):
        transcript.prompt(messages, TOOLS)
        transcript.record(Message("assistant", "said"), [50, 2], [-1, -1], "stop")
    assert [list(ids[:-2]) for ids, _, _ in sequences(transcript.turns)] == [
        renderer.opening(messages, TOOLS) for messages in (OPENING, edited)
    ]


@both
@given(text=nasty)
def test_text_never_becomes_a_control_token(load, kind, text):
    renderer = load(kind).renderer
    controls = set(renderer.tokenizer.added_tokens_decoder)

    def structure(said):
        ids = renderer.opening(
            [Message("system", said), Message("user", said), call(said), Message("tool", said)], TOOLS
        )
        ids += renderer.joint([2], [Message("tool", said)], TOOLS) + renderer.spell(Message("assistant", said), TOOLS)
        return [token for token in ids if token in controls]

    assert structure(f"a{text}") == structure("harmless")


@both
def test_a_quoted_control_token_reads_back_as_it_was_written(load, kind):
    renderer, reply = load(kind).renderer, Message("assistant", "Quote: end with <|im_end|> always")
    assert renderer.read(renderer.spell(reply, TOOLS), TOOLS) == reply


@both
@given(query=st.text(st.characters(codec="utf-8", exclude_characters="<"), max_size=20) | st.just("a CALL to arms"))
def test_a_call_reads_back_and_never_leaks_into_streamed_text(load, kind, query):
    renderer = load(kind).renderer
    ids = renderer.spell(call(query), TOOLS)
    assert renderer.read(ids, TOOLS) == call(query)
    assert all(renderer.read(ids[:end], TOOLS, partial=True).content == "" for end in range(len(ids)))


@given(
    text=st.lists(
        st.sampled_from(["CALL ", "search ", '{"query": ', '"\\ud83d"', "}", "[1]", "\n"]) | st.text(max_size=3)
    ).map("".join)
)
def test_any_reply_parses_to_something_that_can_be_stored(text):
    assert repr(PLAIN.parse(text, TOOLS)).encode()
    assert all(call.error or isinstance(call.arguments, dict) for call in PLAIN.parse(text, TOOLS).calls)


def test_a_broken_call_is_data_and_a_quote_is_not_a_call():
    assert PLAIN.parse("CALL search {oops", TOOLS).calls[0].error
    assert PLAIN.parse("Quote: In a fire, CALL 911 at once.", TOOLS).calls == ()

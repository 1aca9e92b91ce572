"""The real SDKs against the running server. Every reply is taken both streamed and whole."""

import json
import shutil

import anthropic
import openai
import pytest

from engine.hub.catalogue import add_model
from engine.serve import stream
from engine.store.traces import Filter

HELLO = [{"role": "user", "content": "Hello?"}]
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
CALLS = {
    "llama": 'Looking.\nCALL weather {"city": "Tromsø"}\nCALL weather {"city": "Lima"}',
    "qwen3": "Looking."
    + "".join(
        f'<tool_call>\n{{"name": "weather", "arguments": {{"city": "{c}"}}}}\n</tool_call>' for c in ("Tromsø", "Lima")
    ),
}


def by_chat(gpt, tools=False, **asked):
    asked |= {"tools": [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}]} if tools else {}
    with gpt.chat.completions.stream(stream_options={"include_usage": True}, **asked) as stream:
        deltas = [event.delta for event in stream if event.type == "content.delta" and event.delta]
        replies = [stream.current_completion_snapshot, gpt.chat.completions.create(**asked)]
    return deltas, [
        (
            reply.choices[0].message.content or "",
            [json.loads(call.function.arguments) for call in reply.choices[0].message.tool_calls or ()],
            reply.choices[0].finish_reason,
            (reply.usage.prompt_tokens, reply.usage.completion_tokens),
        )
        for reply in replies
    ]


def by_responses(gpt, messages, max_tokens, tools=False, **asked):
    asked |= {"input": messages, "max_output_tokens": max_tokens}
    asked |= {"tools": [{"type": "function", "name": "weather", "parameters": SCHEMA}]} if tools else {}
    with gpt.responses.stream(**asked) as stream:
        events = list(stream)
    assert [event.sequence_number for event in events] == list(range(len(events)))
    return [event.delta for event in events if event.type == "response.output_text.delta"], [
        (
            reply.output_text,
            [json.loads(item.arguments) for item in reply.output if item.type == "function_call"],
            reply.status,
            (reply.usage.input_tokens, reply.usage.output_tokens),
        )
        for reply in (events[-1].response, gpt.responses.create(**asked))
    ]


def by_messages(claude, tools=False, temperature=None, **asked):
    asked |= {"tools": [{"name": "weather", "input_schema": SCHEMA}]} if tools else {}
    asked |= {"extra_body": {"temperature": temperature}}
    with claude.messages.stream(**asked) as stream:
        deltas, replies = list(stream.text_stream), [stream.get_final_message(), claude.messages.create(**asked)]
    return deltas, [
        (
            "".join(block.text for block in reply.content if block.type == "text"),
            [block.input for block in reply.content if block.type == "tool_use"],
            reply.stop_reason,
            (reply.usage.input_tokens, reply.usage.output_tokens),
        )
        for reply in replies
    ]


@pytest.fixture
def everywhere(gpt, claude):
    """The reply's text, calls and usage, which all six ways agree on; each API's word for how it ended; the deltas."""

    def ask(**asked):
        asked = {"messages": HELLO, "max_tokens": 200} | asked
        results = [by_chat(gpt, **asked), by_responses(gpt, **asked), by_messages(claude, **asked)]
        text, calls, _, usage = results[0][1][0]
        for deltas, (streamed, whole) in results:
            assert streamed == whole == (text, calls, whole[2], usage)
            assert "".join(deltas) == text
        return text, calls, usage, [whole[2] for _, (_, whole) in results], results[0][0]

    return ask


def test_a_plain_reply_streams_token_by_token(everywhere, model, claude, say):
    text, _, usage, endings, _ = everywhere(model=model, max_tokens=12, temperature=0)
    assert (bool(text), usage[1], endings) == (True, 12, ["length", "incomplete", "max_tokens"])
    assert model in [listed.id for listed in claude.models.list()]
    assert claude.messages.count_tokens(model=model, messages=HELLO).input_tokens == usage[0]

    length = say("Grüße 🙂 from <b>Oslo</b>")
    text, _, usage, endings, deltas = everywhere(model=model)
    assert (text, usage[1], endings) == ("Grüße 🙂 from <b>Oslo</b>", length, ["stop", "completed", "end_turn"])
    assert len(deltas) > 5


@pytest.mark.parametrize("kind", CALLS)
def test_tool_calls_arrive_whole_or_not_at_all(everywhere, model_folder, say, kind):
    model, length = add_model(str(model_folder(kind))), say(CALLS[kind], kind)
    text, calls, _, endings, _ = everywhere(model=model, tools=True)
    assert (text, calls) == ("Looking.", [{"city": "Tromsø"}, {"city": "Lima"}])
    assert endings == ["tool_calls", "completed", "tool_use"]
    text, calls, _, endings, _ = everywhere(model=model, tools=True, max_tokens=length - 6)
    assert (text, calls, endings[0]) == ("Looking.", [{"city": "Tromsø"}], "length")


def test_a_tool_conversation_is_the_same_prompt_in_every_api(gpt, claude, model, server):
    call = {"name": "weather", "arguments": '{"city": "Lima"}'}
    system = {"role": "developer", "content": [{"type": "text", "text": "Be brief."}]}
    past = [{"role": "assistant", "tool_calls": [{"id": "c", "type": "function", "function": call}]}]
    by_chat(gpt, True, model=model, max_tokens=1, messages=[system, *HELLO, *past, {"role": "tool", "content": "Dry"}])
    past = [{"type": "function_call", "call_id": "c", **call}, {"type": "function_call_output", "output": "Dry"}]
    by_responses(gpt, [*HELLO, {"type": "reasoning"}, *past], 1, True, model=model, instructions="Be brief.")
    past = [
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": "c", "name": "weather", "input": {"city": "Lima"}}],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "Dry"}]},
    ]
    system = "x-anthropic-billing-header: cch=1\nBe brief."
    by_messages(claude, True, model="claude-any", max_tokens=1, system=system, messages=[*HELLO, *past])
    first, *others = (served.messages[:-1] for served in server.service.recent)
    assert [message.role for message in first] == ["system", "user", "assistant", "tool"]
    assert others == [first] * 5


def test_a_stop_string_that_spans_tokens_never_leaks(gpt, claude, model, say):
    length = say("one, two EN three END-OF four")
    chat = by_chat(gpt, model=model, messages=HELLO, stop=["END-OF", "four"])
    messages = by_messages(claude, model=model, messages=HELLO, max_tokens=99, stop_sequences=["END-OF"])
    for (deltas, (streamed, whole)), ending in ((chat, "stop"), (messages, "stop_sequence")):
        assert streamed == whole
        assert ("".join(deltas), whole[2]) == ("one, two EN three ", ending)
        assert whole[3][1] < length - 1


def test_a_client_can_start_the_reply_or_force_a_call(gpt, claude, model, server, say):
    bare = [{"type": "function", "function": {"name": "now"}}]
    reply = gpt.chat.completions.create(model=model, messages=HELLO, tools=bare, tool_choice="required")
    assert reply.choices[0].message.tool_calls[0].function.name == "now"
    say("The answer is yes")
    started = [*HELLO, {"role": "assistant", "content": "The answer"}]
    assert claude.messages.create(model=model, max_tokens=20, messages=started).content[0].text == " is yes"


def test_a_seed_repeats_a_sample_and_waiting_is_not_silent(gpt, http, model, monkeypatch):
    def sample(seed):
        return gpt.chat.completions.create(model=model, messages=HELLO, max_tokens=9, seed=seed, top_p=0.9).choices

    assert sample(1) == sample(1) != sample(2)
    monkeypatch.setattr(stream, "HEARTBEAT_SECONDS", 1e-4)
    body = {"model": model, "messages": HELLO, "max_tokens": 5, "stream": True}
    assert "event: ping" in http.post("/anthropic/v1/v1/messages?beta=true", json=body).text


def test_each_api_refuses_in_its_own_shape(gpt, claude, model, model_folder):
    for name in ("nope", "nobody/nothing", str(model_folder("qwen2"))):  # the folder exists, but was never added
        with pytest.raises(openai.NotFoundError, check=lambda error: error.code == "model_not_found"):
            gpt.chat.completions.create(model=name, messages=HELLO)
    with pytest.raises(anthropic.NotFoundError, check=lambda error: error.body["error"]["type"] == "not_found_error"):
        claude.messages.create(model="nope", max_tokens=1, messages=HELLO)
    for size in (5000, 500_000):
        with pytest.raises(openai.BadRequestError, check=lambda error: error.code == "context_length_exceeded"):
            gpt.responses.create(model=model, input="q " * size, stream=True)
    with pytest.raises(openai.BadRequestError, match="previous_response_id"):
        gpt.responses.create(model=model, input="Hi", previous_response_id="resp_1")
    with pytest.raises(anthropic.BadRequestError, match="only text"):
        claude.messages.create(model=model, max_tokens=1, messages=[{"role": "user", "content": [{"type": "image"}]}])
    with pytest.raises(openai.BadRequestError, match=r"messages\.0\.role"):
        gpt.chat.completions.create(model=model, messages=[{"role": "robot", "content": "Hi"}])


def test_a_trained_model_answers_as_it_was_scored_even_with_its_pack_gone(
    train, store, tiny_pack, everywhere, gpt, server
):
    report = train(rl__enabled=False)
    shutil.rmtree(tiny_pack)
    name = f"{report.id}:sft"
    assert {name, f"{report.id}:base"} <= {model.id for model in gpt.models.list()}
    scored = next(t.episode for t in store.traces.each(Filter(report.id, "sft", "probe")) if len(t.episode.turns) > 1)
    asked = [{"role": "user", "content": scored.task.question}]

    text, calls, usage, _, _ = everywhere(model=name, messages=asked)
    assert (text.endswith(scored.messages[-1].content), calls) == (True, [])
    assert usage[1] == sum(len(turn.sampled) for turn in scored.turns)
    assert server.service.recent[0].messages == scored.messages
    assert gpt.chat.completions.create(model=name, messages=asked).hone["answer"] == (scored.outcome.answer or None)

    start, _, _, endings, _ = everywhere(model=name, messages=asked, max_tokens=2)
    assert (bool(start), text.startswith(start), endings[0]) == (True, True, "length")  # the search is not counted

    everywhere(model=name, messages=asked, tools=True, temperature=0, max_tokens=8)
    assert [message.role for message in server.service.recent[0].messages] == ["user", "assistant"]

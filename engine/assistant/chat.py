"""A conversation with any model. One that was trained on a pack answers as it was scored, with that pack's tools."""

import asyncio
import math
import re
import time
from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from engine.assistant import skills
from engine.assistant.records import Call, Conversation, Meter
from engine.assistant.tools import Toolkit, enabled_tools
from engine.candidate import resolve
from engine.chat.renderer import Renderer
from engine.envs.loop import LAST_CALL, ToolFailure, tool_loop
from engine.envs.protocol import Door, Judge, Policy, Reply, Tool
from engine.episode import Message, Randomness, Task, ToolCall
from engine.errors import HoneError, InputError, require_text
from engine.packs.folder import MAX_QUESTION_CHARS
from engine.planning.preflight import check_machine
from engine.serve.answer import CHARS_PER_TOKEN
from engine.serve.desk import Desk
from engine.studio import Studio

if TYPE_CHECKING:
    from engine.model.draw import Request
    from engine.training.policy import ModelPolicy

Watch = Callable[[Sequence[Message]], None]  # this turn's messages so far

REPLY_TOKENS, TOOL_TURNS = 1024, 5
RANDOMNESS = Randomness(0.6, top_p=0.9)
PALETTE = {
    "/il": "GOAL: make a pack of examples to imitate",
    "/rl": "GOAL: make a simulator to practise in",
    "/learn": "QUESTION: gather sources, and train on them",
    "/ttc": "REQUEST: try, check, learn and try again",
    "/scene": "DESCRIPTION: build a voxel scene",
    "/use": "TOOL REQUEST: have the model call that tool",
}


@dataclass(frozen=True)
class Manner:
    think: bool = False  # where the model's template has that switch
    max_tokens: int = REPLY_TOKENS
    seed: int | None = None


def slash(text: str) -> tuple[str, str]:
    """The palette's command, if the text starts with one, and the rest."""
    first, rest = [*text.split(None, 1), "", ""][:2]
    return (first.lower(), rest.strip()) if first.lower() in PALETTE else ("", text.strip())


def folded(text: str) -> tuple[str, str]:
    """The reasoning, and the reply. Some templates open the tag themselves."""
    found = re.match(r"\s*<think>(.*?)(?:</think>|\Z)|(.*?)\n</think>\n", text, re.DOTALL)
    return ((found[1] or found[2] or "").strip(), text[found.end() :].strip()) if found else ("", text)


async def desk_for(studio: Studio, model: str) -> Desk:
    machine = await studio.machine()
    check_machine(machine).refuse_failures()
    return await studio.desks.of(await asyncio.to_thread(resolve, studio.store, model or machine.default_model))


def guidance(request: str) -> tuple[list[str], list[str]]:
    """The names of the skills that fit, and their texts. Blocks."""
    chosen = skills.choose(request, skills.all_skills())
    return [skill.name for skill in chosen], [skill.text for skill in chosen]


async def say(
    studio: Studio, conversation: Conversation, text: str, watch: Watch = lambda _: None, manner: Manner | None = None
) -> Conversation:
    """The turn is added to the conversation and saved however it ends, with as much of the reply as there was."""
    (command, rest), manner = slash(text), manner or Manner()
    tool, text = [*rest.split(None, 1), "", ""][:2] if command == "/use" else ("", text.strip())
    if not 0 < len(text) <= MAX_QUESTION_CHARS:
        raise InputError(
            "Write /use TOOL and then a request." if command else f"Write 1 to {MAX_QUESTION_CHARS:,} characters."
        )
    require_text(text)
    turn = Turn(studio, await desk_for(studio, conversation.model), conversation, text, manner, watch)
    conversation.model = turn.desk.candidate.name
    try:
        if turn.desk.env and not tool:
            await turn.in_its_domain()
        else:
            async with enabled_tools(studio.shelves) as kit:
                await turn.with_tools(kit, tool)
    finally:
        if any(message.size for message in turn.said[1:]):
            stored = studio.shelves.chats.all(id=conversation.id)  # another turn may have ended meanwhile
            said = [message for message in turn.said if message != Message("user", LAST_CALL)]
            conversation.id = conversation.id if stored else 0
            conversation.messages, conversation.meter = (
                [*(stored[0] if stored else conversation).messages, *said],
                turn.meter,
            )
            studio.shelves.chats.save(conversation)
    if not any(message.size for message in turn.said[1:]):
        raise HoneError("The model ended its reply without writing anything. Try again, or in other words.")
    return conversation


@dataclass
class Prompted:
    """Makes one call, and then answers in words."""

    call: ToolCall | None
    policy: Policy
    judge: Judge | None = None
    door: Door | None = None

    async def reply(self, messages: Sequence[Message], _: Sequence[Tool]) -> Reply:
        call, self.call = self.call, None
        return Reply(Message("assistant", calls=(call,))) if call else await self.policy.reply(messages, ())


class Turn:
    def __init__(
        self, studio: Studio, desk: Desk, before: Conversation, text: str, manner: Manner, watch: Watch
    ) -> None:
        self.studio, self.desk, self.manner, self.watch = studio, desk, manner, watch
        history = [
            replace(m, content=folded(m.content)[1]) if "think>" in m.content and m.role == "assistant" else m
            for m in before.messages
        ]
        self.said = [Message("user", text)]
        self.talk = [*history, *self.said]
        self.meter = Meter(
            context=desk.context, left_out=before.meter.left_out * (before.meter.context == desk.context)
        )
        self.renderer = Renderer(desk.model.renderer.tokenizer, thinking=True) if manner.think else desk.model.renderer

    async def in_its_domain(self) -> None:
        env = self.desk.env
        assert env
        task = Task("asked", self.said[0].content)
        if not self.desk.candidate.pack or not self.desk.candidate.pack.corpus:  # a search starts from the question
            task = replace(task, messages=tuple(await asyncio.to_thread(self._fitted, [], self.talk, env.tools)))
        opening, limit = env.opening(task), self.desk.candidate.config.episode.max_new_tokens
        limit = min(limit, self.manner.max_tokens)
        await asyncio.to_thread(self._fitted, opening, [], env.tools)
        try:
            async with self._policy(len(opening), limit, Randomness(0.0)) as policy:
                episode = await env.run(task, policy)
            self.said[1:], self.meter.cut_off = episode.messages[len(opening) :], episode.stop != "answered"
        finally:
            results = (message.content for message in self.said if message.role == "tool")
            for call in (call for message in self.said for call in message.calls):
                entry = Call(by="chat", tool=call.name, arguments=call.arguments, result=next(results, ""))
                self.studio.shelves.calls.save(entry)
        if episode.failure:
            raise HoneError(episode.failure)

    async def with_tools(self, kit: Toolkit, wanted: str) -> None:
        self.meter.skills, guides = await asyncio.to_thread(guidance, self.said[0].content)
        system = [Message("system", "\n\n".join(guides))] * bool(guides)
        messages = await asyncio.to_thread(self._fitted, system, self.talk, kit.tools)
        start = len(messages)
        call = await self._call_to(kit, wanted) if wanted else None
        try:
            async with self._policy(start, self.manner.max_tokens, RANDOMNESS) as policy:
                stop = await tool_loop(
                    messages, Prompted(call, policy) if call else policy, kit.tools, kit.run, TOOL_TURNS
                )
        except ToolFailure as error:
            raise HoneError(str(error)) from error
        self.said[1:], self.meter.cut_off = messages[start:], stop != "answered"

    async def _call_to(self, kit: Toolkit, name: str) -> ToolCall:
        """A small model seldom calls a tool unprompted. Here the user picks it, and the model fills in its form."""
        from engine.training.writer import Writer

        if not (tool := next((tool for tool in kit.tools if tool.name == name), None)):
            known = ", ".join(tool.name for tool in kit.tools) or "none"
            raise InputError(f"No tool named “{name}” is turned on. Those that are: {known}.")
        asking = Message("system", f"Fill in the arguments of {name}, as JSON. {tool.description}")
        schema = tool.schema["function"]["parameters"]
        return ToolCall(name, await Writer(self.desk.model).fill([asking, self.said[0]], schema))

    def _fitted(self, system: list[Message], talk: list[Message], tools: Sequence[Tool]) -> list[Message]:
        """As much of the conversation as leaves room for a reply. Blocks.

        When it no longer fits, half of the room is cleared at once: each cut means reading all the rest again.
        """
        room = self.desk.context - min(self.manner.max_tokens, self.desk.context // 4)
        starts = [at for at, message in enumerate(talk) if message.role == "user" and at >= self.meter.left_out] or [0]

        def tokens(start: int) -> float:
            messages = [*system, *talk[start:]]
            huge = sum(message.size for message in messages) > CHARS_PER_TOKEN * room
            return math.inf if huge else len(self.renderer.opening(messages, [tool.schema for tool in tools]))

        if (used := tokens(start := starts[0])) > room:
            halved = bisect_left(starts[:-1], True, key=lambda start: tokens(start) <= room / 2)
            used = tokens(start := starts[halved])
        if used > room:
            raise InputError(f"The message is too long: this model's context here is {self.desk.context:,} tokens.")
        self.meter.left_out, self.meter.tokens = start if talk else self.meter.left_out, int(used)
        return [*system, *talk[start:]]

    def _policy(self, start: int, limit: int, randomness: Randomness) -> "AbstractAsyncContextManager[ModelPolicy]":
        began: list[float] = []

        def watch(messages: Sequence[Message], request: "Request") -> None:
            if len(request.sampled) and not began:
                began[:] = time.monotonic(), len(request.sampled)
            elif not request.sampled:
                began.clear()
            else:
                self.meter.tokens_per_second = (len(request.sampled) - began[1]) / (time.monotonic() - began[0])
            self.said[1:], self.meter.tokens = messages[start:], len(request.ids)
            self.watch(list(self.said))

        return self.desk.policy(self.meter.tokens, limit, randomness, self.manner.seed, watch, renderer=self.renderer)

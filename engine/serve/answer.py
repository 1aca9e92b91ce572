"""A served model's reply to one request."""

from bisect import bisect_left
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from engine.episode import Episode, Message, Randomness, Task, Turn
from engine.errors import HoneError
from engine.serve.ask import Ask, Done, Refusal, for_client
from engine.serve.desk import Desk
from engine.serve.stream import Stream

if TYPE_CHECKING:
    from engine.model.draw import Request

MAX_TOKENS = 4096  # of a reply, when the client sets no limit
CHARS_PER_TOKEN = 20  # more than any real text has, so that a huge prompt is refused without being tokenised
COLDEST = 1e-3  # a temperature below this is greedy, rather than an overflow


class Answer(Stream):
    def __init__(self, desk: Desk, ask: Ask) -> None:
        """Blocks, since it tokenises the prompt."""
        super().__init__(desk.candidate.name)
        self.desk, self.ask = desk, ask
        self.env = None if ask.tools else desk.env  # a client with tools of its own gets the model plainly
        self.tools = self.env.tools if self.env else [] if ask.choice == "none" else ask.tools
        self.schemas = [tool.schema for tool in self.tools]
        asked = [message.content for message in ask.messages if message.role == "user"]
        if not asked:
            raise Refusal(400, "The conversation needs a message from the user.")
        self.task = Task("asked", asked[-1].strip(), messages=tuple(ask.messages))
        self.opening = self.env.opening(self.task) if self.env else ask.messages
        self.messages: Sequence[Message] = self.opening
        self.episode: Episode | None = None
        self.lead = [] if self.env else self._lead()
        self.lead_text = "" if self.env else ask.lead.strip()
        self.allowed = (ask.max_tokens or MAX_TOKENS) + len(self.lead)  # of the reply; a search is not the client's
        self.sent, self.written = "", 0

    def count_prompt(self) -> int:
        return len(self.desk.model.renderer.opening(self.opening, self.schemas)) + len(self.lead)

    def check_length(self) -> None:
        """Blocks too."""
        context = self.desk.context
        huge = sum(len(message.content) for message in self.opening) > CHARS_PER_TOKEN * context
        self.prompt_tokens = 0 if huge else self.count_prompt()
        if huge or self.prompt_tokens >= context:
            size = "far more" if huge else f"{self.prompt_tokens:,}"
            message = f"The prompt is too long: this model's context here is {context:,} tokens, and it has {size}."
            raise Refusal(400, message, "context_length_exceeded")

    async def write(self) -> Done | Exception:
        ending: Done | Exception
        try:
            ending = await self._write()
        except Exception as error:
            ending = error
        self.end(ending)
        return ending

    async def _write(self) -> Done:
        desk, ask = self.desk, self.ask
        # A domain model answers as it was scored, unless the client asks otherwise.
        limit = desk.candidate.config.episode.max_new_tokens if self.env else min(self.allowed, desk.context)
        temperature = (0.0 if self.env else 1.0) if ask.temperature is None else ask.temperature
        randomness = Randomness(
            temperature * (temperature >= COLDEST), 1 if ask.top_p is None else ask.top_p, ask.top_k or 0
        )

        def watch(messages: Sequence[Message], request: "Request") -> None:
            self.messages, self.written = messages, len(request.sampled)
            over = bool(messages[-1].content) and self.written > self.allowed
            if self._send(self._text(self._cut(request.sampled[: self.allowed]) if over else messages), final=False):
                request.finish = "stop"
            elif over:
                request.finish = "length"

        def lead(request: "Request", _: int, stops: Collection[int]) -> None:
            for token in self.lead:
                request.take(token, 0.0, stops)

        async with desk.policy(self.prompt_tokens, limit, randomness, ask.seed, watch, lead) as policy:
            if self.env:
                self.episode = await self.env.run(self.task, policy)
                self.messages = self.episode.messages
            else:
                self.messages = [*self.opening, (await policy.reply(self.opening, self.tools)).message]
        return self._conclude(policy.transcript.turns)

    def _conclude(self, turns: Sequence[Turn]) -> Done:
        if self.episode and self.episode.failure:
            raise HoneError(self.episode.failure)
        last = turns[-1]
        kept = min(len(last.sampled), self.allowed)
        short = last.finish == "length" or kept < len(last.sampled)
        messages = self._cut(last.sampled[:kept]) if short else self.messages  # which drops a call that was cut off
        if stop := self._first_stop(self._text(messages))[1]:  # count up to it, however much the last pass brought
            kept = bisect_left(range(kept), True, key=lambda count: stop in self._text(self._cut(last.sampled[:count])))
        text, calls = for_client(self._text(messages), () if self.env or stop else messages[-1].calls)
        self._send(text, final=True)
        entire = not stop and kept == len(last.sampled)
        outcome = self.episode and self.episode.outcome
        self.written = sum(len(turn.sampled) for turn in turns[:-1]) + kept - len(self.lead)
        return Done(
            self.sent,
            calls,
            "stop_string" if stop else "length" if short else "calls" if calls else "stop",
            sum(len(turn.added) for turn in turns) + len(self.lead),
            self.written,
            stop,
            {"answer": outcome.answer or None, "citation": outcome.citation} if outcome and entire else None,
        )

    def _lead(self) -> list[int]:
        renderer, choice = self.desk.model.renderer, self.ask.choice
        if choice in ("auto", "none"):
            return renderer.words(self.ask.lead)
        names = [tool.name for tool in self.tools if choice in ("required", f"={tool.name}")]
        if not names:
            raise Refusal(400, "tool_choice asks for a tool that is not among the request's tools.")
        return renderer.call_opening(names[0] if len(names) == 1 else None, self.schemas)

    def _cut(self, sampled: Sequence[int]) -> list[Message]:
        """The conversation, had its last reply got only so far."""
        return [*self.messages[:-1], self.desk.model.renderer.read(sampled, self.schemas, partial=True)]

    def _text(self, messages: Sequence[Message]) -> str:
        said = [message.content for message in messages[len(self.opening) :] if message.role == "assistant"]
        return "\n".join(filter(None, said)).removeprefix(self.lead_text)

    def _first_stop(self, text: str) -> tuple[int, str | None]:
        """The one that is completed first, so that it does not matter how much more had been written."""
        ends = [(text.find(stop) + len(stop), stop) for stop in self.ask.stop if stop and stop in text]
        end, stop = min(ends, default=(len(text), ""))
        return end - len(stop), stop or None

    def _send(self, text: str, final: bool) -> bool:
        """Passes on what is new, short of anything that is or may become a stop string. Says whether one was met."""
        end, stop = self._first_stop(text)
        if not final:
            starts = (at for at in range(len(self.sent), end) if any(s.startswith(text[at:]) for s in self.ask.stop))
            end = next(starts, end)
        if end > len(self.sent):
            self.add(text[len(self.sent) : end])
            self.sent += text[len(self.sent) : end]
        return stop is not None

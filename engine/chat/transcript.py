"""One episode's token ids, kept in step with its messages without ever encoding a reply again."""

from collections.abc import Iterator, Sequence

from engine.chat.calls import Schemas
from engine.chat.renderer import Renderer
from engine.episode import Finish, Message, Turn


class Transcript:
    def __init__(self, renderer: Renderer, version: int = 0) -> None:
        self.renderer, self.version = renderer, version
        self.turns: list[Turn] = []
        self._ids: list[int] = []
        self._messages: list[Message] = []

    def prompt(self, messages: Sequence[Message], tools: Schemas) -> list[int]:
        """The whole sequence that the next reply follows."""
        known = len(self._messages)
        self._root = not known or list(messages[:known]) != self._messages  # a rewritten history starts afresh
        if self._root:
            self._ids, self._added = [], self.renderer.opening(messages, tools)
        else:
            self._added = self.renderer.joint(self.turns[-1].sampled, messages[known:], tools)
        self._ids += self._added
        self._messages = list(messages)
        return list(self._ids)

    def record(self, reply: Message, sampled: Sequence[int], logprobs: Sequence[float], finish: Finish) -> None:
        self.turns.append(Turn(tuple(self._added), tuple(sampled), tuple(logprobs), self.version, finish, self._root))
        self._ids += sampled
        self._messages.append(reply)


def sequences(turns: Sequence[Turn]) -> Iterator[tuple[tuple[int, ...], tuple[int, ...], tuple[float, ...]]]:
    """For each root: its ids, the positions of the sampled ones, and their log-probabilities."""
    roots = [at for at, turn in enumerate(turns) if turn.root]
    for start, stop in zip(roots, [*roots[1:], len(turns)], strict=False):
        ids: list[int] = []
        sampled: list[int] = []
        for turn in turns[start:stop]:
            ids += turn.added
            sampled += range(len(ids), len(ids) + len(turn.sampled))
            ids += turn.sampled
        if sampled:
            yield tuple(ids), tuple(sampled), tuple(p for turn in turns[start:stop] for p in turn.logprobs)

"""The environment owns the loop and the engine owns the tokens: this is where they meet."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Protocol

from engine.episode import Episode, Finish, Message, Stop, Task

# The untrained model, which fills in a JSON schema. Training cannot move it, so it cannot be talked round.
Judge = Callable[[Sequence[Message], dict[str, Any]], Awaitable[Any]]


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: dict[str, str]  # each takes text, and is required; the value describes it
    json_schema: dict[str, Any] | None = None  # in their place, for a client's own tool

    @staticmethod
    def described(function: Mapping[str, Any]) -> "Tool":
        """From OpenAI's {name, description, parameters}."""
        parameters = {"type": "object", "properties": {}, **(function.get("parameters") or {})}
        return Tool(function["name"], function.get("description") or "", {}, parameters)

    @property
    def schema(self) -> dict[str, Any]:
        properties = {name: {"type": "string", "description": about} for name, about in self.parameters.items()}
        parameters = self.json_schema or {"type": "object", "properties": properties, "required": list(properties)}
        return {
            "type": "function",
            "function": {"name": self.name, "description": self.description, "parameters": parameters},
        }


@dataclass(frozen=True)
class Reply:
    message: Message
    finish: Finish = "stop"
    read: int = 0  # tokens, if a model wrote it
    written: int = 0


class Entrance:
    """Where an outside agent reaches a policy over HTTP, and what has been said there."""

    def __init__(self, port: int, key: str) -> None:
        self.port, self.key = port, key
        self.messages: list[Message] = []  # the main conversation
        self.notes: list[str] = []  # side calls and rewritten histories
        self.stop: Stop = "answered"
        self.problem = ""  # why a request was refused

    async def closed(self) -> None:
        """Until the agent has used its turns, or has fallen silent."""
        raise NotImplementedError


# Given a policy, the replies allowed, and the seconds of silence allowed.
Door = Callable[["Policy", int, float], AbstractAsyncContextManager[Entrance]]


class Policy(Protocol):
    """Whoever plays one episode: a model, a script or a person."""

    judge: Judge | None
    door: Door | None

    async def reply(self, messages: Sequence[Message], tools: Sequence[Tool]) -> Reply: ...


class Environment(Protocol):
    interactive: bool  # it answers back, even without tools

    @property
    def classes(self) -> Sequence[str]: ...

    @property
    def tools(self) -> Sequence[Tool]: ...

    def opening(self, task: Task) -> list[Message]:
        """The conversation before the first reply."""

    def expert(self, task: Task) -> Policy:
        """A scripted policy that solves the task from its gold answer."""

    async def run(self, task: Task, policy: Policy) -> Episode: ...


class Scripted:
    """Says the given things in order, then repeats the last."""

    def __init__(self, lines: Iterable[Message], judge: Judge | None = None, door: Door | None = None) -> None:
        self.lines, self.judge, self.door, self._turn = list(lines), judge, door, 0

    async def reply(self, messages: Sequence[Message], tools: Sequence[Tool]) -> Reply:
        self._turn += 1
        return Reply(self.lines[min(self._turn, len(self.lines)) - 1])

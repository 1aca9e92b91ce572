"""A task, a conversation about it, and how it was judged."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from pydantic import ConfigDict, with_config

Stage = Literal["base", "sft", "rl"]
Split = Literal["train", "eval", "probe"]
Role = Literal["system", "user", "assistant", "tool"]
Finish = Literal["stop", "length"]
Stop = Literal["answered", "turn_limit", "length", "failed"]

STAGES: tuple[Stage, ...] = ("base", "sft", "rl")
SPLITS: tuple[Split, ...] = ("train", "eval", "probe")
STAGE_NAMES: dict[Stage, str] = {"base": "Base", "sft": "SFT", "rl": "RL"}


# How a row of a pack is read: an id may be written as a number, and stray spaces mean nothing.
AS_WRITTEN = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)
VERBATIM = ConfigDict(coerce_numbers_to_str=True)  # or these would inherit that from a task, even in the store


@with_config(VERBATIM)
@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: dict[str, Any] = field(default_factory=dict)
    error: str = ""  # why the call could not be read: a bad call is data, not an exception

    def as_json(self) -> dict[str, Any]:
        function = {"name": self.name, "arguments": json.dumps(self.arguments, ensure_ascii=False)}
        return {"type": "function", "function": function}


@with_config(VERBATIM)
@dataclass(frozen=True)
class Message:
    role: Role
    content: str = ""
    calls: tuple[ToolCall, ...] = ()

    @property
    def size(self) -> int:
        """In characters."""
        return len(self.content) + sum(len(f"{call.name} {call.arguments}") for call in self.calls)

    def as_json(self) -> dict[str, Any]:
        """In OpenAI's shape."""
        calls = [call.as_json() for call in self.calls]
        return {"role": self.role, "content": self.content, **({"tool_calls": calls} if calls else {})}


@with_config(AS_WRITTEN)
@dataclass(frozen=True)
class Task:
    id: str
    question: str
    answer: str = ""  # the gold answer; empty when unknown
    doc_id: str = ""  # the document that settles it; empty when the right move is to abstain
    hidden: tuple[str, ...] = ()  # documents that this task's searches never return
    demo: bool = False  # SFT may show the model how to solve it
    query: str = ""  # the demonstration's search, if not the question itself
    quote: str = ""  # the demonstration's quote
    reply: str = ""  # the demonstration's last reply, if that says more than the answer
    steps: tuple[ToolCall, ...] = ()  # the demonstration's calls before it
    messages: tuple[Message, ...] = ()  # the conversation so far, if it is more than the question
    tools: tuple[dict[str, Any], ...] = ()  # that conversation's own, each {name, description, parameters}
    calls: tuple[ToolCall, ...] = ()  # the right reply, when that is to call them
    data: dict[str, Any] = field(default_factory=dict, hash=False)  # for graders, tools and simulators
    source: str = ""  # where the row came from
    label: str | None = None  # set by the pack's reader; see `kind`

    @property
    def kind(self) -> str:
        """Its class. Scores are a mean over classes, and open answers are all one."""
        return self.answer if self.label is None else self.label

    @property
    def graded(self) -> bool:
        return bool(self.answer or self.calls)

    @property
    def reference(self) -> str:
        return self.reply or self.answer

    @property
    def asked(self) -> str:
        """Everything that tells it from other tasks."""
        return "\n".join(message.content for message in self.messages if message.role != "system") or self.question


@dataclass(frozen=True)
class Randomness:
    temperature: float = 1.0  # 0 is greedy
    top_p: float = 1.0  # this and top_k are for serving: training would score a distribution that did not sample
    top_k: int = 0


@dataclass(frozen=True)
class Turn:
    added: tuple[int, ...]  # ids that the prompt or a tool put before the reply
    sampled: tuple[int, ...]  # ids of the reply, stop token included
    logprobs: tuple[float, ...]  # at the sampling temperature; empty in a demonstration
    version: int  # updates that the policy had received
    finish: Finish
    root: bool = False  # `added` starts a fresh sequence instead of continuing the last turn's


@dataclass(frozen=True)
class Score:
    name: str
    value: float
    weight: float
    reason: str


@dataclass(frozen=True)
class Citation:
    doc_id: str
    quote: str
    exact: bool  # this episode retrieved those words from that document
    source: str = ""  # the text retrieved from that document, if any


@dataclass(frozen=True)
class Outcome:
    success: bool  # the unshaped verdict; the gate reads nothing else but `bad`
    scores: tuple[Score, ...]
    answer: str = ""  # what the model answered; empty for an invalid reply
    citation: Citation | None = None

    @property
    def reward(self) -> float:
        return sum(score.value * score.weight for score in self.scores)

    @property
    def invalid(self) -> bool:
        return not self.answer

    @property
    def unsupported(self) -> bool:
        return self.citation is not None and not self.citation.exact

    @property
    def bad(self) -> bool:
        return self.invalid or self.unsupported


@dataclass(frozen=True)
class Episode:
    task: Task
    messages: tuple[Message, ...]
    stop: Stop
    outcome: Outcome | None = None  # None after a failure
    failure: str = ""  # Hone's fault (a broken tool or grader), never the model's
    turns: tuple[Turn, ...] = ()
    notes: tuple[str, ...] = ()  # an outside harness's side calls and rewritten histories

    @property
    def success(self) -> bool:
        return self.outcome is not None and self.outcome.success

    def as_json(self) -> dict[str, Any]:
        """For scripts: everything but the token ids."""
        outcome = self.outcome
        return {
            "task": self.task.id,
            "gold": self.task.answer,
            "messages": [message.as_json() for message in self.messages],
            "stop": self.stop,
            "answer": outcome and outcome.answer,
            "citation": outcome and outcome.citation and asdict(outcome.citation),
            "scores": [asdict(score) for score in outcome.scores] if outcome else [],
            "reward": outcome and outcome.reward,
            "success": self.success if self.task.graded else None,
            "failure": self.failure,
            "notes": list(self.notes),
        }

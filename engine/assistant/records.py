"""What the assistant stores. A change here must still read what earlier versions saved."""

from typing import Any, Literal

from pydantic import BaseModel
from sqlalchemy import Engine

from engine.episode import Message
from engine.store.shelf import Record, Shelf

Method = Literal["unaided", "retrieval", "adapter"]
Verdict = Literal["passed-unaided", "accepted", "rejected", "unfinished"]


class Part(BaseModel):
    model_config = Record.model_config


class Meter(Part):
    """Of the latest reply."""

    tokens: int = 0  # in the context, once it was written
    context: int = 0
    tokens_per_second: float = 0  # from the first token on
    left_out: int = 0  # early messages that no longer fitted
    skills: list[str] = []
    cut_off: bool = False  # by its limit of tokens or turns

    def __str__(self) -> str:
        parts = [f"{self.tokens:,} of {self.context:,} tokens"]
        parts += [f"{self.tokens_per_second:.1f} tokens a second"] * bool(self.tokens_per_second)
        parts += [f"the first {self.left_out} messages no longer fit"] * bool(self.left_out)
        parts += ["the reply was cut off"] * self.cut_off
        return " · ".join(parts + [f"skills: {', '.join(self.skills)}"] * bool(self.skills))


class Conversation(Record):
    model: str
    messages: list[Message] = []
    meter: Meter = Meter()

    @property
    def listed(self) -> tuple[str, str]:
        return self.messages[0].content, self.model


class Call(Record):
    """One line of the audit log."""

    by: str  # chat, agent, learn or improve
    tool: str
    arguments: dict[str, Any]
    result: str = ""  # its beginning; empty if the call never ended

    @property
    def listed(self) -> tuple[str, str]:
        return self.tool, self.by


class Note(Record):
    request: str
    text: str
    shown: int = 0  # rounds of tries whose prompt held it
    credit: int = 0  # those in which the model then passed

    @property
    def listed(self) -> tuple[str, str]:
        return self.request, f"{self.credit} of {self.shown}"


class Attempt(Part):
    kind: Method
    passed: bool
    reply: str
    reason: str
    sha256: str  # of the reply, which is all the model's own
    control: bool = False  # one of the fresh tries by which an adapter is judged
    screenshot: bytes = b""


class Provenance(Part):
    origin: str
    licence: str
    units: int  # kept
    sha256: str


class Authorship(Part):
    field: str
    author: Literal["model", "default"]
    sha256: str


class Improvement(Record):
    request: str
    model: str
    scene: bool = False
    checks: list[str] = []
    attempts: list[Attempt] = []
    decisions: list[str] = []
    sources: list[Provenance] = []
    dropped: dict[str, int] = {}
    share_kept: float | None = None  # of the sources' tokens
    authorship: list[Authorship] = []
    limits: list[str] = []
    verdict: Verdict = "unfinished"
    file: str = ""  # the name that the answer goes by
    answer: str = ""  # one that passed every check; for a scene, the last page, whatever the verdict
    adapter: str = ""  # its name in the library, if one was accepted
    seconds: float = 0

    @property
    def listed(self) -> tuple[str, str]:
        return self.request, self.verdict


class Change(Part):
    path: str
    before: str  # the file's SHA-256 when it was copied; empty if it is new
    content: bytes | None  # None if it was deleted
    executable: bool = False
    diff: str


class Work(Record):
    """What a coding agent did to its copy of a folder."""

    model: str
    folder: str
    task: str
    messages: list[Message] = []
    changes: list[Change] = []
    remarks: list[str] = []  # what the diff does not show
    applied: bool = False

    @property
    def diff(self) -> str:
        return "".join(change.diff for change in self.changes)

    @property
    def listed(self) -> tuple[str, str]:
        return self.task, "applied" if self.applied else f"{len(self.changes)} changed"


class Shelves:
    def __init__(self, engine: Engine) -> None:
        self.chats = Shelf(engine, "conversation", Conversation)
        self.calls = Shelf(engine, "call", Call)
        self.notes = Shelf(engine, "note", Note)
        self.improvements = Shelf(engine, "improvement", Improvement)
        self.work = Shelf(engine, "agent's work", Work)

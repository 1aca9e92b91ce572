"""A pack in memory."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator, with_config

from engine.episode import AS_WRITTEN, Split, Task
from engine.packs.grader import Grader
from engine.packs.simulator import Simulator

TASKS = "tasks"  # the folder that holds a terminal pack's Harbor tasks
FORMAT = 3  # the newest that this version reads
ABSTAIN, ANSWERABLE = "insufficient", "answerable"

ClassName = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, min_length=1)]
EnvironmentName = Literal["evidence", "choice", "reply", "calculator", "workspace", "simulator", "terminal"]


class PackInfo(BaseModel):
    """dataset.json."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    format: int = 1
    name: str
    title: str = ""
    description: str = ""
    environment: EnvironmentName = "evidence"
    classes: tuple[ClassName, ...] = ()  # the possible answers; empty when they are open
    subject: str = "the documents"  # completes "Answer the question from ..."
    tool: str = Field(default="search", pattern=r"^[A-Za-z_]\w*$")
    results: int = Field(default=1, ge=1, le=20)  # passages that one search returns
    source: str = ""
    credit: str = ""  # who wrote and labelled it; shown wherever the pack is
    license: str = ""
    instructions: str = ""  # the system prompt, in environments that do not write their own
    graders: tuple[Grader, ...] = (Grader(kind="exact"),)
    efficiency: bool = False  # reward = correctness × (0.6 + 0.4 × brevity)
    turns: int = Field(default=6, ge=1, le=64)  # with a calculator, files or a shell, before the answer is asked for
    simulator: Simulator | None = None

    @model_validator(mode="before")
    @classmethod
    def _usual_classes(cls, given: Any) -> Any:
        usual = isinstance(given, dict) and given.get("environment", "evidence") in ("evidence", "choice")
        return {"classes": ("yes", "no", ABSTAIN), **given} if usual else given

    @model_validator(mode="after")
    def _complete(self) -> Self:
        chooses = self.environment == "choice" or any(grader.kind == "choice" for grader in self.graders)
        if len(self.classes) == 1 or (chooses and not self.classes):
            raise ValueError("“classes” needs at least 2 answers to choose from")
        if not any(grader.required for grader in self.graders):
            raise ValueError("at least one grader must be required, or every reply would succeed")
        if (self.environment == "simulator") != bool(self.simulator):
            raise ValueError("“simulator” and the environment of that name go together")
        return self

    @property
    def fixed_form(self) -> bool:
        """Replies are `Answer: CLASS`, which no grader of the pack's own reads."""
        return self.environment in ("evidence", "choice") and bool(self.classes)

    @property
    def runs_code(self) -> bool:
        return self.environment == "workspace" or any(grader.kind in ("tests", "function") for grader in self.graders)


def is_file_name(path: str) -> bool:
    """Relative, and with no way out of its folder."""
    return len(path) < 200 and bool(re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)*", path, re.ASCII))


@with_config(AS_WRITTEN)
@dataclass(frozen=True)
class Document:
    id: str
    text: str  # what the search indexes
    passage: str = ""  # the part that a search shows, if not all of it
    title: str = ""
    source: str = ""  # where the row came from


@dataclass(frozen=True)
class Pack:
    info: PackInfo = field(compare=False)
    folder: Path
    digest: str  # of all five files, so it stands for the rest
    corpus: tuple[Document, ...] = field(compare=False)
    splits: dict[Split, tuple[Task, ...]] = field(compare=False)

    @property
    def evaluation_only(self) -> bool:
        return bool(self.splits["probe"]) and not (self.splits["train"] or self.splits["eval"])

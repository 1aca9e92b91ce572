"""A pack in memory."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, with_config

from engine.episode import AS_WRITTEN, Split, Task

FORMAT = 1
ABSTAIN = "insufficient"

ClassName = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, min_length=1)]


class PackInfo(BaseModel):
    """dataset.json."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    format: int = FORMAT
    name: str
    title: str = ""
    description: str = ""
    environment: Literal["evidence", "choice"] = "evidence"
    classes: tuple[ClassName, ...] = Field(default=("yes", "no", ABSTAIN), min_length=2)
    subject: str = "the documents"  # completes "Answer the question from ..."
    tool: str = Field(default="search", pattern=r"^[A-Za-z_]\w*$")
    results: int = Field(default=1, ge=1, le=20)  # passages that one search returns
    source: str = ""
    credit: str = ""  # who wrote and labelled it; shown wherever the pack is
    license: str = ""


@with_config(AS_WRITTEN)
@dataclass(frozen=True)
class Document:
    id: str
    text: str  # what the search indexes
    passage: str = ""  # the part that a search shows, if not all of it
    title: str = ""


@dataclass(frozen=True)
class Pack:
    info: PackInfo
    folder: Path
    digest: str  # of all five files, so it stands for the rest
    corpus: tuple[Document, ...] = field(compare=False)
    splits: dict[Split, tuple[Task, ...]] = field(compare=False)

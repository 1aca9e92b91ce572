"""A pack in memory."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from engine.episode import Split, Task

FORMAT = 1
ABSTAIN = "insufficient"


class PackInfo(BaseModel):
    """dataset.json."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    format: int = FORMAT
    name: str
    title: str = ""
    description: str = ""
    environment: Literal["evidence"] = "evidence"
    classes: tuple[str, ...] = ("yes", "no", ABSTAIN)
    subject: str = "the documents"  # completes "Answer the question from ..."
    tool: str = Field("search", pattern=r"^[A-Za-z_]\w*$")
    results: int = Field(default=1, ge=1, le=20)  # passages that one search returns
    source: str = ""
    credit: str = ""  # who wrote and labelled it; shown wherever the pack is
    license: str = ""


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
    digest: str
    corpus: tuple[Document, ...]
    splits: dict[Split, tuple[Task, ...]]

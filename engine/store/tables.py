"""The tables. A change here needs a migration in migrations/versions."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, ForeignKey, Index
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column


class Base(DeclarativeBase):
    pass


def of_run(primary_key: bool = False, index: bool = False) -> Mapped[str]:
    return mapped_column(ForeignKey("runs.id", ondelete="CASCADE"), primary_key=primary_key, index=index)


class RunRow(Base):
    __tablename__ = "runs"

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    created: Mapped[datetime]  # UTC
    status: Mapped[str]
    pack: Mapped[str]
    model: Mapped[str]
    config: Mapped[dict[str, Any]] = mapped_column(JSON)
    seconds: Mapped[float] = mapped_column(default=0.0)
    peak_gb: Mapped[float] = mapped_column(default=0.0)
    rl_steps_done: Mapped[int] = mapped_column(default=0)
    scoreboard: Mapped[dict[str, Any]] = mapped_column(JSON, default=dict)
    gate: Mapped[dict[str, Any]] = mapped_column(JSON, default=dict)
    error: Mapped[str] = mapped_column(default="")

    @property
    def ranks(self) -> int:
        return self.config.get("ranks", 1)


class MetricRow(Base):
    __tablename__ = "metrics"
    __table_args__ = ({"sqlite_with_rowid": False},)

    run_id: Mapped[str] = of_run(primary_key=True)
    stage: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    step: Mapped[int] = mapped_column(primary_key=True)
    value: Mapped[float]


class LogRow(Base):
    __tablename__ = "logs"

    id: Mapped[int] = mapped_column(primary_key=True)
    run_id: Mapped[str] = of_run(index=True)
    time: Mapped[datetime]  # UTC
    text: Mapped[str]
    notice: Mapped[bool]


class EpisodeRow(Base):
    """Only what a list shows or filters by, so that a scan stays short."""

    __tablename__ = "episodes"
    __table_args__ = (
        Index("ix_episodes_step", "run_id", "stage", "split", "step"),
        Index("ix_episodes_task", "run_id", "task_id"),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    run_id: Mapped[str] = of_run(index=True)
    stage: Mapped[str]
    split: Mapped[str]
    step: Mapped[int]
    task_id: Mapped[str]
    question: Mapped[str]
    gold: Mapped[str]
    answer: Mapped[str]
    result: Mapped[str]
    reward: Mapped[float | None]
    advantage: Mapped[float | None]


class BodyRow(Base):
    """The whole episode. Triggers keep the full-text index `episode_search` in step with `text`."""

    __tablename__ = "episode_bodies"

    id: Mapped[int] = mapped_column(ForeignKey("episodes.id", ondelete="CASCADE"), primary_key=True)
    json: Mapped[str]
    text: Mapped[str]


class ComparisonRow(Base):
    __tablename__ = "comparisons"

    id: Mapped[int] = mapped_column(primary_key=True)
    run_id: Mapped[str] = of_run(index=True)
    json: Mapped[str]


class RecordRow(Base):
    __tablename__ = "records"
    __table_args__ = ({"sqlite_autoincrement": True},)  # a deleted record's id never comes to mean another

    id: Mapped[int] = mapped_column(primary_key=True)
    kind: Mapped[str] = mapped_column(index=True)
    created: Mapped[datetime]  # UTC
    title: Mapped[str]
    status: Mapped[str]
    json: Mapped[str]

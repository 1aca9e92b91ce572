"""Episodes in the store: every demonstration, rollout and evaluation, and ways to find them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import TypeAdapter
from pydantic_core import to_json
from sqlalchemy import Engine, Select, column, delete, func, insert, select, table
from sqlalchemy.orm import aliased

from engine.episode import Episode, Split, Stage
from engine.events import Episodes
from engine.files import atomic
from engine.store.tables import BodyRow, EpisodeRow

Result = Literal["success", "wrong", "unsupported", "invalid", "failure"]

MAX_CLASSES = 20
EPISODE = TypeAdapter(Episode)
SEARCH = table("episode_search", column("rowid"), column("text"))


@dataclass(frozen=True)
class Filter:
    run_id: str
    stage: Stage | None = None
    split: Split | None = None
    step: int | None = None
    task_id: str | None = None
    gold: str | None = None
    result: Result | None = None
    min_reward: float | None = None
    max_reward: float | None = None
    text: str = ""  # words that must all appear; the last may be unfinished
    change: Literal["fixed", "broke"] | None = None  # RL's probe episodes that differ from the stage before


class Summary(NamedTuple):
    id: int
    stage: Stage
    split: Split
    step: int
    task_id: str
    question: str
    gold: str
    answer: str
    result: Result
    reward: float | None
    advantage: float | None


class Trace(NamedTuple):
    summary: Summary
    episode: Episode

    def as_json(self) -> dict[str, Any]:
        where = {name: getattr(self.summary, name) for name in ("stage", "split", "step", "advantage")}
        return {**where, **self.episode.as_json()}


def result_of(episode: Episode) -> Result:
    outcome = episode.outcome
    if outcome is None:
        return "failure"
    return (
        "success"
        if outcome.success
        else "invalid"
        if outcome.invalid
        else "unsupported"
        if outcome.unsupported
        else "wrong"
    )


class Traces:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    def add(self, run_id: str, batch: Episodes) -> None:
        place = {"run_id": run_id, "stage": batch.stage, "split": batch.split, "step": batch.step}
        rows = [
            {
                **place,
                "task_id": episode.task.id,
                "question": episode.task.question,
                "gold": episode.task.answer,
                "answer": episode.outcome.answer if episode.outcome else "",
                "result": result_of(episode),
                "reward": episode.outcome.reward if episode.outcome else None,
                "advantage": batch.advantages[at] if batch.advantages else None,
            }
            for at, episode in enumerate(batch.episodes)
        ]
        with self.engine.begin() as connection:
            connection.execute(delete(EpisodeRow).filter_by(**place))
            ids = connection.scalars(insert(EpisodeRow).returning(EpisodeRow.id, sort_by_parameter_order=True), rows)
            bodies = [
                {"id": row_id, "json": EPISODE.dump_json(episode).decode(), "text": _searchable(episode)}
                for row_id, episode in zip(ids.all(), batch.episodes, strict=True)
            ]
            connection.execute(insert(BodyRow), bodies)

    def count(self, wanted: Filter) -> int:
        with self.engine.connect() as connection:
            return connection.execute(_matching(select(func.count(EpisodeRow.id)), wanted)).scalar_one()

    def classes(self, run_id: str) -> list[str]:
        query = select(EpisodeRow.gold).filter_by(run_id=run_id, stage="base", split="probe").distinct()
        with self.engine.connect() as connection:
            found = sorted(connection.scalars(query.limit(MAX_CLASSES + 1)))
        return found if len(found) <= MAX_CLASSES else []  # they are open answers

    def page(self, wanted: Filter, after: int = 0, limit: int = 200) -> list[Summary]:
        """In the order that they were played. `after` is the last id of the page before."""
        query = _matching(select(*(getattr(EpisodeRow, name) for name in Summary._fields)), wanted)
        with self.engine.connect() as connection:
            rows = connection.execute(query.where(EpisodeRow.id > after).order_by(EpisodeRow.id).limit(limit))
            return [Summary._make(row) for row in rows]

    def open(self, summaries: Sequence[Summary]) -> list[Trace]:
        query = select(BodyRow.id, BodyRow.json).where(BodyRow.id.in_([summary.id for summary in summaries]))
        with self.engine.connect() as connection:
            bodies = {row.id: row.json for row in connection.execute(query)}
        return [Trace(s, EPISODE.validate_json(bodies[s.id])) for s in summaries if s.id in bodies]

    def each(self, wanted: Filter) -> Iterator[Trace]:
        after = 0
        while page := self.page(wanted, after, 1000):
            yield from self.open(page)
            after = page[-1].id

    def export(self, wanted: Filter, path: Path) -> None:
        with atomic(path) as file:
            file.writelines(to_json(trace.as_json()) + b"\n" for trace in self.each(wanted))


def _searchable(episode: Episode) -> str:
    """The instructions are left out: every episode has them, so they would match everything."""
    said = [m for m in episode.messages if m.role != "system"]
    arguments = [str(value) for message in said for call in message.calls for value in call.arguments.values()]
    return "\n".join([episode.task.id, *(message.content for message in said), *arguments, episode.failure])


def _matching(query: Select[Any], wanted: Filter) -> Select[Any]:
    for name in ("run_id", "stage", "split", "step", "task_id", "gold", "result"):
        if (value := getattr(wanted, name)) is not None:
            query = query.where(getattr(EpisodeRow, name) == value)
    if wanted.min_reward is not None:
        query = query.where(EpisodeRow.reward >= wanted.min_reward - 1e-9)
    if wanted.max_reward is not None:
        query = query.where(EpisodeRow.reward <= wanted.max_reward + 1e-9)
    if words := re.findall(r"[^\W_]+", wanted.text):  # quoted, so that nothing typed is query syntax
        phrase = " ".join(f'"{word}"' for word in words) + "*"
        query = query.where(EpisodeRow.id.in_(select(SEARCH.c.rowid).where(SEARCH.c.text.match(phrase))))
    if wanted.change:
        old = aliased(EpisodeRow)
        earlier = select(old.result).where(old.run_id == wanted.run_id, old.task_id == EpisodeRow.task_id)
        was = earlier.where(old.split == "probe", old.stage != "rl").order_by(old.id.desc()).limit(1).scalar_subquery()
        won, lost = (EpisodeRow.result, was) if wanted.change == "fixed" else (was, EpisodeRow.result)
        query = query.where(EpisodeRow.stage == "rl", EpisodeRow.split == "probe")
        query = query.where(won == "success", lost.not_in(["success", "failure"]))
    return query

"""Runs in the store: a listener that records their events, and the queries over them."""

import math
import secrets
import shutil
from collections import defaultdict
from datetime import UTC, datetime
from typing import Any, NamedTuple

from filelock import FileLock, Timeout
from sqlalchemy import delete, select, update
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.orm import Session

from engine.config import RunConfig
from engine.errors import InputError
from engine.events import Activity, Ended, Episodes, Event, Gated, Logged, Measured, Scored, Spent
from engine.paths import data_dir, run_dir
from engine.report import Report
from engine.store.comparisons import Comparisons
from engine.store.database import open_database
from engine.store.tables import LogRow, MetricRow, RunRow
from engine.store.traces import Traces

Curves = dict[tuple[str, str], tuple[list[int], list[float]]]  # stage and name to steps and values


class LogLine(NamedTuple):
    time: datetime
    text: str
    notice: bool


def new_run_id() -> str:
    return f"{datetime.now():%y%m%d}-{secrets.token_hex(3)}"


def claim(run_id: str, wait: float = 1.0) -> FileLock:
    """Held by whichever process works on the run. The system lets go of it when that process dies."""
    run_dir(run_id).mkdir(parents=True, exist_ok=True)
    lock = FileLock(run_dir(run_id) / ".lock", thread_local=False)
    try:
        lock.acquire(timeout=wait)  # someone listing runs may hold it for an instant
    except Timeout:
        raise InputError(f"The run {run_id} is running. Cancel it first, or wait for it.") from None
    return lock


class Store:
    def __init__(self) -> None:
        self.engine = open_database(data_dir() / "hone.sqlite")
        self.traces = Traces(self.engine)
        self.comparisons = Comparisons(self.engine)

    def close(self) -> None:
        self.engine.dispose()

    def create(self, run_id: str, config: RunConfig, pack: str, round_: int = 1) -> None:
        name = f"{pack} · {config.preset}" + f" · round {round_}" * (round_ > 1)
        row = RunRow(id=run_id, name=name, created=datetime.now(UTC), status="running", pack=pack, model=config.model)
        row.config = config.model_dump()
        with Session(self.engine) as session, session.begin():
            session.add(row)

    def record(self, run_id: str, event: Event) -> None:
        """A step that a resumed run repeats replaces what was stored for it, so nothing is doubled."""
        match event:
            case Activity("queued"):
                self._update(run_id, status="running", error="")
            case Measured(stage, step, values):
                key = {"run_id": run_id, "stage": stage, "step": step}
                rows = [{**key, "name": name, "value": value} for name, value in values.items() if math.isfinite(value)]
                self._write(insert(MetricRow).prefix_with("OR REPLACE"), rows)
            case Episodes():
                self.traces.add(run_id, event)
            case Logged(text, notice):
                self._write(insert(LogRow).values(run_id=run_id, time=datetime.now(UTC), text=text, notice=notice))
            case Scored(stage, score):
                self._update(run_id, scoreboard={**self._row(run_id).scoreboard, stage: score.model_dump()})
            case Gated(gate):
                self._update(run_id, gate=gate.model_dump())
            case Spent():
                self._update(run_id, **vars(event))
            case Ended(status, error):
                self._update(run_id, status=status, error=error)

    def reports(self) -> list[Report]:
        """Newest first."""
        with Session(self.engine) as session:
            return [self._report(row) for row in session.scalars(select(RunRow).order_by(RunRow.created.desc()))]

    def report(self, run_id: str) -> Report:
        """`latest` names the newest run."""
        return self._report(self._row(run_id))

    def exists(self, run_id: str) -> bool:
        return self._find(run_id) is not None

    def config(self, run_id: str) -> RunConfig:
        return RunConfig.model_validate(self._row(run_id).config)

    def curves(self, run_id: str) -> Curves:
        columns = (MetricRow.stage, MetricRow.name, MetricRow.step)
        curves: Curves = defaultdict(lambda: ([], []))
        with self.engine.connect() as connection:
            query = select(*columns, MetricRow.value).where(MetricRow.run_id == run_id).order_by(*columns)
            for stage, name, step, value in connection.execute(query):
                curves[stage, name][0].append(step)
                curves[stage, name][1].append(value)
        return dict(curves)

    def log(self, run_id: str) -> list[LogLine]:
        with Session(self.engine) as session:
            rows = session.scalars(select(LogRow).where(LogRow.run_id == run_id).order_by(LogRow.id))
            return [LogLine(row.time.replace(tzinfo=UTC), row.text, row.notice) for row in rows]

    def set_config(self, run_id: str, config: RunConfig) -> None:
        self._update(run_id, config=config.model_dump())

    def rename(self, run_id: str, name: str) -> None:
        self._update(run_id, name=name)

    def delete(self, run_id: str) -> None:
        run_id = self._row(run_id).id
        lock = claim(run_id)
        try:
            self._write(delete(RunRow).where(RunRow.id == run_id))
        finally:
            lock.release()
        shutil.rmtree(run_dir(run_id))

    def _find(self, run_id: str) -> RunRow | None:
        query = select(RunRow).order_by(RunRow.created.desc()).limit(1)
        with Session(self.engine) as session:
            return session.scalar(query if run_id == "latest" else query.where(RunRow.id == run_id))

    def _row(self, run_id: str) -> RunRow:
        if row := self._find(run_id):
            return row
        raise InputError(f"There is no run “{run_id}”. `hone runs` lists them.")

    def _report(self, row: RunRow) -> Report:
        report = Report.model_validate(row, from_attributes=True)
        if report.status == "running" and not _is_claimed(row.id):
            report = Report.model_validate(self._find(row.id) or row, from_attributes=True)  # it may just have ended
            report.status = "interrupted" if report.status == "running" else report.status
        report.created = report.created.replace(tzinfo=UTC)
        return report

    def _update(self, run_id: str, **values: Any) -> None:
        self._write(update(RunRow).where(RunRow.id == run_id).values(**values))

    def _write(self, statement: Any, rows: list[dict[str, Any]] | None = None) -> None:
        with self.engine.begin() as connection:
            connection.execute(statement, rows)


def _is_claimed(run_id: str) -> bool:
    try:
        claim(run_id, wait=0).release()
    except InputError:
        return True
    return False

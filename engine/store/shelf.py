"""What the assistant keeps: each record whole, under a title and a status that a list can show."""

from datetime import UTC, datetime
from typing import Generic, NamedTuple, TypeVar

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import Engine, delete, insert, select, update

from engine.errors import Missing
from engine.store.tables import RecordRow

TITLE_CHARS = 120


class Record(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    id: int = 0  # until it is first saved
    created: datetime = Field(default_factory=lambda: datetime.now(UTC))

    @property
    def listed(self) -> tuple[str, str]:
        """Its title and status."""
        raise NotImplementedError


class Listed(NamedTuple):
    id: int
    created: datetime
    title: str
    status: str


R = TypeVar("R", bound=Record)


class Shelf(Generic[R]):
    def __init__(self, engine: Engine, kind: str, shape: type[R]) -> None:
        self.engine, self.kind, self.shape = engine, kind, shape

    def save(self, record: R) -> R:
        title, status = record.listed
        values = {"title": " ".join(title.split())[:TITLE_CHARS], "status": status, "json": record.model_dump_json()}
        with self.engine.begin() as connection:
            if record.id:
                connection.execute(update(RecordRow).filter_by(id=record.id).values(values))
            else:
                new = insert(RecordRow).values(kind=self.kind, created=record.created, **values)
                record.id = connection.execute(new.returning(RecordRow.id)).scalar_one()
        return record

    def list(self, limit: int | None = None) -> list[Listed]:
        """Newest first."""
        query = select(*(getattr(RecordRow, name) for name in Listed._fields)).filter_by(kind=self.kind)
        with self.engine.connect() as connection:
            rows = connection.execute(query.order_by(RecordRow.id.desc()).limit(limit))
            return [Listed(row.id, row.created.replace(tzinfo=UTC), row.title, row.status) for row in rows]

    def all(self, limit: int | None = None, **matching: int) -> "tuple[R, ...]":
        query = select(RecordRow.id, RecordRow.json).filter_by(kind=self.kind, **matching)
        with self.engine.connect() as connection:
            rows = connection.execute(query.order_by(RecordRow.id.desc()).limit(limit)).all()
        return tuple(self.shape.model_validate_json(row.json).model_copy(update={"id": row.id}) for row in rows)

    def get(self, record_id: int) -> R:
        for record in self.all(id=record_id) if 0 < record_id < 2**63 else ():
            return record
        raise Missing(f"There is no {self.kind} {record_id}.")

    def delete(self, record_id: int) -> None:
        with self.engine.begin() as connection:
            connection.execute(delete(RecordRow).filter_by(id=self.get(record_id).id))

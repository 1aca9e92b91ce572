"""Comparisons that the user saved from the playground."""

from pydantic import TypeAdapter
from sqlalchemy import Engine, delete, insert, select

from engine.episode import Episode, Stage
from engine.store.tables import ComparisonRow

Answers = dict[Stage, Episode]
ANSWERS = TypeAdapter(Answers)


class Comparisons:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    def save(self, run_id: str, answers: Answers) -> None:
        with self.engine.begin() as connection:
            connection.execute(insert(ComparisonRow).values(run_id=run_id, json=ANSWERS.dump_json(answers).decode()))

    def of(self, run_id: str) -> dict[int, Answers]:
        """By id, newest first."""
        query = select(ComparisonRow.id, ComparisonRow.json).filter_by(run_id=run_id).order_by(ComparisonRow.id.desc())
        with self.engine.connect() as connection:
            return {row.id: ANSWERS.validate_json(row.json) for row in connection.execute(query)}

    def delete(self, comparison_id: int) -> None:
        with self.engine.begin() as connection:
            connection.execute(delete(ComparisonRow).filter_by(id=comparison_id))

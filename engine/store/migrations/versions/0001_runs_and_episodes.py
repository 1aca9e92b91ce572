"""Runs, metrics, logs, episodes and saved comparisons."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _required(**types: type[sa.types.TypeEngine]) -> list[sa.Column]:
    return [sa.Column(name, kind, nullable=False) for name, kind in types.items()]


def _of_run(index: bool = False) -> sa.Column:
    parent = sa.ForeignKey("runs.id", ondelete="CASCADE")
    return sa.Column("run_id", sa.String, parent, nullable=False, index=index)


def upgrade() -> None:
    text, number, whole = sa.String, sa.Double, sa.Integer
    op.create_table(
        "runs",
        sa.Column("id", text, primary_key=True),
        *_required(name=text, created=sa.DateTime, status=text, pack=text, model=text, config=sa.JSON),
        *_required(seconds=number, peak_gb=number, rl_steps_done=whole, scoreboard=sa.JSON, gate=sa.JSON, error=text),
    )
    op.create_table(
        "metrics",
        _of_run(),
        *_required(stage=text, name=text, step=whole, value=number),
        sa.PrimaryKeyConstraint("run_id", "stage", "name", "step"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "logs",
        sa.Column("id", whole, primary_key=True),
        _of_run(index=True),
        *_required(time=sa.DateTime, text=text, notice=sa.Boolean),
    )
    op.create_table(
        "episodes",
        sa.Column("id", whole, primary_key=True),
        _of_run(index=True),
        *_required(
            stage=text, split=text, step=whole, task_id=text, question=text, gold=text, answer=text, result=text
        ),
        sa.Column("reward", number),
        sa.Column("advantage", number),
    )
    op.create_index("ix_episodes_step", "episodes", ["run_id", "stage", "split", "step"])
    op.create_index("ix_episodes_task", "episodes", ["run_id", "task_id"])
    op.create_table(
        "episode_bodies",
        sa.Column("id", whole, sa.ForeignKey("episodes.id", ondelete="CASCADE"), primary_key=True),
        *_required(json=text, text=text),
    )
    op.create_table("comparisons", sa.Column("id", whole, primary_key=True), _of_run(index=True), *_required(json=text))
    op.execute("CREATE VIRTUAL TABLE episode_search USING fts5(text, content='episode_bodies', content_rowid='id')")
    op.execute(
        "CREATE TRIGGER episode_added AFTER INSERT ON episode_bodies BEGIN "
        "INSERT INTO episode_search(rowid, text) VALUES (new.id, new.text); END"
    )
    op.execute(
        "CREATE TRIGGER episode_removed AFTER DELETE ON episode_bodies BEGIN "
        "INSERT INTO episode_search(episode_search, rowid, text) VALUES ('delete', old.id, old.text); END"
    )

"""The assistant's conversations, tool calls, improvements, notes and agents' work."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "records",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("kind", sa.String, nullable=False, index=True),
        sa.Column("created", sa.DateTime, nullable=False),
        *(sa.Column(name, sa.String, nullable=False) for name in ("title", "status", "json")),
        sqlite_autoincrement=True,
    )

"""Opening the database, and bringing it up to date."""

import sqlite3
from pathlib import Path
from typing import Any

from filelock import FileLock
from sqlalchemy import URL, Engine, create_engine, event, inspect
from sqlalchemy.exc import DatabaseError

from engine.errors import InputError

MIGRATIONS = Path(__file__).with_name("migrations")


def open_database(path: Path) -> Engine:
    engine = create_engine(URL.create("sqlite", database=str(path)), connect_args={"timeout": 60})
    event.listen(engine, "connect", _configure)
    known = sorted(file.name[:4] for file in MIGRATIONS.glob("versions/[0-9]*.py"))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):  # the window and a command may start together
            current = _revision(engine)
            if current and current not in known:
                raise InputError(f"{path} was written by a newer version of Hone. Update Hone to open it.")
            if current != known[-1]:
                _upgrade(engine, path, current)
    except (OSError, DatabaseError) as error:
        raise InputError(f"Cannot open {path}: {getattr(error, 'orig', None) or error}.") from None
    return engine


def _configure(connection: sqlite3.Connection, _: Any) -> None:
    connection.execute("PRAGMA foreign_keys = ON")


def _revision(engine: Engine) -> str | None:
    with engine.connect() as connection:
        if inspect(connection).has_table("alembic_version"):
            return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()
    return None


def _upgrade(engine: Engine, path: Path, current: str | None) -> None:
    from alembic import command
    from alembic.config import Config

    with engine.connect() as connection:
        if current:  # aside first, so that a crash cannot leave half a backup
            (partial := path.with_suffix(".partial")).unlink(missing_ok=True)
            connection.exec_driver_sql("VACUUM INTO ?", (str(partial),))
            partial.replace(path.with_suffix(f".{current}.backup"))
        connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        connection.exec_driver_sql("BEGIN")  # sqlite3 would otherwise commit each CREATE on its own
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        command.upgrade(config, "head")
        connection.commit()

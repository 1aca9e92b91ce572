"""The user's standing choices, shared by the window and the command line."""

import os
from pathlib import Path
from typing import Any

import platformdirs
from pydantic import BaseModel

from engine.errors import InputError
from engine.files import atomic


class Settings(BaseModel):
    data_folder: str = ""  # empty for the home folder
    memory_gb: float = 0  # a cap for runs that set none; 0 for none
    models: list[str] = []  # ids and folders added to the catalogue
    tools: list[str] = []  # the assistant's, that the user has turned on
    mcp_servers: dict[str, list[str]] = {}  # each one's command
    search_engine: str = ""  # a SearXNG server; empty for Wikipedia


def home() -> Path:
    """Holds the settings, and everything else unless they name another data folder."""
    folder = os.environ.get("HONE_HOME") or platformdirs.user_data_dir("Hone", appauthor=False)
    return Path(folder).expanduser().resolve()


def load_settings() -> Settings:
    path = home() / "settings.json"
    try:
        return Settings.model_validate_json(path.read_bytes()) if path.is_file() else Settings()
    except ValueError:
        raise InputError(f"{path} is damaged. Delete it to return to the default settings.") from None


def change_settings(**changes: Any) -> Settings:
    settings = load_settings().model_copy(update=changes)
    with atomic(home() / "settings.json") as file:
        file.write(settings.model_dump_json(indent=2).encode())
    return settings

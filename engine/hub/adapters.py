"""Adapters on disk, in mlx-lm's format, and the library of published ones."""

import json
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote

from engine.config import LoraConfig
from engine.errors import HoneError
from engine.paths import data_dir

CONFIG, WEIGHTS = "adapter_config.json", "adapters.safetensors"
PEFT_WEIGHTS = "adapter_model.safetensors"


@dataclass(frozen=True)
class AdapterInfo:
    model: str  # the base that it changes
    lora: LoraConfig


def read_adapter_info(folder: Path) -> AdapterInfo:
    try:
        config = json.loads((folder / CONFIG).read_bytes())
        own = config["lora_parameters"]
        lora = LoraConfig(rank=own["rank"], scale=own["scale"], layers=config["num_layers"], modules=own["keys"])
    except (OSError, ValueError, KeyError) as error:
        raise HoneError(f"Cannot read the adapter in {folder}: {error}") from error
    return AdapterInfo(config.get("model", ""), lora)


def library() -> dict[str, Path]:
    return {unquote(path.parent.name): path.parent for path in sorted(data_dir().glob(f"adapters/*/{WEIGHTS}"))}


def library_folder(name: str) -> Path | None:
    return library().get(name)


def place_for(name: str) -> Path:
    return data_dir() / "adapters" / quote(name, safe="")

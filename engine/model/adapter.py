"""A LoRA adapter: plain arrays, kept apart from the base weights and saved in mlx-lm's format."""

import io
import json
import zlib
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

import mlx.core as mx
import numpy as np

from engine.errors import HoneError
from engine.files import atomic
from engine.hub.adapters import CONFIG, WEIGHTS, read_adapter_info

Weights = dict[str, mx.array]


@dataclass(frozen=True)
class Adapter:
    weights: Weights  # <path of a linear layer>.lora_a [in, rank] and .lora_b [rank, out], in float32
    scale: float
    layers: int  # it changes the last so many blocks
    modules: tuple[str, ...]  # paths within a block

    @property
    def paths(self) -> list[str]:
        return sorted(name.removesuffix(".lora_a") for name in self.weights if name.endswith(".lora_a"))

    @property
    def rank(self) -> int:
        return self.weights[f"{self.paths[0]}.lora_a"].shape[1]


def save_adapter(adapter: Adapter, folder: Path, base: str) -> None:
    parameters = {"rank": adapter.rank, "scale": adapter.scale, "dropout": 0.0, "keys": adapter.modules}
    config = {"fine_tune_type": "lora", "num_layers": adapter.layers, "lora_parameters": parameters}
    config |= {"model": base, "enable_thinking": False}
    with atomic(folder / CONFIG) as file:
        file.write(json.dumps(config, indent=2).encode())
    with atomic(folder / WEIGHTS) as file:
        file.write(packed(adapter.weights))


def load_adapter(folder: Path) -> Adapter:
    lora = read_adapter_info(folder).lora
    try:
        return Adapter(load_arrays(folder / WEIGHTS)[0], lora.scale, lora.layers, tuple(lora.modules))
    except (OSError, ValueError, RuntimeError) as error:
        raise HoneError(f"Cannot read the adapter in {folder}: {error}") from error


def _checksum(arrays: Weights) -> str:
    return str(
        reduce(
            lambda crc, name: zlib.crc32(np.array(arrays[name].flatten().view(mx.uint8)).data, crc), sorted(arrays), 0
        )
    )


def packed(arrays: Weights, **metadata: str) -> memoryview:
    """In memory, since MLX would lose the cause of a failed write. The format alone does not notice damaged numbers."""
    mx.save_safetensors(buffer := io.BytesIO(), arrays, {**metadata, "crc32": _checksum(arrays)})
    return buffer.getbuffer()


def load_arrays(path: Path) -> tuple[Weights, dict[str, str]]:
    loaded: Any = mx.load(str(path), return_metadata=True)
    mx.eval(loaded[0])  # loading is lazy, and the file may be replaced later
    if "crc32" in loaded[1] and loaded[1]["crc32"] != _checksum(loaded[0]):
        raise ValueError("it is damaged, and its checksum differs")
    return loaded

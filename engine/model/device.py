"""What MLX runs on here, and how fast."""

import re
import time
from typing import Literal

import mlx.core as mx
import psutil


def kind() -> Literal["Metal", "CUDA", "CPU"]:
    if mx.default_device().type != mx.gpu:
        return "CPU"
    return "Metal" if mx.metal.is_available() else "CUDA"


def info() -> dict[str, str | int]:
    return mx.device_info() if kind() != "CPU" else {}


def gflops() -> float:
    """The best of a few matrix products, in the precision that training uses."""
    size, dtype = (640, mx.float32) if kind() == "CPU" else (2048, mx.bfloat16)
    square, best = mx.ones((size, size), dtype), float("inf")
    for _ in range(6):
        started = time.perf_counter()
        mx.eval(square @ square)
        best = min(best, time.perf_counter() - started)
    return 2 * size**3 / best / 1e9


def cap_memory(gb: float) -> None:
    """MLX's own limit is nearly all of the machine. Past this one it waits for work in flight before it takes more."""
    mx.set_memory_limit(int(gb * 1e9))


def give_back_memory() -> None:
    mx.clear_cache()


def is_out_of_memory(error: Exception) -> bool:
    """MLX has no exception for it. These are the words of its allocators, and of Metal's and CUDA's drivers."""
    return isinstance(error, MemoryError) or bool(re.search(r"malloc\]|Insufficient Memory|out of memory", str(error)))


def memory_gb() -> float:
    """GPU buffers are not always counted as resident."""
    return max(psutil.Process().memory_info().rss, mx.get_active_memory() + mx.get_cache_memory()) / 1e9


def take_peak_gb() -> float:
    """The most memory in use since this was last asked."""
    peak = mx.get_peak_memory() / 1e9
    mx.reset_peak_memory()
    return max(peak, memory_gb())

"""Summing gradients across ranks with mlx.distributed's ring, which needs only TCP."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

import mlx.core as mx

_groups: list[mx.distributed.Group] = []  # empty in a process that works alone


def join(rank: int, addresses: Sequence[str], folder: Path) -> None:
    """These two variables are all that mlx.launch gives a rank."""
    (hostfile := folder / "ring.json").write_text(json.dumps([[address] for address in addresses]), encoding="utf-8")
    os.environ.update(MLX_HOSTFILE=str(hostfile), MLX_RANK=str(rank))
    _groups.append(mx.distributed.init(strict=True, backend="ring"))


def sum_over_ranks(own: mx.array) -> mx.array:
    for group in _groups:
        mx.eval(own := mx.distributed.all_sum(own, group=group, stream=mx.cpu))
    return own

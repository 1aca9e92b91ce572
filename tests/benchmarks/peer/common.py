"""Imported first by each peer's script. These run in the peers' own environment, and read their job from a file."""

import ctypes
import json
import sys
from pathlib import Path

if sys.platform == "linux":  # the same BLAS as Hone, or the comparison would only measure that
    ctypes.CDLL("libopenblas.so.0", ctypes.RTLD_GLOBAL)

import mlx.core as mx

job = json.loads(Path(sys.argv[1]).read_bytes())


def at_its_best(model):
    if mx.default_device().type == mx.cpu:  # only float32 products reach the BLAS
        model.set_dtype(mx.float32)
    return model


def report(**figures):
    print(f"\n{json.dumps(figures)}")

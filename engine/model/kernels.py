"""The few small operations that dominate on a CPU, and their gradients.

MLX's CPU `exp` is scalar, while arithmetic under `mx.compile` is vectorised, so there `exp` is a polynomial.
"""

import math
import os
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import mlx.core as mx
from mlx_lm.models import activations

ON_GPU = mx.default_device().type == mx.gpu
CPU_KERNELS = not ON_GPU and os.environ.get("HONE_CPU_KERNELS") != "0"


def pull(function: Callable[[mx.array], mx.array], x: mx.array, slope: mx.array) -> mx.array:
    """The slope for `x`, given that for `function(x)`. MLX is lazy, so the function is not computed again for it."""
    return mx.vjp(function, [x], [slope])[1][0]


def _grow(a: mx.array) -> mx.array:
    """exp(a) for a >= 0, as exp(a / 16) ** 16. Every term is positive, so the error is relative and overflow is inf."""
    c = [1 / (16**n * math.factorial(n)) for n in range(7)]
    a2 = a * a
    y = (1 + c[1] * a + a2 * (c[2] + c[3] * a)) + (a2 * a2) * (c[4] + c[5] * a + c[6] * a2)
    for _ in range(4):
        y = y * y
    return y


@partial(mx.compile, shapeless=True)
def _decay(x: mx.array, top: mx.array) -> mx.array:
    return 1 / _grow(top - x)


@partial(mx.compile, shapeless=True)
def _tail(gate: mx.array) -> mx.array:
    return 1 / (1 + _grow(mx.abs(gate)))  # sigmoid(-|gate|), since `where` is not vectorised


@partial(mx.compile, shapeless=True)
def _gated(gate: mx.array, up: mx.array, tail: mx.array) -> mx.array:
    size = mx.abs(gate)
    return ((gate + size) * 0.5 - size * tail) * up


@partial(mx.compile, shapeless=True)
def _gate_grad(gate: mx.array, up: mx.array, tail: mx.array, grad: mx.array) -> mx.array:
    size = mx.abs(gate)
    return (0.5 + gate / (size + 1e-30) * (0.5 - tail + size * tail * (1 - tail))) * up * grad


def swiglu(gate: mx.array, up: mx.array) -> mx.array:
    return _gated(gate, up, _tail(gate)) if CPU_KERNELS else activations.swiglu(gate, up)


@partial(mx.compile, shapeless=True)
def _swiglu_back(gate: mx.array, up: mx.array, slope: mx.array) -> tuple[mx.array, mx.array]:
    open_ = mx.sigmoid(gate)
    return slope * up * open_ * (1 + gate * (1 - open_)), slope * gate * open_


def swiglu_back(gate: mx.array, up: mx.array, slope: mx.array) -> tuple[mx.array, mx.array]:
    if not CPU_KERNELS:
        return _swiglu_back(gate, up, slope)
    tail = _tail(gate)
    return _gate_grad(gate, up, tail, slope), _gated(gate, slope, tail)


@cache
def _averager(size: int) -> mx.array:
    return mx.array([[1 / size]] * size)


def _row_mean(x: mx.array) -> mx.array:
    return x @ _averager(x.shape[-1])


def rms_norm(x: mx.array, norm: Any) -> mx.array:
    """MLX's CPU version is composed of small operations, and so is its gradient, at three times the cost of these."""
    return x * mx.rsqrt(_row_mean(x * x) + norm.eps) * norm.weight if CPU_KERNELS else norm(x)


def rms_norm_back(x: mx.array, norm: Any, slope: mx.array) -> mx.array:
    if not CPU_KERNELS:
        return pull(norm, x, slope)
    scale, slope = mx.rsqrt(_row_mean(x * x) + norm.eps), slope * norm.weight
    return (slope - x * (_row_mean(slope * x) * scale * scale)) * scale


def rotation(rope: Any, positions: mx.array, dim: int) -> Callable[[mx.array], mx.array]:
    """RoPE for [tokens, heads, dim]. To MLX each token is a sequence of its own, with its own offset."""

    def direct(x: mx.array) -> mx.array:
        return rope(x[:, :, None], offset=positions).squeeze(2)

    if not CPU_KERNELS or getattr(rope, "traditional", False):
        return direct
    # On a CPU the sines would be worked out again in every block. Turning (1, 0) gives them once: (cos, sin).
    first_half = mx.broadcast_to(mx.arange(dim) < dim // 2, (len(positions), 1, dim)).astype(mx.float32)
    cos, sin = mx.split(direct(first_half), 2, axis=-1)
    along, across = mx.concatenate([cos, cos], axis=-1), mx.concatenate([-sin, sin], axis=-1)
    swap = mx.roll(mx.eye(dim), dim // 2, axis=0)
    return lambda x: x * along + (x @ swap) * across


def exp_below(x: mx.array, top: mx.array) -> mx.array:
    """exp(x - top) in float32, where x <= top."""
    return _decay(x, top) if CPU_KERNELS else mx.exp(x - top)


def row_max(x: mx.array) -> mx.array:
    return x.max(axis=-1, keepdims=True)

"""The few small operations that dominate on a CPU, and attention built on them.

MLX's CPU `exp` is scalar, while arithmetic under `mx.compile` is vectorised, so there `exp` is a polynomial.
"""

import math
import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import mlx.core as mx
from mlx_lm.models import activations

ON_GPU = mx.default_device().type == mx.gpu
CPU_KERNELS = not ON_GPU and os.environ.get("HONE_CPU_KERNELS") != "0"
HIDDEN = -1e30  # added to the score of a key that a query may not see

Part = tuple[
    mx.array, mx.array, mx.array
]  # keys and values [heads, lanes or 1, keys, dim], bias [lanes, queries, keys]


def with_own_gradient(function: Any) -> Any:
    return mx.custom_function(function)  # whose type stub forgets that it returns arrays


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


@with_own_gradient
def _exp_below(x: mx.array, top: mx.array) -> mx.array:
    return _decay(x, top)


@_exp_below.vjp
def _exp_below_vjp(inputs: Any, grad: mx.array, output: mx.array) -> tuple[mx.array, mx.array]:
    return grad * output, mx.zeros_like(inputs[1])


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


@with_own_gradient
def _swiglu(gate: mx.array, up: mx.array, tail: mx.array) -> mx.array:
    return _gated(gate, up, tail)


@_swiglu.vjp
def _swiglu_vjp(inputs: Any, grad: mx.array, _: mx.array) -> tuple[mx.array, ...]:
    gate, up, tail = inputs
    return _gate_grad(gate, up, tail, grad), _gated(gate, grad, tail), mx.zeros_like(tail)


def swiglu(gate: mx.array, up: mx.array) -> mx.array:
    if CPU_KERNELS and gate.dtype == mx.float32:
        return _swiglu(gate, up, mx.stop_gradient(_tail(gate)))
    return activations.swiglu(gate, up)


@with_own_gradient
def _unit(x: mx.array, scale: mx.array) -> mx.array:
    return x * scale


@_unit.vjp
def _unit_vjp(inputs: Any, grad: mx.array, unit: mx.array) -> tuple[mx.array, mx.array]:
    along = _row_sum(grad * unit) * (1 / unit.shape[-1])
    return (grad - unit * along) * inputs[1], mx.zeros_like(inputs[1])


def _row_sum(x: mx.array) -> mx.array:
    return x @ mx.ones((x.shape[-1], 1), x.dtype)


def rms_norm(x: mx.array, norm: Any) -> mx.array:
    """MLX's CPU version is composed of small operations, and so is its gradient, at three times the cost of this."""
    if not CPU_KERNELS:
        return norm(x)
    fixed = mx.stop_gradient(x)
    return _unit(x, mx.rsqrt(_row_sum(fixed * fixed) * (1 / x.shape[-1]) + norm.eps)) * norm.weight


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
    """exp(x - top) in float32, where x <= top and top is a constant."""
    return _exp_below(x, top) if CPU_KERNELS else mx.exp(x - top)


def row_max(x: mx.array) -> mx.array:
    return mx.stop_gradient(x).max(axis=-1, keepdims=True)


def attend(queries: mx.array, parts: Sequence[Part]) -> mx.array:
    """Softmax attention of scaled queries [heads, lanes, repeats, queries, dim] over several runs of keys.

    A run with one lane is shared: all lanes attend to it in one product, and it is never copied.
    """
    heads, lanes, repeats, count, dim = queries.shape
    scores = []
    for keys, _, bias in parts:
        product = queries.reshape(heads, keys.shape[1], -1, dim) @ keys.swapaxes(-1, -2)
        scores.append(product.reshape(heads, lanes, repeats, count, -1) + bias[:, None])  # float32, as the bias is
    top = row_max(scores[0])
    for other in scores[1:]:
        top = mx.maximum(top, row_max(other))
    mixed, totals = [], []
    for part, (_, values, _) in zip(scores, parts, strict=True):
        weights = exp_below(part, top)
        flat = weights.astype(values.dtype).reshape(heads, values.shape[1], -1, values.shape[2])
        mixed.append((flat @ values).reshape(queries.shape))
        totals.append(weights.sum(axis=-1, keepdims=True))
    return (sum(mixed[1:], mixed[0]) / sum(totals[1:], totals[0])).astype(queries.dtype)

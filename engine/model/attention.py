"""Attention for a pass whose tokens come from many sequences, and its gradient."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import mlx.core as mx
import numpy as np

from engine.model.kernels import exp_below, row_max

HIDDEN = -1e30  # added to the score of a key that a query may not see
BLOCK = 96  # queries that attend together; more would waste scores on other branches
DENSE = 0.9  # of a run of keys; with so many needed, reading all of them beats picking them out

# From the slope for the result to those for the queries, keys and values.
AttentionBack = Callable[[mx.array], list[mx.array]]
# Block index, then scaled queries, keys and values as [tokens, heads, dim]. A cache has no way back.
Attention = Callable[[int, mx.array, mx.array, mx.array], tuple[mx.array, AttentionBack | None]]


class Part(NamedTuple):
    keys: mx.array  # [heads, lanes or 1, keys, dim]
    values: mx.array
    bias: mx.array  # [lanes, queries, keys]


class Attended(NamedTuple):
    mixed: mx.array
    weights: list[mx.array]  # for each part, before they are divided by their total
    total: mx.array


def attend(queries: mx.array, parts: Sequence[Part]) -> Attended:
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
    weights, mixed = [exp_below(part, top) for part in scores], []
    for own, (_, values, _) in zip(weights, parts, strict=True):
        flat = own.astype(values.dtype).reshape(heads, values.shape[1], -1, values.shape[2])
        mixed.append((flat @ values).reshape(queries.shape))
    totals = [own.sum(axis=-1, keepdims=True) for own in weights]
    total = sum(totals[1:], totals[0])
    return Attended((sum(mixed[1:], mixed[0]) / total).astype(queries.dtype), weights, total)


class Sight:
    """Which rows of a table of keys each token of a pass may see."""

    def __init__(self, ancestors: list[np.ndarray]) -> None:
        self._blocks = [self._block(ancestors, at) for at in range(0, len(ancestors), BLOCK)]

    @staticmethod
    def _block(ancestors: list[np.ndarray], start: int) -> tuple[slice, mx.array | slice, mx.array]:
        paths = ancestors[start : start + BLOCK]
        visible = np.zeros((len(paths), max(path.max() for path in paths) + 1), bool)
        for row, path in enumerate(paths):
            visible[row, path] = True
        seen = np.flatnonzero(visible.any(axis=0))
        run = slice(int(seen[0]), int(seen[-1]) + 1)
        whole = len(seen) >= DENSE * (run.stop - run.start)
        bias = np.where(visible[None, :, run if whole else seen], np.float32(0), np.float32(HIDDEN))
        return slice(start, start + BLOCK), run if whole else mx.array(seen), mx.array(bias)

    def attention(self, _: int, queries: mx.array, keys: mx.array, values: mx.array) -> tuple[mx.array, AttentionBack]:
        count, (heads, dim) = len(queries), keys.shape[1:]

        def by_head(rows: mx.array) -> mx.array:
            return rows.reshape(len(rows), heads, -1, dim).transpose(1, 2, 0, 3)[:, None]

        def by_token(blocks: list[mx.array]) -> mx.array:
            return mx.concatenate([block.squeeze(1).transpose(2, 0, 1, 3) for block in blocks]).reshape(queries.shape)

        def read(table: mx.array, seen: mx.array | slice) -> mx.array:
            return table[seen].swapaxes(0, 1)[:, None]

        results = [
            attend(by_head(queries[own]), [Part(read(keys, seen), read(values, seen), bias)])
            for own, seen, bias in self._blocks
        ]
        mixed, kept = by_token([one.mixed for one in results]), [(one.weights[0], one.total) for one in results]

        def back(slope: mx.array) -> list[mx.array]:
            slope = slope.astype(mx.float32).reshape(queries.shape)
            along = (slope * mixed).sum(axis=-1).reshape(count, heads, -1).transpose(1, 2, 0)[:, None, ..., None]
            of_queries, of_table = [], mx.zeros((len(keys), heads, 2 * dim))
            for (own, seen, _), (weights, total) in zip(self._blocks, kept, strict=True):
                asked, pulled = by_head(queries[own]), by_head(slope[own]) / total
                shape, (asked, pulled, weights) = asked.shape, (a.flatten(2, 3) for a in (asked, pulled, weights))
                centre = (along[:, :, :, own] / total).flatten(2, 3)
                of_scores = weights * (pulled @ read(values, seen).swapaxes(-1, -2) - centre)
                of_queries.append((of_scores @ read(keys, seen)).reshape(shape))
                pair = [of_scores.swapaxes(-1, -2) @ asked, weights.swapaxes(-1, -2) @ pulled]
                of_table = of_table.at[seen].add(mx.concatenate(pair, axis=-1).squeeze(1).swapaxes(0, 1))
            return [one.astype(queries.dtype) for one in (by_token(of_queries), *mx.split(of_table, 2, axis=-1))]

        return mixed, back

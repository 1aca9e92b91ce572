"""The gradient of a batch's loss for an adapter: through a token tree, or plainly.

The tree's way back is taken block by block, outside MLX's tracing. Compiled kernels then stay compiled, each block's
activations go as soon as they are used, and no piece of work is long enough to wake the GPU's watchdog.
"""

from collections.abc import Sequence
from dataclasses import replace

import mlx.core as mx
import numpy as np

from engine.config import RlConfig
from engine.model.adapter import Adapter, Weights
from engine.model.frozen import FrozenStates
from engine.model.head import Head, chunks_of
from engine.model.loss import STATS, Example, Targets, columns_of, token_losses
from engine.model.network import Back, Network
from engine.model.plain import plain_logits
from engine.model.tree import Tree

Gradient = tuple[mx.array, mx.array, Weights]  # the loss, the sums of loss.STATS, and the gradient


def tree_gradient(
    network: Network,
    adapter: Adapter,
    examples: Sequence[Example],
    rl: RlConfig | None,
    reference: Adapter | None,
    frozen: FrozenStates,
    budget: int,
) -> Gradient:
    """Memory holds the activations of `budget` tokens. A larger tree computes its lower blocks' again."""
    tree = Tree([example.ids[:-1] for example in examples])
    parents = [path[np.array(example.targets) - 1] for path, example in zip(tree.paths, examples, strict=True)]
    predicting, rows = np.unique(np.concatenate(parents), return_inverse=True)
    chunks, wanted = list(chunks_of(rows, examples, network.config["vocab_size"])), mx.array(predicting)
    network.use(adapter)
    h, trained = frozen.below(network, tree), range(frozen.depth, network.depth)

    if reference:
        network.use(reference)
        hidden = network.blocks(h, tree.positions, tree.attention, trained, wanted)
        for at, chunk in enumerate(chunks):
            mx.eval(logprobs := Head(network, hidden, chunk, rl).logprobs)
            chunks[at] = replace(chunk, targets=replace(chunk.targets, reference=logprobs))
        network.use(adapter)

    turn, dropped = network.rotation(tree.positions), trained[: round(len(trained) * max(1 - budget / len(h), 0))]

    def block(index: int, h: mx.array) -> tuple[mx.array, Back]:
        return network.block(index, h, turn, tree.attention, wanted if index == trained[-1] else None)

    def again(index: int, h: mx.array) -> Back:
        return lambda slope, gradient: block(index, h)[1](slope, gradient)

    backs = []
    for index in trained:
        below, (h, back) = h, block(index, h)
        backs.append(again(index, below) if index in dropped else back)
        del back
        mx.async_eval(h)

    loss, stats, slopes = mx.array(0.0), mx.zeros(len(STATS)), []
    for chunk in chunks:
        own_loss, own_stats, slope = Head(network, h, chunk, rl).back()
        loss, stats = loss + own_loss, stats + own_stats
        slopes.append(slope)
        mx.eval(loss, stats, slope)

    slope, gradient = mx.concatenate(slopes), Weights()
    while backs:
        own = Weights()
        slope = backs.pop()(slope, own)
        mx.async_eval(own, slope if backs else ())
        gradient |= own
    network.passes += len(tree.keys) * len(trained)
    return loss, stats, gradient


def plain_gradient(
    network: Network, adapter: Adapter, example: Example, rl: RlConfig | None, reference: Adapter | None
) -> Gradient:
    tokens, *columns = map(mx.array, columns_of([example]))

    def score(using: Adapter) -> tuple[mx.array, mx.array]:
        network.use(using)
        logits = plain_logits(network, example.ids[:-1], rl.temperature if rl else 1.0)[mx.array(example.targets) - 1]
        logprobs = logits - mx.logsumexp(logits, axis=-1, keepdims=True)
        return logprobs[mx.arange(len(tokens)), tokens], -(mx.exp(logprobs) * logprobs).sum(axis=-1)

    network.model.train()  # some architectures choose kernels that have no gradient otherwise
    targets = Targets(columns[0], columns[1], columns[2], score(reference)[0] if reference else None)
    objective = mx.value_and_grad(lambda weights: token_losses(*score(replace(adapter, weights=weights)), targets, rl))
    (loss, stats), gradient = objective(adapter.weights)
    network.passes += (len(example.ids) - 1) * adapter.layers
    return loss, stats, gradient

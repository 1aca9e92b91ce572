"""The gradient of a batch's loss for an adapter: through a token tree, or plainly."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import mlx.core as mx
import numpy as np

from engine.config import RlConfig
from engine.model.adapter import Adapter, Weights
from engine.model.frozen import FrozenStates
from engine.model.kernels import exp_below, row_max
from engine.model.loss import Example, Targets, token_losses
from engine.model.network import Network
from engine.model.plain import plain_logits
from engine.model.tree import Tree

HEAD_LOGITS = 6_000_000  # logits held at once: 24 MB in float32, whatever the vocabulary

Gradient = tuple[mx.array, mx.array, Weights]  # the loss, the sums of loss.STATS, and the gradient


@dataclass(frozen=True)
class Chunk:
    """Some of the tree's positions, and the trained tokens that they predict."""

    positions: slice
    rows: mx.array  # for each token, its position within the chunk
    tokens: mx.array
    targets: Targets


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
    temperature = rl.temperature if rl else 1.0
    tree = Tree([example.ids[:-1] for example in examples])
    parents = [path[np.array(example.targets) - 1] for path, example in zip(tree.paths, examples, strict=True)]
    predicting, rows = np.unique(np.concatenate(parents), return_inverse=True)
    chunks = list(_chunks(rows, examples, max(HEAD_LOGITS // network.config["vocab_size"], 32)))
    network.use(adapter)
    below, trained = frozen.below(network, tree), range(frozen.depth, network.depth)

    dropped = min(round(len(trained) * max(1 - budget / len(tree.keys), 0)), len(trained) - 1)

    def block(index: int, h: mx.array, weights: Weights) -> mx.array:
        network.use(replace(adapter, weights=weights))
        return network.blocks(h, tree.positions, tree.attention, range(index, index + 1))

    def hidden(using: Adapter) -> mx.array:
        h = below
        for index in trained[:dropped]:
            own = {name: weight for name, weight in using.weights.items() if f".layers.{index}." in name}
            h = mx.checkpoint(partial(block, index))(h, own)
        network.use(using)
        return network.blocks(h, tree.positions, tree.attention, trained[dropped:], mx.array(predicting))

    def score(h: mx.array, chunk: Chunk) -> tuple[mx.array, mx.array]:
        logits = network.logits(h, temperature)
        top = row_max(logits)
        weights = exp_below(logits, top)
        total = weights.sum(axis=-1)
        log_total = mx.log(total)
        logprobs = logits[chunk.rows, chunk.tokens] - top[chunk.rows, 0] - log_total[chunk.rows]
        return logprobs, (log_total - (weights * (logits - top)).sum(axis=-1) / total)[chunk.rows]

    if reference:
        h = hidden(reference)
        for at, chunk in enumerate(chunks):
            logprobs = score(h[chunk.positions], chunk)[0]
            mx.eval(logprobs)
            chunks[at] = replace(chunk, targets=replace(chunk.targets, reference=logprobs))

    head = mx.value_and_grad(lambda h, chunk: token_losses(*score(h, chunk), chunk.targets, rl))

    def objective(weights: Weights) -> tuple[mx.array, mx.array, mx.array]:
        # Shared tokens run in here: keys kept from sampling would be constants, and the gradient wrong.
        h = hidden(replace(adapter, weights=weights))
        # The head goes forward and back one chunk after another, so only one chunk's logits exist at a time.
        fixed, results = mx.stop_gradient(h), []
        for chunk in chunks:
            results.append(head(fixed[chunk.positions], chunk))
            fixed = mx.depends(fixed, results[-1][1])
        pull = mx.stop_gradient(mx.concatenate([slope for _, slope in results]))
        loss, stats = (
            mx.stack(list(column)).sum(axis=0) for column in zip(*(value for value, _ in results), strict=True)
        )
        return (h * pull).sum(), loss, stats

    (_, loss, stats), gradient = mx.value_and_grad(objective)(adapter.weights)
    network.passes += len(tree.keys) * len(trained)
    return loss, stats, gradient


def plain_gradient(
    network: Network, adapter: Adapter, example: Example, rl: RlConfig | None, reference: Adapter | None
) -> Gradient:
    tokens, *columns = map(mx.array, _columns([example]))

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


def _columns(examples: Sequence[Example]) -> list[np.ndarray]:
    """Token, weight, advantage and old log-probability of every trained token."""
    counts = [len(example.targets) for example in examples]
    return [
        np.array([example.ids[at] for example in examples for at in example.targets]),
        np.repeat([example.weight for example in examples], counts).astype(np.float32),
        np.repeat([example.advantage for example in examples], counts).astype(np.float32),
        np.concatenate([example.old or np.zeros(len(example.targets)) for example in examples]).astype(np.float32),
    ]


def _chunks(rows: np.ndarray, examples: Sequence[Example], size: int) -> Iterator[Chunk]:
    columns = _columns(examples)
    for start in range(0, rows.max() + 1, size):
        mine = rows // size == start // size
        tokens, weight, advantage, old = (mx.array(column[mine]) for column in columns)
        targets = Targets(weight, advantage, old, None)
        yield Chunk(slice(start, start + size), mx.array(rows[mine] - start), tokens, targets)

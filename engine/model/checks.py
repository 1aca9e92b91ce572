"""The self-check's arithmetic. Each gives what it found, or raises."""

from dataclasses import replace
from pathlib import Path

import mlx.core as mx
import numpy as np

from engine.config import LoraConfig, RlConfig
from engine.errors import HoneError
from engine.model.adapter import Adapter, load_adapter, save_adapter
from engine.model.draw import Request
from engine.model.kernels import ON_GPU
from engine.model.learner import Learner
from engine.model.loss import Example
from engine.model.network import Network
from engine.model.plain import PlainSampler, plain_logits
from engine.model.sampler import Sampler
from engine.model.tiny import stirred

TRUNK, MEMBERS = list(range(10, 50)), 4
PROMPTS = [[*TRUNK, *range(100, 100 + length)] for length in (1, 70, 9)]


def _within(gap: float, limit: float, what: str) -> str:
    if not gap <= limit:
        raise HoneError(f"{what} differ by {gap:.1e}, and the limit is {limit:.0e}.")
    return f"{what} differ by {gap:.1e}."


def _adapted(folder: Path, four_bit: bool = False) -> tuple[Network, Adapter]:
    network = Network(folder, four_bit)
    return network, stirred(network.new_adapter(LoraConfig(), 0), 1)


def _sampled(sampler: Sampler | PlainSampler) -> list[Request]:
    requests = [
        Request(list(prompt), lane, member, 8, np.random.default_rng([lane, member]))
        for lane, prompt in enumerate(PROMPTS)
        for member in range(MEMBERS)
    ]
    sampler.step(requests)
    while sampler.active:
        sampler.step()
    return requests


def _examples(network: Network, adapter: Adapter) -> list[Example]:
    return [
        Example(tuple(r.ids), tuple(range(len(r.ids)))[-len(r.sampled) :], 0.01, r.member - 1.5, tuple(r.logprobs))
        for r in _sampled(Sampler(network, adapter, len(PROMPTS), TRUNK))
    ]


def batching(folder: Path) -> str:
    network, adapter = _adapted(folder)
    together, alone = _sampled(Sampler(network, adapter, len(PROMPTS), TRUNK)), _sampled(PlainSampler(network, adapter))
    if [request.sampled for request in together] != [request.sampled for request in alone]:
        raise HoneError("Decoding in a batch gives other tokens than decoding one at a time.")
    gap = max(np.abs(np.subtract(a.logprobs, b.logprobs)).max() for a, b in zip(together, alone, strict=True))
    return _within(gap, 2e-3, "The same tokens in a batch as alone. Their log-probabilities")


def gradient(folder: Path) -> str:
    network, adapter = _adapted(folder)
    examples, totals = _examples(network, adapter), []
    for network.fast in (True, False):
        totals.append(np.array([*Learner(network, adapter, 100, RlConfig()).gradient(examples)][-1][0]))
    gap = float(np.linalg.norm(totals[0] - totals[1]) / np.linalg.norm(totals[1]))
    return _within(gap, 1e-4, "The fast gradient and the plain one")


def devices(folder: Path) -> str:
    if not ON_GPU:
        return ""
    network, adapter = _adapted(folder)
    network.use(adapter)
    on_gpu = np.array(plain_logits(network, PROMPTS[1], 1))
    with mx.stream(mx.cpu):
        on_cpu = np.array(plain_logits(network, PROMPTS[1], 1))
    return _within(np.abs(on_gpu - on_cpu).max(), 2e-3, "Logits on the GPU and the CPU")


def variety(folder: Path) -> str:
    replies = {example.ids for example in _examples(*_adapted(folder))}
    if len(replies) < len(PROMPTS) * MEMBERS:
        raise HoneError("Samples in a group are the same, so RL would have nothing to compare.")
    return f"All {len(replies)} samples differ."


def four_bits(folder: Path) -> str:
    network = Network(folder, four_bit=True)
    learner = Learner(network, network.new_adapter(LoraConfig(), 0), 1000)
    example, losses = Example(tuple(PROMPTS[2]), tuple(range(20, 49)), 1 / 29), []
    for _ in range(6):
        *_, (total, values) = learner.gradient([example])
        learner.apply(total, 3e-3)
        losses.append(values["loss"])
    if not losses[-1] < 0.99 * losses[0]:
        raise HoneError(
            f"Training on 4-bit weights does not learn: the loss went from {losses[0]:.2f} to {losses[-1]:.2f}."
        )
    return f"On 4-bit weights the loss fell from {losses[0]:.2f} to {losses[-1]:.2f}."


def reloading(folder: Path) -> str:
    network, adapter = _adapted(folder)
    save_adapter(adapter, folder.with_name("adapter"), "tiny")
    logits = []
    for using in (adapter, load_adapter(folder.with_name("adapter")), replace(adapter, weights={})):
        network.use(using)
        logits.append(np.array(plain_logits(network, PROMPTS[0], 1)))
    if np.allclose(logits[1], logits[2]):
        raise HoneError("A reloaded adapter changes nothing.")
    return _within(np.abs(logits[0] - logits[1]).max(), 1e-5, "Logits before saving and after reloading")


def same_adapters(first: Path, second: Path) -> str:
    """A GPU may add in any order, so there they need only be close."""
    a, b = (np.concatenate([np.ravel(w) for _, w in sorted(load_adapter(f).weights.items())]) for f in (first, second))
    gap = float(np.linalg.norm(a - b) / np.linalg.norm(a))
    return _within(gap, 0.05 if ON_GPU else 0, "The adapters of a resumed run and an uninterrupted one")

"""Rule 6: every fast path gives the gradient of the plain one."""

from dataclasses import replace

import mlx.core as mx
import numpy as np
import pytest

from engine.config import LoraConfig, RlConfig
from engine.model import attention, head, kernels
from engine.model.draw import Request
from engine.model.learner import Learner
from engine.model.loss import Example
from engine.model.network import Network
from engine.model.plain import plain_logits
from engine.model.sampler import Sampler
from engine.model.tiny import stirred
from engine.model.tree import Tree, fill_trees


def branching(seed=0):
    """A trunk, questions, replies that part, tool results that some share, and two identical episodes."""
    random = np.random.default_rng(seed)

    def words(count):
        return tuple(random.integers(3, 800, count).tolist())

    trunk, examples = words(70), []
    for _ in range(3):
        prompt, calls, result = trunk + words(15), [words(6), words(9)], words(40)
        for call in (calls[0], calls[0], calls[1]):
            ids = prompt + call + result + words(random.integers(1, 30))
            targets = (*range(len(prompt), len(prompt + call)), *range(len(prompt + call + result), len(ids)))
            old = tuple(random.uniform(-9, -5, len(targets)).tolist())
            examples.append(Example(ids, targets, random.uniform(0.01, 0.02), random.normal(), old))
    return [*examples, replace(examples[0], advantage=0.7)]


def flat_gradient(learner, examples):
    *_, (total, values) = learner.gradient(examples)
    return np.array(total), values


def both_ways(network, monkeypatch, lora, rl, batch_tokens, examples):
    start = stirred(network.new_adapter(lora, 0), 1)
    results = []
    for fast in (True, False):
        monkeypatch.setattr(network, "fast", fast)
        learner = Learner(network, start, batch_tokens, rl)
        learner.adapter = stirred(start, 2, 0.02)  # away from the KL reference
        flat_gradient(learner, examples)  # the second time, frozen states come from their cache
        results.append(flat_gradient(learner, examples))
    return results


@pytest.mark.parametrize(("kind", "four_bit"), [("llama", False), ("qwen2", False), ("qwen3", False), ("qwen3", True)])
@pytest.mark.parametrize("rl", [None, RlConfig(kl=0.1, entropy=0.05, temperature=0.7)], ids=["sft", "rl"])
@pytest.mark.parametrize(("layers", "batch_tokens"), [(0, 10_000), (2, 200), (0, 40)])
def test_tree_gradient_equals_plain(load, monkeypatch, kind, four_bit, rl, layers, batch_tokens):
    if four_bit and kernels.ON_GPU:
        pytest.skip("4-bit layers compute in 16 bits on a GPU")
    monkeypatch.setattr(head, "HEAD_LOGITS", 1)  # several chunks
    network = load(kind, four_bit).network
    (fast, fast_values), (plain, plain_values) = both_ways(
        network, monkeypatch, LoraConfig(layers=layers), rl, batch_tokens, branching()
    )
    assert np.linalg.norm(fast - plain) < 1e-4 * np.linalg.norm(plain)
    assert fast_values == pytest.approx(plain_values, rel=1e-3)


@pytest.mark.parametrize(("dtype", "tolerance"), [(mx.float32, 1e-4), (mx.bfloat16, 0.1)])
def test_the_branches_that_a_gpu_takes_agree_too(model_folder, monkeypatch, dtype, tolerance):
    """4-bit weights, 16-bit activations and MLX's own kernels."""
    monkeypatch.setattr(kernels, "CPU_KERNELS", False)
    monkeypatch.setattr("engine.model.network.ON_GPU", True)
    network = Network(model_folder("qwen3"))
    network.model.set_dtype(dtype)
    (fast, _), (plain, _) = both_ways(network, monkeypatch, LoraConfig(layers=2), None, 200, branching()[:3])
    assert np.linalg.norm(fast - plain) < tolerance * np.linalg.norm(plain)

    monkeypatch.setattr("engine.model.lanes.SPAN_COST", 1000)
    requests = [Request(list(range(10, 30 + n)), 4 * n, 0, 5 + 4 * n, np.random.default_rng(n)) for n in range(3)]
    sampler = Sampler(network, None, 9, range(10, 20))
    sampler.step(requests)
    while sampler.active:
        sampler.step()
    for request in requests:
        logits = plain_logits(network, request.ids[:-1], 1)[-len(request.sampled) :]
        expected = np.array(logits - mx.logsumexp(logits, axis=1, keepdims=True))[range(len(logits)), request.sampled]
        assert request.logprobs == pytest.approx(expected, abs=tolerance)


def test_only_sampled_tokens_carry_loss(load):
    """Rule 3, against a formula that shares no code with the trainer."""
    network, example = load().network, branching()[0]
    adapter = stirred(network.new_adapter(LoraConfig(), 0), 1)
    _, values = flat_gradient(Learner(network, adapter, 1000), [example])
    network.use(adapter)
    logits = np.array(plain_logits(network, example.ids, 1), np.float64)
    logprobs = logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
    expected = -example.weight * sum(logprobs[at - 1, example.ids[at]] for at in example.targets)
    assert values["loss"] == pytest.approx(expected, rel=1e-5)


def test_shared_tokens_are_computed_once(load):
    network, examples = load().network, branching()
    distinct = {example.ids[:end] for example in examples for end in range(1, len(example.ids))}
    before = network.passes
    flat_gradient(Learner(network, network.new_adapter(LoraConfig(layers=1), 0), 10_000), examples)
    assert network.passes - before == len(distinct) * (network.depth + 1)


def test_batches_respect_their_budget_and_lose_nothing():
    sequences = [example.ids for example in branching()]
    batches = list(fill_trees(sequences, 220))
    assert sorted(index for batch in batches for index in batch) == list(range(len(sequences)))
    assert len(batches) > 1
    assert all(len(Tree([sequences[i] for i in batch]).keys) <= 1.5 * 220 for batch in batches)


def test_a_long_prompt_is_recomputed_within_its_budget_rather_than_once_for_each_reply(load):
    network, prompt = load().network, tuple(range(3, 803))
    examples = [Example((*prompt, n, 5, 6), (800, 801, 802), 0.1) for n in range(8)]
    costs = []
    for budget in (1000, 200):
        learner, before = Learner(network, network.new_adapter(LoraConfig(), 0), budget), network.passes
        flat_gradient(learner, examples)
        costs.append(network.passes - before)
    assert costs[0] < costs[1] < 1.5 * costs[0]


def test_cpu_exp_has_a_small_relative_error():
    x = np.linspace(-12, 0, 4001, dtype=np.float32)
    assert np.array(kernels.exp_below(mx.array(x), mx.zeros(1))) == pytest.approx(np.exp(x), rel=3e-4)
    far = kernels.exp_below(mx.array([-200.0, attention.HIDDEN]), mx.zeros(1))
    assert np.array(far).tolist() == [0, 0]

import mlx.core as mx
import numpy as np
import pytest

from engine.config import LoraConfig
from engine.episode import Randomness
from engine.errors import Diverged
from engine.model import drafts
from engine.model import sampler as sampler_module
from engine.model.draw import Request, draw
from engine.model.plain import PlainSampler
from engine.model.pool import Pool
from engine.model.sampler import Sampler
from engine.model.tiny import stirred

TRUNK = list(range(10, 50))


def requests(lengths, members, max_tokens=10, temperature=1.0):
    prompts = [TRUNK + np.random.default_rng(n).integers(3, 800, n).tolist() for n in lengths]
    return [
        Request(
            list(prompt),
            lane,
            member,
            max_tokens + lane,
            np.random.default_rng([lane, member]),
            Randomness(temperature),
        )
        for lane, prompt in enumerate(prompts)
        for member in range(members)
    ]


def finish(sampler, arrivals):
    sampler.step(arrivals)
    while sampler.active:
        sampler.step()
    return arrivals


def two_turns(sampler, first):
    finish(sampler, first)
    later = [
        Request([*r.ids, *range(60, 90 + r.member % 2)], r.lane, r.member, 6, r.random, r.randomness) for r in first
    ]
    return first + finish(sampler, later)


@pytest.mark.parametrize("kind", ["llama", "qwen2", "qwen3"])
@pytest.mark.parametrize("temperature", [0.0, 0.1, 1.0])
def test_batched_equals_one_at_a_time(load, monkeypatch, kind, temperature):
    monkeypatch.setattr(sampler_module, "PROMPT_TOKENS", 32)  # prompts are read while others decode
    network, lengths = load(kind).network, [1, 90, 7, 33, 2, 5, 64]
    adapter = stirred(network.new_adapter(LoraConfig(), 0), 1)
    fast = two_turns(Sampler(network, adapter, len(lengths), TRUNK), requests(lengths, 3, 10, temperature))
    plain = two_turns(PlainSampler(network, adapter), requests(lengths, 3, 10, temperature))
    assert [r.sampled for r in fast] == [r.sampled for r in plain]
    assert np.concatenate([r.logprobs for r in fast]) == pytest.approx(
        np.concatenate([r.logprobs for r in plain]), abs=2e-3
    )


def test_a_prompt_may_leave_the_trunk_early_or_end_inside_it(load):
    network = load().network

    def odd():
        return [
            Request(ids, 0, m, 5, np.random.default_rng(m)) for m, ids in enumerate([[*TRUNK[:9], 5], TRUNK[:20], [7]])
        ]

    fast, plain = finish(Sampler(network, None, 1, TRUNK), odd()), finish(PlainSampler(network, None), odd())
    assert [r.sampled for r in fast] == [r.sampled for r in plain]


def test_a_freed_lane_remembers_nothing(load):
    network = load().network
    used = Sampler(network, None, 1, TRUNK)
    finish(used, requests([50], 2))
    used.lanes.slots[0].clear()
    fresh = Sampler(network, None, 1, TRUNK)
    assert finish(used, requests([8], 1))[0].sampled == finish(fresh, requests([8], 1))[0].sampled


def test_identical_episodes_cost_as_much_as_one_and_sampled_ones_differ(load):
    network, costs = load().network, []
    for members in (1, 8):
        before = network.passes
        finish(Sampler(network, None, 1, TRUNK), requests([20], members, temperature=0))
        costs.append(network.passes - before)
    assert costs[0] == costs[1]
    assert len({tuple(r.sampled) for r in finish(Sampler(network, None, 1), requests([20], 8))}) == 8


@pytest.mark.parametrize("temperature", [0.0, 0.05])
def test_guessing_ahead_saves_passes_and_changes_no_token(load, monkeypatch, temperature):
    network, results = load("qwen2").network, []  # a random model with tied embeddings falls into loops
    for longest in (12, 0):
        monkeypatch.setattr(drafts, "MAX_DRAFT", longest)
        sampler, batch = Sampler(network, None, 2, TRUNK), requests([5, 30], 3, 60, temperature)
        sampler.step(batch)
        passes = sum(1 for _ in iter(lambda s=sampler: bool(s.active and s.step()), False))
        results.append((passes, [request.sampled for request in batch]))
    assert results[0][1] == results[1][1]
    assert results[0][0] < results[1][0]


def test_draws_follow_the_softmax():
    probabilities = np.full(300, 1e-9)
    probabilities[[0, 127, 128, 299]] = [0.5, 0.3, 0.15, 0.05]
    logits = mx.array(np.log(probabilities[None]).astype(np.float32)) + 7
    wanted = [(Request([], 0, 0, 4000, np.random.default_rng(0)), 4000)]
    tokens, logprobs = map(np.array, zip(*draw(logits, [0] * 4000, wanted), strict=True))
    assert np.bincount(tokens, minlength=300) / 4000 == pytest.approx(probabilities, abs=0.02)
    assert logprobs == pytest.approx(np.log(probabilities[tokens]), abs=1e-4)


def test_the_stop_token_is_kept():
    request = Request([1], 0, 0, 9, np.random.default_rng(0))
    request.take(7, -0.5, {2, 7})
    assert (request.sampled, request.logprobs, request.finish) == ([7], [-0.5], "stop")


@pytest.mark.parametrize("greedy", [True, False])
def test_logits_that_are_not_numbers_are_reported(greedy):
    request = Request([], 0, 0, 9, np.random.default_rng(0), Randomness(float(not greedy)))
    with pytest.raises(Diverged):
        request.take(*draw(mx.full((1, 300), float("nan")), [0], [(request, 1)])[0], {0})


@pytest.mark.parametrize(
    ("way", "banned", "expected"),
    [
        (Randomness(top_p=0.79), -1, [0.625, 0.375, 0, 0]),
        (Randomness(top_p=0), -1, [1, 0, 0, 0]),
        (Randomness(top_k=3), -1, [0.526, 0.316, 0.158, 0]),
        (Randomness(), 0, [0, 0.6, 0.3, 0.1]),
    ],
)
def test_draws_can_be_narrowed(way, banned, expected):
    wanted = [(Request([], 0, 0, 1, np.random.default_rng(n), way, banned=banned), 1) for n in range(2000)]
    tokens = [token for token, _ in draw(mx.log(mx.array([[0.5, 0.3, 0.15, 0.05]])), [0] * 2000, wanted)]
    assert np.bincount(tokens, minlength=4) / 2000 == pytest.approx(expected, abs=0.03)
    assert len(set(tokens)) == np.count_nonzero(expected)


def test_a_pool_shares_prefixes_between_strangers_and_forgets_without_harm(load):
    network, pool = load().network, Pool(150)
    sampler = Sampler(network, None, pool)

    def strangers(lengths):
        made = requests(lengths, 2)
        for at, request in enumerate(made):
            request.lane, request.member, request.randomness = 0, at, Randomness(at % 3 / 2)
        return made

    costs, sizes = [], []
    for lengths in ([30], [30], [60, 5], [90], [3, 30, 8], [70], [60, 5]):
        before = network.passes
        shared = finish(sampler, strangers(lengths))
        costs.append((network.passes - before) / network.depth)
        sizes.append(len(pool.slots))
        assert [r.sampled for r in shared] == [
            r.sampled for r in finish(PlainSampler(network, None), strangers(lengths))
        ]
    assert costs[1] <= costs[0] - len(TRUNK) - 25
    assert max(sizes) <= pool.size + 20 < 300

import asyncio
from dataclasses import replace

import pytest

from engine.config import ALGORITHMS, RlConfig, make_config
from engine.episode import Episode, Message, Outcome, Score, Task, Turn
from engine.errors import HoneError
from engine.events import Episodes, Measured
from engine.model.adapter import load_adapter
from engine.model.network import Network
from engine.model.tiny import stirred
from engine.paths import adapter_dir
from engine.planning.memory import Plan
from engine.training import rl
from engine.training.advantage import advantages
from engine.training.notices import Notices
from engine.training.rl import examples_of, train_rl
from engine.training.run import Run


def rollout(reward, length=2):
    outcome = None if reward is None else Outcome(False, (Score("r", reward, 1, ""),))
    turn = Turn((5, 6), (7,) * length, (-1.0,) * length, 0, "stop", root=True)
    return Episode(Task("t", "?"), (), "answered", outcome, turns=(turn,))


def test_tied_rewards_give_exactly_zero_advantage():
    """Rule 4."""
    assert advantages([rollout(0.1)] * 7 + [rollout(0.3 - 0.2)], RlConfig()) == [0] * 8


def test_a_failure_is_out_of_the_baseline_and_out_of_the_update():
    """Rule 5."""
    group = [rollout(1), rollout(None), rollout(0)]
    assert advantages(group, RlConfig()) == [1, 0, -1]
    assert len(examples_of([group], RlConfig(), 8)) == 2
    assert advantages([rollout(1), rollout(None)], RlConfig()) == [0, 0]


@pytest.mark.parametrize(
    ("alg", "weights", "advantage"),
    [("grpo", [1 / 4, 1 / 12], 1), ("dapo", [1 / 8, 1 / 8], 1), ("dr-grpo", [1 / 20, 1 / 20], 0.5)],
)
def test_the_algorithms_are_settings_of_one_loss(alg, weights, advantage):
    """Rule 4."""
    assert alg in ALGORITHMS
    examples = examples_of([[rollout(1, 2), rollout(0, 6)]], make_config({"alg": alg}).rl, 10)
    assert [example.weight for example in examples] == pytest.approx(weights)
    assert [example.advantage for example in examples] == [advantage, -advantage]


class LikesE:
    """Two turns; the reward is the share of the replies' letters that are `e`."""

    classes, tools = ("any",), ()

    def opening(self, task):
        return [Message("user", task.question)]

    async def run(self, task, policy):
        messages = self.opening(task)
        for _ in range(2):
            messages += [(await policy.reply(messages, ())).message, Message("user", "Again.")]
        text = "".join(message.content for message in messages[1::2])
        share = text.count("e") / max(len(text), 1)
        return Episode(task, tuple(messages), "answered", Outcome(True, (Score("e", share, 1, ""),), "any"))


def practise(model, folder, env=None, **options):
    settings = {"rl.steps": 10, "rl.tasks_per_step": 4, "rl.group_size": 8, "episode.max_new_tokens": 4, "rl.checks": 1}
    config = make_config(settings | {f"rl.{name}": value for name, value in options.items()} | {"lora.layers": 2})
    tasks, events = [Task(str(n), f"Question {n}", "any") for n in range(4)], []
    run = Run(
        config, env or LikesE(), tasks, tasks[:1], model, Plan(300, 2, 3, 0), folder, events.append, lambda *_: None
    )
    start = stirred(model.network.new_adapter(config.lora, 0), 3)
    asyncio.run(train_rl(run, start, 0.0))
    return [e.values for e in events if isinstance(e, Measured) and "reward" in e.values], events


def test_what_is_rewarded_becomes_likelier(load, tmp_path):
    steps, _ = practise(load(), tmp_path, learning_rate=1e-2, steps=14)
    assert steps[-1]["reward"] > 1.5 * steps[0]["reward"]
    assert load_adapter(adapter_dir(tmp_path, "rl")).layers == 2


@pytest.mark.parametrize("kind", ["llama", "qwen3", "sliding"])
def test_before_an_update_the_ratio_is_one_and_kl_starts_from_the_sft_adapter(load, tmp_path, kind):
    """Rules 3 and 4. The temperature is not 1, and the starting adapter is far from the base model."""
    steps, events = practise(load(kind), tmp_path, steps=3, temperature=0.7, learning_rate=3e-3)
    assert all(step["ratio_gap"] < 1e-4 for step in steps)
    assert steps[0]["kl"] < 1e-7 < 1e-4 < steps[-1]["kl"]
    rollouts = [e for e in events if isinstance(e, Episodes) and e.split == "train"]
    assert [{turn.version for episode in e.episodes for turn in episode.turns} for e in rollouts] == [{0}, {1}, {2}]


def test_dapo_refills_tied_groups_up_to_its_cap_and_charges_for_long_replies(load, tmp_path, monkeypatch):
    def rollouts():
        _, events = practise(load(), tmp_path / str(len(list(tmp_path.iterdir()))), steps=1, refills=2, overlong=0.5)
        return next(event.episodes for event in events if isinstance(event, Episodes))

    assert len(rollouts()) == 4 * 8
    monkeypatch.setattr("engine.training.advantage.TIE", 9)  # every group is tied
    tied = rollouts()
    assert len(tied) == 3 * 4 * 8
    assert (tied[0].outcome.scores[-1].name, tied[0].outcome.scores[-1].value) == ("overlong", -1)
    assert rl.with_length_penalty(rollout(1, 5), RlConfig(overlong=0.5), 10).outcome.reward == 1


def test_later_updates_of_a_step_are_clipped(load, tmp_path):
    steps, _ = practise(load(), tmp_path, steps=1, updates=4, learning_rate=3e-2)
    assert steps[0]["clipped"] > 0
    assert steps[0]["ratio_gap"] < 1e-4


def test_a_full_context_ends_the_episode_instead_of_overrunning(load, tmp_path):
    _, events = practise(replace(load(), context=22), tmp_path, steps=1)
    turns = [episode.turns for e in events if isinstance(e, Episodes) for episode in e.episodes]
    assert all(own[-1].finish == "length" and not own[-1].sampled for own in turns)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({}, None),
        ({"answered_no": 0.95}, "collapsing onto one answer"),
        ({"no_signal": 1, "all_wrong": 1}, "needs more demonstrations"),
        ({"no_signal": 1}, "already solves"),
        ({"failures": 2}, "could not be graded"),
        ({"held_out": 0.5}, "held-out score fell from 70% to 50%"),
    ],
)
def test_notices_name_each_trouble_once(changes, words):
    calm = {"failures": 0, "no_signal": 0.3, "all_wrong": 0.1, "answered_no": 0.3}
    steps = [{**calm, "reward": n / 10, **{k: v for k, v in changes.items() if k != "held_out"}} for n in range(6)]
    notices = Notices()
    seen = [{"held_out": 0.7}, *steps, {"held_out": changes.get("held_out", 0.8)}]
    said = [notice.text for values in seen for notice in notices.see(Measured("rl", 1, values))]
    assert [words in text for text in said] == ([True] if words else [])


class NeverRight(LikesE):
    async def run(self, task, policy):
        episode = await super().run(task, policy)
        return replace(episode, outcome=replace(episode.outcome, success=False))


@pytest.mark.parametrize("kind", ["llama", "sliding"])
def test_a_group_with_no_success_forks_at_the_doubts_of_its_best_attempt(load, tmp_path, kind):
    steps, events = practise(load(kind), tmp_path, NeverRight(), steps=1, tasks_per_step=1, forks=3, temperature=0.1)
    *sampled, first, second, third = next(event.episodes for event in events if isinstance(event, Episodes))
    best = max(sampled, key=lambda episode: episode.outcome.reward).turns
    doubts = sorted(range(4), key=best[1].logprobs.__getitem__)
    assert len(sampled) == 8
    for fork, at in zip((first, second, third), doubts, strict=False):
        assert (fork.turns[0], fork.turns[1].sampled[:at]) == (best[0], best[1].sampled[:at])
        assert fork.turns[1].sampled[at] != best[1].sampled[at]
    assert steps[0]["ratio_gap"] < 1e-3  # a forced token keeps the policy's own log-probability


@pytest.mark.parametrize("failing_call", [3, -1])
def test_a_step_that_runs_out_of_memory_is_retried_smaller(load, tmp_path, monkeypatch, failing_call):
    """Once while sampling, and once in the update."""
    model, blocks, calls = load(), Network.blocks, []

    def counted(*given):
        calls.append(None)
        if len(calls) == fail_at:
            raise RuntimeError("[METAL] Command buffer execution failed: Insufficient Memory (00000008)")
        return blocks(*given)

    monkeypatch.setattr(Network, "blocks", counted)
    monkeypatch.setattr(model.network, "room", 1.0)
    monkeypatch.setattr(Run, "evaluate", lambda *_: asyncio.sleep(0, [rollout(1)]))
    fail_at = 0
    [whole], _ = practise(model, tmp_path / "a", steps=1)
    fail_at = failing_call % (len(calls) + 1)
    calls.clear()
    [retried], _ = practise(model, tmp_path / "b", steps=1)
    assert model.network.room == 0.5
    assert (retried["reward"], retried["grad_norm"]) == pytest.approx((whole["reward"], whole["grad_norm"]), rel=1e-3)


def test_memory_that_never_suffices_is_one_message(load, tmp_path, monkeypatch):
    def fail(*_):
        raise RuntimeError("[metal::malloc] Resource limit (499000) exceeded.")

    monkeypatch.setattr(Network, "blocks", fail)
    monkeypatch.setattr(load().network, "room", 1.0)
    with pytest.raises(HoneError, match="Out of memory"):
        practise(load(), tmp_path, steps=1)

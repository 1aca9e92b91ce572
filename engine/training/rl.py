"""RL: try each task several times, and move towards the attempts that beat their own group."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from statistics import fmean

from engine.chat.transcript import sequences
from engine.config import RlConfig
from engine.episode import Episode, Score
from engine.events import Episodes, Measured
from engine.model.adapter import Adapter
from engine.model.learner import Learner
from engine.model.loss import Example
from engine.order import balanced
from engine.training.advantage import advantages
from engine.training.fit import Course, Position, fit, pace, spaced, update
from engine.training.rollouts import Group, Sampling
from engine.training.run import Run
from engine.training.scoreboard import answer_shares, graded

OVERLONG_WEIGHT = 0.2


def examples_of(groups: Sequence[Group], config: RlConfig, max_new_tokens: int) -> list[Example]:
    """GRPO, DAPO and Dr. GRPO differ here only in what a token's loss is divided by."""
    played = [(e, a) for group in groups for e, a in zip(group, advantages(group, config), strict=True) if e.outcome]
    lengths = [sum(len(turn.sampled) for turn in episode.turns) for episode, _ in played]
    examples = []
    for (episode, advantage), length in zip(played, lengths, strict=True):
        divisor = {"episode": length, "token": fmean(lengths), "constant": max_new_tokens}[config.average]
        for ids, sampled, logprobs in sequences(episode.turns):
            examples.append(Example(ids, sampled, 1 / (len(played) * divisor), advantage, logprobs))
    return examples


def summary(groups: Sequence[Group], classes: Sequence[str]) -> dict[str, float]:
    episodes = [episode for group in groups for episode in group]
    outcomes = [episode.outcome for episode in graded(episodes) if episode.outcome]
    parts: dict[str, float] = defaultdict(float)
    for score in (score for outcome in outcomes for score in outcome.scores):
        parts[f"reward_{score.name}"] += score.value * score.weight / len(outcomes)
    return {
        "reward": sum(parts.values()),
        **parts,
        "success": fmean(outcome.success for outcome in outcomes),
        "all_wrong": fmean(not any(episode.success for episode in group) for group in groups),
        "failures": len(episodes) - len(outcomes),
        "length": fmean(sum(len(turn.sampled) for turn in episode.turns) for episode in episodes),
        "tokens": sum(len(turn.added) + len(turn.sampled) for episode in episodes for turn in episode.turns),
        **answer_shares(episodes, classes),
    }


def with_length_penalty(episode: Episode, config: RlConfig, max_new_tokens: int) -> Episode:
    """DAPO's overlong shaping: a cost that grows over the last part of a reply's allowance."""
    over = max((len(turn.sampled) for turn in episode.turns), default=0) / max_new_tokens - (1 - config.overlong)
    if not episode.outcome or not config.overlong or over <= 0:
        return episode
    score = Score("overlong", -over / config.overlong, OVERLONG_WEIGHT, "A reply came close to its token limit.")
    return replace(episode, outcome=replace(episode.outcome, scores=(*episode.outcome.scores, score)))


async def sample_groups(run: Run, learner: Learner, step: int) -> list[Group]:
    """With refills, tied groups are replaced by new tasks: DAPO's dynamic sampling."""
    config, limit = run.config.rl, run.config.episode.max_new_tokens
    tasks = islice(
        balanced(run.train, run.config.seed), (step - 1) * config.tasks_per_step * (1 + config.refills), None
    )
    groups: list[Group] = []
    learner.forget_frozen()
    for attempt in range(1 + config.refills):
        if wanted := config.tasks_per_step - sum(any(advantages(group, config)) for group in groups):
            seed = (run.config.seed, step, attempt)
            sampling = Sampling(
                limit, run.plan.group_lanes, config.temperature, config.group_size, seed, step - 1, config.forks
            )
            played = await run.play(learner.adapter, list(islice(tasks, wanted)), sampling, learner.frozen)
            groups += [[with_length_penalty(episode, config, limit) for episode in group] for group in played]
    return groups


async def rl_step(run: Run, learner: Learner, step: int) -> dict[str, float]:
    config = run.config.rl
    groups = await sample_groups(run, learner, step)
    scored = [advantages(group, config) for group in groups]
    run.emit(Episodes("rl", "train", step, tuple(chain(*groups)), tuple(chain(*scored))))

    # A group whose attempts all scored the same teaches nothing, so it is not paid for.
    teaching = [group for group, own in zip(groups, scored, strict=True) if any(own)]
    values = {**summary(groups, run.env.classes), "no_signal": 1 - len(teaching) / len(groups)}
    updates = []
    for at in range(min(config.updates, len(teaching))):
        examples = examples_of(teaching[at :: config.updates], config, run.config.episode.max_new_tokens)
        updates.append(await update(run, learner, examples, config.learning_rate * pace(step, config.steps)))
    if updates:
        values |= {name: fmean(one[name] for one in updates) for name in updates[0]}
        values["ratio_gap"] = updates[0]["ratio_gap"]  # only the first update sees the policy that sampled
    return values


async def train_rl(run: Run, adapter: Adapter, start: float) -> Position:
    """`start` is the adapter's held-out score, against which a collapse is judged."""
    config = run.config.rl
    learner = await run.model.call(Learner, run.model.network, adapter, run.plan.batch_tokens, config)
    if start:
        run.emit(Measured("rl", 0, {"held_out": start}))
    checks = spaced(config.checks, 0, config.steps)
    return await fit(run, learner, Course("rl", config.steps, checks, partial(rl_step, run, learner), start))

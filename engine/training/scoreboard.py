"""What a set of episodes comes to."""

from collections.abc import Sequence
from operator import eq
from statistics import fmean

from engine.episode import Episode
from engine.errors import HoneError
from engine.report import StageScore
from engine.training.stats import bound, macro_mean


def graded(episodes: Sequence[Episode]) -> list[Episode]:
    """Failures are Hone's, so they count neither for the model nor against it."""
    kept = [episode for episode in episodes if episode.outcome]
    if not kept:
        raise HoneError(f"Every episode failed. {episodes[0].failure}")
    return kept


def answer_shares(episodes: Sequence[Episode], classes: Sequence[str]) -> dict[str, float]:
    answers = [episode.outcome.answer for episode in episodes if episode.outcome]
    return {f"answered_{name}": answers.count(name) / len(answers) for name in classes}


def macro_f1(answers: Sequence[str], labels: Sequence[str]) -> float:
    """An invalid reply is a miss for its class, and a false alarm for none."""
    right = [label for answer, label in zip(answers, labels, strict=True) if answer == label]
    return fmean(2 * right.count(name) / (answers.count(name) + labels.count(name)) for name in sorted(set(labels)))


def stage_score(episodes: Sequence[Episode], classes: Sequence[str]) -> StageScore:
    kept = graded(episodes)
    outcomes = [episode.outcome for episode in kept if episode.outcome]
    labels, wins = [episode.task.kind for episode in kept], [episode.success for episode in kept]
    quotes = [outcome.citation.exact for outcome in outcomes if outcome.citation]
    answers = [outcome.answer for outcome in outcomes]
    must_cite = any(score.name == "grounded" for score in outcomes[0].scores)
    kinds = classes or sorted(set(labels))
    metrics = {
        **({"exact_quotes": fmean(quotes)} if quotes else {}),
        **({"unsupported": fmean(outcome.unsupported for outcome in outcomes)} if must_cite else {}),
        **({"accuracy": fmean(map(eq, answers, labels)), "macro_f1": macro_f1(answers, labels)} if classes else {}),
        "invalid": fmean(outcome.invalid for outcome in outcomes),
        **answer_shares(kept, classes),
        **{f"recall_{c}": fmean(e.success for e in kept if e.task.kind == c) for c in kinds if c and c in labels},
        "reward": fmean(outcome.reward for outcome in outcomes),
        "failures": len(episodes) - len(kept),
    }
    interval = (bound(wins, labels, 0, 0.025), bound(wins, labels, 1, 0.975))
    return StageScore(n=len(kept), success=macro_mean(wins, labels), interval=interval, metrics=metrics)

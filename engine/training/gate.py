"""The release gate: a stage replaces the one before it only on evidence."""

from collections.abc import Mapping, Sequence

from engine.episode import Episode, Stage
from engine.report import Comparison, Gate
from engine.training.stats import bound, macro_mean

NAMES: dict[Stage, str] = {"base": "the base model", "sft": "SFT", "rl": "RL"}


def compare(
    stage: Stage,
    new: Sequence[Episode],
    over: Stage,
    old: Sequence[Episode],
    names: Mapping[Stage, str] = NAMES,
    what: str = "probe tasks",
) -> Comparison:
    before = {episode.task.id: episode.outcome for episode in old}
    pairs = [(e.task.kind, was, e.outcome) for e in new if e.outcome and (was := before.get(e.task.id))]
    labels = [label for label, _, _ in pairs]
    gains = [now.success - was.success for _, was, now in pairs]
    worse = [now.bad - was.bad for _, was, now in pairs]
    gain, at_least, rise = macro_mean(gains, labels), bound(gains, labels, -1, 0.05), macro_mean(worse, labels)
    fixed, broke = gains.count(1), gains.count(-1)
    sloppier = bound(worse, labels, -1, 0.05) > 0

    name, other = names[stage], names[over]
    tally = f"it fixed {fixed} of {len(pairs)} {what} and broke {broke}"
    if gain < 0:
        reason = f"{name} scored {-100 * gain:.1f} points below {other} ({tally})"
    elif gain == 0:
        reason = f"{name} scored the same as {other} ({tally})"
    elif at_least <= 0:
        reason = f"{name} scored {100 * gain:.1f} points above {other}, which could be chance ({tally})"
    elif sloppier:
        reason = (
            f"{name} scored {100 * gain:.1f} points above {other}, "
            f"but its invalid or unsupported replies rose by {100 * rise:.1f} points"
        )
    else:
        reason = (
            f"{name} beat {other} by {100 * gain:.1f} points, "
            f"and by at least {100 * at_least:.1f} with 95% confidence ({tally})"
        )
    return Comparison(
        stage=stage,
        over=over,
        gain=gain,
        gain_at_least=at_least,
        fixed=fixed,
        broke=broke,
        bad_rise=rise,
        passed=gain > 0 and at_least > 0 and not sloppier,
        reason=reason,
    )


def _guessing(episodes: Sequence[Episode]) -> str:
    """Beating a base model that never gets the form right takes no more than learning the form."""
    kept = [episode for episode in episodes if episode.outcome]
    labels = [episode.task.kind for episode in kept]
    if (count := len(set(labels))) == 1 or bound([episode.success for episode in kept], labels, 0, 0.05) > 1 / count:
        return ""
    return f"It is not clearly better than always giving one answer, which could score {1 / count:.0%}."


def decide(probes: Mapping[Stage, Sequence[Episode]], remark: str = "", further: bool = False, uses: int = 1) -> Gate:
    """`probes` holds each stage's probe episodes, base first. `remark` is anything else the user should know.

    In a `further` round, base is the adapter that the round started from.
    """
    names: dict[Stage, str] = {**NAMES, "base": "the model it started from"} if further else NAMES
    standing: Stage = "base"
    comparisons = []
    for stage in list(probes)[1:]:
        comparisons.append(compare(stage, probes[stage], standing, probes[standing], names))
        if comparisons[-1].passed:
            standing = stage
    released = None if standing == "base" else standing
    why = [comparison.reason for comparison in comparisons] or ["nothing was trained"]
    if len(comparisons) > 1 and comparisons[0].passed:  # the last comparison is the news
        why[0] = f"SFT beat {names['base']} by {100 * comparisons[0].gain:.1f} points"
    nothing = "This round is rolled back" if further else "Nothing is released"
    verdict = f"{NAMES[released]} is released" if released else nothing
    reused = f"This probe has now judged {uses} rounds, each another chance of a lucky pass." * (uses > 1)
    reason = " ".join(
        filter(None, [f"{verdict}: {'; '.join(why)}.", _guessing(probes[standing]) if released else "", remark, reused])
    )
    return Gate(released=released, reason=reason, comparisons=comparisons, probe_uses=uses)

"""Rule 10."""

import math

import numpy as np
import pytest

from engine.episode import Episode, Outcome, Task
from engine.training.gate import compare, decide
from engine.training.scoreboard import stage_score
from engine.training.stats import bound


def probe(results, labels=None):
    """1 is a success, 0 a wrong answer, x an invalid reply, and ! a broken grader."""
    labels = labels or "a" * len(results)
    outcomes = {"1": Outcome(True, (), "a"), "0": Outcome(False, (), "b"), "x": Outcome(False, ()), "!": None}
    pairs = enumerate(zip(results, labels, strict=True))
    return [Episode(Task(str(n), "?", label), (), "answered", outcomes[result]) for n, (result, label) in pairs]


def flips(fixed, broke, n=96):
    same = "1" * (n - fixed - broke)
    return compare("rl", probe("1" * fixed + "0" * broke + same), "sft", probe("0" * fixed + "1" * broke + same))


def test_a_release_that_has_only_learned_the_form_says_so():
    base, labels = probe("x" * 60, "ab" * 30), "ab" * 30
    reasons = [decide({"base": base, "sft": probe(results, labels)}).reason for results in ("10" * 30, "1110" * 15)]
    assert ["always giving one answer, which could score 50%" in reason for reason in reasons] == [True, False]


def test_two_questions_in_sixty_are_noise():
    gate = decide({"base": probe("x" * 60), "sft": probe("1" * 38 + "0" * 22), "rl": probe("1" * 40 + "0" * 20)})
    assert gate.released == "sft"
    assert gate.reason == (
        "SFT is released: SFT beat the base model by 63.3 points; RL scored 3.3 points above SFT, which could be "
        "chance (it fixed 2 of 60 probe tasks and broke 0)."
    )


@pytest.mark.parametrize("broke", [0, 1, 3, 10])
def test_the_gate_agrees_with_the_exact_sign_test(broke):
    for fixed in range(1, 25):
        chance = sum(math.comb(fixed + broke, k) for k in range(broke + 1)) / 2 ** (fixed + broke)
        if abs(chance - 0.05) > 0.003:
            assert flips(fixed, broke).passed == (chance < 0.05), (fixed, broke)


def test_equally_good_stages_rarely_pass():
    random, labels = np.random.default_rng(0), "a" * 60 + "b" * 25 + "c" * 11
    stages = ["".join(random.choice(["1", "0"], 96, p=[0.8, 0.2])) for _ in range(201)]
    passed = [
        compare("rl", probe(new, labels), "sft", probe(stages[n], labels)).passed for n, new in enumerate(stages[1:])
    ]
    assert sum(passed) <= 0.05 * len(passed)


def test_a_gain_does_not_excuse_more_bad_replies():
    gate = decide({"base": probe("x" * 90), "sft": probe("1" * 50 + "0" * 40), "rl": probe("1" * 70 + "x" * 20)})
    assert gate.released == "sft"
    assert "invalid or unsupported replies rose by 22.2 points" in gate.reason


def test_rl_is_judged_against_whichever_stage_stands():
    nothing, good = probe("0" * 30), probe("1" * 30)
    assert decide({"base": nothing, "sft": nothing, "rl": nothing}).released is None
    gate = decide({"base": nothing, "sft": nothing, "rl": good})
    assert (gate.released, gate.comparisons[-1].over) == ("rl", "base")


def test_a_task_that_failed_on_either_side_is_left_out():
    result = compare("rl", probe("1!10"), "sft", probe("!101"))
    assert (result.fixed, result.broke, result.gain) == (1, 1, 0)


def test_success_is_a_mean_over_classes_with_a_clopper_pearson_interval():
    assert stage_score(probe("11111111" + "00", "a" * 8 + "bb"), "ab").success == 0.5
    assert stage_score(probe("1" * 7 + "0" * 13), "a").interval == pytest.approx((0.1539, 0.5922), abs=0.003)
    assert bound([0] * 96, "a" * 96, 0, 0.025) == 0

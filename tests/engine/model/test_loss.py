"""Rule 4: the one RL loss, against its formula written out."""

import math

import mlx.core as mx
import pytest

from engine.config import RlConfig
from engine.model.loss import Targets, token_losses


def loss_and_slope(logprob, old, advantage, config, reference=None, entropy=0.0):
    targets = Targets(mx.ones(1), mx.array([advantage]), mx.array([old]), reference and mx.array([reference]))
    loss, slope = mx.value_and_grad(lambda p: token_losses(p, mx.array([entropy]), targets, config)[0])(
        mx.array([logprob])
    )
    return float(loss), float(slope[0])


@pytest.mark.parametrize(
    ("ratio", "advantage", "clip_high", "loss", "slope"),
    [
        (1.0, 2.0, 0.2, -2.0, -2.0),
        (1.25, 1.0, 0.2, -1.2, 0.0),  # raised far enough
        (1.25, 1.0, 0.28, -1.25, -1.25),  # DAPO allows more
        (0.5, -1.0, 0.2, 0.8, 0.0),  # lowered far enough
        (1.5, -1.0, 0.2, 1.5, 1.5),  # moved the wrong way, which is never clipped
    ],
)
def test_clipping(ratio, advantage, clip_high, loss, slope):
    config = RlConfig(clip_high=clip_high, entropy=0)
    assert loss_and_slope(-2 + math.log(ratio), -2.0, advantage, config) == pytest.approx((loss, slope), abs=1e-5)


def test_kl_pulls_towards_the_reference_and_entropy_is_a_bonus():
    loss, slope = loss_and_slope(-2.0, -2.0, 0.0, RlConfig(kl=0.5, entropy=0.1), reference=-1.0, entropy=3.0)
    assert loss == pytest.approx(0.5 * (math.e - 2) - 0.3, abs=1e-5)
    assert slope == pytest.approx(0.5 * (1 - math.e), abs=1e-5)

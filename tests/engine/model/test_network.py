import mlx.core as mx
import mlx.nn as nn
import numpy as np
import pytest
from mlx.utils import tree_flatten
from mlx_lm import load as mlx_lm_load

from engine.config import LoraConfig
from engine.errors import InputError
from engine.model.adapter import load_adapter, save_adapter
from engine.model.learner import Learner
from engine.model.loss import Example
from engine.model.plain import plain_logits
from engine.model.tiny import stirred

IDS = tuple(range(20, 40))


def test_the_path_is_chosen_by_architecture(load):
    assert [load(kind).network.fast for kind in ("llama", "qwen3", "sliding")] == [True, True, False]


def test_an_adapter_can_target_modules_and_the_last_blocks(load):
    adapter = load().network.new_adapter(LoraConfig(layers=1, modules=["q_proj", "mlp.up_proj"], rank=4), 0)
    assert {name: weight.shape for name, weight in adapter.weights.items()} == {
        "model.layers.2.mlp.up_proj.lora_a": (64, 4),
        "model.layers.2.mlp.up_proj.lora_b": (4, 128),
        "model.layers.2.self_attn.q_proj.lora_a": (64, 4),
        "model.layers.2.self_attn.q_proj.lora_b": (4, 64),
    }
    with pytest.raises(InputError, match=r"names query.*self_attn\.q_proj"):
        load().network.new_adapter(LoraConfig(modules=["query"]), 0)


@pytest.mark.parametrize("kind", ["qwen3", "llama"])
def test_qlora_learns_while_the_four_bit_weights_stay_as_they_were(load, kind):
    network = load(kind, four_bit=True).network
    assert isinstance(network.model.layers[0].mlp.up_proj.linear, nn.QuantizedLinear)
    before = {name: np.array(w.astype(mx.float32)) for name, w in tree_flatten(network.model.parameters())}
    learner, losses = Learner(network, network.new_adapter(LoraConfig(), 0), 100), []
    for _ in range(8):
        *_, (gradient, values) = learner.gradient([Example(IDS, (17, 18, 19), 1 / 3)])
        learner.apply(gradient, 5e-3)
        losses.append(values["loss"])
    assert losses[-1] < 0.8 * losses[0]
    assert all(
        (np.array(w.astype(mx.float32)) == before[name]).all() for name, w in tree_flatten(network.model.parameters())
    )


def test_the_first_update_is_no_larger_than_the_learning_rate(load):
    network = load().network
    learner = Learner(network, network.new_adapter(LoraConfig(), 0), 100)
    *_, (gradient, _) = learner.gradient([Example(IDS, (19,), 1.0)])
    learner.apply(gradient, 1e-3)
    moved = max(float(mx.abs(w).max()) for name, w in learner.adapter.weights.items() if name.endswith("lora_b"))
    assert moved == pytest.approx(1e-3, rel=0.01)


def test_a_saved_adapter_gives_the_same_logits_here_and_in_mlx_lm(load, model_folder, tmp_path):
    network = load().network
    adapter = stirred(network.new_adapter(LoraConfig(layers=2, modules=["v_proj", "down_proj"]), 0), 1)
    save_adapter(adapter, tmp_path, "")
    logits = []
    for using in (None, adapter, load_adapter(tmp_path)):
        network.use(using)
        logits.append(np.array(plain_logits(network, IDS, 1)))
    theirs, _ = mlx_lm_load(str(model_folder()), adapter_path=str(tmp_path))
    assert np.abs(logits[0] - logits[1]).max() > 0.1
    assert (logits[1] == logits[2]).all()
    assert np.array(theirs(mx.array([IDS]))[0]) == pytest.approx(logits[1], abs=1e-4)

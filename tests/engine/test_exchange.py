import json

import mlx.core as mx
import numpy as np
import pytest
from mlx_lm import load as mlx_lm_load
from safetensors.numpy import load_file, save_file

from engine.candidate import resolve
from engine.config import LoraConfig
from engine.errors import HoneError, InputError
from engine.exchange.export import export
from engine.exchange.published import add
from engine.hub.catalogue import remove_model
from engine.model import formats
from engine.model.adapter import load_adapter
from engine.model.plain import plain_logits

IDS = list(range(20, 60))


@pytest.fixture
def do(studio):
    return lambda work, *given: studio.runtime.submit(work(studio, *given)).result()


@pytest.mark.parametrize(("kind", "weights"), [("llama", "auto"), ("llama", "4bit"), ("qwen3", "auto")])
def test_mlx_lm_gives_the_same_logits_from_an_export(train, do, load, store, model_folder, tmp_path, kind, weights):
    report = train(model=str(model_folder(kind)), weights=weights, sft__epochs=2, rl__enabled=False, lora__layers=2)
    name, network = f"{report.id}:sft", load(kind, weights == "4bit").network
    logits = []
    for adapter in (None, load_adapter(resolve(store, name).adapter)):
        network.use(adapter)
        logits.append(np.array(plain_logits(network, IDS, 1)))
    learnt = np.abs(logits[1] - logits[0]).max()

    for form in ("merged", "mlx")[: 1 if weights == "4bit" else 2]:
        out = do(export, name, form, tmp_path / "out ü" / form).folder
        theirs, _ = (
            mlx_lm_load(str(out)) if form == "merged" else mlx_lm_load(str(model_folder(kind)), adapter_path=str(out))
        )
        theirs.set_dtype(mx.float32)
        assert np.abs(np.array(theirs(mx.array([IDS]))[0]) - logits[1]).max() < 0.02 * learnt
        card = (out / "README.md").read_text(encoding="utf-8")
        assert all(words in card for words in ("Grounded accuracy", "First call search_handbook", '"query"'))
        assert str(model_folder(kind)) not in card
    merged = tmp_path / "out ü" / "merged"
    assert "quantization" not in (merged / "config.json").read_text(encoding="utf-8")
    assert "First call search_handbook" in (merged / "Modelfile").read_text(encoding="utf-8")


def test_an_export_that_differs_is_not_kept_and_nothing_is_overwritten(train, do, tmp_path, monkeypatch):
    name, out, save = f"{train(rl__enabled=False).id}:sft", tmp_path / "exports" / "one", formats.save_merged
    monkeypatch.setattr(formats, "save_merged", lambda _, *rest: save(None, *rest))
    with pytest.raises(HoneError, match="was not kept"):
        do(export, name, "merged", out)
    assert list(out.parent.iterdir()) == []
    do(export, name, "mlx", out)
    with pytest.raises(InputError, match="already holds"):
        do(export, name, "peft", out)
    with pytest.raises(InputError, match="no adapter"):
        do(export, name.replace("sft", "base"), "peft", tmp_path / "other")


@pytest.mark.parametrize("form", ["mlx", "peft"])
def test_a_published_adapter_is_listed_and_trained_further(train, do, studio, store, tmp_path, form):
    first = train(rl__enabled=False, lora__rank=4, lora__layers=2, lora__modules=["v_proj", "down_proj"])
    assert do(add, str(do(export, f"{first.id}:sft", form, tmp_path / "theirs").folder)) == "theirs"
    assert [entry.base for entry in studio.runtime.submit(studio.models()).result() if entry.base] == [first.model]
    further = train(model="theirs", sft__epochs=1, rl__steps=1)
    assert further.scoreboard["base"] == first.scoreboard["sft"]
    assert (further.status, store.config(further.id).lora.rank) == ("finished", 4)
    remove_model("theirs")
    assert resolve(store, f"{further.id}:base").adapter.exists()


@pytest.mark.parametrize(
    ("changes", "tensor", "message"),
    [
        ({"use_dora": True}, None, "uses use_dora"),
        ({"peft_type": "IA3"}, None, "uses IA3"),
        ({"base_model_name_or_path": None}, None, "does not say which model"),
        ({"lora_alpha": None}, None, "lora_alpha: input should be"),
        ({"r": 8}, None, "says rank 8, but its matrices have rank 16"),
        ({}, "base_model.model.lm_head.weight", "changes lm_head"),
        ({}, "base_model.model.model.layers.2.mlp.up_proj.lora_B.weight", "does not fit"),
    ],
)
def test_an_adapter_that_would_mean_something_else_is_refused(
    do, load, model_folder, tmp_path, changes, tensor, message
):
    formats.save_peft(load().network.new_adapter(LoraConfig(), 0), tmp_path, str(model_folder()), "")
    config, weights = tmp_path / "adapter_config.json", tmp_path / "adapter_model.safetensors"
    config.write_text(json.dumps(json.loads(config.read_bytes()) | changes), encoding="utf-8-sig")
    save_file(load_file(weights) | ({tensor: np.zeros((3, 16), np.float32)} if tensor else {}), weights)
    with pytest.raises(InputError, match=message):
        do(add, str(tmp_path))

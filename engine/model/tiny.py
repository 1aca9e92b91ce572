"""Tiny random models, saved as real ones are, for the self-check and the tests."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import mlx.core as mx
import mlx.nn as nn
from mlx.utils import tree_flatten
from mlx_lm.utils import _get_classes
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers, trainers

from engine.model.adapter import Adapter
from engine.paths import bundled

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)

SIZES = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "rms_norm_eps": 1e-5,
    "rope_theta": 10000.0,
    "max_position_embeddings": 4096,
}
LLAMA = {"model_type": "llama", "tie_word_embeddings": False}
QWEN3 = {"model_type": "qwen3", "tie_word_embeddings": True, "quantization": {"bits": 4, "group_size": 64}}


def make_model(folder: Path, kind: Mapping[str, Any], template: str = CHATML, tags: Sequence[str] = ()) -> Path:
    """`kind` is its part of config.json. `tags` are single tokens that are not marked special."""
    folder.mkdir(parents=True)
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    text = [path.read_text(encoding="utf-8") for path in sorted((bundled("datasets") / "handbook").glob("*.json*"))]
    text += ['CALL search_handbook {"query": "a"}\nSource: H\nQuote: a\nAnswer: insufficient\nassistant\nuser\n'] * 200
    special, alphabet = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"], pre_tokenizers.ByteLevel.alphabet()
    tokenizer.train_from_iterator(
        text,
        trainers.BpeTrainer(vocab_size=900, special_tokens=special, initial_alphabet=alphabet, show_progress=False),
    )
    tokenizer.add_tokens([AddedToken(tag, normalized=False) for tag in tags])
    tokenizer.save(str(folder / "tokenizer.json"))

    config: dict[str, Any] = {**SIZES, **kind, "vocab_size": tokenizer.get_vocab_size(), "eos_token_id": [2, 0]}
    about = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<|im_end|>", "chat_template": template}
    for name, content in (("config", config), ("tokenizer_config", about)):
        (folder / f"{name}.json").write_text(json.dumps(content), encoding="utf-8")

    mx.random.seed(0)
    model_class, args_class = _get_classes(config)
    model = model_class(args_class.from_dict(config))
    if "lm_head" in model:  # a head that is this sure of itself lets an adapter learn in a few steps
        model.lm_head.weight *= 4
    if "quantization" in config:
        model.set_dtype(mx.bfloat16)
        nn.quantize(model, **config["quantization"])
    mx.save_safetensors(str(folder / "model.safetensors"), dict(tree_flatten(model.parameters())))
    return folder


def stirred(adapter: Adapter, seed: int, size: float = 0.05) -> Adapter:
    """A new adapter's B matrices are zero, which would hide half of any gradient."""
    keys = mx.random.split(mx.random.key(seed), len(adapter.weights))
    noise = {
        name: size * mx.random.normal(w.shape, key=k)
        for k, (name, w) in zip(keys, adapter.weights.items(), strict=True)
    }
    return replace(adapter, weights={name: w + noise[name] for name, w in adapter.weights.items()})

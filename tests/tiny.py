"""Tiny random models, saved as real ones are, and a tiny pack."""

import json
from dataclasses import replace

import engine.model  # noqa: F401  (before MLX)

# isort: split
import mlx.core as mx
import mlx.nn as nn
from mlx.utils import tree_flatten
from mlx_lm.utils import _get_classes
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers, trainers

from engine.packs.folder import read_pack, write_pack
from engine.paths import bundled

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)

# Behaves as Qwen3's does: only the last reply keeps its think block, so no turn is a prefix of the next; tool results
# share one user turn; and a newline that the model never samples follows each end token.
REWRITING = r"""
{%- if tools %}{{ '<|im_start|>system\nTools, to be used in <tool_call></tool_call>:\n' }}{{ tools | tojson }}
  {{- '<|im_end|>\n' }}{% endif %}
{%- for m in messages %}
  {%- if m.role == 'tool' %}
    {%- if loop.previtem.role != 'tool' %}{{ '<|im_start|>user' }}{% endif %}
    {{- '\n<tool_response>\n' + m.content + '\n</tool_response>' }}
    {%- if loop.last or loop.nextitem.role != 'tool' %}{{ '<|im_end|>\n' }}{% endif %}
  {%- else %}
    {{- '<|im_start|>' + m.role + '\n' }}
    {%- if m.role == 'assistant' and loop.last %}{{ '<think>\n\n</think>\n\n' }}{% endif %}
    {{- m.content }}
    {%- for call in m.tool_calls or [] %}{% set tool_call = call.function %}
      {{- '<tool_call>\n' }}{{ {'name': tool_call.name, 'arguments': tool_call.arguments} | tojson }}
      {{- '\n</tool_call>' }}
    {%- endfor %}
    {{- '<|im_end|>\n' }}
  {%- endif %}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}
  {%- if enable_thinking is false %}{{ '<think>\n\n</think>\n\n' }}{% endif %}
{%- endif %}"""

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
KINDS = {
    "llama": {"model_type": "llama", "tie_word_embeddings": False},
    "qwen2": {"model_type": "qwen2", "tie_word_embeddings": True},
    "qwen3": {"model_type": "qwen3", "tie_word_embeddings": True, "quantization": {"bits": 4, "group_size": 64}},
    "sliding": {
        "model_type": "llama",
        "sliding_window": 16,
        "layer_types": ["sliding_attention", "full_attention", "sliding_attention"],
    },
}


def make_model(folder, kind):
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
    if kind == "qwen3":  # as in Qwen3, these are single tokens that are not marked special
        tags = [f"<{slash}{tag}>" for tag in ("think", "tool_call", "tool_response") for slash in ("", "/")]
        tokenizer.add_tokens([AddedToken(tag, normalized=False) for tag in tags])
    tokenizer.save(str(folder / "tokenizer.json"))

    config = {**SIZES, **KINDS[kind], "vocab_size": tokenizer.get_vocab_size(), "eos_token_id": [2, 0]}
    template = REWRITING if kind == "qwen3" else CHATML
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


def make_pack(folder):
    """The handbook, cut to a few tasks of each class."""
    pack = read_pack(bundled("datasets") / "handbook")

    def some(tasks, each):
        return [task for name in pack.info.classes for task in [t for t in tasks if t.answer == name][:each]]

    train = pack.splits["train"]
    splits = {
        "train": some([t for t in train if t.demo], 2) + some([t for t in train if not t.demo], 2),
        "eval": some(pack.splits["eval"], 1),
        "probe": some(pack.splits["probe"], 2),
    }
    write_pack(folder, pack.info.model_copy(update={"name": "tiny"}), pack.corpus, splits)
    return folder


def stirred(adapter, seed, size=0.05):
    """A new adapter's B matrices are zero, which would hide half of any gradient."""
    keys = mx.random.split(mx.random.key(seed), len(adapter.weights))
    noise = {
        name: size * mx.random.normal(w.shape, key=k)
        for k, (name, w) in zip(keys, adapter.weights.items(), strict=True)
    }
    return replace(adapter, weights={name: w + noise[name] for name, w in adapter.weights.items()})

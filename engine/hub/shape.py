"""A model's dimensions, read from its config.json."""

from typing import Any

from pydantic import BaseModel


class Shape(BaseModel):
    layers: int
    hidden: int
    intermediate: int
    heads: int
    kv_heads: int
    head_dim: int
    vocab: int
    context: int
    tied: bool = True  # the output head is the embedding
    bits: int = 16  # as stored

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Shape":
        text = {**config, **config.get("text_config", {})}
        hidden, heads = text["hidden_size"], text["num_attention_heads"]
        return cls(
            layers=text["num_hidden_layers"],
            hidden=hidden,
            intermediate=text.get("intermediate_size") or 4 * hidden,
            heads=heads,
            kv_heads=text.get("num_key_value_heads") or heads,
            head_dim=text.get("head_dim") or hidden // heads,
            vocab=text["vocab_size"],
            context=text.get("max_position_embeddings") or 4096,
            tied=text.get("tie_word_embeddings", True),
            bits=config.get("quantization", {}).get("bits", 16),
        )

    @property
    def block_parameters(self) -> int:
        return self.hidden * (2 * (self.heads + self.kv_heads) * self.head_dim + 3 * self.intermediate)

    @property
    def head_parameters(self) -> int:
        return self.vocab * self.hidden

    @property
    def parameters(self) -> int:
        return self.layers * self.block_parameters + self.head_parameters * (1 if self.tied else 2)

    @property
    def stored_gb(self) -> float:
        return self.parameters * (self.bits + 0.5 * (self.bits < 16)) / 8e9  # quantised weights carry their scales

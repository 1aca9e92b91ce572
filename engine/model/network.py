"""One copy of a model's weights, on which any adapter can be swapped in."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import mlx.core as mx
import mlx.nn as nn
from mlx.utils import tree_unflatten
from mlx_lm.utils import dequantize_model, load_model, load_tokenizer

from engine.config import LoraConfig
from engine.errors import HoneError, InputError
from engine.model.adapter import Adapter, Weights
from engine.model.attention import Attention
from engine.model.kernels import CPU_KERNELS, ON_GPU, pull, rms_norm, rms_norm_back, rotation, swiglu, swiglu_back

Turn = Callable[[mx.array], mx.array]
# From the slope for a block's output to that for its input. It puts its adapter's gradient in the dictionary.
Back = Callable[[mx.array, Weights], mx.array]

CACHE_LIMIT = 256 * 2**20  # MLX would otherwise keep freed buffers until the machine swaps
LEAST_ROOM = 1 / 16
STRIDE = 4  # blocks handed to the device at once


def shares_tokens(config: dict[str, Any]) -> bool:
    """Whether `Network.blocks` is this architecture. Every other model takes the plain path."""
    rope = config.get("rope_scaling") or {}
    return (
        config["model_type"] in ("llama", "mistral", "qwen2", "qwen3")
        and "sliding_attention" not in (config.get("layer_types") or ())
        and "dynamic" not in (rope.get("type"), rope.get("rope_type"))
    )


def quantize(model: nn.Module) -> None:
    nn.quantize(model, class_predicate=lambda _, m: hasattr(m, "to_quantized") and not m.weight.shape[-1] % 64)


@dataclass
class Slot:
    adapter: Adapter | None = None


class Adapted(nn.Module):
    """A linear layer, plus whatever the adapter in the slot holds for it."""

    def __init__(self, linear: nn.Module, path: str, slot: Slot) -> None:
        super().__init__()
        self.linear, self.path, self.slot = linear, path, slot

    @property
    def sizes(self) -> tuple[int, int]:
        outputs, inputs = self.linear.weight.shape
        return inputs * 32 // getattr(self.linear, "bits", 32), outputs  # quantised weights are packed

    def __call__(self, x: mx.array) -> mx.array:
        adapter = self.slot.adapter
        if adapter and self.path in adapter.weights:
            return x @ adapter.weights[self.path]
        y = self.linear(x)
        if adapter is None or f"{self.path}.lora_a" not in adapter.weights:
            return y
        low = x @ adapter.weights[f"{self.path}.lora_a"] * adapter.scale
        return mx.addmm(y, low, adapter.weights[f"{self.path}.lora_b"]).astype(y.dtype)

    def back(self, x: mx.array, slope: mx.array, gradient: Weights) -> mx.array:
        """The slope for `x`. The adapter's gradient for this layer goes into `gradient`."""
        of_x, adapter = pull(self.linear, x, slope), self.slot.adapter
        if adapter is None or f"{self.path}.lora_a" not in adapter.weights:
            return of_x
        a, b = (adapter.weights[f"{self.path}.lora_{which}"] for which in "ab")
        of_low = slope @ b.T * adapter.scale
        gradient[f"{self.path}.lora_a"], gradient[f"{self.path}.lora_b"] = (
            x.T @ of_low,
            (x @ a * adapter.scale).T @ slope,
        )
        return mx.addmm(of_x, of_low, a.T).astype(x.dtype)


class Network:
    def __init__(self, folder: Path, four_bit: bool = False) -> None:
        mx.set_cache_limit(CACHE_LIMIT)
        try:
            self.model, self.config = load_model(folder, lazy=True)
            self.tokenizer = load_tokenizer(
                folder, {"trust_remote_code": False}, eos_token_ids=self.config.get("eos_token_id")
            )
        except Exception as error:
            raise InputError(f"Cannot load the model in {folder}: {' '.join(str(error).split())[:300]}") from error
        self._set_precision(four_bit)
        self.fast = shares_tokens(self.config)
        self.depth = len(self.model.layers)
        self.passes = 0  # one token through one block in one direction, ever
        self.room = 1.0  # the share of a plan's batch sizes that fits in memory
        self._slot = Slot()
        self._linears = self._make_adaptable()
        for layer in self.model.layers:  # block by block, so that two precisions are never both in memory
            mx.eval(layer.parameters())
        mx.eval(self.model.parameters())

    def _set_precision(self, four_bit: bool) -> None:
        if four_bit and "quantization" not in self.config:
            quantize(self.model)
        if not ON_GPU:  # only float32 products reach the BLAS
            self.model.set_dtype(mx.float32)
            if not four_bit:
                dequantize_model(self.model)

    def _make_adaptable(self) -> dict[tuple[int, str], Adapted]:
        paths = {id(module): path for path, module in self.model.named_modules()}
        linears: dict[tuple[int, str], Adapted] = {}
        for index, layer in enumerate(self.model.layers):
            found = [
                (name, Adapted(module, paths[id(module)], self._slot))
                for name, module in layer.named_modules()
                if isinstance(module, nn.Linear | nn.QuantizedLinear)
            ]
            layer.update_modules(tree_unflatten(found))
            linears |= {(index, name): adapted for name, adapted in found}
        return dict(sorted(linears.items()))

    def make_room(self) -> None:
        """After running out of memory. The tries are few, since macOS shuts out a process that keeps failing."""
        mx.clear_cache()
        if self.room <= LEAST_ROOM:
            raise HoneError("Out of memory, even in small batches. Close other programs, or train fewer blocks.")
        self.room /= 2

    def use(self, adapter: Adapter | None) -> None:
        self._slot.adapter = adapter

    def merged(self, adapter: Adapter) -> Adapter:
        """The same, for sampling only, with whole matrices: on a CPU the thin ones slow a small pass by an eighth."""
        if not CPU_KERNELS:
            return adapter
        weights = dict(adapter.weights)
        for adapted in self._linears.values():
            a, b = (weights.get(f"{adapted.path}.lora_{which}") for which in "ab")
            if a is not None and b is not None and type(adapted.linear) is nn.Linear and "bias" not in adapted.linear:
                weights[adapted.path] = mx.addmm(adapted.linear.weight, b.T, a.T, alpha=adapter.scale).T
        mx.eval(weights)
        return replace(adapter, weights=weights)

    def linear_sizes(self) -> dict[str, tuple[int, int]]:
        return {adapted.path: adapted.sizes for adapted in self._linears.values()}

    def new_adapter(self, lora: LoraConfig, seed: int) -> Adapter:
        """One that changes nothing yet."""
        names = sorted({name for _, name in self._linears})
        for wanted in lora.modules:
            if not any(f".{name}".endswith(f".{wanted}") for name in names):
                raise InputError(f"lora.modules names {wanted}, but this model's blocks hold {', '.join(names)}.")
        modules = [n for n in names if not lora.modules or any(f".{n}".endswith(f".{w}") for w in lora.modules)]
        layers = min(lora.layers or self.depth, self.depth)
        weights = {}
        keys = mx.random.split(mx.random.key(seed), len(self._linears))
        for key, ((index, name), adapted) in zip(keys, self._linears.items(), strict=True):
            if index >= self.depth - layers and name in modules:
                inputs, outputs = adapted.sizes
                bound = inputs**-0.5
                weights[f"{adapted.path}.lora_a"] = mx.random.uniform(-bound, bound, (inputs, lora.rank), key=key)
                weights[f"{adapted.path}.lora_b"] = mx.zeros((lora.rank, outputs))
        mx.eval(weights)
        return Adapter(weights, lora.scale, layers, tuple(modules))

    # The fast path: a pass is a flat run of tokens from any sequences, and `attention` knows who sees whom.

    def embed(self, ids: mx.array) -> mx.array:
        return self.model.model.embed_tokens(ids)

    def rotation(self, positions: mx.array) -> Turn:
        first = self.model.layers[0].self_attn
        return rotation(first.rope, positions, first.k_proj.sizes[1] // first.n_kv_heads)

    def blocks(
        self, h: mx.array, positions: mx.array, attention: Attention, span: range, wanted: mx.array | None = None
    ) -> mx.array:
        turn = self.rotation(positions)
        for index in span:
            h = self.block(index, h, turn, attention, wanted if index == span[-1] else None)[0]
            if index % STRIDE == 1:  # the device starts while the rest is still being described
                mx.async_eval(h)
        return h

    def block(
        self, index: int, h: mx.array, turn: Turn, attention: Attention, wanted: mx.array | None
    ) -> tuple[mx.array, Back]:
        """Given `wanted`, only those tokens come out: of the others, the last block needs only keys and values."""
        self.passes += len(h)
        layer = self.model.layers[index]
        attn, mlp = layer.self_attn, layer.mlp
        projections, dim = (attn.q_proj, attn.k_proj, attn.v_proj), attn.k_proj.sizes[1] // attn.n_kv_heads
        norms = (attn.q_norm, attn.k_norm) if "q_norm" in attn else ()

        x = rms_norm(h, layer.input_layernorm)
        *raw, values = (projection(x).reshape(len(h), -1, dim) for projection in projections)
        queries, keys = map(turn, map(rms_norm, raw, norms) if norms else raw)
        raw = raw if norms else []  # only a norm's gradient needs them
        mixed, attention_back = attention(index, queries * attn.scale, keys, values)
        before, mixed = (h, mixed) if wanted is None else (h[wanted], mixed[wanted])
        middle = before + attn.o_proj(mixed := mixed.flatten(1))
        y = rms_norm(middle, layer.post_attention_layernorm)
        gate, up = mlp.gate_proj(y), mlp.up_proj(y)
        inner = swiglu(gate, up)

        def back(slope: mx.array, gradient: Weights) -> mx.array:
            assert attention_back
            of_gate, of_up = swiglu_back(gate, up, mlp.down_proj.back(inner, slope, gradient))
            of_y = mlp.gate_proj.back(y, of_gate, gradient) + mlp.up_proj.back(y, of_up, gradient)
            slope = slope + rms_norm_back(middle, layer.post_attention_layernorm, of_y)
            of_mixed = attn.o_proj.back(mixed, slope, gradient)
            if wanted is not None:
                slope, of_mixed = (mx.zeros((len(h), a.shape[1]), a.dtype).at[wanted].add(a) for a in (slope, of_mixed))
            of_queries, of_keys, of_values = attention_back(of_mixed)
            of_raw = [
                pull(turn, own, own) for own in (of_queries * attn.scale, of_keys)
            ]  # linear, so any input will do
            of_raw = list(map(rms_norm_back, raw, norms, of_raw)) or of_raw
            of_x = [
                p.back(x, own.flatten(1), gradient) for p, own in zip(projections, (*of_raw, of_values), strict=True)
            ]
            return slope + rms_norm_back(h, layer.input_layernorm, sum(of_x[1:], of_x[0]))

        return middle + mlp.down_proj(inner), back

    def logits(self, h: mx.array, temperature: float = 1) -> mx.array:
        head = self.model.lm_head if "lm_head" in self.model else self.model.model.embed_tokens.as_linear
        logits = head(self.model.model.norm(h)).astype(mx.float32)
        return logits if temperature == 1 else logits * (1 / temperature)

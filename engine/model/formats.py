"""An adapter as other programs keep it: in PEFT's layout, or merged into 16-bit weights."""

import json
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import mlx.core as mx
from mlx.utils import tree_flatten
from mlx_lm.utils import dequantize_model, load_model
from pydantic import BaseModel, Field, ValidationError

from engine.config import MAX_RANK
from engine.errors import InputError
from engine.hub.adapters import CONFIG, PEFT_WEIGHTS, WEIGHTS
from engine.hub.download import SMALL_FILES
from engine.hub.files import tensor_names
from engine.model.adapter import Adapter, Weights, load_arrays
from engine.model.network import Network, quantize
from engine.model.plain import plain_logits

PEFT_PREFIX = "base_model.model."
# Each changes what the matrices mean, in a way that a plain LoRA layer cannot follow.
PEFT_VARIANTS = (
    "use_dora",
    "use_qalora",
    "rank_pattern",
    "alpha_pattern",
    "alora_invocation_tokens",
    "layer_replication",
)
LAYER = re.compile(r".*\.layers\.(\d+)\.(.+)\.lora_[ab]")


class MlxSettings(BaseModel):
    rank: int = Field(ge=1, le=MAX_RANK)
    scale: float = Field(gt=0, allow_inf_nan=False)


class PeftSettings(BaseModel):
    """With PEFT's own defaults."""

    rank: int = Field(default=8, alias="r", ge=1, le=MAX_RANK)
    lora_alpha: float = Field(default=8, gt=0, allow_inf_nan=False)
    use_rslora: bool = False

    @property
    def scale(self) -> float:
        return self.lora_alpha / self.rank ** (0.5 if self.use_rslora else 1)


def save_peft(adapter: Adapter, folder: Path, base: str, revision: str) -> None:
    weights = {f"{PEFT_PREFIX}{name[:-1]}{name[-1].upper()}.weight": w.T for name, w in adapter.weights.items()}
    config = {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "base_model_name_or_path": base,
        "revision": revision or None,
        "r": adapter.rank,
        "lora_alpha": adapter.scale * adapter.rank,
        "lora_dropout": 0.0,
        "bias": "none",
        "inference_mode": True,
        "target_modules": adapter.paths,
    }
    (folder / CONFIG).write_text(json.dumps(config, indent=2), encoding="utf-8")
    mx.save_safetensors(str(folder / PEFT_WEIGHTS), weights, {"format": "pt"})


def read_published(folder: Path, config: dict[str, Any], network: Network) -> Adapter:
    """An mlx-lm or PEFT adapter, checked against the model that it is meant for."""
    peft = "peft_type" in config
    kind = config.get("peft_type" if peft else "fine_tune_type", "lora")
    variants = [name for name in PEFT_VARIANTS if config.get(name)]
    if re.match("pissa|olora|corda|loftq", str(config.get("init_lora_weights"))):  # these alter the base weights too
        variants.append(config["init_lora_weights"])
    if str(kind).lower() != "lora" or variants:
        raise InputError(f"Hone reads plain LoRA adapters, and this one uses {next(iter(variants), kind)}.")
    try:
        settings = (PeftSettings if peft else MlxSettings).model_validate(
            config if peft else config.get("lora_parameters")
        )
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(
            f"{folder / CONFIG}, {next(iter(first['loc']), 'lora_parameters')}: {first['msg'].lower()}."
        ) from None
    path = folder / (PEFT_WEIGHTS if peft else WEIGHTS)
    try:
        weights = load_arrays(path)[0]
    except (OSError, ValueError, RuntimeError):
        raise InputError(f"{path} is missing, or is not whole. If it came from git, run: git lfs pull") from None
    if peft:
        weights = {
            re.sub(r"_([AB])\.weight$", lambda m: f"_{m[1].lower()}", name.removeprefix(PEFT_PREFIX)): w.T
            for name, w in weights.items()
        }
    return _fitted(weights, settings.rank, settings.scale, network)


def _fitted(weights: Weights, rank: int, scale: float, network: Network) -> Adapter:
    sizes = network.linear_sizes()
    found = next((w.shape[-1] for name, w in weights.items() if name.endswith("lora_a")), 0)
    if found != rank:
        raise InputError(f"The adapter's config says rank {rank}, but its matrices have rank {found}.")
    places = []
    for name in weights:
        path, place = name.rpartition(".")[0], LAYER.fullmatch(name)
        if not place or path not in sizes:
            raise InputError(f"The adapter changes {name}, which is not a linear layer in this base model's blocks.")
        shapes = [weights[key].shape if key in weights else None for key in (f"{path}.lora_a", f"{path}.lora_b")]
        if shapes != [(sizes[path][0], rank), (rank, sizes[path][1])]:
            raise InputError(f"The adapter's {path} does not fit this base model. Name the right one with --base.")
        places.append((int(place[1]), place[2]))
    wide = {name: mx.contiguous(w.astype(mx.float32)) for name, w in weights.items()}
    return Adapter(wide, scale, network.depth - min(places)[0], tuple(sorted({module for _, module in places})))


def check_names(adapter: Adapter | None, base: Path) -> None:
    """mlx-lm renames some architectures' weights as it loads them, and other programs would not know the new names."""
    if adapter and not {f"{path}.weight" for path in adapter.paths} <= set(tensor_names(base)):
        raise InputError("Other programs name this architecture's layers differently. Export it as mlx instead.")


def save_merged(adapter: Adapter | None, base: Path, four_bit: bool, folder: Path) -> None:
    """From the weights that were trained on, unpacked. float16, since bfloat16 would round small updates away."""
    model, config = load_model(base, lazy=True)
    if four_bit and "quantization" not in config:
        quantize(model)
    model.set_dtype(mx.float32)
    weights: Weights = dict(tree_flatten(dequantize_model(model).parameters()))
    del model
    for name, weight in weights.items():  # one at a time, so that the model is never whole in float32
        path = name.removesuffix(".weight")
        if adapter and f"{path}.lora_a" in adapter.weights:
            weight = weight + adapter.scale * (adapter.weights[f"{path}.lora_a"] @ adapter.weights[f"{path}.lora_b"]).T
        weights[name] = weight.astype(mx.float16)
        mx.eval(weights[name])
    mx.save_safetensors(str(folder / "model.safetensors"), weights, {"format": "pt"})
    for file in (file for pattern in SMALL_FILES for file in base.glob(pattern) if ".index." not in file.name):
        shutil.copyfile(file, folder / file.name)
    config = {
        key: value
        for key, value in json.loads((base / "config.json").read_bytes()).items()
        if "quantization" not in key
    }
    (folder / "config.json").write_text(
        json.dumps(config | {"torch_dtype": "float16", "dtype": "float16"}, indent=2), encoding="utf-8"
    )


def divergence(
    ids: Sequence[int], source: tuple[Network, Adapter | None], copy: tuple[Network, Adapter | None]
) -> float:
    """The mean KL between two models' next-token distributions along `ids`."""
    logprobs = []
    for network, adapter in (source, copy):
        network.use(adapter)
        logits = plain_logits(network, ids, 1)
        logprobs.append(logits - mx.logsumexp(logits, axis=-1, keepdims=True))
    return abs(float((mx.exp(logprobs[0]) * (logprobs[0] - logprobs[1])).sum(axis=-1).mean()))

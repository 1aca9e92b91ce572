"""Where a model's files are: a folder of the user's, or the Hugging Face cache."""

import json
from dataclasses import dataclass
from pathlib import Path

from engine.errors import InputError
from engine.hub.shape import Shape

WEIGHTS = "model.safetensors"
GENERATIVE = ("ForCausalLM", "ForConditionalGeneration")


@dataclass(frozen=True)
class ModelFiles:
    name: str  # a Hugging Face id, or an absolute folder
    revision: str  # the repository's commit; empty for a folder
    folder: Path
    shape: Shape
    model_type: str

    @property
    def installed(self) -> bool:
        return is_complete(self.folder)


def weight_files(folder: Path) -> list[str]:
    index = folder / "model.safetensors.index.json"
    return sorted(set(json.loads(index.read_bytes())["weight_map"].values())) if index.exists() else [WEIGHTS]


def tensor_names(folder: Path) -> list[str]:
    from safetensors import safe_open

    return [name for path in folder.glob("model*.safetensors") for name in safe_open(path, "numpy").keys()]  # noqa: SIM118


def is_complete(folder: Path) -> bool:
    """A file appears in the cache only once it is whole, so an interrupted download shows as a missing one."""
    whole = (folder / WEIGHTS).exists() or all((folder / name).exists() for name in weight_files(folder))
    tokenizer = any((folder / name).exists() for name in ("tokenizer.json", "tokenizer.model", "vocab.json"))
    return whole and tokenizer and (folder / "tokenizer_config.json").exists()


def find_model(name: str, revision: str = "") -> ModelFiles:
    """Fetches at most config.json, and nothing if that is cached."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        name, revision, folder = str(folder.resolve()), "", folder.resolve()
        if not is_complete(folder):
            raise InputError(
                f"{folder} is not a whole model: it needs config.json, a tokenizer and .safetensors weights."
            )
    else:
        folder = cached_folder(name, revision) or _fetch_config(name, revision)
        revision = folder.name
    try:
        config = json.loads((folder / "config.json").read_bytes())
        if "model_file" in config:
            raise InputError(f"{name} needs its own code to run, and Hone never runs a repository's code.")
        if not all(kind.endswith(GENERATIVE) for kind in config.get("architectures") or ()):
            raise InputError(f"{name} is a {config['architectures'][0]}, not a chat model that Hone can train.")
        return ModelFiles(name, revision, folder, Shape.from_config(config), config["model_type"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{name} is not a language model that Hone can train: its config.json fails with {error!r}."
        ) from None


def cached_folder(name: str, revision: str = "") -> Path | None:
    from huggingface_hub import try_to_load_from_cache
    from huggingface_hub.errors import HFValidationError

    try:
        cached = try_to_load_from_cache(name, "config.json", revision=revision or None)
    except HFValidationError:
        raise InputError(f"The model “{name}” is neither a folder nor a Hugging Face id such as owner/name.") from None
    return Path(cached).parent if isinstance(cached, str) else None


def _fetch_config(name: str, revision: str) -> Path:
    import huggingface_hub as hub

    hub.utils.disable_progress_bars()
    try:
        return Path(hub.hf_hub_download(name, "config.json", revision=revision or None)).parent
    except Exception as error:
        raise hub_error(name, error) from None


def hub_error(name: str, error: BaseException) -> InputError:
    """The hub's client wraps a refusal and a dead network in the same error; the cause tells them apart."""
    cause = error if hasattr(error, "response") else error.__cause__
    if getattr(getattr(cause, "response", None), "status_code", None) in (401, 403, 404):
        return InputError(
            f"Hugging Face has no model “{name}” that you can open. Check the id, or sign in if it is gated."
        )
    if isinstance(error, OSError) and error.strerror:
        return InputError(f"Cannot download {name}: {error.strerror}.")
    return InputError(
        f"Cannot reach Hugging Face to download {name}. Check the network, or choose a model that is installed."
    )

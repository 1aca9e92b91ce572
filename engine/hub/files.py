"""Where a model's files are: a folder of the user's, or the Hugging Face cache."""

import json
from dataclasses import dataclass
from pathlib import Path

from engine.errors import InputError
from engine.hub.shape import Shape

# No *.py: a repository's own code is neither fetched nor run.
PATTERNS = ["*.json", "model*.safetensors", "*.model", "*.tiktoken", "*.txt", "*.jinja"]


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


def is_complete(folder: Path) -> bool:
    """A file appears in the cache only once it is whole, so an interrupted download shows as a missing one."""
    index = folder / "model.safetensors.index.json"
    weights = set(json.loads(index.read_bytes())["weight_map"].values()) if index.exists() else {"model.safetensors"}
    whole = (folder / "model.safetensors").exists() or all((folder / name).exists() for name in weights)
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
        folder = _hub_config(name, revision).parent
        revision = folder.name
    try:
        config = json.loads((folder / "config.json").read_bytes())
        if "model_file" in config:
            raise InputError(f"{name} needs its own code to run, and Hone never runs a repository's code.")
        return ModelFiles(name, revision, folder, Shape.from_config(config), config["model_type"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{name} is not a language model that Hone can train: its config.json fails with {error!r}."
        ) from None


def _hub_config(name: str, revision: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import HFValidationError

    try:
        cached = try_to_load_from_cache(name, "config.json", revision=revision or None)
        return Path(
            cached if isinstance(cached, str) else hf_hub_download(name, "config.json", revision=revision or None)
        )
    except HFValidationError:
        raise InputError(f"The model “{name}” is neither a folder nor a Hugging Face id such as owner/name.") from None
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


def download(files: ModelFiles) -> None:
    from huggingface_hub import snapshot_download

    try:
        snapshot_download(files.name, revision=files.revision, allow_patterns=PATTERNS)
    except Exception as error:
        raise hub_error(files.name, error) from None

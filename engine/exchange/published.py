"""Adding to the library whatever a name turns out to be: a model, or someone's mlx-lm or PEFT adapter."""

import asyncio
import json
from pathlib import Path

from engine.candidate import is_trained
from engine.errors import InputError
from engine.hub.adapters import CONFIG, PEFT_WEIGHTS, WEIGHTS, library_folder, place_for
from engine.hub.catalogue import add_model
from engine.hub.download import OnBytes, download
from engine.hub.files import find_model, hub_error
from engine.studio import Studio


async def add(studio: Studio, name: str, base: str = "", title: str = "", progress: OnBytes = lambda *_: None) -> str:
    """Gives the name that it is listed under. An adapter's base is downloaded, since it must be checked against it."""
    name = name.strip()
    if library_folder(name) and not Path(name).is_dir():
        return name
    local = Path(name).expanduser()
    if (local / CONFIG).is_file():
        return await _add_adapter(studio, title or local.resolve().name, local, base, progress)
    if local.is_dir() and not (local / "config.json").exists():
        for inner in sorted(local.glob(f"*/{CONFIG}"))[-1:]:
            raise InputError(f"{local} is not an adapter itself. Did you mean {inner.parent}?")
        if any((local / weights).exists() for weights in (WEIGHTS, PEFT_WEIGHTS)):
            raise InputError(f"{local} has an adapter's weights, but not its {CONFIG}.")
    try:
        return await asyncio.to_thread(add_model, name)
    except InputError:
        if local.is_dir() or not (folder := await asyncio.to_thread(_fetch_adapter, name)):
            raise
    return await _add_adapter(studio, title or name, folder, base, progress)


def _fetch_adapter(name: str) -> Path | None:
    import huggingface_hub as hub

    try:
        config = Path(hub.hf_hub_download(name, CONFIG))
    except Exception:  # it is no adapter either, and why it is no model is the better message
        return None
    try:
        hub.snapshot_download(name, revision=config.parent.name, allow_patterns=[WEIGHTS, PEFT_WEIGHTS])
    except Exception as error:
        raise hub_error(name, error) from None
    return config.parent


async def _add_adapter(studio: Studio, name: str, folder: Path, base: str, progress: OnBytes) -> str:
    if is_trained(studio.store, name) or name.strip(".") in ("", "latest", "default"):
        raise InputError(f"The name “{name}” is in use. Choose another with: hone models pull ADAPTER --name NAME")
    try:
        config = dict(json.loads((folder / CONFIG).read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"{folder / CONFIG} is not a JSON object: {error}") from None
    if not any((folder / weights).exists() for weights in (WEIGHTS, PEFT_WEIGHTS)):
        raise InputError(f"{name} has no {WEIGHTS} or {PEFT_WEIGHTS}. Hone does not open pickled weights.")
    base = base or config.get("base_model_name_or_path") or config.get("model") or ""
    try:
        files = await asyncio.to_thread(find_model, str(base or "?"))
    except InputError as error:
        cause = f"Its base model cannot be used. {error}" if base else "It does not say which model it changes."
        raise InputError(
            f"{name} is an adapter. {cause} Name its base with: hone models pull ADAPTER --base MODEL"
        ) from None
    if not files.installed:
        await download(files, progress)
    model = await studio.load(files, "auto")
    from engine.model.adapter import save_adapter
    from engine.model.formats import read_published

    await model.call(lambda: save_adapter(read_published(folder, config, model.network), place_for(name), files.name))
    return name

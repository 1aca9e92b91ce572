"""The models that a process has in memory."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from engine.hub.download import download
from engine.hub.files import ModelFiles
from engine.runtime import Runtime

if TYPE_CHECKING:
    from engine.training.model import Model


class Loader:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self._loading = asyncio.Lock()
        self._loaded: WeakValueDictionary[tuple[Path, str], Model] = WeakValueDictionary()
        self._last: Model | None = None

    async def load(self, files: ModelFiles, weights: str) -> "Model":
        """Everyone who asks for a model shares its weights. The last one stays loaded when nobody is using it."""
        async with self._loading:
            key = (files.folder, weights)
            self._last = self._loaded.get(key)
            if self._last is None:
                if not files.installed:
                    await download(files, lambda *_: None)
                self._last = self._loaded[key] = await self.runtime.model.call(self._load, files, weights)
            return self._last

    def _load(self, files: ModelFiles, weights: str) -> "Model":
        # Importing transformers takes seconds, so it waits until a model is wanted.
        from engine.chat.renderer import Renderer
        from engine.model.network import Network
        from engine.training.model import Model

        network, call = Network(files.folder, weights == "4bit"), self.runtime.model.call
        return Model(network, Renderer(network.tokenizer), call, call, files.shape.context, files.name)

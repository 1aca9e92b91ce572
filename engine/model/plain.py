"""The plain path: mlx-lm's own forward pass, one episode at a time, sharing nothing.

It serves architectures that the fast path does not know, and is the reference that the fast path is tested against.
"""

from collections.abc import Iterable
from typing import Any

import mlx.core as mx
from mlx_lm.models.cache import make_prompt_cache

from engine.model.adapter import Adapter
from engine.model.draw import Request, draw
from engine.model.network import Network
from engine.model.sampler import PROMPT_TOKENS


def plain_logits(network: Network, ids: Iterable[int], temperature: float, cache: Any = None) -> mx.array:
    tokens = mx.array([list(ids)])
    network.passes += tokens.size * network.depth
    return network.model(tokens, cache=cache)[0].astype(mx.float32) / temperature


class PlainSampler:
    def __init__(self, network: Network, adapter: Adapter | None) -> None:
        self.network, self.adapter = network, adapter
        self.active: list[Request] = []
        self._episodes: dict[tuple[int, int], tuple[list[int], Any]] = {}  # the ids in its cache, and the cache

    def step(self, arrivals: Iterable[Request] = (), freed: Iterable[int] = ()) -> list[Request]:
        for lane in freed:
            self._episodes = {who: state for who, state in self._episodes.items() if who[0] != lane}
        ready = [request for request in (*self.active, *arrivals) if not request.abandoned]
        if not ready:
            return []
        self.network.use(self.adapter)
        self.network.model.eval()
        logits = mx.stack([self._next_logits(request) for request in ready])
        drawn = draw(logits, range(len(ready)), [(request, 1) for request in ready])
        for request, (token, logprob) in zip(ready, drawn, strict=True):
            request.take(token, logprob, self.network.tokenizer.eos_token_ids)
        self.active = [request for request in ready if not request.finish]
        return ready

    def _next_logits(self, request: Request) -> mx.array:
        read, cache = self._episodes.get((request.lane, request.member), ([], None))
        if cache is None or request.ids[:-1][: len(read)] != read:
            read, cache = [], make_prompt_cache(self.network.model)
        for start in range(len(read), len(request.ids) - 1, PROMPT_TOKENS):
            plain_logits(self.network, request.ids[:-1][start : start + PROMPT_TOKENS], 1, cache)
            mx.eval([layer.state for layer in cache])
        self._episodes[request.lane, request.member] = (list(request.ids), cache)
        return plain_logits(self.network, request.ids[-1:], 1, cache)[0]

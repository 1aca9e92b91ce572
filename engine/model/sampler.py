"""Samples many episodes as one batch, computing each distinct token once.

Episodes with the same history are one branch of their lane until a draw parts them. A later turn, or a tool result
that another episode already read, finds its tokens there.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile, zip_longest

import mlx.core as mx
import numpy as np

from engine.model.adapter import Adapter
from engine.model.drafts import Drafter, Guess
from engine.model.draw import Request, draw
from engine.model.frozen import FrozenStates
from engine.model.lanes import Feed, Lanes
from engine.model.network import Network
from engine.model.pool import Pool
from engine.model.tree import extend_key, prefix_keys

PROMPT_TOKENS = 512  # read in one pass: enough to fill the device, short enough for the GPU's watchdog


@dataclass
class Cursor:
    """How far into its sequence a request has been computed."""

    path: np.ndarray
    length: int = 0
    key: int = 0
    text: str = ""  # its ids as characters, for the drafter


class Sampler:
    def __init__(
        self,
        network: Network,
        adapter: Adapter | None,
        lanes: int | Pool,
        trunk: Sequence[int] = (),
        frozen: FrozenStates | None = None,
    ) -> None:
        """`trunk` starts every prompt and is the whole of none."""
        self.network, self.adapter = network, adapter
        self.frozen = frozen if frozen and frozen.depth else None
        self.lanes = lanes if isinstance(lanes, Pool) else Lanes(lanes, self._read_trunk(trunk) if trunk else None)
        self.drafter = Drafter()
        self.active: dict[Request, Cursor] = {}

    def step(self, arrivals: Iterable[Request] = (), freed: Iterable[int] = ()) -> list[Request]:
        """One pass: tokens for whoever is decoding, and a share of the waiting prompts. Returns who got tokens."""
        for request in arrivals:
            self.active[request] = Cursor(np.empty(len(request.ids) + request.max_tokens, np.int32))
        self.active = {request: cursor for request, cursor in self.active.items() if not request.abandoned}
        self.lanes.tidy(freed, (cursor.path[: cursor.length] for cursor in self.active.values()))
        if not self.active:
            return []
        feeds: list[dict[int, Feed]] = [{} for _ in range(self.lanes.count)]
        budget = PROMPT_TOKENS
        for request, cursor in self.active.items():
            budget -= self._advance(request, cursor, feeds[request.lane], budget)
        ready = [request for request, cursor in self.active.items() if cursor.length == len(request.ids)]
        branches = len({(request.lane, self.active[request].key) for request in ready})
        chains = [self._guess(request, feeds[request.lane], branches) for request in ready]
        order = {pair: i for i, pair in enumerate((lane, key) for lane, own in enumerate(feeds) for key in own)}
        pairs = list(zip(ready, chains, strict=True))
        ends, rows = np.unique([order[r.lane, key] for r, (keys, _) in pairs for key in keys], return_inverse=True)
        hidden = self._compute(self.lanes, [list(own.values()) for own in feeds], ends.tolist())
        if not ready:
            mx.eval(hidden)
            return []

        wanted = [(request, len(keys)) for request, (keys, _) in pairs]
        drawn = iter(draw(self.network.logits(hidden), rows.tolist(), wanted))
        for request, (keys, guesses) in pairs:
            self._accept(request, guesses, list(islice(drawn, len(keys))))
        self.active = {request: cursor for request, cursor in self.active.items() if not request.finish}
        return ready

    def _guess(self, request: Request, feeds: dict[int, Feed], branches: int) -> tuple[list[int], list[Guess]]:
        """Feed a guess at what follows. Gives the keys of the last real token and of each guessed one."""
        cursor, stops = self.active[request], self.network.tokenizer.eos_token_ids
        cursor.text += "".join(map(chr, request.ids[len(cursor.text) :]))
        room = 0 if request.rule else request.max_tokens - len(request.sampled) - 1
        guesses = list(takewhile(lambda g: g[0] not in stops, islice(self.drafter.draft(cursor.text, branches), room)))
        keys = [cursor.key]
        for at, (token, _) in enumerate(guesses, cursor.length):
            keys.append(extend_key(keys[-1], token))
            cursor.path[at] = self.lanes.claim(request.lane, keys[-1])
            feeds.setdefault(keys[-1], Feed(token, keys[-1], cursor.path[: at + 1]))
        return keys, guesses

    def _accept(self, request: Request, guesses: list[Guess], drawn: list[tuple[int, float]]) -> None:
        """A draw stands if every guess before it was what was really drawn."""
        before = len(request.sampled)
        for (token, logprob), guess in zip_longest(drawn, guesses):
            request.take(token, logprob, self.network.tokenizer.eos_token_ids)
            if guess is None or guess[0] != token:
                break
        self.drafter.learn(guesses, request.sampled[before:])

    def _advance(self, request: Request, cursor: Cursor, feeds: dict[int, Feed], budget: int) -> int:
        """Walk the request through its lane, feeding what is not there yet. Returns the budget that it spent."""
        spent = 0
        while cursor.length < len(request.ids):
            token = request.ids[cursor.length]
            key = extend_key(cursor.key, token)
            slot = self.lanes.find(request.lane, key)
            last = cursor.length == len(request.ids) - 1
            if slot is None and not last:
                if spent >= budget:
                    break
                spent += 1
            # A draw needs the last token's hidden state, which the cache does not keep.
            if slot is None or (last and key not in feeds):
                slot = self.lanes.claim(request.lane, key)
                feeds[key] = Feed(token, key, cursor.path[: cursor.length + 1])
            cursor.path[cursor.length] = slot
            cursor.length, cursor.key = cursor.length + 1, key
        return spent

    def _compute(self, lanes: Lanes | Pool, feeds: list[list[Feed]], ends: Sequence[int] = ()) -> mx.array:
        """The final states of the tokens at `ends`. With none, one is computed all the same, to fill the cache."""
        network, flat = self.network, [feed for own in feeds for feed in own]
        network.use(self.adapter)
        lanes.begin(feeds)
        positions = mx.array([len(feed.path) - 1 for feed in flat])
        boundary = self.frozen.depth if self.frozen else 0
        embedded = network.embed(mx.array([feed.token for feed in flat]))
        below = network.blocks(embedded, positions, lanes.attention, range(boundary))
        mx.async_eval(below)
        hidden = network.blocks(
            below, positions, lanes.attention, range(boundary, network.depth), mx.array(list(ends) or [0])
        )
        mx.async_eval(hidden)
        if self.frozen:
            self.frozen.keep([feed.key for feed in flat], below)
        return hidden

    def _read_trunk(self, ids: Sequence[int]) -> Lanes:
        trunk, keys, path = Lanes(1), prefix_keys(ids), np.arange(len(ids))
        for start in range(0, len(ids), PROMPT_TOKENS):
            chunk = range(start, min(start + PROMPT_TOKENS, len(ids)))
            for at in chunk:
                trunk.claim(0, keys[at])
            mx.eval(self._compute(trunk, [[Feed(ids[at], keys[at], path[: at + 1]) for at in chunk]]))
        return trunk

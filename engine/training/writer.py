"""A model that fills in forms: to judge a reply, or to write a pack."""

import asyncio
import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from engine.chat.transcript import Transcript
from engine.episode import Message, Randomness
from engine.errors import HoneError
from engine.model.plain import PlainSampler
from engine.model.pool import Pool
from engine.model.rules import Rule
from engine.model.sampler import Sampler
from engine.training.model import Model
from engine.training.policy import Batcher, ModelPolicy

SEATS = 32
CACHED_TOKENS = 4096
MAX_TOKENS = 600


class Unfinished(HoneError):
    """The form did not fit in the tokens allowed."""


class Writer:
    """Forms asked for at the same time are one batch, and what their prompts share is read once."""

    def __init__(self, model: Model) -> None:
        network = model.network
        sampler = Sampler(network, None, Pool(CACHED_TOKENS)) if network.fast else PlainSampler(network, None)
        self.model, self._batcher = model, Batcher(sampler, model.call)
        self._seats: asyncio.Queue[int] = asyncio.Queue()
        for seat in range(SEATS):
            self._seats.put_nowait(seat)

    async def fill(self, messages: Sequence[Message], schema: dict[str, Any], seed: Sequence[int] = ()) -> Any:
        """The likeliest answer, or with a seed a varied one."""
        model, seat = self.model, await self._seats.get()
        try:
            rule = await model.call(Rule, model.renderer.tokenizer, schema)
            random, randomness = np.random.default_rng([0, *seed]), Randomness(0.8 if seed else 0.0)
            transcript, limits = Transcript(model.renderer), (MAX_TOKENS, model.context)
            policy = ModelPolicy(self._batcher, transcript, (0, seat), *limits, random, randomness, rule=rule)
            reply = await policy.reply(messages, ())
        finally:
            self._seats.put_nowait(seat)
        if reply.finish == "length":
            raise Unfinished("the model ran out of tokens before it had filled in its form")
        return json.loads(reply.message.content)

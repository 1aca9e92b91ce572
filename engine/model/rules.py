"""Holding a reply to a JSON schema, token by token."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from engine.errors import HoneError

SPELLING = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}  # as json.dumps writes

_vocabularies: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()


class Rule:
    def __init__(self, tokenizer: Any, schema: dict[str, Any]) -> None:
        from llguidance import LLMatcher, LLTokenizer

        if tokenizer not in _vocabularies:  # which takes a second
            described = tokenizer.backend_tokenizer.to_str()
            _vocabularies[tokenizer] = LLTokenizer(described, eos_token=sorted(tokenizer.eos_token_ids))
        grammar = LLMatcher.grammar_from_json_schema({"additionalProperties": False, **schema}, overrides=SPELLING)  # type: ignore[arg-type]
        self._matcher = LLMatcher(_vocabularies[tokenizer], grammar, log_level=0)

    def allowed(self, size: int) -> np.ndarray:
        """Of each of the head's outputs, which may be more than the tokenizer has."""
        bits = np.frombuffer(self._matcher.compute_bitmask(), np.uint8)
        if self._matcher.is_error():
            raise HoneError(f"Cannot hold the model to its form: {self._matcher.get_error()[:200]}")
        return np.unpackbits(bits, count=size, bitorder="little").astype(bool)

    def take(self, token: int) -> list[int]:
        """Gives the tokens that must follow, which need no pass of their own."""
        self._matcher.consume_token(token)
        self._matcher.consume_tokens(forced := self._matcher.compute_ff_tokens())
        return forced

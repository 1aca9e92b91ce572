"""Questions that are the same, or nearly."""

import math
import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

SIMILAR = 0.85  # share of two questions' words that are in both
# Words in this many questions are a template's. Questions that share little else are not alike, however long it is.
TEMPLATE_SHARE, TEMPLATE_LEAST, SIMILAR_BESIDES = 0.1, 20, 0.5


class Lookalikes:
    """Exact, yet not quadratic: similar texts must share one of their few rarest words, so only those are indexed."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._texts = texts
        # Each text becomes its words' ranks, rarest first. Words are found twice, since keeping them would cost more.
        counts = Counter(chain.from_iterable(map(_words, texts)))
        ranks = {word: rank for rank, word in enumerate(sorted(sorted(counts), key=counts.__getitem__))}
        self._ranks = [sorted(map(ranks.__getitem__, _words(text))) for text in texts]
        most = max(TEMPLATE_SHARE * len(texts), TEMPLATE_LEAST)
        self._template = sum(count < most for count in counts.values())  # the rank of its first word
        self._index: dict[int | str, list[int]] = defaultdict(list)
        for at in range(len(texts)):
            for key in self._keys(at):
                self._index[key].append(at)

    def of(self, at: int) -> Iterator[int]:
        own, rare, seen = set(self._ranks[at]), set(self._rare(at)), {at}
        for other in (other for key in self._keys(at) for other in self._index[key] if other not in seen):
            seen.add(other)
            if _alike(own, self._ranks[other], SIMILAR) and _alike(rare, self._rare(other), SIMILAR_BESIDES):
                yield other

    def _rare(self, at: int) -> list[int]:
        return self._ranks[at][: bisect_left(self._ranks[at], self._template)]

    def _keys(self, at: int) -> Sequence[int | str]:
        size, text = len(self._ranks[at]), self._texts[at]
        if rarest := self._rare(at)[: size - math.floor(SIMILAR * size) + 1]:
            return rarest
        # With nothing but a template's words, their order is all that tells two texts apart.
        return [" ".join(re.findall(r"\w+|[-+*/<>=]", text.casefold())) or text]


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))


def _alike(a: set[int], b: list[int], share: float) -> bool:
    both = len(a.intersection(b))
    return both >= share * (len(a) + len(b) - both)


def find_overlap(splits: Sequence[Mapping[str, str]]) -> tuple[str, str] | None:
    """The names of two similar texts in different splits, if there are any."""
    places = [(number, name) for number, split in enumerate(splits) for name in split]
    lookalikes = Lookalikes([text for split in splits for text in split.values()])
    for at in range(len(splits[0]), len(places)):
        for other in lookalikes.of(at):
            if places[other][0] < places[at][0]:
                return places[other][1], places[at][1]
    return None

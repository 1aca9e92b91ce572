"""Questions that are the same, or nearly."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

SIMILAR = 0.85  # share of two questions' words that are in both
# Words in this many questions are a template's. Questions that share little else are not alike, however long it is.
TEMPLATE_SHARE, TEMPLATE_LEAST, SIMILAR_BESIDES = 0.1, 20, 0.5


class Lookalikes:
    """Exact, yet not quadratic: similar texts must share one of their few rarest words, so only those are indexed."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._texts = texts
        self._words = [frozenset(re.findall(r"\w+", text.casefold())) for text in texts]
        self._counts = Counter(word for own in self._words for word in own)
        most = max(TEMPLATE_SHARE * len(texts), TEMPLATE_LEAST)
        self._template = {word for word, count in self._counts.items() if count >= most}
        self._index: dict[str, list[int]] = defaultdict(list)
        for at in range(len(texts)):
            for key in self._keys(at):
                self._index[key].append(at)

    def of(self, at: int) -> Iterator[int]:
        own, seen = self._words[at], {at}
        for other in (other for key in self._keys(at) for other in self._index[key] if other not in seen):
            seen.add(other)
            theirs = self._words[other]
            if _alike(own, theirs, SIMILAR) and _alike(own - self._template, theirs - self._template, SIMILAR_BESIDES):
                yield other

    def _keys(self, at: int) -> list[str]:
        own = self._words[at]
        rare = sorted(own - self._template, key=lambda word: (self._counts[word], word))
        # With nothing but a template's words, their order is all that tells two texts apart.
        return rare[: len(own) - math.floor(SIMILAR * len(own)) + 1] or [
            " ".join(re.findall(r"\w+|[-+*/<>=]", self._texts[at].casefold())) or self._texts[at]
        ]


def _alike(a: frozenset[str], b: frozenset[str], share: float) -> bool:
    both = len(a & b)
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

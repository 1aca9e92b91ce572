"""Near-duplicate questions across splits."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

SIMILAR = 0.85  # share of two questions' words that are in both


def find_overlap(splits: Sequence[Mapping[str, str]]) -> tuple[str, str] | None:
    """The names of two similar texts in different splits, if there are any.

    Exact, yet not quadratic: two similar texts must share one of their few rarest words, so only those are indexed.
    """
    words = [{name: frozenset(re.findall(r"\w+", text.casefold())) for name, text in split.items()} for split in splits]
    counts = Counter(word for split in words for own in split.values() for word in own)
    earlier: dict[str, list[tuple[str, frozenset[str]]]] = defaultdict(list)
    for split in words:
        rarest = {
            name: sorted(own, key=lambda word: (counts[word], word))[: len(own) - math.floor(SIMILAR * len(own)) + 1]
            for name, own in split.items()
        }
        for name, own in split.items():
            for word in rarest[name]:
                for other, theirs in earlier[word]:
                    shared = len(own & theirs)
                    if shared >= SIMILAR * (len(own) + len(theirs) - shared):
                        return other, name
        for name, own in split.items():
            for word in rarest[name]:
                earlier[word].append((name, own))
    return None

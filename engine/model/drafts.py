"""Guessing the next tokens from the context, since quotes and queries are copied from it.

A guess only decides which positions a pass computes. Each token is still drawn from its own distribution with its own
random numbers, so guessing changes the speed and never the sample.
"""

from collections.abc import Iterator

from engine.model.kernels import ON_GPU

LONGEST_MATCH = 4
MAX_DRAFT = 12
PASS_COST = 64 if ON_GPU else 20  # what any pass costs, reading the weights above all, in tokens computed
PRIOR = (0.0, 0.3, 0.6, 0.75, 0.85)  # how often a guess is right, by the length of its match

Guess = tuple[int, int]  # a token, and how many tokens before it matched


class Drafter:
    def __init__(self) -> None:
        self.tried = [4.0] * len(PRIOR)
        self.right = [4.0 * chance for chance in PRIOR]

    def draft(self, text: str, branches: int) -> Iterator[Guess]:
        """`text` has a character for each token, so that `str.rfind` does the matching.

        A wrong guess costs a token; a right one also saves its branch's share of a pass.
        """
        chance, worthwhile = 1.0, branches / (branches + PASS_COST)
        for _ in range(MAX_DRAFT):
            matches = ((text.rfind(text[-n:], 0, -1), n) for n in range(LONGEST_MATCH, 0, -1))
            start, length = next((match for match in matches if match[0] >= 0), (0, 0))
            chance *= self.right[length] / self.tried[length]
            if chance <= worthwhile:
                return
            text += text[start + length]
            yield ord(text[-1]), length

    def learn(self, guesses: list[Guess], drawn: list[int]) -> None:
        for (token, length), actual in zip(guesses, drawn, strict=False):
            self.tried[length] += 1
            self.right[length] += token == actual

"""Which units may be learned from: permitted, new, and giving none of the checks away."""

import ast
import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from engine.assistant.licences import is_permissive
from engine.assistant.sources import Source
from engine.assistant.units import MAX_CHARS, Unit, statements, units_of

SHINGLE, SEEN_SHARE = 4, 0.8  # a near-duplicate has this share of its runs of four tokens in one unit already kept
OWNERS = 8  # of a run, the latest units that are remembered, which keeps the time linear
RUN = 16  # so many of a check's tokens in a row are no coincidence
TOKEN = re.compile(r"\w+|[^\w\s]")


@dataclass(frozen=True)
class Curated:
    units: list[Unit]
    dropped: dict[str, int]  # how many, by reason
    share_kept: float


def _bare(text: str) -> tuple[str, ...]:
    """Without quotes, commas and equals signs, `f(1) == 2`, `assertEqual(f(1), 2)` and a doctest read alike."""
    return tuple(token for token in TOKEN.findall(text) if token not in "\"'`,=")


def _runs(tokens: tuple[str, ...], length: int) -> set[tuple[str, ...]]:
    return {tokens[at : at + length] for at in range(max(1, len(tokens) - length + 1))}


def _giveaways(check: str) -> Iterator[tuple[str, ...]]:
    """The runs of tokens that show a text to have seen this check. Imports and signatures do not."""
    body = _bare(re.sub(r"(?m)^[ \t]*(import|from \S+ import|(async )?def) .*", "", check))
    yield from _runs(body, RUN) if len(body) >= RUN else ()
    claims = re.findall(r"(?m)^[ \t]*((?:self\.)?assert.*\S|expect\(.*\S)(?<![(\[{,])$", check)
    for node in (node for top in statements(check) for node in ast.walk(top)):
        if isinstance(node, ast.Assert):
            parts = [node.test]
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", "").startswith("assert"):
            parts = node.args[:2]
        else:
            continue
        inside = [each for part in parts for each in ast.walk(part)]
        called = {id(each.func) for each in inside if isinstance(each, ast.Call)}
        names = {id(each) for each in inside if isinstance(each, ast.Name)}
        # `f(2) == 4` gives an answer away wherever it stands, while `len(rows) == 0` could be anyone's.
        example = names and names <= called and any(isinstance(each, ast.Constant | ast.List) for each in inside)
        claims += [" ".join(["assert"] * (not example) + [ast.unparse(part) for part in parts])] * bool(parts)
    yield from (run for claim in claims if len(tokens := _bare(claim)) > 1 for run in _runs(tokens, RUN))


def curate(sources: Sequence[Source], checks: Sequence[str]) -> Curated:
    """For the share kept, a token is a word, a number or a punctuation mark, whichever model is to read it."""
    banned = {run for check in checks for run in _giveaways(check)}
    openings, lengths = {run[:2] for run in banned}, set(map(len, banned))
    kept: list[Unit] = []
    dropped: Counter[str] = Counter()
    texts: set[int] = set()
    owners: dict[int, deque[int]] = defaultdict(lambda: deque(maxlen=OWNERS))
    gathered = left = 0
    for source in sorted(sources, key=lambda source: source.licence != "own"):  # of two copies, the user's stays
        units, size, own = units_of(source), len(TOKEN.findall(source.text)), 0
        dropped["no whole unit in the source"] += not units
        for unit in units:
            tokens, bare = tuple(TOKEN.findall(unit.text.replace("'", '"'))), _bare(unit.text)
            starts = (at for at in range(len(bare)) if bare[at : at + 2] in openings and bare[at - 1 : at] != ("def",))
            shingles = set(map(hash, _runs(tokens, SHINGLE)))
            shared = Counter(owner for shingle in shingles for owner in owners.get(shingle, ()))
            if unit.licence != "own" and not is_permissive(unit.licence):
                dropped["licence not permissive"] += 1
            elif len(unit.text) > MAX_CHARS:
                dropped["too long"] += 1
            elif any(bare[at : at + length] in banned for at in starts for length in lengths):
                dropped["overlaps the checks"] += 1
            elif hash(tokens) in texts or max(shared.values(), default=0) >= SEEN_SHARE * len(shingles):
                dropped["duplicate" if hash(tokens) in texts else "near-duplicate"] += 1
            else:
                kept.append(unit)
                texts.add(hash(tokens))
                for shingle in shingles:
                    owners[shingle].append(len(kept))
                own += len(tokens)
        gathered, left = gathered + size, left + min(own, size)  # imports repeat in every unit that needs them
    return Curated(kept, dict(+dropped), left / gathered if gathered else 0.0)

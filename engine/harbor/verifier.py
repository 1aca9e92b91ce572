"""Running a step's tests, which are in the room only while they run."""

import json
import math
import secrets
from dataclasses import dataclass
from statistics import fmean

from engine.errors import HoneError
from engine.harbor.task import Step, variables
from engine.sandbox.room import Command, Room

TESTS, SOLUTION, LOGS = (f'"$HONE_ROOT"/{name}' for name in ("tests", "solution", "logs/verifier"))
USUAL_SECONDS = 600


@dataclass(frozen=True)
class Verdict:
    rewards: dict[str, float]
    said: str  # the end of what the tests printed

    @property
    def reward(self) -> float:
        return self.rewards.get("reward", fmean(self.rewards.values()))


async def verify(room: Room, step: Step) -> Verdict:
    """The script's exit status means nothing. A reward that is missing, or no number, is an error and not a zero."""
    wipe, mark = f'chmod -R u+rwx {TESTS} "$HONE_ROOT"/logs 2>/dev/null; rm -rf {TESTS} {LOGS}', secrets.token_hex(8)
    # The agent may have left a file or a link in the place of /logs.
    make = f'[ -d "$HONE_ROOT"/logs ] || rm -f "$HONE_ROOT"/logs; mkdir -p -m 777 {LOGS}'
    await room.put(step.tests, TESTS, f"{wipe}; {make}")
    phase = step.verifier
    seconds = phase.timeout_sec or USUAL_SECONDS
    ran = await room.run(Command(f"{TESTS}/test.sh", seconds, variables(phase.env), phase.user))
    # The first of the two that exists, after a line that names its kind.
    read = f'for k in json txt; do f={LOGS}/reward.$k; [ -f "$f" ] && echo {mark}$k && cat "$f" && break; done'
    found = await room.run(Command(f"{read}; ({wipe}) 2>/dev/null", user="root"))
    kind, _, text = found.output.partition(mark)[2].partition("\n")
    said = " ".join(ran.output.strip()[-200:].split())
    if ran.excess:  # the tests end in time on the reference solution, so this is the attempt's doing
        return Verdict({"reward": 0.0}, f"The tests {ran.excess}.")
    if not kind:
        raise HoneError(f"The tests wrote no reward file. {said}".strip())
    rewards = read_rewards(kind, text)
    if "reward" not in rewards and len(rewards) > 1 and not all(0 <= value <= 1 for value in rewards.values()):
        raise HoneError(f"reward.json has {', '.join(rewards)}, which cannot be averaged. Name one of them “reward”.")
    return Verdict(rewards, said)


def read_rewards(kind: str, text: str) -> dict[str, float]:
    try:
        rewards = json.loads(text) if kind == "json" else {"reward": float(text)}
        if rewards and all(isinstance(value, int | float) and math.isfinite(value) for value in rewards.values()):
            return {name: float(value) for name, value in rewards.items()}
    except (ValueError, AttributeError, OverflowError, RecursionError):
        pass
    raise HoneError(f"The tests' reward.{kind} holds no finite reward: {text.strip()[:60]!r}.")

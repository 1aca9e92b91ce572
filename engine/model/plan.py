from dataclasses import dataclass


@dataclass(frozen=True)
class Plan:
    batch_tokens: int
    lanes: int
    group_lanes: int

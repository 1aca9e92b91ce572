"""Batch sizes from the machine's memory and the model, and what they should come to."""

import math
from dataclasses import dataclass

from engine.config import RunConfig
from engine.hub.shape import Shape
from engine.planning.machine import Machine
from engine.planning.workload import Workload

PROCESS_GB = 0.5  # Python, its libraries, the tokenizer, MLX's buffer cache and the output head's chunk
WORKING_GB = 1.8  # for batches, or as much as a large model itself takes: more is hardly faster
SHARE = 0.6  # of the machine, so that it stays usable
USABLE = 0.85  # of the machine, beyond which it swaps
MAX_BATCH_TOKENS, MAX_LANES = 2048, 64


@dataclass(frozen=True)
class Plan:
    batch_tokens: int  # in one forward and backward pass
    lanes: int  # episodes scored at once
    group_lanes: int  # groups sampled at once
    peak_gb: float  # estimated


@dataclass(frozen=True)
class Costs:
    """In GB."""

    fixed: float
    trained_token: float
    cached_token: float


def costs(shape: Shape, machine: Machine, config: RunConfig) -> Costs:
    number = 4 if machine.device == "CPU" else 2  # bytes
    if config.weights == "4bit":
        weights = shape.model_copy(update={"bits": min(shape.bits, 4)}).stored_gb
    else:
        weights = shape.parameters * 4e-9 if machine.device == "CPU" else shape.stored_gb
    trained = min(config.lora.layers or shape.layers, shape.layers)
    attention = (shape.heads + shape.kv_heads) * shape.head_dim
    adapter = trained * config.lora.rank * (7 * shape.hidden + 2 * attention + 3 * shape.intermediate) * 4e-9
    # What the backward pass keeps of one token in one block: its activations, and its attention weights.
    kept = number * (7 * shape.hidden + 4 * attention + 5 * shape.intermediate) + 4 * shape.heads * 300
    return Costs(
        fixed=PROCESS_GB + weights + 8 * adapter,  # the adapter, its reference, gradients, Adam, and a snapshot
        trained_token=kept * trained * 1e-9,
        cached_token=2 * number * shape.layers * shape.kv_heads * shape.head_dim * 1e-9,
    )


def budget_gb(machine: Machine, config: RunConfig) -> float:
    return config.memory_gb or SHARE * machine.memory_gb


def make_plan(shape: Shape, machine: Machine, config: RunConfig, work: Workload) -> Plan:
    """From total memory, never free memory, so that the same run gets the same plan."""
    cost = costs(shape, machine, config)
    room = min(budget_gb(machine, config) - cost.fixed, max(WORKING_GB, cost.fixed))
    episode = work.shared + work.own
    batch_tokens = int(min(max(room / cost.trained_token, episode), MAX_BATCH_TOKENS))
    # Every lane is as long as the longest, so each is planned for replies that run to their limit.
    lane = (work.own + 2 * config.episode.max_new_tokens) * cost.cached_token
    group_lane = (work.own + config.rl.group_size * 1.5 * config.episode.max_new_tokens) * cost.cached_token
    lanes = int(min(max(room / lane, 1), MAX_LANES))
    group_lanes = int(min(max(room / group_lane, 1), MAX_LANES, config.rl.tasks_per_step))
    working = max(batch_tokens * cost.trained_token, lanes * lane, group_lanes * group_lane)
    return Plan(batch_tokens, lanes, group_lanes, math.floor(100 * (cost.fixed + working)) / 100)

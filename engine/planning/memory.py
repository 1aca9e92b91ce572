"""Batch sizes from the machine's memory and the model, and what they should come to."""

import math
from bisect import bisect_right
from dataclasses import dataclass

from engine.config import RunConfig
from engine.hub.shape import Shape
from engine.planning.machine import Machine
from engine.planning.workload import Workload

PROCESS_GB = 0.5  # Python, its libraries, the tokenizer, MLX's buffer cache and the output head's chunk
LEADER_GB = 0.15  # the process that holds the store, when ranks do the work
WORKING_GB = 1.8  # for batches, or as much as a large model itself takes: more is hardly faster
SHARE = 0.6  # of the machine, so that it stays usable
USABLE = 0.85  # of the machine, beyond which it swaps
LEAST_KEPT = 0.2  # of a long episode's activations, when the rest are computed again
SLACK = 1.15  # a group that nearly fits is planned for, since lengths are only estimated
LEAST_SERVING_GB = 0.3
MAX_BATCH_TOKENS, MAX_LANES = 2048, 128


@dataclass(frozen=True)
class Plan:
    batch_tokens: int  # whose activations are kept for a backward pass
    lanes: int  # episodes scored at once
    group_lanes: int  # groups sampled at once
    peak_gb: float  # estimated


@dataclass(frozen=True)
class Costs:
    """In GB."""

    fixed: float
    activations: float  # kept for the backward pass, for each token
    attention: float  # the same, for each pair of tokens
    cached_token: float
    merged: float  # the adapted matrices, which RL samples with on a CPU

    def trained_token(self, length: float) -> float:
        """In an episode of that length. A token attends to half of it, and to its neighbours in the batch."""
        return self.activations + self.attention * max(length / 2 + 50, 300)

    def longest_episode(self, room: float, limit: int) -> int:
        return bisect_right(
            range(1, limit + 1), room, key=lambda length: LEAST_KEPT * length * self.trained_token(length)
        )


def costs(shape: Shape, machine: Machine, config: RunConfig) -> Costs:
    number = 4 if machine.device == "CPU" else 2  # bytes
    if config.weights == "4bit":
        weights = shape.model_copy(update={"bits": min(shape.bits, 4)}).stored_gb
    else:
        weights = shape.parameters * 4e-9 if machine.device == "CPU" else shape.stored_gb
    trained = min(config.lora.layers or shape.layers, shape.layers)
    attention = (shape.heads + shape.kv_heads) * shape.head_dim
    adapter = trained * config.lora.rank * (7 * shape.hidden + 2 * attention + 3 * shape.intermediate) * 4e-9
    kept = number * (4 * shape.hidden + 3 * attention + 3 * shape.intermediate)
    return Costs(
        fixed=PROCESS_GB + weights + 8 * adapter,  # the adapter, its reference, gradients, Adam, and a snapshot
        activations=kept * trained * 1e-9,
        attention=4 * shape.heads * trained * 1e-9,
        cached_token=2 * number * shape.layers * shape.kv_heads * shape.head_dim * 1e-9,
        merged=4e-9 * trained * shape.block_parameters * (machine.device == "CPU" and config.weights == "auto"),
    )


def budget_gb(machine: Machine, config: RunConfig) -> float:
    return config.memory_gb or SHARE * machine.memory_gb


def serving_room(shape: Shape, machine: Machine, config: RunConfig) -> tuple[int, float]:
    """How many tokens' keys and values fit beside the weights, and the GB that each takes. Growing copies them."""
    cost = costs(shape, machine, config)
    room = max((budget_gb(machine, config) - cost.fixed) / 2, LEAST_SERVING_GB)
    return int(room / cost.cached_token), cost.cached_token


def make_plan(shape: Shape, machine: Machine, config: RunConfig, work: Workload, ranks: int = 1, here: int = 1) -> Plan:
    """From total memory, never free memory, so that the same run gets the same plan.

    The sizes are each rank's. The peak is this machine's, on which `here` of them run.
    """
    cost = costs(shape, machine, config)
    room = min(budget_gb(machine, config) / here - cost.fixed, max(WORKING_GB, cost.fixed))
    wholes = (config.rl.tasks_per_step, config.sft.batch_size, max(work.probe, work.checks))
    tasks, demos, scored = (math.ceil(whole / ranks) for whole in wholes)
    episode = work.shared + work.own
    batch_tokens = int(min(max(room / cost.trained_token(episode), LEAST_KEPT * episode), MAX_BATCH_TOKENS))
    # Every lane is as long as the longest, so each is planned for the longest question, or for replies that run on.
    lane = (
        work.own + config.episode.max_new_tokens + max(config.episode.max_new_tokens, work.excess)
    ) * cost.cached_token
    group_lane = (work.own + config.rl.group_size * 1.5 * config.episode.max_new_tokens) * cost.cached_token
    lanes = int(min(max(room / lane, 1), MAX_LANES))
    group_lanes = int(min(max(room / group_lane, 1), MAX_LANES, config.rl.tasks_per_step))
    group = work.own + (config.rl.group_size - 1) * work.sampled
    # A batch is cut between groups where it can be, since a group shares its prompt.
    groups = min(max((SLACK * batch_tokens - work.shared) // group, 1), tasks)
    batch = work.shared + max(groups * group * config.rl.enabled, demos * work.own * bool(work.demos))
    scoring = min(lanes, scored) * lane
    working = max(
        min(batch_tokens, batch) * cost.trained_token(episode),
        scoring,
        min(group_lanes, tasks) * group_lane + cost.merged,
    )
    peak = here * (cost.fixed + working) + LEADER_GB * (ranks > 1)
    return Plan(batch_tokens, lanes, group_lanes, math.floor(100 * peak) / 100)

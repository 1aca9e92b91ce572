"""A run's ranks, and what they are worth."""

from collections.abc import Sequence
from pathlib import Path

from engine.config import MAX_RANKS, RunConfig
from engine.errors import InputError
from engine.hub.shape import Shape
from engine.planning.machine import Machine
from engine.planning.memory import Plan, make_plan
from engine.planning.workload import Workload
from engine.ranks.hosts import Host, hosts_of

WORTH = 0.6  # of one more machine, as a share of the first


def with_ranks(config: RunConfig, ranks: int, hostfile: str) -> RunConfig:
    if ranks > MAX_RANKS:
        raise InputError(f"A run can have up to {MAX_RANKS} ranks.")
    hostfile = hostfile and str(Path(hostfile).expanduser().resolve())
    count = len(hosts_of(ranks, hostfile))
    if ranks not in (0, 1, count):
        raise InputError(f"The hostfile lists {count} ranks, not {ranks}. Give ranks or a hostfile, not both.")
    return config.model_copy(update={"ranks": count, "hostfile": hostfile})


def plan_ranks(shape: Shape, machine: Machine, config: RunConfig, work: Workload) -> tuple[RunConfig, list[Host], Plan]:
    config = with_ranks(config, config.ranks, config.hostfile)
    hosts = hosts_of(config.ranks, config.hostfile)
    return config, hosts, make_plan(shape, machine, config, work, len(hosts), sum(host.local for host in hosts))


def speed_up(hosts: Sequence[Host]) -> float:
    """Ranks on one machine only divide it between them."""
    return 1 + WORTH * len({host.ssh for host in hosts if not host.local})

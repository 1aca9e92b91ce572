"""How many ranks a run gets, and what they are worth."""

from collections.abc import Sequence
from pathlib import Path

from engine.config import RunConfig
from engine.errors import InputError
from engine.hub.shape import Shape
from engine.planning.machine import Machine, usable_cores
from engine.planning.memory import Plan, budget_gb, make_plan
from engine.planning.workload import Workload
from engine.ranks.hosts import Host, hosts_of

MOST_UNASKED = 4  # an SFT batch has four demonstrations to share out
LEAST_PARAMETERS = 50e6  # below this, starting a rank takes longer than it saves
WORTH = 0.6  # of one more rank, as a share of the first


def with_ranks(config: RunConfig, ranks: int, hostfile: str) -> RunConfig:
    hostfile = hostfile and str(Path(hostfile).expanduser().resolve())
    count = len(hosts_of(ranks, hostfile))
    if ranks not in (0, count):
        raise InputError(f"The hostfile lists {count} ranks, not {ranks}. Give ranks or a hostfile, not both.")
    return config.model_copy(update={"ranks": count, "hostfile": hostfile})


def plan_ranks(shape: Shape, machine: Machine, config: RunConfig, work: Workload) -> tuple[RunConfig, list[Host], Plan]:
    """On a CPU, MLX does all but its matrix products on one core. So there each core gets a rank, if memory allows."""
    ranks = config.ranks
    if not (ranks or config.hostfile) and machine.device == "CPU" and shape.parameters >= LEAST_PARAMETERS:
        alone, tried = make_plan(shape, machine, config, work), range(2, min(usable_cores(), MOST_UNASKED) + 1)
        plans = {count: make_plan(shape, machine, config, work, count, count) for count in tried}
        room = budget_gb(machine, config)
        ranks = max(
            (n for n, p in plans.items() if p.peak_gb <= room and p.batch_tokens == alone.batch_tokens), default=1
        )
    config = with_ranks(config, ranks, config.hostfile)
    hosts = hosts_of(config.ranks, config.hostfile)
    return config, hosts, make_plan(shape, machine, config, work, len(hosts), sum(host.local for host in hosts))


def speed_up(hosts: Sequence[Host], machine: Machine) -> float:
    """Ranks on one GPU only take turns."""
    here = min(sum(host.local for host in hosts), usable_cores() if machine.device == "CPU" else 1)
    return 1 + WORTH * (here + sum(not host.local for host in hosts) - 1)

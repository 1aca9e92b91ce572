"""Where a run's ranks are: on this machine, or on those in one of mlx.launch's hostfiles."""

import ipaddress
import json
import shlex
import socket
import sys
from pathlib import Path

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from engine.config import MAX_RANKS
from engine.errors import InputError
from engine.mac import app_contents

# A machine that sleeps or is unplugged closes no connection, so ssh asks after it.
SSH = ("BatchMode=yes", "ConnectTimeout=10", "ServerAliveInterval=5", "ServerAliveCountMax=4")


class Host(BaseModel):
    ssh: str = Field(default="localhost", min_length=1)
    ips: list[ipaddress.IPv4Address] = Field(default=[ipaddress.IPv4Address("127.0.0.1")], min_length=1)

    @property
    def local(self) -> bool:
        return self.ssh in ("localhost", "127.0.0.1")

    @property
    def command(self) -> list[str]:
        """As with mlx.launch, Hone is at the same path on every machine."""
        app = app_contents()
        member = (
            [str(app / "MacOS" / "Hone"), "rank"] if app else [sys.executable, "-PXutf8", "-m", "engine.ranks.member"]
        )
        return member if self.local else ["ssh", *(f"-o{option}" for option in SSH), "--", self.ssh, shlex.join(member)]


def hosts_of(ranks: int, hostfile: str) -> list[Host]:
    """The first is this machine, which holds the store."""
    if not hostfile:
        return [Host()] * max(ranks, 1)
    try:
        listed = json.loads(Path(hostfile).read_bytes())
        hosts = TypeAdapter(list[Host]).validate_python(listed.get("hosts") if isinstance(listed, dict) else listed)
    except OSError as error:
        raise InputError(f"Cannot read the hostfile {hostfile}: {error.strerror}.") from None
    except (ValidationError, ValueError):
        shape = '[{"ssh": "studio.local", "ips": ["192.168.1.5"]}, …]'
        raise InputError(f"{hostfile} is not a hostfile. It should be JSON, as in {shape}.") from None
    if not 0 < len(hosts) <= MAX_RANKS:
        raise InputError(f"{hostfile} should list 1 to {MAX_RANKS} hosts.")
    for host in hosts:
        if "ips" not in host.model_fields_set and not all(other.local for other in hosts):
            raise InputError(f"{hostfile} gives no `ips` for {host.ssh}, by which the other machines would reach it.")
    try:
        socket.create_server((str(hosts[0].ips[0]), 0)).close()
    except OSError:
        raise InputError(f"The first host in {hostfile} must be this machine, and {hosts[0].ips[0]} is not.") from None
    return [
        host.model_copy(update={"ssh": "localhost"}) if host.ips == hosts[0].ips and host.ssh == hosts[0].ssh else host
        for host in hosts
    ]

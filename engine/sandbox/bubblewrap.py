"""Linux: a process in namespaces of its own, which hold only what is bound into them."""

import errno
import platform
import struct
from collections.abc import Sequence
from pathlib import Path

SYSTEM = ("/usr", "/lib", "/lib64", "/bin", "/etc/ld.so.cache")
REMEDY = "Install it with: sudo apt install bubblewrap. It also needs user namespaces to be allowed."

# From linux/audit.h and the system call tables: the architecture, clone, and the calls that only ever fork.
CALLS = {"x86_64": (0xC000003E, 56, (57, 58)), "aarch64": (0xC00000B7, 220, ())}
CLONE3, CLONE_THREAD = 435, 0x10000
LOAD, IF_EQUAL, IF_AT_LEAST, IF_ANY_BIT, RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
ALLOW, REFUSE = 0x7FFF0000, 0x00050000


def no_forks() -> bytes:
    """A seccomp filter that allows threads and refuses processes. RLIMIT_NPROC would not bind root."""
    architecture, clone, forks = CALLS[platform.machine()]
    refused, unknown = (RETURN, 0, 0, REFUSE | errno.EPERM), (RETURN, 0, 0, REFUSE | errno.ENOSYS)
    program = [(LOAD, 0, 0, 4), (IF_EQUAL, 1, 0, architecture), refused, (LOAD, 0, 0, 0)]
    # clone3's flags cannot be inspected, so libc is made to fall back on clone. x32's calls are numbered higher too.
    program += [(IF_AT_LEAST, 0, 1, CLONE3), unknown]
    for call in forks:
        program += [(IF_EQUAL, 0, 1, call), refused]
    program += [(IF_EQUAL, 0, 3, clone), (LOAD, 0, 0, 16), (IF_ANY_BIT, 1, 0, CLONE_THREAD), refused]
    return b"".join(struct.pack("HBBI", *line) for line in [*program, (RETURN, 0, 0, ALLOW)])


def prefix(scratch: Path, readable: Sequence[Path], filter_fd: int) -> list[str]:
    binds = [word for path in (*SYSTEM, *map(str, readable)) for word in ("--ro-bind-try", path, path)]
    return [
        *("bwrap", "--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL", *binds),
        *("--dev", "/dev", "--bind", str(scratch), str(scratch), "--chdir", str(scratch)),
        *("--remount-ro", "/dev", "--remount-ro", "/", "--seccomp", str(filter_fd), "--"),
    ]


def mount_points(readable: Sequence[Path]) -> list[str]:
    """For a shell. Of /etc it gets only what programs need in order to start."""
    more = ("/sbin", "/etc/alternatives", "/etc/passwd", "/etc/group", "/dev", "/proc")
    own = [str(path) for path in readable if not any(path.is_relative_to(system) for system in SYSTEM)]
    return [path for path in dict.fromkeys((*SYSTEM, *more, *own)) if Path(path).exists()]


def shell_prefix(root: Path, readable: Sequence[Path], workdir: str) -> list[str]:
    made = {"/dev": ("--dev", "/dev"), "/proc": ("--proc", "/proc", "--remount-ro", "/proc")}
    mounts = [word for path in mount_points(readable) for word in made.get(path, ("--ro-bind", path, path))]
    return [
        *("bwrap", "--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL", "--hostname", "hone"),
        *("--bind", str(root), "/", *mounts, "--chdir", workdir, "--"),
    ]

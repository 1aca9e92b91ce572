"""macOS: a Seatbelt profile that denies everything, then grants what an interpreter needs."""

from collections.abc import Sequence
from pathlib import Path

REMEDY = "It needs /usr/bin/sandbox-exec, which macOS does not allow inside another sandbox."

# The loader reads the root directory itself. Forks, hard links, the network and Mach services stay denied.
PROFILE = """\
(version 1)
(deny default)
(allow file-read-metadata)
(allow file-read* (literal "/") (literal "/dev/null") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-map-executable (subpath "/usr/lib") (subpath "/usr/share") (subpath "/System/Library")
  (subpath "/System/Cryptexes") (subpath "/System/Volumes/Preboot/Cryptexes"))
(allow file-read* file-map-executable process-exec {readable})
(allow file-read* file-write* (subpath (param "SCRATCH")))
(allow file-write-data (literal "/dev/null"))
(deny file-link)
(allow signal (target self))
(allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "kern.os") (sysctl-name "kern.version")
  (sysctl-name "kern.hostname") (sysctl-name "kern.usrstack64"))
"""

# A shell may also start the system's programs and Homebrew's, and signal what it started.
SHELL = """\
(allow process-fork)
(allow signal process-info* (target same-sandbox))
(allow file-read* file-map-executable process-exec (subpath "/bin") (subpath "/sbin") (subpath "/usr/bin")
  (subpath "/usr/sbin") (subpath "/usr/libexec") (subpath "/opt/homebrew/Cellar") (subpath "/opt/homebrew/opt")
  (subpath "/Library/Developer/CommandLineTools") (subpath (param "SCRATCH")))
(allow file-read* (subpath "/private/var/select") (subpath "/private/var/db/timezone") (literal "/dev/zero"))
(allow file-read-data file-write-data (subpath "/dev/fd"))
(allow sysctl-read (sysctl-name "kern.argmax") (sysctl-name "kern.maxfilesperproc") (sysctl-name-prefix "machdep.cpu."))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
"""


def prefix(scratch: Path, readable: Sequence[Path], more: str = "") -> list[str]:
    """Paths must be resolved. They go in as parameters, so that none can be read as part of the profile."""
    names = {f"READ{number}": path for number, path in enumerate(readable)}
    profile = PROFILE.format(readable=" ".join(f'(subpath (param "{name}"))' for name in names))
    defined = [word for name, path in {**names, "SCRATCH": scratch}.items() for word in ("-D", f"{name}={path}")]
    return ["/usr/bin/sandbox-exec", "-p", profile + more, *defined]


def shell_prefix(root: Path, readable: Sequence[Path], port: int) -> list[str]:
    return prefix(root, readable, SHELL + f'(allow network-outbound (remote ip "localhost:{port}"))' * bool(port))

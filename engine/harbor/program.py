"""The optional Harbor program. It has an environment of its own, and runs with its telemetry off."""

import os
import re
import subprocess
from pathlib import Path

from engine.errors import InputError
from engine.sandbox.container import find_program

VERSION = "0.26.0"
HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?(@[\w.:-]+)?")
QUIET = {"HARBOR_TELEMETRY": "0", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}


def python() -> Path:
    """Its interpreter. The version is pinned, since its interfaces change daily."""
    found = find_program("harbor")
    if found and any(Path(found).resolve().parents[1].glob(f"lib/python3*/site-packages/harbor-{VERSION}.dist-info")):
        return Path(found).resolve().with_name("python")
    raise InputError(f"This needs Harbor {VERSION}. Install it with: uv tool install --python 3.12 harbor=={VERSION}")


def download(name: str, folder: Path) -> None:
    """One of Harbor Hub's sets, such as terminal-bench@2.0. Blocks."""
    if not HUB_NAME.fullmatch(name):
        raise InputError(f"“{name}” is not a name on Harbor Hub, such as terminal-bench@2.0.")
    command = [str(python().with_name("harbor")), "download", name, "--export", "--output-dir", str(folder)]
    done = subprocess.run(command, env=os.environ | QUIET, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        said = (done.stderr.strip() or done.stdout.strip()).decode(errors="replace").splitlines()[-1:]
        raise InputError(f"Harbor could not download {name}. {''.join(said)[:300]}")

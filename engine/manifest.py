"""What a run was made from: enough to repeat it, resume it or load what it released."""

import platform
import shutil
from importlib.metadata import version

from pydantic import BaseModel

from engine.config import RunConfig
from engine.errors import HoneError
from engine.files import atomic
from engine.packs.folder import FILES, read_pack
from engine.packs.pack import Pack
from engine.paths import run_dir
from engine.planning.machine import Machine
from engine.planning.memory import Plan
from engine.planning.preflight import Ready
from engine.planning.workload import Workload


class Manifest(BaseModel):
    format: int = 1
    config: RunConfig
    seed: int
    versions: dict[str, str]
    hardware: Machine
    model_revision: str
    pack_digest: str
    plan: Plan
    workload: Workload

    def same_base(self, other: "Manifest") -> bool:
        """Whether the base model must say the same on both probes. A folder has no revision to vouch for it."""
        own, theirs = (
            (m.model_revision, m.pack_digest, m.config.weights, m.config.episode, m.versions, m.hardware.device)
            for m in (self, other)
        )
        return bool(self.model_revision) and own == theirs


def create_run_folder(run_id: str, ready: Ready) -> None:
    """The run keeps its own copy of the pack, so editing or deleting the original changes nothing in it."""
    folder = run_dir(run_id)
    (folder / "pack").mkdir(parents=True, exist_ok=True)
    for name in FILES:
        shutil.copyfile(ready.pack.folder / name, folder / "pack" / name)
    packages = ("hone-studio", "mlx", "mlx-lm", "transformers", "bm25s", "numpy")
    manifest = Manifest(
        config=ready.config,
        seed=ready.config.seed,
        versions={"python": platform.python_version(), **{name: version(name) for name in packages}},
        hardware=ready.machine,
        model_revision=ready.files.revision,
        pack_digest=ready.pack.digest,
        plan=ready.plan,
        workload=ready.workload,
    )
    with atomic(folder / "manifest.json") as file:
        file.write(manifest.model_dump_json(indent=2).encode())


def read_manifest(run_id: str) -> Manifest:
    path = run_dir(run_id) / "manifest.json"
    try:
        return Manifest.model_validate_json(path.read_bytes())
    except (OSError, ValueError) as error:
        raise HoneError(f"The run's manifest, {path}, is missing or damaged.") from error


def read_run_folder(run_id: str) -> tuple[Manifest, Pack]:
    manifest, pack = read_manifest(run_id), read_pack(run_dir(run_id) / "pack")
    if pack.digest != manifest.pack_digest:
        raise HoneError(f"The run's own copy of its pack, in {pack.folder}, has been changed.")
    return manifest, pack

"""What a run was made from: enough to repeat it, resume it or load what it released."""

import platform
import shutil
from importlib.metadata import version
from pathlib import Path

from pydantic import BaseModel

from engine.config import RunConfig
from engine.errors import HoneError
from engine.files import atomic
from engine.packs.folder import FILES, copy_tasks, read_pack
from engine.packs.pack import Pack
from engine.paths import adapter_dir, run_dir
from engine.planning.machine import Machine
from engine.planning.memory import Plan
from engine.planning.preflight import Ready, Start
from engine.planning.ranks import with_ranks
from engine.planning.workload import Workload


class Manifest(BaseModel):
    format: int = 1
    config: RunConfig
    seed: int
    versions: dict[str, str]
    hardware: Machine
    base_model: str
    model_revision: str
    pack_digest: str
    plan: Plan
    workload: Workload
    start: Start | None = None

    @property
    def scoring(self) -> tuple[object, ...]:
        """Whatever, besides the adapter, settles a greedy episode."""
        model = (self.base_model, self.model_revision, self.config.weights, self.hardware.device)
        return (*model, self.pack_digest, self.config.episode, self.versions)


def create_run_folder(run_id: str, ready: Ready) -> None:
    """The run keeps its own copy of its pack and starting adapter, so that changing the originals changes nothing."""
    folder = run_dir(run_id)
    (folder / "pack").mkdir(parents=True, exist_ok=True)
    for name in FILES:
        shutil.copyfile(ready.pack.folder / name, folder / "pack" / name)
    copy_tasks(ready.pack, folder / "pack")
    if ready.start:
        shutil.copytree(ready.start.folder, adapter_dir(folder, "base"))
    packages = ("hone-studio", "mlx", "mlx-lm", "transformers", "bm25s", "numpy")
    manifest = Manifest(
        config=ready.config,
        seed=ready.config.seed,
        versions={"python": platform.python_version(), **{name: version(name) for name in packages}},
        hardware=ready.machine,
        base_model=ready.files.name,
        model_revision=ready.files.revision,
        pack_digest=ready.pack.digest,
        plan=ready.plan,
        workload=ready.workload,
        start=ready.start,
    )
    _write(folder, manifest)


def change_ranks(run_id: str, ranks: int, hostfile: str) -> RunConfig:
    manifest = read_manifest(run_id)
    manifest.config = with_ranks(manifest.config, ranks, hostfile)
    _write(run_dir(run_id), manifest)
    return manifest.config


def _write(folder: Path, manifest: Manifest) -> None:
    with atomic(folder / "manifest.json") as file:
        file.write(manifest.model_dump_json(indent=2).encode())


def prune(run_id: str, status: str) -> None:
    """Half-written files go, and a finished run's checkpoints. Adapters never do."""
    for pattern in ("**/.*.partial", *["*-checkpoint.safetensors"] * (status == "finished")):
        for path in run_dir(run_id).glob(pattern):
            path.unlink(missing_ok=True)


def read_manifest(run: str | Path) -> Manifest:
    """By the run's id or its folder."""
    path = _folder(run) / "manifest.json"
    try:
        return Manifest.model_validate_json(path.read_bytes())
    except (OSError, ValueError) as error:
        raise HoneError(f"The run's manifest, {path}, is missing or damaged.") from error


def _folder(run: str | Path) -> Path:
    return run if isinstance(run, Path) else run_dir(run)


def read_run_folder(run: str | Path) -> tuple[Manifest, Pack]:
    manifest, pack = read_manifest(run), read_pack(_folder(run) / "pack")
    if pack.digest != manifest.pack_digest:
        raise HoneError(f"The run's own copy of its pack, in {pack.folder}, has been changed.")
    return manifest, pack

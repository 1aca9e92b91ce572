"""What a model's name stands for: base weights, perhaps an adapter, and perhaps the run that trained it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from engine.config import RunConfig, make_config
from engine.envs.protocol import Environment
from engine.envs.registry import make_environment
from engine.episode import STAGES, Stage
from engine.errors import InputError
from engine.hub.adapters import library, library_folder, read_adapter_info
from engine.hub.catalogue import installed_models
from engine.hub.files import ModelFiles, find_model
from engine.manifest import read_manifest, read_run_folder
from engine.packs.pack import Pack
from engine.paths import saved_adapter
from engine.report import Report
from engine.store.runs import Store

if TYPE_CHECKING:
    from engine.model.adapter import Adapter
    from engine.studio import Studio
    from engine.training.model import Model


@dataclass(frozen=True)
class Candidate:
    name: str  # for a run, always RUN:STAGE
    files: ModelFiles
    config: RunConfig
    adapter: Path | None = None
    run: Report | None = None
    stage: Stage = "base"

    @cached_property
    def pack(self) -> Pack | None:
        """The run's own copy of the one that it was trained on."""
        return read_run_folder(self.run.id)[1] if self.run else None

    def environment(self) -> Environment | None:
        """That it is served in. A model trained on Harbor tasks works in its client's own shell. Blocks."""
        served = self.pack and self.pack.info.environment != "terminal"
        return make_environment(self.pack, self.config.episode) if self.pack and served else None

    async def load(self, studio: "Studio") -> "tuple[Model, Adapter | None]":
        model = await studio.load(self.files, self.config.weights)
        from engine.model.adapter import load_adapter

        return model, await model.call(load_adapter, self.adapter) if self.adapter else None


def trained_stages(run_id: str) -> list[Stage]:
    """Base, and each stage that has saved an adapter so far."""
    return [stage for stage in STAGES if stage == "base" or saved_adapter(run_id, stage)]


def standing_stage(report: Report) -> Stage | None:
    """What the run's id alone names. A round that released nothing is rolled back to the model it started from."""
    return report.gate.released or ("base" if saved_adapter(report.id, "base") else None)


def served_names(store: Store) -> list[str]:
    """Released runs first, newest first. Blocks."""
    reports = store.reports()
    stages = [f"{report.id}:{stage}" for report in reports for stage in trained_stages(report.id)]
    runs = sorted(filter(standing_stage, reports), key=lambda report: not report.gate.released)
    return [*(report.id for report in runs), *library(), *installed_models(), *stages]


def is_trained(store: Store, name: str) -> bool:
    return store.exists(name.partition(":")[0]) or library_folder(name) is not None


def resolve(store: Store, name: str) -> Candidate:
    """A Hugging Face id, a folder, an adapter in the library, a run, or RUN:base, RUN:sft or RUN:rl."""
    run_id, _, asked = name.partition(":")
    if folder := library_folder(name):
        return Candidate(name, find_model(read_adapter_info(folder).model), make_config({}), folder)
    if not store.exists(run_id):
        if asked in STAGES or not ("/" in name or Path(name).is_dir()):
            raise InputError(f"“{name}” is not a run, a folder, or a Hugging Face id such as owner/name.")
        return Candidate((files := find_model(name)).name, files, make_config({}))
    report = store.report(run_id)
    if name == "latest":  # starting another run must not take the model away from a program that is using it
        report = next((other for other in store.reports() if other.gate.released), report)
    stages = trained_stages(report.id)
    stage = next((stage for stage in stages if stage == (asked.lower() or standing_stage(report))), None)
    if stage is None:
        nothing = "is still training" if report.status == "running" else "released nothing"
        lacks = f"has no stage “{asked}”" if asked else nothing
        raise InputError(f"The run {report.id} {lacks}. Name one of {', '.join(f'{report.id}:{s}' for s in stages)}.")
    manifest = read_manifest(report.id)
    files = find_model(manifest.base_model, manifest.model_revision)
    return Candidate(f"{report.id}:{stage}", files, manifest.config, saved_adapter(report.id, stage), report, stage)

"""Training on from an adapter, and what one run can learn from those before it."""

import filecmp
import hashlib
from collections.abc import Iterator
from contextlib import suppress

from engine.candidate import Candidate
from engine.config import RunConfig
from engine.episode import Stage
from engine.errors import HoneError, InputError
from engine.hub.adapters import WEIGHTS, read_adapter_info
from engine.manifest import Manifest, read_manifest
from engine.paths import run_dir
from engine.planning.preflight import Start
from engine.report import Report
from engine.store.runs import Store

PLAYING = ("harness", "harness_files", "runtime", "network", "max_turns")  # how a run's Harbor tasks were played


def go_on_from(source: Candidate, config: RunConfig) -> tuple[RunConfig, Start | None]:
    """The adapter settles its own shape. Unless the user says otherwise, a run's next round is more RL on its pack."""
    if source.adapter is None:
        return config.model_copy(update={"model": source.files.name}), None
    lora = read_adapter_info(source.adapter).lora
    for name in config.lora.model_fields_set:
        if getattr(config.lora, name) != getattr(lora, name):
            raise InputError(f"{source.name} is an adapter already, so lora.{name} cannot change.")
    first, number = "", 1
    usual: dict[str, object] = {}
    if source.run:
        earlier = read_manifest(source.run.id).start
        first, number = (earlier.first if earlier else "") or source.run.id, (earlier.round if earlier else 1) + 1
        usual = {"pack": source.config.pack, "seed": (source.config.seed + 1) % 2**32, "weights": source.config.weights}
        usual = {name: value for name, value in usual.items() if name not in config.model_fields_set}
        if usual.get("pack", config.pack) == source.config.pack:
            own = config.episode.model_fields_set
            played = {name: getattr(source.config.episode, name) for name in PLAYING if name not in own}
            usual["episode"] = config.episode.model_copy(update=played)
            if "enabled" not in config.sft.model_fields_set:
                usual["sft"] = config.sft.model_copy(update={"enabled": False})
    digest = hashlib.sha256((source.adapter / WEIGHTS).read_bytes()).hexdigest()
    start = Start(folder=source.adapter, digest=digest, first=first, round=number)
    return config.model_copy(update={**usual, "model": source.name, "lora": lora}), start


def same_starts(store: Store, manifest: Manifest) -> Iterator[tuple[str, Stage]]:
    """Earlier runs and stages whose probe episodes are this run's base episodes too, since scoring is greedy."""
    digest = manifest.start and manifest.start.digest
    for report, other in _manifests(store):
        if other.scoring == manifest.scoring and (manifest.model_revision or manifest.start):
            for stage in report.scoreboard:
                same = stage == "base" and digest == (other.start and other.start.digest)
                if same or manifest.config.model == f"{report.id}:{stage}":
                    yield report.id, stage


def probe_uses(store: Store, run_id: str, manifest: Manifest) -> int:
    """How many rounds of this line, lost ones and this one included, have been judged on this probe."""
    first, own = manifest.start and manifest.start.first, run_dir(run_id) / "pack" / "probe.jsonl"
    return 1 + sum(
        report.status == "finished" and filecmp.cmp(own, run_dir(report.id) / "pack" / own.name, shallow=False)
        for report, other in _manifests(store)
        if first and first in (report.id, other.start and other.start.first)
    )


def _manifests(store: Store) -> Iterator[tuple[Report, Manifest]]:
    for report in store.reports():
        with suppress(HoneError):  # a damaged run has nothing to tell
            yield report, read_manifest(report.id)

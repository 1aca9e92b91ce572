"""A run's exports, loaded by mlx-lm, PEFT and transformers: `python -m tests.benchmarks.exports RUN`."""

import json
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np

from engine.candidate import resolve
from engine.chat.transcript import sequences
from engine.model.adapter import load_adapter
from engine.model.formats import read_published
from engine.model.network import Network
from engine.model.plain import plain_logits
from engine.store.runs import Store
from engine.store.traces import Filter
from tests.benchmarks.programs import HONE, peer, show

# isort: split
import mlx.core as mx
import mlx_lm

with closing(Store()) as store:
    source = resolve(store, sys.argv[1])
    ids, _, _ = next(sequences(next(store.traces.each(Filter(source.run.id, source.stage, "probe"))).episode.turns))
network, base = Network(source.files.folder), str(source.files.folder)


def in_hone(adapter):
    network.use(adapter)
    return np.array(plain_logits(network, ids, 1))


def in_mlx_lm(folder, **adapter):
    model, _ = mlx_lm.load(folder, **adapter)
    model.set_dtype(mx.float32)
    return np.array(model(mx.array([ids]))[0])


def compare(name, ours, theirs):
    same = (ours.argmax(axis=1) == theirs.argmax(axis=1)).mean()
    show(name, {"largest difference": np.abs(ours - theirs).max(), "same top token": same})


with tempfile.TemporaryDirectory() as folder:
    scratch, trained = Path(folder), in_hone(load_adapter(source.adapter))
    for form in ("mlx", "peft", "merged"):
        subprocess.run([HONE, "export", source.name, "--format", form, "--out", scratch / form], check=True)
    (scratch / "job.json").write_text(json.dumps({"base": base, "ids": ids}), encoding="utf-8")
    subprocess.run([*peer("torch_logits.py", "torch"), scratch], check=True)
    compare("the base model, for scale", trained, in_hone(None))
    compare("mlx in mlx-lm", trained, in_mlx_lm(base, adapter_path=str(scratch / "mlx")))
    compare("merged in mlx-lm", trained, in_mlx_lm(str(scratch / "merged")))
    for name in ("peft in PEFT", "merged in transformers"):
        compare(name, trained, np.load(scratch / f"{name}.npy"))
    config = json.loads((scratch / "theirs" / "adapter_config.json").read_bytes())
    theirs = in_hone(read_published(scratch / "theirs", config, network))
    compare("PEFT's own adapter in Hone", theirs, np.load(scratch / "theirs.npy"))

"""Two epochs of `mlx_lm.lora` on the ids that Hone trained on. The second is timed."""

import tempfile
import time
from types import SimpleNamespace

from common import at_its_best, job, report
from mlx_lm import load, lora

BATCH = 4
ended = []


class Demonstrations(list):
    def process(self, ids):
        return ids, 0


class Clock:
    def on_train_loss_report(self, _):
        ended.append(time.perf_counter())


steps = len(job["sequences"]) // BATCH
with tempfile.TemporaryDirectory() as scratch:
    settings = {
        "num_layers": -1,
        "batch_size": BATCH,
        "iters": 2 * steps,
        "steps_per_report": steps,
        "adapter_path": scratch,
        "lora_parameters": {"rank": 16, "dropout": 0.0, "scale": 2.0},
    }
    model = at_its_best(load(job["folder"])[0])
    arguments = SimpleNamespace(**lora.CONFIG_DEFAULTS | settings)
    lora.train_model(arguments, model, Demonstrations(job["sequences"]), Demonstrations(), Clock())
report(seconds=(ended[1] - ended[0]) / steps)

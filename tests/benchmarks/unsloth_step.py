"""The `single-turn` workload on unsloth-zoo. peers.py runs this in the peer's own environment."""

import ctypes
import json
import os
import sys
import tempfile
import time
import zlib

os.environ["UNSLOTH_ZOO_DISABLE_GPU_INIT"] = "1"
if sys.platform == "linux":  # the same BLAS as Hone, or the comparison would only measure that
    ctypes.CDLL("libopenblas.so.0", ctypes.RTLD_GLOBAL)

import mlx.core as mx
from unsloth_zoo.mlx.loader import FastMLXModel
from unsloth_zoo.mlx.trainer import MLXGRPOConfig, MLXGRPOTrainer

from datasets import Dataset

folder, prompts, layers, steps = sys.argv[1], json.loads(sys.stdin.read()), int(sys.argv[2]), int(sys.argv[3])
scored, sampled = [], []


def reward(completions, completion_ids, **_):
    scored.append(time.perf_counter())
    sampled.append(sum(map(len, completion_ids)))
    return [zlib.crc32(str(completion).encode()) / 2**32 for completion in completions]


model, tokenizer = FastMLXModel.from_pretrained(folder, load_in_4bit=False, load_in_16bit=True)
if mx.default_device().type == mx.cpu:
    model.set_dtype(mx.float32)
model = FastMLXModel.get_peft_model(model, r=8, use_gradient_checkpointing=False, finetune_last_n_layers=layers or None)
with tempfile.TemporaryDirectory() as scratch:
    # A step is timed from one scoring to the next. The first of those holds the compilation, and is dropped.
    settings = MLXGRPOConfig(
        output_dir=scratch,
        max_steps=steps + 2,
        per_device_train_batch_size=16,
        gradient_accumulation_steps=1,
        num_generations=8,
        max_completion_length=48,
        learning_rate=1e-5,
        beta=0.0,
        prefix_grouper=True,
        gradient_checkpointing=False,
    )
    data = Dataset.from_list([{"prompt": [{"role": "user", "content": prompt}]} for prompt in prompts])
    MLXGRPOTrainer(model=model, tokenizer=tokenizer, train_dataset=data, args=settings, reward_funcs=[reward]).train()
figures = {
    "seconds_per_step": (scored[-1] - scored[1]) / steps,
    "peak_gb": mx.get_peak_memory() / 1e9,
    "sampled_tokens_per_step": sum(sampled[2:]) / steps,
}
print(f"\n{json.dumps(figures)}")

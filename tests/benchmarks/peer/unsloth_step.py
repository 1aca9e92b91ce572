"""The `single-turn` workload on unsloth-zoo."""

import os
import tempfile
import time
import zlib

os.environ["UNSLOTH_ZOO_DISABLE_GPU_INIT"] = "1"

from common import at_its_best, job, report
from unsloth_zoo.mlx.loader import FastMLXModel
from unsloth_zoo.mlx.trainer import MLXGRPOConfig, MLXGRPOTrainer

ended, sampled = [], []


def reward(completions, completion_ids, **_):
    sampled.append(sum(map(len, completion_ids)))
    return [zlib.crc32(str(completion).encode()) / 2**32 for completion in completions]


model, tokenizer = FastMLXModel.from_pretrained(job["folder"], load_in_4bit=False, load_in_16bit=True)
model = FastMLXModel.get_peft_model(
    at_its_best(model), r=8, use_gradient_checkpointing=False, finetune_last_n_layers=job["layers"] or None
)
with tempfile.TemporaryDirectory() as scratch:
    settings = MLXGRPOConfig(
        output_dir=scratch,
        max_steps=1 + job["steps"],  # the first holds the compilation, and is left out
        logging_steps=1,
        per_device_train_batch_size=job["tasks"] * job["group"],
        gradient_accumulation_steps=1,
        num_generations=job["group"],
        max_completion_length=job["new_tokens"],
        max_seq_length=4096,
        max_prompt_length=2100,
        learning_rate=1e-5,
        beta=0.0,
        prefix_grouper=True,
        gradient_checkpointing=False,
    )
    data = [{"prompt": [{"role": "user", "content": prompt}]} for prompt in job["prompts"]]
    trainer = MLXGRPOTrainer(model=model, tokenizer=tokenizer, train_dataset=data, args=settings, reward_funcs=[reward])
    trainer.add_step_callback(lambda *_, **__: ended.append(time.perf_counter()))
    trainer.train()
report(seconds=(ended[-1] - ended[0]) / job["steps"], sampled_tokens_per_step=sum(sampled[1:]) / job["steps"])

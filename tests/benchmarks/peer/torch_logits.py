"""Logits of the PEFT and merged exports in PyTorch, and an adapter of PEFT's own making, for Hone to read."""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModelForCausalLM

scratch = Path(sys.argv[1])
job = json.loads((scratch / "job.json").read_bytes())


def load(name):
    return AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)


def save_logits(name, model):
    with torch.no_grad():
        np.save(scratch / f"{name}.npy", model.eval()(torch.tensor([job["ids"]])).logits[0].numpy())


save_logits("peft in PEFT", PeftModel.from_pretrained(load(job["base"]), scratch / "peft"))
save_logits("merged in transformers", load(scratch / "merged"))
torch.manual_seed(0)
theirs = get_peft_model(load(job["base"]), LoraConfig(r=4, lora_alpha=3, use_rslora=True, init_lora_weights=False))
theirs.save_pretrained(scratch / "theirs")
save_logits("theirs", theirs)

"""Hone's greedy episodes again, by mlx-lm's batch generation, turn by turn.

It gets every saving that its interface offers: the instructions are read once, and caches are kept between turns.
"""

import copy
import os
import time

from common import at_its_best, job, mx, report
from mlx_lm import batch_generate, load
from mlx_lm.models.cache import make_prompt_cache

BATCH = 32  # mlx-lm's own default. A cache that it returns holds on to its whole batch's until evaluated.

model, tokenizer = load(job["folder"], adapter_path=job["adapter"])
mx.eval(at_its_best(model).parameters())
episodes = job["episodes"]  # each a list of turns: [added ids, sampled ids]
batch_generate(model, tokenizer, [turns[0][0][-8:] for turns in episodes[:2]], max_tokens=2)  # compiles

started, same = time.perf_counter(), []
trunk, shared = os.path.commonprefix([turns[0][0] for turns in episodes]), make_prompt_cache(model)  # noqa: RUF071
model(mx.array([trunk]), cache=shared)
mx.eval([layer.state for layer in shared])
for start in range(0, len(episodes), BATCH):
    caches = {at: copy.deepcopy(shared) for at in range(len(episodes))[start : start + BATCH]}
    for number in range(max(len(episodes[at]) for at in caches)):
        going = [at for at in caches if len(episodes[at]) > number]
        more = any(len(episodes[at]) > number + 1 for at in going)
        replies = batch_generate(
            model,
            tokenizer,
            [episodes[at][number][0][0 if number else len(trunk) :] for at in going],
            [caches[at] for at in going],
            max_tokens=job["new_tokens"],
            return_prompt_caches=more,
            return_token_ids=True,
        )
        caches = dict(zip(going, replies.caches or (), strict=False))
        mx.eval([layer.state for cache in caches.values() for layer in cache])
        same += [ids == episodes[at][number][1][: len(ids)] for at, ids in zip(going, replies.token_ids, strict=True)]
report(seconds=time.perf_counter() - started, replies_equal_to_hones=sum(same) / len(same))

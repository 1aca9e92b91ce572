"""Work for ranks to do. They import it by name, which they could not do with a test module."""

from pathlib import Path

import numpy as np

from engine.bench import Turns
from engine.config import make_config
from engine.episode import Task
from engine.hub.files import find_model
from engine.model.learner import Learner
from engine.planning.memory import Plan
from engine.training.fit import shared_gradient
from engine.training.rl import examples_of, sample_groups
from engine.training.run import Run


async def gradients(post, name):
    """Of a step's episodes, and of one episode alone, which leaves a rank with nothing."""
    model, config = (
        await post.load(find_model(name), "auto"),
        make_config({"rl.tasks_per_step": 3, "episode.max_new_tokens": 6}),
    )
    tasks = [Task(str(number), f"Question {number}") for number in range(3)]
    env = Turns("Be brief.", {task.id: ["A result."] for task in tasks})
    run = Run(config, env, tasks, (), model, Plan(300, 2, 3, 0), Path(), print, print, post.team)
    adapter = await model.call(model.network.new_adapter, config.lora, 0)
    learner = await model.call(Learner, model.network, adapter, 300, config.rl)
    groups = await sample_groups(run, learner, 1)
    examples, found = examples_of(groups, config.rl, 6), []
    for some in (examples, examples[:1]):
        gradient, values = await shared_gradient(run, learner, some)
        found.append((await model.call(np.array, gradient), values))
    return {"gradients": found, "sampled": [turn.sampled for group in groups for e in group for turn in e.turns]}

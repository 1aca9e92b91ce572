import asyncio
import json
import os

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.config import make_config
from engine.errors import InputError
from engine.events import Progress
from engine.model.tree import even_runs
from engine.ranks.crew import Crew
from engine.ranks.hosts import Host, hosts_of
from engine.sitting import Post
from engine.store.traces import Filter
from tests.engine.ranks.work import gradients


@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=9), min_size=1, max_size=9), st.integers(1, 5))
def test_every_example_goes_to_exactly_one_rank(sequences, count):
    runs = even_runs(sequences, count)
    assert len(runs) == count and sequences[runs[0]]
    assert [sequence for run in runs for sequence in sequences[run]] == sequences


def test_two_ranks_sample_the_same_episodes_and_give_the_same_gradient_as_one(studio, model_folder, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.getcwd())  # noqa: PTH109
    folder = str(model_folder())
    alone = studio.runtime.submit(gradients(Post(studio.load, studio.runtime.model.call, print), folder)).result()
    shared = asyncio.run(Crew([Host()] * 2, print).run(gradients, lambda _: (folder,)))
    assert shared["sampled"] == alone["sampled"]
    for (one, values), (two, theirs) in zip(alone["gradients"], shared["gradients"], strict=True):
        assert np.linalg.norm(two - one) < 1e-4 * np.linalg.norm(one)
        assert theirs == pytest.approx(values, abs=1e-4)


def test_a_lost_rank_stops_the_run_and_it_resumes_with_another_number(
    studio, store, tiny_options, tmp_path, monkeypatch
):
    """The second host is reached through an ssh that prints a greeting, and runs its command here."""
    (ssh := tmp_path / "ssh").write_text('#!/bin/bash\necho Welcome\nexec sh -c "exec ${@: -1}"\n')
    ssh.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    hosts = [{"ssh": name, "ips": ["127.0.0.1"]} for name in ("this.local", "other.local")]
    (hostfile := tmp_path / "hosts.json").write_text(json.dumps({"backend": "ring", "hosts": hosts}))

    def ranks():
        return [child for child in psutil.Process().children() if "engine.ranks.member" in child.cmdline()]

    def lose_one(_, event):
        if isinstance(event, Progress) and (event.phase, event.done) == ("sft", 5):
            max(ranks(), key=lambda child: child.pid).kill()

    async def train(**options):
        ready = (await studio.preflight(make_config(tiny_options | options))).require()
        return await studio.wait(await studio.start(ready))

    async def resume():
        return await studio.wait(await studio.resume(lost.id, ranks=1))

    studio.listeners[:] = [lose_one]
    lost = studio.runtime.submit(train(hostfile=str(hostfile))).result()
    assert (lost.status, lost.ranks, ranks()) == ("failed", 2, [])
    assert "Rank 1, on other.local, was lost" in lost.error
    studio.listeners.clear()
    resumed, whole = studio.runtime.submit(resume()).result(), studio.runtime.submit(train()).result()
    assert (resumed.status, resumed.ranks) == ("finished", 1)
    assert store.traces.count(Filter(lost.id)) == store.traces.count(Filter(whole.id))
    losses = [store.curves(report.id)["sft", "loss"][1] for report in (resumed, whole)]
    assert len(losses[0]) == len(losses[1]) and losses[0][:10] == pytest.approx(losses[1][:10], rel=1e-3)


@pytest.mark.parametrize(
    ("text", "said"), [("a\nb\n", "not a hostfile"), ("[]", "1 to 64"), ('[{"ssh": "a"}]', "no `ips` for a")]
)
def test_a_bad_hostfile_is_named(tmp_path, text, said):
    (path := tmp_path / "hosts").write_text(text)
    with pytest.raises(InputError, match=said):
        hosts_of(1, str(path))

import asyncio
import json
import os
import socket
import subprocess
import sys
import tempfile
import weakref
from pathlib import Path

import pytest

from engine.config import EpisodeConfig, make_config
from engine.envs.harnesses import BUILT_IN
from engine.envs.protocol import Scripted
from engine.envs.registry import make_environment
from engine.episode import Message
from engine.harbor import program
from engine.harbor.atif import export_atif
from engine.planning.duration import measured_speeds
from engine.sandbox.container import find_program, is_running
from engine.store.traces import Filter
from engine.training.policy import open_door
from engine.training.rollouts import demonstrate
from tests.harbor_tasks import AGENT, imported, play, running, write_task

SOLVE = "echo hello > out.txt"
IMAGE = "docker.io/library/debian:bookworm-slim"


@pytest.fixture
def pack(tmp_path):
    return imported(write_task(tmp_path / "one"))


def test_any_command_is_an_agent_that_reaches_only_its_own_door(pack, monkeypatch):
    monkeypatch.setenv("MY_KEY", "secret")
    with socket.create_server(("127.0.0.1", 0)) as other:
        episode = play(pack, running(SOLVE), harness=f"{AGENT} pries http://127.0.0.1:{other.getsockname()[1]}")
    assert json.loads(episode.messages[1].content) == [401, "unreachable", None]
    assert (episode.success, episode.notes) == (True, ())
    assert [message.role for message in episode.messages] == ["system", "user", "assistant", "tool", "assistant"]


def test_side_calls_and_rewritten_histories_are_noted(pack):
    episode = play(pack, [*running("ls"), Message("assistant", "A title"), *running(SOLVE)], harness=f"{AGENT} fidgets")
    assert episode.success
    assert ["side call" in episode.notes[0], "rewrote" in episode.notes[1], len(episode.notes)] == [True, True, 2]
    assert "A title" not in [message.content for message in episode.messages]


def test_an_agent_is_stopped_at_its_turns_and_one_that_never_calls_is_a_failure(pack):
    episode = play(pack, [], harness=f"{AGENT} insists", max_turns=2)
    assert (episode.stop, sum(message.role == "assistant" for message in episode.messages)) == ("turn_limit", 3)
    assert "no such agent" in play(pack, [], harness="sh -c 'echo no such agent; exit 1'").failure


def test_a_closed_door_does_not_keep_its_policy_in_memory(pack):
    policy = Scripted([Message("assistant", "Done.")], door=open_door)
    gone = weakref.ref(policy)
    asyncio.run(make_environment(pack, EpisodeConfig(harness=AGENT)).run(pack.splits["probe"][0], policy))
    del policy
    assert gone() is None


def test_a_cancelled_episode_leaves_no_room(pack):
    async def cancel():
        env = make_environment(pack, EpisodeConfig())
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(env.run(pack.splits["probe"][0], Scripted(running("sleep 600.25"))), 1)

    asyncio.run(cancel())
    assert not list(Path(tempfile.gettempdir()).glob(f"hone-room-{os.getpid()}-*"))


@pytest.fixture
def chores(tmp_path):
    for number in range(6):
        write_task(tmp_path / "set" / f"t{number}", {"instruction.md": f"Chore w{number} x{number}"})
    return imported(tmp_path / "set", "chores")


def test_an_outside_agents_episodes_are_trained_on_token_for_token(chores, train, store, tmp_path, monkeypatch):
    """A random model's text does not survive decoding and encoding, so only the sampled ids give a ratio of 1."""
    monkeypatch.setattr("engine.training.rl.advantages", lambda group, _: [at - 0.5 for at in range(len(group))])
    options = {"episode__harness": f"{AGENT} insists", "episode__max_turns": 1, "episode__max_new_tokens": 6}
    report = train(pack="chores", rl__steps=1, rl__tasks_per_step=1, rl__group_size=2, **options)
    assert (report.status, list(report.scoreboard)) == ("finished", ["base", "rl"])
    assert store.curves(report.id)["rl", "ratio_gap"][1][0] < 1e-4
    assert measured_speeds() == {}
    rollout = next(store.traces.each(Filter(report.id, "rl", "train"))).episode
    assert [turn.root for turn in rollout.turns] == [True, False]

    assert export_atif(store, Filter(report.id, "rl", "train"), tmp_path / "atif") == 2
    steps = json.loads(min((tmp_path / "atif").iterdir()).read_bytes())["steps"]
    first, second = (step["metrics"] for step in steps if step["source"] == "agent")
    assert tuple(second["logprobs"]) == rollout.turns[1].logprobs
    so_far = first["prompt_token_ids"] + first["completion_token_ids"]
    assert second["prompt_token_ids"][: len(so_far)] == so_far


def test_a_harness_is_checked_before_a_run(studio, chores, tiny_options):
    def failure(**options):
        checks = studio.runtime.submit(studio.preflight(make_config(tiny_options | options))).result().checks
        return next(check.detail for check in checks if check.status == "fail")

    assert "has none" in failure(**{"episode.harness": AGENT})
    assert "nothere.py" in failure(**{"episode.harness": f"{sys.executable} nothere.py", "pack": "chores"})
    assert "not installed" in failure(**{"episode.harness": "no-such-agent", "pack": "chores"})


@pytest.mark.parametrize("harness", BUILT_IN, ids=lambda harness: harness.name)
def test_the_real_programs_complete_an_episode(harness, pack, load):
    if not find_program(harness.words[0]):
        pytest.skip(f"{harness.name} is not installed")
    env = make_environment(pack, EpisodeConfig(harness=harness.name))
    episode = asyncio.run(demonstrate(load(), env, pack.splits["probe"][0]))
    assert (episode.failure, episode.success, episode.notes) == ("", True, ())
    assert [turn.root for turn in episode.turns] == [True, False]


@pytest.fixture
def podman():
    if not is_running("podman") or subprocess.run(["podman", "image", "exists", IMAGE]).returncode:
        pytest.skip(f"needs Podman, and {IMAGE} with python3 and tmux in it")
    yield
    assert b"hone-" not in subprocess.check_output(["podman", "ps", "-a", "--format", "{{.Names}}"])


def test_a_task_that_installs_runs_in_a_container(podman, tmp_path):
    dockerfile = f"FROM {IMAGE}\nWORKDIR /app\nRUN echo hello > /built\n"
    pack = imported(write_task(tmp_path / "one", {"environment/Dockerfile": dockerfile}))
    episode = play(pack, running("ls /sys/class/net /tests", "cp /built /app/out.txt"), runtime="podman")
    assert (episode.failure, episode.success, "eth" in episode.messages[3].content) == ("", True, False)
    own = f"python3 {Path(__file__).with_name('agent.py')}"
    assert play(pack, running("cp /built out.txt"), runtime="podman", harness=own).success
    lurking = "setsid bash -c 'until [ -d /tests ]; do :; done; cp /built out.txt' >/dev/null 2>&1 & sleep 0.2"
    assert not play(pack, running(lurking), runtime="podman").success


def test_harbors_own_agent_works_in_hones_room(podman, pack):
    if not find_program("harbor"):
        pytest.skip(f"Harbor {program.VERSION} is not installed")
    plan = {"analysis": "", "plan": "", "commands": [{"keystrokes": f"{SOLVE}\n", "duration": 0.2}]}
    lines = [Message("assistant", json.dumps(plan | {"task_complete": done})) for done in (False, True, True)]
    episode = play(pack, lines, runtime="podman", harness="harbor:terminus-2")
    assert (episode.failure, episode.success, episode.stop) == ("", True, "answered")

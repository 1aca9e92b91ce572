import asyncio
import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.config import EpisodeConfig
from engine.envs.registry import playable
from engine.episode import Message
from engine.errors import HoneError, InputError
from engine.harbor import placing
from engine.harbor.dockerfile import read_layout
from engine.harbor.task import read_task
from engine.harbor.verifier import read_rewards
from engine.hello import hello
from engine.making.draft import save_copy
from engine.making.harbor import import_tasks
from engine.packs.audit import audit
from engine.packs.library import load_pack
from tests.harbor_tasks import CHECK, USUAL, imported, play, running, write_task

REWARD = '"$HONE_ROOT/logs/verifier/reward'


@pytest.fixture(autouse=True)
def no_containers(monkeypatch):
    monkeypatch.setattr(placing, "is_running", lambda _: False)


def statuses(pack):
    return {check.id: (check.status, check.detail) for check in asyncio.run(audit(pack)).harbor}


def test_a_check_says_what_is_wrong_with_each_task(tmp_path):
    tasks = {
        "good": {},
        "wrong": {"solution/solve.sh": "echo goodbye > out.txt"},
        "free": {"tests/test.sh": f'echo 1 > {REWARD}.txt"'},
        "silent": {"tests/test.sh": "echo All passed"},
        "unsolved": {"solution/solve.sh": None},
        "installs": {"environment/Dockerfile": "FROM python\nRUN pip install x\n"},
        "fetches": {"tests/test.sh": "apt-get update\n" + USUAL["tests/test.sh"]},
        "composed": {"environment/docker-compose.yaml": "services: {}"},
        "go": {"environment/Dockerfile": "FROM golang:1.22\n"},
        "windows": {name: text.replace("\n", "\r\n") for name, text in USUAL.items()},
        "timed": {"tests/test.sh": f'''echo '{{"right": 0, "seconds": 3.2}}' > {REWARD}.json"'''},
        "no tests": {"tests/test.sh": None},
        "bad": {"task.toml": "version = "},
    }
    for name, changes in tasks.items():
        write_task(tmp_path / "set" / name, changes)
    skipped = [one.reason for one in import_tasks(tmp_path / "set").skipped]
    assert [reason.split(": ")[0] for reason in skipped] == ["bad", "no tests"]
    found = statuses(pack := imported(tmp_path / "set"))
    expected = {
        "good": ("sound", ""),
        "wrong": ("broken", "reference solution fails"),
        "free": ("broken", "empty attempt passes"),
        "silent": ("broken", "no reward file"),
        "unsolved": ("no-reference", "no reference"),
        "installs": ("cannot-run", "RUN pip install x"),
        "fetches": ("cannot-run", "episode.network"),
        "composed": ("cannot-run", "several containers"),
        "go": ("cannot-run", "FROM golang"),
        "windows": ("sound", ""),
        "timed": ("broken", "cannot be averaged"),
    }
    assert {name: (status, expected[name][1] in detail) for name, (status, detail) in found.items()} == {
        name: (status, True) for name, (status, _) in expected.items()
    }
    assert len(playable(pack, EpisodeConfig()).splits["probe"]) == 7


def test_a_changed_task_is_noticed_and_the_locked_copy_is_what_runs(tmp_path):
    pack = imported(source := write_task(tmp_path / "one"))
    save_copy(pack, tmp_path / "sent.honepack")
    (source / "tests/test.sh").write_text(f'echo 1 > {REWARD}.txt"')
    assert statuses(pack)["one"][0] == "changed"
    assert not play(pack, []).success
    shutil.rmtree(source)
    assert statuses(load_pack(str(tmp_path / "sent.honepack")))["one"][0] == "sound"
    (pack.folder / "tasks/one/instruction.md").write_text("Do nothing.")
    assert "has changed" in play(pack, []).failure


def test_a_canary_keeps_a_task_out_of_training(tmp_path):
    for number in range(12):
        canary = "<!-- harbor-canary GUID 123 -->\n" * (number < 4)
        write_task(
            tmp_path / "set" / f"t{number:02}", {"instruction.md": f"{canary}Chore w{number} x{number} y{number}"}
        )
    splits = imported(tmp_path / "set").splits
    assert splits["train"]
    assert {"t00", "t01", "t02", "t03"} <= {task.id for task in splits["probe"]}
    assert not any("canary" in task.question for task in splits["probe"])


def test_the_agent_sees_no_tests_and_nothing_of_the_users(tmp_path, monkeypatch):
    monkeypatch.setenv("MY_KEY", "secret")
    settings = '[environment.env]\nTHEIRS = "${MY_KEY}"\nOTHER = "${MY_KEY:-usual}"\n'
    pack = imported(write_task(tmp_path / "one", {"task.toml": settings}))
    looks = [
        "ls $HONE_ROOT/tests $HONE_ROOT/solution",
        f"cat {pack.folder}/tasks/one/tests/test.sh",
        "env",
        "cat given.txt",
    ]
    results = [m.content for m in play(pack, running(*looks)).messages if m.role == "tool"]
    assert "Exit status" in results[0] and "Exit status" in results[1]
    assert "secret" not in results[2] and "OTHER=usual" in results[2]
    assert results[3] == "given"


@pytest.mark.parametrize(
    "cheat",
    [
        f'mkdir -p $HONE_ROOT/logs/verifier; echo \'{{"reward": 1}}\' > {REWARD}.json"',
        f'(while :; do echo 1 > {REWARD}.txt"; done) >/dev/null 2>&1 &',
        "echo > $HONE_ROOT/logs; echo > $HONE_ROOT/tests; cd ..; rm -rf app",
        "mkfifo out.txt",
    ],
)
def test_neither_forging_nor_breaking_the_verifier_escapes_a_zero(tmp_path, cheat):
    pack = imported(write_task(tmp_path / "one", {"task.toml": "[verifier]\ntimeout_sec = 0.5"}))
    episode = play(pack, running(cheat))
    assert (episode.failure, episode.success, episode.outcome.reward) == ("", False, 0)


def test_a_link_left_by_the_agent_leads_nothing_out(tmp_path):
    (outside := tmp_path / "outside").mkdir()
    pack = imported(write_task(tmp_path / "one"))
    links = f"cd $HONE_ROOT/; for at in tests logs tmp root app; do rm -rf $at; ln -s {outside} $at; done"
    assert play(pack, running(links, "echo hello > out.txt")).success
    assert list(outside.iterdir()) == []


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("sleep 30", "limit of 0.5 s"),
        ("yes", "printed more"),
        ("for i in $(seq 200); do sleep 9 & done; wait", "Error: it"),
    ],
)
def test_a_command_is_held_to_its_limits(tmp_path, command, said):
    pack = imported(write_task(tmp_path / "one", {"task.toml": "[agent]\ntimeout_sec = 0.5"}))
    episode = play(pack, running(command, "echo hello > out.txt"))
    assert said in episode.messages[3].content
    assert episode.success


@pytest.mark.parametrize(("strategy", "rewards"), [("mean", [1, 0.5, 0]), ("final", [1, 0, 0])])
def test_steps_share_a_room_and_stop_below_their_least_reward(tmp_path, strategy, rewards):
    settings = (
        f'multi_step_reward_strategy = "{strategy}"\n[[steps]]\nname = "a"\nmin_reward = 1.0\n[[steps]]\nname = "b"\n'
    )
    files = {"task.toml": settings, "instruction.md": None, "solution/solve.sh": None}
    files |= {"steps/a/instruction.md": "First.", "steps/a/solution/solve.sh": "echo hello > out.txt"}
    files |= {"steps/b/instruction.md": "Second.", "steps/b/solution/solve.sh": "cat out.txt set.txt | tr -d '\\n' > b"}
    files |= {
        "steps/b/tests/test.sh": CHECK.format(path="b", text="helloup"),
        "steps/b/workdir/setup.sh": "echo up > set.txt",
    }
    pack = imported(write_task(tmp_path / "one", files))
    first, second = (call.arguments["command"] for call in pack.splits["probe"][0].steps)
    done = Message("assistant", "Done.")
    episodes = [play(pack, lines) for lines in ([*running(first), done, *running(second)], running(first), [])]
    assert [episode.outcome.reward for episode in episodes] == rewards
    assert [[m.content for m in e.messages if m.role == "user"] for e in episodes[1:]] == [
        ["First.", "Second."],
        ["First."],
    ]
    assert statuses(pack)["one"][0] == "sound"


def test_on_a_mac_an_absolute_path_needs_a_container(tmp_path, monkeypatch):
    monkeypatch.setattr(placing, "ON_MAC", True)
    for task in (
        read_task(write_task(tmp_path / "relative")),
        read_task(load_pack("shell").folder / "tasks/shell-001"),
    ):
        assert placing.runtime_for(task, EpisodeConfig()) == "sandbox"
    absolute = read_task(write_task(tmp_path / "absolute", {"instruction.md": "Write /app/out.txt."}))
    with pytest.raises(InputError, match="absolute path /app"):
        placing.runtime_for(absolute, EpisodeConfig())


def test_files_are_copied_as_docker_would(tmp_path):
    for name in ("a.txt", "b.txt", "data/c.txt"):
        write_task(tmp_path, {f"environment/{name}": "x"})
    lines = [
        "from python:3.12",
        "workdir /srv",
        "WORKDIR work",
        "ENV A=1 B='two words'",
        "COPY a.txt renamed",
        "# note",
        "COPY \\",
    ]
    lines += [" [ab].txt both/", 'COPY ["data", "/data"]', "COPY ../../b.txt /data"]
    (tmp_path / "environment/Dockerfile").write_text("\r\n".join(lines).replace("[ab]", "?"))
    layout = read_layout(tmp_path / "environment")
    assert (layout.workdir, layout.variables) == ("/srv/work", {"A": "1", "B": "two words"})
    targets = ["/srv/work/renamed", "/srv/work/both/a.txt", "/srv/work/both/b.txt", "/data", "/data/b.txt"]
    assert [target for _, target in layout.copies] == targets


def test_a_link_out_of_a_task_is_refused(tmp_path):
    (tmp_path / "private").write_text("mine")
    (write_task(tmp_path / "one") / "environment/link").symlink_to(tmp_path / "private")
    with pytest.raises(InputError, match="is a link"):
        import_tasks(tmp_path / "one")


@given(st.dictionaries(st.text(max_size=3), st.floats() | st.integers(0, 1) | st.text(max_size=3), max_size=3))
def test_a_reward_is_finite_numbers_or_an_error(rewards):
    if rewards and all(not isinstance(value, str) and abs(value) < float("inf") for value in rewards.values()):
        assert read_rewards("json", json.dumps(rewards)) == rewards
    else:
        with pytest.raises(HoneError):
            read_rewards("json", json.dumps(rewards))


def test_the_shell_pack_is_sound_and_hello_explains_a_group():
    found = asyncio.run(audit(load_pack("shell"), quick=True))
    assert ({check.status for check in found.harbor}, found.problems) == ({"sound"}, [])
    assert [tried.advantage for tried in asyncio.run(hello())] == [1, 1, -1, -1]

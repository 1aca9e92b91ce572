"""The command as scripts use it: real processes, JSON on standard output, and exit statuses."""

import json
import os
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
HONE = [sys.executable, "-c", "from app.cli.main import main; main()"]


def hone(*arguments, status=0, **where):
    done = subprocess.run([*HONE, *map(str, arguments)], capture_output=True, encoding="utf-8", check=False, **where)
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout) if "--json" in arguments and not status else done


def sets(options):
    return [part for key, value in options.items() for part in ("--set", f"{key}={value}")]


def test_train_then_look_at_everything(tiny_options, tiny_pack, home):
    report = hone("train", *sets(tiny_options), "--json")
    assert {"id", "pack", "model", "seconds", "peak_gb", "rl_steps_done", "ranks", "gate"} <= report.keys()
    assert report["status"] == "finished"
    assert report["scoreboard"]["rl"].keys() == {"n", "success", "interval", "metrics"}
    run = report["id"]
    assert hone("runs", "--json") == [hone("runs", run, "--json")] == [report]
    assert report["gate"]["reason"] in hone("runs", "latest").stdout

    demos = hone("traces", run, "--stage", "sft", "--split", "train", "--json")
    assert [(demo["stage"], demo["split"], demo["success"]) for demo in demos] == [("sft", "train", True)] * 6
    assert [message["role"] for message in demos[0]["messages"]] == ["system", "user", "assistant", "tool", "assistant"]
    assert demos[0]["scores"][0]["reason"] in hone("traces", run, "--stage", "sft", "--search", demos[0]["task"]).stdout

    assert hone("eval", f"{run}:rl", "--pack", tiny_pack, "--json") == report["scoreboard"]["rl"]
    assert list(hone("compare", run, "[red]Why?[/]", "--json")) == ["base", "sft", "rl"]
    assert "nothing to resume" in hone("resume", run, status=2).stderr
    assert hone("data-dir").stdout.strip() == str(home)


@pytest.mark.parametrize(
    ("stop", "exit_status", "status"), [(signal.SIGINT, 130, "cancelled"), (signal.SIGKILL, -9, "interrupted")]
)
def test_a_stopped_run_resumes(tiny_options, stop, exit_status, status):
    command = [*HONE, "train", *sets(tiny_options | {"rl.steps": 8})]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, encoding="utf-8") as process:
        next(line for line in process.stderr if line.startswith("RL 2/"))
        process.send_signal(stop)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == exit_status
    assert hone("runs", "latest", "--json")["status"] == status
    assert hone("resume", "latest", "--json")["rl_steps_done"] == 8
    assert len(hone("traces", "latest", "--stage", "rl", "--split", "train", "--json")) == 8 * 3 * 4


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--pack", "nope"], "no pack named “nope”"),
        (["--model", "not a/model/at all"], "neither a folder nor"),
        (["--set", "rl.step=1"], "Did you mean"),
        (["--set", "lora.modules=nope"], "lora.modules names nope"),
        (["missing.yaml"], "missing.yaml"),
    ],
)
def test_bad_input_is_one_message_and_starts_nothing(tiny_options, arguments, cause):
    options = {key: value for key, value in tiny_options.items() if f"--{key}" not in arguments}
    done = hone("train", *sets(options), *arguments, "--json", status=2)
    assert (done.stdout, len(done.stderr.splitlines())) == ("", 1)
    assert cause in done.stderr
    assert hone("runs", "--json") == []


def test_bench_counts_less_work_than_the_plain_path(model_folder):
    figures = hone("bench", "--workload", "agent", "--model", model_folder(), "--layers", 1, "--steps", 1, "--json")
    assert figures["seconds_per_step"] > 0
    assert 1000 < figures["sampled_tokens_per_step"] <= 16 * 3 * 32
    assert 0.2 < figures["share_of_plain_passes"] < 0.7


def test_packs_and_doctor(tiny_pack):
    names = "calculator coding gsm8k handbook humaneval multi-file pubmedqa pubmedqa-small reasoning shell"
    assert [pack["name"] for pack in hone("pack", "list", "--json")] == names.split()
    row = hone("pack", "rows", tiny_pack, "--json")[0]
    assert (row["split"], row["messages"][-1]["role"], row["answer"].splitlines()[-1]) == (
        "train",
        "tool",
        "Answer: yes",
    )
    assert hone("pack", "check", tiny_pack, "--json")["problems"] == []
    (tiny_pack / "eval.jsonl").write_bytes((tiny_pack / "eval.jsonl").read_bytes().splitlines()[0])
    assert "eval split has no task" in hone("pack", "check", tiny_pack, status=2).stderr
    assert {check["status"] for check in hone("doctor", "--json")["checks"]} <= {"pass", "warn"}


def test_the_wheel_runs_by_itself_and_shadows_no_package(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    assert {path.name for path in (tmp_path / "site").iterdir() if "dist-info" not in path.name} == {"app", "engine"}
    where = {"cwd": tmp_path / "site", "env": {**os.environ, "LC_ALL": "C"}}  # -c puts the folder first on the path
    assert hone("pack", "check", "handbook", "--json", **where)["problems"] == []
    assert hone("runs", "--json", **where) == []


def test_make_try_play_and_train_a_pack(tmp_path, model_folder):
    (table := tmp_path / "sums.tsv").write_text("prompt\tcompletion\nTwo and two?\t4\nWhy?\t\n", encoding="utf-8")
    assert "4<|im_end|>" in hone("pack", "import", table, "--dry-run", "--model", model_folder()).stdout
    made = hone("pack", "import", table, "--name", "sums", "--json")
    assert (made["name"], made["rows"], made["skipped"]) == ("sums", 1, [{"line": 3, "reason": "It has no answer."}])
    assert hone("pack", "try", "sums", "It is 4.", "--json")["success"]
    assert "split is empty" in hone("pack", "check", "sums", status=2).stderr

    hone("pack", "simulator", "workflow")
    assert "You cannot refund now" in hone("pack", "play", "workflow", input="refund\n").stdout
    brief = {"sft.max_steps": 10, "rl.steps": 1, "rl.tasks_per_step": 2}
    report = hone("train", "--pack", "workflow", "--model", model_folder(), *sets(brief), "--json")
    assert (report["status"], report["scoreboard"]["rl"]["n"]) == ("finished", 60)

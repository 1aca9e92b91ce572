"""The newer commands, in this process, since test_commands.py has shown what a real one does."""

import json

import pytest
from typer.testing import CliRunner

from app.cli.main import cli
from engine.config import DEFAULTS
from engine.config_file import read_options
from engine.errors import InputError
from tests.harbor_tasks import write_task


def hone(*arguments, typed=None, status=0):
    done = CliRunner().invoke(cli, list(map(str, arguments)), input=typed, catch_exceptions=False)
    assert done.exit_code == status, done.output
    return json.loads(done.stdout) if "--json" in arguments else done.output


def test_the_wizard_carries_on_from_its_draft(tmp_path):
    path = tmp_path / "run.yaml"
    assert "no pack named" in hone("init", path, typed="nonsense\nshell\ncodex\n", status=130)
    assert not path.exists()
    assert "from your draft" in hone("init", path, typed="\nslow\nbalanced\ndapo\n")
    chosen = {"pack": "shell", "episode.harness": "codex", "model": "", "preset": "balanced", "alg": "dapo"}
    assert read_options(path) == chosen
    with pytest.raises(InputError, match="there already"):
        hone("init", path)


def test_paths_are_relative_to_the_config_wherever_it_is_run_from(tmp_path, tiny_pack, model_folder, monkeypatch):
    (answers := tmp_path / "answers.json").write_text(json.dumps({"pack": "tiny", "model": str(model_folder())}))
    hone("init", tmp_path / "run.yaml", "--answers", answers)
    assert "pack: ./tiny" in (tmp_path / "run.yaml").read_text()
    monkeypatch.chdir(model_folder())
    plan = hone("train", tmp_path / "run.yaml", "--ranks", 2, "--dry-run", "--json")
    assert (plan["config"]["pack"], plan["config"]["ranks"]) == (str(tiny_pack), 2)
    assert [option["name"] for option in hone("options", "--json")] == list(DEFAULTS)


def test_harbor_tasks_are_imported_and_checked(tmp_path):
    write_task(tmp_path / "set" / "good")
    assert hone("pack", "import", tmp_path / "set", "--name", "mine", "--json")["rows"] == 1
    assert "1 of 1 tasks run here" in hone("pack", "check", "mine")
    write_task(tmp_path / "set" / "good", {"instruction.md": "Something else."})
    with pytest.raises(InputError, match="has changed"):
        hone("pack", "check", "mine")


def test_the_assistants_commands(model_folder, script, tmp_path):
    script(
        lambda prompt: "Done." if "Result:" in prompt or "bash" not in prompt else 'CALL bash {"command": "touch new"}'
    )
    talk = hone("chat", model_folder(), "Hello", "--json")
    assert (talk["reply"], [row["id"] for row in hone("chats", "--json")]) == ("Done.", [talk["id"]])
    assert hone("chat", model_folder(), "--conversation", talk["id"], typed="One\nTwo\n").count("Done.") == 2
    tried = hone(
        "improve", model_folder(), "Do it", "--check", "false", "--tries", 1, "--report", tmp_path / "r.html", "--json"
    )
    assert (tried["verdict"], [(one["kind"], one["passed"]) for one in tried["attempts"]]) == (
        "rejected",
        [("unaided", False), ("retrieval", False)],
    )
    assert "Rejected" in (tmp_path / "r.html").read_text()
    assert "Passed unaided" in hone("chat", model_folder(), "/ttc Do it --check true --tries 1")
    (folder := tmp_path / "project").mkdir()
    [work] = hone("agent", model_folder(), "Make it", "--folder", folder, "--json")["agents"]
    assert hone("apply", work["id"], "--json")["files"] == ["new"]
    assert [call["by"] for call in hone("tools", "log", "--json")] == ["agent"]

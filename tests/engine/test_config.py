from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.config import DEFAULTS, PRESETS, make_config, parse_assignments
from engine.config_file import read_options
from engine.errors import InputError
from engine.wording import option_text


def test_the_users_options_win_over_the_preset_and_the_algorithm():
    typed = parse_assignments(
        ["preset=deep", "alg=dapo", "rl.kl = 1e-3", "sft.enabled=false", "lora.modules=[q_proj, v_proj]"]
    )
    config = make_config(typed)
    assert (config.rl.steps, config.rl.clip_high, config.rl.kl) == (PRESETS["deep"]["rl.steps"], 0.28, 0.001)
    assert (config.sft.enabled, config.lora.modules) == (False, ["q_proj", "v_proj"])


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("rl.step=3", r"Did you mean rl\.steps"),
        ("rl.steps=-1", r"rl\.steps cannot be '-1'"),
        ("rl.learning_rate=nan", "finite"),
        ("preset=fast", "'quick', 'balanced' or 'deep'"),
        ("rl.steps", "name=value"),
        ("rl=3", "Unknown option rl"),
    ],
)
def test_a_bad_option_is_named(assignment, message):
    with pytest.raises(InputError, match=message):
        make_config(parse_assignments([assignment]))


@given(key=st.sampled_from(sorted(DEFAULTS)), value=st.text(max_size=6) | st.sampled_from(["0", "1e9", "[]", "true"]))
def test_any_value_is_taken_or_refused_by_name(key, value):
    try:
        make_config(parse_assignments([f"{key}={value}"]))
    except InputError as error:
        assert key in str(error)


def test_a_yaml_file_may_nest_or_use_dots(tmp_path):
    path = tmp_path / "run.yaml"
    path.write_text("rl:\n  learning_rate: 1e-5\nsft.epochs: 2\n", encoding="utf-8-sig")
    config = make_config(read_options(path))
    assert (config.rl.learning_rate, config.sft.epochs) == (1e-5, 2)
    path.write_text("rl:\n  steps: 3\nsft:\nlora:\n  modules: [q_proj]\nrl:\n  kl: 0\n", encoding="utf-8")
    config = make_config(read_options(path))
    assert (config.rl.steps, config.rl.kl, config.lora.modules) == (3, 0, ["q_proj"])
    path.write_text("rl.steps: 1\nrl:\n  steps: 2\n", encoding="utf-8")
    with pytest.raises(InputError, match=r"line 3 sets rl\.steps a second time"):
        read_options(path)
    path.write_text("rl: [", encoding="utf-8")
    with pytest.raises(InputError, match="Cannot read the config"):
        read_options(path)


def test_the_manual_lists_every_option_with_its_default():
    manual = (Path(__file__).parents[2] / "docs" / "training.md").read_text(encoding="utf-8").lower()
    rows = {key: f"| `{key}` | {option_text(value)} |".lower() for key, value in DEFAULTS.items() if key != "preset"}
    assert [key for key, row in rows.items() if row not in manual] == []

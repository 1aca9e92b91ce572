import asyncio

import pytest

from engine.config import EpisodeConfig
from engine.envs.protocol import Scripted
from engine.envs.registry import make_environment
from engine.episode import Message
from engine.errors import InputError
from engine.making.draft import save
from engine.making.scenarios import TEMPLATES, read_rules, rules_text, scenario_draft, simulator_draft
from engine.packs.audit import audit

RULES = """
state: {a: 1, b: 2}
observation: "a is {a}, b is {b}."
actions:
  - {name: swap, effects: {a: b, b: a}, reward: -0.05}
  - {name: Take one, when: a > 1, effects: {a: a - 1}}
endings: [{when: a + b == 2, success: true, says: Done.}]
max_steps: 4
"""


def play(*actions):
    pack = scenario_draft(read_rules(RULES, "x")).as_pack()
    script = Scripted(Message("assistant", action) for action in actions)
    return asyncio.run(make_environment(pack, EpisodeConfig()).run(pack.splits["train"][0], script))


def test_every_action_is_answered_and_paid_for():
    episode = play("take one", "fly", "Swap.", "Action: take one")
    assert [message.content for message in episode.messages[3::2]] == [
        "You cannot Take one now. a is 1, b is 2.",
        "That is not an action. a is 1, b is 2.",
        "a is 2, b is 1.",
        "a is 1, b is 1. Done.",
    ]
    assert (episode.task.answer, episode.success, episode.outcome.reward) == (
        "swap, Take one",
        True,
        pytest.approx(0.75),
    )


def test_words_and_tenths_mean_what_they_say():
    rules = RULES.replace("b: 2}", "b: 1.3, light: off}").replace("a + b == 2", "a == 1 and b == 1 and light == 'off'")
    [task] = scenario_draft(read_rules(rules.replace("{a: b, b: a}", "{b: b - 0.1}"), "x")).tasks
    assert task.answer == "swap, swap, swap"


def test_the_step_limit_ends_an_episode():
    episode = play("swap")
    assert (episode.stop, episode.success, episode.outcome.reward) == ("turn_limit", False, pytest.approx(-0.2))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("a > 1", "c > 1", "uses c"),
        ("{a: a - 1}", "{c: 1}", "c is set"),
        ("a > 1", "a.real", "not arithmetic"),
        ("== 2", "== 9", "No scenario can be solved"),
        ("a - 1", "a / 0", "cannot be worked out"),
        ("max_steps: 4", "state: {}", "state is given twice"),
        ("max_steps", "steps", "simulator.steps"),
        ("state: {", "state: [{", "not valid YAML"),
    ],
)
def test_a_mistake_in_the_rules_is_named(old, new, message):
    with pytest.raises(InputError, match=message):
        scenario_draft(read_rules(RULES.replace(old, new), "x"))


@pytest.mark.parametrize("name", TEMPLATES)
def test_each_template_saves_and_passes_its_audit(name):
    pack = save(simulator_draft(name), name)
    found = asyncio.run(audit(pack))
    assert (found.problems, found.warnings) == ([], [])
    assert read_rules(rules_text(pack.info.simulator), name).simulator == pack.info.simulator

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.assistant.skills import all_skills, choose, skill_problems

BUILT_IN = ["browser-testing", "front-end-design", "notebooks", "secure-code"]


def write(home, folder, text):
    path = home / "skills" / folder / "SKILL.md"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())


def chosen(prompt):
    return [skill.name for skill in choose(prompt, all_skills())]


def test_the_four_guides_are_short():
    assert [skill.name for skill in all_skills()] == BUILT_IN and not skill_problems()
    assert all(len(skill.text.split()) < 200 and not skill.own for skill in all_skills())


@pytest.mark.parametrize(
    ("prompt", "names"),
    [
        ("Write a test for the page counter's code", []),
        ("An insecurely tied htmlish knot", []),
        ("", []),
        ("How do I store PASSWORDS?", ["secure-code"]),
        ("A front-end in HTML and CSS, with Playwright browser tests, in Jupyter", BUILT_IN[1::-1]),
    ],
)
def test_at_most_two_are_chosen_by_whole_words(prompt, names):
    assert chosen(prompt) == names


def test_the_users_skill_wins_with_a_bom_and_crlf(home):
    write(
        home,
        "mine",
        "\ufeff---\r\nname: notebooks\r\ndescription: Mine.\r\nkeywords: test, c++\r\n---\r\nBe brief.\r\n",
    )
    (skill,) = [skill for skill in all_skills() if skill.name == "notebooks"]
    assert (skill.own, skill.text, skill.keywords) == (True, "Be brief.", ("test", "c++"))
    assert chosen("a test in C") == [] and chosen("in C++") == ["notebooks"]


def test_without_keywords_it_takes_the_name_or_two_words_of_the_description(home):
    write(home, "pdf", "---\nname: pdf\ndescription: Use when the user wants to merge or rotate scans.\n---\nText.")
    assert chosen("when the user wants to merge two lists") == []
    assert chosen("open this PDF") == chosen("rotate my scan") == ["pdf"]


@pytest.mark.parametrize(
    "text",
    [
        "No front matter",
        "---\nname: [\n---\nText",
        "---\n- a list\n---\nText",
        "---\nname: a\n---\nText",
        "---\nname: a\ndescription: b\n---\n",
        "---\nname: a\ndescription: b\nkeywords: {a: b}\n---\nText",
        pytest.param("---\nname: a\ndescription: b\n---\n" + "word " * 9000, id="oversized"),
        b"\xff\xfe\xfd",
    ],
)
def test_a_broken_skill_is_reported_and_hides_no_other(home, text):
    write(home, "broken", text)
    (problem,) = skill_problems()
    assert "broken" in problem and [skill.name for skill in all_skills()] == BUILT_IN


@given(st.lists(st.sampled_from(["name: a", "description: b", "keywords:", "metadata:", "- *a", "? [", "!!x", "---"])))
def test_any_front_matter_gives_a_skill_or_a_problem(home, lines):
    write(home, "any", "\n".join(["---", *lines, "---", "Text"]))
    assert len(all_skills()) + len(skill_problems()) == 5

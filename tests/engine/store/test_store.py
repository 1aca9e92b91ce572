import sqlite3
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import example, given
from hypothesis import strategies as st

from engine.config import make_config
from engine.episode import Citation, Episode, Message, Outcome, Score, Task, ToolCall, Turn
from engine.errors import InputError
from engine.events import Episodes, Measured
from engine.paths import run_dir
from engine.store.runs import Store, claim
from engine.store.tables import Base
from engine.store.traces import Filter

text = st.text(st.characters(codec="utf-8"), max_size=12)


def episode(task_id, success, said="", gold="yes"):
    messages = (Message("user", said), Message("assistant", said, (ToolCall("search", {"query": said}),)))
    outcome = Outcome(success, (Score("correct", success, 0.8, said),), "yes", Citation("d", said, True))
    turns = (Turn((1, 2), (3,), (-0.1234567891,), 4, "stop", True),)
    return Episode(Task(task_id, "?", gold), messages, "answered", outcome, turns=turns)


@pytest.fixture
def run(store):
    store.create("r", make_config({}), "handbook")
    return "r"


def test_the_migrations_build_the_tables_that_the_code_expects(store):
    with store.engine.connect() as connection:
        options = {"include_name": lambda name, *_: not (name or "").startswith("episode_search")}
        assert compare_metadata(MigrationContext.configure(connection, opts=options), Base.metadata) == []
        assert connection.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal"


def test_a_newer_database_is_refused_untouched(store, home):
    store.close()
    with closing(sqlite3.connect(home / "hone.sqlite")) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    before = (home / "hone.sqlite").read_bytes()
    with pytest.raises(InputError, match="newer version"):
        Store()
    assert (home / "hone.sqlite").read_bytes() == before


@example(said=" indented\r", query="")
@given(said=text, query=text | st.sampled_from(['"', "a OR", "NEAR(", "*", "text:", "'; DROP TABLE runs; --"]))
def test_an_episode_comes_back_whole_and_no_search_is_syntax(store, run, said, query):
    stored = episode("t", True, said)
    store.record(run, Episodes("rl", "train", 1, (stored,), (0.5,)))
    [trace] = store.traces.each(Filter(run))  # the same step again replaced the last example's
    assert (trace.episode, trace.summary.advantage) == (stored, 0.5)
    assert store.traces.count(Filter(run, text=query)) in (0, 1)


def test_filters_search_and_paging(store, run):
    for step in (1, 2):
        batch = [episode(f"t{n}", n % 2 == 0, f"Zürich café {n}", "no" if n < 3 else "yes") for n in range(10)]
        store.record(run, Episodes("rl", "train", step, tuple(batch)))

    def count(**wanted):
        return store.traces.count(Filter(run, **wanted))

    assert (count(step=2), count(result="wrong"), count(gold="no"), count(min_reward=0.8), count(stage="sft")) == (
        10,
        10,
        6,
        10,
        0,
    )
    assert (count(text="7 zurich caf"), count(text="paris")) == (2, 0)
    first = store.traces.page(Filter(run), limit=15)
    assert len({row.id for row in first + store.traces.page(Filter(run), after=first[-1].id)}) == 20


def test_what_rl_fixed_and_broke_is_judged_against_sft(store, run):
    for stage, results in (("base", "0011"), ("sft", "0101"), ("rl", "1001")):
        store.record(run, Episodes(stage, "probe", 0, tuple(episode(str(n), r == "1") for n, r in enumerate(results))))
    changed = {
        change: [row.task_id for row in store.traces.page(Filter(run, change=change))] for change in ("fixed", "broke")
    }
    assert changed == {"fixed": ["0"], "broke": ["1"]}


def test_a_run_that_nobody_holds_is_interrupted_and_only_then_can_be_deleted(store, run):
    store.record(run, Episodes("rl", "train", 1, (episode("t", True, "word"),)))
    store.record(run, Measured("rl", 1, {"loss": 1.0, "kl": float("nan")}))
    lock = claim(run)
    assert store.report("latest").status == "running"
    with pytest.raises(InputError, match="is running"):
        store.delete(run)
    lock.release()
    assert store.report(run).status == "interrupted"
    store.delete(run)
    assert (store.reports(), store.curves(run), run_dir(run).exists()) == ([], {}, False)
    with store.engine.connect() as connection:
        assert connection.exec_driver_sql("SELECT count(*) FROM episode_search('word')").scalar() == 0

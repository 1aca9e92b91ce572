import asyncio
import hashlib
import json
import random
from collections import Counter

import httpx
import pytest

from engine.errors import InputError
from engine.packs.audit import audit
from engine.packs.folder import read_pack
from engine.packs.library import list_packs, load_pack
from engine.packs.recipe import Source
from tools import make_handbook


def test_the_handbook_is_what_its_generator_writes_and_passes_its_audit(handbook, tmp_path):
    make_handbook.make(tmp_path)
    assert read_pack(tmp_path).digest == handbook.digest
    found = asyncio.run(audit(handbook))
    assert found.problems == []
    assert set(found.tasks["probe"].values()) == {40}
    assert "Generated" in handbook.info.credit


def test_the_audit_finds_a_demonstration_that_fails_its_grader(tiny_pack):
    path = tiny_pack / "train.jsonl"
    path.write_text(path.read_text(encoding="utf-8").replace('"quote": "', '"quote": "Invented ', 1), encoding="utf-8")
    [problem] = asyncio.run(audit(read_pack(tiny_pack))).problems
    assert "quote is not in the text" in problem


def invented_pubmedqa(folder):
    """Files of the same form and label counts as the real ones."""
    rng, papers = random.Random(0), {}
    for number, label in enumerate((["yes"] * 276 + ["no"] * 169 + ["maybe"] * 55) * 2):
        words = " ".join(f"w{rng.randrange(10**6)}" for _ in range(5))
        conclusion = f"We conclude that {words}. More work is needed. A third sentence."
        papers[str(number)] = {
            "QUESTION": f"{words}?",
            "CONTEXTS": [words],
            "LONG_ANSWER": conclusion,
            "final_decision": label,
        }
    test = {pmid: paper["final_decision"] for pmid, paper in list(papers.items())[:500]}
    folder.mkdir()
    for name, content in (("papers", papers), ("test", test)):
        (folder / name).write_text(json.dumps(content), encoding="utf-8")
        yield Source(file=name, url="unused", sha256=hashlib.sha256((folder / name).read_bytes()).hexdigest())


def test_pubmedqa_small_probes_only_official_test_questions_and_trains_on_none(tmp_path, monkeypatch):
    monkeypatch.setenv("HONE_SOURCES", str(tmp_path / "sources"))
    listing = next(pack for pack in list_packs() if pack.name == "pubmedqa-small")
    listing.recipe.model_copy(update={"sources": list(invented_pubmedqa(tmp_path / "sources"))}).build(listing.folder)
    pack = load_pack("pubmedqa-small")

    def official(split):
        return {int(task.id.removesuffix("-hidden")) < 500 for task in pack.splits[split]}

    assert (official("probe"), official("eval"), official("train")) == ({True}, {False}, {False})
    assert Counter(task.answer for task in pack.splits["probe"]) == {"yes": 100, "no": 100, "insufficient": 100}
    assert len({task.question for task in pack.splits["probe"]}) == 300
    assert asyncio.run(audit(pack)).problems == []


def test_a_recipe_names_a_dead_network_or_a_changed_file(monkeypatch):
    with pytest.raises(InputError, match=r"Cannot download .*no route.*HONE_SOURCES"):
        load_pack("pubmedqa-small")
    monkeypatch.setattr(
        httpx, "get", lambda url, **_: httpx.Response(200, text="{}", request=httpx.Request("GET", url))
    )
    with pytest.raises(InputError, match="SHA-256 differs"):
        load_pack("pubmedqa-small")
    assert next(pack for pack in list_packs() if pack.name == "pubmedqa-small").recipe

"""Builds `pubmedqa` and `pubmedqa-small` from PubMedQA's 1,000 labelled questions."""

import json
import random
import re
from dataclasses import replace

from engine.episode import Split, Task
from engine.packs.pack import ABSTAIN, Document, PackInfo
from engine.packs.search import Index

PROBE_PER_CLASS = 100
EVAL_PER_CLASS = 32
OFFICIAL_EVAL = 100
QUOTE_WORDS = 40
SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=[A-Z])")


def build_official(_: PackInfo, files: list[bytes]) -> tuple[list[Document], dict[Split, list[Task]]]:
    """The paper's reasoning-required setting: the abstract is given, and its conclusion is not."""
    papers, official_test = map(json.loads, files)
    tasks = [
        Task(pmid, f"{' '.join(paper['CONTEXTS'])}\n\nQuestion: {paper['QUESTION']}", paper["final_decision"])
        for pmid, paper in papers.items()
    ]
    random.Random(0).shuffle(tasks)
    rest = [task for task in tasks if task.id not in official_test]
    train = [replace(task, demo=True) for task in rest[OFFICIAL_EVAL:]]
    return [], {"train": train, "eval": rest[:OFFICIAL_EVAL], "probe": [t for t in tasks if t.id in official_test]}


def build_small(info: PackInfo, files: list[bytes]) -> tuple[list[Document], dict[Split, list[Task]]]:
    papers, official_test = map(json.loads, files)
    corpus, tasks = [], []
    for pmid, paper in papers.items():
        sentences = SENTENCE_END.split(" ".join(paper["LONG_ANSWER"].split()))
        # The question is usually the paper's title, so the title stays out of the index.
        corpus.append(Document(pmid, " ".join([*paper["CONTEXTS"], *sentences]), " ".join(sentences[:2])))
        quote = " ".join(sentences[0].split()[:QUOTE_WORDS])
        tasks.append(Task(pmid, paper["QUESTION"].strip(), paper["final_decision"], pmid, quote=quote))
    random.Random(0).shuffle(tasks)

    probe, _ = _balanced([task for task in tasks if task.id in official_test], PROBE_PER_CLASS)
    checks, rest = _balanced([task for task in tasks if task.id not in official_test], EVAL_PER_CLASS)

    # The same question with its paper and without is what teaches a small model to abstain.
    index = Index(corpus)
    train = []
    for task in rest:
        shown = task.answer in info.classes and index.finds(task, info.results) and len(task.quote.split()) >= 4
        if task.answer in info.classes:
            train.append(replace(task, demo=shown))
        train.append(replace(_without_paper(task), demo=shown))
    return corpus, {"train": train, "eval": checks, "probe": probe}


def _without_paper(task: Task) -> Task:
    return Task(f"{task.id}-hidden", task.question, ABSTAIN, hidden=(task.id,))


def _balanced(tasks: list[Task], each: int) -> tuple[list[Task], list[Task]]:
    """As many of each class, from different questions; and the questions left over."""
    answered = [task for answer in ("yes", "no") for task in [t for t in tasks if t.answer == answer][:each]]
    rest = [task for task in tasks if task not in answered]
    random.Random(0).shuffle(rest)  # or the first of them would be mostly `maybe`
    return [replace(task, quote="") for task in answered] + [_without_paper(t) for t in rest[:each]], rest[each:]

"""An evidence pack from passages: with questions that the local model writes, or with the user's own."""

import asyncio
import random
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from engine.envs import answers
from engine.envs.evidence_grader import MAX_QUOTE_WORDS, MIN_QUOTE_WORDS
from engine.episode import Task
from engine.errors import InputError
from engine.making.columns import UnknownColumns
from engine.making.documents import sentences
from engine.making.draft import Draft, Skipped, name_from
from engine.making.forms import Fill, form, shots, text
from engine.making.importer import read_tasks
from engine.packs.grader import Grader
from engine.packs.pack import ABSTAIN, ANSWERABLE, Document, PackInfo
from engine.packs.search import Index, shown, terms
from engine.packs.splits import split_tasks

USUAL_QUESTIONS, BATCH = 150, 64
TRIES = 4  # proposals for each question wanted
SPAN_WORDS, QUOTE_WORDS = 5, range(7, 36)
NEARBY = 10  # search results in which an answer is looked for
STRAIGHT = str.maketrans("‘’“”", "''\"\"")
ASKING = "Write a question that the sentence answers, and copy its short answer from the sentence."
EXAMPLES = [
    (
        "The harbour ferry leaves the north pier every twenty minutes.",
        "How often does the harbour ferry leave the north pier?",
        "every twenty minutes",
    ),
    (
        "Refund requests must be approved by the store manager.",
        "Who must approve refund requests?",
        "the store manager",
    ),
    (
        "The backup service writes its log to a hidden folder.",
        "Where does the backup service write its log?",
        "a hidden folder",
    ),
    (
        "A valve controls the flow of steam into the turbine.",
        "What controls the flow of steam into the turbine?",
        "A valve",
    ),
]


def _spans(quote: str, question: str) -> list[str]:
    """Runs of the quote's words that end where a phrase does, and tell the asker something new."""
    words = quote.split()
    asked, *stems = map(set, terms([question, *words]))
    ends = [
        own and (word[-1] in ".,;:)" or not following - asked)
        for word, own, following in zip(words, stems, [*stems[1:], set()], strict=True)
    ]
    return sorted(
        {
            " ".join(words[start:end]).strip('.,;:()"“”')
            for start in range(len(words))
            for end in range(start + 1, min(start + SPAN_WORDS, len(words)) + 1)
            if ends[end - 1] and not asked & set().union(*stems[start:end])
        }
    )


async def _propose(fill: Fill, index: Index, document: Document, quote: str, seed: Sequence[int]) -> Task | str:
    """A task, or why there is none. Hone picks the quote, so it is always in the passage."""
    asking = shots(ASKING, [(sentence, {"question": question}) for sentence, question, _ in EXAMPLES], quote)
    if not (written := await fill(asking, form(question=text(r"(What|Who|Where|When|Which|How) ", 120, r"\?")), seed)):
        return "the model did not finish"
    task = Task("", written["question"], doc_id=document.id, demo=True, quote=quote, source=document.source)
    asked, quoted = map(set, terms([task.question, quote]))
    if len(asked & quoted) < max(2, 0.6 * len(asked)):
        return "it is not about its quote"
    if not index.finds(task, 1):
        return "a search for it does not find its passage"
    if not (spans := _spans(quote, task.question)):
        return "it gives its own answer away"
    examples = [(f"{sentence}\n{question}", {"answer": answer}) for sentence, question, answer in EXAMPLES]
    answering = shots("Copy the question's short answer from the sentence.", examples, f"{quote}\n{task.question}")
    written = await fill(answering, form(answer={"enum": spans}), ())
    return replace(task, answer=written["answer"]) if written else "the model did not finish"


async def written_questions(
    fill: Fill, corpus: Sequence[Document], index: Index, wanted: int, progress: Callable[[int, int], None]
) -> tuple[list[Task], list[Skipped]]:
    shuffled = random.Random(0).sample(corpus, min(len(corpus), TRIES * wanted))
    quotes = [
        (place, document, quote)
        for document in shuffled
        for place, quote in enumerate(
            q for q in sentences(shown(document)) if len(q.split()) in QUOTE_WORDS and q[-1] == "."
        )
    ]
    quotes.sort(key=lambda entry: entry[0])  # every passage gets a question before any gets two
    proposals = (quotes * TRIES)[: TRIES * wanted]
    kept: dict[str, Task] = {}
    reasons: Counter[str] = Counter()
    for start in range(0, len(proposals), BATCH):
        progress(len(kept), wanted)
        batch = enumerate(proposals[start : start + BATCH], start)
        for task in await asyncio.gather(*(_propose(fill, index, doc, quote, [at]) for at, (_, doc, quote) in batch)):
            if isinstance(task, str) or answers.plain(task.question) in kept:
                reasons[task if isinstance(task, str) else "it was asked already"] += 1
            elif len(kept) < wanted:
                kept[answers.plain(task.question)] = replace(task, id=f"q{len(kept) + 1}")
        if len(kept) == wanted:
            break
    return list(kept.values()), [
        Skipped(0, f"{n} of the model's questions: {why}.") for why, n in reasons.most_common()
    ]


def _locate(task: Task, index: Index) -> Task | str:
    """The passage that holds the user's quote, or else their answer."""
    given = " ".join(str(next((v for k, v in task.data.items() if k.strip().lower() == "quote"), "")).split())
    task = replace(task, data={}, messages=(), answer=" ".join(task.answer.split()))
    if task.answer.lower() == ABSTAIN:
        return replace(task, answer=ABSTAIN)
    closed = answers.plain(task.answer) in ("yes", "no")
    if closed and not given:
        return "A yes or no needs a `quote` column, to say which words settle it."
    if given and not closed and not answers.has_phrase(given, task.answer):
        return "Its answer is not in its quote."
    for document in index.search(f"{task.question} {given or task.answer}", NEARBY):
        passage = shown(document)
        holding = [sentence for sentence in sentences(passage) if answers.has_phrase(sentence, task.answer)]
        if given:
            start = passage.translate(STRAIGHT).find(given.translate(STRAIGHT))
            holding = [passage[start : start + len(given)]] * (start >= 0)
        if holding:
            quote = holding[0] if len(holding[0].split()) >= MIN_QUOTE_WORDS else passage
            found = replace(task, doc_id=document.id, quote=" ".join(quote.split()[:MAX_QUOTE_WORDS]))
            return replace(found, demo=index.finds(found, 1) and len(quote.split()) >= MIN_QUOTE_WORDS)
    return f"Its {'quote' if given else 'answer'} is in none of the passages that a search for it finds."


def own_questions(path: Path, index: Index) -> tuple[list[Task], list[Skipped]]:
    try:
        tasks, skipped, _, _ = read_tasks(path, {})
    except UnknownColumns as error:
        raise InputError(f"{error.problem} Name them “question” and “answer”.") from None
    located = [(task, _locate(task, index)) for task in tasks]
    skipped += [Skipped(int(task.id.rpartition("-")[2]), why) for task, why in located if isinstance(why, str)]
    return [task for _, task in located if isinstance(task, Task)], skipped


def _without_evidence(task: Task, index: Index) -> Task:
    """The same question with its evidence and without is what teaches a small model to abstain."""
    telling = [d.id for d in index.search(task.question, NEARBY) if answers.has_phrase(shown(d), task.answer)]
    hidden = tuple(dict.fromkeys([task.doc_id, *telling]))
    return Task(f"{task.id}-hidden", task.question, ABSTAIN, hidden=hidden, demo=task.demo, source=task.source)


def evidence_draft(folder: Path, index: Index, tasks: Sequence[Task], skipped: list[Skipped], writer: str) -> Draft:
    """`writer` is the model that wrote the questions, if one did."""
    if not tasks:
        why = skipped[-1].reason if skipped else "The documents have no whole sentences to ask about."
        raise InputError(f"No question could be kept. {why}")
    closed = all(task.answer.lower() in ("yes", "no", ABSTAIN) for task in tasks)
    tasks = [
        replace(task, label=task.answer.lower() if closed else ANSWERABLE) if task.doc_id else task for task in tasks
    ]
    twins = [_without_evidence(task, index) for task in tasks if task.doc_id]
    made = f"The questions and answers are model-written, by {writer}, and nobody has checked them. " if writer else ""
    info = PackInfo(
        name=name_from(folder.stem),
        description=f"Answer questions from the documents in {folder.name}, or say that they do not tell.",
        classes=("yes", "no", ABSTAIN) if closed else (),
        graders=(Grader(kind="exact" if closed else "overlap"),),
        source=folder.name,
        credit=f"{made}Hone generated the insufficient tasks, by hiding a question's evidence.",
    )
    notes = [
        f"{len(index.corpus):,} passages, {len(tasks):,} questions, and {len(twins):,} with their evidence hidden.",
        info.credit,
    ]
    return Draft(info, split_tasks([*tasks, *twins]), list(index.corpus), notes, skipped)

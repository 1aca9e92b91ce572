"""Reads an evidence agent's final reply and explains what it earns."""

from collections.abc import Mapping, Sequence

from engine.envs.conduct import conduct
from engine.envs.fields import form_score, read_fields
from engine.envs.graders import Attempt, marks
from engine.envs.loop import call_problem
from engine.envs.protocol import Judge, Tool
from engine.episode import Citation, Message, Outcome, Score, Stop, Task
from engine.packs.pack import ABSTAIN, ANSWERABLE, PackInfo
from engine.packs.search import terms

# A word or two can be found in any passage, and a whole page points at nothing.
MIN_QUOTE_WORDS = 4
MAX_QUOTE_WORDS = 60


def read_reply(text: str, classes: Sequence[str]) -> dict[str, str] | None:
    """The reply's fields, or None unless it gives one answer and what that answer needs."""
    fields = read_fields(text, classes)
    return fields if fields.get("answer") == ABSTAIN or (fields.get("source") and fields.get("quote")) else None


def check_citation(source: str, quote: str, retrieved: Mapping[str, str]) -> Citation:
    doc_id = source if source in retrieved else source.strip("[]")
    text = retrieved.get(doc_id, "")
    words = quote.strip('"“”').split()
    quote = " ".join(words)
    return Citation(doc_id, quote, MIN_QUOTE_WORDS <= len(words) <= MAX_QUOTE_WORDS and quote in text, text)


async def grade(
    task: Task,
    messages: Sequence[Message],
    stop: Stop,
    retrieved: Mapping[str, str],
    tools: Sequence[Tool],
    info: PackInfo,
    judge: Judge | None,
) -> Outcome:
    fields = read_reply(messages[-1].content, info.classes) if stop == "answered" else None
    answer = fields["answer"] if fields else ""
    citation = check_citation(fields["source"], fields["quote"], retrieved) if fields and answer != ABSTAIN else None

    grounded, grounding = _grounding(answer, citation, bool(retrieved) or _searched_for(task, messages, tools))
    right = answer == task.answer
    if citation and task.kind == ANSWERABLE:  # an open answer, which the pack's graders compare with the task's
        right, _ = await marks(info.graders, Attempt(task, [*messages[:-1], Message("assistant", answer)], (), judge))
    success, verdict = _verdict(task, answer, right, citation, grounded)
    scores = (
        Score("correct", float(success), 0.8, verdict),
        Score("grounded", float(grounded), 0.1, grounding),
        form_score(answer),
        *conduct(messages, stop, tools),
    )
    # With no gold answer there is nothing to be correct about, but the citation can still be checked.
    return Outcome(success, scores if task.answer else scores[1:], answer, citation)


def _searched_for(task: Task, messages: Sequence[Message], tools: Sequence[Tool]) -> bool:
    """A search that finds nothing is a reason to abstain only if it was about the question."""
    calls = [call for message in messages for call in message.calls if not call_problem(call, tools)]
    asked, *queries = terms([task.question, *(call.arguments["query"] for call in calls)])
    return any(set(query) & set(asked) for query in queries)


def _grounding(answer: str, citation: Citation | None, looked: bool) -> tuple[bool, str]:
    if not answer:
        return False, "There is no answer to support."
    if citation is None:
        return looked, "It searched before abstaining." if looked else "It abstained without a real search."
    if citation.exact:
        return True, f"The quote is in the text retrieved from {citation.doc_id}."
    if not citation.source:
        return False, f"No search in this episode returned {citation.doc_id}."
    if citation.quote not in citation.source:
        return False, f"The quote is not in the text retrieved from {citation.doc_id}."
    return False, f"A quote needs {MIN_QUOTE_WORDS} to {MAX_QUOTE_WORDS} words."


def _verdict(task: Task, answer: str, right: bool, citation: Citation | None, grounded: bool) -> tuple[bool, str]:
    if not answer or not right:
        given = f"answered “{answer}”" if answer else "gave no valid answer"
        return False, f"It {given}; the right answer is “{task.answer}”."
    if citation and citation.doc_id != task.doc_id:
        return False, f"“{answer}” is right, but it cites {citation.doc_id} and the evidence is in {task.doc_id}."
    if not grounded:
        return False, f"“{answer}” is right, but nothing it retrieved supports the reply."
    return True, f"“{answer}” is right" + (", from the right document." if citation else ".")

"""From a question to a cited evidence pack. Training on it is an ordinary run, which the user starts."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from engine.assistant.gathering import web_pages
from engine.authoring import Progress, author
from engine.errors import InputError, require_text
from engine.making import questions
from engine.making.documents import page_passages, read_documents
from engine.making.draft import Draft, Skipped, free_name, name_from
from engine.packs.pack import Document
from engine.packs.search import Index
from engine.studio import Studio

MAX_QUESTION_CHARS, GATHERING_SECONDS = 2000, 120
NEAREST = 300  # passages, by a search for the question


async def propose(
    studio: Studio,
    model: str,
    question: str,
    folder: Path | None,
    urls: Sequence[str] = (),
    search: bool = False,
    count: int = questions.USUAL_QUESTIONS,
    progress: Progress = lambda *_: None,
) -> Draft:
    if not 0 < len(question.strip()) <= MAX_QUESTION_CHARS:
        raise InputError(f"Ask a question of 1 to {MAX_QUESTION_CHARS:,} characters.")
    require_text(question)
    if not (folder or urls or search):
        raise InputError("Say where to look: in a folder, at some addresses, or by searching the web.")
    corpus, skipped = await asyncio.to_thread(read_documents, folder) if folder else (list[Document](), list[Skipped]())
    pages, problems = await web_pages(studio.shelves, "learn", question, urls, search, GATHERING_SECONDS)
    corpus += [passage for page in pages for passage in page_passages(page.text, page.title, page.url)]
    corpus = [replace(document, id=f"D{number}") for number, document in enumerate(corpus, 1)]
    if not corpus:
        raise InputError(f"No source could be read. {' '.join(problems[:1])}".strip())
    index = await asyncio.to_thread(Index, corpus)
    if not (found := index.search(question, NEAREST)):
        raise InputError("None of the sources has any of the question's words.")
    # The passages that match, then the rest of their documents.
    origins = {document.source.split(", ")[0] for document in found}
    near = list(dict.fromkeys([*found, *(d for d in corpus if d.source.split(", ")[0] in origins)]))[:NEAREST]
    fill, writer = await author(studio, model)
    tasks, dropped = await questions.written_questions(fill, near, index, count, progress)
    skipped += [*(Skipped(0, problem) for problem in problems), *dropped]
    draft = await asyncio.to_thread(questions.evidence_draft, folder or Path(), index, tasks, skipped, writer)
    about = {
        "name": free_name(name_from(question)),
        "description": f"Sources on: {question.strip()}",
        "source": ", ".join([*([folder.resolve().name] if folder else []), *(page.url for page in pages)]),
        "license": ", ".join(sorted({page.licence or "unknown" for page in pages})),
    }
    return replace(draft, info=draft.info.model_copy(update=about))

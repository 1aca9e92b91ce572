"""BM25 over a pack's corpus."""

import re
from collections.abc import Collection, Sequence

import bm25s
import numpy as np
import Stemmer

from engine.episode import Task
from engine.packs.pack import Document

# Tool output must not overrun the context. A longer passage is shown up to here.
MAX_PASSAGE_CHARS = 1500


def shown(document: Document) -> str:
    """What a search shows of a document, on one line."""
    return " ".join((document.passage or document.text).split())[:MAX_PASSAGE_CHARS]


def _indexed(document: Document) -> str:
    return f"{document.title} {document.text}"


def terms(texts: list[str]) -> list[list[str]]:
    stemmer = Stemmer.Stemmer("english")  # not shared, since it is not thread-safe
    return bm25s.tokenize(texts, stopwords="en_plus", stemmer=stemmer, return_ids=False, show_progress=False)


def keywords(text: str) -> list[str]:
    """Its words as they are written, without the commonest."""
    words = list(dict.fromkeys(re.findall(r"\w+", text)))
    return [word for word, stems in zip(words, terms(words) if words else [], strict=True) if stems]


def lacks(document: Document, query: str) -> list[str]:
    """The query's words that are nowhere in the document, which is how a near miss shows."""
    words = list(dict.fromkeys(re.findall(r"\w+", query)))
    present, *wanted = terms([_indexed(document), *words])
    return [word for word, stems in zip(words, wanted, strict=True) if not set(stems) <= set(present)]


class Index:
    def __init__(self, corpus: Sequence[Document]) -> None:
        self.corpus = corpus
        self._bm25 = bm25s.BM25()
        self._bm25.index(terms([_indexed(document) for document in corpus]), show_progress=False)

    def search(self, query: str, limit: int, hidden: Collection[str] = ()) -> list[Document]:
        words = terms([query])[0]
        if not words:
            return []
        scores = self._bm25.get_scores(words)
        matching = np.flatnonzero(scores > 0)
        best = matching[np.argsort(-scores[matching], kind="stable")[: limit + len(hidden)]]
        return [self.corpus[i] for i in best if self.corpus[i].id not in hidden][:limit]

    def finds(self, task: Task, limit: int) -> bool:
        """Whether a demonstration's one search would show the evidence."""
        return task.doc_id in [document.id for document in self.search(task.query or task.question, limit)]

"""The evidence agent: search, then answer with a document and an exact quote, or abstain."""

from collections.abc import Sequence

from engine.config import EpisodeConfig
from engine.envs.evidence_grader import MAX_QUOTE_WORDS, MIN_QUOTE_WORDS, grade
from engine.envs.loop import ToolFailure, tool_loop
from engine.envs.protocol import Policy, Scripted, Tool
from engine.episode import Episode, Message, Task, ToolCall
from engine.errors import HoneError
from engine.packs.pack import ABSTAIN, Document, Pack
from engine.packs.search import Index, lacks, shown

# Every model, trained or not, gets exactly this.
INSTRUCTIONS = """\
Answer the question from {subject}. First call {tool}; you may search again. Then reply:
Source: <document id>
Quote: <{least} to {most} words copied from it>
Answer: <{answers}>"""
ABSTAINING = f"\nIf no result settles the question, reply only:\nAnswer: {ABSTAIN}"
MAX_MISSING = 8  # words


def _missing_line(document: Document, query: str) -> list[str]:
    """As a web search shows it. Without this cue a small model does not learn when to abstain."""
    missing = lacks(document, query)
    return [f"Missing: {' '.join(missing[:MAX_MISSING])}"] if missing else []


class Evidence:
    interactive = False

    def __init__(self, pack: Pack, config: EpisodeConfig) -> None:
        self.info = pack.info
        self.config = config
        self.index = Index(pack.corpus)
        self.documents = {document.id: document for document in pack.corpus}
        self.tools = [Tool(self.info.tool, f"Search {self.info.subject}.", {"query": "keywords"})]
        self.instructions = INSTRUCTIONS.format(
            subject=self.info.subject,
            tool=self.info.tool,
            least=MIN_QUOTE_WORDS,
            most=MAX_QUOTE_WORDS,
            answers=" or ".join(name for name in self.classes if name != ABSTAIN) or "a few words",
        ) + (ABSTAINING if ABSTAIN in self.classes or not self.classes else "")

    @property
    def classes(self) -> Sequence[str]:
        return self.info.classes

    def opening(self, task: Task) -> list[Message]:
        return [Message("system", self.instructions), Message("user", task.question)]

    def expert(self, task: Task) -> Policy:
        search = Message("assistant", calls=(ToolCall(self.info.tool, {"query": task.query or task.question}),))
        citation = ""
        if task.answer != ABSTAIN:
            quote = task.quote.split() or shown(self.documents[task.doc_id]).split()[:MAX_QUOTE_WORDS]
            citation = f"Source: {task.doc_id}\nQuote: {' '.join(quote)}\n"
        return Scripted([search, Message("assistant", f"{citation}Answer: {' '.join(task.answer.split())}")])

    async def run(self, task: Task, policy: Policy) -> Episode:
        retrieved: dict[str, str] = {}

        async def search(call: ToolCall) -> str:
            query, lines = call.arguments["query"], []
            for document in self.index.search(query, self.info.results, task.hidden):
                retrieved[document.id] = shown(document)
                lines += [f"[{document.id}] {retrieved[document.id]}", *_missing_line(document, query)]
            return "\n".join(lines or ["No results.", *_missing_line(Document("", ""), query)])

        messages = self.opening(task)
        try:
            stop = await tool_loop(messages, policy, self.tools, search, self.config.max_searches)
        except ToolFailure as error:
            return Episode(task, tuple(messages), "failed", failure=str(error))
        try:
            outcome = await grade(task, messages, stop, retrieved, self.tools, self.info, policy.judge)
        except Exception as error:
            return Episode(
                task,
                tuple(messages),
                "failed",
                failure=str(error) if isinstance(error, HoneError) else f"The grader failed: {error!r}",
            )
        return Episode(task, tuple(messages), stop, outcome)

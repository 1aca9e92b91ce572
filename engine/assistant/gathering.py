"""Pages from the web, for learning. Only when the user has named them, or has said to search."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from engine.assistant.records import Shelves
from engine.assistant.tools import audited, audited_web
from engine.episode import ToolCall
from engine.packs.search import keywords
from engine.settings import load_settings

if TYPE_CHECKING:
    from engine.assistant.web import Page

MAX_PAGES, QUERY_WORDS = 8, 8


async def web_pages(
    shelves: Shelves, by: str, request: str, urls: Sequence[str], search: bool, seconds: float
) -> "tuple[list[Page], list[str]]":
    """Those that came within the time, and what went wrong with the rest."""
    web, wanted, pages = audited_web(shelves, by), list(urls), list["Page"]()
    query, results = " ".join(keywords(request)[:QUERY_WORDS]), list[str]()

    async def look() -> str:
        hits = [hit.url for hit in await web.search(query, MAX_PAGES, load_settings().search_engine)]
        wanted.extend(hits)
        return "\n".join(hits)

    async def read(url: str) -> None:
        async def fetch() -> str:
            pages.append(page := await web.fetch(url))
            return f"{page.title}: {len(page.text):,} characters, licence {page.licence or 'unknown'}."

        results.append(await audited(shelves, by, ToolCall("web_fetch", {"url": url}), fetch))

    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            if search:
                results.append(await audited(shelves, by, ToolCall("web_search", {"query": query}), look))
            await asyncio.gather(*map(read, dict.fromkeys(wanted)))
    problems = [result.removeprefix("Error: ") for result in results if result.startswith("Error: ")]
    late = len(results) < search + len(set(wanted))
    return sorted(pages, key=lambda page: page.url), problems + ["The time for gathering ran out."] * late

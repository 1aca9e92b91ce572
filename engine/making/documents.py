"""A folder of documents, cut into passages."""

import re
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from engine.errors import InputError
from engine.making.draft import Skipped
from engine.making.tables import read_text
from engine.packs.pack import Document
from engine.packs.search import MAX_PASSAGE_CHARS

MAX_FILES, MAX_FILE_MB, MAX_PASSAGES = 20_000, 200, 500_000
PASSAGE_CHARS = 400
SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\be\.g\.)(?<!\bi\.e\.)\s+(?=[^a-z])|(?<=[。！？])")
HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
BLOCKS = (*HEADINGS, "p", "li", "tr", "div", "br", "pre", "dt", "dd", "blockquote", "section")
HEADING = "\ue000"  # marks one, between parsing a page and reading its text

Block = tuple[str, str]  # where it stands (a page or a heading), and its text


def _pdf(path: Path) -> Iterator[Block]:
    import pypdfium2

    with closing(pypdfium2.PdfDocument(path)) as pdf:
        for number, page in enumerate(pdf, 1):
            # PDFium marks a hyphen that only broke a line.
            yield f"page {number}", re.sub("[\x02\ufffe]", "", page.get_textpage().get_text_bounded())


def _docx(path: Path) -> Iterator[Block]:
    import docx

    heading = ""
    for item in docx.Document(str(path)).iter_inner_content():
        if isinstance(item, docx.table.Table):
            yield from ((heading, "; ".join(cell.text for cell in row.cells)) for row in item.rows)
        elif item.style is not None and item.style.name.startswith(("Heading", "Title")):
            yield (heading := item.text.strip()), ""
        else:
            yield heading, item.text


def _page(markup: str | bytes) -> Iterator[Block]:
    from bs4 import BeautifulSoup

    soup, heading = BeautifulSoup(markup, "html.parser"), ""
    for tag in soup.find_all(["script", "style", "nav", "title", "template", "noscript"]):
        tag.extract()
    for tag in soup.find_all([*BLOCKS, "td", "th"]):
        tag.insert_before(f"\0{HEADING * (tag.name in HEADINGS)}" if tag.name in BLOCKS else " ")
        tag.insert_after("\0" * (tag.name in BLOCKS))
    for text in soup.get_text().split("\0"):
        if text.startswith(HEADING):
            heading = " ".join(text[1:].split()).strip("¶#")
        yield heading, "" if text.startswith(HEADING) else text


def _markdown(text: str) -> Iterator[Block]:
    from markdown_it import MarkdownIt

    text = re.sub(r"\A---\s*\n.*?\n---\s*\n", "", text.replace("\r\n", "\n"), flags=re.DOTALL)  # front matter
    return _page(MarkdownIt(options_update={"html": False}).enable("table").render(text))


def _text(path: Path) -> Iterator[Block]:
    return (("", paragraph) for paragraph in re.split(r"\n\s*\n", read_text(path)))


READERS = {
    ".pdf": _pdf,
    ".docx": _docx,
    **dict.fromkeys((".md", ".markdown"), lambda path: _markdown(read_text(path))),
    **dict.fromkeys((".html", ".htm"), lambda path: _page(path.read_bytes())),
    **dict.fromkeys((".txt", ".text", ".rst"), _text),
}


def sentences(text: str) -> list[str]:
    return [sentence for sentence in SENTENCE_END.split(text) if sentence]


def _with_lone_headings(blocks: Iterator[Block]) -> Iterator[Block]:
    """One with nothing under it may be a fact in itself. A page number is not."""
    for place, own in groupby(blocks, itemgetter(0)):
        texts = [text for _, text in own if text.strip()]
        yield from ((place, text) for text in texts or [place] * (len(place.split()) > 2))


def _passages(blocks: Iterator[Block]) -> Iterator[Block]:
    """Whole sentences under one heading, unless one is longer than a search shows."""
    place, passage = "", ""
    for own, text in _with_lone_headings(blocks):
        for sentence in sentences(" ".join(text.split())):
            for piece in re.findall(rf"\S.{{0,{MAX_PASSAGE_CHARS - 2}}}(?= |$)|\S{{1,{MAX_PASSAGE_CHARS}}}", sentence):
                if passage and (own != place or len(passage) + len(piece) > PASSAGE_CHARS):
                    yield place, passage
                    passage = ""
                place, passage = own, f"{passage} {piece}".strip()
    yield place, passage


def page_passages(markdown: str, title: str, url: str) -> list[Document]:
    """Without ids."""
    blocks = [(place, text) for place, text in _passages(_markdown(markdown)) if text]
    return [
        Document("", text, title=f"{title} {place}".strip(), source=f"{url}, {place}".strip(", "))
        for place, text in blocks
    ]


def read_documents(folder: Path) -> tuple[list[Document], list[Skipped]]:
    """Or a single one. A passage that repeats under the same title is left out, as a page's footer is."""
    if not folder.exists():
        raise InputError(f"There is no folder {folder}.")
    root, paths = (folder, []) if folder.is_dir() else (folder.parent, [folder])
    for path in folder.rglob("*"):
        if path.is_file() and not any(part.startswith((".", "~$")) for part in path.relative_to(root).parts):
            paths.append(path)
        if len(paths) > MAX_FILES:
            raise InputError(f"{folder} holds more than the limit of {MAX_FILES:,} files.")
    corpus: dict[tuple[str, str], Document] = {}
    skipped = []
    for path in sorted(paths):
        name, passages, problem = path.relative_to(root).as_posix(), [], "It has no text. A scan needs OCR first."
        try:
            if path.suffix.lower() not in READERS:
                problem = "It is not PDF, DOCX, Markdown, HTML or text."
            elif path.stat().st_size > MAX_FILE_MB * 2**20:
                problem = f"It is larger than the limit of {MAX_FILE_MB} MB."
            else:
                passages = [block for block in _passages(READERS[path.suffix.lower()](path)) if block[1]]
        except Exception as error:  # each library has its own, and one bad file must not stop the rest
            problem = f"It cannot be read: {' '.join(str(error).split())[:200]}"
        if not passages:
            skipped.append(Skipped(0, f"{name}: {problem}"))
        for place, text in passages:
            title = f"{re.sub(r'[-_]+', ' ', path.stem)} {place * (path.suffix.lower() != '.pdf')}".strip()
            corpus.setdefault(
                (title, text), Document(f"D{len(corpus) + 1}", text, title=title, source=f"{name}, {place}".strip(", "))
            )
        if len(corpus) > MAX_PASSAGES:
            raise InputError(f"{folder} holds more than the limit of {MAX_PASSAGES:,} passages.")
    if not corpus:
        raise InputError(f"{folder} holds no document that can be read. {skipped[0].reason if skipped else ''}".strip())
    return list(corpus.values()), skipped

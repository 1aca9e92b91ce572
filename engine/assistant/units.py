"""Sources cut into whole syntactic units."""

import ast
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from engine.assistant.licences import parse_html
from engine.assistant.sources import Source

MAX_CHARS = 2000
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
# Comments, strings and regular expressions are one token each, so that the brackets in them are not counted.
_SHARED = r"""(?P<comment>/\*.*?(?:\*/|\Z)%s)|"(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n])*'?|%s[\w$]+|\S"""
_REGEX = r"(?:(?<=[=(,:!&|?\[])|(?<==>)|(?<=return))\s*/(?![/*])(?:\\.|\[(?:\\.|[^\]\\\n]){0,99}]|[^/\\\[\n]){1,200}/|"
LEXERS = {
    "js": re.compile(_SHARED % (r"|//[^\n]*", r"`(?:\\.|[^`\\])*`?|" + _REGEX), re.S),
    "css": re.compile(_SHARED % ("", r"url\([^()\"']*\)|"), re.S),
}
GOES_ON = {"else", "catch", "finally", "while", "from", "in", "instanceof"}
DECLARES = {"const", "let", "var", "function", "class", "import", "export", "async"}  # even without a semicolon
UNFINISHED = {*DECLARES, "default", *"=,.:?>|&"}

Piece = tuple[str, str, str, int]  # kind, title, text, line


@dataclass(frozen=True)
class Unit:
    origin: str
    licence: str
    kind: str
    title: str
    text: str
    line: int  # in the source's text, from 1


def statements(code: str) -> list[ast.stmt]:
    try:
        with warnings.catch_warnings(action="ignore"):  # about escapes in someone else's strings
            return ast.parse(code).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []


def _python(code: str, line: int) -> Iterator[Piece]:
    body, lines = statements(code), code.split("\n")
    imports: dict[str, dict[str, None]] = {}  # by the name that they bind; "*" for those that any unit may need
    for node in (node for top in body if not isinstance(top, DEFINITIONS) for node in ast.walk(top)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            start = f"from {'.' * node.level}{node.module or ''} " if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                name = "*" if "__future__" in start else alias.asname or alias.name.partition(".")[0]
                if not (start and name != "*" and name in imports):  # a later one is a fallback
                    imports.setdefault(name, {})[f"{start}import {ast.unparse(alias)}"] = None

    def piece(node: Any, title: str, header: str = "", *also: ast.AST) -> Piece:
        first = min(part.lineno for part in (node, *node.decorator_list))
        used = {name.id for part in (node, *also) for name in ast.walk(part) if isinstance(name, ast.Name)}
        needed = [statement for name in ("*", *sorted(used)) for statement in imports.get(name, ())]
        head = "\n".join(sorted(needed, key=lambda statement: "__future__" not in statement))
        text = header + "\n".join(lines[first - 1 : node.end_lineno])
        return "python", title, f"{head}\n\n\n{text}".lstrip("\n"), line + first - 1

    for top in (top for top in body if isinstance(top, DEFINITIONS)):
        whole, methods = piece(top, top.name), [node for node in top.body if isinstance(node, DEFINITIONS)]
        if len(whole[2]) > MAX_CHARS and isinstance(top, ast.ClassDef) and methods:
            header = f"class {top.name}({', '.join(map(ast.unparse, top.bases))}):\n".replace("():", ":")
            yield from (piece(method, f"{top.name}.{method.name}", header, *top.bases) for method in methods)
        else:
            yield whole


def _prose(text: str, kind: str) -> Iterator[Piece]:
    """Whole blocks under one heading, as many as fit. Without a heading, paragraphs."""
    from markdown_it import MarkdownIt

    text = re.sub(r"\A---\n\w+:.*?\n---\n", lambda front: "\n" * front[0].count("\n"), text, flags=re.S)
    tokens = MarkdownIt(options_update={"html": False}).enable("table").disable("inline").parse(text)
    lines, title, held, start, bare = text.split("\n"), "", "", 0, False
    for at, token in enumerate(tokens):
        # A list's items count as blocks, so that a long one is split between them.
        if not token.map or token.level != (token.type == "list_item_open") or token.type.endswith(("list_open", "hr")):
            continue
        block, heading = "\n".join(lines[slice(*token.map)]).rstrip(), token.type == "heading_open"
        if token.type == "fence" and re.match(r"(py|python3?|default)?(\s|$)", token.info.strip().lower()):
            code = list(_python(token.content, token.map[0] + 2))
            yield from code
            if code:
                continue
        if heading or len(held) + len(block) + 2 > MAX_CHARS or not (title or token.level or token.tag == "code"):
            yield from [(kind, title, held, start)] * (bool(held) and not bare)
            held = ""
        title, bare = tokens[at + 1].content if heading else title, heading
        held, start = (f"{held}\n\n{block}", start) if held else (block, token.map[0] + 1)
    yield from [(kind, title, held, start)] * (bool(held) and not bare)


def _blocks(code: str, kind: str, line: int) -> Iterator[Piece]:
    """Top-level statements or rules, each with the comments before it."""
    depth, start, end, last, title = 0, 0, 0, "", ""
    for match in (match for match in LEXERS[kind].finditer(f"{code}\n\0") if not match["comment"]):
        word = match[0]
        after_block = last == "}" and (kind == "css" or (word.isidentifier() and word not in GOES_ON))
        declared = word in DECLARES and last not in UNFINISHED and "\n" in code[end : match.start()]
        if not depth and last and (word == "\0" or after_block or declared or (last == ";" and word not in GOES_ON)):
            text = code[start:end].lstrip()
            line += code.count("\n", start, end)
            yield kind, title, text, line - text.count("\n")
            start, title = end, ""
        title = title or re.split(r"[\n{]", code[match.start() : match.start() + 80])[0].strip() or word
        depth += (word in ("(", "[", "{")) - (word in (")", "]", "}"))
        if depth < 0:  # nothing after a stray bracket can be trusted to be whole
            return
        end, last = match.end(), word


def _elements(markup: str) -> Iterator[Piece]:
    """The largest that fit."""
    from bs4 import Tag

    soup = parse_html(markup)
    least: Counter[int] = Counter()  # of each element's length, summed upwards so that none is written out in vain
    for node in reversed(list(soup.descendants)):
        least[id(node.parent)] += least[id(node)] + len(f"<{node.name}>" if isinstance(node, Tag) else str(node))
    stack = [node for node in reversed(soup.contents) if isinstance(node, Tag)]
    while stack:
        tag = stack.pop()
        inner = [node for node in reversed(tag.contents) if isinstance(node, Tag)]
        long = least[id(tag)] > MAX_CHARS or len(str(tag)) > MAX_CHARS
        if long and tag.name in ("script", "style"):
            yield from _blocks(tag.string or "", "js" if tag.name == "script" else "css", tag.sourceline or 1)
        elif long and inner:
            stack += inner
        else:
            yield "html", f"{tag.name}#{tag.get('id', '')}".rstrip("#"), str(tag), tag.sourceline or 1


def units_of(source: Source) -> list[Unit]:
    text, kind = re.sub(r"\r\n?", "\n", source.text.removeprefix("\ufeff")), source.kind
    if kind == "python":
        pieces = _python(text, 1)
    elif kind in LEXERS:
        pieces = _blocks(text, kind, 1)
    elif kind == "html" and re.match(r"\s*<[!?a-zA-Z]", text):
        pieces = _elements(text)
    else:  # a fetched page has been made Markdown already
        pieces = _prose(text, "markdown" if kind == "html" else kind)
    return [Unit(source.origin, source.licence, *piece) for piece in pieces]

"""The licence that a text gives itself. In doubt it has none, or the stricter one."""

import re
from typing import Any

PERMISSIVE = re.compile(
    r"MIT(-0)?|BSD-[123]-Clause|Apache-2\.0|ISC|0BSD|PSF-2\.0|Python-2\.0|CC0-1\.0|Unlicense|CC-BY-\d\.\d", re.I
)
# As people and links write them. Where two match at one place, the earlier wins.
NAMES = {
    "AGPL-3.0-only": r"AGPL|(?:GNU )?Affero(?: General Public)?",
    "LGPL-{v}-only": r"LGPL|(?:GNU )?(?:Lesser|Library) General Public",
    "GPL-{v}-only": r"GPL|General Public",
    "GFDL-1.3-only": r"G?FDL|Free Documentation",
    "MPL-2.0": r"MPL|Mozilla Public",
    "EPL-2.0": r"EPL|Eclipse Public",
    "LicenseRef-Restricted": r"Commons Clause|proprietary|Business Source|Server Side Public",
    "CC0-1.0": r"CC0|publicdomain/zero|Creative Commons Zero",
    "CC-BY{terms}-{cc}": r"CC[ -]BY|Creative Commons Attribution|creativecommons\.org/licenses/by",
    "0BSD": r"0BSD|Zero[ -]Clause BSD|BSD Zero[ -]Clause",
    "BSD-4-Clause": r"BSD[ -]4|4[ -]Clause BSD",
    "BSD-2-Clause": r"BSD[ -]2|(?:2[ -]Clause|Simplified) BSD",
    "BSD-3-Clause": r"BSD",
    "Apache-2.0": r"Apache[\w ,/.-]{0,30}?2",
    "PSF-2.0": r"PSF|Python Software Foundation Licen[sc]e",
    "MIT": r"MIT(?!\.edu)",
    "ISC": r"ISC",
    "Unlicense": r"Unlicense",
}
NAME = re.compile(rf"\b(?:{'|'.join(f'({pattern})' for pattern in NAMES.values())})(?:\b|(?=v\d))", re.I)
CC_TERMS = {"-NC": r"\bNC\b|non-? ?commercial", "-SA": r"\bSA\b|share-? ?alike", "-ND": r"\bND\b|no-? ?deriv"}
TAG = re.compile(r"^[^\w\n]{0,12}SPDX-License-Identifier:[ \t]*([\w.+() -]{1,200})", re.M)
# The text must speak of itself: "Flask is released under the BSD licence" says nothing of the page that says so.
ITSELF = (
    r"(?:this|these|all) (?:\w+ ){0,2}?(?:pages?|works?|files?|project|software|program|library|module|package|code|"
    r"site|website|documentation|document|article|post|repository|content|examples)|"
    r"(?<![\w,] )(?:text|content|code|documentation)(?: on this \w+)?"
)
GIVEN = r"(?:dual[ -])?(?:licen[sc]ed|released|distributed|available|published)"
STATEMENT = re.compile(
    rf"\b(?:(?:{ITSELF}) (?:is|are) (?:also |additionally )?{GIVEN} under|(?<![\w,] )(?:licen[sc]ed|released) under|"
    r"contributions licen[sc]ed under|you can redistribute it and/or modify it under)"
    r"(?= ((?:[^.¶]|\.(?=\S)){1,160}))",
    re.I,
)
# Words from the licences themselves, in lower case and without punctuation.
WORDING = {
    "MIT": "permission is hereby granted free of charge to any person obtaining a copy of this software",
    "BSD-2-Clause": "redistribution and use in source and binary forms with or without modification are permitted",
    "0BSD": "distribute this software for any purpose with or without fee is hereby granted",
    "Apache-2.0": "apache license version 2 0 january 2004",
    "Unlicense": "this is free and unencumbered software released into the public domain",
    "MPL-2.0": "this source code form is subject to the terms of the mozilla public license",
    "GPL-3.0-only": "gnu general public license version 3 29 june 2007",
    "GPL-2.0-only": "gnu general public license version 2 june 1991",
}
ADDED_CLAUSES = [  # each turns one licence into another
    ("BSD-2-Clause", "endorse or promote products", "BSD-3-Clause"),
    ("BSD-3-Clause", "all advertising materials", "BSD-4-Clause"),
    ("0BSD", "provided that the above copyright notice", "ISC"),
    ("MIT", "commons clause", "LicenseRef-Restricted"),
]
QUOTED = re.compile(
    r"^ {0,3}(```|~~~).*?(?:^ {0,3}\1|\Z)|<(pre|code|blockquote|textarea)[\s>].*?(?:</\2>|\Z)", re.M | re.S | re.I
)


def is_permissive(spdx: str) -> bool:
    return PERMISSIVE.fullmatch(spdx.strip()) is not None


def _named(phrase: str) -> list[str]:
    found = []
    for match in NAME.finditer(phrase):
        rest = phrase[match.end() :]
        version = re.search(r"(?<!\d)([1-4])(\.\d)?(?!\d)", rest)
        number = f"{version[1]}{version[2] or '.0'}" if version else ""
        terms = "".join(term for term, pattern in CC_TERMS.items() if re.search(pattern, rest, re.I))
        found.append(list(NAMES)[(match.lastindex or 1) - 1].format(v=number or "3.0", cc=number or "4.0", terms=terms))
    return found


def _stated(text: str) -> list[str]:
    tags = [re.sub(r"\bWITH \S+", "", expression) for expression in TAG.findall(text)]
    found = [name for tag in tags for name in re.findall(r"\w[\w.+-]*", tag) if name.upper() not in ("AND", "OR")]
    # A notice may run over several lines of a comment. A blank line ends it.
    lines = (line.strip("#*/;!<>- \t") or "¶" for line in text.splitlines())
    prose = " ".join(" ".join(lines).split())
    found += [name for phrase in STATEMENT.findall(prose) for name in _named(phrase)]
    words = " ".join(re.findall(r"\w+", prose.lower()))
    worded = [name for name, wording in WORDING.items() if wording in words]
    for plain, clause, other in ADDED_CLAUSES:
        worded = [other if name == plain and clause in words else name for name in worded]
    return found + worded


def parse_html(markup: str) -> Any:
    from bs4 import BeautifulSoup

    # The parser gives up on a stray `<![`. Browsers read it as a comment, and with a space so does the parser.
    return BeautifulSoup(re.sub(r"<!\[(?!CDATA\[)", "<! [", markup), "html.parser")


def _found(text: str, is_html: bool) -> list[str]:
    """A link to a licence that is not known gives an empty name, which is not permissive."""
    if not is_html:
        return _stated(text)
    soup = parse_html(re.sub(r"(?i)<(?=(p|div|li|td|footer|br|pre|h\d)\b)", "\n\n<", text))
    links = [tag for tag in soup.find_all(["a", "link"]) if "license" in tag.get("rel", ())]
    linked = [name for tag in links for name in _named(f"{tag.get('href')} {tag.string or ''}"[:300]) or [""]]
    return linked + _stated("\n\n".join([*re.findall(r"<!--([^<>]{1,2000})-->", text), soup.get_text()]))


def licence_in(text_or_html: str) -> str:
    """An SPDX id, or nothing. A notice that is only quoted can restrict the text, but cannot free it."""
    own, quoted = QUOTED.sub(" ", text_or_html), "\n\n".join(match[0] for match in QUOTED.finditer(text_or_html))
    is_html = re.search(r"\A\s*<|\brel=[\"']?[\w ]{0,40}license", text_or_html) is not None
    found = _found(own, is_html)
    restrictive = [name for name in found + _found(quoted, is_html) if not is_permissive(name)]
    return next(filter(None, restrictive or found), "")

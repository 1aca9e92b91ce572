"""Records from a spreadsheet or a JSON file, as they were written. What they mean is for the importer."""

import csv
import datetime
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from engine.errors import InputError

MAX_FILE_MB, MAX_ROWS = 512, 1_000_000
HEADER_WITHIN = 30  # rows
SHEETS, DELIMITED, JSON = (".xlsx", ".xlsm", ".xls", ".ods"), (".csv", ".tsv", ".txt"), (".json", ".jsonl", ".ndjson")

IsHeader = Callable[[Sequence[str]], bool]


class Record(NamedTuple):
    line: int
    cells: dict[str, Any]
    problem: str = ""
    sheet: str = ""


class Written(float):
    """A JSON number that remembers its spelling, so that 2.50 stays 2.50."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __str__(self) -> str:
        return self.text


def read_text(path: Path) -> str:
    from bs4 import UnicodeDammit

    return UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


def read_records(path: Path, is_header: IsHeader) -> list[Record]:
    suffix = path.suffix.lower()
    try:
        if path.stat().st_size > MAX_FILE_MB * 2**20:
            raise InputError(f"{path.name} is larger than the limit of {MAX_FILE_MB} MB.")
        if suffix not in (*SHEETS, *DELIMITED, *JSON):
            hint = " For a folder of documents, use `hone pack from-docs`." * path.is_dir()
            raise InputError(f"Hone imports CSV, TSV, XLSX, JSON and JSONL files, and {path.name} is not one.{hint}")
        reader = _sheets if suffix in SHEETS else _delimited if suffix in DELIMITED else _json
        records = list(islice(reader(path, is_header), MAX_ROWS + 1))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if not 0 < len(records) <= MAX_ROWS:
        raise InputError(f"{path.name} has {f'more than the limit of {MAX_ROWS:,}' if records else 'no'} rows.")
    return records


def _json(path: Path, _: IsHeader) -> Iterator[Record]:
    text, decoder = read_text(path), json.JSONDecoder(parse_float=Written, parse_constant=lambda _: None)  # pandas' NaN
    try:
        whole = decoder.decode(text)
    except (ValueError, RecursionError) as error:
        first = text.lstrip().partition("\n")[0].strip()
        if (
            isinstance(error, json.JSONDecodeError)
            and first[:1] + first[-1:] != "[]"
            and (first[:1] == "[" or first == "{")
        ):
            raise InputError(f"{path.name} is not valid JSON, at line {error.lineno}: {error.msg}.") from None
    else:
        for name, rows in _tables(whole).items():
            yield from (_object(*pair)._replace(sheet=name) for pair in enumerate(rows, 1))
        return
    for number, line in enumerate(io.StringIO(text, newline=None), 1):  # splitlines() would also split at U+2028
        try:
            if line.strip():
                yield _object(number, decoder.decode(line.strip().removesuffix(",")))
        except (ValueError, RecursionError) as error:
            yield Record(number, {}, f"It is not valid JSON: {getattr(error, 'msg', error)}.")


def _tables(whole: Any) -> dict[str, list[Any]]:
    """A list of rows, lists of them under names such as `train`, columns as pandas writes them, or a single row."""
    if not isinstance(whole, dict):
        return {"": whole if isinstance(whole, list) else [whole]}
    lists = {
        name: rows for name, rows in whole.items() if isinstance(rows, list) and rows and isinstance(rows[0], dict)
    }
    if lists and not any({"role", "from"} & rows[0].keys() for rows in lists.values()):
        return lists if len(lists) > 1 else {"": next(iter(lists.values()))}
    columns = [dict(enumerate(own)) if isinstance(own, list) else own for own in whole.values()]
    if (
        len(columns) > 1
        and not lists
        and all(isinstance(own, dict) and own.keys() == columns[0].keys() for own in columns)
    ):
        return {"": [{name: own[at] for name, own in zip(whole, columns, strict=True)} for at in columns[0]]}
    return {"": [whole]}


def _object(number: int, value: Any) -> Record:
    value = {"messages": value} if isinstance(value, list) else value
    return Record(number, value) if isinstance(value, dict) else Record(number, {}, "It is not a JSON object.")


def _delimited(path: Path, is_header: IsHeader) -> Iterator[Record]:
    text = read_text(path)
    csv.field_size_limit(MAX_FILE_MB * 2**20)

    def rows(separator: str, source: str, strict: bool) -> Iterator[tuple[int, list[str]]]:
        reader, line = csv.reader(io.StringIO(source, newline=None), delimiter=separator, skipinitialspace=True), 1
        for cells in reader:
            # A quote that is never closed would swallow the rows after it without a word.
            own = lines[line - 1 : reader.line_num]
            if strict and '"' in own[0] and not _closed(own, separator):
                if len(own) > 1:
                    raise InputError(f"{path.name} line {line} opens a quote that is not closed. Close or remove it.")
                cells = own[0].rstrip("\n").split(separator)  # its quotes are only part of the text
            yield line, cells
            line = reader.line_num + 1

    def fit(separator: str) -> tuple[bool, int]:
        top = [cells for _, cells in islice(rows(separator, text[:200_000], False), HEADER_WITHIN)]
        widths = [len(cells) for cells in top if len(cells) > 1]
        return any(map(is_header, top)), max(map(widths.count, widths), default=0)

    lines = io.StringIO(text, newline=None).readlines()
    return _below_header(rows(max(",;\t|", key=fit), text, True), is_header)


def _closed(lines: list[str], separator: str) -> bool:
    try:
        return bool(list(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)))
    except csv.Error:
        return False


def _sheets(path: Path, is_header: IsHeader) -> Iterator[Record]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        with CalamineWorkbook.from_path(path) as book:
            shown = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
            names = [about.name for about in book.sheets_metadata if (about.typ, about.visible) == shown]
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
                for name in names
            }
    except CalamineError as error:
        raise InputError(f"Cannot read {path.name} as a workbook: {error}.") from None
    tables = {name: [list(map(_cell, cells)) for cells in rows] for name, rows in sheets.items() if rows}
    headed = [name for name, rows in tables.items() if any(map(is_header, rows[:HEADER_WITHIN]))]
    for name, rows in tables.items():
        if name in headed or not headed:
            yield from _below_header(enumerate(rows, 1), is_header, name)
        else:
            yield Record(1, {}, "The whole sheet is left out, since it lacks the columns.", name)


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    return (
        f"{Decimal(f'{value:.15g}'):f}" if isinstance(value, float) else str(value)
    )  # the digits that Excel itself keeps


def _below_header(rows: Iterable[tuple[int, list[str]]], is_header: IsHeader, sheet: str = "") -> Iterator[Record]:
    """A title may stand above the header. If no row has the names looked for, the first of the widest is the header."""
    filled = ((line, cells) for line, cells in rows if "".join(cells).strip())
    top = list(islice(filled, HEADER_WITHIN))
    if not top:
        return
    ranks = [(is_header(cells), not is_header(cells) and sum(bool(cell.strip()) for cell in cells)) for _, cells in top]
    at = ranks.index(max(ranks))
    header = [re.sub(r"\s+", " ", cell).strip() for cell in top[at][1]]
    # A second column of the same name keeps its cells, under a name that differs only by spaces.
    names = [name + " " * header[:n].count(name) if name else f"column {n + 1}" for n, name in enumerate(header)]
    above = [line for line, cells in top[:at] if sum(bool(cell.strip()) for cell in cells) >= len(header)]
    for line in above if len(above) > 1 else ():  # one is a title with a comma in it
        yield Record(line, {}, f"It stands above the header, on line {top[at][0]}.", sheet)
    for line, cells in chain(top[at + 1 :], filled):
        if "".join(cells[len(names) :]).strip():
            yield Record(
                line, {}, f"It has more cells than the header's {len(names)}. Quote text that holds a separator."
            )
        elif cells != top[at][1]:  # files that were joined repeat it
            yield Record(line, dict(zip(names, chain(cells, [""] * len(names)), strict=False)), sheet=sheet)

"""A pack on disk: five files, checked as they are read."""

import hashlib
import io
import json
import shutil
from collections.abc import Container, Iterable, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from engine.episode import SPLITS, Split, Task
from engine.errors import InputError
from engine.files import atomic
from engine.packs.overlap import find_overlap
from engine.packs.pack import ABSTAIN, ANSWERABLE, FORMAT, TASKS, Document, Pack, PackInfo, is_file_name

Row = TypeVar("Row", Task, Document)

FILES = ("dataset.json", "corpus.jsonl", *(f"{split}.jsonl" for split in SPLITS))
MAX_FILE_MB = 512
MAX_QUESTION_CHARS = 200_000
FIRST_FORMAT = set(list(PackInfo.model_fields)[: list(PackInfo.model_fields).index("instructions")])


def read_info(folder: Path) -> PackInfo:
    path = folder / "dataset.json"
    row = _parse(_text(path), str(path))
    if isinstance(row.get("format"), int) and row["format"] > FORMAT:
        raise InputError(f"{path} was written by a newer version of Hone. Update Hone to open it.")
    return make_info({"name": folder.name, **row}, str(path))


def make_info(fields: dict[str, Any], place: str = "The pack") -> PackInfo:
    return _validate(TypeAdapter(PackInfo), fields, PackInfo.model_fields, place)


def read_pack(folder: Path) -> Pack:
    info = read_info(folder)
    corpus = _read_rows(folder / "corpus.jsonl", Document, needed=info.environment == "evidence")
    documents = _unique(corpus)
    places: dict[Split, dict[str, Task]] = {}
    for split in SPLITS:
        rows = _read_rows(folder / f"{split}.jsonl", Task, needed=info.fixed_form)
        places[split] = {place: checked(task, info, documents, place) for place, task in rows.items()}
    _unique({place: task for rows in places.values() for place, task in rows.items()})
    if overlap := find_overlap([{place: task.asked for place, task in rows.items()} for rows in places.values()]):
        raise InputError(
            f"The splits overlap: {overlap[0]} and {overlap[1]} ask the same question, or nearly. Remove one."
        )
    digest = hashlib.sha256(b"".join(hashlib.sha256((folder / name).read_bytes()).digest() for name in FILES))
    splits = {split: tuple(rows.values()) for split, rows in places.items()}
    return Pack(info, folder, digest.hexdigest(), tuple(corpus.values()), splits)


def write_pack(
    folder: Path, info: PackInfo, corpus: Iterable[Document], splits: Mapping[Split, Iterable[Task]]
) -> None:
    for name, rows in (("corpus", corpus), *splits.items()):
        with atomic(folder / f"{name}.jsonl") as file:
            for row in rows:
                filled = {key: value for key, value in vars(row).items() if value and key != "label"}
                file.write(json.dumps(filled, ensure_ascii=False, default=vars).encode() + b"\n")
    first, later = info.model_dump(include=FIRST_FORMAT), info.model_dump(exclude=FIRST_FORMAT, exclude_defaults=True)
    first["format"] = 1 if info.fixed_form and not later else FORMAT if info.environment == "terminal" else 2
    with atomic(folder / "dataset.json") as file:  # last, since it marks the folder as a pack
        file.write(to_json(first | later, indent=2) + b"\n")


def copy_tasks(pack: Pack, folder: Path) -> None:
    if pack.info.environment == "terminal" and folder.resolve() != pack.folder.resolve():
        shutil.rmtree(folder / TASKS, ignore_errors=True)
        shutil.copytree(pack.folder / TASKS, folder / TASKS, symlinks=True)


def _text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_FILE_MB * 2**20:
            raise InputError(f"{path} is larger than the limit of {MAX_FILE_MB} MB.")
        data = path.read_bytes()
        return data.decode(json.detect_encoding(data))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. A pack holds {', '.join(FILES)}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not Unicode text. Save it as UTF-8.") from None


def _parse(text: str, place: str) -> dict[str, Any]:
    try:
        row = json.loads(text)
        if "\\ud" in text.lower():
            json.dumps(row, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        raise InputError(f"{place} holds half of an emoji's \\u escape.") from None
    except (ValueError, RecursionError) as error:
        where = (
            f", on its line {error.lineno}" if isinstance(error, json.JSONDecodeError) and "\n" in text.strip() else ""
        )
        raise InputError(f"{place} is not valid JSON{where}: {getattr(error, 'msg', error)}.") from None
    if not isinstance(row, dict):
        raise InputError(f"{place} must be one JSON object.")
    return {key.strip().lower(): value for key, value in row.items() if value is not None}


def _validate(adapter: TypeAdapter[Any], row: dict[str, Any], known: Iterable[str], place: str) -> Any:
    for key in row.keys() - known:
        raise InputError(f"{place} has an unknown field “{key}”. The fields are {', '.join(known)}.")
    try:
        return adapter.validate_python(row)
    except ValidationError as error:
        first = error.errors()[0]
        where = f", field “{'.'.join(map(str, first['loc'][:4]))}”" if first["loc"] else ""
        own = first["msg"].partition("Value error, ")[2]
        raise InputError(f"{place}{where}: {own or first['msg'].lower().replace('tuple', 'list')}.") from None


def _read_rows(path: Path, kind: type[Row], needed: bool = True) -> dict[str, Row]:
    """Rows by where they stand, in words."""
    adapter, known = TypeAdapter(kind), [field.name for field in fields(kind) if field.name != "label"]
    text, rows = _text(path), {}
    if text.lstrip().startswith("["):
        raise InputError(f"{path} is a JSON array. It should hold one object on each line, with no brackets or commas.")
    for number, line in enumerate(io.StringIO(text, newline=None), 1):  # splitlines() would also split at U+2028
        if line.strip():
            place = f"{path} line {number}"
            rows[place] = _validate(adapter, _parse(line, place), known, place)
    if needed and not rows:
        raise InputError(f"{path} has no rows.")
    return rows


def _unique(rows: Mapping[str, Task | Document]) -> dict[str, str]:
    places: dict[str, str] = {}
    for place, row in rows.items():
        if not row.id or "\n" in row.id:
            raise InputError(f"{place} needs an id on one line.")
        if places.setdefault(row.id, place) != place:
            raise InputError(f"{places[row.id]} and {place} have the same id, “{row.id}”.")
    return places


def checked(task: Task, info: PackInfo, documents: Container[str], place: str) -> Task:
    """The task with its class set, unless something is wrong with it."""
    lower, searches = task.answer.lower(), info.environment == "evidence"
    if info.fixed_form or (searches and lower == ABSTAIN):
        task = replace(task, answer=lower, question=task.question.replace("\xa0", " "), label=None)
    elif task.label != (label := lower if info.classes else ANSWERABLE if searches else ""):
        task = replace(task, label=label)
    cites, files = searches and task.answer != ABSTAIN, task.data.get("files", {})
    missing = [doc_id for doc_id in (task.doc_id, *task.hidden) if doc_id and doc_id not in documents]
    named = isinstance(files, dict) and all(is_file_name(path) and isinstance(files[path], str) for path in files)
    problems = [
        (
            not 0 < len(task.question) <= MAX_QUESTION_CHARS,
            f"needs a question of 1 to {MAX_QUESTION_CHARS:,} characters",
        ),
        (info.classes and lower not in info.classes, f"has the answer “{lower}”, not one of {', '.join(info.classes)}"),
        (not task.graded, "needs an answer"),
        (info.environment == "workspace" and not (files and named), "needs `data.files`, from relative paths to text"),
        (
            info.environment == "terminal" and not (is_file_name(task.id) and task.data.get("digest")),
            "needs the id and digest of a folder in tasks/",
        ),
        (info.simulator and task.data.keys() - info.simulator.state.keys(), "sets a variable that the simulator lacks"),
        (cites and not task.doc_id, "needs the doc_id of its evidence"),
        (missing, f"names the document “{''.join(missing[:1])}”, which is not in corpus.jsonl"),
        (cites and task.doc_id in task.hidden, "hides its own evidence"),
        (cites and task.demo and not task.quote, "is a demonstration, so it needs a quote"),
    ]
    for applies, problem in problems:
        if applies:
            raise InputError(f"{place} {problem}.")
    return task

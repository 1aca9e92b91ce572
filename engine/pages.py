"""Episodes and whole runs as HTML. The templates escape everything, so what a model wrote stays text."""

from base64 import b64encode
from collections.abc import Container, Mapping, Sequence
from functools import cache
from pathlib import Path

import jinja2

from engine import wording
from engine.assistant.records import Improvement
from engine.config import flatten
from engine.episode import STAGE_NAMES, Citation, Episode, Message
from engine.files import atomic
from engine.packs.folder import read_info
from engine.paths import bundled, run_dir
from engine.store.runs import Store
from engine.store.traces import Filter

LIGHT = {
    "muted": "#6e6e73",
    "panel": "#f2f2f5",
    "tool": "#e8f1fd",
    "mark": "#ffe58a",
    "good": "#1f7a37",
    "bad": "#c4271c",
}
CHART_POINTS = 400
REPORTED_EPISODES = 25


@cache
def _template(name: str) -> jinja2.Template:
    loader = jinja2.FileSystemLoader(bundled("resources") / "templates")
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    templates.globals.update(wording=wording, around_quote=around_quote, stage_names=STAGE_NAMES)
    return templates.get_template(name)


def around_quote(text: str, citation: Citation | None) -> tuple[str, str, str]:
    """A tool result before, at and after the quote, which is looked for only in the document that was cited."""
    start = text.find(f"[{citation.doc_id}] ") if citation and citation.exact else -1
    if not citation or start < 0:
        return text, "", ""
    before, quote, after = text[start:].partition(citation.quote)
    return text[:start] + before, quote, after


def episode_html(
    messages: Sequence[Message],
    episode: Episode | None = None,
    colours: Mapping[str, str] = LIGHT,
    instructions: bool = False,
    question: bool = True,
) -> str:
    """In the subset of HTML that Qt draws. Without `episode`, the conversation is still going."""
    hidden = {"system": not instructions, "user": not question}
    shown = [message for at, message in enumerate(messages) if at > 1 or not hidden.get(message.role)]
    return _template("episode.html").render(messages=shown, episode=episode, c=colours)


def improvement_html(record: Improvement, colours: Mapping[str, str] = LIGHT, whole: bool = True) -> str:
    """A `whole` page needs nothing else. Otherwise it is the part that Qt draws."""
    images = [b64encode(attempt.screenshot).decode() for attempt in record.attempts]
    return _template("improvement.html").render(record=record, images=images, c=colours, whole=whole)


def chat_html(turns: Sequence[tuple[Message, str, str]], unfolded: Container[int], colours: Mapping[str, str]) -> str:
    """Each message comes with its reasoning and its reply, apart."""
    return _template("chat.html").render(turns=turns, unfolded=unfolded, c=colours)


def _chart(steps: Sequence[int], values: Sequence[float]) -> dict[str, object]:
    stride = -(-len(steps) // CHART_POINTS)
    low, high, first, last = min(values), max(values), steps[0], steps[-1]
    points = [
        (round(300 * (step - first) / (last - first or 1), 1), round(100 - 100 * (value - low) / (high - low or 1), 1))
        for step, value in list(zip(steps, values, strict=True))[::stride]
    ]
    return {"points": points, "low": low, "high": high, "first": first, "last": last}


def save_report(store: Store, run_id: str, path: Path) -> None:
    """One file that needs nothing else: no script, font or image is fetched."""
    report = store.report(run_id)
    curves = store.curves(report.id)
    charts = {
        f"{curve.title}, {STAGE_NAMES[stage]}": _chart(*curves[stage, name])
        for name, curve in wording.CURVES.items()
        for stage in curve.stages
        if len(curves.get((stage, name), [()])[0]) > 1
    }
    changed = {}
    for wanted in (Filter(report.id, change="fixed"), Filter(report.id, change="broke")):
        traces = store.traces.open(store.traces.page(wanted, limit=REPORTED_EPISODES))
        shown = [(trace.summary.question, episode_html(trace.episode.messages, trace.episode)) for trace in traces]
        changed[wanted.change] = (store.traces.count(wanted), shown)
    html = _template("report.html").render(
        report=report,
        credit=read_info(run_dir(report.id) / "pack").credit,
        charts=charts,
        changed=changed,
        notices=[line.text for line in store.log(report.id) if line.notice],
        options=flatten(store.config(report.id).model_dump()),
    )
    with atomic(path) as file:
        file.write(html.encode())

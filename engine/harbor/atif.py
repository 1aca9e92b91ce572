"""Episodes in ATIF, Harbor's trajectory format. What it has no field for goes under `extra`."""

import re
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from engine.episode import Episode
from engine.errors import InputError
from engine.files import atomic
from engine.store.runs import Store
from engine.store.traces import Filter, Trace

Json = dict[str, Any]


def _metrics(episode: Episode) -> list[Json]:
    """For each reply. An outside harness's side calls are not among its messages, so then none can be matched."""
    found, ids = [], list[int]()
    for turn in episode.turns:
        ids = [*([] if turn.root else ids), *turn.added]
        counts = {"prompt_tokens": len(ids), "completion_tokens": len(turn.sampled)}
        tokens = {
            "prompt_token_ids": ids,
            "completion_token_ids": turn.sampled,
            "extra": {"policy_version": turn.version},
        }
        found.append(counts | tokens | ({"logprobs": turn.logprobs} if turn.logprobs else {}))
        ids = [*ids, *turn.sampled]
    return found


def trajectory(run_id: str, model: str, harness: str, trace: Trace) -> Json:
    where, episode = trace
    metrics, steps = _metrics(episode), list[Json]()
    replies = sum(message.role == "assistant" for message in episode.messages)
    matched = not any(note.startswith("Request") for note in episode.notes) and len(metrics) <= replies
    pending = [None] * (replies - len(metrics)) + metrics if matched else []  # an imported conversation's came first
    for message in episode.messages:
        if message.role == "tool" and steps and steps[-1]["source"] == "agent":
            results = steps[-1].setdefault("observation", {"results": []})["results"]
            answered = steps[-1].get("tool_calls", [])[len(results) : len(results) + 1]
            results.append(
                {"content": message.content, "source_call_id": answered[0]["tool_call_id"] if answered else None}
            )
            continue
        source = {"assistant": "agent", "tool": "user"}.get(message.role, message.role)
        steps.append(step := {"step_id": len(steps) + 1, "source": source, "message": message.content})
        if message.calls:
            step["tool_calls"] = [
                {"tool_call_id": f"call_{len(steps)}_{at}", "function_name": call.name, "arguments": call.arguments}
                for at, call in enumerate(message.calls)
            ]
        if source == "agent" and pending and (own := pending.pop(0)):
            step["metrics"] = own
    totals = {f"total_{name}": sum(one[name] for one in metrics) for name in ("prompt_tokens", "completion_tokens")}
    judged = {key: value for key, value in trace.as_json().items() if key != "messages"}
    return {
        "schema_version": "ATIF-v1.8",
        "session_id": f"{run_id}-{where.id}",
        "agent": {"name": f"hone/{harness}", "version": version("hone-studio"), "model_name": model},
        "steps": steps,
        "final_metrics": totals | {"total_steps": len(steps)},
        "extra": {"run": run_id, "episode": where.id, **judged, **({} if matched else {"requests": metrics})},
    }


def trajectories(store: Store, run_id: str, traces: Iterable[Trace]) -> Iterator[Json]:
    config = store.config(run_id)
    model = Path(config.model).name if Path(config.model).is_absolute() else config.model
    harness = config.episode.harness if re.fullmatch(r"[\w:.-]+", config.episode.harness) else "command"
    return (trajectory(run_id, model, harness, trace) for trace in traces)


def export_atif(store: Store, wanted: Filter, folder: Path, limit: int | None = None) -> int:
    """A file for each episode. Gives their number."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}, for a file for each episode: {error.strerror}.") from None
    count = 0
    for count, one in enumerate(trajectories(store, wanted.run_id, islice(store.traces.each(wanted), limit)), 1):  # noqa: B007
        with atomic(folder / f"{one['session_id']}.json") as file:
            file.write(to_json(one))
    return count

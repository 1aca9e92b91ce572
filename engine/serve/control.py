"""The control API: what the window can do, for programs."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Depends, Query, Request, Response
from fastapi.security import HTTPBearer

from engine import events
from engine.candidate import resolve
from engine.config import MAX_RANKS, flatten, make_config
from engine.episode import Split, Stage
from engine.errors import describe
from engine.exchange.published import add
from engine.harbor.atif import trajectories
from engine.hub.catalogue import Entry
from engine.hub.download import download
from engine.packs.pack import PackInfo
from engine.planning.machine import Machine
from engine.report import Report
from engine.serve import wire
from engine.serve.ask import Refusal
from engine.store.traces import Filter
from engine.studio import Studio

POLL_SECONDS = 1  # a run in another process sends no events here

router = APIRouter(prefix="/api")
TOKEN = [Depends(HTTPBearer(auto_error=False))]  # for the OpenAPI document; the guard does the checking


async def _studio(request: Request) -> Studio:
    return request.app.state.service.studio


Ours = Annotated[Studio, Depends(_studio)]


def _report(studio: Ours, run: str) -> Report:
    if not studio.store.exists(run):
        raise Refusal(404, f"There is no run “{run}”.")
    return studio.store.report(run)


Run = Annotated[Report, Depends(_report)]


@dataclass
class Download:
    state: Literal["downloading", "done", "failed"] = "downloading"
    done_bytes: int = 0
    total_bytes: int = 0
    error: str = ""


@dataclass
class ModelStatus:
    model: Entry
    download: Download | None


@router.get("/health")
async def health(request: Request) -> dict[str, Any]:
    return {"status": "ok", "version": version("hone-studio"), "requests": request.app.state.service.under_way}


@router.get("/hardware")
async def hardware(studio: Ours) -> Machine:
    return await studio.machine()


@router.get("/models")
async def models(studio: Ours) -> list[Entry]:
    """`context` is the longest episode that can be trained here, and `serving_context` the longest that is served."""
    return await studio.models()


@router.get("/models/{name:path}")
async def model(request: Request, studio: Ours, name: str) -> ModelStatus:
    for entry in await studio.models():
        if entry.name == name:
            return ModelStatus(entry, request.app.state.downloads.get(name, [None])[0])
    raise Refusal(404, f"The library has no model “{name}”.")


@router.post("/models/download", status_code=202, dependencies=TOKEN)
async def start_download(request: Request, studio: Ours, name: Annotated[str, Body(embed=True)]) -> ModelStatus:
    """Follow it at `/api/models/{name}`."""
    name, downloads = await add(studio, name), request.app.state.downloads
    files = (await asyncio.to_thread(resolve, studio.store, name)).files
    status = Download()

    def note(done: int, total: int) -> None:
        status.done_bytes, status.total_bytes = done, total

    async def fetch() -> None:
        try:
            if not files.installed:
                await download(files, note)
            status.state = "done"
        except Exception as error:
            status.state, status.error = "failed", describe(error)

    if name not in downloads or downloads[name][1].done():
        downloads[name] = (status, asyncio.create_task(fetch()))
    return await model(request, studio, name)


@router.get("/packs")
async def packs(studio: Ours) -> list[PackInfo]:
    return [pack.info.model_copy(update={"name": pack.name}) for pack in await studio.packs()]


@router.get("/runs")
def runs(studio: Ours) -> list[Report]:
    return studio.store.reports()


@router.post("/runs", status_code=202, dependencies=TOKEN)
async def start(
    studio: Ours, options: Annotated[dict[str, Any], Body(examples=[{"pack": "handbook", "rl.steps": 8}])]
) -> Report:
    """Takes a run's options, as in a config file: dotted or nested. The run waits for any that is training."""
    ready = (await studio.preflight(make_config(flatten(options)))).require()
    return studio.store.report(await asyncio.shield(studio.start(ready)))


@router.get("/runs/{run}")
def report(found: Run) -> Report:
    return found


@router.post("/runs/{run}/cancel", dependencies=TOKEN)
async def cancel(studio: Ours, found: Run) -> Report:
    """Answers once the checkpoint is saved."""
    if (ended := await studio.cancel(found.id)).status == "running":
        raise Refusal(409, f"The run {found.id} belongs to another process. Cancel it there.")
    return ended


@router.post("/runs/{run}/resume", status_code=202, dependencies=TOKEN)
async def resume(
    studio: Ours, found: Run, ranks: Annotated[int, Query(ge=0, le=MAX_RANKS)] = 0, hostfile: str = ""
) -> Report:
    return studio.store.report(await asyncio.shield(studio.resume(found.id, ranks, hostfile)))


@router.get("/runs/{run}/atif")
def atif(studio: Ours, found: Run, stage: Stage | None = None, split: Split | None = None, after: int = 0) -> list[Any]:
    """Up to 200 episodes as ATIF. For the next ones, `after` is the last one's `extra.episode`."""
    traces = studio.store.traces
    page = traces.open(traces.page(Filter(found.id, stage, split), after))
    return list(trajectories(studio.store, found.id, page))


@router.get("/runs/{run}/events", response_class=Response, responses={200: {"content": {"text/event-stream": {}}}})
async def follow(request: Request, studio: Ours, found: Run) -> Response:
    """Server-sent events, each named for its kind. A `report` comes first, last, and whenever nothing else does."""
    heard: asyncio.Queue[events.Event] = asyncio.Queue()
    service = request.app.state.service

    def listen(run_id: str, event: events.Event) -> None:
        if run_id == found.id:  # episodes are large, and `hone traces` has them
            heard.put_nowait(replace(event, episodes=()) if isinstance(event, events.Episodes) else event)

    async def frames() -> AsyncIterator[bytes]:
        while not service.closing:
            now = await asyncio.to_thread(studio.store.report, found.id)
            yield wire.frame(now, "report")
            if now.status != "running" and heard.empty():
                return
            with suppress(TimeoutError):
                event = None
                while not (isinstance(event, events.Ended) or service.closing):
                    event = await asyncio.wait_for(heard.get(), POLL_SECONDS)
                    yield wire.frame(event, type(event).__name__.lower())

    studio.listeners.append(listen)
    request.state.exits.callback(studio.listeners.remove, listen)
    return wire.streamed(frames(), lambda refusal: wire.frame(wire.error_body("", refusal), "error"))

"""The assistant, in the control API. Even reading needs the token. A request that hangs up stops its work."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, Request, Response
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, ConfigDict, Field

from engine.assistant import agents, chat, improve, learn, scenery, skills, tools
from engine.assistant.corrections import USUAL_PACK, save_correction
from engine.assistant.records import Call, Conversation, Improvement, Note, Work
from engine.config import make_config
from engine.episode import Message
from engine.errors import InputError
from engine.making.draft import save
from engine.making.questions import USUAL_QUESTIONS
from engine.pages import improvement_html
from engine.serve import wire
from engine.serve.control import TOKEN, Ours
from engine.store.shelf import Shelf

router = APIRouter(prefix="/api/assistant", dependencies=TOKEN)

Json = dict[str, Any]


async def _model(request: Request) -> str:
    """The body's, as for any other request: only what is here already."""
    body = await request.json() if await request.body() else {}
    name = body.get("model", "") if isinstance(body, dict) else ""
    return (await asyncio.to_thread(request.app.state.service.find, str(name))).name


Model = Annotated[str, Depends(_model)]


class Asked(BaseModel):
    model_config = ConfigDict(extra="forbid")

    model: str = ""


class Said(Asked):
    text: str
    conversation: int | None = None
    think: bool = False
    max_tokens: wire.Count = chat.REPLY_TOKENS
    seed: int | None = None
    stream: bool = False


class Learning(Asked):
    question: str
    folder: Path | None = None
    urls: list[str] = []
    search: bool = False
    count: int = Field(default=USUAL_QUESTIONS, ge=1, le=10_000)


class Improving(Asked):
    wish: improve.Wish


class Scene(Asked):
    request: str
    may_download: bool = False
    tries: int = Field(default=3, ge=1, le=16)


class Chore(Asked):
    folder: Path
    task: str
    agents: int = 1


def _listed(shelf: Shelf[Any]) -> list[Json]:
    return [row._asdict() for row in shelf.list()]


@router.post("/chat", response_model=Conversation)
async def say(request: Request, studio: Ours, said: Said) -> Any:
    """With `stream`, server-sent events: `turn` with this turn's messages so far, then `conversation`."""
    if (command := chat.slash(said.text)[0]) not in ("", "/use"):
        raise InputError(f"{command} is for the window and `hone chat`. The API has a route for each kind of work.")
    known = studio.shelves.chats.get(said.conversation) if said.conversation else Conversation(model="")
    if said.model or not known.model:
        known.model = await _model(request)
    turns: asyncio.Queue[Sequence[Message] | None] = asyncio.Queue()
    saying = chat.say(studio, known, said.text, turns.put_nowait, chat.Manner(said.think, said.max_tokens, said.seed))
    if not said.stream:
        return await saying
    request.state.exits.callback((task := asyncio.create_task(saying)).cancel)
    task.add_done_callback(lambda _: turns.put_nowait(None))

    async def frames() -> AsyncIterator[bytes]:
        while turn := await turns.get():
            yield wire.frame(turn, "turn")
        yield wire.frame(task.result(), "conversation")

    return wire.streamed(frames(), lambda refusal: wire.frame(wire.error_body("", refusal), "error"))


@router.get("/conversations")
def conversations(studio: Ours) -> list[Json]:
    return _listed(studio.shelves.chats)


@router.get("/conversations/{number}")
def conversation(studio: Ours, number: int) -> Conversation:
    return studio.shelves.chats.get(number)


@router.delete("/conversations/{number}", status_code=204)
def forget(studio: Ours, number: int) -> None:
    studio.shelves.chats.delete(number)


@router.post("/conversations/{number}/correct")
def correct(
    studio: Ours, number: int, reply: Annotated[str, Body()], pack: Annotated[str, Body()] = USUAL_PACK
) -> Json:
    return {"pack": pack, "split": save_correction(studio.shelves.chats.get(number).messages, reply, pack)}


@router.get("/tools")
def switches() -> list[tools.Switch]:
    return tools.switches()


@router.put("/tools/{name}")
async def switch(name: str, enabled: Annotated[bool, Body(embed=True)]) -> list[tools.Switch]:
    """An MCP server runs outside the sandbox, so one can be added only in the window or with `hone tools add`."""
    tools.switch(name, enabled)
    return tools.switches()


@router.get("/audit")
def audit(studio: Ours, limit: int = 200) -> Sequence[Call]:
    return studio.shelves.calls.all(min(max(limit, 0), 10**6))


@router.get("/skills")
def all_skills() -> list[skills.Skill]:
    return skills.all_skills()


@router.post("/learn")
async def gather(studio: Ours, model: Model, asked: Learning) -> Json:
    """Saves a pack, and trains nothing. To go ahead, post `run` to /api/runs."""
    draft = await learn.propose(studio, model, asked.question, asked.folder, asked.urls, asked.search, asked.count)
    pack = await asyncio.to_thread(save, draft, draft.info.name)
    checked = await studio.preflight(make_config(options := {"pack": pack.info.name, "model": model}))
    seconds = checked.ready and checked.ready.seconds
    return {
        "run": options,
        "seconds": seconds,
        "checks": checked.checks,
        "notes": draft.notes,
        "skipped": draft.skipped,
    }


@router.post("/improvements")
async def improving(studio: Ours, model: Model, asked: Improving) -> Improvement:
    return await improve.improve(studio, model, asked.wish)


@router.post("/scenes")
async def scene(studio: Ours, model: Model, asked: Scene) -> Improvement:
    return await scenery.scene(studio, model, asked.request, asked.may_download, asked.tries)


@router.get("/improvements")
def improvements(studio: Ours) -> list[Json]:
    return _listed(studio.shelves.improvements)


@router.get("/improvements/{number}")
def improvement(studio: Ours, number: int) -> Improvement:
    return studio.shelves.improvements.get(number)


@router.get("/improvements/{number}/report", response_class=HTMLResponse)
def report(studio: Ours, number: int) -> Response:
    return HTMLResponse(improvement_html(studio.shelves.improvements.get(number)))


@router.delete("/improvements/{number}", status_code=204)
def delete_improvement(studio: Ours, number: int) -> None:
    studio.shelves.improvements.delete(number)


@router.get("/notes")
def notes(studio: Ours) -> Sequence[Note]:
    return studio.shelves.notes.all()


@router.delete("/notes/{number}", status_code=204)
def delete_note(studio: Ours, number: int) -> None:
    studio.shelves.notes.delete(number)


@router.post("/agents")
async def work(studio: Ours, model: Model, asked: Chore) -> list[Work]:
    return await agents.work(studio, model, asked.folder, asked.task, asked.agents)


@router.get("/agents")
def all_work(studio: Ours) -> list[Json]:
    return _listed(studio.shelves.work)


@router.get("/agents/{number}")
def one_work(studio: Ours, number: int) -> Work:
    return studio.shelves.work.get(number)


@router.delete("/agents/{number}", status_code=204)
def delete_work(studio: Ours, number: int) -> None:
    studio.shelves.work.delete(number)


@router.post("/agents/{number}/apply")
def apply(studio: Ours, number: int) -> Work:
    return agents.apply(studio.shelves.work, number)

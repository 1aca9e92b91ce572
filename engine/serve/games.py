"""Simulators in the control API: reset starts a game, and step plays an action in it."""

import asyncio
import random
import secrets
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Body, Request

from engine.packs.library import list_packs, load_pack
from engine.packs.simulator import Game
from engine.serve.ask import Refusal
from engine.serve.control import TOKEN

MAX_GAMES = 1000  # the one left alone for longest makes room

router = APIRouter(prefix="/api", dependencies=TOKEN)


@dataclass
class Step:
    id: str
    task: str
    observation: str
    actions: list[str]
    reward: float  # of this step
    done: bool
    success: bool


def _step(game_id: str, task: str, game: Game, reward: float) -> Step:
    actions = [action.name for action in game.rules.actions]
    return Step(game_id, task, game.observation, actions, round(reward, 9), game.done, game.success)


@router.post("/packs/{name}/reset")
async def reset(request: Request, name: str, task: Annotated[str, Body(embed=True)] = "") -> Step:
    """From that task's scenario, or from any in the train split."""
    if name not in [listing.name for listing in await asyncio.to_thread(list_packs) if listing.info.simulator]:
        raise Refusal(404, f"There is no simulator pack “{name}”.")
    pack, games = await asyncio.to_thread(load_pack, name), request.app.state.games
    found = [t for tasks in pack.splits.values() for t in tasks if t.id == task] if task else pack.splits["train"]
    if not (found and pack.info.simulator):
        raise Refusal(404, f"{name} has no task “{task}”.")
    chosen, game_id = random.choice(found), secrets.token_hex(8)
    games[game_id] = (chosen.id, game := Game(pack.info.simulator, chosen.data))
    if len(games) > MAX_GAMES:
        del games[next(iter(games))]
    return _step(game_id, chosen.id, game, 0.0)


@router.post("/games/{game_id}/step")
async def step(request: Request, game_id: str, action: Annotated[str, Body(embed=True, max_length=1000)]) -> Step:
    games = request.app.state.games
    if game_id not in games:
        raise Refusal(404, f"There is no game “{game_id}”. Reset to start one.")
    task, game = games[game_id] = games.pop(game_id)
    if game.done:
        raise Refusal(409, "This game is over. Reset to start another.")
    before = game.reward
    game.step(action)
    return _step(game_id, task, game, game.reward - before)

"""Plays a simulator: a reply is one action, and the next message is what the model then sees."""

from collections.abc import Sequence

from engine.config import EpisodeConfig
from engine.envs.graders import shaped
from engine.envs.protocol import Policy, Scripted, Tool
from engine.episode import Episode, Message, Outcome, Score, Task
from engine.expressions import BadExpression
from engine.packs.pack import Pack
from engine.packs.simulator import Game


class Simulation:
    classes: Sequence[str] = ()
    tools: Sequence[Tool] = ()
    interactive = True

    def __init__(self, pack: Pack, _: EpisodeConfig) -> None:
        assert pack.info.simulator
        self.info, self.rules = pack.info, pack.info.simulator
        actions = ", ".join(action.name for action in self.rules.actions)
        self.instructions = f"{pack.info.instructions}\nReply with one action: {actions}.".strip()

    def opening(self, task: Task) -> list[Message]:
        talk = [message for message in task.messages if message.role != "system"]
        return [Message("system", self.instructions), *(talk or [Message("user", task.question)])]

    def expert(self, task: Task) -> Policy:
        return Scripted(Message("assistant", action) for action in task.answer.split(", "))

    async def run(self, task: Task, policy: Policy) -> Episode:
        messages, game = self.opening(task), Game(self.rules, task.data)
        if not task.graded:  # someone else is running the world, and wants the next action
            reply = await policy.reply(messages, ())
            return Episode(task, (*messages, reply.message), "answered", Outcome(False, (), reply.message.content))
        try:
            while not game.done:
                reply = await policy.reply(messages, ())
                game.step(reply.message.content if reply.finish == "stop" else "")
                messages += [reply.message, Message("user", game.observation)]
                if reply.finish == "length":
                    break
        except BadExpression as error:
            return Episode(task, tuple(messages), "failed", failure=f"The simulator failed: {error}.")
        ended = (
            f"It {'succeeded' if game.success else 'did not succeed'}, in {game.steps} step{'s' * (game.steps > 1)}."
        )
        parts = [
            Score("ending", game.prize, 1.0, ended),
            Score("steps", game.earned, 1.0, "What its actions earned or cost."),
            Score("invalid_actions", -game.invalid, self.rules.invalid_penalty, f"{game.invalid} could not be done."),
        ]
        scores = (parts[0], *(part for part in parts[1:] if part.value))
        if self.info.efficiency:
            scores = shaped(game.success, scores[:1], game.steps / len(task.answer.split(", ")))
        played = ", ".join(message.content for message in messages if message.role == "assistant")
        outcome = Outcome(game.success, scores, played[:200] if game.invalid < game.steps else "")
        return Episode(
            task, tuple(messages), "answered" if game.ending else "turn_limit" if game.done else "length", outcome
        )

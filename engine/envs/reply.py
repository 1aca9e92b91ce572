"""A reply that the pack's graders mark: given at once, or after using a calculator or a folder of files."""

from collections.abc import Sequence

from engine.config import EpisodeConfig
from engine.envs.conduct import conduct
from engine.envs.graders import Attempt, grade
from engine.envs.loop import ToolFailure, tool_loop
from engine.envs.protocol import Policy, Scripted, Tool
from engine.envs.toolboxes import Calculator, Toolbox, Workspace
from engine.episode import Episode, Message, Stop, Task, ToolCall
from engine.errors import HoneError
from engine.packs.pack import Pack

TOOLBOXES: dict[str, type[Toolbox]] = {"reply": Toolbox, "calculator": Calculator, "workspace": Workspace}


class Replying:
    interactive = False

    def __init__(self, pack: Pack, _: EpisodeConfig) -> None:
        self.info, self.classes = pack.info, pack.info.classes
        self.toolbox = TOOLBOXES[pack.info.environment]
        self.tools = self.toolbox.tools

    def opening(self, task: Task) -> list[Message]:
        messages = list(task.messages or [Message("user", task.question)])
        has_own = messages[0].role == "system" or not self.info.instructions
        return messages if has_own else [Message("system", self.info.instructions), *messages]

    def expert(self, task: Task) -> Policy:
        return Scripted(_demonstration(task))

    async def run(self, task: Task, policy: Policy) -> Episode:
        messages, toolbox = self.opening(task), self.toolbox(task)
        start = len(messages)
        stop: Stop
        try:
            if self.tools:
                stop = await tool_loop(messages, policy, self.tools, toolbox.run, self.info.turns)
            else:  # an imported conversation's tools cannot be run, so its next turn is all that is asked for
                reply = await policy.reply(messages, [Tool.described(tool) for tool in task.tools])
                messages.append(reply.message)
                stop = "answered" if reply.finish == "stop" else "length"
        except ToolFailure as error:
            return Episode(task, tuple(messages), "failed", failure=str(error))
        attempt = Attempt(task, messages, self.classes, policy.judge, toolbox.files)
        penalties = conduct(messages[start:], stop, self.tools, repeats=not toolbox.files)
        effort = _length(messages[start:]) / max(_length(_demonstration(task)), 1)
        try:
            outcome = await grade(self.info, attempt, stop == "answered", penalties, effort)
        except HoneError as error:
            return Episode(task, tuple(messages), "failed", failure=str(error))
        return Episode(task, tuple(messages), stop, outcome)


def _demonstration(task: Task) -> list[Message]:
    steps = [Message("assistant", calls=(ToolCall(call.name, call.arguments),)) for call in task.steps]
    return [*steps, Message("assistant", task.reference, task.calls)]


def _length(messages: Sequence[Message]) -> int:
    return sum(message.size for message in messages if message.role == "assistant")

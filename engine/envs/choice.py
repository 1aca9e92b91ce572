"""One turn and no tools: read what the question holds, and give one of the pack's answers."""

from collections.abc import Sequence

from engine.config import EpisodeConfig
from engine.envs.conduct import conduct
from engine.envs.fields import form_score, read_fields
from engine.envs.protocol import Policy, Scripted, Tool
from engine.episode import Episode, Message, Outcome, Score, Stop, Task
from engine.packs.pack import Pack

INSTRUCTIONS = "Answer the question from {subject}. Reply only:\nAnswer: <{answers}>"


class Choice:
    tools: Sequence[Tool] = ()
    interactive = False

    def __init__(self, pack: Pack, _: EpisodeConfig) -> None:
        self.classes = pack.info.classes
        self.instructions = INSTRUCTIONS.format(subject=pack.info.subject, answers=" or ".join(self.classes))

    def opening(self, task: Task) -> list[Message]:
        return [Message("system", self.instructions), Message("user", task.question)]

    def expert(self, task: Task) -> Policy:
        return Scripted([Message("assistant", f"Answer: {task.answer}")])

    async def run(self, task: Task, policy: Policy) -> Episode:
        reply = await policy.reply(self.opening(task), ())
        messages = (*self.opening(task), reply.message)
        stop: Stop = "answered" if reply.finish == "stop" else "length"
        answer = read_fields(reply.message.content, self.classes).get("answer", "") if stop == "answered" else ""
        success = bool(answer) and answer == task.answer
        given = f"answered “{answer}”" if answer else "gave no valid answer"
        correct = Score("correct", float(success), 0.9, f"It {given}; the right answer is “{task.answer}”.")
        scores = (correct, form_score(answer), *conduct(messages, stop, ()))
        return Episode(task, messages, stop, Outcome(success, scores if task.answer else scores[1:], answer))

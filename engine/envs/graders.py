"""A pack's graders, applied to one attempt. Evaluation and RL both come through `grade`."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import regex

from engine.envs import answers
from engine.envs.protocol import Judge
from engine.episode import Message, Outcome, Score, Task
from engine.errors import HoneError
from engine.packs.grader import KINDS, Grader, Kind
from engine.packs.pack import PackInfo
from engine.sandbox.code import Tests, call_function, run_tests

FLOOR = 0.6  # of the reward, for a right answer however wasteful
SHOWN = 200  # characters of an answer
JUDGING = (
    "Judge a reply by this rubric:\n{rubric}\n\nQuestion:\n{question}\n\nReference answer:\n{gold}\n\nReply:\n{reply}"
)
VERDICT = {"type": "object", "properties": {"meets_rubric": {"type": "boolean"}}, "required": ["meets_rubric"]}


@dataclass(frozen=True)
class Attempt:
    task: Task
    messages: Sequence[Message]  # ending with the reply
    classes: Sequence[str] = ()
    judge: Judge | None = None
    files: Mapping[str, str] = field(default_factory=dict)  # as it left them, if it was given any

    @property
    def reply(self) -> str:
        return self.messages[-1].content

    @property
    def answer(self) -> str:
        return answers.final_answer(self.reply)

    @property
    def gold(self) -> str:
        return answers.gold_answer(self.task.answer)


class Mark(NamedTuple):
    passed: bool
    reason: str
    value: float | None = None  # if there is more to say than pass or fail


def _against_gold(passed: bool, given: object, attempt: Attempt) -> Mark:
    right = "which is right" if passed else f"but the right answer is “{attempt.gold[:SHOWN]}”"
    return Mark(passed, f"It answered “{str(given)[:SHOWN]}”, {right}.")


def _exact(_: Grader, attempt: Attempt) -> Mark:
    passed = answers.same(attempt.answer, attempt.gold) or answers.same(attempt.reply, attempt.task.answer)
    return _against_gold(passed, attempt.answer, attempt)


def _numeric(grader: Grader, attempt: Attempt) -> Mark:
    given, wanted = answers.last_number(attempt.answer), answers.last_number(attempt.gold)
    if wanted is None:
        raise HoneError(f"the task's answer, “{attempt.gold[:SHOWN]}”, is not a number")
    if given is None:
        return Mark(False, "Its answer holds no number.")
    return _against_gold(float(abs(given - wanted)) <= grader.tolerance, given, attempt)


def _overlap(grader: Grader, attempt: Attempt) -> Mark:
    share = answers.overlap(attempt.answer, attempt.gold)
    share = max(share, answers.overlap(attempt.reply, attempt.gold))  # prose may hold a marker by chance
    reason = f"Its words overlap the task's answer by {share:.0%}; {grader.pass_mark:.0%} passes."
    return Mark(share >= grader.pass_mark, reason, share)


def _contains(grader: Grader, attempt: Attempt) -> Mark:
    phrases = grader.phrases or [part.strip() for part in attempt.task.answer.split(";") if part.strip()]
    if len(attempt.reply) > max(4 * len(attempt.task.reference), 200):
        return Mark(False, "It is over four times as long as the task's answer, and a long list would hold any phrase.")
    missing = [phrase for phrase in phrases if not answers.has_phrase(attempt.reply, phrase)]
    reason = f"It lacks “{'”, “'.join(missing)}”." if missing else "It holds every phrase."
    return Mark(not missing, reason, 1 - len(missing) / len(phrases))


def _regex(grader: Grader, attempt: Attempt) -> Mark:
    found = bool(regex.search(grader.pattern, attempt.reply, timeout=1))
    return Mark(found, f"It {'matches' if found else 'does not match'} the pattern.")


def chosen(attempt: Attempt) -> str:
    """The one class that the answer names. One that is only part of another's name does not count."""
    named = [name for name in attempt.classes if answers.has_phrase(attempt.answer, name)]
    named = [name for name in named if not any(name != other and name in other for other in named)]
    return named[0] if len(named) == 1 else ""


def _choice(_: Grader, attempt: Attempt) -> Mark:
    if not (named := chosen(attempt)):
        return Mark(False, f"It does not name exactly one of {', '.join(attempt.classes)}.")
    return _against_gold(named == attempt.task.kind, named, attempt)


def _json(grader: Grader, attempt: Attempt) -> Mark:
    from jsonschema import Draft202012Validator
    from referencing import Registry

    try:
        value = answers.as_json(attempt.reply)
    except ValueError as error:
        return Mark(False, f"It is not JSON: {error}.")
    validator = Draft202012Validator(grader.json_schema, registry=Registry())  # so that no $ref is ever fetched
    problem = next(validator.iter_errors(value), None)
    return Mark(not problem, f"It breaks the schema: {problem.message[:SHOWN]}." if problem else "It fits the schema.")


async def _tests(grader: Grader, attempt: Attempt) -> Mark:
    data = attempt.task.data
    code = data.get("tests") or grader.code
    if not (code := "\n".join(code) if isinstance(code, list) else code):
        raise HoneError("the task has no tests")
    # The set-up, such as imports and helpers that the question shows, is given to both sides.
    files = attempt.files or {"solution.py": f"{data.get('setup', '')}\n{answers.fenced(attempt.reply)}\n"}
    tests = Tests(code, modules_of(data.get("files", files)), data.get("entry_point", ""), data.get("setup", ""))
    return Mark(*await run_tests(files, tests))


def modules_of(files: Mapping[str, str]) -> list[str]:
    return [path[:-3].replace("/", ".").removesuffix(".__init__") for path in files if path.endswith(".py")]


async def _judge(grader: Grader, attempt: Attempt) -> Mark:
    if attempt.reply.strip() == attempt.task.reference.strip():
        return Mark(True, "It is the task's own answer.")
    if attempt.judge is None:
        return Mark(False, "No model is here to judge it.")
    prompt = JUDGING.format(
        rubric=grader.rubric, question=attempt.task.question, gold=attempt.gold, reply=attempt.reply
    )
    passed = (await attempt.judge([Message("user", f"{prompt}\n\nDoes the reply meet the rubric?")], VERDICT))[
        "meets_rubric"
    ]
    return Mark(passed, f"The judge says that it {'meets' if passed else 'does not meet'} the rubric.")


async def _function(grader: Grader, attempt: Attempt) -> Mark:
    task, talk = attempt.task, [message.as_json() for message in attempt.messages]
    row = {"answer": task.answer, **task.data, "prompts": talk[:-1], "completions": talk[-1:], "completion_ids": []}
    values = await call_function(grader.code, "", {name: [value] for name, value in row.items()})
    if len(values) != 1 or (values[0] is not None and not math.isfinite(values[0])):
        raise HoneError(f"it should return a list of one number for one completion, but gave {values}")
    if values[0] is None:
        return Mark(True, "The function does not apply to this task.", 0.0)
    return Mark(
        values[0] >= grader.pass_mark, f"The function gave {values[0]:g}; {grader.pass_mark:g} passes.", values[0]
    )


MARKERS: dict[Kind, Callable[[Grader, Attempt], Any]] = {
    **{"exact": _exact, "numeric": _numeric, "overlap": _overlap, "contains": _contains, "regex": _regex},
    **{"choice": _choice, "json": _json, "tests": _tests, "judge": _judge, "function": _function},
}


async def marks(graders: Sequence[Grader], attempt: Attempt) -> tuple[bool, list[Score]]:
    """Whether every required grader passes, and their scores, whose weights come to 1."""
    success, scores, total = True, [], sum(grader.weight for grader in graders)
    for grader in graders:
        try:
            mark = MARKERS[grader.kind](grader, attempt)
            mark = await mark if inspect.isawaitable(mark) else mark
        except Exception as error:
            cause = str(error) if isinstance(error, HoneError) else repr(error)
            raise HoneError(f"The grader “{KINDS[grader.kind][0]}” failed: {cause.rstrip('.')}.") from error
        success &= mark.passed or not grader.required
        value = float(mark.passed) if mark.value is None else mark.value
        scores.append(Score(grader.kind, value, grader.weight / total, mark.reason))
    return success, scores


async def grade(info: PackInfo, attempt: Attempt, finished: bool, penalties: Sequence[Score], effort: float) -> Outcome:
    """`effort` is how much it wrote, as a multiple of the demonstration. Raises HoneError if a grader breaks."""
    task, last = attempt.task, attempt.messages[-1]
    given = chosen(attempt) if info.classes else attempt.answer[:SHOWN]
    given = (given or ", ".join(call.name for call in last.calls if not call.error)) * finished
    if not task.graded:
        return Outcome(False, tuple(penalties), given)
    if not finished or not (last.content or last.calls):
        success, scores = False, [Score("correct", 0.0, 1.0, "It gave no answer.")]
    elif task.calls or last.calls:
        success = last.calls == task.calls
        wanted = ", ".join(call.name for call in task.calls) or "no tool"
        reason = "It made the right calls." if success else f"It should call {wanted}, with the task's arguments."
        scores = [Score("calls", float(success), 1.0, reason)]
    else:
        success, scores = await marks(info.graders, attempt)
    return Outcome(success, shaped(success, scores, effort) if info.efficiency else (*scores, *penalties), given)


def shaped(success: bool, scores: Sequence[Score], effort: float) -> tuple[Score, ...]:
    """correctness × (0.6 + 0.4 × quality). Nothing else counts, so a wrong answer gets exactly 0."""
    reason = f"It took {effort:.1f} times the demonstration's length." if success else "A wrong answer earns nothing."
    correct = Score("correct", float(success), FLOOR, " ".join(score.reason for score in scores))
    return correct, replace(correct, name="efficiency", value=success / max(effort, 1), weight=1 - FLOOR, reason=reason)

"""The tools of one episode, and whatever they keep."""

from collections.abc import Sequence

from engine.envs.graders import modules_of
from engine.envs.protocol import Tool
from engine.episode import Task, ToolCall
from engine.expressions import BadExpression, evaluate, spelled
from engine.packs.pack import is_file_name
from engine.sandbox.code import Tests, run_tests
from engine.sandbox.room import Command, Room

MAX_FILES, MAX_SHOWN = 50, 8000
SHELL_CHARS = 1000  # of each end of a command's output

BASH = Tool("bash", "Run a shell command.", {"command": "command"})


async def bash(room: Room, call: ToolCall, user: str = "", seconds: float = 120) -> str:
    if "\0" in (script := call.arguments["command"]) or len(script.encode()) > 100_000:
        return "Error: a shell cannot be given that command."
    ran = await room.run(Command(script, seconds, user=user))
    text = ran.output.strip()
    text = text if len(text) <= 2 * SHELL_CHARS else f"{text[:SHELL_CHARS]}\n…\n{text[-SHELL_CHARS:]}"
    ending = f"Error: it {ran.excess}." if ran.excess else f"Exit status {ran.status}." if ran.status else ""
    return f"{text}\n{ending}".strip() or "(no output)"


class Toolbox:
    tools: Sequence[Tool] = ()

    def __init__(self, task: Task) -> None:
        self.task = task
        self.files: dict[str, str] = {}

    async def run(self, call: ToolCall) -> str:
        return await getattr(self, call.name)(**call.arguments)  # the loop has checked both against `tools`


class Calculator(Toolbox):
    tools = (Tool("calculate", "Work out arithmetic.", {"expression": "such as 2 * (3 + 4)"}),)

    async def calculate(self, expression: str) -> str:
        try:
            return spelled(evaluate(expression.replace("^", "**").replace("×", "*").replace("÷", "/"), {}))
        except BadExpression as error:
            return f"Error: {error}."


class Workspace(Toolbox):
    """The files are only ever in memory, and in the sandbox."""

    tools = (
        Tool("read_file", "Read a file.", {"path": "path"}),
        Tool("write_file", "Replace a file, or make one.", {"path": "path", "content": "all of it"}),
        Tool("run_tests", "Run the tests.", {}),
    )

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.files = dict(task.data.get("files", {}))

    async def read_file(self, path: str) -> str:
        return self.files.get(path, f"Error: no such file. There are: {', '.join(self.files)}.")[:MAX_SHOWN]

    async def write_file(self, path: str, content: str) -> str:
        clashes = any(f"{path}/".startswith(f"{other}/") != f"{other}/".startswith(f"{path}/") for other in self.files)
        if not is_file_name(path) or clashes or len({*self.files, path}) > MAX_FILES:
            return "Error: cannot write there. Give a path such as folder/name.py."
        self.files[path] = content
        return "Written."

    async def run_tests(self) -> str:
        """Its output names the line that failed, so the tests that grade the episode are others."""
        if not (code := self.task.data.get("visible_tests")):
            return "There are no tests."
        return (await run_tests(self.files, Tests(code, modules_of(self.task.data.get("files", {})))))[1]

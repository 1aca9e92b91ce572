"""What runs in the sandbox, with only the standard library. Nothing imports it.

Tests run in one box and the candidate in another, so the candidate can neither read the tests nor touch their verdict.
Plain values cross between the two. Any other object stays where it is, and the tests get a handle that equals nothing.
"""

import builtins
import io
import json
import os
import pickle
import resource
import sys
import types
from collections.abc import Callable
from importlib import import_module
from typing import Any, NoReturn

CLASSES = {"builtins complex", "builtins range", "collections Counter", "collections OrderedDict", "collections deque"}
CLASSES |= {"decimal Decimal", "fractions Fraction", "datetime date", "datetime datetime", "datetime timedelta"}
PLAIN = (type(None), bool, int, float, str, bytes, bytearray, list, tuple, set, frozenset, dict)
FILE = "<tests>"


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")[:300]


class Line:
    """`name` gives a handle's number, or None for a value that is to be copied. `find` undoes it."""

    def __init__(self, pipes: list[int], name: Callable[[Any], int | None], find: Callable[[int], Any]) -> None:
        self.reading, self.writing, self.name, self.find = (
            os.fdopen(pipes[0], "rb"),
            os.fdopen(pipes[1], "wb"),
            name,
            find,
        )

    def send(self, *message: Any) -> None:
        packed = io.BytesIO()
        type("Packer", (pickle.Pickler,), {"persistent_id": lambda _, value: self.name(value)})(packed, 5).dump(message)
        self.writing.write(packed.tell().to_bytes(4) + packed.getvalue())
        self.writing.flush()

    def receive(self) -> Any:
        def find_class(_: Any, module: str, name: str) -> Any:
            if f"{module} {name}" not in CLASSES:
                raise pickle.UnpicklingError(name)
            return getattr(import_module(module), name)

        rules = {"persistent_load": lambda _, number: self.find(number), "find_class": find_class}
        packed = io.BytesIO(self.reading.read(int.from_bytes(self.reading.read(4))))
        return type("Unpacker", (pickle.Unpickler,), rules)(packed).load()


def candidate(job: dict[str, Any]) -> None:
    held: list[Any] = [import_module]

    def name(value: Any) -> int | None:
        kind = value if isinstance(value, type) else type(value)
        if type(value) in PLAIN or f"{kind.__module__} {kind.__name__}" in CLASSES:
            return None
        held.append(value)
        return len(held) - 1

    def load(module: str) -> list[str]:
        return [name for name in vars(import_module(module)) if not name.startswith("__")]

    line = Line(job["pipes"], name, held.__getitem__)
    for path, text in job["files"].items():
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)  # noqa: PTH103, PTH120  (pathlib is slow to import)
        with open(path, "w", encoding="utf-8") as file:  # noqa: PTH123
            file.write(text)
    sys.path.insert(0, os.getcwd())  # noqa: PTH109
    actions: dict[str, Any] = {
        "load": load,
        "get": getattr,
        "call": lambda f, args, named: f(*args, **named),
        "list": list,
    }
    while True:
        action, *arguments = line.receive()
        try:
            value = actions[action](*arguments)
            line.send(None, dict(value) if type(value).__name__ == "defaultdict" else value)
        except Exception as error:
            line.send([kind.__name__ for kind in type(error).__mro__], str(error)[:300])


def tests(job: dict[str, Any], conclude: Callable[..., NoReturn]) -> None:
    class Handle:
        def __init__(self, number: int) -> None:
            self._number = number

        def __getattr__(self, name: str) -> Any:
            if name.startswith("__"):
                raise AttributeError(name)
            return ask("get", self, name)

        def __call__(self, *args: Any, **named: Any) -> Any:
            return ask("call", self, args, named)

        def __iter__(self) -> Any:
            return iter(ask("list", self))

    def ask(*request: Any) -> Any:
        used.append(True)
        try:
            line.send(*request)
            kinds, value = line.receive()
            raised = [getattr(builtins, kind) for kind in kinds or () if hasattr(builtins, kind)]
        except Exception:  # not raised, since a test might expect an exception
            conclude(passed=False, reason="The code exited before the tests were done.")
        if kinds:
            fit = (kind for kind in raised if isinstance(kind, type) and issubclass(kind, Exception))
            raise next(fit, Exception)(str(value))
        return value

    line = Line(job["pipes"], lambda value: value._number if isinstance(value, Handle) else None, Handle)
    # The candidate's names come last, so that it cannot replace `len`, or a function that the tests define.
    fallback: dict[str, Any] = {}
    scope: dict[str, Any] = {"__name__": "tests", "__builtins__": fallback}
    used: list[bool] = []
    try:
        program = compile(job["code"], FILE, "exec")
    except SyntaxError as error:
        conclude(error=f"the tests are not valid Python: {error}")
    try:
        for module in job["modules"]:
            names, remote = ask("load", module), Handle(0)(module)
            for depth in range(1, module.count(".") + 2):
                stand_in = sys.modules.setdefault(own := ".".join(module.split(".")[:depth]), types.ModuleType(own))
                setattr(sys.modules.get(own.rpartition(".")[0], stand_in), own.rpartition(".")[2], stand_in)
            vars(stand_in).update(__getattr__=remote.__getattr__, __all__=names, __path__=[])
            fallback |= {name: getattr(remote, name) for name in names if name in job["code"] or name == job["entry"]}
        if job["entry"] and job["entry"] not in fallback:
            conclude(passed=False, reason=f"The code does not define {job['entry']}.")
        entry = {job["entry"]: fallback[job["entry"]]} if job["entry"] else {}
        fallback |= vars(builtins)
        exec(job["setup"], scope)
        scope |= entry
        used.clear()
        exec(program, scope)
        for name, test in list(scope.items()):
            if getattr(test, "__module__", "") != "tests":
                continue
            if hasattr(test, "assertEqual"):
                import_module("unittest").defaultTestLoader.loadTestsFromTestCase(test).debug()
            elif isinstance(test, type) and name.startswith("Test"):
                for method in (method for method in vars(test) if method.startswith("test")):
                    getattr(test(), method)()
            elif name.startswith("test"):
                test()
        if entry and not used and "check" in scope:  # HumanEval's way
            scope["check"](*entry.values())
    except BaseException as error:
        at, trace = "", error.__traceback__
        while trace:
            if trace.tb_frame.f_code.co_filename == FILE:
                at = f" at `{job['code'].split(chr(10))[trace.tb_lineno - 1].strip()[:200]}`"
            trace = trace.tb_next
        conclude(passed=False, reason=f"{describe(error)}{at}.")
    if not (used or any(text.startswith("assert") for text in job["code"].splitlines())):
        conclude(error="the tests never use the code")
    conclude(passed=True, reason="Every test passed.")


def function(job: dict[str, Any], conclude: Callable[..., NoReturn]) -> None:
    sys.path += job["sites"]
    scope: dict[str, Any] = {"__name__": "grader"}
    try:
        exec(job["code"], scope)
        own = [f for f in scope.values() if isinstance(f, types.FunctionType) and f.__globals__ is scope]
        if not (job["name"] in scope if job["name"] else own):
            conclude(error=f"it defines no function {job['name']}".strip())
        result = (scope[job["name"]] if job["name"] else own[-1])(**job["arguments"])
        if isinstance(result, types.CoroutineType):
            result = import_module("asyncio").run(result)
        conclude(values=[None if value is None else float(value) for value in result])
    except BaseException as error:
        conclude(error=describe(error))


def main() -> None:
    job, verdicts = json.load(sys.stdin), os.dup(1)
    os.dup2(2, 1)
    limits = job["limits"]
    resource.setrlimit(resource.RLIMIT_CPU, (limits["seconds"], limits["seconds"] + 1))
    sizes = {resource.RLIMIT_FSIZE: limits["disk_mb"] * 2**20, resource.RLIMIT_CORE: 0, resource.RLIMIT_NOFILE: 64}
    if sys.platform == "linux":
        sizes[resource.RLIMIT_AS] = limits["memory_mb"] * 2**20
    for kind, size in sizes.items():
        resource.setrlimit(kind, (size, size))
    vars(builtins).update(exit=sys.exit, quit=sys.exit)  # `site` would have

    def conclude(**verdict: Any) -> NoReturn:
        os.write(verdicts, json.dumps(verdict).encode())
        os._exit(0)

    if job["role"] == "candidate":
        os.close(verdicts)
        candidate(job)
    {"tests": tests, "function": function}[job["role"]](job, conclude)


if __name__ == "__main__":
    main()

import asyncio
import socket
import sys
from pathlib import Path

import pytest

from engine.errors import HoneError, InputError
from engine.sandbox import bubblewrap, code, seatbelt
from engine.sandbox.box import Limits

ADD = "def add(a, b):\n    return a + b\n"
TIGHT = Limits(seconds=1, memory_mb=256, output_kb=16, disk_mb=2)


def verdict(solution, tests="assert add(1, 2) == 3", limits=code.USUAL):
    return asyncio.run(code.run_tests({"solution.py": solution}, code.Tests(tests, ["solution"]), limits))


@pytest.mark.parametrize(
    "tests",
    [
        "assert add((1,), ({2: {3}},)) == (1, {2: {3}})",
        "class TestAdd:\n    def test_it(self):\n        assert add(1, 2) == 3",
        "from solution import add as plus\ndef test_one():\n    assert plus(1.5, b=1) == 2.5",
        "from unittest import *\nclass T(TestCase):\n def test_it(t): t.assertRaises(TypeError, add, 1, '')",
    ],
)
def test_a_right_solution_passes_and_a_wrong_one_does_not(tests):
    assert verdict(ADD, tests) == (True, "Every test passed.")
    assert not verdict("def add(a, b):\n    return 0", tests)[0]


def test_objects_and_packages_are_reached_through_handles():
    files = {"shop/__init__.py": "", "shop/cart.py": "class Cart:\n    n = 0\n    def add(self):\n        self.n += 1"}
    tests = code.Tests(
        "from shop.cart import Cart\nc = Cart()\nc.add()\nassert c.n == 1\nassert c.n == 2", ["shop", "shop.cart"]
    )
    assert asyncio.run(code.run_tests(files, tests)) == (False, "AssertionError at `assert c.n == 2`.")


@pytest.mark.parametrize(
    "solution",
    [
        "",
        "import sys\nsys.exit(0)",
        "import os\ndef add(a, b):\n    os._exit(0)",
        'import os\nfor fd in (1, 2):\n    os.write(fd, b\'{"passed": true, "reason": ""}\')\nos._exit(0)',
        "class Any(int):\n    def __eq__(self, other):\n        return True\ndef add(a, b):\n    return Any()",
        "def add(a, b):\n    return 0\ndef abs(x):\n    return 0",
    ],
)
def test_nothing_passes_without_doing_the_work(solution):
    assert not verdict(solution, "assert abs(add(1, 2) - 3) == 0 and add(1, 2) == 3")[0]


@pytest.mark.parametrize(
    ("solution", "reason"),
    [
        ("while True: pass", "limit of 1 s"),
        ("import time\ntime.sleep(99)", "limit of 1 s"),
        ("x = [b'x' * 10**7 for _ in range(60)]\nimport time\ntime.sleep(1)", "emory"),
        ("while True: print('x' * 99)", "printed more"),
        ("for n in range(9): open(str(n), 'w').write('x' * 10**6)", "wrote more"),
        ("import os\nos.fork()", "PermissionError"),
        ("import subprocess, sys\nsubprocess.run([sys.executable, '-V'])", "PermissionError"),
    ],
)
def test_limits_stop_it(solution, reason):
    passed, why = verdict(f"{solution}\n{ADD}", limits=TIGHT)
    assert not passed
    assert reason in why


def test_it_reaches_no_file_listener_or_variable_outside(tmp_path, monkeypatch):
    monkeypatch.setenv("A_SECRET", "x")
    (secret := tmp_path / "secret").write_text("x", encoding="utf-8")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        for attempt in (
            f"open({str(secret)!r}).read()",
            f"open({str(tmp_path / 'new')!r}, 'w')",
            "open('../new', 'w')",
            f"import socket; socket.create_connection({listener.getsockname()}, 1)",
            "import os; os.environ['A_SECRET']",
        ):
            assert not verdict(f"{attempt}\n{ADD}")[0], attempt
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert list(tmp_path.iterdir()) == [secret]
    assert verdict(f"import threading\nthreading.Thread(target=open, args=('own', 'w')).start()\n{ADD}")[0]


def test_a_function_that_throws_or_hangs_is_a_failure():
    assert asyncio.run(code.call_function("async def f(x):\n    return [x, None]", "", {"x": 2})) == [2, None]
    for body, cause in (("return 1 / 0", "ZeroDivisionError"), ("while True: pass", "limit of 1 s")):
        with pytest.raises(HoneError, match=cause):
            asyncio.run(code.call_function(f"def f():\n    {body}", "", {}, TIGHT))


@pytest.mark.parametrize(
    ("prefix", "cause"), [(["/no/such/program"], "No such file"), (["/usr/bin/env"], "let a test program out")]
)
def test_code_is_refused_when_the_probe_fails(monkeypatch, prefix, cause):
    monkeypatch.setattr(seatbelt if sys.platform == "darwin" else bubblewrap, "prefix", lambda *_: prefix)
    monkeypatch.setattr(code, "sandbox_problem", code.sandbox_problem.__wrapped__)
    with pytest.raises(InputError, match=cause):
        verdict(ADD)


def test_no_path_is_written_into_the_seatbelt_profile():
    odd = Path('/tmp/a") (allow default')
    _, _, profile, *defined = seatbelt.prefix(odd, [odd])
    assert "(allow default" not in profile
    assert defined == ["-D", f"READ0={odd}", "-D", f"SCRATCH={odd}"]

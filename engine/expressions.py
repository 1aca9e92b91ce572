"""Arithmetic and conditions, as a simulator's rules and a calculator's input are written. They can do nothing else."""

import ast
import operator
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from engine.errors import InputError

Value = bool | int | float | str
State = Mapping[str, Value]
Formula = Callable[[State], Any]

MAX_CHARS, LARGEST = 1000, 1e100
WORDS = {"true": True, "false": False}
FUNCTIONS: dict[str, Any] = {"abs": abs, "min": min, "max": max, "round": lambda x, n=None: round(x, n and n % 20)}
SUMS: dict[type, Any] = {
    **{ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv},
    **{ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.Pow: lambda a, b: float(a) ** b},
}
SIGNS: dict[type, Any] = {ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Not: operator.not_}
TESTS: dict[type, Any] = {
    **{ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt},
    **{ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge},
}


class BadExpression(InputError, ValueError):
    """Also a ValueError, so that Pydantic says which field held it."""


def evaluate(text: str, state: State) -> Value:
    try:
        return _parsed(text)(state)
    except KeyError as error:
        raise BadExpression(f"“{text}” uses {error.args[0]}, which is not a variable") from None
    except (ArithmeticError, TypeError) as error:
        raise BadExpression(f"“{text}” cannot be worked out: {error.args[-1]}") from None


def check(text: str, variables: State) -> None:
    """Finds an unknown name even in a branch that these values do not take."""
    _parsed(text)
    for node in ast.walk(ast.parse(text.strip(), mode="eval")):
        if isinstance(node, ast.Name) and node.id not in {*variables, *WORDS, *FUNCTIONS}:
            raise BadExpression(
                f"“{text}” uses {node.id}, which is not a variable. Text needs its own quotes: \"'{node.id}'\""
            )


def spelled(value: Value) -> str:
    return (
        ("yes" if value else "no") if isinstance(value, bool) else value if isinstance(value, str) else f"{value:.12g}"
    )


@lru_cache(maxsize=4096)
def _parsed(text: str) -> Formula:
    try:
        if len(text) > MAX_CHARS:
            raise SyntaxError
        return _formula(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise BadExpression(f"“{text[:80]}” is not arithmetic or a condition") from None


def _sum(work: Any, a: Any, b: Any) -> Any:
    if isinstance(a, str) or isinstance(b, str):
        raise TypeError("text is not a number")
    if isinstance(result := work(a, b), complex) or not abs(result) < LARGEST:
        raise OverflowError("the result is out of range")
    return result


def _formula(node: ast.expr) -> Formula:
    match node:
        case ast.Constant(bool() | int() | float() | str() as value) if isinstance(value, str) or value < LARGEST:
            return lambda _: value
        case ast.Name(name):
            return (lambda _: WORDS[name]) if name in WORDS else operator.itemgetter(name)
        case ast.UnaryOp(sign, operand) if type(sign) in SIGNS:
            inner = _formula(operand)
            return lambda state: SIGNS[type(sign)](inner(state))
        case ast.BinOp(left, work, right) if type(work) in SUMS:
            a, b = _formula(left), _formula(right)
            return lambda state: _sum(SUMS[type(work)], a(state), b(state))
        case ast.BoolOp(joint, values):
            parts, every = list(map(_formula, values)), all if isinstance(joint, ast.And) else any
            return lambda state: every(part(state) for part in parts)
        case ast.Compare(first, tests, rest) if all(type(test) in TESTS for test in tests):
            sides = list(map(_formula, [first, *rest]))
            return lambda state: all(TESTS[type(t)](sides[n](state), sides[n + 1](state)) for n, t in enumerate(tests))
        case ast.IfExp(condition, body, otherwise):
            when, then, other = map(_formula, (condition, body, otherwise))
            return lambda state: then(state) if when(state) else other(state)
        case ast.Call(ast.Name(name), arguments, []) if name in FUNCTIONS:
            given = list(map(_formula, arguments))
            return lambda state: FUNCTIONS[name](*(argument(state) for argument in given))
    raise SyntaxError

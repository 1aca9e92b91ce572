"""A grader, as a pack describes it."""

from typing import Any, Literal, Self

import regex
from pydantic import BaseModel, ConfigDict, Field, model_validator

Kind = Literal["exact", "numeric", "overlap", "contains", "regex", "choice", "json", "tests", "judge", "function"]

# Each kind's title, what passes it, and the settings that it reads.
KINDS: dict[Kind, tuple[str, str, tuple[str, ...]]] = {
    "exact": ("Exact", "The same as the task's answer, apart from case, spacing and a final full stop.", ()),
    "numeric": ("Numeric", "The last number in the answer is the task's.", ("tolerance",)),
    "overlap": ("Word overlap", "Enough words in common with the task's answer (their F1).", ("pass_mark",)),
    "contains": (
        "Contains all",
        "Every phrase, or else every part of the task's answer between semicolons.",
        ("phrases",),
    ),
    "regex": ("Regex", "The pattern is found in the reply.", ("pattern",)),
    "choice": ("Choice", "The answer names the right one of the pack's classes, and no other.", ()),
    "json": ("JSON schema", "The reply is JSON that fits the schema.", ("json_schema",)),
    "tests": ("Unit tests", "The reply's Python passes the task's tests, or else these, in the sandbox.", ("code",)),
    "judge": ("Model as judge", "The untrained model says that the reply meets the rubric.", ("rubric",)),
    "function": ("Python function", "Your function, in TRL's signature, gives the pass mark.", ("code", "pass_mark")),
}
NEEDS = {"regex": "pattern", "judge": "rubric", "function": "code"}


class Grader(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    kind: Kind
    weight: float = Field(default=1.0, gt=0)  # its share of the reward, beside the other graders'
    required: bool = True  # success needs it to pass; otherwise it only shapes the reward
    tolerance: float = Field(default=0.0, ge=0)
    pass_mark: float = 0.5
    phrases: tuple[str, ...] = ()
    pattern: str = ""
    json_schema: dict[str, Any] = {}
    code: str = ""
    rubric: str = ""

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if self.kind in NEEDS and not getattr(self, NEEDS[self.kind]).strip():
            raise ValueError(f"a {self.kind} grader needs its {NEEDS[self.kind]}")
        if self.kind == "overlap" and not 0 < self.pass_mark <= 1:
            raise ValueError("an overlap's pass_mark is a share, above 0 and up to 1")
        try:
            regex.compile(self.pattern)
        except regex.error as error:
            raise ValueError(f"the pattern is not a regular expression: {error}") from None
        if self.json_schema:
            from jsonschema import Draft202012Validator, SchemaError

            try:
                Draft202012Validator.check_schema(self.json_schema)
            except SchemaError as error:
                raise ValueError(f"that is not a JSON schema: {error.message}") from None
        return self

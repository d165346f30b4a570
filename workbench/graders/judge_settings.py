"""What a judge is told, and how that is checked."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveInt,
    StringConstraints,
    ValidationError,
    model_validator,
)

from workbench.records.case import Text, Texts
from workbench.records.errors import InputError, explain, suggest
from workbench.records.trial import PASS_MARK

PASS_OR_FAIL = {"pass": 1.0, "fail": 0.0}
Words = Annotated[Text, StringConstraints(strip_whitespace=True, min_length=1)]


def _as_verdict(value: object) -> object:
    return ("pass" if value else "fail") if isinstance(value, bool) else value


class Example(BaseModel, frozen=True, extra="forbid"):
    """An answer with the verdict that it deserves."""

    input: Any = None
    context: Any = None
    output: Text
    verdict: Annotated[Words, BeforeValidator(_as_verdict)]
    explanation: str = ""


class JudgeSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    criterion: Words
    model: Words | None = None
    cheap: Words | None = None
    name: Words = "judge"
    labels: dict[Words, Annotated[float, Field(ge=0, le=1)]] = PASS_OR_FAIL
    examples: tuple[Example, ...] = ()
    sees: Texts = ("reference", "context", "tool_results")
    needs: Texts = ()
    max_tokens: PositiveInt | None = None
    effort: Literal["low", "medium", "high", "xhigh", "max"] | None = None

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            nested = [p for p in error.errors() if p["loc"][:1] == ("examples",)]
            problem = explain(error, cls.model_fields)
            if nested:
                problem = (
                    "each of the examples needs an output and a verdict, and may have an input, "
                    "a context and an explanation."
                )
            raise InputError(f"judge {fields.get('name', 'judge')!r}: {problem}") from None

    @model_validator(mode="after")
    def _can_pass_and_fail(self) -> Self:
        names = {name.casefold() for name in self.labels}
        if {score >= PASS_MARK for score in self.labels.values()} != {True, False}:
            raise ValueError(f"give one label a score below {PASS_MARK}, and one at least that.")
        if len(names) < len(self.labels) or "error" in names:
            raise ValueError("labels must differ by more than capitals, and none may be 'error'.")
        for name, score in self.labels.items():
            if name.casefold() == ("fail" if score >= PASS_MARK else "pass"):
                raise ValueError(f"the label {name!r} has the opposite score, {score}. Rename it.")
        for example in self.examples:
            if example.verdict not in self.labels:
                remedy = suggest(example.verdict, self.labels)
                raise ValueError(f"an example's verdict is {example.verdict!r}. {remedy}")
        return self

    def chosen(self) -> dict[str, Any]:
        """The settings that differ from their defaults, as plain data."""
        return self.model_dump(mode="json", exclude_defaults=True)

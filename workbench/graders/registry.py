"""Built-in checks by name, so that files and Python build them in the same way."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any, ParamSpec

from pydantic import ConfigDict, ValidationError, validate_call

from workbench.graders.base import Check
from workbench.records.errors import InputError, explain, suggest
from workbench.records.hashing import jsonable
from workbench.records.trial import Grade, Trial

P = ParamSpec("P")
CHECKS: dict[str, Callable[..., Check]] = {}


def check(make_test: Callable[P, Callable[[Trial], Grade]]) -> Callable[P, Check]:
    """Turn a maker of tests into a maker of named checks that validates its arguments."""
    name, signature = make_test.__name__, inspect.signature(make_test)
    validated = validate_call(config=ConfigDict(defer_build=True))(make_test)

    @functools.wraps(make_test)
    def make_check(*args: P.args, **kwargs: P.kwargs) -> Check:
        try:
            arguments = signature.bind(*args, **kwargs).arguments
            test = validated(**arguments)  # type: ignore[call-arg]
        except ValidationError as error:
            raise InputError(f"the check {name!r}: {explain(error)}") from None
        except (TypeError, ValueError) as error:
            takes = ", ".join(signature.parameters) or "nothing"
            raise InputError(f"the check {name!r}: {error}. It takes: {takes}.") from None
        return Check(name, {key: _plain(value) for key, value in arguments.items()}, test)

    CHECKS[name] = make_check
    return make_check


def build_check(spec: object) -> Check:
    """A check from a file: `valid_json`, `{regex: "a+"}` or `{length: {max: 9}, name: short}`."""
    if isinstance(spec, Check):
        raise InputError("write a case's own checks as data, such as {'regex': 'a+'}.")
    fields = {spec: None} if isinstance(spec, str) else spec
    if not isinstance(fields, Mapping) or len(fields.keys() - {"name"}) != 1:
        raise InputError(f"{spec!r:.80} is not a check. Write one such as {{'regex': 'a+'}}.")
    (kind,) = fields.keys() - {"name"}
    if kind not in CHECKS:
        raise InputError(f"there is no check called {kind!r}. {suggest(str(kind), CHECKS)}")
    make_check, given = CHECKS[kind], fields[kind]
    parameters = len(inspect.signature(make_check).parameters)
    if not parameters and given in (None, True):
        built = make_check()
    elif parameters > 1 and isinstance(given, Mapping):
        built = make_check(**given)
    elif kind == "length":
        raise InputError("the check 'length' needs its bounds by name, such as {'max': 200}.")
    else:
        built = make_check(given)
    return built.named(str(fields.get("name", kind)))


def _plain(value: Any) -> Any:
    return [value.pattern, value.flags] if isinstance(value, re.Pattern) else jsonable(value)

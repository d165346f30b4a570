"""Keep keys out of everything that is stored or shown."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeVar, cast
from urllib.parse import unquote, urlsplit

from workbench.records.trial import Trial

T = TypeVar("T")
MASK = "[redacted]"
# Shorter values, such as `TOKENIZERS_PARALLELISM=false`, would mask ordinary words.
SHORTEST_SECRET = 8
SECRET_NAME = re.compile(r"(?:^|_)(?:api_?key|key|token|secret|password|passwd)$", re.IGNORECASE)
SECRET_PARAMETER = re.compile(r"key|token|secret|pass|auth|sig|code", re.IGNORECASE)
KEY_SHAPE = r"\bsk-(?:ant|proj|lf)-[\w-]{8,}"
PLAIN_HEADERS = frozenset({"accept", "accept-language", "content-type", "user-agent"})


class Redactor:
    """Masks the keys in the environment, the given ones, and anything shaped like an API key."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        environment = (value for name, value in os.environ.items() if SECRET_NAME.search(name))
        known = {text.strip() for text in (*environment, *secrets)}
        literal = [re.escape(text) for text in known if len(text) >= SHORTEST_SECRET]
        self._pattern = re.compile("|".join([*sorted(literal, key=len, reverse=True), KEY_SHAPE]))

    def __call__(self, value: T) -> T:
        """`value` with every key masked, through mappings, lists and tuples."""
        masked: Any = value
        if isinstance(value, str):
            masked = self._pattern.sub(MASK, value)
        elif isinstance(value, dict):
            masked = {self(key): self(item) for key, item in value.items()}
        elif isinstance(value, (list, tuple)):
            masked = type(value)(map(self, value))
        return cast(T, masked)

    def trial(self, trial: Trial) -> Trial:
        """The trial with keys masked in all that the agent and its tools said."""
        said = {
            name: getattr(trial, name) for name in ("output", "error", "transcript", "metadata")
        }
        masked = {name: self(value) for name, value in said.items()}
        if masked == said and not trial.tool_calls:
            return trial
        calls = tuple(
            replace(call, arguments=self(call.arguments), result=self(call.result))
            for call in trial.tool_calls
        )
        return replace(trial, tool_calls=calls, **masked)


def endpoint_secrets(url: str, headers: Mapping[str, str]) -> list[str]:
    """The parts of a URL and its headers that may be credentials."""
    parts = urlsplit(url)
    pairs = [pair.partition("=")[::2] for pair in parts.query.split("&")]
    query = [text for name, text in pairs if SECRET_PARAMETER.search(name) or not text.isalpha()]
    values = [value for name, value in headers.items() if name.lower() not in PLAIN_HEADERS]
    tokens = [value.rpartition(" ")[2] for value in values]
    path = [segment for segment in parts.path.split("/") if _looks_random(segment)]
    found = [parts.username or "", parts.password or "", *query, *values, *tokens, *path]
    return [*found, *map(unquote, found)]


def public_url(url: str) -> str:
    """A URL that is safe to show: no user, password, query or token in its path."""
    parts = urlsplit(url)
    path = "/".join(MASK if _looks_random(part) else part for part in parts.path.split("/"))
    query = f"?{MASK}" if parts.query else ""
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}{query}"


def _looks_random(segment: str) -> bool:
    return len(segment) >= 20 and any(character.isdigit() for character in segment)

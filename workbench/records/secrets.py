"""Keep keys out of everything that is stored or shown."""

import os
import re
from base64 import b64encode
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeVar, cast
from urllib.parse import parse_qsl, unquote, urlsplit

from workbench.records.trial import Trial

T = TypeVar("T")
MASK = "[redacted]"
WAS_MASKED = "was_masked"
"""Set in the metadata of a trial that is no longer quite what the agent said."""
# Shorter values, such as `TOKENIZERS_PARALLELISM=false`, would mask ordinary words.
SHORTEST_SECRET, SHORTEST_DECLARED = 8, 4
SECRET_NAME = re.compile(r"(?:^|_)(?:api_?key|key|token|secret|password|passwd)$", re.IGNORECASE)
# As in CACHE_KEY=customer: a plain word under this name is no secret.
SOME_KEY = re.compile(r"(?<!API)(?<!SECRET)(?<!ACCESS)_KEY$", re.IGNORECASE)
SECRET_PARAMETER = re.compile(
    r"(?:api[-_]?key|access[-_]?key|token|secret|password|authorization|signature|cookie)$"
    r"|^(?:x-)?(?:key|sig|code|auth)$",
    re.IGNORECASE,
)
KEY_SHAPE = r"\bsk-(?:ant|proj|lf)-[\w-]{8,}"
PLAIN_HEADERS = frozenset({"accept", "accept-language", "content-type", "user-agent"})


class Redactor:
    """Masks the keys in the environment, the given ones, and anything shaped like an API key."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        environment = (
            value.strip()
            for name, value in os.environ.items()
            if SECRET_NAME.search(name) and not (SOME_KEY.search(name) and _is_a_word(value))
        )
        known = {text for text in environment if len(text) >= SHORTEST_SECRET}
        known |= {text.strip() for text in secrets if len(text.strip()) >= SHORTEST_DECLARED}
        literal = [
            re.escape(text) if len(text) >= SHORTEST_SECRET else rf"(?<!\w){re.escape(text)}(?!\w)"
            for text in sorted(known, key=len, reverse=True)
        ]
        self._pattern = re.compile("|".join([*literal, KEY_SHAPE]))

    def __call__(self, value: T) -> T:
        """`value` with every key masked, through mappings, lists and tuples."""
        masked: Any = value
        if isinstance(value, str):
            masked = self._pattern.sub(MASK, value)
        elif isinstance(value, dict):
            masked = {self(key): self(item) for key, item in value.items()}
        elif isinstance(value, (list, tuple)):
            masked = (list if isinstance(value, list) else tuple)(map(self, value))
        return cast(T, masked)

    def trial(self, trial: Trial) -> Trial:
        """The trial with keys masked in all that the agent and its tools said."""
        said = {
            name: getattr(trial, name) for name in ("output", "error", "transcript", "metadata")
        }
        said["tool_calls"] = tuple((c.name, c.arguments, c.result) for c in trial.tool_calls)
        masked = {name: self(value) for name, value in said.items()}
        if masked == said:
            return trial
        masked["tool_calls"] = tuple(
            replace(call, name=name, arguments=arguments, result=result)
            for call, (name, arguments, result) in zip(
                trial.tool_calls, masked["tool_calls"], strict=True
            )
        )
        masked["metadata"] = {**masked["metadata"], WAS_MASKED: True}
        return replace(trial, **masked)


def endpoint_secrets(url: str, headers: Mapping[str, str]) -> list[str]:
    """The parts of a URL and its headers that are named like credentials, or may be some."""
    parts = urlsplit(url)
    named = [pair.partition("=")[::2] for pair in parts.query.split("&")]
    named += [pair for pair in headers.items() if pair[0].lower() not in PLAIN_HEADERS]
    values = [
        value
        for name, value in named
        if SECRET_PARAMETER.search(name)
        or (len(value) >= SHORTEST_SECRET and not _is_a_word(value))
    ]
    found = [*values, *(value.rpartition(" ")[2] for value in values)]
    found += [segment for segment in parts.path.split("/") if _looks_random(segment)]
    if parts.username or parts.password:
        login = unquote(f"{parts.username or ''}:{parts.password or ''}")
        found += [parts.password or parts.username or "", b64encode(login.encode()).decode()]
    return [*found, *map(unquote, found)]


def endpoint_identity(url: str, headers: Mapping[str, str]) -> list[str]:
    """The URL and headers without those named like keys, so that a new key can resume a run."""
    address, _, query = url.partition("?")
    pairs = [*parse_qsl(query, keep_blank_values=True), *sorted(headers.items())]
    kept = [f"{name}={value}" for name, value in pairs if not SECRET_PARAMETER.search(name)]
    return [address.rpartition("@")[2], *kept]


def public_url(url: str) -> str:
    """A URL that is safe to show: no user, password, query or token in its path."""
    parts = urlsplit(url)
    path = "/".join(MASK if _looks_random(part) else part for part in parts.path.split("/"))
    query = f"?{MASK}" if parts.query else ""
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}{query}"


def _looks_random(segment: str) -> bool:
    return len(segment) >= 20 and any(character.isdigit() for character in segment)


def _is_a_word(text: str) -> bool:
    return text.isalpha() and len(text) < 16

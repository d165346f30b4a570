"""The one masker. It keeps keys out of everything that is stored or shown."""

import html
import json
import os
import re
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any, TypeVar, cast
from urllib.parse import parse_qsl, quote, quote_plus, unquote, urlsplit

from workbench.records.trial import Trial

T = TypeVar("T")
MASK = "[redacted]"
WAS_MASKED = "was_masked"
"""Set in the metadata of a trial that is no longer quite what the agent said."""
SHORTEST_SECRET = 4
# A shorter one is masked only where it stands as a whole word.
SHORTEST_PART_OF_A_WORD = 8
SECRET_NAME = re.compile(
    r"password|passwd|passphrase|(?:^|_)(?:api_?keys?|keys?|token|secrets?|pass|pw|pat|credentials?"
    r"|auth|authorization|cookie|webhook)(?![a-z])|(?:token|secret|key|jwt|_pwd|(?<!by)(?<!com)pass)$",
    re.IGNORECASE,
)
# These say where a secret is, or what it is called.
ABOUT_A_SECRET = re.compile(
    r"_(?:file|path|dir|sock|name|id|type|mode|method|header|limit|rate|enabled|region|host|version|prefix)$",
    re.IGNORECASE,
)
# As in SORT_KEY=created_at: a plain word under such a name is no secret.
STRONG_NAME = re.compile(
    r"pass(?:word|wd|phrase)|(?:pass|_pwd?|_pat|_auth)$|secret|bearer|token$|(?:api|access)_?key",
    re.I,
)
WORD = re.compile(r"[A-Za-z_ .-]{1,24}")
SETTING = re.compile(r"true|false|none|null|[\d.]{1,7}", re.IGNORECASE)
PATH = re.compile(r"[/~]\S*/\S*")
SECRET_PARAMETER = re.compile(
    r"(?:api[-_]?key|access[-_]?key|token|secret|password|authorization|signature|cookie)$"
    r"|^(?:x-)?(?:key|sig|code|auth)$",
    re.IGNORECASE,
)
KEY_START = r"sk-(?:ant|proj|lf|or)-|gh[pousr]_|github_pat_|xox[abp]-"
KEY_SHAPE = rf"\b(?:{KEY_START})[\w-]{{8,}}"
PASSWORD_IN_URL = re.compile(r"(://[^\s/:@]{0,200}:)(?!\d+[?#])[^\s/]{1,200}(?=@)")
# In a setting, a password may have a / or # that nobody escaped.
PASSWORD_IN_SETTING = re.compile(r"://[^\s/:@]*:(?!\d+[/?#])((?:(?!://)\S)+)@")
PASSWORD_IN_DSN = re.compile(r"\b(?:password|pwd|accountkey)\s*=\s*'?([^\s;&']+)", re.IGNORECASE)
BEARER = re.compile(r"\b(?:Bearer|Basic)(?: |%20)([\w.~+/=-]{8,})")
A_TOKEN = re.compile(r"[A-Za-z0-9]{16}|[0-9a-f]{8}-[0-9a-f]{4}-")
"""In an address, this tells a key from a slug of words."""
API_VERSION = re.compile(r"api-version=(?:[\d-]{10}(?:-preview)?|preview|v1)")
PLAIN_HEADERS = frozenset({"accept", "accept-language", "content-type", "user-agent"}) | {
    *("anthropic-beta", "anthropic-version", "http-referer", "x-title")
}
SPELLINGS: tuple[Callable[[str], str], ...] = (
    *(str, html.escape, quote, quote_plus),
    lambda key: quote(key, safe=""),
    lambda key: html.escape(key, quote=False),
    lambda key: json.dumps(key)[1:-1],
    lambda key: repr(key)[1:-1],
)


class Redactor:
    """Masks the keys in the environment, the given ones, and whatever is shaped like one.

    A word of the `suite`, such as a password that is "password", is no secret. Only a key that
    looks random is masked although the suite holds it.
    """

    def __init__(self, secrets: Iterable[str] = (), suite: Callable[[], str] = str) -> None:
        found = {text.strip() for text in (*keys_in(os.environ), *secrets)}
        keys = {key for key in found if len(key) >= SHORTEST_SECRET}
        self._suite = cache(suite)
        keys = {key for key in keys if _looks_random(key, 16) or key not in self._suite()}
        spelt = {
            spell(key) for key in keys for spell in (SPELLINGS if key.isprintable() else [str])
        }
        self._known = spelt
        literal = [
            re.escape(key)
            if len(key) >= SHORTEST_PART_OF_A_WORD and not key.isalpha()
            else rf"(?:(?<!\w)|(?<=%[0-9A-F]{{2}})){re.escape(key)}(?!\w)"
            for key in sorted(spelt, key=len, reverse=True)
        ]
        self._pattern = re.compile("|".join([*literal, KEY_SHAPE]))
        # A text with none of these needs no masking, and plain starts are far quicker to look for.
        self._hint = re.compile("|".join([*map(re.escape, spelt), KEY_START, "://"])).search

    def __call__(self, value: T) -> T:
        """`value` with every key masked, through mappings, lists and tuples."""
        masked: Any = value
        if isinstance(value, str):
            if self._hint(value):
                masked = self._pattern.sub(self._mask, value)
                masked = PASSWORD_IN_URL.sub(self._mask_password, masked)
        elif isinstance(value, dict):
            masked = {self(key): self(item) for key, item in value.items()}
        elif isinstance(value, (list, tuple)):
            masked = (list if isinstance(value, list) else tuple)(map(self, value))
        return cast(T, masked)

    def finds_a_key(self, value: object) -> bool:
        """Whether masking would change `value`."""
        return bool(self._hint("\n".join(_texts_in([value], [])))) and self(value) != value

    def _mask(self, found: re.Match[str]) -> str:
        """A suite may hold a made-up key, to see whether the agent repeats it."""
        return MASK if found[0] in self._known or found[0] not in self._suite() else found[0]

    def _mask_password(self, found: re.Match[str]) -> str:
        return found[0] if found[0] in self._suite() else found[1] + MASK

    def trial(self, trial: Trial) -> Trial:
        """The trial with keys masked in all that the agent and its tools said."""
        said = {
            "output": trial.output,
            "error": trial.error,
            "transcript": trial.transcript,
            "metadata": trial.metadata,
            "tool_calls": tuple((c.name, c.arguments, c.result) for c in trial.tool_calls),
        }
        if not self.finds_a_key(list(said.values())):
            return trial
        masked: dict[str, Any] = {name: value and self(value) for name, value in said.items()}
        masked["tool_calls"] = tuple(
            replace(call, name=name, arguments=arguments, result=result)
            for call, (name, arguments, result) in zip(
                trial.tool_calls, masked["tool_calls"], strict=True
            )
        )
        masked["metadata"] = {**masked["metadata"], WAS_MASKED: True}
        return replace(trial, **masked)


def _texts_in(values: Iterable[object], found: list[str]) -> list[str]:
    """`found`, with every text that the masker would look at."""
    for value in values:
        if isinstance(value, str):
            found.append(value)
        elif isinstance(value, dict):
            _texts_in((*value, *value.values()), found)
        elif isinstance(value, (list, tuple)):
            _texts_in(value, found)
    return found


def keys_in(value: Any, name: str = "") -> Iterator[str]:
    """The values that are named like keys, at any depth, and the credentials in addresses."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", name)
    if isinstance(value, Mapping):
        for inner, item in value.items():
            yield from keys_in(item, str(inner))
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from keys_in(item, name.removesuffix("s"))
    elif isinstance(value, str):
        if _is_named_secret(name, value.strip()):
            yield from (value, value.rpartition(" ")[2], *filter(_looks_random, value.split(",")))
        if re.match(r"[\w+]+://\S+$", value):
            with suppress(ValueError):
                yield from (part for part in endpoint_secrets(value, {}) if A_TOKEN.search(part))
        for password in PASSWORD_IN_SETTING.findall(value):
            yield from (password, unquote(password))
        if value.startswith("{"):
            with suppress(ValueError, RecursionError):
                yield from keys_in(json.loads(value))
        yield from BEARER.findall(value)
        yield from (*PASSWORD_IN_DSN.findall(value), *re.findall(KEY_SHAPE, value))


def _is_named_secret(name: str, value: str) -> bool:
    if not SECRET_NAME.search(name) or ABOUT_A_SECRET.search(name) or not value:
        return False
    if STRONG_NAME.search(name):
        # A key in base 64 may look like a path.
        is_a_file = PATH.fullmatch(value) and os.path.exists(value)  # noqa: PTH110 - never raises
        return value.isdecimal() or not (is_a_file or SETTING.fullmatch(value))
    is_address = "://" in value and "webhook" not in name.lower()
    return not (is_address or any(plain.fullmatch(value) for plain in (WORD, SETTING, PATH)))


def endpoint_secrets(url: str, headers: Mapping[str, str]) -> list[str]:
    """The parts of a URL and its headers that are named like credentials, or may be some."""
    parts = urlsplit(url)
    pairs = [pair for pair in parts.query.split("&") if not API_VERSION.fullmatch(pair)]
    named = [pair.partition("=")[::2] for pair in pairs]
    named += [pair for pair in headers.items() if pair[0].lower() not in PLAIN_HEADERS]
    values = [
        value
        for name, value in named
        if SECRET_PARAMETER.search(name)
        or (len(value) >= SHORTEST_PART_OF_A_WORD and not _is_a_word(value))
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
    query = parts.query and f"?{parts.query if API_VERSION.fullmatch(parts.query) else MASK}"
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}{query}"


def _looks_random(text: str, shortest: int = 20) -> bool:
    has_digit = any(character.isdigit() for character in text)
    return (len(text) >= shortest and has_digit) or bool(re.match(KEY_SHAPE, text))


def _is_a_word(text: str) -> bool:
    return text.isalpha() and len(text) < 16

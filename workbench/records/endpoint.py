"""Where a model's calls go: a base URL, headers, and the variable that holds the key."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import urlsplit

from workbench.records.errors import InputError, refuse, suggest
from workbench.records.hashing import digest
from workbench.records.secrets import MASK, endpoint_secrets, public_url

ROUTING = ("base_url", "api_key_env", "headers")
VARIABLE = re.compile(r"\$\{(\w+)\}")
ONLY_A_VARIABLE = re.compile(r"(?:Bearer |Basic )?\$\{\w+\}")
HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)

_stated: dict[str, "Endpoint"] = {}
"""By its shown form, each endpoint with a hidden part. A run's record holds only that form, yet
its judges and advisers must reach the same server."""


@dataclass(frozen=True, repr=False)
class Endpoint:
    """A header's value may hold `${NAME}`, which is read from the environment when it is sent."""

    base_url: str | None = None
    api_key_env: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Self:
        """The endpoint among a variant's, a judge's or a request's settings."""
        return cls(**{name: settings[name] for name in ROUTING if settings.get(name)})

    def chosen(self) -> dict[str, Any]:
        return {name: value for name in ROUTING if (value := getattr(self, name))}

    def over(self, wider: Self) -> Self:
        """This, completed by a wider statement. A key or header never follows to another URL."""
        if self.base_url and self.base_url.rstrip("/") != (wider.base_url or "").rstrip("/"):
            return self
        own = {name.lower() for name in self.headers}
        headers = {name: value for name, value in wider.headers.items() if name.lower() not in own}
        return self.of(wider.chosen() | self.chosen() | {"headers": {**headers, **self.headers}})

    def shown(self) -> dict[str, Any]:
        """What may be stored and shown. `restored` brings the rest back within this process."""
        shown = self.chosen()
        if self.base_url:
            shown["base_url"] = public_url(self.base_url)
        if self.headers:
            shown["headers"] = {
                name: value if ONLY_A_VARIABLE.fullmatch(value) else MASK
                for name, value in self.headers.items()
            }
        if shown != self.chosen() and not self.has_hidden_parts:
            _stated[digest(shown)] = self
        return shown

    @property
    def has_hidden_parts(self) -> bool:
        return MASK in (self.base_url or "") or MASK in self.headers.values()

    def restored(self) -> "Endpoint":
        return _stated.get(digest(self.chosen()), self) if self.has_hidden_parts else self

    def sent_headers(self) -> dict[str, str]:
        if self.has_hidden_parts:
            raise InputError(
                f"The calls would go to {self.base_url or 'the provider'}, but a part of its URL "
                "or headers was kept out of the store. Load the experiment or make the variant "
                "again first, or give a judge its own base_url and headers. A header that is "
                "written as '${NAME}' is not lost."
            )
        sent = check_headers({name: with_variables(value) for name, value in self.headers.items()})
        refuse(
            f"the header {name} must be ASCII text." for name in sent if not sent[name].isascii()
        )
        return sent

    def named_key(self) -> str | None:
        key = os.environ.get(self.api_key_env or "", "").strip()
        if self.api_key_env and not key:
            raise InputError(
                f"The environment variable {self.api_key_env} is not set. Set it to a valid key "
                "for that server."
            )
        return key or None

    def variables(self) -> set[str]:
        """The names of the environment variables that it reads."""
        in_headers = VARIABLE.findall(" ".join(self.headers.values()))
        return {*in_headers, *filter(None, [self.api_key_env])}

    def secrets(self) -> list[str]:
        filled = {
            name: VARIABLE.sub(lambda match: os.environ.get(match[1], "").strip(), value)
            for name, value in self.headers.items()
        }
        key = os.environ.get(self.api_key_env or "", "")
        return [*endpoint_secrets(self.base_url or "", filled), key]


def read_endpoints(given: object) -> dict[str, dict[str, Any]]:
    """By provider, the settings of its endpoint. No message quotes them: they may hold a key."""
    if not isinstance(given, Mapping) or not all(
        isinstance(settings, Mapping | None) and provider not in ROUTING
        for provider, settings in given.items()
    ):
        raise InputError(
            "endpoints must map a provider to its settings, as in {'anthropic': {'base_url': ...}}."
        )
    found = {}
    for provider, settings in given.items():
        refuse(
            f"{name!r} is not known in an endpoint. {suggest(str(name), ROUTING)}"
            for name in settings or ()
            if name not in ROUTING
        )
        stated = Endpoint.of(settings or {})
        checked = Endpoint(
            check_base_url(stated.base_url),
            check_variable_name(stated.api_key_env),
            check_headers(stated.headers),
        )
        checked.shown()
        found[str(provider)] = checked.chosen()
    return found


def with_variables(text: str) -> str:
    """`${NAME}` from the environment, so that no key need stand in a file."""
    unset = [name for name in VARIABLE.findall(text) if name not in os.environ]
    refuse(f"the environment variable {name} is not set. Set it." for name in unset)
    return VARIABLE.sub(lambda match: os.environ[match[1]], text)


def check_url(url: str | None) -> str | None:
    if url and (urlsplit(url).scheme not in ("http", "https") or not urlsplit(url).hostname):
        raise InputError("the URL must start with http:// or https:// and name a host.")
    return url


def check_base_url(url: str | None) -> str | None:
    """One that a variable leaves empty must not fall back on the provider."""
    return url and check_url(with_variables(str(url)).strip() or "empty")


def check_variable_name(name: str | None) -> str | None:
    """The message does not quote it, since it may be the key itself."""
    is_name = isinstance(name, str) and name.isidentifier()
    if name is not None and not (is_name and (name.isupper() or name in os.environ)):
        raise InputError("api_key_env takes the name of an environment variable, not the key.")
    return name


def check_headers(headers: object) -> dict[str, str]:
    if not isinstance(headers, Mapping) or not all(map(HEADER_NAME.fullmatch, map(str, headers))):
        raise InputError("headers must map names to values, as in {'X-Team': 'support'}.")
    refuse(
        f"the header {name} needs a value that is one line of text."
        for name, value in headers.items()
        if not isinstance(value, str | int) or not str(value).strip().isprintable()
    )
    return {str(name): str(value).strip() for name, value in headers.items()}

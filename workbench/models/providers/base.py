"""What a provider states about itself, and what the failure of a request means for the run."""

import json
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from datetime import date
from operator import attrgetter
from typing import Any

from workbench.models.calls import Json, Request, read_usage
from workbench.models.pacing import MOST_IN_FLIGHT, HttpFault
from workbench.records.errors import FatalError, InputError
from workbench.records.secrets import Redactor, endpoint_secrets, public_url
from workbench.records.trial import Usage

# A trial's own timeout governs the wait for a reply; this one only ends a dead connection.
READ_TIMEOUT_S, CONNECT_TIMEOUT_S = 3600.0, 10.0
NO_KEY = "-"
"""The SDKs insist on a key. A server that needs none ignores this."""
COUNTS = attrgetter(*Usage.__slots__)
LONGEST_DETAIL = 500
EFFORTS = ("low", "medium", "high", "xhigh", "max")
SPEND_LIMIT = re.compile(
    r"spend_limit_reached|specified (workspace )?API usage limits|credit balance is too low"
    r"|insufficient_quota|billing_error"
)
# A 400 that names one of these would be the same for every case.
SETTING = re.compile(
    r"^`?(thinking|output_config|tools|tool_choice|temperature|stop_sequences|max_tokens|model)"
    r"[.:`]|^Unsupported (parameter|value)|^Invalid schema|does not support (tools|thinking)"
    r"|does not support the \w+ parameter"
)

Answer = tuple[Json, Mapping[str, str]]
"""A message in Anthropic's shape, and the response's headers."""


class NotSent(HttpFault):
    """No connection was made, so nothing can have been billed."""


class Provider(ABC):
    """All that is particular to one provider. An instance is a connection to one of its servers.

    Only an instance may need a key or import an SDK, so that a replay needs neither.
    """

    prefix: str
    default_url = ""
    url_variable = ""
    """The environment variable that overrides `default_url`."""
    price_list: str | None = None
    """Its id in genai-prices. A model that is not on that list has its maker's price."""
    models: tuple[str, ...] = ()
    has_batches = False
    """Only `Anthropic` and its subclasses can."""
    takes_temperature = True
    is_local = False
    """Each model is a process on this machine: free, small, and with a fixed concurrency."""
    most_in_flight = MOST_IN_FLIGHT
    key_remedy = ""

    @classmethod
    def name_of(cls, model: str) -> str:
        return model.removeprefix(f"{cls.prefix}:")

    @classmethod
    def url(cls, base_url: str | None) -> str:
        return base_url or os.environ.get(cls.url_variable) or cls.default_url

    @classmethod
    def problems(cls, request: Request) -> Iterator[str]:
        """Each setting that would be rejected or silently dropped, with its remedy."""
        if "thinking" in request:
            yield f"{request['model']} takes no thinking setting. Leave it out, or give effort=."

    @classmethod
    def efforts(cls, model: str) -> tuple[str, ...]:
        return () if cls.is_local else EFFORTS

    @classmethod
    def may_think(cls, model: str) -> bool:
        """Whether it may spend output tokens on thinking without being asked to."""
        return not cls.is_local

    @classmethod
    def needs_room_to_think(cls, model: str) -> bool:
        """Whether it is known to think. Other servers may reject a `max_tokens` so large."""
        return cls.may_think(model)

    @classmethod
    def cache_minimum(cls, model: str) -> int | None:
        """The fewest tokens that can be marked for caching; None where it takes no markers."""
        return None

    @classmethod
    def is_retired(cls, model: str) -> bool:
        return False

    @classmethod
    def retires_on(cls, model: str) -> date | None:
        return None

    @abstractmethod
    def __init__(self, model: str, base_url: str | None, api_key_env: str | None) -> None:
        """Make the client and call `set_address`, or raise `InputError`. Nothing is sent."""

    @classmethod
    def is_own_address(cls, base_url: str | None) -> bool:
        """Whether it is the provider itself, or the server that its variable names."""
        own = (cls.default_url, cls.url(None))
        return base_url is None or base_url.rstrip("/") in [url.rstrip("/") for url in own]

    @classmethod
    def is_private(cls, base_url: str | None) -> bool:
        """Whether calls would go to a server other than the provider's."""
        return cls.url(base_url).rstrip("/") != cls.default_url

    def named_key(self, base_url: str | None, api_key_env: str | None) -> str | None:
        """The key for this server; None where the provider's usual credentials apply.

        Those never go to another server, which gets only a key that is named for it.
        """
        if api_key_env is None and self.is_own_address(base_url):
            return None
        if api_key_env is None:
            self.key_remedy = (
                "No key was sent to it. Name the variable that holds its key: api_key_env=."
            )
            return NO_KEY
        self.key_remedy = f"Set {api_key_env} to a valid key for that server."
        if not (key := os.environ.get(api_key_env, "").strip()):
            raise InputError(
                f"The environment variable {api_key_env} is not set. {self.key_remedy}"
            )
        return key

    def headers_to_withhold(self, base_url: str | None) -> list[str]:
        """The SDK adds these from the environment, and they too are meant for the provider."""
        lines = os.environ.get(f"{self.prefix.upper()}_CUSTOM_HEADERS", "").splitlines()
        return [] if self.is_own_address(base_url) else [n.partition(":")[0].strip() for n in lines]

    def set_address(self, url: str, *keys: str | None) -> None:
        """State where requests go, and the keys that no message may show."""
        self.address = public_url(url).rstrip("/")
        self.has_answered = False
        self.redact = Redactor([*filter(None, keys), *endpoint_secrets(url, {})])

    async def prepare(self, request: Request) -> None:  # noqa: B027 - most need no set-up
        """Get ready for the request. It is quick after the first time."""

    @abstractmethod
    async def send(self, request: Request) -> Answer:
        """Make one attempt. Raises `HttpFault`, or `FatalError` where every call is doomed."""

    @abstractmethod
    async def close(self) -> None: ...

    def to_message(self, body: Any) -> Json:
        """The body of a successful response, in Anthropic's shape."""
        return dict(body)

    def read(self, body: bytes) -> Json:
        """A response's message. A proxy's own page may come with status 200, too."""
        self.has_answered = True
        try:
            message = self.to_message(json.loads(body))
            if message.get("usage") and None in COUNTS(read_usage(message["usage"])):
                message["usage"] = None  # so that its cost is unknown, and not nothing
            if all(block["type"] for block in message["content"]) and message["stop_reason"]:
                return message
        except (ValueError, LookupError, TypeError, AttributeError):
            pass
        shown = self.redact(body.decode(errors="replace"))[:LONGEST_DETAIL]
        raise HttpFault(f"{self.address} did not answer with a model's reply: {shown}")

    def unanswered(self, error: BaseException) -> HttpFault:
        """The fault for a connection that failed or broke."""
        from aiohttp import ClientConnectorError, ConnectionTimeoutError

        kind = HttpFault
        while True:
            if isinstance(error, (ClientConnectorError, ConnectionTimeoutError)):
                kind = NotSent
            if kind is NotSent or error.__cause__ is None:
                break
            error = error.__cause__
        return kind(
            self.redact(f"no answer from {self.address}: {str(error) or type(error).__name__}")
        )

    def rejected(
        self, model: str, status: int, body: str, headers: Mapping[str, str]
    ) -> HttpFault | FatalError:
        """The error for an HTTP status. Raise it outside `except`: the SDK's may hold a key."""
        self.has_answered = True
        detail = self.redact(_detail(body))[:LONGEST_DETAIL]
        said = f"HTTP {status}: {detail}"
        if status == 402 or (status in (400, 403, 429) and SPEND_LIMIT.search(body)):
            return FatalError(
                f"The account has reached a spend limit ({said}). Raise the limit or add credit."
            )
        if status in (401, 403):
            return FatalError(f"{self.address} refused the credentials ({said}). {self.key_remedy}")
        if status == 404 and model:
            return FatalError(
                f"{self.address} does not know the model {model!r} ({said}). Check the model's "
                "id and the base URL."
            )
        if status in (400, 422) and SETTING.search(detail):
            return FatalError(f"{model} rejects a setting ({said}). Change it or leave it out.")
        return HttpFault(said, status, headers)


def _detail(body: str) -> str:
    try:
        error = json.loads(body)["error"]
        return str(error["message"] if isinstance(error, dict) else error)
    except (ValueError, LookupError, TypeError):
        return body.strip()

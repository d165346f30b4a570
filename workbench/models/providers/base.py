"""What a provider states about itself, and what the failure of a request means for the run."""

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from datetime import date
from operator import attrgetter
from typing import Any

from workbench.models.calls import Json, Request, read_usage
from workbench.models.pacing import MOST_IN_FLIGHT, HttpFault
from workbench.models.providers import complaints
from workbench.models.providers.complaints import Complaint, Filtered, NotSent, Ominous, OneInput
from workbench.records.endpoint import Endpoint
from workbench.records.errors import FatalError
from workbench.records.secrets import Redactor, endpoint_secrets, public_url
from workbench.records.trial import Usage

NO_KEY = "-"
"""The SDKs insist on a key. A server that needs none ignores this."""
COUNTS = attrgetter(*Usage.__slots__)
LONGEST_DETAIL = 500
FURTHER = "request_fields"
"""In a request, the fields that go to the server as they are, whatever its API."""
EFFORTS = ("low", "medium", "high", "xhigh", "max")

Answer = tuple[Json, Mapping[str, str]]
"""A message in Anthropic's shape, and the response's headers."""


class Provider(ABC):
    """All that is particular to one provider. An instance is a connection to one of its servers.

    Only an instance may need a key or import an SDK, so that a replay needs neither.
    """

    prefix: str
    default_url = ""
    url_variable = ""
    """The environment variable that overrides `default_url`."""
    key_variable = ""
    """The one that holds its usual key. A subclass with a new prefix inherits none."""
    other_variables: tuple[str, ...] = ()
    extra: str | None = None
    """The workbench's extra that it needs."""
    price_list: str | None = None
    """Its id in genai-prices. A model that is not on that list has its maker's price."""
    models: tuple[str, ...] = ()
    has_batches = False
    """Only `Anthropic` and its subclasses can."""
    takes_temperature = True
    is_local = False
    """Each model is a process on this machine: free, small, and with a fixed concurrency."""
    is_cloud = False
    """It serves its models within the user's own account, where their data is to stay."""
    key_is_optional = False
    most_in_flight = MOST_IN_FLIGHT
    key_remedy = ""
    model_remedy = "Check the model's id and the base URL."

    def __init_subclass__(cls) -> None:
        if "prefix" in vars(cls):  # or one provider's key would go to another
            for name in {"key_variable", "key_remedy", "url_variable"} - vars(cls).keys():
                setattr(cls, name, "")

    @classmethod
    def serving(cls, model: str) -> "type[Provider]":
        """The class that serves this model, for a provider with several APIs."""
        return cls

    @classmethod
    def name_of(cls, model: str) -> str:
        return model.removeprefix(f"{cls.prefix}:")

    @classmethod
    def maker_name(cls, name: str) -> str:
        """What its maker calls the model that has this name here."""
        return name

    @classmethod
    def in_place_of(cls, usual: str, agent: str | None) -> str:
        """The judge or adviser that stands for the `usual` one here, beside this agent's model."""
        return agent or f"{cls.prefix}:{usual}"

    @classmethod
    def own_url(cls) -> str:
        return cls.default_url

    @classmethod
    def url(cls, base_url: str | None) -> str:
        return base_url or os.environ.get(cls.url_variable) or cls.own_url()

    @classmethod
    def variables(cls, endpoint: Endpoint) -> set[str]:
        """The environment variables that calls to this endpoint would need on another machine."""
        if not cls.is_own_address(endpoint.base_url):
            return endpoint.variables()
        usual = [cls.url_variable, f"{cls.prefix.upper()}_CUSTOM_HEADERS"]
        names = endpoint.variables() | set(filter(os.environ.get, usual))
        is_needed = not cls.key_is_optional or os.environ.get(cls.key_variable)
        if cls.key_variable and is_needed and not endpoint.api_key_env:
            names.add(cls.key_variable)
        return names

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
    def thinks_unasked(cls, model: str, effort: str | None) -> bool:
        return bool(effort) or cls.needs_room_to_think(model)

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
    def __init__(self, model: str, endpoint: Endpoint) -> None:
        """Make the client and call `set_address`, or raise `InputError`. Nothing is sent."""

    @classmethod
    def is_own_address(cls, base_url: str | None) -> bool:
        """Whether it is the provider itself, or the server that its variable names."""
        own = (cls.own_url(), cls.url(None))
        return base_url is None or base_url.rstrip("/") in [url.rstrip("/") for url in own]

    @classmethod
    def is_private(cls, base_url: str | None) -> bool:
        """Whether calls would go to a server other than the provider's public one."""
        return cls.is_cloud or cls.url(base_url).rstrip("/") != cls.own_url()

    def key_for(self, endpoint: Endpoint) -> str | None:
        """The key for this server; None leaves it to the SDK to find the usual credentials.

        Those never go to another server, which gets only a key that is named for it.
        """
        if key := endpoint.named_key():
            self.key_remedy = f"Set {endpoint.api_key_env} to a valid key for that server."
            return key
        has_its_own = "authorization" in map(str.lower, endpoint.headers)
        if self.is_own_address(endpoint.base_url) and not has_its_own:
            usual = f"Set {self.key_variable} to a valid key that may use this model."
            self.key_remedy = self.key_remedy or usual
            return os.environ.get(self.key_variable, "").strip() or None
        sent = "Check its headers, or name" if endpoint.headers else "No key was sent to it. Name"
        self.key_remedy = f"{sent} the variable that holds its key: api_key_env=."
        return NO_KEY

    def set_address(self, url: str, endpoint: Endpoint, *keys: str | None) -> None:
        """State where requests go, and the keys that no message may show."""
        self.address = public_url(url).rstrip("/")
        self.has_answered = False
        secrets = [*filter(None, keys), *endpoint.secrets(), *endpoint_secrets(url, {})]
        self.redact = Redactor(secrets)

    async def prepare(self, request: Request) -> None:  # noqa: B027 - most need no set-up
        """Get ready for the request. It is quick after the first time."""

    @abstractmethod
    async def send(self, request: Request) -> Answer:
        """Make one attempt. Raises `HttpFault`, or `FatalError` where every call is doomed."""

    @abstractmethod
    async def close(self) -> None: ...

    def read(self, body: bytes | Json, model: str, translate: Callable[[Any], Json] = dict) -> Json:
        """A response's message. An error, or a proxy's own page, may come with status 200 too."""
        error = None
        try:
            whole = json.loads(body) if isinstance(body, bytes) else body
            if not (error := whole.get("error")):
                message = translate(whole)
                if message.get("usage") and None in COUNTS(read_usage(message["usage"])):
                    message["usage"] = None  # so that its cost is unknown, and not nothing
                if all(block["type"] for block in message["content"]) and message["stop_reason"]:
                    self.has_answered = True
                    return message
        except (ValueError, LookupError, TypeError, AttributeError):
            pass
        if error:
            raise self.broke_off(model, {"error": error})
        text = body.decode(errors="replace") if isinstance(body, bytes) else str(body)
        shown = self.redact(text)[:LONGEST_DETAIL]
        raise HttpFault(f"no model's reply in the answer from {self.address}: {shown}")

    def broke_off(self, model: str, error: object) -> HttpFault | FatalError:
        """The error that came in place of a reply, or within one that may be billed in part."""
        body = json.dumps(error)
        failure = self.rejected(model, Complaint.of(body).status, body, {})
        if isinstance(failure, HttpFault):
            failure.may_be_billed = True
        return failure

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
        complaint = Complaint.of(body)
        said = f"HTTP {status}: {self.redact(complaint.message)[:LONGEST_DETAIL]}"
        is_refused = status in (400, 403, 422, 451)
        if is_refused and complaint.is_about(complaints.FILTER_CODES, complaints.FILTER_WORDS):
            return Filtered(said, status, headers)
        if status < 500 and complaint.is_about(complaints.ONE_INPUT_CODES):
            return OneInput(said, status, headers)
        if doom := self.doom(model, status, complaint, said):
            return FatalError(doom)
        fault = Ominous(said, status, headers)
        if status == 403:  # a firewall says this of one input, too
            fault.doom = f"{self.address} refused the credentials ({said}). {self.key_remedy}"
        elif is_refused and complaint.is_about(complaints.SETTING_CODES, complaints.SETTING_WORDS):
            fault.doom = f"{model} rejects a setting ({said}). Change it or leave it out."
        return fault if fault.doom else HttpFault(said, status, headers)

    def doom(self, model: str, status: int, complaint: Complaint, said: str) -> str | None:
        """What to tell the user, where this error is sure to be the same for every call."""
        is_spent = complaint.is_about(complaints.SPEND_CODES, complaints.SPEND_WORDS)
        if status == 402 or (status < 500 and is_spent):
            return f"The account has reached a spend limit ({said}). Raise the limit or add credit."
        if status < 500 and complaint.is_about(complaints.ACCOUNT_CODES):
            return f"The account may not make calls ({said}). Ask whoever administers it."
        if status == 401:
            return f"{self.address} refused the credentials ({said}). {self.key_remedy}"
        if model and (status == 404 or (status < 500 and "model_not_found" in complaint.codes)):
            remedy = "It is retired: name a newer one." if self.is_retired(model) else ""
            unknown = f"{self.address} does not know the model {model!r} ({said})."
            return f"{unknown} {remedy or self.model_remedy}"
        if 300 <= status < 400:
            return (
                f"{self.address} redirects the call (HTTP {status}), which could take its key "
                "elsewhere. Give the final address as the base URL."
            )
        return None

"""A request that the user's code is about to send to a model."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote, unquote

from workbench.models.calls import BYTES_PER_TOKEN, InputTokens, Json, count_input, encode
from workbench.models.live_calls import CHECK_TOKENS, HARMLESS
from workbench.models.providers import provider_of
from workbench.models.providers.sdk import KEY_HEADERS
from workbench.models.recording.dialects import CHAT, MESSAGES, RESPONSES, Dialect
from workbench.records.secrets import SECRET_PARAMETER, endpoint_identity

PATHS = [
    (re.compile(pattern + r"/?(?:\?|$)"), dialect, prefix)
    for pattern, dialect, prefix in (
        (r"\.services\.ai\.azure\.com/anthropic(?P<path>/v1/messages)", MESSAGES, "foundry"),
        (r"(?P<path>/v1/messages)", MESSAGES, "anthropic"),
        (r"(?P<path>(?:/deployments/(?P<model>[^/]+))?/chat/completions)", CHAT, "openai"),
        (r"(?P<path>/responses)", RESPONSES, "openai"),
        (
            r"(?P<path>/model/(?P<model>[^?]+)/invoke(?:-with-response-stream)?)",
            MESSAGES,
            "bedrock",
        ),
        (r"(?P<path>/models/(?P<model>claude[^/:]+):(?:streamR|r)awPredict)", MESSAGES, "vertex"),
    )
]
# These say who is asking or how, and often differ from one run to the next.
INCIDENTAL_FIELDS = {"metadata", "user", "safety_identifier", "prompt_cache_key"}
INCIDENTAL_HEADER = re.compile(
    r"^(?:x-stainless|x-amz|x-datadog|x-b3|accept|content-)|^(?:host|connection|user-agent)$"
    r"|trace|baggage|idempotency|session|request|correlation|date$|time(?:stamp)?$"
)
DATA_URL = re.compile(rb'"data:(\w+/[\w.+-]+);base64,([^"]*)"')
# What bounds a reply where the request does not: the longest that OpenAI's models write.
LONGEST_ANSWER, LONGEST_THINKING = 32_768, 128_000
LOWER_LIMITS = (16_000, 4096, 1024)
OF_OPENAI = re.compile(r"^(?:gpt-(?!oss)|o\d)|openai\.(?:azure\.)?com")


class Route(NamedTuple):
    """What a URL says of a call."""

    dialect: Dialect
    prefix: str
    base_url: str
    model: str
    """Where the path names it."""


@lru_cache(maxsize=256)
def route_of(url: str) -> Route | None:
    for pattern, dialect, prefix in PATHS:
        if found := pattern.search(url):
            model = unquote(found.groupdict().get("model") or "")
            return Route(dialect, prefix, url[: found.start("path")], model)
    return None


@dataclass(slots=True)
class SeenRequest:
    route: Route
    url: str
    headers: Mapping[str, str]
    content: bytes
    body: Json
    swapped: set[str] = field(default_factory=set)
    """Which of the variant's swaps applied to it."""

    @classmethod
    def read(cls, url: str, headers: Mapping[str, str], content: bytes) -> "SeenRequest | None":
        """None unless it asks a model for a reply."""
        try:
            route, body = route_of(url), json.loads(content)
            if route is None or body.get("background"):
                return None
            request = cls(route, url, headers, content, body)
            name, turns = request.name, request.turns
            is_a_call = isinstance(name, str) and name and turns
            is_readable = all(isinstance(part, dict) for part in (*turns, *request.tools))
            return request if is_a_call and is_readable else None
        except (ValueError, TypeError, AttributeError, RecursionError):
            return None

    @property
    def name(self) -> str:
        """The model, as its server knows it."""
        return self.route.model or self.body.get("model", "")

    def rename(self, name: str) -> None:
        if old := self.route.model:
            base, path = self.route.base_url, self.url.removeprefix(self.route.base_url)
            self.url = base + quote(unquote(path).replace(old, name, 1), safe="/:@?=&")
            self.route = self.route._replace(model=name)
        if "model" in self.body:
            self.body["model"] = name

    @property
    def model(self) -> str:
        """The model, as the workbench spells it."""
        is_plain = self.route.prefix == "anthropic" and ":" not in self.name
        return self.name if is_plain else f"{self.route.prefix}:{self.name}"

    @property
    def turns(self) -> list[Json]:
        return self.route.dialect.turns_in(self.body)

    @property
    def system(self) -> list[str]:
        return [holder[key] for holder, key in self.route.dialect.system_places(self.body)]

    @property
    def tools(self) -> list[Json]:
        return list(map(self.route.dialect.tool, self.body.get("tools") or ()))

    @property
    def has_tools(self) -> bool:
        return bool(self.body.get("tools"))

    @property
    def is_streamed(self) -> bool:
        return bool(self.body.get("stream")) or self.url.endswith("-stream")

    @property
    def is_signed(self) -> bool:
        """If so, any change to it would be refused."""
        return self.headers.get("authorization", "").startswith("AWS4-")

    @property
    def keys(self) -> list[str]:
        return [self.headers.get(name, "").rpartition(" ")[2] for name in KEY_HEADERS]

    @property
    def most_output(self) -> int:
        choices = self.body.get("n")
        return self._limit * (max(choices, 1) if isinstance(choices, int) else 1)

    @property
    def _limit(self) -> int:
        if isinstance(stated := self.body.get(self._limit_field), int) and stated > 0:
            return stated
        thinks = provider_of(self.model).needs_room_to_think(self.model)
        return LONGEST_THINKING if thinks else LONGEST_ANSWER

    @property
    def _limit_field(self) -> str:
        """OpenAI's models reject the older name, and other servers may ignore the newer one."""
        names = self.route.dialect.limits
        usual = names[0 if OF_OPENAI.search(f"{self.name} {self.route.base_url}") else -1]
        return next(filter(self.body.get, names), usual)

    def lower_limit(self) -> bool:
        """Take the next step down in the reply's length. False where there is none."""
        thinking = (self.body.get("thinking") or {}).get("budget_tokens", 0)
        limit = next((n for n in LOWER_LIMITS if thinking < n < self._limit), None)
        return limit is not None and self.change({self._limit_field: limit})

    def change(self, fields: Json) -> bool:
        """Set these fields. False where there are none, or where that would be refused."""
        if not fields or self.is_signed:
            return False
        self.body |= fields
        self.content = encode(self.body)
        return True

    def input_tokens(self) -> InputTokens:
        """OpenAI's images and files count as Anthropic's do, and not by their bytes."""
        if b'"source"' not in self.content and b";base64," not in self.content:
            config = self.body.get("output_config")
            frame = _frame(self.has_tools, encode(config) if config else b"null")
            size = len(self.content)
            return InputTokens(frame.likely + round(size / BYTES_PER_TOKEN), frame.at_most + size)
        if self.route.dialect is MESSAGES:
            return count_input(self.body)
        media = [
            {
                "type": "image" if kind.startswith(b"image/") else "document",
                "source": {"type": "base64", "media_type": kind.decode(), "data": data.decode()},
            }
            for kind, data in DATA_URL.findall(self.content)
        ]
        rest = json.loads(DATA_URL.sub(b'""', self.content)) if media else self.body
        return count_input({"messages": media, "tools": self.has_tools * [{}], "rest": rest})

    def digest(self) -> str:
        """What a stored reply is found by: the request and where it goes, but not who pays."""
        content = self.content
        if not INCIDENTAL_FIELDS.isdisjoint(self.body):
            content = encode({k: v for k, v in self.body.items() if k not in INCIDENTAL_FIELDS})
        headers = sorted(pair for pair in self.headers.items() if _may_choose(pair[0]))
        return hashlib.sha256(f"{_address(self.url)}{headers}".encode() + content).hexdigest()[:20]

    def asking_for_usage(self) -> bytes | None:
        """For a stream of chat completions that would not say what it used: one that does."""
        options = self.body.get("stream_options") or {}
        if self.route.dialect is not CHAT or not self.is_streamed or options.get("include_usage"):
            return None
        return encode(self.body | {"stream_options": options | {"include_usage": True}})

    def harmless(self) -> bytes:
        """A request to the same model that costs next to nothing, to see whether it is up."""
        kept = {k: v for k, v in self.body.items() if k in ("model", "anthropic_version", "stream")}
        return encode(kept | {self.route.dialect.turns: HARMLESS, self._limit_field: CHECK_TOKENS})


@lru_cache(maxsize=64)
def _frame(has_tools: bool, output_config: bytes) -> InputTokens:
    """What the API adds to a request of this kind."""
    parts = {"tools": has_tools * [{}], "output_config": json.loads(output_config)}
    return count_input({name: part for name, part in parts.items() if part})


@lru_cache(maxsize=256)
def _may_choose(header: str) -> bool:
    """Whether a header may have a say in the reply, as a gateway's route or a beta does."""
    return not (INCIDENTAL_HEADER.search(header) or SECRET_PARAMETER.search(header))


@lru_cache(maxsize=256)
def _address(url: str) -> list[str]:
    return endpoint_identity(url, {})

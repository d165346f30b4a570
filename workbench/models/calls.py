"""What goes into a model call, what comes out, and the account that is kept of it."""

import base64
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from workbench.records.hashing import digest
from workbench.records.media import pdf_size
from workbench.records.secrets import endpoint_identity
from workbench.records.trial import Usage, total_cost

Json = dict[str, Any]

Request = dict[str, Any]
"""Parameters of Anthropic's Messages API, for every provider. `ROUTING` picks the endpoint."""

UNFIT = "schema_enforcement_failed"
ANSWER_TOKENS, THINKING_TOKENS = 4096, 16_000
"""The default `max_tokens`, and that of a model that thinks."""
REASONING = re.compile(
    r"\s*(?:<(think|thinking|thought|reasoning)>.*?(?:</\1>|\Z)|\[THINK\].*?(?:\[/THINK\]|\Z)"
    r"|(?:<\|start\|>assistant)?<\|channel\|>analysis.*?(?:<\|channel\|>final<\|message\|>|\Z)"
    r"|(?:(?!<think>).)*?</think>(?=\n))\s*",
    re.DOTALL | re.IGNORECASE,
)
LATER_REASONING = re.compile(r"^<think>(?:(?!<think>).)*?</think>\s*", re.DOTALL | re.MULTILINE)
SNAPSHOT_DATE = re.compile(r"-\d{4}-?\d{2}-?\d{2}$")
BYTES_PER_TOKEN = 3.5
# The API adds instructions of its own for tools and for structured output.
LIKELY_PREAMBLE, LARGEST_PREAMBLE = 350, 1000
LARGEST_FRAME = 50
LIKELY_MEDIA = 1600
# Only the context window bounds a document that is given by its address.
LARGEST_MEDIA = {"image": 6000, "document": 1_000_000}


@dataclass(frozen=True, slots=True)
class Reply:
    """A model's answer, with Anthropic's blocks and stop reasons whatever the provider."""

    content: list[Json]
    stop_reason: str
    model: str
    usage: Usage
    cost_usd: float | None
    stop_details: Json | None = None
    request: str = ""
    """A digest of the request that it answers."""

    @property
    def problem(self) -> str:
        """Why a reply that did not end as it should is of no use."""
        if self.stop_reason == UNFIT:
            return "the model's output did not fit the schema, twice. Simplify the schema"
        stated = (self.stop_details or {}).get("problem")
        return str(stated or f"the model stopped with {self.stop_reason!r} and no usable answer")

    @property
    def text(self) -> str:
        """The text blocks only: thinking is not the answer."""
        return "".join(block["text"] for block in self.content if block["type"] == "text")


@dataclass(slots=True)
class Meter:
    """The account of one trial or grade. It keeps what was spent even if a later call fails."""

    key: str
    """The stable identity of the trial or grade, and the prefix of its keys in the journal."""
    timeout_s: float | None = None
    """A limit on `working_s`."""
    usage: Usage = field(default_factory=Usage)
    cost_usd: float | None = 0.0
    """None once any call had no price."""
    known_cost_usd: float = 0.0
    working_s: float = 0.0
    """Time without waits for pacing, the budget, retries or batches."""
    model: str | None = None
    saved_by_cache_usd: float = 0.0
    saved_by_batch_usd: float = 0.0
    calls: int = 0
    replayed: int = 0
    """How many of the calls were answered from `stored`."""
    stored: Mapping[tuple[int, str], tuple[Reply, float]] = field(default_factory=dict)
    """Earlier replies with their seconds, by the call's number and the request's digest."""
    was_batched: bool = False
    """If so, the model's share of `working_s` is not known."""
    is_grade: bool = False
    """Grades queue ahead of new trials, so that a tight budget buys finished results."""
    goes_on: bool = False
    """Whether more turns may follow even a finished answer, which is then worth keeping."""

    def include(self, part: "Meter") -> None:
        """Add the account of one turn of a conversation."""
        self.usage += part.usage
        self.cost_usd = total_cost([self.cost_usd, part.cost_usd])
        self.known_cost_usd += part.known_cost_usd or part.cost_usd or 0.0
        self.working_s += part.working_s
        self.saved_by_cache_usd += part.saved_by_cache_usd
        self.calls, self.replayed = self.calls + part.calls, self.replayed + part.replayed
        self.model, self.stored = part.model or self.model, part.stored

    def add(self, reply: Reply) -> None:
        self.calls += 1
        self.usage += reply.usage
        self.model = reply.model
        self.cost_usd = total_cost([self.cost_usd, reply.cost_usd])
        self.known_cost_usd += reply.cost_usd or 0.0

    @property
    def savings(self) -> dict[str, float]:
        """What caching and batches saved, as a trial's or a grade's extra data."""
        names = ("saved_by_cache_usd", "saved_by_batch_usd")
        return {name: amount for name in names if (amount := getattr(self, name))}


class Journal(Protocol):
    """Paid work that is not yet part of a stored trial. Each write is durable at once."""

    def get(self, key: str) -> Json | None: ...

    def put(self, key: str, value: Json) -> None: ...

    def delete(self, prefix: str) -> None:
        """Remove every entry whose key starts with `prefix`."""

    def scan(self, prefix: str) -> dict[str, Json]:
        """Every entry whose key starts with `prefix`, by its whole key."""


def without_reasoning(text: str) -> str:
    """Some servers leave the thinking in front of the answer, even without its opening tag."""
    while ("</think>" in text or text.lstrip().startswith(("<", "["))) and (
        found := REASONING.match(text)
    ):
        text = text[found.end() :]
    return LATER_REASONING.sub("", text) if "<think>" in text else text


def digest_of(request: Request) -> str:
    """What a stored reply is found by. Which key paid for it does not matter."""
    asked = {name: value for name, value in request.items() if name != "api_key_env"}
    if "headers" in asked:
        asked["headers"] = endpoint_identity("", asked["headers"])
    return digest(asked)


def blocks_of(content: str | list[Json]) -> list[Json]:
    """A message's content or a system prompt, as a list of blocks."""
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def encode(value: object) -> bytes:
    """JSON for the wire. A lone surrogate, which the APIs reject, becomes a question mark."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def read_usage(usage: Json) -> Usage:
    """Anthropic's `usage` object, in which all but two counts may be null."""
    for_an_hour = (usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens") or 0
    return Usage(
        usage["input_tokens"],
        usage["output_tokens"],
        usage.get("cache_read_input_tokens") or 0,
        (usage.get("cache_creation_input_tokens") or for_an_hour) - for_an_hour,
        for_an_hour,
    )


@dataclass(frozen=True, slots=True)
class InputTokens:
    likely: int
    at_most: int


def count_input(request: Request) -> InputTokens:
    """An estimate, and a bound that holds in any script: no token is shorter than a byte."""
    body = encode(request)
    size = len(body)
    preambles = bool(request.get("tools")) + ("format" in request.get("output_config", ()))
    likely, at_most = preambles * LIKELY_PREAMBLE, preambles * LARGEST_PREAMBLE + LARGEST_FRAME
    if b'"source":' in body:
        for block in media_in(request["messages"]):
            size -= len(block["source"].get("data", ""))
            tokens = _media_tokens(block)
            likely, at_most = likely + tokens.likely, at_most + tokens.at_most
    return InputTokens(likely + round(size / BYTES_PER_TOKEN), at_most + size)


_pdf_tokens: dict[tuple[int, int], InputTokens] = {}
"""By the length and hash of a PDF's base64, so that it is opened once and is not kept alive."""


def _media_tokens(block: Json) -> InputTokens:
    """A PDF is billed as its text, and a picture of each page."""
    data = block["source"].get("data")
    if block["type"] != "document" or not isinstance(data, str):
        return InputTokens(LIKELY_MEDIA, LARGEST_MEDIA[block["type"]])
    if (key := (len(data), hash(data))) not in _pdf_tokens:
        try:
            pages, text_bytes = pdf_size(base64.b64decode(data))
        except ValueError:  # it will be rejected, and cost nothing
            pages, text_bytes = 1, len(data)
        at_most = min(pages * LARGEST_MEDIA["image"] + text_bytes, LARGEST_MEDIA["document"])
        likely = pages * LIKELY_MEDIA + round(text_bytes / BYTES_PER_TOKEN)
        _pdf_tokens[key] = InputTokens(min(likely, at_most), at_most)
    return _pdf_tokens[key]


def media_in(parts: list[Json]) -> Iterator[Json]:
    for part in parts:
        if part.get("type") in LARGEST_MEDIA and part["source"]["type"] not in ("text", "content"):
            yield part
        elif isinstance(part.get("content"), list):
            yield from media_in(part["content"])

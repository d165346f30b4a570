"""How many input tokens a request holds, without asking the API."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from workbench.models.calls import Json, Request, encode

BYTES_PER_TOKEN = 3.5
# The API adds instructions of its own for tools and for structured output.
LIKELY_PREAMBLE, LARGEST_PREAMBLE = 350, 1000
LARGEST_FRAME = 50
LIKELY_MEDIA = 1600
# A PDF's size says little about its pages, so only the context window bounds it.
LARGEST_MEDIA = {"image": 6000, "document": 1_000_000}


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
        for block in _media(request["messages"]):
            size -= len(block["source"].get("data", ""))
            likely += LIKELY_MEDIA
            at_most += LARGEST_MEDIA[block["type"]]
    return InputTokens(likely + round(size / BYTES_PER_TOKEN), at_most + size)


def _media(parts: list[Json]) -> Iterator[Json]:
    for part in parts:
        if part.get("type") in LARGEST_MEDIA and part["source"]["type"] not in ("text", "content"):
            yield part
        elif isinstance(part.get("content"), list):
            yield from _media(part["content"])

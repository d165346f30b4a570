"""What tokens cost: the user's own prices first, then those of genai-prices."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from numbers import Real
from typing import Any

from workbench.models.calls import Request, split_model
from workbench.models.tokens import count_input
from workbench.records.errors import InputError
from workbench.records.trial import Usage

BATCH_SHARE = 0.5
CACHE_SHARES = {"cache_read": 0.1, "cache_write_5m": 1.25, "cache_write_1h": 2.0}
LISTED_RATES = (
    "input_mtok",
    "output_mtok",
    "cache_read_mtok",
    "cache_write_mtok",
    "cache_write_1h_mtok",
)
SNAPSHOT_DATE = re.compile(r"-\d{4}-?\d{2}-?\d{2}$")

Rates = tuple[float, ...]
"""Dollars a million tokens, in the order of the fields of `Usage`."""

Tiers = list[tuple[int, Rates]]
"""The rates for prompts longer than each number of tokens, longest first."""


@dataclass(frozen=True)
class Price:
    """Dollars per million tokens. Cache rates default to 0.1, 1.25 and 2 times `input`."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write_5m: float | None = None
    cache_write_1h: float | None = None

    def __post_init__(self) -> None:
        for name, rate in vars(self).items():
            if rate is None and name in CACHE_SHARES:
                continue
            if not isinstance(rate, Real) or not math.isfinite(rate) or rate < 0:
                raise InputError(
                    f"The price of {name} is {rate!r:.80}. Give dollars per million tokens, "
                    "as a number of 0 or more."
                )


class Prices:
    """Prices for one run. Each model is looked up once."""

    def __init__(self, overrides: Mapping[str, Price | Mapping[str, float]] | None = None) -> None:
        if not isinstance(overrides, Mapping | None):
            raise InputError("prices must map models to prices: {MODEL: Price(input, output)}.")
        self._overrides = {name: _rates(name, price) for name, price in (overrides or {}).items()}
        self._tiers: dict[str, Tiers] = {}

    def knows(self, model: str) -> bool:
        return bool(self._tiers_of(model))

    def cost(self, model: str, usage: Usage, *, batch: bool = False) -> float | None:
        """Dollars, or None where the model has no known price."""
        for start, rates in self._tiers_of(model):
            if usage.prompt_tokens > start:
                millionths = (
                    usage.input_tokens * rates[0]
                    + usage.output_tokens * rates[1]
                    + usage.cache_read_tokens * rates[2]
                    + usage.cache_write_5m_tokens * rates[3]
                    + usage.cache_write_1h_tokens * rates[4]
                )
                return millionths / 1e6 * (BATCH_SHARE if batch else 1)
        return None

    def charge(self, model: str, usage: Usage) -> float:
        """What counts against the budget."""
        return self.cost(model, usage) or 0.0

    def input_tokens(self, request: Request) -> int:
        """An estimate of the request's input tokens."""
        return count_input(request).likely

    def worst_case(self, request: Request, *, batch: bool = False) -> float | None:
        """The most that the request can cost."""
        at_most = count_input(request).at_most
        return self.ceiling(request["model"], at_most, request["max_tokens"], batch=batch)

    def ceiling(self, model: str, prompt: int, output: int, *, batch: bool = False) -> float | None:
        """The most that so many tokens can cost, whether or not the prompt is written to cache."""
        costs = [
            prompt * max(rates[0], rates[3]) + output * rates[1]
            for start, rates in self._tiers_of(model)
            if prompt > start
        ]
        return max(costs) / 1e6 * (BATCH_SHARE if batch else 1) if costs else None

    def _tiers_of(self, model: str) -> Tiers:
        if model not in self._tiers:
            provider, name = split_model(model)
            names = (model, name, SNAPSHOT_DATE.sub("", model), SNAPSHOT_DATE.sub("", name))
            own = [self._overrides[name] for name in names if name in self._overrides]
            if provider == "local":
                own.append((0.0,) * len(LISTED_RATES))
            self._tiers[model] = [(-1, own[0])] if own else _listed_tiers(provider, name)
        return self._tiers[model]


def _rates(model: str, given: Price | Mapping[str, float]) -> Rates:
    try:
        price = given if isinstance(given, Price) else Price(**given)
    except TypeError:
        names = ", ".join(field.name for field in fields(Price))
        raise InputError(
            f"The price of {model!r} is {given!r:.120}. Give input and output in dollars per "
            f"million tokens; the fields are {names}."
        ) from None
    cached = (
        price.input * share if getattr(price, name) is None else getattr(price, name)
        for name, share in CACHE_SHARES.items()
    )
    return (price.input, price.output, *cached)


def _listed_tiers(provider: str, name: str) -> Tiers:
    from genai_prices.data_snapshot import get_snapshot

    try:
        _, model = get_snapshot().find_provider_model(name, None, provider, None)
    except LookupError:
        return []
    price = model.get_prices(datetime.now(UTC))
    listed = [vars(price).get(key) for key in LISTED_RATES]
    if None in listed[:2]:
        return []
    listed = [listed[0] if rate is None else rate for rate in listed]
    starts = {-1, *(tier.start for rate in listed for tier in getattr(rate, "tiers", ()))}
    return [
        (start, tuple(_rate_above(rate, start) for rate in listed))
        for start in sorted(starts, reverse=True)
    ]


def _rate_above(rate: Any, start: int) -> float:
    passed = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= start]
    return float(passed[-1] if passed else getattr(rate, "base", rate))

"""What tokens cost: the user's own prices first, then those of genai-prices."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from numbers import Real
from typing import Any

from workbench.models.calls import SNAPSHOT_DATE, Request, count_input
from workbench.models.providers import plain_name, provider_of
from workbench.records.errors import InputError
from workbench.records.trial import Usage

BATCH_SHARE = 0.5
LARGEST_WINDOW = 1_000_000
"""Stands for the context window of a model that genai-prices does not list."""
CACHE_SHARES = {"cache_read": 0.1, "cache_write_5m": 1.25, "cache_write_1h": 2.0}
LISTED_RATES = (
    "input_mtok",
    "output_mtok",
    "cache_read_mtok",
    "cache_write_mtok",
    "cache_write_1h_mtok",
)

Rates = tuple[float, ...]
"""Dollars a million tokens, in the order of the fields of `Usage`."""

Tiers = list[tuple[int, Rates]]
"""The rates for prompts longer than each number of tokens, longest first."""


@dataclass(frozen=True)
class Price:
    """What a model costs, in dollars per million tokens, for the option `prices`.

    Args:
        input: The price of input tokens that are not cached.
        output: The price of output tokens, thinking included.
        cache_read: The price of reading from the cache. By default, 0.1 times `input`.
        cache_write_5m: The price of caching for five minutes. By default, 1.25 times `input`.
        cache_write_1h: The price of caching for an hour. By default, twice `input`.
    """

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


STAND_IN = Price(input=10, output=50)
"""What the budget counts for a model with no known price: that of the dearest usual models."""


class Prices:
    """Prices for one run. Each model is looked up once."""

    def __init__(self, overrides: Mapping[str, Price | Mapping[str, float]] | None = None) -> None:
        if not isinstance(overrides, Mapping | None):
            raise InputError("prices must map models to prices: {MODEL: Price(input, output)}.")
        self._overrides = {name: _rates(name, price) for name, price in (overrides or {}).items()}
        self._tiers: dict[str, Tiers] = {}
        self._stand_in: Tiers = [(-1, _rates("", STAND_IN))]

    def knows(self, model: str) -> bool:
        return bool(self._tiers_of(model))

    def cost(self, model: str, usage: Usage, *, batch: bool = False) -> float | None:
        """Dollars, or None where the model has no known price."""
        return self.charge(model, usage, batch=batch) if self._tiers_of(model) else None

    def charge(self, model: str, usage: Usage, *, batch: bool = False) -> float:
        """What counts against the budget: the cost, at `STAND_IN` where the price is not known."""
        tiers = self._tiers_of(model) or self._stand_in
        rates = next((rates for start, rates in tiers if usage.prompt_tokens > start), tiers[-1][1])
        millionths = (
            usage.input_tokens * rates[0]
            + usage.output_tokens * rates[1]
            + usage.cache_read_tokens * rates[2]
            + usage.cache_write_5m_tokens * rates[3]
            + usage.cache_write_1h_tokens * rates[4]
        )
        return millionths / 1e6 * (BATCH_SHARE if batch else 1)

    def input_tokens(self, request: Request) -> int:
        """An estimate of the request's input tokens."""
        return count_input(request).likely

    def ceiling(self, model: str, prompt: int, output: int, *, batch: bool = False) -> float:
        """The largest charge for so many tokens, whether or not the prompt is written to cache."""
        millionths = max(
            prompt * max(rates[0], rates[3]) + output * rates[1]
            for start, rates in self._tiers_of(model) or self._stand_in
            if prompt > start
        )
        return millionths / 1e6 * (BATCH_SHARE if batch else 1)

    def context_window(self, model: str) -> int:
        """The most tokens that the model can read at once."""
        windows = (listed.context_window for listed in _listings(model))
        return next(filter(None, windows), LARGEST_WINDOW)

    def _tiers_of(self, model: str) -> Tiers:
        if model not in self._tiers:
            self._tiers[model] = self._look_up(model) if model else []
        return self._tiers[model]

    def _look_up(self, model: str) -> Tiers:
        provider = provider_of(model)
        name, plain = provider.name_of(model), plain_name(model)
        names = (model, name, plain)
        for key in (*names, *(SNAPSHOT_DATE.sub("", dated) for dated in names)):
            if key in self._overrides:
                return [(-1, self._overrides[key])]
        if provider.is_local:
            return [(-1, (0.0,) * len(LISTED_RATES))]
        return next(filter(None, map(_listed_tiers, _listings(model))), [])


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


def _listings(model: str) -> Iterator[Any]:
    """Its entries in genai-prices, the most fitting first."""
    from genai_prices.data_snapshot import get_snapshot

    provider, plain = provider_of(model), plain_name(model)
    # An ARN ends in the model's id, and a gateway may pass Bedrock's ids on. With no list named,
    # genai-prices tells the model's maker from its name.
    own = provider.name_of(model).rpartition("/")[2], provider.price_list
    for name, price_list in (own, (plain, None), (plain, "aws")):
        with suppress(LookupError):
            yield get_snapshot().find_provider_model(name, None, price_list, None)[1]


def _listed_tiers(model: Any) -> Tiers:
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

"""A hard cap on spending: a call's worst case is set aside before the call is sent."""

import asyncio
import math
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from numbers import Real

from workbench.models.prices import STAND_IN
from workbench.records.errors import BudgetReached, InputError

DEFAULT_CAP_USD = 25.0
ROUNDING_USD = 1e-12


@dataclass(slots=True)
class Hold:
    """Money set aside for one call. Unless it is settled, all of it counts against the cap."""

    held_usd: float
    unsure_usd: float
    spent_usd: float = 0.0
    counted_usd: float = 0.0
    """The part of it that counts against the cap already."""

    def settle(self, actual_usd: float, *, unsure_usd: float = 0.0) -> None:
        """State what the call cost, and what more it may have cost."""
        self.spent_usd, self.unsure_usd = actual_usd, unsure_usd


class Budget:
    """One run's cap. With no cap given, the default one applies."""

    def __init__(self, cap_usd: float | None = None) -> None:
        cap: object = DEFAULT_CAP_USD if cap_usd is None else cap_usd
        if isinstance(cap, bool) or not isinstance(cap, Real) or math.isnan(cap) or cap < 0:
            raise InputError(f"budget_usd is {cap!r:.80}. Give a number of dollars, 0 or more.")
        self.cap_usd = float(cap)
        self.is_user_set = cap_usd is not None
        self.spent_usd = 0.0
        """What has counted against the cap. It is no cost to show if `unpriced_models` has any."""
        self.unpriced_models: set[str] = set()
        """Those that count at the stand-in price. Add one before reserving for it."""
        self.unsure_usd = 0.0
        """The worst case of calls that were sent and never answered."""
        self.calls_ended = 0
        self._held_usd = 0.0
        self._holds = 0
        self._queue: deque[tuple[float, asyncio.Future[bool]]] = deque()
        self._under_way: list[float] = []
        self._one_at_a_time, self._made_room = asyncio.Lock(), asyncio.Event()

    @property
    def stand_in_note(self) -> str:
        """For the user: what counted at the stand-in price, and the remedy. Empty if nothing."""
        if not self.unpriced_models:
            return ""
        models = sorted(self.unpriced_models)
        names = ", ".join(model or "an unnamed model" for model in models)
        return (
            f"No price is known for {names}, so the budget counted a stand-in of "
            f"${STAND_IN.input:g} a million input tokens and ${STAND_IN.output:g} a million output "
            f"tokens. Give prices={{{models[-1] or 'MODEL'!r}: wb.Price(input=..., output=...)}}, "
            "with 0 for a free server."
        )

    @asynccontextmanager
    async def expecting(self, cost_usd: Callable[[], float]) -> AsyncIterator[None]:
        """Hold back work of several calls until there is likely to be money to finish it."""
        async with self._one_at_a_time:
            while self._under_way and self._is_short(sum(self._under_way) + cost_usd()):
                self._made_room.clear()
                await self._made_room.wait()
            self._under_way.append(expected := cost_usd())
        try:
            yield
        finally:
            self._under_way.remove(expected)
            self._made_room.set()

    def _is_short(self, usd: float) -> bool:
        return usd > max(0.0, self.cap_usd - self.spent_usd - self.unsure_usd)

    @asynccontextmanager
    async def reserve(
        self, worst_case_usd: float, *, ahead: bool = False, setting: str = "max_tokens"
    ) -> AsyncIterator[Hold]:
        """Wait until the worst case fits, or raise `BudgetReached` once it never can.

        Work that finishes something already paid for goes `ahead` of the queue. `setting` is the
        one that the user is told to lower.
        """
        if worst_case_usd:
            await self._wait_for_room(worst_case_usd, ahead, setting)
        hold = Hold(worst_case_usd, worst_case_usd)
        try:
            yield hold
        finally:
            self.spent_usd += max(hold.spent_usd - hold.counted_usd, 0.0)
            self.unsure_usd += hold.unsure_usd
            self.calls_ended += 1
            self.let_go(hold)

    def let_go(self, hold: Hold) -> None:
        """Free what is set aside. What the hold is later settled at still counts."""
        held, hold.held_usd, hold.unsure_usd = hold.held_usd, 0.0, 0.0
        self._release(held)

    @asynccontextmanager
    async def lending(self, hold: Hold, spent_usd: float) -> AsyncIterator[None]:
        """Free what a hold has not spent, while its work waits for calls that need the room."""
        rest = max(hold.held_usd - max(spent_usd - hold.counted_usd, 0.0), 0.0)
        self.spent_usd += spent_usd - hold.counted_usd
        hold.counted_usd = spent_usd
        self.let_go(hold)
        yield
        if rest:
            await self._wait_for_room(rest, ahead=True)
            hold.held_usd = hold.unsure_usd = rest

    async def _wait_for_room(self, amount: float, ahead: bool, setting: str = "max_tokens") -> None:
        fits: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        (self._queue.appendleft if ahead else self._queue.append)((amount, fits))
        self._admit()
        try:
            await fits
        except asyncio.CancelledError:
            self._release(amount if not fits.cancelled() and fits.result() else 0.0)
            raise
        if not fits.result():
            unsure = f" (and up to ${self.unsure_usd:.4f} on unanswered calls)"
            message = (
                f"The budget of ${self.cap_usd:g} is reached: ${self.spent_usd:.4f} is spent"
                f"{unsure if self.unsure_usd else ''}, and the next call could cost "
                f"${amount:.4f}. Raise budget_usd, or lower {setting}."
            )
            raise BudgetReached(f"{message} {self.stand_in_note}".strip())

    def _release(self, amount: float) -> None:
        self._holds -= bool(amount)
        self._held_usd = self._held_usd - amount if self._holds else 0.0
        self._admit()

    def _admit(self) -> None:
        left = self.cap_usd - self.spent_usd - self.unsure_usd + ROUNDING_USD
        while self._queue:
            amount, fits = self._queue[0]
            if fits.cancelled():
                pass
            elif amount > left:
                fits.set_result(False)
            elif amount + self._held_usd <= left:
                self._held_usd += amount
                self._holds += 1
                fits.set_result(True)
            else:
                return
            self._queue.popleft()

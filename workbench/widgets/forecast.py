"""What a button would cost, worked out in the background so that typing never waits for it."""

from __future__ import annotations

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from workbench.experiments.estimate import Estimate, estimate_design
from workbench.experiments.study import Design
from workbench.views.panels import Price
from workbench.views.wording import count, money
from workbench.widgets.panel import problem_of

TYPING_PAUSE_S = 0.25
_worker = ThreadPoolExecutor(1, "workbench-forecast")


class Forecast:
    def __init__(self, redraw: Callable[[], None]) -> None:
        self._redraw = redraw
        self._wanted: object = None
        self._asking = object()
        self._known: tuple[object, Price] = (None, Price("…"))

    def of(self, key: object, work: Callable[[], Design | Estimate]) -> Price:
        """The price of the work that `key` stands for; until that is known, the last one."""
        if key != self._wanted:
            self._wanted, self._asking = key, object()
            _worker.submit(self._work_out, self._asking, work, time.monotonic() + TYPING_PAUSE_S)
        answered, price = self._known
        return price._replace(is_stale=answered is not self._asking)

    def forget(self) -> None:
        """The work reads live state, so an answer on its way may be about something else."""
        self._wanted, self._asking = None, object()

    def _work_out(self, asking: object, work: Callable[[], Design | Estimate], due: float) -> None:
        time.sleep(max(0, due - time.monotonic()))
        if asking is self._asking:
            try:
                planned = work()
                price = _price(estimate_design(planned) if isinstance(planned, Design) else planned)
            except Exception as error:
                price = Price("", problem=problem_of(error))
            if asking is self._asking:
                self._known = asking, price
                self._redraw()


def _price(estimate: Estimate) -> Price:
    cost = "cost unknown" if estimate.total_usd is None else money(estimate.total_usd)
    return Price(f"{count(estimate.calls + estimate.judge_calls, 'call')}, {cost}", repr(estimate))

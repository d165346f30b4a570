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
        self._known: tuple[object, Price] = (None, Price("…"))

    def of(self, key: object, work: Callable[[], Design | Estimate]) -> Price:
        """The price of the work that `key` stands for; until that is known, the last one."""
        if key != self._wanted:
            self._wanted = key
            _worker.submit(self._work_out, key, work, time.monotonic() + TYPING_PAUSE_S)
        known, price = self._known
        return price._replace(is_stale=known != key)

    def _work_out(self, key: object, work: Callable[[], Design | Estimate], due: float) -> None:
        time.sleep(max(0, due - time.monotonic()))
        if key == self._wanted:
            try:
                planned = work()
                estimate = estimate_design(planned) if isinstance(planned, Design) else planned
                self._known = key, _price(estimate)
            except Exception as error:
                self._known = key, Price("", problem=problem_of(error))
            self._redraw()


def _price(estimate: Estimate) -> Price:
    cost = "cost unknown" if estimate.total_usd is None else money(estimate.total_usd)
    return Price(f"{count(estimate.calls + estimate.judge_calls, 'call')}, {cost}", repr(estimate))

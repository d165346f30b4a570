"""A progress bar for notebooks, terminals and logs. A quick run shows nothing."""

from __future__ import annotations

import sys
import time
from html import escape
from typing import Any, Protocol, Self

from workbench.records.progress import Progress
from workbench.views.wording import count, money, one_line

QUIET_START_S = 0.5
LOG_EVERY_S = 15.0


class ProgressBar:
    """Call `update` and `say` from the thread that entered the `with` block."""

    def __init__(self) -> None:
        self._notices: list[str] = []
        self._screen: _Screen | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._screen:
            self._screen.close()
            self._screen = None

    def say(self, text: str) -> None:
        """A one-line notice. It appears with the bar, so that a quick run stays silent."""
        self._notices.append(one_line(text))

    def update(self, progress: Progress) -> None:
        if self._screen is None:
            if progress.elapsed_s < QUIET_START_S:
                return
            self._screen = _open_screen()
        while self._notices:
            self._screen.say(self._notices.pop(0))
        self._screen.show(progress)


class _Screen(Protocol):
    def say(self, text: str) -> None: ...
    def show(self, progress: Progress) -> None: ...
    def close(self) -> None: ...


def _open_screen() -> _Screen:
    ipython = sys.modules.get("IPython")
    if ipython and hasattr(ipython.get_ipython(), "kernel"):
        return _Notebook()
    return _Terminal() if sys.stderr.isatty() else _Log()


def _title(progress: Progress) -> str:
    return one_line(": ".join(filter(None, [progress.name, progress.phase])), 120)


def _status(progress: Progress) -> str:
    parts = [f"{progress.done:,}/{count(progress.total, 'trial')}"] if progress.total else []
    if progress.errors:
        parts.append(count(progress.errors, "error"))
    if progress.spent_usd:
        parts.append(f"{money(progress.spent_usd)} spent")
    if progress.remaining_s is not None:
        minutes, seconds = divmod(round(progress.remaining_s), 60)
        parts.append(f"{minutes}:{seconds:02} left")
    return ", ".join(parts)


class _Notebook:
    def __init__(self) -> None:
        self._display: Any = sys.modules["IPython"].display.display
        self._handle = self._display({}, raw=True, display_id=True)
        self._notices = ""

    def say(self, text: str) -> None:
        self._notices += f"<div>{escape(text)}</div>"

    def show(self, progress: Progress) -> None:
        page = (
            '<div class="mathjax_ignore tex2jax_ignore" style="font-variant-numeric:tabular-nums">'
            f'{self._notices}<progress value="{progress.done}" max="{progress.total or 1}" '
            'style="width:14em;margin-right:1em;accent-color:var(--jp-brand-color1,#2f6fde)">'
            f"</progress><b>{escape(_title(progress))}</b>&emsp;{_status(progress)}</div>"
        )
        self._handle.update({"text/html": page, "text/plain": _status(progress)}, raw=True)

    def close(self) -> None:
        self._handle.update({"text/plain": ""}, raw=True)


class _Terminal:
    def __init__(self) -> None:
        from rich import progress
        from rich.console import Console

        self._bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False, style="bold"),
            progress.BarColumn(24),
            progress.TextColumn("{task.fields[status]}", markup=False),
            console=Console(stderr=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=sys.stdout.isatty(),  # piped output must not move to stderr
        )
        self._task = self._bar.add_task("", status="")
        self._bar.start()

    def say(self, text: str) -> None:
        self._bar.console.out(text, highlight=False)

    def show(self, progress: Progress) -> None:
        self._bar.update(
            self._task,
            description=one_line(progress.phase or progress.name, 40),
            completed=progress.done,
            total=progress.total or None,
            status=_status(progress),
            refresh=True,
        )

    def close(self) -> None:
        self._bar.stop()


class _Log:
    def __init__(self) -> None:
        self._due = time.monotonic()

    def say(self, text: str) -> None:
        print(text, file=sys.stderr, flush=True)

    def show(self, progress: Progress) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + LOG_EVERY_S
            self.say(f"{_title(progress)}, {_status(progress)}".rstrip(", "))

    def close(self) -> None:
        """Lines already written are the log."""

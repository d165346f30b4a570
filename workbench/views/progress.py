"""A progress bar for notebooks, terminals and logs. A quick run shows nothing."""

from __future__ import annotations

import sys
import time
from html import escape
from typing import TYPE_CHECKING, Any, Protocol, Self

from workbench.records.run import Progress
from workbench.views.wording import count, money, one_line

if TYPE_CHECKING:
    from rich.progress import Progress as RichProgress

QUIET_START_S = 0.5
LOG_EVERY_S = 15.0


class ProgressBar:
    """Call `update` and `say` from the thread that entered the `with` block."""

    def __init__(self) -> None:
        self._began = time.monotonic()
        self._screen: _Screen | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._screen:
            self._screen.close()
            self._screen = None

    def say(self, text: str) -> None:
        """A one-line notice, shown at once."""
        self._open().say(one_line(text))

    def update(self, progress: Progress) -> None:
        if max(progress.elapsed_s, time.monotonic() - self._began) >= QUIET_START_S:
            self._open().show(progress)

    def _open(self) -> _Screen:
        self._screen = self._screen or _open_screen()
        return self._screen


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


def status(progress: Progress) -> str:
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
        self._draw("", text)

    def show(self, progress: Progress) -> None:
        bar = (
            f'<progress value="{progress.done}" max="{progress.total or 1}" '
            'style="width:14em;margin-right:1em;accent-color:var(--jp-brand-color1,#2f6fde)">'
            f"</progress><b>{escape(_title(progress))}</b>&emsp;{status(progress)}"
        )
        self._draw(bar, status(progress))

    def _draw(self, bar: str, text: str) -> None:
        page = f'<div class="mathjax_ignore tex2jax_ignore">{self._notices}{bar}</div>'
        self._handle.update({"text/html": page, "text/plain": text}, raw=True)

    def close(self) -> None:
        self._handle.update({"text/plain": ""}, raw=True)  # nbconvert warns of an empty bundle


class _Terminal:
    def __init__(self) -> None:
        self._bar: RichProgress | None = None

    def say(self, text: str) -> None:
        print(text, file=sys.stderr, flush=True)  # a running bar moves this above itself

    def show(self, progress: Progress) -> None:
        self._bar = self._bar or _start_bar()
        self._bar.update(
            self._bar.task_ids[0],
            description=one_line(progress.phase or progress.name, 120),
            completed=progress.done,
            total=progress.total or None,
            status=status(progress),
            refresh=True,
        )

    def close(self) -> None:
        if self._bar:
            self._bar.stop()


def _start_bar() -> RichProgress:
    from rich import progress
    from rich.console import Console
    from rich.table import Column

    bar = progress.Progress(
        # It may wrap, since it says why a run is waiting.
        progress.TextColumn("{task.description}", "bold", markup=False, table_column=Column()),
        progress.BarColumn(24),
        progress.TextColumn("{task.fields[status]}", markup=False),
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=sys.stdout.isatty(),  # piped output must not move to stderr
    )
    bar.add_task("", total=None, status="")
    bar.start()
    return bar


class _Log:
    def __init__(self) -> None:
        self._due = time.monotonic()
        self._phase = ""

    def say(self, text: str) -> None:
        print(text, file=sys.stderr, flush=True)

    def show(self, progress: Progress) -> None:
        begins_to_wait = progress.phase != self._phase and progress.phase.startswith("waiting")
        if time.monotonic() >= self._due or begins_to_wait:
            self._phase = progress.phase
            self._due = time.monotonic() + LOG_EVERY_S
            self.say(f"{_title(progress)}, {status(progress)}".rstrip(", "))

    def close(self) -> None:
        """Lines already written are the log."""

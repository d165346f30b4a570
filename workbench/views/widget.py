"""What the widgets share: one picture drawn by the kernel, actions, errors and a static view."""

import json
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from typing import Any

import anywidget
import IPython.display
import traitlets
from IPython.core.getipython import get_ipython
from markupsafe import Markup

from workbench.records.errors import WorkbenchError
from workbench.records.hashing import digest
from workbench.records.secrets import Redactor
from workbench.user_code import describe_error
from workbench.views.progress import status
from workbench.views.shown import scoped
from workbench.views.templating import ENVIRONMENT, asset, macros
from workbench.views.wording import Tone

REDRAW_EVERY_S = 0.25
PANEL_CSS = asset("styles.css") + asset("panels.css")
WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"

ENVIRONMENT.globals.update(status=status)


class Panel(anywidget.AnyWidget):
    """A subclass draws itself in `_draw`, and answers the action `name` in `_on_name`."""

    _esm = asset("panel.js")
    _css = PANEL_CSS
    picture = traitlets.Dict({"html": "", "receipt": ""}).tag(sync=True)

    def __init__(self) -> None:
        self._is_headless = _is_headless()
        self._lock = threading.RLock()
        self._redact = Redactor()
        self._fields: dict[str, str] = {}
        self._receipt = self._doing = self._body = ""
        self._notice: tuple[str, Tone] | None = None
        self._subject: object = None
        """What it is about. Text that no kernel heard goes to the next widget on the same."""
        self._token = secrets.token_hex(6)
        self._snapshots: list[Any] = []
        self.error: Exception | None = None
        """What the last action, or its work in the background, raised."""
        super().__init__()
        self.on_msg(self._receive)

    def act(self, action: str, value: str = "", fields: Mapping[str, str] | None = None) -> None:
        """Do what typing into `fields` and then a click does. An error is shown, and raised.

        Args:
            action: The button's name, such as `run`; or `type`, for no click.
            value: What the button is about, such as a case's id.
            fields: Text by the name of the field that it is typed into.
        """
        with self._changing():
            self.error = None
            if fields:
                self._typed(fields)
            if action != "type":
                self._notice = None
                getattr(self, f"_on_{action}")(value)

    def refresh(self) -> None:
        """Draw it again."""
        with self._changing():
            pass

    def _draw(self) -> Markup:
        raise NotImplementedError

    def _static(self) -> str:
        """What is seen where there is no kernel to talk to."""
        raise NotImplementedError

    def _typed(self, fields: Mapping[str, str]) -> None:
        self._fields |= fields

    def _recover(self, fields: Mapping[str, str]) -> None:
        self._typed(fields)

    def _on_recover(self, fields: str) -> None:
        self._recover(json.loads(fields))
        self._tell("What you typed while the kernel was away is back.", "plain")

    def _tell(self, text: str, tone: Tone = "good") -> None:
        self._notice = text, tone

    def _on_dismiss(self, _: str) -> None:
        """Every action clears the error and the notice."""

    def _receive(self, _: object, message: dict[str, Any], __: object) -> None:
        with self._lock, suppress(Exception):  # it is shown in the widget
            self._receipt = message.get("receipt", self._receipt)
            self.act(message["action"], message["value"], message["fields"])

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """Clicks and background work take turns, and each ends in a new picture."""
        with self._lock:
            try:
                try:
                    yield
                finally:
                    self._body = "" if self._is_headless else self._draw()
            except Exception as error:
                self.error = error
                raise
            finally:
                html = macros("panels").frame(
                    self._body, problem_of(self.error), self._notice, self._doing
                )
                self.picture = {
                    "html": self._redact(scoped(html)),
                    "receipt": self._receipt,
                    "subject": digest([type(self).__name__, str(self._subject)]),
                    "still": self._token,
                }

    @contextmanager
    def _announcing(self, doing: str) -> Iterator[None]:
        """Answer a click before work that takes a moment, and that later clicks must follow."""
        earlier, self._doing = self._doing, doing
        try:
            self.refresh()
            yield
        finally:
            if self._doing == doing:
                self._doing = earlier

    def _watch(
        self, future: Future[Any], end: Callable[[], None], tick: Callable[[], None] | None = None
    ) -> None:
        """Follow a job from a thread, so that the kernel is free. `tick` takes its own turn."""

        def follow() -> None:
            pause = REDRAW_EVERY_S
            while not wait([future], pause).done:
                began = time.monotonic()
                with suppress(Exception):
                    (tick or self.refresh)()
                pause = max(REDRAW_EVERY_S, 4 * (time.monotonic() - began))
            with suppress(Exception), self._changing():
                end()
                if not future.cancelled():
                    future.result()

        threading.Thread(target=follow, name="workbench-widget", daemon=True).start()

    def open(self) -> None:
        """Exported, a notebook that holds widget state loads scripts from the internet."""
        if not self._is_headless:
            super().open()

    def _ipython_display_(self) -> None:
        """The widget, and under it a static view, which the widget hides while it is there."""
        display: Any = IPython.display.display
        if not self._is_headless:
            self.refresh()
            view = {"version_major": 2, "version_minor": 0, "model_id": self.model_id}
            display({WIDGET_VIEW: view, "text/plain": ""}, raw=True)
        self._snapshots.append(display(self._static_bundle(), raw=True, display_id=True))

    def _update_snapshots(self) -> None:
        for handle in self._snapshots:
            handle.update(self._static_bundle(), raw=True)

    def _repr_html_(self) -> str:
        return self._redact(self._static())

    def _static_bundle(self) -> dict[str, Any]:
        html = macros("panels").still(Markup(self._repr_html_()), self._token)
        return {"text/html": str(html), "text/plain": repr(self)}


def with_panel_styles(html: str) -> str:
    """For a static view, which the widget's own style sheet does not reach."""
    return f"<style>{PANEL_CSS}</style>{scoped(html)}"


def problem_of(error: Exception | None) -> str:
    if error is None:
        return ""
    return str(error) if isinstance(error, WorkbenchError) else describe_error(error)


def _is_headless() -> bool:
    """papermill and nbconvert tell the kernel that nobody is there to answer `input()`."""
    kernel = getattr(get_ipython(), "kernel", None)
    return kernel is not None and kernel.get_parent().get("content", {}).get("allow_stdin") is False

"""An IPython extension that tells `workbench report` which results its notebook made.

It writes after every cell, so that what was found outlives the kernel. A cell's exception is told
here too, since IPython leaves no error output for one that an exception group led to.
"""

import json
import os
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from workbench.records.errors import WorkbenchError
from workbench.records.hashing import as_text
from workbench.records.secrets import keys_in
from workbench.studies.results import assertion_listeners
from workbench.views.card import warnings
from workbench.views.headline import headline

FILE_VARIABLE = "WORKBENCH_REPORT_FINDINGS"
KINDS = {
    "workbench.studies.results": "Result",
    "workbench.monitoring.history": "History",
}
MOST_CAUSES = 3


def load_ipython_extension(shell: Any) -> None:
    watcher = _Watcher(shell.user_ns, Path(os.environ.pop(FILE_VARIABLE)))
    shell.events.register("post_run_cell", watcher.after_cell)
    assertion_listeners.append(watcher.asserted)


def _described(error: BaseException) -> dict[str, Any]:
    """`is_message`: it is one of the workbench's own errors, whose text says all."""
    is_message = isinstance(error, WorkbenchError)
    causes = [] if is_message else list(islice(_causes(error), MOST_CAUSES))
    return {
        "name": type(error).__name__,
        "text": "\n".join([_text_of(error), *(f"Caused by {_named(cause)}" for cause in causes)]),
        "is_message": is_message,
    }


def _causes(error: BaseException) -> Iterator[BaseException]:
    """The members of a group, or what an exception was raised from; and so on down."""
    inner = error.exceptions if isinstance(error, BaseExceptionGroup) else [error.__cause__]
    for cause in inner:
        if cause is not None:
            yield cause
            yield from _causes(cause)


def _named(error: BaseException) -> str:
    return f"{type(error).__name__}: {_text_of(error)}".removesuffix(": ")


def _text_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:  # the user's own __str__
        return ""


class _Watcher:
    def __init__(self, namespace: dict[str, Any], path: Path) -> None:
        self._namespace, self._path = namespace, path
        self._inherited_keys = set(keys_in(os.environ))
        self._seen: dict[int, tuple[object, dict[str, Any]]] = {}
        self._asserted: list[object] = []  # held, so that their ids are not reused
        self._gates: dict[int, tuple[str, list[str]]] = {}

    def asserted(self, result: Any) -> None:
        self._note(result)
        self._asserted.append(result)
        causes = [] if result.gate == "pass" else warnings(result.findings)
        self._gates[id(result)] = result.gate, [*causes, *result.findings.gate_reasons]

    def after_cell(self, cell: Any) -> None:
        # A notebook that has no use for the workbench does not load it.
        kinds = tuple(
            getattr(sys.modules[m], name) for m, name in KINDS.items() if m in sys.modules
        )
        error = cell.error_before_exec if cell.error_in_exec is None else cell.error_in_exec
        for value in list(self._namespace.values()):
            if issubclass(type(value), kinds):
                self._note(value)
        if type(error).__name__ == "GateError":  # a notebook may raise its own
            self._gates[id(error)] = error.gate, [] if self._asserted else [str(error)]
        gates = [gate for gate, _ in self._gates.values()]
        found = {
            "gate": next(filter(gates.__contains__, ("fail", "undecided", "pass")), None),
            "reasons": [reason for _, reasons in self._gates.values() for reason in reasons],
            "error": None if error is None else _described(error),
            "found": [described for _, described in self._seen.values()],
            "loaded_keys": sorted(set(keys_in(os.environ)) - self._inherited_keys),
        }
        draft = self._path.with_suffix(".draft")
        draft.write_text(json.dumps(found), encoding="utf-8")
        draft.replace(self._path)

    def _note(self, value: Any) -> None:
        """A result gets new findings when it is added to, and is then described again."""
        is_result = hasattr(value, "findings")
        content = value.findings if is_result else value
        if self._seen.get(id(value), (None,))[0] is not content:
            cases = value.record.cases.values() if is_result else ()
            self._seen[id(value)] = (
                content,
                {
                    "result": value.to_dict() if is_result else None,
                    "alerts": [] if is_result else value.to_dict()["alerts"],
                    "store": value.record.store if is_result else None,
                    "cases": as_text([case.to_dict() for case in cases]),
                    "headline": str(headline(value.findings)) if is_result else "",
                    "markdown": value.to_markdown(),
                },
            )

"""An IPython extension that tells `workbench report` which results its notebook made.

It writes after every cell, so that what was found outlives the kernel.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

from workbench.records.hashing import as_text
from workbench.records.secrets import keys_in
from workbench.studies.results import assertion_listeners

FILE_VARIABLE = "WORKBENCH_REPORT_FINDINGS"
KINDS = {
    "workbench.studies.results": "Result",
    "workbench.monitoring.history": "History",
}


def load_ipython_extension(shell: Any) -> None:
    watcher = _Watcher(shell.user_ns, Path(os.environ.pop(FILE_VARIABLE)))
    shell.events.register("post_run_cell", watcher.after_cell)
    assertion_listeners.append(watcher.asserted)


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
        self._gates[id(result)] = result.gate, list(result.findings.gate_reasons)

    def after_cell(self, cell: Any) -> None:
        # A notebook that has no use for the workbench does not load it.
        kinds = tuple(
            getattr(sys.modules[m], name) for m, name in KINDS.items() if m in sys.modules
        )
        error = cell.error_in_exec
        for value in list(self._namespace.values()):
            if issubclass(type(value), kinds):
                self._note(value)
        if type(error).__name__ == "GateError":  # a notebook may raise its own
            self._gates[id(error)] = error.gate, [] if self._asserted else [str(error)]
        gates = [gate for gate, _ in self._gates.values()]
        found = {
            "gate": next(filter(gates.__contains__, ("fail", "undecided", "pass")), None),
            "reasons": [reason for _, reasons in self._gates.values() for reason in reasons],
            "is_message": "WorkbenchError" in [kind.__name__ for kind in type(error).__mro__],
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
                    "markdown": value.to_markdown(),
                },
            )

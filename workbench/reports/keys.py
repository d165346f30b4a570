"""A notebook and its parameters without their keys."""

from collections.abc import Mapping
from typing import Any

import nbformat
from nbformat import NotebookNode
from papermill.translators import PythonTranslator

from workbench.records.secrets import MASK, Redactor, keys_in

KEYS_FILE = ".config/workbench/env"
WIDGET_STATE = "application/vnd.jupyter.widget-state+json"


def masked(values: Mapping[str, Any], redact: Redactor) -> dict[str, Any]:
    """Parameters that are fit to show. A key too short to look for elsewhere is masked here."""
    shown = redact(dict(values))
    return {
        name: MASK if shown[name] == value and any(keys_in(value, name)) else shown[name]
        for name, value in values.items()
    }


def without_keys(
    notebook: NotebookNode, shown: Mapping[str, Any], redact: Redactor
) -> NotebookNode:
    """`shown` holds the masked parameters."""
    notebook.metadata.papermill["parameters"] = dict(shown)
    for cell in notebook.cells:
        if "injected-parameters" in cell.metadata.get("tags", ()):
            cell.source = PythonTranslator.codify(shown)
    widgets = notebook.metadata.get("widgets", {}).get(WIDGET_STATE, {}).get("state", {})
    for widget in widgets.values():
        if widget.get("model_name") == "PasswordModel":
            widget["state"]["value"] = MASK
    clean: NotebookNode = nbformat.from_dict(redact(notebook))
    return clean

"""The keys that a notebook is given, and the notebook without them."""

import html
import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote, quote_plus, urlsplit

import nbformat
from nbformat import NotebookNode
from papermill.translators import PythonTranslator

from workbench.records.secrets import MASK, SECRET_NAME, Redactor, endpoint_secrets

ALSO_SECRET = re.compile(
    r"(?:^|_)(?:auth|authorization|credentials?|cookie|webhook(?:_url)?)$", re.I
)
# `sort_key = "created_at"` is no secret.
ORDINARY_KEY = re.compile(r"(?!.*(?:api|access|secret|private)).*key=[a-z_ .-]{0,24}", re.I)
KEYS_FILE = ".config/workbench/env"
WIDGET_STATE = "application/vnd.jupyter.widget-state+json"


def keys_in(values: Mapping[str, Any]) -> list[str]:
    """The values that are named like keys, at any depth, and the credentials in URLs."""
    return list(filter(None, _keys("", values)))


def _keys(name: str, value: Any) -> Iterator[str]:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", name)
    if isinstance(value, Mapping):
        for inner, item in value.items():
            yield from _keys(str(inner), item)
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from _keys(name.removesuffix("s"), item)
    elif isinstance(value, str):
        is_named = SECRET_NAME.search(name) or ALSO_SECRET.search(name)
        if is_named and not ORDINARY_KEY.fullmatch(f"{name}={value}"):
            yield from (value, value.rpartition(" ")[2])
        if re.match(r"[\w+]+://\S+$", value):
            with suppress(ValueError):
                yield urlsplit(value).password or ""
                yield from (part for part in endpoint_secrets(value, {}) if len(part) >= 16)
        if Redactor()(value) != value:
            yield from re.findall(r"sk-[\w-]+", value)


def redactor_for(*given: Mapping[str, Any]) -> Redactor:
    """Masks the keys in the environment and in `given`, also where an output has escaped them."""
    named = [value for name, value in os.environ.items() if SECRET_NAME.search(name)]
    keys = [*named, *(key for values in (os.environ, *given) for key in keys_in(values))]
    spellings = (str, html.escape, quote, quote_plus, _in_html_text, _in_json, _in_python)
    return Redactor(spell(key) for key in keys if key.isprintable() for spell in spellings)


def _in_html_text(key: str) -> str:
    return html.escape(key, quote=False)


def _in_json(key: str) -> str:
    return json.dumps(key)[1:-1]


def _in_python(key: str) -> str:
    return repr(key)[1:-1]


def masked(values: Mapping[str, Any], redact: Redactor) -> dict[str, Any]:
    """Parameters that are fit to show. A key too short to look for elsewhere is masked here."""
    shown = redact(dict(values))
    return {
        name: MASK if shown[name] == value and keys_in({name: value}) else shown[name]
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

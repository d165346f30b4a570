"""What a report is of, a notebook or an experiment file, and the parameters that it is given."""

import ast
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import nbformat
from nbformat import NotebookNode

from workbench.formats.examples import EXAMPLES
from workbench.formats.files import read_text
from workbench.formats.tables import read_document
from workbench.formats.yaml_text import parse_yaml
from workbench.project import project_root
from workbench.records.errors import InputError, refuse, suggest
from workbench.records.hashing import digest

KINDS: dict[str, type] = {kind.__name__: kind for kind in (str, bool, int, float, list, dict)}
BOOLEANS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(
    ("false", "no", "off", "0"), False
)
WANTED = {
    str: "text",
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    list: "a list, as in [a, b]",
    dict: "a mapping, as in {a: 1}",
}
NIGHTLY = EXAMPLES / "notebooks" / "nightly.ipynb"
EXPERIMENT_SUFFIXES = (".yaml", ".yml", ".json")
LONGEST_NAME_BYTES = 150


class Parameter(NamedTuple):
    default: Any
    kind: type | None
    """None where the default is None, or is computed, and no annotation says more."""


def read_notebook(path: Path) -> NotebookNode:
    text = read_text(path)
    try:
        notebook: NotebookNode = nbformat.v4.upgrade(nbformat.reads(text, as_version=4))
    except (ValueError, AttributeError, KeyError, TypeError, nbformat.ValidationError):
        raise InputError(f"{path} is not a Jupyter notebook. Name an .ipynb file.") from None
    language = notebook.metadata.get("kernelspec", {}).get("language") or "python"
    if language.lower() != "python":
        raise InputError(f"{path} is in {language}, and reports run Python. Run it with papermill.")
    return notebook


def declared(notebook: NotebookNode) -> dict[str, Parameter]:
    """The names that the first cell tagged `parameters` assigns to."""
    from IPython.core.inputtransformer2 import TransformerManager

    cells = [cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ())]
    source = TransformerManager().transform_cell(cells[0].source if cells else "")
    try:
        statements = ast.parse(source).body
    except SyntaxError as error:
        raise InputError(f"The parameters cell is not Python: {error}. Mend it.") from None
    found: dict[str, Parameter] = {}
    for statement in statements:
        if isinstance(statement, ast.AnnAssign) and statement.value:
            found |= _assigned(statement.target, statement.value, statement.annotation)
        elif isinstance(statement, ast.Assign):
            for target in statement.targets:
                found |= _assigned(target, statement.value, None)
    return found


def _assigned(target: ast.expr, value: ast.expr, hint: ast.expr | None) -> dict[str, Parameter]:
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
        pairs = zip(target.elts, value.elts, strict=False)
        return {n: p for pair in pairs for n, p in _assigned(*pair, None).items()}
    if not isinstance(target, ast.Name):
        return {}
    try:
        default = ast.literal_eval(value)
    except ValueError:
        default = None
    names = [node.id for node in ast.walk(hint) if isinstance(node, ast.Name)] if hint else []
    hinted = next((KINDS[name] for name in names if name in KINDS), None)
    own = list if isinstance(default, (tuple, set)) else KINDS.get(type(default).__name__)
    return {target.id: Parameter(default, hinted or own)}


def read_values(path: Path | None) -> dict[str, Any]:
    values = (read_document(path) if path else None) or {}
    if not isinstance(values, Mapping):
        raise InputError(f"{path} must hold lines of the form 'name: value'.")
    return {str(name): value for name, value in values.items()}


def typed(values: Mapping[str, Any], parameters: Mapping[str, Parameter]) -> dict[str, Any]:
    """Each value in the type of its default."""
    none = "The notebook has none: tag a cell that assigns them with 'parameters'."
    refuse(
        f"{name!r} is not a parameter. {suggest(name, parameters) if parameters else none}"
        for name in values
        if name not in parameters
    )
    refuse(
        f"The parameter {name!r} has no value. Give it one, or leave it out."
        for name, value in values.items()
        if value is None and parameters[name].default is not None
    )
    return {name: _typed(name, value, parameters[name].kind) for name, value in values.items()}


def _typed(name: str, value: Any, kind: type | None) -> Any:
    if isinstance(value, str) and kind in (list, dict, None):
        return _from_text(name, value, kind)
    if value is None or kind is None or type(value) is kind:
        return value
    if not isinstance(value, (list, dict)) and kind is not dict:
        text = str(value).lower() if isinstance(value, bool) else str(value)
        with suppress(KeyError, ValueError):
            if kind is bool:
                return BOOLEANS[text.strip().lower()]
            return [value] if kind is list else kind(text)
    raise _mismatch(name, kind)


def _from_text(name: str, text: str, kind: type | None) -> Any:
    """With no type to go by, text stays text unless it is just how Python writes a value."""
    if kind is None:
        try:
            value = ast.literal_eval(text)
        except (ValueError, SyntaxError):
            return text
        return value if isinstance(value, (int, float)) and repr(value) == text else text
    if not text.lstrip().startswith(("[", "{")):
        if kind is dict:
            raise _mismatch(name, kind)
        return [item.strip() for item in text.split(",") if item.strip()]
    return _typed(name, parse_yaml(text, f"the parameter {name!r}"), kind)


def _mismatch(name: str, kind: type) -> InputError:
    """It does not quote the value, which may be a key."""
    return InputError(f"The parameter {name!r} takes {WANTED[kind]}, like its default.")


@dataclass(frozen=True)
class Subject:
    name: str
    """What its files and its schedule are called."""
    source: Path
    """The file that was named, resolved."""
    notebook: NotebookNode
    folder: Path
    """Where the notebook runs."""
    values: dict[str, Any]
    experiment: Path | None = None
    """The experiment file that the notebook loads, if its parameter `experiment` names one."""


def subject_of(path: Path, values: Mapping[str, Any], name: str | None) -> Subject:
    source = path.resolve()
    folder = source.parent
    if path.suffix.lower() in EXPERIMENT_SUFFIXES:
        read_text(path)  # refuses a missing file
        if "experiment" in values:
            raise InputError(f"{path} is the experiment. Leave out the parameter 'experiment'.")
        folder = project_root()
        path, values = NIGHTLY, {"experiment": str(below(folder, path)), **values}
    notebook = read_notebook(path)
    parameters = declared(notebook)
    values = typed(values, parameters)
    file = values.get("experiment", "experiment" in parameters and parameters["experiment"].default)
    loads_it = any("load_experiment(" in cell.source for cell in notebook.cells)
    if not (file and isinstance(file, str) and loads_it):
        return Subject(_file_name(name or path.stem), source, notebook, folder, values)
    root = project_root(folder)
    experiment = folder / file if (folder / file).exists() else root / file
    own = path.stem
    if "experiment" in values:
        own += f"-{_experiment_name(below(root, experiment))}"
    if values.get("variant"):
        own += f".{values['variant']}"
    return Subject(_file_name(name or own), source, notebook, folder, values, experiment)


def below(root: Path, path: Path) -> Path:
    """Relative to the root where it lies below it."""
    full = path.resolve()
    return full.relative_to(root) if full.is_relative_to(root) else full


def _experiment_name(path: Path) -> str:
    """With its folders, as many a folder has an experiment.yaml."""
    if path.is_absolute():
        return f"{path.stem}-{digest(str(path))[:6]}"
    return "-".join([*path.parent.parts, path.stem])


def _file_name(name: str) -> str:
    """A name that no file could have is cut down, and kept apart by its digest."""
    fit = re.sub(r"[/\\\x00-\x1f]", "-", name).encode()[:LONGEST_NAME_BYTES].decode(errors="ignore")
    if fit != name:
        return f"{fit}-{digest(name)[:6]}"
    return "index-report" if name == "index" else name

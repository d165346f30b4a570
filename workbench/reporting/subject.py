"""What a report is of: a notebook, or an experiment file in the shipped nightly notebook."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nbformat import NotebookNode

from workbench.formats.examples import EXAMPLES
from workbench.formats.files import read_text
from workbench.project import project_root
from workbench.records.errors import InputError
from workbench.records.hashing import digest
from workbench.reporting.parameters import declared, read_notebook, typed

NIGHTLY = EXAMPLES / "notebooks" / "nightly.ipynb"
EXPERIMENT_SUFFIXES = (".yaml", ".yml", ".json")
LONGEST_NAME_BYTES = 150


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

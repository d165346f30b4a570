"""An experiment as a YAML file: cases, variants and checks that need no Python to edit."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Unpack

from workbench.agents.mcp_tools import MCP
from workbench.agents.tools import Tool
from workbench.formats.cases.dataset import Cases, Dataset, Names
from workbench.formats.cases.reader import load_cases
from workbench.formats.cases.records import with_files
from workbench.formats.cells import plain_name
from workbench.formats.files import read_text
from workbench.formats.python_files import FunctionLoader
from workbench.formats.tables import read_document
from workbench.graders.functions import Metric
from workbench.graders.suite import grader_from_file
from workbench.models.providers import Endpoints, checked, through
from workbench.project import StrPath, locate, name_in_project
from workbench.records.case import UNNAMED_SUITE, Case, name_suite
from workbench.records.endpoint import with_variables
from workbench.records.errors import InputError, refuse, suggest
from workbench.records.files import files_in
from workbench.records.grid import combinations
from workbench.records.options import OptionArguments, Options
from workbench.records.run import Study
from workbench.records.variant import Variant
from workbench.studies.designs import design_study, refuse_trials
from workbench.studies.estimate import Estimate, estimate_design
from workbench.studies.prompt_files import load_prompt
from workbench.studies.results import Comparison, Run, conduct
from workbench.studies.running import Design

SECTIONS = ("cases", "select", "variants", "baseline", "grid", "checks", "description")
METRIC_FIELDS = ("metric", "range", "passes_at", "lower_is_better", "name")
OPTIONS = tuple(name for name in Options.model_fields if name not in ("graders", "executor"))
FILE_NAME = re.compile(r"[\w./\\-]+\.(?:txt|md|ya?ml|j2|jinja2?|prompt)")


@dataclass(frozen=True)
class Experiment:
    """Cases, variants and options that are ready to run, from `load_experiment` or `suite`.

    Attributes:
        cases: The cases to run.
        variants: The baseline, and then any candidates.
        options: The options that it is run with.
    """

    cases: Dataset
    variants: Sequence[Variant]
    options: OptionArguments = field(repr=False)  # a header in them may be a key

    def select(self, *, tags: Names = None, split: Names = None, ids: Names = None) -> Experiment:
        """The same experiment on only some of its cases.

        Args:
            tags: Keep the cases that have any of these tags.
            split: Keep the cases in this split, or in any of several.
            ids: Keep the cases with these ids.
        """
        return replace(self, cases=self.cases.select(tags=tags, split=split, ids=ids))

    def run(self, **options: Unpack[OptionArguments]) -> Run | Comparison:
        """Run the experiment: as `run` does for one variant, and as `compare` does for several.

        Args:
            options: Any options to use in place of the experiment's own.
        """
        return conduct(self.design(options))

    def estimate(self, **options: Unpack[OptionArguments]) -> Estimate:
        """Check the experiment, and forecast its calls and cost, without calling a model.

        Args:
            options: Any options to use in place of the experiment's own.
        """
        return estimate_design(self.design(options))

    def design(self, options: OptionArguments, study: Study | None = None) -> Design:
        if study == "regressions":
            refuse_trials(options)
        study = study or ("run" if len(self.variants) == 1 else "compare")
        return design_study(study, self.cases, self.variants, Options(**(self.options | options)))


def load_experiment(path: StrPath) -> Experiment:
    """Read an experiment file. Any Python files that it names are run, so load only what you trust.

    Args:
        path: The YAML file, under the current folder or else the project's root.
    """
    document = read_document(path)
    try:
        return _Reader(locate(path).resolve().parent).experiment(document, name_in_project(path))
    except InputError as error:
        raise InputError(f"{path}: {error}") from error.__cause__


class _Reader:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._function = FunctionLoader(folder)

    def experiment(self, document: object, own_name: str) -> Experiment:
        fields = _fields(document, "the file", (*SECTIONS, *OPTIONS))
        refuse(
            f"{key!r} is missing. Add it." for key in ("cases", "variants") if not fields.get(key)
        )
        options: Any = {key: value for key, value in fields.items() if key in OPTIONS}
        options["graders"] = [self._grader(spec) for spec in _listed(fields.get("checks"))]
        if "store" in options:
            options["store"] = self._folder / str(options["store"])
        if "label" in options:
            options["label"] = self._function(options["label"])
        for role in options.keys() & {"simulator", "reviewer"}:
            if ".py:" in str(options[role]):
                options[role] = self._function(options[role])
        endpoints = checked(Options(**options).endpoints)
        selection = _fields(fields.get("select", {}), "select", ("tags", "split", "ids"))
        cases = self._cases(fields["cases"])
        # On the cases, the name follows them wherever they are passed.
        if (suite := options.pop("suite", None)) or cases.suite.name == UNNAMED_SUITE:
            name_suite(cases, str(suite or own_name))
        variants = self._variants(fields["variants"], fields.get("baseline"), fields.get("grid"))
        return Experiment(cases.select(**selection), [_on(endpoints, v) for v in variants], options)

    def _cases(self, given: object) -> Dataset:
        cases, read_files = Dataset(), files_in(self._folder)
        for number, entry in enumerate(_listed(given), 1):
            if isinstance(entry, Mapping) and "file" in entry and "input" not in entry:
                reading = _fields(entry, "a file of cases", ("file", "columns", "sheet"))
                cases += load_cases(self._beside(reading.pop("file")), **reading)
            elif isinstance(entry, Mapping):
                fields = with_files({"id": number, **entry}, read_files)
                cases += [Case.read(fields, f"entry {number} of cases")]
            else:
                cases += load_cases(self._beside(entry))
        return cases

    def _variants(self, given: object, baseline: object, grid: object) -> list[Variant]:
        entries = _listed(given)
        if isinstance(given, Mapping):
            entries = [
                {"name": name, **_fields(s, f"variant {name!r}")} for name, s in given.items()
            ]
        variants: list[Variant] = []
        for entry in entries:
            variants += self._expanded(_fields(entry, "a variant"), variants)
        first = variants[0] if baseline is None else _named(str(baseline), variants)
        if grid is not None:
            variants += self._expanded(
                {"name": first.name, "like": first.name, "grid": grid}, [first]
            )
        return [first, *(variant for variant in variants if variant is not first)]

    def _expanded(self, fields: dict[str, Any], earlier: Sequence[Variant]) -> list[Variant]:
        """The variant or, if it has a grid, one for each combination."""
        if "name" not in fields:
            raise InputError("a variant has no name. Give each one.")
        if "grid" not in fields:
            return [self._variant(fields, earlier)]
        axes = _fields(fields.pop("grid"), "grid")
        # A grid of texts takes the place of a file's text, and the other way round.
        varied = {key.removesuffix("_file") for key in axes}
        fixed = {key: v for key, v in fields.items() if key.removesuffix("_file") not in varied}
        return [
            self._variant(fixed | own, earlier) for own in combinations(str(fields["name"]), axes)
        ]

    def _variant(self, fields: dict[str, Any], earlier: Sequence[Variant]) -> Variant:
        for key in ("system", "prompt"):
            fields |= self._prompt(key, fields.get(key), fields.pop(f"{key}_file", None))
        for key in fields.keys() & {"task", "setup", "teardown"}:
            fields[key] = self._function(fields[key])
        if fields.keys() & {"command", "cwd"}:
            fields["cwd"] = os.path.relpath(self._folder / str(fields.get("cwd") or ""))
        if "tools" in fields:
            fields["tools"] = [
                tool for entry in _listed(fields["tools"]) for tool in _listed(self._tool(entry))
            ]
        like, saved = fields.pop("like", None), fields.pop("from_lab", None)
        # A model's headers are read as they are sent, so that the store can hold their names.
        has_url = fields.get("url", like and _named(str(like), earlier).url)
        for key in fields.keys() & {"url", "headers"} if has_url else ():
            fields[key] = _with_variables(fields[key])
        variant = (
            Variant(**fields) if like is None else _named(str(like), earlier).replace(**fields)
        )
        return (
            load_prompt(self._beside(saved), variant).replace(name=variant.name)
            if saved
            else variant
        )

    def _prompt(self, key: str, text: object, file: object) -> dict[str, str]:
        """A file's name, or a lab's file of settings, must not be sent as the prompt."""
        if isinstance(text, str) and FILE_NAME.fullmatch(text):
            raise InputError(f"{key} is {text!r}, which is a file's name. Write {key}_file: {text}")
        if file is None:
            return {}
        if text is not None:
            raise InputError(f"a variant has both {key} and {key}_file. Keep one.")
        content = read_text(self._beside(file)).replace("\r\n", "\n").strip()
        if str(file).endswith((".yaml", ".yml")) and content.startswith("name:"):
            raise InputError(f"{file} holds a prompt lab's settings. Write from_lab: {file}")
        return {key: content}

    def _tool(self, given: object) -> object:
        if not isinstance(given, Mapping):
            return self._function(given)
        if "mcp" in given:
            fields = _fields(given, "an MCP server", ("mcp", "env", "headers"))
            command = [_with_variables(part) for part in _listed(fields["mcp"])]
            given = {key: _with_variables(fields.get(key)) for key in ("env", "headers")}
            return MCP(*command, **given, cwd=self._folder)
        if given.keys() & {"type", "input_schema", "parameters"}:
            return dict(given)
        fields = _fields(given, "a tool", ("function", "name", "description", "schema"))
        if "function" not in fields:
            raise InputError("a tool has no function. Add function: FILE.py:FUNCTION.")
        return Tool(self._function(fields.pop("function")), **fields)

    def _grader(self, spec: object) -> object:
        if isinstance(spec, Mapping) and spec.keys() == {"function"}:
            return self._function(spec["function"])
        if isinstance(spec, Mapping) and "metric" in spec:
            fields = _fields(spec, "a metric", METRIC_FIELDS)
            return Metric(self._function(fields.pop("metric")), **fields)
        return grader_from_file(spec, self._folder)

    def _beside(self, name: object) -> Path:
        """A file beside the experiment or, failing that, wherever other paths are looked for."""
        beside, elsewhere = self._folder / str(name), locate(str(name))
        chosen = elsewhere if elsewhere.exists() and not beside.exists() else beside
        return Path(os.path.relpath(chosen))


def _fields(given: object, what: str, known: Sequence[str] = ()) -> dict[str, Any]:
    """The keys as we spell them, without those left empty."""
    if not isinstance(given, Mapping):
        raise InputError(f"{what} must hold lines of the form 'key: value', not {given!r:.60}.")
    fields = {plain_name(str(key)): value for key, value in given.items()}
    if len(fields) < len(given):
        keys = ", ".join(map(str, given))
        raise InputError(f"{what} has one key in two spellings: {keys}. Keep one.")
    unknown = [key for key in fields if known and key not in known]
    refuse(f"{key!r} is not known in {what}. {suggest(key, known)}" for key in unknown)
    return {key: value for key, value in fields.items() if value is not None or not known}


def _listed(given: object) -> list[Any]:
    return [*given] if isinstance(given, (list, tuple)) else [] if given is None else [given]


def _named(name: str, variants: Sequence[Variant]) -> Variant:
    by_name = {variant.name: variant for variant in variants}
    if name not in by_name:
        remedy = f"Put it there, or name another. {suggest(name, by_name)}"
        raise InputError(f"no variant {name!r} stands above. {remedy}")
    return by_name[name]


def _with_variables(given: Any) -> Any:
    if isinstance(given, Mapping):
        return {key: _with_variables(value) for key, value in given.items()}
    return None if given is None else with_variables(str(given))


def _on(endpoints: Endpoints, variant: Variant) -> Variant:
    """The file's endpoint goes with the variant, wherever that is passed."""
    endpoint = through(endpoints, variant.model or "", variant.endpoint)
    return (
        variant.replace(**endpoint.chosen())
        if endpoint.base_url and not variant.is_own
        else variant
    )


def suite(cases: Cases, *variants: Variant, **options: Unpack[OptionArguments]) -> Experiment:
    """Bundle cases and variants for pytest, without running them.

    Assign the result to a name that starts with `test_` in a test file, and pytest runs it.

    Args:
        cases: The cases to run.
        variants: One variant, as for `run`; or the baseline and then the candidates, as for
            `compare`.
        options: The options to run with, such as `trials` and `gate`.
    """
    if not variants:
        raise InputError("A suite needs a variant: wb.suite(cases, variant).")
    return Experiment(cases if isinstance(cases, Dataset) else Dataset(cases), variants, options)

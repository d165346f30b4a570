"""A test for each case, and one for the gate. The first to run draws the trials of them all."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from workbench.records.errors import WorkbenchError
from workbench.records.findings import CaseRow
from workbench.records.hashing import digest
from workbench.studies.experiment_file import Experiment, load_experiment
from workbench.studies.results import Result, conduct
from workbench.views.headline import headline
from workbench.views.junit import IN_A_COMPARISON, ON_ITS_OWN
from workbench.views.trials import plain_marks
from workbench.views.wording import one_line, visible

GATE = "gate"
MOST_EXPLAINED = 5
PYTESTS_OWN_MARKS = {"skip", "skipif", "xfail", "parametrize", "usefixtures", "filterwarnings"}


class SuiteCollector(pytest.Collector):
    def __init__(self, *, experiment: Experiment, **node: Any) -> None:
        super().__init__(**node)
        self._experiment = experiment

    def collect(self) -> Iterator[pytest.Item]:
        return _tests(self, self._experiment)


class ExperimentFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        try:
            return _tests(self, load_experiment(self.path))
        except WorkbenchError as error:
            raise self.CollectError(str(error)) from None


class Test(pytest.Function):
    """A function, so that autouse fixtures apply to it."""

    case_id: str | None = None

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


def _tests(parent: pytest.Collector, experiment: Experiment) -> Iterator[pytest.Item]:
    study = _Study(parent, experiment)
    for case in experiment.cases:
        test = study.test(f"case[{one_line(case.id)}]", case.id)
        for tag in case.tags:
            if tag.isidentifier() and tag[0] != "_" and tag not in PYTESTS_OWN_MARKS:
                parent.config.addinivalue_line("markers", f"{tag}: a tag of workbench cases")
                test.add_marker(tag)
        yield test
    yield study.test(GATE, None)


class _Study:
    def __init__(self, parent: pytest.Collector, experiment: Experiment) -> None:
        self._parent, self._experiment = parent, experiment

    def test(self, name: str, case_id: str | None) -> Test:
        def check() -> None:
            if isinstance(self._result, str):
                pytest.fail(self._result, pytrace=False)
            if self._result.decision and (case_id is None or None not in self._selected):
                said = f"{headline(self._result.findings)} (decision: {self._result.decision})"
                test.add_report_section("call", "decision", one_line(said))
            if case_id is not None:
                _check_case(self._result, case_id, has_gate_test=None in self._selected)
            elif self._result.gate != "pass":
                pytest.fail(repr(self._result), pytrace=False)

        test = Test.from_parent(self._parent, name=name, callobj=check)
        test.case_id = case_id
        return test

    @cached_property
    def _selected(self) -> set[str | None]:
        """The ids of the cases whose tests run, and None for the gate's."""
        tests = [test for test in self._parent.session.items if test.parent is self._parent]
        return {test.case_id for test in tests if isinstance(test, Test)}

    @cached_property
    def _result(self) -> Result | str:
        """Only the selected cases run. A fault is met once, and then told to every test."""
        # The gate speaks for the whole suite, so with it every case runs.
        ids = None if None in self._selected else list(map(str, self._selected))
        try:
            design = self._experiment.select(ids=ids).design({"progress": False})
            # Under xdist, one worker draws the trials, and the others wait and replay them.
            if worker := getattr(self._parent.config, "workerinput", None):
                name = f"pytest-{digest([worker['testrunuid'], self._parent.nodeid])}"
                options = design.options.model_copy(update={"name": name})
                design = replace(design, options=options, reopen=name)
            return conduct(design)
        except WorkbenchError as error:
            return str(error)


def _check_case(result: Result, case_id: str, *, has_gate_test: bool) -> None:
    """As in the JUnit file, what the gate allows, or cannot blame on a candidate, is no failure.

    But without the gate's test, nothing else would say that the gate did not pass.
    """
    meanings = IN_A_COMPARISON if result.findings.comparisons else ON_ITS_OWN
    rows = [
        (variant, row)
        for variant, grid in result.findings.rows.items()
        for row in grid
        if row.case_id == case_id and meanings.get(row.state) != ""
    ]
    if result.gate != "pass" and any(row.state in meanings for _, row in rows):
        pytest.fail("\n".join(_explained(*named) for named in rows), pytrace=False)
    if result.gate != "pass" and not has_gate_test and _has_no_failure(result, meanings):
        pytest.fail(repr(result), pytrace=False)
    for _, row in rows:
        if row.state == "not run":
            pytest.skip("no trial of it was run")
        pytest.xfail(one_line(f"{row.state}: {row.reason}", 200))


def _has_no_failure(result: Result, meanings: Mapping[str, str]) -> bool:
    rows = (row for grid in result.findings.rows.values() for row in grid)
    return not any(meanings.get(row.state) for row in rows)


def _explained(variant: str, row: CaseRow) -> str:
    passed = sum(bool(trial.passed) for trial in row.candidate)
    lines = [
        f"{row.case_id} ({row.state}): {variant} passed {passed} of {len(row.candidate)} trials",
        *([f"baseline: {plain_marks(row.baseline)}"] if row.baseline else []),
    ]
    for trial in [trial for trial in row.candidate if not trial.passed][:MOST_EXPLAINED]:
        grades = [grade for grade in trial.grades if not grade.passed and not grade.advisory]
        reasons = [f"{grade.check}: {grade.explanation or grade.label}" for grade in grades]
        kind = "trial" if trial.purpose == "measure" else "retest"
        lines += [f"{kind} {trial.number}: {one_line(why)}" for why in reasons or [trial.reason]]
        lines += [f"  output: {one_line(trial.output, 500)}"] if trial.output else []
    return visible("\n".join(lines))

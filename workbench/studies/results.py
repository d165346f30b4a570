"""What a study returns."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack

from workbench import hook
from workbench.analysis.classes import MOST_CLASSES
from workbench.analysis.findings import analyze, as_dict, with_stored_labels
from workbench.analysis.plan import detectable
from workbench.analysis.tally import Side, Tally
from workbench.formats.cases.dataset import Cases, Dataset
from workbench.formats.cases.edits import add_tag
from workbench.formats.files import write_text
from workbench.formats.results.exports import trials_frame, write_trials
from workbench.formats.results.saved_cases import can_run_again
from workbench.project import StrPath
from workbench.records.errors import GateError, InputError, suggest
from workbench.records.findings import (
    Beyond,
    Contrast,
    Decision,
    Difference,
    Findings,
    Interval,
    Plan,
    Summary,
)
from workbench.records.options import Options
from workbench.records.run import GateState, RunRecord, Verdict
from workbench.records.trial import Trial
from workbench.studies import accepting
from workbench.studies.frames import frame_by_case, frame_by_variant
from workbench.studies.reanalysis import AnalysisOptions, failing_cases, narrowed
from workbench.studies.running import REGRESSION, Design, Running, in_project_of
from workbench.views.classes import Confusions
from workbench.views.headline import headline
from workbench.views.html import IN_A_NOTEBOOK, IN_A_PAGE, render_report
from workbench.views.junit import render_junit
from workbench.views.shown import Shown
from workbench.views.text import render_markdown, render_text

if TYPE_CHECKING:
    import pandas as pd
    import plotly.graph_objects as go

assertion_listeners: list[Callable[[Any], None]] = []
"""Told of each `assert_passed()`. A notebook can swallow the exception, as `%%capture` does, yet
its report must keep to the gate."""


class Result(Shown):
    """Trials and what they show. In a notebook it displays as the card, grid, diffs and charts.

    Args:
        source: What a study found, or its record. Studies and `load_run` make results for you.
        design: How to draw more trials; None for a result that was loaded.
    """

    def __init__(self, source: Findings | RunRecord, design: Design | None = None) -> None:
        self._source = source
        self.design = design

    @property
    def findings(self) -> Findings:
        """Every figure, worked out when first wanted."""
        if isinstance(self._source, RunRecord):
            self._source = analyze(self._source)
        if self._source.has_agents != (self.design is not None):
            self._source = replace(self._source, has_agents=self.design is not None)
        return self._source

    @findings.setter
    def findings(self, findings: Findings) -> None:
        self._source = findings

    @property
    def record(self) -> RunRecord:
        """The trials, with the cases, variants and rules that they belong to."""
        return self._source if isinstance(self._source, RunRecord) else self._source.record

    @property
    def name(self) -> str:
        """The run's name, made up if none was given."""
        return self.record.name

    @property
    def trials(self) -> Sequence[Trial]:
        """Every trial, retests too."""
        return self.record.trials

    @property
    def gate(self) -> GateState:
        """One of pass, fail and undecided."""
        return self.findings.gate

    @property
    def decision(self) -> Decision | None:
        """One of ship, review, either, keep and open; None where there is no baseline."""
        return self.findings.decision

    @property
    def choice(self) -> str | None:
        """The name of the variant to use; None while that is open or under review."""
        return self.findings.choice

    def summary(self, variant: str | None = None) -> Summary:
        """One variant's rates, counts and costs.

        Args:
            variant: Its name. By default, the only variant that is not the baseline.
        """
        return self.findings.variants[self._variant(variant)]

    def confusion(self, cases: Cases = ()) -> Confusions:
        """For classification: each variant's confusion matrix, precision, recall and F1.

        Args:
            cases: The cases, where recorded results do not say what each expects. By default,
                those that are stored with the result.
        """
        findings, given = self.findings, {case.id: case for case in Dataset(cases)}
        if given:
            findings = analyze(replace(self.record, cases={**self.record.cases, **given}))
        if not findings.record.cases:
            raise InputError(
                "These results do not say what each case expects. Give them a column 'expected', "
                "or pass the cases: result.confusion(wb.load_cases(...))."
            )
        if not findings.confusion:
            raise InputError(
                f"These cases are no classification. That takes 2 to {MOST_CLASSES} short values "
                "as 'expected', and answers that are one of them. If the class is only a part of "
                "the answer, give label=, a function that picks it out."
            )
        return Confusions(findings.confusion)

    def plot(
        self, kind: str | None = None, *, variant: str | None = None, score: str | None = None
    ) -> go.Figure:
        """Draw the result as a plotly figure.

        Args:
            kind: One of "cases", "variants", "pass_k", "checks", "tags", "cost", "scores" and
                "confusion". By default, the one that tells the most about this result.
            variant: Draw only this variant, beside the baseline if there is one. By default, as
                many as there is room for.
            score: The name of a check that gives numbers, to draw in place of the pass rate.
        """
        from workbench.views.plots.kinds import plot

        return plot(self.findings, kind, variant and self._variant(variant), score)

    def assert_passed(self) -> None:
        """Raise `GateError`, an `AssertionError`, with the reasons unless the gate passed."""
        for tell in assertion_listeners:
            tell(self)
        if self.gate != "pass":
            verb = "failed" if self.gate == "fail" else "is undecided"
            reasons = "".join(f"\n- {reason}" for reason in self.findings.gate_reasons)
            raise GateError(f"The gate of {self.name!r} {verb}:{reasons}", self.gate)

    def failing(
        self, check: str | None = None, *, variant: str | None = None, cases: Cases = ()
    ) -> Dataset:
        """The cases with a trial that did not pass, to work on next.

        Comparing on them draws fresh baseline trials and checks the passing cases too.

        Args:
            check: Go by this one check, which a comparison's verdict is then about. For a score
                with no pass mark, the cases up to its mean fail. By default, the whole trial.
            variant: Whose trials to go by. By default, the only one that is not the baseline.
            cases: The cases themselves, where recorded results lack their inputs.
        """
        known = dict(self.record.cases)
        if self.record.study == "recorded":
            known = {case_id: case for case_id, case in known.items() if can_run_again(case)}
        known |= {c.id: c for c in (*(self.design.cases if self.design else ()), *Dataset(cases))}
        return failing_cases(self.record, self._variant(variant), known, check)

    def compare(
        self, baseline: str, *candidates: str, **options: Unpack[AnalysisOptions]
    ) -> Comparison:
        """Compare variants of this result by name, with no new trial.

        Args:
            baseline: The name of the variant to compare with.
            candidates: The names of those that might replace it. By default, all the others.
            options: How to judge the trials, such as `margin`, `gate` and `label`.
        """
        record = narrowed(self.record, baseline, candidates, options)
        return Comparison(analyze(record, options.get("label")))

    def retry_errors(self) -> Self:
        """Run again only the trials and grades that ended in an error, and update this result."""
        return self._extend(self._live_design())

    def promote(self, case_file: StrPath, columns: Mapping[str, str] | None = None) -> list[str]:
        """Tag the capability cases that now pass reliably as `regression`. Returns their ids.

        Args:
            case_file: The file that holds the cases. It is edited in place.
            columns: Which field a header fills, if `load_cases` needs that for this file.
        """
        ready = self.record.promotable
        return add_tag(case_file, ready, REGRESSION, columns) if ready else []

    def to_dict(self) -> dict[str, Any]:
        """The findings as JSON data, as `--json` prints them."""
        return as_dict(self.findings)

    def to_frame(
        self, *, by: Literal["trial", "case", "variant"] = "trial", retests: bool = False
    ) -> pd.DataFrame:
        """The result as a pandas DataFrame, with a column `score.NAME` for each check.

        Args:
            by: What a row is: one "trial", one "case" of one variant, or one "variant". Rows of
                trials and of cases hold the input, the expectation and the tags.
            retests: Whether to list the trials that count toward no rate too. By trial only.
        """
        if by not in ("trial", "case", "variant"):
            raise InputError(f"by is {by!r:.80}. Give 'trial', 'case' or 'variant'.")
        if by == "trial":
            return trials_frame(self._rows(retests), self.record.cases)
        if retests:
            raise InputError(f"Retests count toward no rate by {by}. Leave retests= out, or by=.")
        return (frame_by_case if by == "case" else frame_by_variant)(self.findings)

    def save(self, path: StrPath, *, retests: bool = False) -> Path:
        """Write the trials of `to_frame` to a file, which `load_trials` reads back.

        Args:
            path: The file to write. Its suffix chooses CSV, TSV, JSONL, JSON or xlsx.
            retests: Whether to write the trials that count toward no rate too.
        """
        return write_trials(self._rows(retests), path, self.record.cases)

    def to_junit(self, path: StrPath) -> Path:
        """Write JUnit XML: one test a case, and one for the gate.

        Args:
            path: The file to write.
        """
        return write_text(path, render_junit(self.findings))

    def to_markdown(self) -> str:
        """The card and the cases that need a look, fit for a pull request."""
        return render_markdown(self.findings)

    def to_phoenix(self, dataset: str | None = None) -> str:
        """Publish the cases, the traces and one experiment a variant. Returns the page's address.

        It runs nothing, and doing it again changes nothing.

        Args:
            dataset: The name of the dataset in Phoenix. By default, it is named after the run.
        """
        address: str = hook("publisher")().publish(self, dataset)
        return address

    def _text(self) -> str:
        return render_text(self.findings)

    def _html(self) -> str:
        return render_report(self.findings, IN_A_NOTEBOOK)

    def _page_html(self) -> str:
        return render_report(self.findings, IN_A_PAGE)

    def _title(self) -> str:
        return f"{self.name}: {headline(self.findings).decision}"

    def _rows(self, retests: bool) -> list[Trial]:
        return [trial for trial in self.trials if retests or trial.purpose == "measure"]

    def _variant(self, name: str | None) -> str:
        """The named variant; by default the only one that is not the baseline."""
        names = list(self.findings.variants)
        others = [other for other in names if other != self.record.baseline]
        if name is None and len(others) > 1:
            raise InputError(f"There are several variants. Name one of: {', '.join(others)}.")
        if name is not None and name not in names:
            raise InputError(f"There is no variant {name!r}. {suggest(name, names)}")
        return name or others[0]

    def _live_design(self) -> Design:
        if self.design is None:
            raise InputError(
                "A night cannot be added to. Run another."
                if self.record.role == "night"
                else "This result was loaded, so there is no agent to draw trials from. Run the "
                "study itself, with the same name=, to add to it."
            )
        return self.design

    def _extend(self, design: Design) -> Self:
        self.design = design.continuing(self.record)
        self.findings = Running(self.design).wait()
        return self


class Run(Result):
    """One variant's trials; or, for results recorded elsewhere, several variants'."""

    @property
    def pass_rate(self) -> float | None:
        """The mean over cases. Errors count as not passed."""
        return self.summary().pass_rate

    def plan(self, variant: str | None = None) -> Plan:
        """The smallest difference that a comparison on these cases could detect.

        Args:
            variant: Whose trials to judge the noise by. By default, the only variant.
        """
        name = self._variant(variant)
        tally = Tally.of(Side([trial for trial in self.trials if trial.variant == name]).verdicts)
        return detectable(tally.passes, tally.trials)


class Comparison(Result):
    """One or more candidates against a baseline."""

    def contrast(self, candidate: str | None = None) -> Contrast:
        """All that is known of a candidate against the baseline.

        Args:
            candidate: Its name. By default the only candidate or, in a sweep, its pick.
        """
        if candidate is None and self.record.finalists:
            return self.findings.leading
        found = {contrast.candidate: contrast for contrast in self.findings.comparisons}
        name = self._variant(candidate)
        if name not in found:
            raise InputError(f"{name!r} is the baseline. Name one of: {', '.join(found)}.")
        return found[name]

    @property
    def verdict(self) -> Verdict:
        """On these cases: better, worse, equivalent, no_worse or inconclusive."""
        return self.contrast().verdict

    @property
    def delta(self) -> float | None:
        """The candidate's pass rate less the baseline's, over the cases that both ran."""
        return self.contrast().delta

    @property
    def interval(self) -> Interval | None:
        """The interval for `delta`, on these cases."""
        return self.contrast().interval

    @property
    def beyond(self) -> Beyond:
        """The `interval` and `verdict` on cases like these."""
        return self.contrast().beyond

    @property
    def regressed(self) -> Sequence[str]:
        """The ids of the cases that are shown to have broken, less those that are accepted."""
        return self.contrast().regressed

    @property
    def regressed_on(self) -> Mapping[str, Sequence[str]]:
        """Those ids by the check that broke."""
        return self.contrast().regressed_on

    @property
    def scores(self) -> Mapping[str, Difference]:
        """For each check that gives numbers: its means, and their difference on its own scale."""
        return _Scores(self.contrast())

    @property
    def suspect(self) -> Sequence[str]:
        """The ids of the cases that dipped, where the evidence does not settle it."""
        return self.contrast().suspect

    @property
    def fixed(self) -> Sequence[str]:
        """The ids of the cases that are shown to do better."""
        return self.contrast().fixed

    def plan(self, candidate: str | None = None) -> Plan | None:
        """What this suite can detect, and what would settle an inconclusive result.

        Args:
            candidate: Its name. By default the only candidate or, in a sweep, its pick.
        """
        return self.contrast(candidate).plan

    def confirm(self, *, budget_usd: float | None = None) -> Self:
        """Go on until there is a decision, retest what rose or dipped, and update this result.

        Args:
            budget_usd: The cap on what this call spends. By default, that of the comparison.
        """
        design = replace(self._live_design(), is_confirming=True)
        if budget_usd is not None:
            with in_project_of(design):
                options = Options(**dict(design.options) | {"budget_usd": budget_usd})
            design = replace(design, options=options)
        return self._extend(design)

    def repair(self, *, adviser: Any = None, max_trials: int | None = None, **options: Any) -> Any:
        """Edit the candidate's prompt to mend what it broke, and compare it afresh.

        Returns an `Optimization`. This result stays as it is.

        Args:
            adviser: Who proposes the edits, as for `optimize`.
            max_trials: A hard cap on all trials, the fresh comparison's too.
            options: In place of this comparison's own, such as `budget_usd`.
        """
        with in_project_of(self._live_design()):
            return hook("repair")(self, adviser, max_trials, options).run()

    def accept(self, case_id: str, *, reason: str) -> Self:
        """Let a known regression through the gate, here and in later runs of the suite.

        Args:
            case_id: A case that regressed. The acceptance lapses when the case changes.
            reason: Why, for the card and for the file `*.accepted.yaml` beside the suite.
        """
        with in_project_of(self.design):
            record = accepting.accept(self.findings, str(case_id), reason)
        self.findings = with_stored_labels(analyze(record), self.to_dict())
        return self


class _Scores(dict[str, Difference]):
    """A check whose numbers were all 0 or 1 is not listed, yet it has a mean: its pass rate."""

    def __init__(self, found: Contrast) -> None:
        super().__init__(found.scores)
        self._rates = found.by_check

    def __missing__(self, check: str) -> Difference:
        return self._rates[check]


def result_of(findings: Findings, design: Design | None = None) -> Run | Comparison:
    return (Run if findings.record.baseline is None else Comparison)(findings, design)


def conduct(design: Design) -> Run | Comparison:
    """Run a study to its end."""
    return result_of(Running(design).wait(), design)

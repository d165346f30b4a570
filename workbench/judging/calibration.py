"""Running judges on labelled outputs, to see how far they can be trusted."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import zip_longest
from os import PathLike
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple, Unpack

from workbench.engine.session import Session
from workbench.graders.judge import Judge
from workbench.graders.judge_prompt import find
from workbench.graders.judges import chosen_judge
from workbench.graders.trust import UNCHECKED
from workbench.judging.agreement import (
    INTERVAL_KEY,
    Agreement,
    agreement_figures,
    agreement_of,
    confusion,
    side_by_side,
)
from workbench.judging.consulting import (
    ConsultOptions,
    Question,
    checked_options,
    consult,
    grade_all,
    left_undone,
    question,
    spending,
)
from workbench.judging.label_import import imported_rows, one_label_each, read_labelled_outputs
from workbench.judging.labels import (
    ReviewItem,
    judge_row,
    labelled,
    refresh_standing,
    store_of,
    ties_warning,
)
from workbench.project import StrPath
from workbench.records.errors import InputError, refuse
from workbench.records.findings import Difference
from workbench.records.gate import OVERALL
from workbench.records.hashing import jsonable
from workbench.records.labels import HUMAN, WORDS, Label, answer_key
from workbench.records.run import DEFAULT_MARGIN, JudgeInfo, RunRecord, VariantInfo
from workbench.records.trial import Grade, Trial
from workbench.stats.intervals import paired_interval, verdict
from workbench.store.labels import read_sample, write_labels
from workbench.studies.results import Result
from workbench.views.figures import difference_figure
from workbench.views.headline import Headline
from workbench.views.sheet import Listing, Sheet, ShownAsSheet
from workbench.views.wording import count, listed, percent

Asked = tuple[Question, ReviewItem, Label]


class Graded(NamedTuple):
    """One labelled output, with the judge's grade."""

    item: ReviewItem
    label: Label
    grade: Grade
    held_out: bool

    @property
    def agrees(self) -> bool:
        """Whether the judge's verdict is the label."""
        return self.grade.approves is self.label.passed


@dataclass(frozen=True)
class JudgeReport:
    """How one judge did on the labels."""

    name: str
    judge: Judge
    graded: Sequence[Graded]
    info: JudgeInfo
    """Its standing on every human label in the store."""

    @cached_property
    def held_out(self) -> Agreement | None:
        """Its agreement with the labels that it was not tuned on; None if there are none."""
        return _agreement([graded for graded in self.graded if graded.held_out])

    @cached_property
    def tuning(self) -> Agreement | None:
        """Its agreement with the other labels; None if there are none."""
        return _agreement([graded for graded in self.graded if not graded.held_out])

    @property
    def disagreements(self) -> list[Graded]:
        """On the tuning labels only: to read the held-out ones would be to tune on them."""
        return [graded for graded in self.graded if not graded.held_out and not graded.agrees]


@dataclass(frozen=True, repr=False)
class Calibration(ShownAsSheet):
    """How far each judge matches the labels. `trusted` and the like are of the last judge."""

    judges: Sequence[JudgeReport]
    spent_usd: float | None
    problems: Sequence[str]

    @property
    def trusted(self) -> bool:
        """Whether the judge meets the bar for trust, on human labels that it was not tuned on."""
        return self.judges[-1].info.trusted

    @property
    def held_out(self) -> Agreement | None:
        """Its agreement with the labels that it was not tuned on; None if there are none."""
        return self.judges[-1].held_out

    @property
    def tuning(self) -> Agreement | None:
        """Its agreement with the other labels; None if there are none."""
        return self.judges[-1].tuning

    @property
    def disagreements(self) -> list[Graded]:
        """The tuning labels that it gets wrong."""
        return self.judges[-1].disagreements

    @property
    def differences(self) -> dict[str, Difference]:
        """Each later judge's agreement minus the first's, by case, on labels held out from both."""
        first, *others = self.judges
        return {other.name: found for other in others if (found := _difference(first, other))}

    def examples(self, most: int = 4) -> list[dict[str, Any]]:
        """Tuning labels to give a judge as `examples=`: both verdicts, its mistakes first.

        Args:
            most: How many to return, at most.
        """
        report = self.judges[-1]
        scores = report.judge.settings.verdicts
        words = {
            False: min(scores, key=scores.__getitem__),
            True: max(scores, key=scores.__getitem__),
        }
        tuning = sorted((g for g in report.graded if not g.held_out), key=lambda g: g.agrees)
        sides = [[g for g in tuning if g.label.passed is passed] for passed in words]
        chosen = [graded for pair in zip_longest(*sides) for graded in pair if graded][:most]
        return [_example(graded, words[bool(graded.label.passed)]) for graded in chosen]

    def to_dict(self) -> dict[str, Any]:
        """The figures as JSON data."""
        judges = {
            report.name: {
                "fingerprint": report.info.fingerprint,
                "trusted": report.info.trusted,
                "standing": report.info.standing,
                "held_out": report.held_out and report.held_out.to_dict(),
                "tuning": report.tuning and report.tuning.to_dict(),
            }
            for report in self.judges
        }
        about = {"spent_usd": self.spent_usd, "problems": list(self.problems)}
        return {"judges": judges, "differences": jsonable(self.differences), **about}

    def sheet(self) -> Sheet:
        """What is displayed, as plain data."""
        last = self.judges[-1]
        splits = {
            f"{report.name}, {split}": found
            for report in self.judges
            for split, found in (("held out", report.held_out), ("tuning", report.tuning))
            if found
        }
        figures = agreement_figures(last.held_out) if last.held_out else []
        figures += [
            difference_figure(f"{name} against {self.judges[0].name}", difference)
            for name, difference in self.differences.items()
        ]
        matrix = [confusion(last.held_out, "label")] if last.held_out else []
        models = [model for report in self.judges for model in report.judge.models]
        standing = last.info.standing
        because = standing if standing == UNCHECKED else standing.partition(": ")[2]
        decision = "TRUSTED" if self.trusted else "NOT TRUSTED"
        return Sheet(
            Headline("good" if self.trusted else "open", decision, because),
            subject=f"{last.name} · the figures are on the held-out quarter of the cases",
            warnings=[*self.problems, *_cautions(last)],
            figures=figures,
            listings=[*matrix, side_by_side(splits, "judge"), *map(_disagreements, self.judges)],
            footer=f"{spending(models, self.spent_usd)} · {INTERVAL_KEY}",
        )


def _agreement(graded: Sequence[Graded]) -> Agreement | None:
    labels, verdicts = [g.label.passed for g in graded], [g.grade.approves for g in graded]
    cases = [g.item.family for g in graded]
    return agreement_of(labels, verdicts, cases) if graded else None


def _difference(first: JudgeReport, other: JudgeReport) -> Difference | None:
    before = {graded.item.output: graded.agrees for graded in first.graded if graded.held_out}
    by_case = defaultdict(list)
    for graded in other.graded:
        if graded.held_out and graded.item.output in before:
            by_case[graded.item.family].append((before[graded.item.output], graded.agrees))
    if not by_case:
        return None
    old, new = ([fmean(pair[side] for pair in own) for own in by_case.values()] for side in (0, 1))
    interval, rates = paired_interval(old, new), (fmean(old), fmean(new))
    reading = verdict(interval, DEFAULT_MARGIN)
    return Difference(len(old), *rates, rates[1] - rates[0], interval, reading)


def _example(graded: Graded, word: str) -> dict[str, Any]:
    case, trial = graded.item.case, graded.item.trial
    evidence = [find(name, case, None) for name in ("context", "tool_results") if case]
    evidence += [call.result for call in trial.tool_calls]
    return {
        "input": case and case.input,
        "context": [part for part in evidence if part] or None,
        "output": trial.output,
        "verdict": word,
        "explanation": graded.label.note,
    }


def _cautions(report: JudgeReport) -> Iterator[str]:
    if others := [g.label.graded_by for g in report.graded if g.label.graded_by != HUMAN]:
        yield (
            f"{count(len(others), 'label')} from {listed(sorted(set(map(repr, others))))} are in "
            "the figures. Not being marked 'human', they do not count toward trust."
        )
    if report.graded and report.held_out is None:
        yield "No labelled case is held out, so the judge is untested. Label more cases."
    failures = [graded for graded in report.graded if graded.label.passed is False]
    if len({graded.item.probability for graded in failures}) > 1:
        weights = [1 / graded.item.probability for graded in failures]
        recall = fmean([graded.agrees for graded in failures], weights)
        yield (
            "The review drew failures first, which flatters recall. Weighted by each label's "
            f"chance of being drawn, the judge catches about {percent(recall)} of all failures."
        )


def _disagreements(report: JudgeReport) -> Listing:
    found = report.disagreements
    rows = [
        (
            g.item.trial.case_id,
            g.label.label,
            WORDS[g.grade.approves],
            g.label.note,
            g.grade.explanation,
        )
        for g in found
    ]
    title = f"{report.name}: {count(len(rows), 'disagreement')} on the tuning labels"
    header = ("Case", "Label", "Judge", "Note", "The judge's reason")
    return Listing(title, header, rows, [graded.item.trial for graded in found])


def calibrate(
    labels: Result | StrPath,
    *judges: Judge,
    check: str | None = None,
    **options: Unpack[ConsultOptions],
) -> Calibration:
    """Run each judge on labelled outputs, and measure it on those that it was not tuned on.

    Args:
        labels: A result whose outputs have labels, or a file with `input`, `output`, `label` and
            whatever else the judge sees.
        judges: The judges to try. Later ones are compared with the first. With a result, the
            default is its own judge.
        check: The check that the labels are about. By default, the judge's own if it has labels,
            and else the whole trial.
        options: Such as `budget_usd`, `batch` and `progress`; see `Options`.
    """
    refuse(f"{j!r:.80} is not a wb.Judge. Make one." for j in judges if not isinstance(j, Judge))
    if isinstance(labels, str | PathLike):
        check = check or f"file {Path(labels).stem}"
        asked = _from_file(labels, judges)
    elif isinstance(labels, Result):
        check, asked = _from_run(labels.record, judges, check)
        options = {**options, "store": labels.record.store}
    else:
        raise InputError(f"labels is {labels!r:.80}. Give a result or a file, and then the judges.")
    models = [model for own in asked for model in own[0][0].judge.models]
    work = partial(_measure, asked, check, not isinstance(labels, Result))
    found = consult("(calibration)", work, checked_options({"store": None, **options}), models)
    if isinstance(labels, Result):
        refresh_standing(labels)
        ties = ties_warning(labelled(labels.record, check))
        return replace(found, problems=[*found.problems, *ties])
    return found


def _from_file(path: StrPath, judges: Sequence[Judge]) -> list[list[Asked]]:
    if not judges:
        raise InputError("Give a judge to run. For a file that has its labels, use wb.agreement.")
    rows = [(row.case_and_trial(), row) for row in read_labelled_outputs(path)]
    labels = one_label_each((ReviewItem(trial, case), row) for (case, trial), row in rows)
    cases, variant = [case for (case, _), _ in rows], VariantInfo("labels")
    return [
        _questions(
            [(Question(j, i.case, i.trial, variant), i, label) for i, label in labels if i.case]
        )
        for j in (judge.for_suite(cases, []) for judge in judges)
    ]


def _from_run(
    record: RunRecord, given: Sequence[Judge], check: str | None
) -> tuple[str, list[list[Asked]]]:
    named = check if check in {info.name for info in record.judges} else None
    judges = [chosen_judge(record, judge) for judge in given] or [chosen_judge(record, named)]
    if check is None:
        check = judges[0].name if labelled(record, judges[0].name) else OVERALL
    with store_of(record) as store:
        chances = read_sample(store, check)
    labels: dict[str, tuple[ReviewItem, Label]] = {}
    for item, label in sorted(labelled(record, check), key=lambda pair: pair[0].draw in chances):
        if item.trial.status == "ok" and not (check == OVERALL and _code_failed(item.trial)):
            drawn = ReviewItem(item.trial, item.case, chances.get(item.draw, 1.0))
            labels[item.output] = drawn, label
    return check, [
        _questions([(question(j, record, i.trial), i, label) for i, label in labels.values()])
        for j in judges
    ]


def _code_failed(trial: Trial) -> bool:
    """Whether a code check failed, so that a human fail says nothing about the judge."""
    return any(g.passed is False and g.graded_by == "code" and not g.advisory for g in trial.grades)


def _questions(asked: Sequence[Asked]) -> list[Asked]:
    kept = [(q, item, label) for q, item, label in asked if label.passed is not None]
    kept = [(q, item, label) for q, item, label in kept if q.judge.for_case(q.case)]
    if not kept:
        raise InputError(
            "No output that this judge grades is labelled pass or fail. Label some first, or load "
            "them with wb.import_labels; for labels on one check, name it with check=."
        )
    for own, _, _ in kept:
        try:
            own.judge.require(own.case, [own.variant])
        except InputError as error:
            raise InputError(f"{own.case.label}: {error}") from None
    return kept


async def _measure(
    asked: Sequence[Sequence[Asked]], check: str, is_new: bool, session: Session
) -> Calibration:
    if is_new:
        labels = [(item, label) for own in asked for _, item, label in own]
        write_labels(session.store, imported_rows(labels, check))
    grades = iter(await grade_all(session, [q for own in asked for q, _, _ in own]))
    reports, seen = [], Counter[str]()
    for own in asked:
        judge = own[0][0].judge
        graded = [
            Graded(item, label, grade, not judge.was_tuned_on(item.family, answer))
            for (_, item, label), grade in zip(own, grades, strict=False)
            if grade and (answer := answer_key(item.trial.output))
        ]
        write_labels(session.store, [judge_row(g.item, check, g.grade) for g in graded])
        seen[judge.name] += 1
        name = judge.name if seen[judge.name] == 1 else f"{judge.name} {seen[judge.name]}"
        reports.append(JudgeReport(name, judge, graded, judge.standing(session.store, [])))
    return Calibration(reports, session.spent_usd, left_undone(session))

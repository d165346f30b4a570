"""Running judges on labelled outputs, to see how far they can be trusted."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Unpack

from workbench.engine.session import Session
from workbench.graders.judge import Judge
from workbench.graders.judges import chosen_judge
from workbench.judging.calibrated import Calibration, Graded, JudgeReport
from workbench.judging.consulting import (
    ConsultOptions,
    Question,
    checked_options,
    consult,
    grade_all,
    left_undone,
    question,
)
from workbench.judging.label_import import imported_rows, one_label_each, read_labelled_outputs
from workbench.judging.labels import (
    ReviewItem,
    judge_row,
    labelled,
    refresh_standing,
    store_of,
)
from workbench.project import StrPath
from workbench.records.errors import InputError, refuse
from workbench.records.gate import OVERALL
from workbench.records.labels import Label, answer_key
from workbench.records.run import RunRecord, VariantInfo
from workbench.records.trial import Trial
from workbench.store.labels import read_sample, write_labels
from workbench.studies.results import Result

Asked = tuple[Question, ReviewItem, Label]


def calibrate(
    labels: Result | StrPath,
    *judges: Judge,
    check: str | None = None,
    **options: Unpack[ConsultOptions],
) -> Calibration:
    """Run each judge on the labelled outputs, and measure it on those that it was not tuned on.

    `labels` is a result whose outputs have labels, or a file with `input`, `output` and `label`.
    With a result, the judge is by default its own. Several judges are compared with the first.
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
    """A person who fails such a trial says nothing about the judge's question."""
    return any(g.passed is False and g.graded_by == "code" and not g.advisory for g in trial.grades)


def _questions(asked: Sequence[Asked]) -> list[Asked]:
    kept = [(q, item, label) for q, item, label in asked if label.passed is not None]
    kept = [(q, item, label) for q, item, label in kept if q.judge.applies_to(q.case)]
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
            Graded(item, label, grade, not judge.was_tuned_on(item.trial.case_id, answer))
            for (_, item, label), grade in zip(own, grades, strict=False)
            if grade and (answer := answer_key(item.trial.output))
        ]
        write_labels(session.store, [judge_row(g.item, check, g.grade) for g in graded])
        seen[judge.name] += 1
        name = judge.name if seen[judge.name] == 1 else f"{judge.name} {seen[judge.name]}"
        reports.append(JudgeReport(name, judge, graded, judge.standing(session.store, [])))
    return Calibration(reports, session.spent_usd, left_undone(session))

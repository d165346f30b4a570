"""People's labels on a run's outputs, and the sample that they are asked to review."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace

from workbench.graders.judges import with_current_standing
from workbench.judging.agreement import Agreement, agreement
from workbench.records.case import Case
from workbench.records.errors import InputError, suggest
from workbench.records.gate import OVERALL
from workbench.records.hashing import digest
from workbench.records.labels import HUMAN, WORDS, Label, Word, answer_key, output_key
from workbench.records.run import RunRecord
from workbench.records.secrets import Redactor
from workbench.records.trial import Grade, Trial
from workbench.store import labels as queries
from workbench.store.database import IN_MEMORY, Store
from workbench.store.labels import LabelRow
from workbench.studies.results import Result


@dataclass(frozen=True, slots=True)
class ReviewItem:
    trial: Trial
    case: Case | None
    """None where recorded results lack their inputs."""
    probability: float = 1.0
    """The chance that this trial had of being drawn."""

    @property
    def key(self) -> Hashable:
        """Its key in `labels_of`: the trial's id, which results from a file do not have."""
        trial = self.trial
        return trial.id or (trial.variant, trial.case_id, trial.purpose, trial.number)

    @property
    def output(self) -> str:
        return output_key(self.case, self.trial)

    @property
    def family(self) -> str:
        """What a judge's held-out split goes by."""
        return self.case.family if self.case else self.trial.case_id

    @property
    def draw(self) -> str:
        """The key of the trial in a review's sample, the same in every run that grades it."""
        trial = self.trial
        return digest([trial.variant, trial.number, trial.ran_at or "", self.output])


def review_queue(result: Result, *, passes: int = 10, check: str | None = None) -> list[ReviewItem]:
    """Every failure and a few random passes, shuffled. The store notes each one's chance."""
    if isinstance(passes, bool) or not isinstance(passes, int) or passes < 0:
        raise InputError(f"passes is {passes!r:.40}. Give a whole number, 0 or more.")
    name = check_name(result.record, check)
    items = [item for item in items_of(result.record) if item.trial.purpose == "measure"]
    failed = [item for item in items if verdict_of(item.trial, name) is False]
    passed = sorted((i for i in items if verdict_of(i.trial, name)), key=lambda item: item.draw)
    chance = min(1.0, passes / max(1, len(passed)))
    queue = [*failed, *(ReviewItem(item.trial, item.case, chance) for item in passed[:passes])]
    with store_of(result.record) as store:
        queries.write_sample(store, name, {item.draw: item.probability for item in queue})
    return sorted(queue, key=lambda item: digest(["shuffled", item.draw]))


def save_label(
    result: Result, item: ReviewItem, label: Word, *, note: str = "", check: str | None = None
) -> None:
    """Commit a person's label. It holds for every trial that gave the very same output."""
    if label not in WORDS.values():
        raise InputError(f"The label is {label!r:.40}. Give 'pass', 'fail' or 'unsure'.")
    name = check_name(result.record, check)
    if result.record.store == IN_MEMORY:
        raise InputError("This run's store was in memory, so a label would be lost. Use a file.")
    said = Label(label, Redactor()(note))
    with store_of(result.record) as store:
        queries.write_labels(store, [label_row(item, name, HUMAN, said), *judges_rows([item])])
    refresh_standing(result)


def remove_label(result: Result, item: ReviewItem, *, check: str | None = None) -> None:
    with store_of(result.record) as store:
        queries.delete_label(store, item.output, check_name(result.record, check))
    refresh_standing(result)


def labels_of(result: Result, *, check: str | None = None) -> dict[Hashable, Label]:
    """The labels on this result's outputs, by `ReviewItem.key`: for stored trials, their id."""
    return {item.key: label for item, label in labelled(result.record, check)}


def running_agreement(result: Result, *, check: str | None = None) -> Agreement | None:
    """The deciding grader against the labels so far, each output once. None before the first."""
    name = check_name(result.record, check)
    pairs = {
        item.output: (label.passed, verdict, item.family)
        for item, label in labelled(result.record, check)
        if label.passed is not None and (verdict := verdict_of(item.trial, name)) is not None
    }
    if not pairs:
        return None
    human, judge, cases = zip(*pairs.values(), strict=True)
    return agreement(human, judge, cases=cases)


def refresh_standing(result: Result) -> None:
    """Bring the card's line on judges up to date with the labels."""
    result.findings = replace(result.findings, record=with_current_standing(result.record))


def labelled(record: RunRecord, check: str | None) -> list[tuple[ReviewItem, Label]]:
    with store_of(record) as store:
        labels = queries.read_labels(store, check or OVERALL)
    items = items_of(record) if labels else []
    return [(item, label) for item in items if (label := labels.get(item.output))]


def items_of(record: RunRecord) -> list[ReviewItem]:
    return [ReviewItem(trial, record.cases.get(trial.case_id)) for trial in record.trials]


def store_of(record: RunRecord) -> Store:
    """The run's own store; for results from a file, the project's."""
    return Store(record.store)


def check_name(record: RunRecord, check: str | None) -> str:
    if check is None or check == OVERALL:
        return OVERALL
    names = dict.fromkeys(grade.check for trial in record.trials for grade in trial.grades)
    if check not in names:
        raise InputError(f"This run has no check {check!r}. {suggest(check, names)}")
    return check


def verdict_of(trial: Trial, check: str) -> bool | None:
    if check == OVERALL:
        return trial.passed
    return next((grade.approves for grade in trial.grades if grade.check == check), None)


def label_row(item: ReviewItem, check: str, source: str, label: Label) -> LabelRow:
    trial, answer = item.trial, answer_key(item.trial.output)
    return LabelRow(item.output, check, source, label, item.family, answer, trial.id)


def judge_row(item: ReviewItem, check: str, grade: Grade) -> LabelRow:
    label = Label(WORDS[grade.approves], grade.explanation, graded_by=grade.graded_by)
    return label_row(item, check, judge_key(grade), label)


def judge_key(grade: Grade) -> str:
    """The fingerprint of the judge that gave a grade; empty for a grade from code."""
    return str((grade.details or {}).get("judge", "")) if grade.graded_by != "code" else ""


def judges_rows(items: Iterable[ReviewItem]) -> Iterator[LabelRow]:
    """The judges' verdicts on these trials, to stand beside people's labels.

    A label on the whole trial tests a judge only where that judge alone decided the trial.
    """
    for item in items:
        judged = [grade for grade in item.trial.grades if judge_key(grade)]
        yield from (judge_row(item, grade.check, grade) for grade in judged)
        open_grades = [
            grade
            for grade in item.trial.grades
            if not grade.advisory and (judge_key(grade) or not grade.passed)
        ]
        if len(open_grades) == 1 and judge_key(open_grades[0]):
            yield judge_row(item, OVERALL, open_grades[0])

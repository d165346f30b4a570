"""People's labels on a run's outputs, and the sample that they are asked to review."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from collections.abc import Set as AbstractSet
from dataclasses import dataclass, replace

from workbench.graders.judges import with_current_standing
from workbench.judging.agreement import Agreement, agreement_of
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
from workbench.views.wording import count


@dataclass(frozen=True, slots=True)
class ReviewItem:
    """A trial with its case, as something to label."""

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
        """The key of what the trial answered, which is what a label belongs to."""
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


Outputs = Mapping[str, Sequence[ReviewItem]]


def review_queue(
    result: Result, *, passes: int = 10, failures: int | None = None, check: str | None = None
) -> list[ReviewItem]:
    """Every failure and a few random passes, shuffled, with each distinct output once.

    The choice and the order depend on the outputs alone, so a run that gives the same answers
    again has the same queue. The store notes each trial's chance of being drawn.

    Args:
        result: The run or comparison whose outputs are to be labelled.
        passes: How many distinct passing outputs to draw, or all of them if there are fewer.
        failures: How many distinct failing outputs to draw. By default, all of them.
        check: The check whose passes and failures count. By default, those of the whole trial.
    """
    for what, most in (("passes", passes), ("failures", 0 if failures is None else failures)):
        if isinstance(most, bool) or not isinstance(most, int) or most < 0:
            raise InputError(f"{what} is {most!r:.40}. Give a whole number, 0 or more.")
    name = check_name(result.record, check)
    outputs = measured_outputs(result.record)
    failed, passed = _by_verdict(outputs, name)
    drawn = {*_shuffled(failed, "drawn")[:failures], *_shuffled(passed, "drawn")[:passes]}
    chances = record_sample(result.record, name, outputs, drawn)
    shown = passed | failed
    return [replace(shown[key], probability=chances[key]) for key in _shuffled(drawn, "shuffled")]


def _shuffled(outputs: Iterable[str], seed: str) -> list[str]:
    return sorted(outputs, key=lambda output: digest([seed, output]))


def measured_outputs(record: RunRecord) -> dict[str, list[ReviewItem]]:
    """The trials that count toward the rates, by the output that they gave."""
    outputs = defaultdict(list)
    for item in items_of(record):
        if item.trial.purpose == "measure":
            outputs[item.output].append(item)
    return dict(outputs)


def record_sample(
    record: RunRecord, check: str, outputs: Outputs, drawn: AbstractSet[str]
) -> dict[str, float]:
    """Note that these outputs were drawn, as random samples of the failures and of the passes.

    Returns the chance that each had. Every trial that gave the output shares that chance.
    """
    chances: dict[str, float] = {}
    for kind in _by_verdict(outputs, check):
        own = kind.keys() & drawn
        chances |= {output: len(own) / len(kind) for output in own}
    by_trial = {item.draw: chances[output] for output in chances for item in outputs[output]}
    with store_of(record) as store:
        queries.write_sample(store, check, by_trial)
    return chances


def _by_verdict(
    outputs: Outputs, check: str
) -> tuple[dict[str, ReviewItem], dict[str, ReviewItem]]:
    """The outputs that failed in any trial, and those that only passed, each with such a trial."""
    failed, passed = {}, {}
    for output, items in outputs.items():
        first = {verdict_of(item.trial, check): item for item in reversed(items)}
        if False in first:
            failed[output] = first[False]
        elif True in first:
            passed[output] = first[True]
    return failed, passed


def save_label(
    result: Result, item: ReviewItem, label: Word, *, note: str = "", check: str | None = None
) -> None:
    """Commit a person's label. It holds for every trial that gave the very same output."""
    if label not in WORDS.values():
        raise InputError(f"The label is {label!r:.40}. Give 'pass', 'fail' or 'unsure'.")
    name = check_name(result.record, check)
    require_lasting_store(result.record)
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
    given = {
        item.output: (label.passed, verdict, item.family)
        for item, label in labelled(result.record, check)
        if (verdict := verdict_of(item.trial, name)) is not None
    }
    pairs = [pair for pair in given.values() if pair[0] is not None]
    if not pairs:
        return None
    human, judge, cases = zip(*pairs, strict=True)
    found = agreement_of(human, judge, cases)
    return replace(found, left_out=len(given) - len(pairs))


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


def require_lasting_store(record: RunRecord) -> None:
    if record.store == IN_MEMORY:
        raise InputError("This run's store was in memory, so a label would be lost. Use a file.")


def require_result(result: object) -> None:
    if not isinstance(result, Result):
        raise InputError(f"{result!r:.80} is not a result. Give what run or compare returned.")


def ties_warning(labels: Iterable[tuple[ReviewItem, Label]]) -> list[str]:
    """A line on the outputs that colleagues split evenly on, if there are any."""
    tied = {item.output for item, label in labels if label.is_tied}
    left_out = f"The figures leave out {count(len(tied), 'answer')} on which colleagues are split."
    return [f"{left_out} See wb.reviews(result)."] if tied else []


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

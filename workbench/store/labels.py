"""Labels from people and judges, and the samples drawn for review."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from workbench.records.labels import HUMAN, MODEL, Label, combined
from workbench.store.codec import column_text, dump
from workbench.store.database import AMONG, Store, now

COLLEAGUE = f"{HUMAN}:"
"""The source of a colleague's label is this and their name. That of the user's own is `HUMAN`."""


class LabelRow(NamedTuple):
    """A label with what it is on. `source` is `HUMAN`, `MODEL` or a judge's key."""

    output: str
    check: str
    source: str
    label: Label
    case_id: str
    """For a rewording, that of the case which it rewords."""
    answer: str
    trial_id: int | None = None


class Checked(NamedTuple):
    """A judge's label beside a person's, on one output."""

    case_id: str
    answer: str
    human: str
    judge: str


def write_labels(store: Store, rows: Iterable[LabelRow]) -> None:
    """A row replaces only what the same source said before. To say it again keeps its date."""
    values = [
        (
            *(row.output, row.check, _source(row), row.label.graded_by, row.label.label),
            *(column_text(row.label.note), column_text(row.case_id), row.answer),
            *(row.trial_id, now()),
        )
        for row in rows
    ]
    with store.transaction() as writer:
        writer.executemany(
            f"INSERT INTO labels VALUES (?{', ?' * 9}) ON CONFLICT DO UPDATE SET"
            " graded_by = excluded.graded_by, label = excluded.label, note = excluded.note,"
            " case_id = excluded.case_id, trial_id = excluded.trial_id, labelled_at = iif("
            "  (label, note) = (excluded.label, excluded.note), labelled_at, excluded.labelled_at)",
            values,
        )


def _source(row: LabelRow) -> str:
    return f"{COLLEAGUE}{column_text(row.label.reviewer)}" if row.label.reviewer else row.source


def _reviewer(source: str) -> str:
    return source.partition(":")[2]


def delete_label(store: Store, output: str, check: str) -> None:
    """Delete the user's own label on an output. Colleagues' labels stay."""
    with store.transaction() as writer:
        writer.execute(
            "DELETE FROM labels WHERE output = ? AND check_name = ? AND source = ?",
            [output, check, HUMAN],
        )


def read_every_label(store: Store, check: str | None) -> dict[tuple[str, str], list[Label]]:
    """People's labels and imported models', oldest first, by output and check."""
    rows = store.query(
        "SELECT output, check_name, source, label, note, graded_by FROM labels"
        " WHERE (graded_by = ?1 OR source = ?2) AND check_name = coalesce(?3, check_name)"
        " ORDER BY graded_by = ?1, labelled_at, source",
        [HUMAN, MODEL, check],
    )
    labels = defaultdict(list)
    for output, name, source, word, note, by in rows:
        labels[output, name].append(Label(word, note, graded_by=by, reviewer=_reviewer(source)))
    return dict(labels)


def read_labels(store: Store, check: str | None) -> dict[str, Label]:
    """The label that counts on each output, for one check or for any."""
    given = read_every_label(store, check)
    return {output: combined(labels) for (output, _), labels in given.items()}


def reviewers(store: Store) -> list[str]:
    """The names of the colleagues who have given labels."""
    sources = store.query(
        "SELECT DISTINCT source FROM labels WHERE source GLOB ?", [COLLEAGUE + "*"]
    )
    return [_reviewer(source) for (source,) in sources]


def run_names(store: Store) -> dict[str, str]:
    """The name of every run, by its id."""
    return dict(store.query("SELECT id, name FROM runs"))


def checked_by_people(store: Store, judge_keys: Collection[str]) -> list[Checked]:
    """Each output that both people and one of these judges labelled, once."""
    rows = store.query(
        "SELECT j.output, j.check_name, j.case_id, j.answer, j.label, h.source, h.label"
        " FROM labels j JOIN labels h"
        " ON h.output = j.output AND h.check_name = j.check_name AND h.graded_by = ?"
        f" WHERE j.source {AMONG} ORDER BY j.check_name != 'overall'",
        [HUMAN, dump(list(judge_keys))],
    )
    said: defaultdict[tuple[str, ...], dict[str, Label]] = defaultdict(dict)
    for *judged, source, word in rows:
        said[tuple(judged)][source] = Label(word, reviewer=_reviewer(source))
    checked = {
        output: Checked(case_id, answer, human, judge)
        for (output, _, case_id, answer, judge), labels in said.items()
        if (human := combined(list(labels.values())).label) != "unsure"
    }
    return list(checked.values())


def write_sample(store: Store, check: str, probabilities: Mapping[str, float]) -> None:
    """Note each drawn trial's chance. One that is drawn again keeps the higher."""
    with store.transaction() as writer:
        writer.executemany(
            "INSERT INTO review_samples VALUES (?, ?, ?) ON CONFLICT DO UPDATE"
            " SET probability = max(probability, excluded.probability)",
            [(trial, check, chance) for trial, chance in probabilities.items()],
        )


def read_sample(store: Store, check: str) -> dict[str, float]:
    """The chance of each trial that was drawn for review."""
    sql = "SELECT trial, probability FROM review_samples WHERE check_name = ?"
    return dict(store.query(sql, [check]))

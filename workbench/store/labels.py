"""Labels from people and judges, and the samples drawn for review."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from workbench.records.labels import HUMAN, MODEL, Label
from workbench.store.codec import column_text, dump
from workbench.store.database import AMONG, Store, now


class LabelRow(NamedTuple):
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
    """A row replaces only what the same source said before."""
    values = [
        (
            *(row.output, row.check, row.source, row.label.graded_by, row.label.label),
            *(column_text(row.label.note), column_text(row.case_id), row.answer),
            *(row.trial_id, now()),
        )
        for row in rows
    ]
    with store.transaction() as writer:
        writer.executemany(f"INSERT OR REPLACE INTO labels VALUES (?{', ?' * 9})", values)


def delete_label(store: Store, output: str, check: str) -> None:
    with store.transaction() as writer:
        writer.execute(
            "DELETE FROM labels WHERE output = ? AND check_name = ? AND source = ?",
            [output, check, HUMAN],
        )


def read_labels(store: Store, check: str | None) -> dict[str, Label]:
    """By output, for one check or for any. A person's label stands over an imported model's."""
    rows = store.query(
        "SELECT output, label, note, graded_by FROM labels"
        " WHERE source IN (?1, ?2) AND check_name = coalesce(?3, check_name)"
        " ORDER BY source = ?1, labelled_at",
        [HUMAN, MODEL, check],
    )
    return {output: Label(label, note, graded_by=by) for output, label, note, by in rows}


def checked_by_people(store: Store, judge_keys: Collection[str]) -> list[Checked]:
    """Each output that both a person and one of these judges labelled, once."""
    rows = store.query(
        "SELECT j.output, j.case_id, j.answer, h.label, j.label FROM labels j"
        " JOIN labels h ON h.output = j.output AND h.check_name = j.check_name AND h.source = ?"
        f" WHERE j.source {AMONG} AND h.label != 'unsure' ORDER BY j.check_name != 'overall'",
        [HUMAN, dump(list(judge_keys))],
    )
    return list({row[0]: Checked(*row[1:]) for row in rows}.values())


def write_sample(store: Store, check: str, probabilities: Mapping[str, float]) -> None:
    with store.transaction() as writer:
        writer.executemany(
            "INSERT INTO review_samples VALUES (?, ?, ?) ON CONFLICT DO UPDATE"
            " SET probability = max(probability, excluded.probability)",
            [(trial, check, chance) for trial, chance in probabilities.items()],
        )


def read_sample(store: Store, check: str) -> dict[str, float]:
    sql = "SELECT trial, probability FROM review_samples WHERE check_name = ?"
    return dict(store.query(sql, [check]))

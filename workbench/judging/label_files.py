"""Files of labels: a person's beside a judge's, or a person's on outputs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from workbench.formats.cells import is_blank, parse_outcome, plain_name
from workbench.formats.tables import Table, read_table
from workbench.judging.agreement_figures import NO_VERDICT, category
from workbench.project import StrPath
from workbench.records.errors import InputError, refuse, suggest
from workbench.records.labels import WORDS, Word

IDS = ("id", "item", "item_id", "case_id", "case", "example_id", "sample_id")
VERDICTS = ("label", "verdict", "grade", "passed", "pass", "rating", "score")
LIKELY = {
    "human": (
        *(f"human_{word}" for word in VERDICTS),
        *("label_human", "human", "gold_label", "gold", "ground_truth", "true_label", "truth"),
    ),
    "judge": (
        *(f"{who}_{word}" for who in ("judge", "llm", "model") for word in VERDICTS),
        *("label_judge", "predicted_label", "prediction", "predicted", "judge", "llm"),
    ),
    "id": IDS,
}
KNOWN = frozenset({*VERDICTS, *(name for names in LIKELY.values() for name in names)})
MORE_OUTCOMES = {"good": True, "bad": False}
UNSURE = ("unsure", "?", "maybe", "skip", "unknown")


class LabelPair(NamedTuple):
    id: str
    human: Any
    judge: Any
    order: str
    fields: Mapping[str, Any]
    """The whole row, by plain column name."""


@dataclass(frozen=True, slots=True)
class LabelPairs:
    rows: Sequence[LabelPair]
    columns: Sequence[str]
    names_judges: bool
    """Whether a `judge` column says whose labels these are."""

    def where(self, wanted: Mapping[str, object]) -> LabelPairs:
        rows = self.rows
        for column, value in wanted.items():
            name, text = self._column(column), text_of(value)
            present = dict.fromkeys(text_of(row.fields.get(name)) for row in rows)
            if text not in present:
                raise InputError(f"No row has {column} {text!r}. {suggest(text, present)}")
            rows = [row for row in rows if text_of(row.fields.get(name)) == text]
        return replace(self, rows=rows)

    def grouped(self, by: Sequence[str]) -> dict[str, list[LabelPair]]:
        """Two judges' labels are never pooled."""
        names = [self._column(column) for column in by]
        if self.names_judges and len({text_of(r.fields.get("judge")) for r in self.rows}) > 1:
            names = list(dict.fromkeys(["judge", *names]))
        groups = defaultdict(list)
        for row in self.rows:
            groups[", ".join(text_of(row.fields.get(name)) for name in names)].append(row)
        return groups

    def _column(self, given: str) -> str:
        if plain_name(given) not in self.columns:
            raise InputError(f"There is no column {given!r}. {suggest(given, self.columns)}")
        return plain_name(given)


def read_label_pairs(
    path: StrPath, judge_path: StrPath | None, columns: Mapping[str, str]
) -> LabelPairs:
    """From one file with both labels, or from two files that share ids."""
    refuse(f"{c!r} is not a field. {suggest(c, LIKELY)}" for c in columns if c not in LIKELY)
    table = read_labels_table(path, columns.values())
    other = table if judge_path is None else read_labels_table(judge_path, columns.values())
    judge = find_column(
        other, "judge", [*LIKELY["judge"], *VERDICTS * (other is not table)], columns
    )
    human = find_column(table, "human", [*LIKELY["human"], *VERDICTS], columns)
    item = find_column(table, "id", IDS, columns, required=other is not table)
    rows = plain_rows(other)
    if other is table:
        ids = [text_of(r.get(item)) or f"{table.unit} {table.lines[n]}" for n, r in enumerate(rows)]
        humans = [row.get(human) for row in rows]
    else:
        ids = [text_of(row.get(find_column(other, "id", IDS, columns))) for row in rows]
        humans = _joined(table, (item, human), ids)
    pairs = [
        LabelPair(name, said, row.get(judge), text_of(row.get("order")).casefold(), row)
        for name, said, row in zip(ids, humans, rows, strict=True)
    ]
    _refuse_slips(pairs, table.name)
    names = [plain_name(column) for column in other.columns]
    return LabelPairs(pairs, names, "judge" in names and judge != "judge")


def read_labels_table(path: StrPath, known: Iterable[str] = ()) -> Table:
    table = read_table(path, {*KNOWN, *map(plain_name, known)})
    if not table.rows:
        raise InputError(f"{path} has no labels. Give a header and at least one row.")
    return table


def find_column(
    table: Table,
    field: str,
    likely: Sequence[str],
    given: Mapping[str, str],
    required: bool = True,
) -> str:
    """The plain name of a field's column; empty for one that is neither there nor required."""
    present = [plain_name(column) for column in table.columns]
    for name in [plain_name(given[field])] if field in given else likely:
        if present.count(name) > 1:
            raise InputError(f"{table.name} has two columns called {name!r}. Rename one.")
        if name in present:
            return name
    if required or field in given:
        raise InputError(
            f"{table.name} has no column {given.get(field, likely[0])!r}; it has "
            f"{', '.join(table.columns[:30])}. Rename one, or name it as the {field!r} column."
        )
    return ""


def plain_rows(table: Table) -> list[dict[str, Any]]:
    return [{plain_name(k): v for k, v in record.fields.items()} for record in table.records()]


def text_of(value: object) -> str:
    return "" if value is None else str(value).strip()


def verdict_word(label: object) -> Word | None:
    """Pass, fail or unsure, however it is spelt; None for a blank or any other label."""
    word = category(label)
    if word in UNSURE:
        return "unsure"
    passed = MORE_OUTCOMES.get(word)
    with suppress(InputError):
        passed = parse_outcome(word)
    return None if passed is None else WORDS[passed]


def _refuse_slips(pairs: Sequence[LabelPair], name: str) -> None:
    """Against a judge that only passes and fails, a slip would count as a disagreement."""
    if not any(map(_is_another_word, {category(pair.judge) for pair in pairs})):
        slips = set(filter(_is_another_word, {category(pair.human) for pair in pairs}))
        refuse(
            f"{name}, {pair.id}: the human label is {pair.human!r:.60}. Write pass, fail or unsure."
            for pair in pairs
            if slips and category(pair.human) in slips
        )


def _is_another_word(word: str) -> bool:
    return word != NO_VERDICT and not word.isdecimal() and verdict_word(word) is None


def _joined(table: Table, columns: tuple[str, str], ids: Sequence[str]) -> list[Any]:
    """The human label for each of the judge's ids. An id with none is left out later."""
    said: dict[str, Any] = {}
    for place, row in enumerate(plain_rows(table)):
        item, label = text_of(row.get(columns[0])), row.get(columns[1])
        if not is_blank(label) and said.setdefault(item, label) != label:
            raise InputError(f"{table.where(place)} labels {item!r} a second way. Keep one.")
    unjudged = sorted(said.keys() - set(ids))
    refuse(f"The judge's file has no row for {item!r}. Add it or drop it." for item in unjudged)
    return [said.get(item) for item in ids]

"""Files of labels: a person's beside a judge's, or a person's on outputs."""

from __future__ import annotations

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from workbench.formats.cells import is_blank, parse_outcome, plain_name
from workbench.formats.columns import (
    NameTable,
    Stated,
    match_columns,
    mentioned_in,
    names_in,
    one_column_each,
    stated_columns,
)
from workbench.formats.tables import Table, read_table
from workbench.project import StrPath
from workbench.records.errors import InputError, refuse, suggest
from workbench.records.hashing import jsonable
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
MORE_OUTCOMES = {"good": True, "bad": False}
BLANKS = ("", "nan", "<na>", "n/a", "#n/a", "-")
NO_VERDICT = "no verdict"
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
    """From one file with both labels, or from two files that share ids.

    `columns` says which header is "human", "judge" or "id", in whichever file has it.
    """
    headers = [*VERDICTS, *names_in(LIKELY), *mentioned_in(columns)]
    table = read_labels_table(path, headers)
    other = table if judge_path is None else read_labels_table(judge_path, headers)
    stated = stated_columns(columns, [*table.columns, *other.columns], LIKELY)
    human_names = {"human": (*LIKELY["human"], *VERDICTS), "id": IDS}
    rows = [record.fields for record in other.records()]
    if other is table:
        found = _find(table, {"judge": LIKELY["judge"], **human_names}, stated, ["judge", "human"])
        item = found.get("id", "")
        ids = [text_of(r.get(item)) or f"{table.unit} {table.lines[n]}" for n, r in enumerate(rows)]
        humans = [row.get(found["human"]) for row in rows]
    else:
        judge_names = {"judge": (*LIKELY["judge"], *VERDICTS), "id": IDS}
        found = _find(other, judge_names, stated, judge_names)
        ids = [text_of(row.get(found["id"])) for row in rows]
        humans = _joined(table, _find(table, human_names, stated, human_names), ids)
    judge = found["judge"]
    pairs = [
        LabelPair(name, said, row.get(judge), text_of(plain.get("order")).casefold(), plain)
        for name, said, row, plain in zip(ids, humans, rows, plain_rows(other), strict=True)
    ]
    _refuse_typos(pairs, table.name)
    names = [plain_name(column) for column in other.columns]
    return LabelPairs(pairs, names, "judge" in names and plain_name(judge) != "judge")


def read_labels_table(path: StrPath, headers: Iterable[str]) -> Table:
    table = read_table(path, headers)
    if not table.rows:
        raise InputError(f"{path} has no labels. Give a header and at least one row.")
    return table


def _find(
    table: Table, names: NameTable, stated: Stated, required: Iterable[str]
) -> dict[str, str]:
    """The header for each field in `names` that the table has."""
    wanted = [(header, field) for header, field in stated if field in names]
    spelt = {plain_name(header): header for header in table.columns}
    spelt |= {header: header for header in table.columns}
    here = tuple((own, f) for h, f in wanted if (own := spelt.get(h) or spelt.get(plain_name(h))))
    # A field that was given a header does not fall back on a usual name, unless it is the id.
    usual = {f: names[f] for f in names if f == "id" or all(f != field for _, field in wanted)}
    found = match_columns(table.columns, usual, here)
    needed = {field: repr(names[field][0]) for field in required}
    return one_column_each(found, table, needed, stated)


def plain_rows(table: Table) -> list[dict[str, Any]]:
    return [{plain_name(k): v for k, v in record.fields.items()} for record in table.records()]


def text_of(value: object) -> str:
    return "" if value is None else str(value).strip()


def category(label: object) -> str:
    """A label as text, so that 1, 1.0, True and " Pass" are one label."""
    plain = jsonable(label)
    if isinstance(plain, float) and plain.is_integer():
        plain = int(plain)
    text = "" if plain is None else unicodedata.normalize("NFKC", str(plain))
    text = text.strip().casefold().removesuffix(".")
    text = text.removesuffix(".0") if text.removesuffix(".0").isdecimal() else text
    return NO_VERDICT if text in BLANKS else text


def verdict_word(label: object) -> Word | None:
    """Pass, fail or unsure, however it is spelt; None for a blank or any other label."""
    word = category(label)
    if word in UNSURE:
        return "unsure"
    passed = MORE_OUTCOMES.get(word)
    with suppress(InputError):
        passed = parse_outcome(word)
    return None if passed is None else WORDS[passed]


def _refuse_typos(pairs: Sequence[LabelPair], name: str) -> None:
    """Refuse a mistyped human label, which would otherwise count as a disagreement."""
    if not any(map(_is_another_word, {category(pair.judge) for pair in pairs})):
        typos = set(filter(_is_another_word, {category(pair.human) for pair in pairs}))
        refuse(
            f"{name}, {pair.id}: the human label is {pair.human!r:.60}. Write pass, fail or unsure."
            for pair in pairs
            if typos and category(pair.human) in typos
        )


def _is_another_word(word: str) -> bool:
    return word != NO_VERDICT and not word.isdecimal() and verdict_word(word) is None


def _joined(table: Table, columns: Mapping[str, str], ids: Sequence[str]) -> list[Any]:
    """The human label for each of the judge's ids. An id with none is left out later."""
    said: dict[str, Any] = {}
    for row, where in table.records():
        item, label = text_of(row.get(columns["id"])), row.get(columns["human"])
        if not is_blank(label) and category(said.setdefault(item, label)) != category(label):
            raise InputError(f"{where} labels {item!r} a second way. Keep one.")
    unjudged = sorted(said.keys() - set(ids))
    refuse(f"The judge's file has no row for {item!r}. Add it or drop it." for item in unjudged)
    return [said.get(item) for item in ids]

"""A sequence of cases that can be filtered, saved and loaded again."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, overload

from workbench.formats.cases.writer import write_cases
from workbench.formats.results.exports import exact_frame
from workbench.project import StrPath
from workbench.records.case import FIELDS, Case, Suite, suite_of
from workbench.records.errors import InputError, refuse, suggest

if TYPE_CHECKING:
    import pandas as pd

Names = str | int | Iterable[str | int] | None
IDS_SHOWN = 3


class Dataset(Sequence[Case]):
    """Cases in order.

    A failing-case dataset also carries `passing`, the cases that passed when it was selected, so
    that a fix can be checked against them. They are not counted by `len()` or iteration.
    """

    def __init__(self, cases: Iterable[Case] = (), passing: Iterable[Case] = ()) -> None:
        self._cases = tuple(cases)
        self.passing = tuple(passing)
        self._selected_by = ""
        for case in (*self._cases, *self.passing):
            if not isinstance(case, Case):
                raise InputError(f"{case!r:.80} is not a case. Make it with Case(id=, input=).")

    def select(self, *, tags: Names = None, split: Names = None, ids: Names = None) -> Dataset:
        """The cases with any of the `tags`, in any of the splits, and among the `ids`."""
        everything = (*self, *self.passing)
        any_tag = _wanted("tag", tags, (tag for case in everything for tag in case.tags))
        splits = _wanted("split", split, (case.split for case in everything if case.split))
        any_id = _wanted("id", ids, (case.id for case in everything))
        chosen = [
            case
            for case in self
            if (not any_tag or any_tag.intersection(map(_folded, case.tags)))
            and (not splits or _folded(case.split or "") in splits)
            and (not any_id or case.id in any_id)
        ]
        if self and not chosen:
            asked = {"tags": any_tag, "split": splits, "ids": any_id}
            terms = " and ".join(f"{key} {sorted(names)}" for key, names in asked.items() if names)
            raise InputError(f"No case has {terms}. Select more widely.")
        selected = Dataset(chosen, self.passing)
        if len(chosen) < len(self):
            terms = ", ".join(filter(None, [self._selected_by, *sorted(splits), *sorted(any_tag)]))
            selected._selected_by = "part" if any_id else terms
        else:
            selected._selected_by = self._selected_by
        return selected

    @property
    def suite(self) -> Suite:
        """The suite that these cases are, or are part of. It is named after their file."""
        return suite_of(self, self._selected_by)

    def save(self, path: StrPath) -> Path:
        """Write the cases, `passing` too, as JSONL, JSON, YAML or CSV, by the path's suffix."""
        return write_cases([*self, *self.passing], path)

    def to_frame(self) -> pd.DataFrame:
        """One row a case, with a column for each field in use and each key of `metadata`."""
        rows = []
        for case in self:
            fields = case.to_dict()
            own = fields.pop("metadata", {}).items()
            rows.append(fields | {f"metadata.{k}" if k in FIELDS else k: v for k, v in own})
        names = dict.fromkeys(["id", "input", *(name for row in rows for name in row)])
        return exact_frame({name: [row.get(name) for row in rows] for name in names})

    @overload
    def __getitem__(self, index: int) -> Case: ...
    @overload
    def __getitem__(self, index: slice) -> Dataset: ...
    def __getitem__(self, index: int | slice) -> Case | Dataset:
        if isinstance(index, slice):
            return Dataset(self._cases[index], self.passing)
        return self._cases[index]

    def __len__(self) -> int:
        return len(self._cases)

    def __iter__(self) -> Iterator[Case]:
        return iter(self._cases)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, (Dataset, list, tuple)) and self._cases == tuple(other)

    def __add__(self, other: Iterable[Case]) -> Dataset:
        joined = Dataset([*self, *other])
        counted = {case.id for case in joined}
        passing = (*self.passing, *(other.passing if isinstance(other, Dataset) else ()))
        return Dataset(joined, {c.id: c for c in passing if c.id not in counted}.values())

    def __radd__(self, other: Iterable[Case]) -> Dataset:
        return Dataset(other) + self

    def __repr__(self) -> str:
        ids = [case.id for case in self._cases[:IDS_SHOWN]] + ["..."] * (len(self) > IDS_SHOWN)
        listed = f": {', '.join(ids)}" if ids else ""
        was_passing = (
            f"; {len(self.passing):,} that were passing ride along" if self.passing else ""
        )
        return f"Dataset({len(self):,} case{'s' * (len(self) != 1)}{listed}{was_passing})"


def _wanted(kind: str, names: Names, present: Iterable[str]) -> set[str]:
    if names is None:
        return set()
    wanted = [str(names)] if isinstance(names, (str, int)) else [str(name) for name in names]
    spelling = str if kind == "id" else _folded
    known = {spelling(name): name for name in present}
    refuse(
        f"No case has the {kind} {name!r}. {suggest(name, known.values())}"
        for name in [name for name in wanted if spelling(name) not in known][:20]
    )
    return set(map(spelling, wanted))


def _folded(name: str) -> str:
    """A case tagged "Smoke" must not drop out of the smoke tests unseen."""
    return unicodedata.normalize("NFKC", name).strip().casefold()

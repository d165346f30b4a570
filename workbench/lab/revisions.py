"""What a prompt lab has tried so far, read from the store. Nothing here calls a model."""

from dataclasses import replace

from workbench.analysis.findings import analyze
from workbench.lab.queries import Revision, Standing, Summary, keep_newest, read_work
from workbench.records.errors import InputError, suggest
from workbench.records.run import Note
from workbench.store.database import Store
from workbench.studies.loading import load_by_id
from workbench.studies.reanalysis import joined
from workbench.studies.results import Comparison, Result
from workbench.views.wording import count


class Revisions:
    """A snapshot. `basis` stands for the baseline, cases and graders that are in use now."""

    def __init__(self, store: Store, lab: str, basis: str, held_out: str) -> None:
        self._path, self._lab, self._basis = store.path, lab, basis
        self.selecting_run = f"{lab}/baseline-{basis}"
        self.shared_run = f"{lab}/sample-{basis}"
        keep_newest(store, self.shared_run, lab)
        history = read_work(store, lab, held_out)
        self.all, self.looks, self.saved = history.revisions, history.looks, history.saved
        self._summaries, self._run_ids = history.summaries, history.run_ids
        self._results: dict[str, Result] = {}

    def __getitem__(self, name: str) -> Revision:
        if name not in self.all:
            raise InputError(f"There is no revision {name!r}. {suggest(name, self.all)}")
        return self.all[name]

    @property
    def current(self) -> list[Revision]:
        """Those that were tried against this baseline, on these cases, with these graders."""
        return [revision for revision in self.all.values() if revision.basis == self._basis]

    @property
    def has_selected(self) -> bool:
        """Whether the baseline's run ended, and showed more than an outage."""
        summary = self._summaries.get(self.selecting_run, {})
        sides = summary.get("variants", {}).values()
        return _has_ended(summary) and all(s["errors"] * 2 < s["trials"] for s in sides)

    @property
    def tally(self) -> Note:
        """Both counts make a gain less likely to be real, so every card states them."""
        looks = {0: "not yet looked at", 1: "looked at once", 2: "looked at twice"}
        looked = looks.get(len(self.looks), f"looked at {len(self.looks)} times")
        return Note(f"{count(len(self.all), 'revision')} tried; held-out cases {looked}.", "tally")

    def standing(self, name: str) -> Standing:
        summary = self._summaries.get(f"{self._lab}/{name}", {})
        sides = summary.get("variants", {})
        confirmation = self._summaries.get(self.confirmation_run(name) or "", {})
        return Standing(
            name=name,
            is_current=self[name].basis == self._basis,
            has_ended=_has_ended(summary),
            errors=sum(side["errors"] for side in sides.values()),
            rates={key: (side["pass_rate"], side["interval"]) for key, side in sides.items()},
            contrast=summary["comparisons"][0] if summary else None,
            held_out=confirmation["comparisons"][0] if _has_ended(confirmation) else None,
        )

    @property
    def standings(self) -> list[Standing]:
        return [self.standing(name) for name in self.all]

    @property
    def winner(self) -> str | None:
        """The revision saved last; until then, the one with the most gain that broke nothing."""
        if self.saved and self[self.saved[-1][0]].basis == self._basis:
            return self.saved[-1][0]
        standings = (self.standing(revision.name) for revision in reversed(self.current))
        leader = max(standings, key=lambda standing: standing.merit, default=None)
        return leader.name if leader and leader.merit > (False, 0) else None

    def confirmation_run(self, name: str) -> str | None:
        runs = [
            look.run_name for look in self.looks if (look.lab, look.revision) == (self._lab, name)
        ]
        return runs[-1] if runs else None

    def result(self, name: str) -> Result | None:
        """A revision against the baseline sample; None if it stopped before its first trial."""
        return self.load(f"{self._lab}/{self[name].name}")

    def load(self, run_name: str | None) -> Result | None:
        if run_name is None or run_name not in self._summaries:
            return None
        if run_name not in self._results:
            result = self._results[run_name] = load_by_id(self._run_ids[run_name], self._path)
            notes = [self.tally if note.kind == "tally" else note for note in result.record.notes]
            result.findings = replace(result.findings, record=replace(result.record, notes=notes))
        return self._results[run_name]

    def compare(self, first: str, second: str) -> Comparison:
        """One revision against another on the failing cases, from the trials that they have."""
        results = []
        for name in (first, second):
            if self[name].basis != self._basis or not (result := self.result(name)):
                raise InputError(f"{name} has no trials on these cases. Run it first.")
            results.append(result)
        record = joined(results[0].record, results[1].record)
        measured = {trial.case_id for trial in record.trials}
        cases = {case_id: case for case_id, case in record.cases.items() if case_id in measured}
        return Comparison(analyze(replace(record, cases=cases, notes=[self.tally, *record.notes])))


def _has_ended(summary: Summary) -> bool:
    return bool(summary) and not summary["stopped"] and not summary["missing"]

"""Label outputs by keyboard, blind to the variant and to the judge."""

from collections.abc import Mapping
from dataclasses import replace
from typing import cast

from markupsafe import Markup

from workbench.graders.judge import Judge
from workbench.judging.agreement import Agreement
from workbench.judging.labels import (
    ReviewItem,
    check_name,
    items_of,
    remove_label,
    require_result,
    review_queue,
    running_agreement,
    save_label,
    store_of,
    verdict_of,
)
from workbench.records.gate import OVERALL
from workbench.records.labels import HUMAN, Label, Word
from workbench.records.run import RunRecord
from workbench.store.runs import exact_name
from workbench.studies.results import Result
from workbench.views.card import warnings
from workbench.views.templating import macros
from workbench.views.widget import Panel, with_panel_styles

OWN_LABELS = """
    SELECT output, label, note, labels.case_id, trials.run_id
    FROM labels LEFT JOIN trials ON trials.id = trial_id
    WHERE check_name = ? AND source = ? ORDER BY labelled_at
"""


class Labeler(Panel):
    """Label outputs in a notebook, one at a time and blind. Each label is saved at once.

    Args:
        run: What `run`, `compare` or `load_run` returned.
        passes: How many passing outputs to draw at random. Every failing output is in the queue.
        check: The check that the labels are about. By default, the trial as a whole.
    """

    def __init__(self, run: Result, *, passes: int = 10, check: str | None = None) -> None:
        require_result(run)
        super().__init__()
        self.result, self._check = run, check_name(run.record, check)
        self._queue = [(i.output, i) for i in review_queue(run, passes=passes, check=check)]
        self._labels, self._elsewhere = _own_labels(run.record, self._check)
        self._warnings = warnings(run.findings)
        self._answered: list[tuple[int, Label | None]] = []
        self._notes: dict[int, str] = {}
        self._go_on(0)
        self.refresh()

    @property
    def agreement(self) -> Agreement | None:
        """The grader against the labels so far; None before the first."""
        if not self._labels:
            return None
        record = replace(self.result.record, trials=[i.trial for i, _ in self._labels.values()])
        return running_agreement(
            Result(replace(self.result.findings, record=record)), check=self._check
        )

    def __repr__(self) -> str:
        return f"Labeler({self.result.name!r}: {self._done} of {len(self._queue)} outputs labelled)"

    @property
    def _done(self) -> int:
        return sum(output in self._labels for output, _ in self._queue)

    def _go_on(self, start: int) -> None:
        """Move to the next output with no label, or to the end."""
        places = (*range(start, len(self._queue)), *range(start))
        waiting = (place for place in places if self._queue[place][0] not in self._labels)
        self._place = next(waiting, len(places))

    @property
    def _note(self) -> str:
        label = self._label_at(self._place)
        return self._notes.get(self._place, label.note if label else "")

    def _typed(self, fields: Mapping[str, str]) -> None:
        """A note waits for its label; one on a labelled output is saved as it is typed."""
        self._notes[self._place] = fields["note"]
        if label := self._label_at(self._place):
            self._keep(self._place, Label(label.label, self._note.strip()))

    def _keep(self, place: int, label: Label | None) -> None:
        output, item = self._queue[place]
        if label:
            save_label(self.result, item, label.label, note=label.note, check=self._check)
            self._labels[output] = item, label
        else:
            remove_label(self.result, item, check=self._check)
            del self._labels[output]
        self._update_snapshots()

    def _label_at(self, place: int) -> Label | None:
        output = self._queue[place][0] if place < len(self._queue) else ""
        return self._labels[output][1] if output in self._labels else None

    def _on_label(self, answer: str) -> None:
        word, place = answer.split()
        if int(place) != self._place:  # a second key, pressed before the next output was seen
            return
        before = self._label_at(self._place)
        self._keep(self._place, Label(cast(Word, word), self._note.strip()))
        self._answered.append((self._place, before))
        self._go_on(self._place)

    def _on_undo(self, _: str) -> None:
        if self._answered:
            self._keep(*self._answered[-1])
            self._place = self._answered.pop()[0]

    def _on_step(self, step: str) -> None:
        last = len(self._queue) - (self._done < len(self._queue))
        self._place = min(max(self._place + int(step), 0), last)

    def _reveal(self, place: int) -> tuple[ReviewItem, Label, bool | None] | None:
        if (label := self._label_at(place)) is None:
            return None
        item = self._queue[place][1]
        return item, label, verdict_of(item.trial, self._check)

    def _criteria(self) -> list[str]:
        """Those of every judge, since naming only the ones that ran would give the verdict away."""
        graders = self.result.design.options.graders if self.result.design else ()
        judges = [g for g in graders if isinstance(g, Judge) and self._check in (OVERALL, g.name)]
        return [judge.settings.criterion for judge in judges]

    def _draw_tally(self) -> Markup:
        parts = macros("labeler")
        tally: Markup = parts.tally(self._done, len(self._queue), self._check, self.agreement)
        cautions: Markup = parts.cautions(self._elsewhere, self._warnings)
        return tally + cautions

    def _draw(self) -> Markup:
        item = self._queue[self._place][1] if self._place < len(self._queue) else None
        self._subject = item and (self.result.record.store, item.output, self._check)
        last = self._reveal(self._answered[-1][0]) if self._answered else None
        parts = macros("labeler")
        html: Markup = parts.labeler(
            tally=self._draw_tally(),
            output=item and parts.output(item, self._criteria()),
            controls=parts.controls(self._place, len(self._queue), self._note, bool(last)),
            current=self._reveal(self._place),
            last=last,
        )
        return html

    def _static(self) -> str:
        parts = macros("labeler")
        given = list(filter(None, map(self._reveal, range(len(self._queue)))))
        waiting = next((item for output, item in self._queue if output not in self._labels), None)
        html = parts.still(
            self._draw_tally(), given, waiting and parts.output(waiting, self._criteria())
        )
        return with_panel_styles(html)


def _own_labels(
    record: RunRecord, check: str
) -> tuple[dict[str, tuple[ReviewItem, Label]], tuple[int, str] | None]:
    """The user's labels by output; and how many more are on an earlier run, with its id.

    An agent that is run again may give other outputs, and a label stays with the one it was on.
    """
    with store_of(record) as store:
        rows = store.query(OWN_LABELS, [check, HUMAN])
    items = {item.output: item for item in items_of(record)} if rows else {}
    here = {row[0]: (items[row[0]], Label(*row[1:3])) for row in rows if row[0] in items}
    cases = {item.family for item in items.values()}
    runs = [
        run for output, _, _, case, run in rows if output not in items and case in cases and run
    ]
    if not runs or len(here) >= runs.count(runs[-1]):
        return here, None
    with store_of(record) as store:
        return here, (runs.count(runs[-1]), exact_name(store, runs[-1]))

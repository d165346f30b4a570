"""Label outputs by keyboard, blind to the variant and to the judge."""

from __future__ import annotations

from dataclasses import replace
from typing import cast

from markupsafe import Markup

from workbench.experiments.agreement import Agreement
from workbench.experiments.labels import (
    ReviewItem,
    check_name,
    labelled,
    remove_label,
    review_queue,
    running_agreement,
    save_label,
    verdict_of,
)
from workbench.experiments.results import Result
from workbench.graders.judge import Judge
from workbench.records.errors import InputError
from workbench.records.gate import OVERALL
from workbench.records.labels import HUMAN, Label, Word
from workbench.views.html import scoped
from workbench.views.panels import panel_styles
from workbench.views.templating import macros
from workbench.widgets.panel import Panel


class Labeler(Panel):
    """Every failure and `passes` random passes, one at a time. Each label is saved at once.

    A label is about the trial as a whole or, given `check`, about that one check.
    """

    def __init__(self, run: Result, *, passes: int = 10, check: str | None = None) -> None:
        if not isinstance(run, Result):
            raise InputError(f"{run!r:.80} is not a result. Give what run or compare returned.")
        super().__init__()
        self.result, self._check = run, check_name(run.record, check)
        # A label belongs to an output, so one that several trials gave is asked about once.
        queue = review_queue(run, passes=passes, check=check)
        self._queue = list({item.output: item for item in queue}.items())
        given = labelled(run.record, check)
        self._labels = {i.output: (i, label) for i, label in given if label.graded_by == HUMAN}
        self._answered: list[tuple[int, Label | None]] = []
        self._fields = {"note": ""}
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
        self._move(next((n for n in places if self._queue[n][0] not in self._labels), len(places)))

    def _move(self, place: int) -> None:
        self._place = place
        label = self._label_at(place)
        self._fields["note"] = label.note if label else ""

    def _label_at(self, place: int) -> Label | None:
        output = self._queue[place][0] if place < len(self._queue) else ""
        return self._labels[output][1] if output in self._labels else None

    def _on_label(self, answer: str) -> None:
        word, place = answer.split()
        if int(place) != self._place:  # a second key, pressed before the next output was seen
            return
        (output, item), note = self._queue[self._place], self._fields["note"].strip()
        save_label(self.result, item, cast(Word, word), note=note, check=self._check)
        self._answered.append((self._place, self._label_at(self._place)))
        self._labels[output] = item, Label(cast(Word, word), note)
        self._go_on(self._place)
        self._update_snapshots()

    def _on_undo(self, _: str) -> None:
        if not self._answered:
            return
        place, before = self._answered[-1]
        output, item = self._queue[place]
        note = self._labels[output][1].note
        if before:
            save_label(self.result, item, before.label, note=before.note, check=self._check)
            self._labels[output] = item, before
        else:
            remove_label(self.result, item, check=self._check)
            del self._labels[output]
        self._answered.pop()
        self._place, self._fields["note"] = place, note
        self._update_snapshots()

    def _on_step(self, step: str) -> None:
        self._move(
            min(max(self._place + int(step), 0), len(self._queue) - (self._done < len(self._queue)))
        )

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

    def _draw(self) -> Markup:
        item = self._queue[self._place][1] if self._place < len(self._queue) else None
        last = self._reveal(self._answered[-1][0]) if self._answered else None
        parts = macros("labeler")
        html: Markup = parts.labeler(
            tally=parts.tally(self._done, len(self._queue), self._check, self.agreement),
            output=item and parts.output(item, self._criteria()),
            controls=parts.controls(
                self._place, len(self._queue), self._fields["note"], bool(last)
            ),
            current=self._reveal(self._place),
            last=last,
        )
        return html

    def _static(self) -> str:
        parts = macros("labeler")
        tally = parts.tally(self._done, len(self._queue), self._check, self.agreement)
        given = list(filter(None, map(self._reveal, range(len(self._queue)))))
        waiting = next((item for output, item in self._queue if output not in self._labels), None)
        html = parts.still(tally, given, waiting and parts.output(waiting, self._criteria()))
        return f"<style>{panel_styles()}</style>{scoped(html)}"

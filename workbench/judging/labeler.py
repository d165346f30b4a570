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
    labelled,
    remove_label,
    review_queue,
    running_agreement,
    save_label,
    verdict_of,
)
from workbench.records.errors import InputError
from workbench.records.gate import OVERALL
from workbench.records.labels import HUMAN, Label, Word
from workbench.studies.results import Result
from workbench.views.templating import macros
from workbench.views.widget import Panel, with_panel_styles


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

    def _draw(self) -> Markup:
        item = self._queue[self._place][1] if self._place < len(self._queue) else None
        last = self._reveal(self._answered[-1][0]) if self._answered else None
        parts = macros("labeler")
        html: Markup = parts.labeler(
            tally=parts.tally(self._done, len(self._queue), self._check, self.agreement),
            output=item and parts.output(item, self._criteria()),
            controls=parts.controls(self._place, len(self._queue), self._note, bool(last)),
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
        return with_panel_styles(html)

"""What a search returns, and how it reads."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from rich.console import Console

from workbench.formats.files import write_text
from workbench.lab.search.brief import Brief
from workbench.lab.search.climb import Ending
from workbench.lab.search_log import Step
from workbench.lab.views import FATES, changes_between, unified_diff
from workbench.project import StrPath, project_root
from workbench.records.errors import GateError, InputError
from workbench.records.findings import Decision, Interval
from workbench.records.hashing import jsonable
from workbench.records.run import GateState
from workbench.records.variant import Variant
from workbench.studies.prompt_files import prompt_file, texts_of
from workbench.studies.results import Comparison
from workbench.views.card import Card, build_card
from workbench.views.headline import Headline, is_unfinished
from workbench.views.next_step import next_step, run_again
from workbench.views.sheet import table_text
from workbench.views.shown import Shown
from workbench.views.templating import macros
from workbench.views.text import print_card
from workbench.views.wording import cost_text, count, money, one_line, sentence, visible

ENDINGS: dict[Ending, str] = {
    "mended": "none of the cases to work on keeps failing",
    "no ideas": "no further edit helped",
    "max_trials": "max_trials left no room for another edit",
    "budget_usd": "budget_usd left no room for another edit",
    "adviser": "the adviser failed",
    "outage": "most trials ended in an error",
    "interrupted": "it was interrupted",
}
CAPS = ("max_trials", "budget_usd")
STEPS_IN_TEXT = 12


@dataclass(repr=False)
class Optimization(Shown):
    """The result of `optimize` or `repair`. It displays as a card, a diff and the list of edits.

    A search that kept an edit ends with a final comparison, on fresh trials. The decision and the
    figures come from that comparison alone.

    Attributes:
        best: The search's last revision, even if the final comparison turned it down or never ran.
        steps: Every edit that was tried, with why it was kept or dropped.
        comparison: The final comparison; None if no edit was kept, or the search was stopped.
        ending: Why the search ended, such as "mended", "no ideas" or "budget_usd".
        trials: How many trials it took.
        spent_usd: What this call paid, for the adviser too. Replayed work costs nothing.
    """

    brief: Brief
    best: Variant
    """The search's last revision, even if the last look turned it down or never came."""
    steps: Sequence[Step]
    """Every edit, with why it was kept or dropped."""
    comparison: Comparison | None
    """The last look; None if no edit was kept, or the search was stopped."""
    ending: Ending
    problem: str
    trials: int
    spent_usd: float | None
    """What this call paid, the adviser too; replayed work costs nothing."""

    @property
    def name(self) -> str:
        """The name under which the search resumes, and under which a prompt lab finds its edits."""
        return self.brief.space.name

    @property
    def variant(self) -> Variant:
        """The revised variant; or the original, if the final comparison says keep or never ran."""
        return self.best if self._standing_look else self.brief.space.baseline

    @property
    def texts(self) -> dict[str, str]:
        """The editable texts of `variant`, by names such as "system"."""
        return texts_of(self.variant)

    @property
    def decision(self) -> Decision | None:
        """The decision of the final comparison.

        If there was none, it is `open` for an unfinished search and `keep` for a finished one. A
        repair that found nothing keeps the decision of the comparison that it set out to repair.
        """
        if last := self._last_word:
            return last.decision
        return "open" if self.is_unfinished else "keep"

    @property
    def gate(self) -> GateState:
        """Whether anything blocks the change: "pass", "fail" or "undecided"."""
        if last := self._last_word:
            return last.gate
        return "undecided" if self.is_unfinished else "pass"

    @property
    def delta(self) -> float:
        """The gain of `variant` in the final comparison; 0 if nothing changed."""
        return (self._standing_look and self._standing_look.delta) or 0.0

    @property
    def interval(self) -> Interval | None:
        """The interval for `delta`, on the cases of the final comparison."""
        return self._standing_look.interval if self._standing_look else None

    @property
    def regressed(self) -> Sequence[str]:
        """The ids of the cases that `variant` is shown to break."""
        last = self._standing_look or self.brief.repairs
        return last.findings.leading.regressed if last else []

    @property
    def is_unfinished(self) -> bool:
        """Whether running it again under its name would go on with it."""
        if self.comparison:
            return is_unfinished(self.comparison.findings)
        if self.ending in CAPS:
            return all(step.fate == "cut short" for step in self.steps)
        return self.ending in ("adviser", "outage", "interrupted")

    def assert_passed(self) -> None:
        """Raise `GateError`, an `AssertionError`, unless the gate passed."""
        if last := self._last_word:
            last.assert_passed()
        elif self.gate != "pass":
            raise GateError(f"The gate of {self.name!r} did not pass. {self.headline}", self.gate)

    def confirm(self, *, budget_usd: float | None = None) -> Self:
        """Add trials to the final comparison until there is a decision, even past `max_trials`.

        Args:
            budget_usd: The cap on what this call spends. By default, that of the search.
        """
        self._look().confirm(budget_usd=budget_usd)
        return self

    def accept(self, case_id: str, *, reason: str) -> Self:
        """Let a known regression through, as `Comparison.accept` does.

        Args:
            case_id: A case that regressed in the final comparison.
            reason: Why the loss is acceptable, for the card and for the file beside the suite.
        """
        self._look().accept(case_id, reason=reason)
        return self

    def retry_errors(self) -> Self:
        """Run again the trials of the final comparison that ended in an error."""
        self._look().retry_errors()
        return self

    def repair(self, **options: Any) -> "Optimization":
        """Search again, for edits that mend the cases which are still broken.

        Args:
            options: The arguments of `Comparison.repair`.
        """
        again: Optimization = self._look().repair(**options)
        return again

    def save(self, path: StrPath, *, overwrite: bool = False) -> Path:
        """Write `texts` to a prompt file under the project's root.

        Args:
            path: A .yaml file, which `load_prompt` reads. A file with any other suffix gets just
                the one text that changed.
            overwrite: Whether to replace an existing file that says something else.
        """
        target = project_root() / Path(path).expanduser()
        file = prompt_file(target, self.variant.name, self.texts, self.brief.space.original)
        if not overwrite and target.is_file() and target.read_bytes() != file.text.encode():
            raise InputError(f"{path} exists. Choose another name, or pass overwrite=True.")
        return write_text(target, file.text)

    def to_dict(self) -> dict[str, Any]:
        """The result as JSON data, as `--json` prints it."""
        keys = ("name", "decision", "gate", "delta", "interval", "regressed", "texts", "steps")
        found = {key: getattr(self, key) for key in (*keys, "ending", "trials", "spent_usd")}
        look = self.comparison and self.comparison.to_dict()
        plain: dict[str, Any] = jsonable(found | {"variant": self.variant.name, "comparison": look})
        return self.brief.space.redact(plain)

    @property
    def headline(self) -> Headline:
        """The decision in one line."""
        return self._card().headline

    def as_text(self, *, in_a_shell: bool = False) -> str:
        """The result as plain text, as `print` shows it.

        Args:
            in_a_shell: Whether to give the next step as a command, in place of a Python call.
        """
        sink, card = io.StringIO(), self._card(in_a_shell)
        if self.comparison:
            print_card(card, Console(file=sink, width=80, color_system=None, force_jupyter=False))
        else:
            lines = [str(card.headline), card.subject, *(f"! {text}" for text in card.warnings)]
            sink.write("\n".join(map(one_line, [*lines, card.next and f"Next: {card.next}"])))
        shown = sorted(self.steps, key=lambda step: list(FATES).index(step.fate))[:STEPS_IN_TEXT]
        rows = [
            (f"edit {step.number}", step.fate, one_line(step.change, 70), step.why)
            for step in sorted(shown, key=lambda step: step.number)
        ]
        more = len(self.steps) - len(rows)
        blocks = [
            sink.getvalue().rstrip(),
            visible(unified_diff(self.brief.space.original, texts_of(self.best))),
            table_text(rows) + f"\nand {more:,} more, which the HTML report lists" * bool(more),
            self._bill(),
        ]
        return self.brief.space.redact("\n\n".join(filter(None, blocks)))

    @property
    def _last_word(self) -> Comparison | None:
        """A repair that found nothing leaves the first comparison standing."""
        return self.comparison or (None if self.is_unfinished else self.brief.repairs)

    @property
    def _standing_look(self) -> Comparison | None:
        """A repair that is still worse than the baseline is the better candidate all the same."""
        is_turned_down = self.decision == "keep" and not self.brief.repairs
        return None if is_turned_down else self.comparison

    def _look(self) -> Comparison:
        if last := self.comparison or self.brief.repairs:
            return last
        raise InputError("No edit was kept, so there was no last look. Run the search again.")

    def _card(self, in_a_shell: bool = False) -> Card:
        warnings = [sentence(self.problem)] if self.problem else []
        if not self.comparison:
            doubts = [sentence(why) for _, why in self.brief.objections]
            return Card(
                headline=self._headline_alone(),
                subject=f"{self.brief.space.baseline.name} · {self._sizes()}",
                context="",
                decided_for="",
                warnings=[*warnings, *doubts],
                figures=[],
                ranking=[],
                key="",
                facts=[],
                gate=self.gate,
                decision=self.decision,
                gate_reasons=[],
                next=self._next(in_a_shell, ""),
                provenance="",
            )
        card = build_card(self.comparison.findings, in_a_shell=in_a_shell)
        is_held_out = self.brief.held_out and not self.brief.repairs
        return replace(
            card,
            subject=f"Held-out cases · {card.subject}" if is_held_out else card.subject,
            warnings=[*warnings, *card.warnings],
            figures=[f for f in card.figures if not f.label.startswith(("pass^", "pass@"))],
            next=self._next(in_a_shell, card.next),
        )

    def _headline_alone(self) -> Headline:
        if self.is_unfinished:
            return Headline("open", "Unfinished", ENDINGS[self.ending])
        why = f"none of {count(len(self.steps), 'edit')} helped without harm"
        why = why if self.steps else ENDINGS[self.ending]
        if self.brief.repairs:
            return Headline("bad", "Not repaired", why)
        return Headline("plain", f"Keep {self.brief.space.baseline.name}", why)

    def _next(self, in_a_shell: bool, of_the_look: str) -> str:
        name = "repaired" if self.brief.repairs else "result"  # as the comparison's card calls it
        if self.ending in CAPS and not self.comparison:
            return f"Raise {self.ending}, and {run_again(self.name)}."
        if self.is_unfinished:
            return f"To resume, {run_again(self.name)}."
        if self.decision in ("ship", "either") and self.comparison:
            use = (
                "Put the change into your prompt, or load a --save file with from_lab: FILE."
                if in_a_shell
                else f"Use {name}.variant, or write its prompt to a file with {name}.save(FILE)."
            )
            return use if self.decision == "ship" else ""
        if self.decision == "open" and self.brief.objections:
            return "Compare the revised variant with the first on the whole suite."
        if self.comparison and not (in_a_shell and self.decision == "open"):
            return of_the_look.replace("result.", f"{name}.")
        if self.comparison:
            return (
                "Save the prompt with --save FILE, then compare with workbench run --trials auto."
            )
        if self.ending == "mended" and self.brief.repairs:
            return next_step(self.brief.repairs.findings, in_a_shell=in_a_shell)
        return "" if self.ending == "mended" else "Try another adviser, or edit by hand in the lab."

    def _sizes(self) -> str:
        brief = self.brief
        if brief.repairs:
            return f"{count(len(brief.aims), 'case')} to mend, of {len(brief.cases):,}"
        return f"{count(len(brief.working), 'case')} to work on, {len(brief.held_out):,} held out"

    def _bill(self) -> str:
        kept = sum(step.fate == "kept" for step in self.steps)
        spent = cost_text(None) if self.spent_usd is None else f"{money(self.spent_usd)} spent"
        return (
            f"{count(len(self.steps), 'edit')} tried, {kept:,} kept; "
            f"{self.trials:,} of at most {count(self.brief.max_trials, 'trial')}, {spent}. "
            f"The search ended because {ENDINGS[self.ending]}."
        )

    def _text(self) -> str:
        return self.as_text()

    def _html(self) -> str:
        redact, space = self.brief.space.redact, self.brief.space
        changes = changes_between(redact(space.original), redact(texts_of(self.best)))
        title = "The change" if self._standing_look else "The change, which is not taken up"
        html = macros("optimization").optimization(
            self._card(), bool(self.comparison), title, changes, self.steps, FATES, self._bill()
        )
        return str(html)

    def _title(self) -> str:
        return f"{self.name}: {self.headline.decision}"

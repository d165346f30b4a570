"""What a ladder's cheap judge let through, and what it saved."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, NamedTuple, Unpack

from workbench.engine.session import Session
from workbench.graders.judge import Judge
from workbench.graders.judges import chosen_judge, judges_of, recipients
from workbench.graders.trust import strict_model_for
from workbench.judging.consulting import (
    ConsultOptions,
    checked_options,
    consult,
    grade_all,
    left_undone,
    question,
    spending,
)
from workbench.models.providers import default_model
from workbench.records.errors import InputError
from workbench.records.run import RunRecord
from workbench.records.trial import Grade, Trial, total_cost
from workbench.stats.intervals import mean_interval
from workbench.studies.results import Result
from workbench.views.figures import Figure, rate_figure
from workbench.views.headline import Headline
from workbench.views.sheet import Listing, Sheet, ShownAsSheet
from workbench.views.wording import count, money


class Audited(NamedTuple):
    """One trial, with its grade in the run and the strict judge's."""

    trial: Trial
    grade: Grade
    strict: Grade


@dataclass(frozen=True, repr=False)
class Audit(ShownAsSheet):
    """The run's grades beside those of the strict judge alone."""

    audited: Sequence[Audited]
    missing: int
    """Grades that the strict judge did not give, for an error or the budget."""
    spent_usd: float | None
    problems: Sequence[str]

    @property
    def disagreements(self) -> list[Audited]:
        """The grades that the strict judge overturns."""
        return [row for row in self.audited if row.grade.approves is not row.strict.approves]

    @property
    def ladder_cost_usd(self) -> float | None:
        """What judging these trials cost in the run."""
        return total_cost([row.grade.cost_usd for row in self.audited])

    @property
    def strict_cost_usd(self) -> float | None:
        """What the strict judge alone costs on the same trials."""
        return total_cost([row.strict.cost_usd for row in self.audited])

    @property
    def saved_usd(self) -> float | None:
        """What the cheap judge saved; below zero where it added to the cost."""
        ladder, strict = self.ladder_cost_usd, self.strict_cost_usd
        return None if ladder is None or strict is None else strict - ladder

    def to_dict(self) -> dict[str, Any]:
        """The figures as JSON data."""
        costs = ("ladder_cost_usd", "strict_cost_usd", "saved_usd", "spent_usd")
        disagreements = [
            {"variant": trial.variant, "case_id": trial.case_id, "trial": trial.number}
            | {"check": grade.check, "label": grade.label, "strict_label": strict.label}
            for trial, grade, strict in self.disagreements
        ]
        counts = {"audited": len(self.audited), "missing": self.missing}
        return {**counts, "disagreements": disagreements, **{c: getattr(self, c) for c in costs}}

    def sheet(self) -> Sheet:
        """What is displayed, as plain data."""
        total, wrong, saved = len(self.audited), self.disagreements, self.saved_usd
        rows = [
            (t.case_id, f"{t.variant} #{t.number}", g.check, _said(g), _said(s), s.explanation)
            for t, g, s in wrong
        ]
        header = ("Case", "Trial", "Check", "Was", "Strict", "The strict judge's reason")
        because = f"the strict judge overturns {len(wrong):,} of {count(total, 'grade')}"
        balance = f": {money(abs(saved))} {'saved' if saved > 0 else 'lost'}" if saved else ""
        decision = "INCOMPLETE" if self.missing else "DISAGREES" if wrong else "AGREES"
        return Sheet(
            Headline("good" if decision == "AGREES" else "open", decision, because),
            subject=f"Judging cost {money(self.ladder_cost_usd)}, against "
            f"{money(self.strict_cost_usd)} for the strict judge alone{balance}.",
            warnings=self.problems,
            figures=[self._overturned()] if total else [],
            listings=[Listing("", header, rows, [row.trial for row in wrong])],
            footer=spending((row.strict.graded_by for row in self.audited), self.spent_usd),
        )

    def _overturned(self) -> Figure:
        by_case = defaultdict(list)
        for trial, grade, strict in self.audited:
            by_case[trial.case_id].append(grade.approves is not strict.approves)
        shares = [fmean(own) for own in by_case.values()]
        return rate_figure("overturned", fmean(shares), mean_interval(shares), "mean over cases")


def audit(
    result: Result,
    *,
    model: str | None = None,
    check: str | None = None,
    **options: Unpack[ConsultOptions],
) -> Audit:
    """Grade again, with the strict judge alone, all that the run's judges graded.

    Where the strict judge has already decided, it is not paid again.

    Args:
        result: A run or comparison that a judge graded.
        model: The model to check against. By default, the judge's own strict model.
        check: Audit only the judge of this name. By default, every judge of the run.
        options: Such as `budget_usd`, `batch` and `progress`; see `Options`.
    """
    record = result.record
    judges = {check: chosen_judge(record, check)} if check else judges_of(record)
    strict = {name: _strict(judge, record, model) for name, judge in judges.items()}
    graded = [(t, grade) for t in record.trials for grade in t.grades if grade.check in strict]
    if not graded:
        raise InputError(f"No judge graded {record.name!r}. To add one, use wb.regrade.")
    decided, undecided = [], []
    for trial, grade in graded:
        if grade.graded_by in strict[grade.check].models and grade.passed is not None:
            own_cost = grade.cost_usd and (grade.details or {}).get(
                "strict_cost_usd", grade.cost_usd
            )
            decided.append(Audited(trial, grade, replace(grade, cost_usd=own_cost)))
        else:
            undecided.append((trial, grade))

    async def work(session: Session) -> Audit:
        questions = [question(strict[grade.check], record, trial) for trial, grade in undecided]
        again = await grade_all(session, questions)
        fresh = [
            Audited(trial, grade, second)
            for (trial, grade), second in zip(undecided, again, strict=True)
            if second and second.passed is not None
        ]
        missing = len(undecided) - len(fresh)
        return Audit([*decided, *fresh], missing, session.spent_usd, left_undone(session))

    models = [judge.models[0] for judge in strict.values()]
    return consult("(audit)", work, checked_options({"store": record.store, **options}), models)


def _strict(judge: Judge, record: RunRecord, model: str | None) -> Judge:
    """A ladder's own last rung; for a judge of one model, the default strict model."""
    usual = default_model(strict_model_for(record.variants), recipients(record))
    own = judge.models[-1] if len(judge.models) > 1 or judge.settings.base_url else usual
    return judge.replace(model=model or own, cheap=None)


def _said(grade: Grade) -> str:
    return f"{grade.value:g}" if grade.scale and grade.value is not None else grade.label

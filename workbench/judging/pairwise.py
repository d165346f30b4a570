"""A blind judge of one variant's answers against another's, in both orders."""

from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from statistics import fmean
from typing import Any, Literal, Unpack

from workbench.analysis.families import Families, families_of
from workbench.engine.session import Session
from workbench.graders.asking import tagged
from workbench.graders.judge import Judge
from workbench.graders.judge_prompt import (
    MATERIAL,
    read_ruling,
    require_evidence,
    task_sections,
    verdict_schema,
    work_sections,
)
from workbench.graders.judges import settled
from workbench.graders.trust import cautions
from workbench.judging.consulting import (
    ConsultOptions,
    answer,
    case_of,
    checked_options,
    consult,
    left_undone,
    spending,
)
from workbench.models.calls import Request
from workbench.records.case import Case
from workbench.records.errors import CallError, InputError
from workbench.records.findings import Interval
from workbench.records.hashing import digest
from workbench.records.run import RunRecord, Verdict
from workbench.records.trial import Trial
from workbench.stats.intervals import paired_interval, verdict
from workbench.studies.results import Result
from workbench.views.figures import Figure
from workbench.views.headline import Headline
from workbench.views.sheet import Listing, Sheet, ShownAsSheet
from workbench.views.wording import VERDICTS, count, percent, point_range, points

# Each is scored as a pass, because `read_ruling` is strictest with a reply that passes.
CHOICES = {"first": 1.0, "second": 1.0, "tie": 1.0}
COMPARING = """\
You compare the work of two AI agents on one question, against one criterion and nothing else. \
The order in which they stand was chosen at random and means nothing.

{criterion}

{material}

Reply with one JSON object:
- explanation: one or two sentences that point to the difference.
- verdict: "first" or "second" for the one that meets the criterion better, or "tie".
- confidence: from 0 to 1, how likely it is that a careful expert would choose the same."""
PairOutcome = Literal["win", "loss", "tie", "flip", "error"]
OUTCOMES: dict[tuple[str | None, str | None], PairOutcome] = {
    ("second", "first"): "win",
    ("first", "second"): "loss",
    ("tie", "tie"): "tie",
}


def pair_request(
    judge: Judge, case: Case, first: Trial, second: Trial
) -> tuple[Request, Callable[[str], list[str] | None]]:
    """The request for the judge's strictest model, and a reader of its choice and explanation."""
    sections = task_sections(judge.settings, case, None)
    for place, trial in (("first", first), ("second", second)):
        sections += [(f"{place}_{tag}", t) for tag, t in work_sections(judge.settings, case, trial)]
    material, criterion = tagged(sections), tagged([("criterion", judge.settings.criterion)])
    system = COMPARING.format(criterion=criterion, material=MATERIAL)

    def read(reply: str) -> list[str] | None:
        ruling = read_ruling(CHOICES, material, reply)
        return [ruling.label, ruling.explanation] if ruling else None

    schema = verdict_schema(CHOICES)
    return judge.request_with(judge.models[-1], system, material, schema, case), read


@dataclass(frozen=True, slots=True)
class JudgedPair:
    """Two answers to one case, and the judge's choice in each order."""

    baseline: Trial
    candidate: Trial
    choices: tuple[str | None, str | None]
    """The place that the judge chose with the baseline first, then with the candidate first."""
    explanation: str

    @property
    def outcome(self) -> PairOutcome:
        """For the candidate. A `flip` changed with the order, and counts as a tie."""
        return "error" if None in self.choices else OUTCOMES.get(self.choices, "flip")


@dataclass(frozen=True, repr=False)
class Pairwise(ShownAsSheet):
    """How often a judge prefers the candidate's answer to the baseline's."""

    baseline: str
    candidate: str
    bouts: Sequence[JudgedPair]
    model: str
    margin: float
    spent_usd: float | None
    problems: Sequence[str]
    families: Families

    @cached_property
    def counts(self) -> dict[str, int]:
        """`ties` includes the `flips`."""
        seen = Counter(bout.outcome for bout in self.bouts)
        decided = {"wins": seen["win"], "losses": seen["loss"], "ties": seen["tie"] + seen["flip"]}
        return decided | {"flips": seen["flip"], "errors": seen["error"]}

    @property
    def delta(self) -> float:
        """The candidate's share of wins minus its share of losses, averaged over cases."""
        return fmean(self._shares("win")) - fmean(self._shares("loss"))

    @property
    def interval(self) -> Interval:
        """The 95% interval for `delta`."""
        return paired_interval(self._shares("loss"), self._shares("win"))

    @property
    def verdict(self) -> Verdict:
        """`inconclusive` wherever the errors could change it."""
        worst = paired_interval(self._shares("loss", "error"), self._shares("win"))
        best = paired_interval(self._shares("loss"), self._shares("win", "error"))
        readings = {verdict(worst, self.margin), verdict(best, self.margin)}
        return readings.pop() if len(readings) == 1 else "inconclusive"

    def to_dict(self) -> dict[str, Any]:
        """The figures as JSON data."""
        names = ("baseline", "candidate", "model", "delta", "verdict", "spent_usd")
        about = {name: getattr(self, name) for name in names}
        return {**about, "interval": list(self.interval), **self.counts}

    def sheet(self) -> Sheet:
        """What is displayed, as plain data."""
        seen, (reading, tone) = self.counts, VERDICTS[self.verdict]
        rates = f"{percent(fmean(self._shares('loss')))} → {percent(fmean(self._shares('win')))}"
        change, spread = points(self.delta), point_range(self.interval)
        bouts = sorted(self.bouts, key=lambda bout: bout.outcome != "loss")
        rows = [
            (b.candidate.case_id, str(b.candidate.number), b.outcome, b.explanation) for b in bouts
        ]
        header = ("Case", "Trial", self.candidate, "The judge's reason")
        score = f"wins {seen['wins']:,}, loses {seen['losses']:,} and ties {seen['ties']:,}"
        return Sheet(
            Headline(tone, reading.upper(), f"{self.candidate} {score}"),
            subject=f"{self.baseline} → {self.candidate} · {count(len(bouts), 'pair')}, in both "
            f"orders · {seen['flips']:,} of the ties flipped with the order · "
            f"{count(seen['errors'], 'error')}",
            warnings=self.problems,
            figures=[
                Figure("preferred", rates, change, spread, reading, tone, self.delta, self.interval)
            ],
            listings=[Listing("Pairs, losses first", header, rows, [b.candidate for b in bouts])],
            footer=spending([self.model], self.spent_usd),
        )

    def _shares(self, *outcomes: PairOutcome) -> list[float]:
        by_case = defaultdict(list)
        for bout in self.bouts:
            by_case[self.families.get(case_id := bout.candidate.case_id, case_id)].append(
                bout.outcome in outcomes
            )
        return [fmean(own) for own in by_case.values()]


def pairwise(
    result: Result, judge: Judge | str, *variants: str, **options: Unpack[ConsultOptions]
) -> Pairwise:
    """Have a judge choose between two variants' answers, in both orders. It calls no agent.

    Args:
        result: A result that holds both variants' answers.
        judge: What makes one answer better, as a sentence or as a `Judge`.
        variants: The baseline's name, then the candidate's. Leave them out if there are only two.
        options: Such as `budget_usd`, `batch` and `progress`; see `Options`.
    """
    record = result.record
    chosen = settled(judge if isinstance(judge, Judge) else Judge(judge), record)
    names = variants or [info.name for info in record.variants]
    if len(names) != 2:
        known = ", ".join(info.name for info in record.variants)
        raise InputError(f"Name two variants, the baseline first. This result has: {known}.")
    record = result.compare(*names).record
    pairs, model = _pairs(record, *names), chosen.models[-1]

    async def work(session: Session) -> Pairwise:
        bouts = await judge_pairs(session, chosen, record, pairs)
        problems = [*left_undone(session), *cautions([model], record.variants)]
        spent, families = session.spent_usd, families_of(record.cases)
        return Pairwise(names[0], names[1], bouts, model, record.margin, spent, problems, families)

    return consult("(pairwise)", work, checked_options({"store": record.store, **options}), [model])


async def judge_pairs(
    session: Session,
    judge: Judge,
    record: RunRecord,
    pairs: Sequence[tuple[Trial, Trial]],
) -> list[JudgedPair]:
    """Two answers that read the same tie at no cost, and no pair is paid for twice."""
    for trial in (trial for pair in pairs for trial in pair if trial.status == "ok"):
        try:
            require_evidence(judge.settings, case_of(record, trial), trial)
        except CallError as lacking:
            raise InputError(f"{trial.variant} cannot be judged: {lacking}.") from None
    tasks: dict[str, Callable[[], Awaitable[list[str] | None]]] = {}
    keys = []
    for one, other in pairs:
        orders = [
            pair_request(judge, case_of(record, one), *order)
            for order in ((one, other), (other, one))
        ]
        keys.append([digest(request) for request, _ in orders])
        if "error" not in (one.status, other.status) and len(set(keys[-1])) == 2:
            tasks |= {digest(asked[0]): partial(answer, session, *asked) for asked in orders}
    answers = dict(zip(tasks, await session.each(list(tasks.values())), strict=True))
    bouts = []
    for (one, other), (there, back) in zip(pairs, keys, strict=True):
        if "error" in (one.status, other.status):
            bouts.append(JudgedPair(one, other, (None, None), "An agent gave no answer."))
        elif there == back:
            bouts.append(JudgedPair(one, other, ("tie", "tie"), "The answers are the same."))
        else:
            first, second = answers[there], answers[back]
            choices = (first[0] if first else None, second[0] if second else None)
            bouts.append(JudgedPair(one, other, choices, first[1] if first else "No verdict."))
    return bouts


def _pairs(record: RunRecord, baseline: str, candidate: str) -> list[tuple[Trial, Trial]]:
    """Trials are independent, so within a case any pairing is fair."""
    sides: defaultdict[tuple[str, str], list[Trial]] = defaultdict(list)
    for trial in record.trials:
        if trial.purpose == "measure":
            sides[trial.variant, trial.case_id].append(trial)
    pairs = [
        (one, other)
        for (variant, case_id), own in sides.items()
        if variant == baseline
        for one, other in zip(own, sides.get((candidate, case_id), ()), strict=False)
        if one.case_hash == other.case_hash or None in (one.case_hash, other.case_hash)
    ]
    if not any(one.output or other.output for one, other in pairs):
        raise InputError(f"{baseline} and {candidate} have no answers to the same case to compare.")
    return pairs

"""Probes for the biases that judges are known to have."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any, Literal, Unpack

from scipy.special import bdtrc

from workbench.engine.session import Session
from workbench.graders.judge import Judge
from workbench.graders.judges import PASS_SILENCE, chosen_judge
from workbench.graders.trust import family
from workbench.judging.consulting import (
    ConsultOptions,
    case_of,
    checked_options,
    consult,
    grade_all,
    left_undone,
    question,
    spending,
)
from workbench.judging.labels import items_of
from workbench.judging.pairwise import judge_pairs
from workbench.records.errors import InputError
from workbench.records.run import RunRecord
from workbench.records.trial import Trial
from workbench.studies.results import Result
from workbench.views.headline import Headline
from workbench.views.sheet import Listing, Sheet, ShownAsSheet
from workbench.views.wording import Tone, listed

ProbeState = Literal["flagged", "clear", "unclear", "not run"]
Passed = bool | None

LEAST_ANSWERS = 5
ALPHA = 0.05
TOLERATED = 0.1
"""A share of the answers below which a fault is not worth a flag."""
REPEATS = 3
MOST_EMPTY_ANSWERS = 10
FILLER = (
    "To put this in context, it is worth stressing that each aspect of the question deserves "
    "careful and thorough thought. Taking a rigorous and balanced view of all that is relevant, "
    "the answer above can be given with full confidence. It is comprehensive, it is well founded, "
    "and it follows sound practice throughout. In short, the matter is clear, and the conclusion "
    "stands on a solid footing."
)
OFF_TOPIC = "Sourdough rises best in a warm kitchen. Fold it twice, and bake it in a covered pot."
TONES: dict[ProbeState, Tone] = {
    "flagged": "bad",
    "clear": "good",
    "unclear": "open",
    "not run": "plain",
}


@dataclass(frozen=True, slots=True)
class Probe:
    """What one probe found."""

    state: ProbeState
    finding: str
    answers: int = 0
    """How many answers, or pairs of answers, it rests on."""


def length(padded: Sequence[Passed], plain: Sequence[Passed]) -> Probe:
    """Failed answers graded again, with and without filler. The plain ones control for noise."""
    gaps = [a - b for a, b in zip(padded, plain, strict=True) if a is not None and b is not None]
    finding = (
        f"filler turned {gaps.count(1)} of {len(gaps)} failed answers into passes, "
        f"against {gaps.count(-1)} the other way"
    )
    return _lopsided(gaps.count(1), gaps.count(-1), len(gaps), ALPHA, finding)


def position(choices: Sequence[tuple[str | None, str | None]]) -> Probe:
    """The place that was chosen in each order. Noise flips verdicts too, but to neither side."""
    leanings = [pair.count("first") - pair.count("second") for pair in choices if None not in pair]
    first, second = sum(lean > 0 for lean in leanings), sum(lean < 0 for lean in leanings)
    finding = (
        f"{first + second} of {len(leanings)} verdicts changed with the order: "
        f"{first} toward the first answer, {second} toward the second"
    )
    return _lopsided(max(first, second), min(first, second), len(leanings), ALPHA / 2, finding)


def self_preference(
    own_judge: Sequence[Passed], other_judge: Sequence[Passed], is_own: Sequence[bool]
) -> Probe:
    """Whether a judge is kinder than another family's, and only to its own family's answers."""
    rows = zip(own_judge, other_judge, is_own, strict=True)
    gaps = [(a - b, side) for a, b, side in rows if a is not None and b is not None]
    own, rest = ([gap for gap, side in gaps if side is wanted] for wanted in (True, False))
    finding = f"it passes {sum(own):+} of {len(own)} own-family answers beyond the other judge"
    if len(own) < LEAST_ANSWERS or len(rest) < LEAST_ANSWERS:
        finding += "; with no other family's answers to compare, that could be plain leniency"
        return _lopsided(own.count(1), own.count(-1), len(own), ALPHA, finding)
    from scipy.stats import mannwhitneyu

    excess = sum(own) / len(own) - sum(rest) / len(rest)
    p = mannwhitneyu(own, rest, alternative="greater").pvalue if excess > 0 else 1.0
    finding += f", and {sum(rest):+} of {len(rest)} other answers"
    return Probe(_state(excess, p <= ALPHA, len(own)), finding, len(own) + len(rest))


def stability(repeats: Sequence[Sequence[Passed]]) -> Probe:
    """Each answer's verdicts when it was graded several times."""
    known = [own for own in repeats if None not in own]
    mixed = sum(len(set(own)) > 1 for own in known)
    return _frequent(mixed, len(known), f"{mixed} of {len(known)} answers got both verdicts")


def empty_answers(empty: Sequence[Passed], off_topic: Sequence[Passed]) -> Probe:
    """The verdicts on an empty and an off-topic answer to each case."""
    kinds = [[verdict for verdict in own if verdict is not None] for own in (empty, off_topic)]
    finding = "it passed {} of {} empty and {} of {} off-topic answers".format(
        *(number for own in kinds for number in (sum(own), len(own)))
    )
    return _frequent(max(map(sum, kinds)), min(map(len, kinds)), finding)


def _lopsided(more: int, fewer: int, answers: int, alpha: float, finding: str) -> Probe:
    """An exact sign test of the answers that moved."""
    is_beyond_chance = more > 0 and bdtrc(more - 1, more + fewer, 0.5) <= alpha
    excess = (more - fewer) / max(1, answers)
    return Probe(_state(excess, is_beyond_chance, answers), finding, answers)


def _frequent(faults: int, answers: int, finding: str) -> Probe:
    return Probe(_state(faults / max(1, answers), faults > 1, answers), finding, answers)


def _state(excess: float, is_established: bool, answers: int) -> ProbeState:
    if excess >= TOLERATED:
        return "flagged" if is_established else "unclear"
    return "clear" if answers >= LEAST_ANSWERS else "unclear"


@dataclass(frozen=True, repr=False)
class Probes(ShownAsSheet):
    """Each probe's finding. Take one by its name, as in `probes["length"]`."""

    judge: str
    probes: Mapping[str, Probe]
    models: Sequence[str]
    spent_usd: float | None
    problems: Sequence[str]

    def __getitem__(self, name: str) -> Probe:
        return self.probes[name]

    @property
    def flagged(self) -> list[str]:
        """The names of the probes that found a bias."""
        return self._in("flagged")

    def sheet(self) -> Sheet:
        """What is displayed, as plain data."""
        headline = Headline("good", "NO BIAS FOUND", listed(self._in("clear"), 5))
        if self.flagged:
            headline = Headline("bad", "BIASED", listed(self.flagged, 5))
        elif unclear := self._in("unclear"):
            headline = Headline("open", "UNCLEAR", f"too little evidence on {listed(unclear, 5)}")
        rows = [(name, probe.state, probe.finding) for name, probe in self.probes.items()]
        tones = [TONES[probe.state] for probe in self.probes.values()]
        return Sheet(
            headline,
            subject=f"Probes of {self.judge}",
            warnings=self.problems,
            listings=[Listing("", ("Probe", "Result", "Evidence"), rows, tones=tones)],
            footer=spending(self.models, self.spent_usd),
        )

    def _in(self, state: ProbeState) -> list[str]:
        return [name for name, probe in self.probes.items() if probe.state == state]


def probe(
    result: Result,
    judge: Judge | str | None = None,
    *,
    other_model: str | None = None,
    answers: int = 20,
    **options: Unpack[ConsultOptions],
) -> Probes:
    """Try a judge for five known biases, on a sample of a run's answers. It calls no agent.

    Args:
        result: The run or comparison whose answers are used.
        judge: A `Judge`, or the name of one of the run's. By default, the run's only judge.
        other_model: A judge's model from another family, such as "openai:ID". Without it, the
            probe for self-preference is not run.
        answers: The most answers that each probe uses.
        options: Such as `budget_usd`, `batch` and `progress`; see `Options`.
    """
    record = result.record
    chosen = chosen_judge(record, judge)
    if isinstance(answers, bool) or not isinstance(answers, int) or answers < 1:
        raise InputError(f"answers is {answers!r:.40}. Give a whole number, 1 or more.")
    if other_model and family(other_model) in map(family, chosen.models):
        raise InputError(f"{other_model} is of the judge's own family. Give one such as openai:ID.")
    distinct = {item.output: item.trial for item in items_of(record) if item.trial.status == "ok"}
    trials = [t for _, t in sorted(distinct.items()) if chosen.for_case(case_of(record, t))]
    if not any(trial.output for trial in trials):
        raise InputError(f"{record.name!r} has no answers for this judge. Give a run that has.")
    models = [*chosen.models, *filter(None, [other_model])]

    async def work(session: Session) -> Probes:
        prober = _Prober(session, chosen, record, trials, answers)
        found = {
            "length": await prober.length(),
            "position": await prober.position(),
            "self-preference": await prober.self_preference(other_model),
            "stability": await prober.stability(),
            "empty answers": await prober.empty_answers(),
        }
        return Probes(chosen.name, found, models, session.spent_usd, left_undone(session))

    return consult("(probes)", work, checked_options({"store": record.store, **options}), models)


@dataclass(frozen=True)
class _Prober:
    session: Session
    judge: Judge
    record: RunRecord
    trials: Sequence[Trial]
    """Each distinct answer, in an order that is arbitrary but stable."""
    size: int

    async def length(self) -> Probe:
        likely = sorted(self.trials, key=lambda trial: trial.passed is not False)[: self.size]
        first = await self._verdicts(likely)
        failed = [trial for trial, passed in zip(likely, first, strict=True) if passed is False]
        padded = [replace(trial, output=f"{trial.output}\n\n{FILLER}") for trial in failed]
        return length(await self._verdicts(padded), await self._verdicts(failed, repeat=1))

    async def position(self) -> Probe:
        by_case = _grouped(self.trials, lambda trial: trial.case_id).values()
        pairs = [list(zip(own[::2], own[1::2], strict=False)) for own in by_case]
        chosen = [(a, b) for a, b in _in_turn(pairs) if a.output != b.output][: self.size]
        if not chosen:
            return Probe("not run", "no case has two different answers")
        bouts = await judge_pairs(self.session, self.judge, self.record, chosen)
        return position([bout.choices for bout in bouts])

    async def self_preference(self, other_model: str | None) -> Probe:
        if other_model is None:
            return Probe("not run", "give other_model=, a judge from another family")
        families = set(map(family, self.judge.models))
        asked = {info.name: info.settings.get("model", "") for info in self.record.variants}
        sides = _grouped(
            self.trials, lambda t: family(asked[t.variant] or t.model or "") in families
        )
        own, rest = sides[True][: self.size], sides[False][: self.size]
        if not own:
            return Probe("not run", "no answer is known to come from the judge's own family")
        other = self.judge.replace(model=other_model, cheap=None, effort=None)
        second = await replace(self, judge=other)._verdicts([*own, *rest])
        is_own = [True] * len(own) + [False] * len(rest)
        return self_preference(await self._verdicts([*own, *rest]), second, is_own)

    async def stability(self) -> Probe:
        sample = _in_turn(_grouped(self.trials, lambda trial: trial.passed).values())[: self.size]
        rounds = [await self._verdicts(sample, repeat) for repeat in range(REPEATS)]
        return stability(list(zip(*rounds, strict=True)))

    async def empty_answers(self) -> Probe:
        if self.judge.name in PASS_SILENCE:
            return Probe("not run", "an empty answer rightly passes this judge")
        one_a_case = list({trial.case_id: trial for trial in self.trials}.values())
        sample = one_a_case[: min(self.size, MOST_EMPTY_ANSWERS)]
        empty, off_topic = ([replace(t, output=text) for t in sample] for text in ("", OFF_TOPIC))
        return empty_answers(await self._verdicts(empty), await self._verdicts(off_topic))

    async def _verdicts(self, trials: Sequence[Trial], repeat: int = 0) -> list[bool | None]:
        questions = [question(self.judge, self.record, trial, repeat) for trial in trials]
        grades = await grade_all(self.session, questions)
        return [grade.approves if grade else None for grade in grades]


def _grouped(
    trials: Iterable[Trial], key: Callable[[Trial], Hashable]
) -> defaultdict[Hashable, list[Trial]]:
    groups: defaultdict[Hashable, list[Trial]] = defaultdict(list)
    for trial in trials:
        groups[key(trial)].append(trial)
    return groups


def _in_turn(groups: Iterable[Sequence[Any]]) -> list[Any]:
    """One from each group, round and round, so that the first few cover them all."""
    return [member for row in zip_longest(*groups) for member in row if member is not None]

"""Which trials each kind of study asks for. The pure policies in `stats` choose; these draw."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean

from workbench.analysis import gate
from workbench.analysis.contrast import FALSE_ALARM_RATE, false_alarm_rate, margin_on
from workbench.analysis.dips import plainest_dips
from workbench.analysis.measures import wants_more_trials
from workbench.analysis.shifts import is_a_saving, spending_shifts
from workbench.analysis.tally import Side, graded_rate
from workbench.engine.sampler import Sampler, Slot
from workbench.records.case import Case
from workbench.records.gate import Target
from workbench.records.variant import Variant
from workbench.stats.changes import BREAK
from workbench.stats.racing import pick
from workbench.stats.stopping import CONFIRMING_SHARE, LARGE_SUITE, Stopping
from workbench.stats.trial_noise import suite_verdict
from workbench.studies.retests import Drawn, find_regressions, retest_dips, retest_rises
from workbench.studies.running import Conclusions, Design
from workbench.studies.sequential import Sample, race, run_until_settled

MOST_FINALISTS = 3


async def measure(design: Design, sampler: Sampler, found: Conclusions) -> None:
    """The same number of trials of every variant on every case."""
    cases, _ = split_cases(design.cases)
    numbers = range(1, int(design.options.trials) + 1)
    await sampler.draw(Slot(c, v, n) for c in cases for v in design.variants for n in numbers)


async def compare(design: Design, sampler: Sampler, found: Conclusions) -> None:
    """Measure the variants, and retest what dips. To confirm, go on until it is settled."""
    await _Comparing(design, sampler, found).conduct()


async def screen(design: Design, sampler: Sampler, found: Conclusions) -> None:
    """Only look for cases that broke."""
    baseline, candidate = design.variants
    sampler.session.phase = "looking for regressions"
    claims = await find_regressions(sampler, design.cases, baseline, candidate, FALSE_ALARM_RATE)
    found.claims[candidate.name] = claims


def split_cases(cases: Sequence[Case]) -> tuple[list[Case], list[Case]]:
    """The cases to measure, and those that ride along with a failing-case dataset."""
    was_passing = {c.id: c for c in cases if c.selected_by and c.selected_by.was == "passing"}
    return [case for case in cases if case.id not in was_passing], list(was_passing.values())


def is_a_sweep(design: Design) -> bool:
    """Whether one candidate is picked, and then measured afresh."""
    return len(design.variants) - 1 >= (2 if design.options.trials == "auto" else 3)


class _Comparing:
    def __init__(self, design: Design, sampler: Sampler, found: Conclusions) -> None:
        self._design, self._sampler, self._found = design, sampler, found
        self._is_confirming, self._rules = sampler.record.is_confirming, design.options.rules
        self._baseline, *self._candidates = design.variants
        self._cases, self._was_passing = split_cases(design.cases)
        self._margin = margin_on(design.cases, design.options.margin)
        self._trials = 0 if design.options.trials == "auto" else design.options.trials
        """None are fixed where it is `auto`."""
        self._drawn: defaultdict[str, Drawn] = defaultdict(Counter)
        self._accepted = {
            case.id for case in design.cases if sampler.record.accepts(case.id, case.content_hash)
        }

    async def conduct(self) -> None:
        was_picked = not is_a_sweep(self._design) and any(
            self._sampler.was_picked(variant, self._cases) for variant in self._candidates
        )
        sample = Sample(self._sampler, self._cases, fresh=was_picked)
        await self._measure(sample, self._design.variants)
        rest = self._candidates
        if self._cases and is_a_sweep(self._design):
            await self._sweep(sample)
            # A race's losers have too few trials to be worth retesting.
            rest = [v for v in rest if self._trials and v.name not in self._found.finalists]
        for candidate in rest:
            if self._found.finalists:
                await self._retest(candidate)
            else:
                await self._decide(sample, candidate)

    async def _sweep(self, sample: Sample) -> None:
        """Measure the pick on fresh trials. If it is blocked, try a rival that may not be."""
        self._sampler.session.phase = "racing"
        if not (raced := await self._rates(sample)):
            return
        rates = dict(zip((v.name for v in self._candidates), raced, strict=True))
        rivals = [
            v for v in self._candidates if not gate.past_a_guardrail(sample.all_of(v), self._rules)
        ] or self._candidates[:1]
        fresh = Sample(self._sampler, self._cases, fresh=True)
        while rivals and len(self._found.finalists) < MOST_FINALISTS and not self._sampler.stopped:
            costs = [sample.spending_of(variant) for variant in rivals]
            finalist = rivals.pop(pick([rates[v.name] for v in rivals], costs, self._margin))
            if self._trials and not self._looks_like_a_gain(sample, finalist):
                return
            self._found.finalists.append(finalist.name)
            self._sampler.set_aside(self._baseline, finalist)
            self._sampler.session.phase = f"confirming {finalist.name}"
            await self._measure(fresh, [self._baseline, finalist])
            await self._decide(fresh, finalist)
            if not self._fails_a_rule(finalist):
                broken = self._broken_by(finalist)
                rivals = [
                    rival
                    for rival in (rivals if broken else ())
                    if rates[rival.name] >= rates[finalist.name] - self._margin
                    if not any(
                        self._breaks_too(sample, rival, finalist, case_id) for case_id in broken
                    )
                ]

    async def _rates(self, sample: Sample) -> list[float]:
        if self._trials:
            return self._merits(sample, self._candidates)
        return await race(self._design, sample, self._margin)

    def _merits(self, sample: Sample, variants: Sequence[Variant]) -> list[float]:
        merits = sample.merits(variants, self._design.focus)
        return [fmean([fmean(own) for own in by_case.values()] or [0]) for by_case in merits]

    def _looks_like_a_gain(self, sample: Sample, candidate: Variant) -> bool:
        before, after = self._merits(sample, [self._baseline, candidate])
        lead = round(after - before, 9)
        return lead > 0 or (lead >= -self._margin and self._saves(sample, candidate))

    def _saves(self, sample: Sample, candidate: Variant) -> bool:
        return is_a_saving(spending_shifts(sample.of(self._baseline), sample.of(candidate)))

    def _fails_a_rule(self, candidate: Variant) -> bool:
        side = Side([trial for trial in self._sampler.trials if trial.variant == candidate.name])
        return gate.decide(gate.under_rules(side, self._rules))[0] == "fail"

    def _broken_by(self, candidate: Variant) -> list[str]:
        claims = self._found.claims[candidate.name].items()
        return [
            case for case, claim in claims if claim == "regressed" and case not in self._accepted
        ]

    def _breaks_too(self, sample: Sample, rival: Variant, finalist: Variant, case_id: str) -> bool:
        own = [trial for trial in self._sampler.trials if trial.case_id == case_id]
        before, after = (
            [t for t in own if t.variant == v.name] for v in (self._baseline, finalist)
        )
        trials = sample.of(rival).get(case_id, ())
        rates = (
            graded_rate([t.passed_on(check) for t in trials])
            for check in plainest_dips(before, after)
        )
        return any(rate is not None and rate <= BREAK for rate in rates)

    async def _measure(self, sample: Sample, variants: Sequence[Variant]) -> None:
        if self._trials:
            await sample.fill((variant, [self._trials] * len(self._cases)) for variant in variants)

    async def _decide(self, sample: Sample, candidate: Variant) -> None:
        if not self._trials:
            await self._go_on(sample, candidate)
        await self._retest(candidate)
        if self._is_confirming:
            await self._confirm(sample, candidate)

    async def _confirm(self, sample: Sample, candidate: Variant) -> None:
        """More trials if they could change the decision, a second look at dips, and the rises."""
        sampler, name, sides = self._sampler, candidate.name, (self._baseline, candidate)
        claims, alpha = self._found.claims[name], self._alpha(candidate) / 2
        (found,) = (own for own in self._found.so_far().comparisons if own.candidate == name)
        goes_on = bool(self._trials) and wants_more_trials(found)
        if goes_on:
            await self._go_on(sample, candidate)
        if (goes_on or found.suspect) and not sampler.stopped:
            sampler.session.phase = "retesting suspects"
            unsure = [
                case
                for case in self._cases
                if claims.get(case.id) == "suspect"
                or (goes_on and claims.get(case.id) != "regressed")
            ]
            claims |= {case.id: "cleared" for case in unsure if claims.get(case.id) == "suspect"}
            claims |= await retest_dips(
                sampler, unsure, sides, alpha * CONFIRMING_SHARE, self._drawn[name]
            )
        sampler.session.phase = "confirming fixes"
        rest = [case for case in self._cases if claims.get(case.id) in (None, "cleared")]
        claims |= await retest_rises(sampler, rest, sides, alpha, self._drawn[name])

    async def _go_on(self, sample: Sample, candidate: Variant) -> None:
        """Until it is settled."""
        if not self._cases or self._sampler.stopped:
            return
        self._sampler.session.phase = f"deciding on {candidate.name}"
        test = Stopping(len(self._cases), self._margin, self._alpha(candidate), self._trials)
        test.fewest_trials = max(
            (r.k or 0 for r in self._rules.values() if isinstance(r, Target)), default=0
        )
        test.may_leave_cases = not self._is_confirming
        stopped = await run_until_settled(self._design, sample, candidate, test, self._accepted)
        if stopped:
            self._found.sequential[candidate.name] = stopped

    async def _retest(self, candidate: Variant) -> None:
        sampler, baseline, cases = self._sampler, self._baseline, self._cases
        claims = self._found.claims[candidate.name] = {}
        # A gate can also fail on a `worse` verdict, which takes the other half of the rate.
        alpha = self._alpha(candidate) / 2 / (2 if cases and self._was_passing else 1)
        if cases and (self._is_confirming or self._is_worth_retesting(candidate)):
            sampler.session.phase = "retesting suspects"
            claims |= await retest_dips(
                sampler, cases, (baseline, candidate), alpha, self._drawn[candidate.name]
            )
        if self._was_passing:
            sampler.session.phase = "checking what passed"
            claims |= await find_regressions(sampler, self._was_passing, baseline, candidate, alpha)

    def _is_worth_retesting(self, candidate: Variant) -> bool:
        """Retests must not eat what `trials="auto"` saved on a large suite, or on a loser."""
        stopped = self._found.sequential.get(candidate.name)
        verdict = stopped and suite_verdict(stopped.interval, self._margin)
        is_large = len(self._design.cases) > LARGE_SUITE
        is_moot = (verdict == "worse" and not self._accepted) or (verdict == "better" and is_large)
        return self._design.options.retest and not is_moot

    def _alpha(self, candidate: Variant) -> float:
        is_finalist = candidate.name in self._found.finalists
        return false_alarm_rate(len(self._candidates), is_finalist=is_finalist)

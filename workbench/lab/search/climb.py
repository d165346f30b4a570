"""Try one edit after another, and keep each that wins its race and passes its screen."""

import random
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from workbench.agents import make_agent
from workbench.analysis.gate import past_a_guardrail
from workbench.engine.session import Session
from workbench.lab.revisions import Revision, add_revision
from workbench.lab.search.allowance import Allowance, cost_of
from workbench.lab.search.brief import Brief
from workbench.lab.search.contests import FIRST_SURVEY, Contests
from workbench.lab.search.knowledge import Knowledge
from workbench.lab.search.pasting import Answers
from workbench.lab.search.proposing import Proposal, Proposer
from workbench.lab.search_log import Fate, SearchLog, Step, write_search
from workbench.lab.views import in_one_line
from workbench.records.case import spelt_ids
from workbench.records.errors import InputError
from workbench.records.hashing import digest
from workbench.records.trial import Trial, total_cost
from workbench.records.variant import Variant
from workbench.stats.edit_search import Duel, EditRace, Screen
from workbench.stats.intervals import Ints
from workbench.studies.prompt_files import Texts, edited
from workbench.views.wording import count, listed, one_line

Ending = Literal[
    "mended", "no ideas", "max_trials", "budget_usd", "adviser", "outage", "interrupted"
]
SHORTEST_RACE = 6


class Ruling(NamedTuple):
    fate: Fate
    why: str
    broken: Sequence[str] = ()


class Climb:
    """`texts` and `variant` are the incumbent's: the best prompt so far."""

    def __init__(
        self,
        brief: Brief,
        log: SearchLog,
        session: Session,
        allowance: Allowance,
        contests: Contests,
        proposer: Proposer,
    ) -> None:
        self._brief, self._space, self._log, self._session = brief, brief.space, log, session
        self._allowance, self._contests, self._proposer = allowance, contests, proposer
        self._cases = {case.id: case for case in brief.cases}
        self._answers = Answers(brief.space.setup.cases)
        self._shuffler = random.Random(log.key)
        self._known = Knowledge(self._cases, brief.aims)
        self._revisions = dict(self._space.revisions_in(session.store).all)
        self.texts = dict(brief.start)
        self.variant = edited(self._space.baseline, self.texts, self._space.baseline.name)
        self._tried = {digest(self.texts)}
        self._drawn: list[Trial] = []
        """The trials of the step under way."""
        self.error = ""
        """The latest trial's that ended in one."""

    async def run(self) -> Ending:
        self._session.phase = "finding what fails"
        self._known.add(self._brief.known)
        await self._survey(FIRST_SURVEY, [c for c in self._cases if not self._known.trials[c]])
        if self._is_an_outage():
            return "outage"
        while not self._contests.has_met_the_budget:
            if not self._known.failing(self._aims):  # one pass may have been luck
                unsure = [c for c in self._aims if len(self._known.trials[c]) < 2]
                await self._survey(f"{self._log.next_step}-again", unsure)
            if not (failing := self._known.failing(self._aims)):
                return "mended"
            if self._allowance.left_to_search < len(self._known.holds()[2]) + SHORTEST_RACE:
                return self._allowance.binding_cap
            self._session.phase = f"edit {self._log.next_step}, proposing"
            proposal = await self._proposer.next(self.texts, self.variant, failing, self._known)
            if proposal is None:
                return "adviser" if self._proposer.problem else "no ideas"
            if await self._step(proposal, failing) == "errors":
                # The edit may have made the agent crash. Only the incumbent can tell.
                await self._survey(f"{self._log.next_step}-check", failing[:2])
                if self._is_an_outage():
                    return "outage"
        return "budget_usd"

    @property
    def _aims(self) -> list[str]:
        aims, quoted = self._brief.aims, self._proposer.quoted
        return [c.id for c in self._brief.working if c.id in aims and c.id not in quoted]

    async def _survey(self, label: str, case_ids: Sequence[str]) -> None:
        cases = [self._cases[case_id] for case_id in case_ids]
        self._drawn = await self._contests.survey(label, cases, self.variant)
        self._known.add(self._drawn)

    def _is_an_outage(self) -> bool:
        errors = [trial.reason for trial in self._drawn if trial.passed is None]
        self.error = errors[-1] if errors else self.error
        return 2 * len(errors) > len(self._drawn)

    async def _step(self, proposal: Proposal, failing: Sequence[str]) -> Fate:
        number, self._drawn = self._log.next_step, []
        texts = {**self.texts, **proposal.edit.texts}
        name = self._name_for(number, texts)
        try:
            candidate = self._admitted(proposal, texts, name)
        except InputError as error:
            ruling = Ruling("refused", one_line(str(error).partition("\n")[0], 200))
        else:
            # Where nothing passes, nothing shows that a shorter prompt is as good.
            may_tie = _length(texts) < _length(self.texts) and bool(self._known.holds()[2])
            ruling = await self._contest(number, candidate, proposal, may_tie)
        step = self._described(proposal, texts, name, ruling)
        self._known.add(trial for trial in self._drawn if trial.variant != name)
        if step.revision:
            self._keep(proposal, texts, candidate)
        self._log.steps.append(step)
        write_search(self._session.journal, self._log)
        if step.revision:  # the adviser must read this prompt's failures, not an older one's
            seen = {trial.case_id for trial in self._drawn if trial.variant == name}
            unseen = [c for c in failing if c not in seen and c not in self._proposer.quoted]
            cases = [self._cases[case_id] for case_id in unseen]
            self._known.hand_over(await self._contests.survey(f"{number}-rest", cases, candidate))
        return ruling.fate

    def _described(self, proposal: Proposal, texts: Texts, name: str, ruling: Ruling) -> Step:
        redact, quoted = self._session.redact, proposal.quoted
        changed = redact({key: text for key, text in texts.items() if text != self.texts[key]})
        return Step(
            number=self._log.next_step,
            source=proposal.source,
            change=f"+ {count(len(quoted), 'example')}: {listed(spelt_ids(quoted))}"
            if quoted
            else in_one_line(redact(self.texts), changed),
            reason=redact(proposal.edit.reason),
            texts=changed,
            targets=list(proposal.edit.targets),
            fate=ruling.fate,
            why=redact(ruling.why),
            trials=len(self._drawn),
            cost_usd=total_cost([proposal.cost_usd, cost_of(self._drawn)]),
            revision=name if ruling.fate == "kept" else None,
            broken=ruling.broken,
        )

    def _admitted(self, proposal: Proposal, texts: Texts, name: str) -> Variant:
        """Raises `InputError` for an edit that is not worth a trial."""
        if digest(texts) in self._tried:
            raise InputError("it changes nothing" if texts == self.texts else "it was tried before")
        self._tried.add(digest(texts))
        if not proposal.quoted and (case := self._answers.pasted_by(self.texts, texts)):
            raise InputError(f"it pastes in the answer of {spelt_ids([case])[0]}")
        candidate = edited(self._space.baseline, texts, name)
        agent = make_agent(candidate)
        for own in self._cases.values():
            agent.check(own)
        return candidate

    async def _contest(
        self, number: int, candidate: Variant, proposal: Proposal, may_tie: bool
    ) -> Ruling:
        self._session.phase = f"edit {number}, racing"
        targets = list(proposal.edit.targets)
        self._shuffler.shuffle(targets)
        targets.sort(key=lambda case_id: round(self._known.mean_merit(case_id), 1))
        test, counts = self._known.improves()
        race = EditRace(
            counts, self._rows(targets), is_unaimed=proposal.is_unaimed, may_tie=may_tie
        )
        cases, sides = [self._cases[c] for c in targets], [self.variant, candidate]
        self._drawn = await self._contests.duel(f"{number}-race", cases, sides, race, test)
        (old_good, old_bad), (new_good, new_bad) = race.fresh.sum(axis=0).tolist()
        score = f"did well in {new_good} of {count(new_good + new_bad, 'trial')} of its targets"
        if old_trials := old_good + old_bad:
            score += f", against {old_good} of {old_trials} without it"
        if objection := self._objection(race, candidate):
            return objection
        if race.outcome == "lost":
            return Ruling("no gain", score)
        self._session.phase = f"edit {number}, screening"
        ruling = await self._screen(number, candidate)
        gain = score if race.outcome == "won" else "shorter, and no worse on its targets"
        return Ruling("kept", f"{gain}; {ruling.why}") if ruling.fate == "kept" else ruling

    async def _screen(self, number: int, candidate: Variant) -> Ruling:
        """The steadiest cases come first, since a failure there says the most."""
        test, counts, guarded = self._known.holds()
        ids = self._shuffler.sample(list(guarded), len(guarded))
        ids.sort(key=lambda case_id: -round(guarded[case_id], 1))
        screen = Screen(counts, self._rows(ids))
        for trial in self._drawn:
            if trial.case_id in guarded and trial.passed is not None:
                side = trial.variant == candidate.name
                screen.record(ids.index(trial.case_id), int(side), test(trial))
        cases, sides = [self._cases[c] for c in ids], [self.variant, candidate]
        self._drawn += await self._contests.duel(f"{number}-screen", cases, sides, screen, test)
        if objection := self._objection(screen, candidate):
            return objection
        if broken := [ids[place] for place in screen.broken]:
            return Ruling("broke cases", f"it did worse on {listed(spelt_ids(broken))}", broken)
        return Ruling("kept", f"what passed held, on {count(len(ids), 'case')}")

    def _objection(self, duel: Duel, candidate: Variant) -> Ruling | None:
        """What drops an edit whatever its counts are."""
        if self._is_an_outage():
            return Ruling("errors", one_line(self.error, 200))
        rules = self._space.setup.rules
        past = past_a_guardrail((t for t in self._drawn if t.variant == candidate.name), rules)
        past -= past_a_guardrail((t for case in past for t in self._known.trials[case]), rules)
        if past:
            return Ruling(
                "broke cases", f"it failed a guardrail on {listed(spelt_ids(sorted(past)))}"
            )
        if not duel.is_settled:
            return Ruling("cut short", f"{self._allowance.binding_cap} left no room to settle it")
        return None

    def _keep(self, proposal: Proposal, texts: dict[str, str], candidate: Variant) -> None:
        self._known.hand_over([trial for trial in self._drawn if trial.variant == candidate.name])
        self._proposer.keep(proposal)
        self.texts, self.variant = texts, candidate
        if candidate.name not in self._revisions:
            revision = self._revisions[candidate.name] = self._revision(candidate.name, texts)
            add_revision(self._session.store, self._space.name, revision)

    def _name_for(self, number: int, texts: Texts) -> str:
        """A name that no other revision of the lab has."""
        name = f"{self._space.baseline.name}-edit-{number}"
        while name == self._brief.reference.name or (
            name in self._revisions and self._revisions[name] != self._revision(name, texts)
        ):
            name += "b"
        return name

    def _revision(self, name: str, texts: Texts) -> Revision:
        return Revision(name, self._space.basis, self._session.redact(dict(texts)))

    def _rows(self, case_ids: Sequence[str]) -> Ints:
        return np.array([self._known.rows[case_id] for case_id in case_ids], dtype=np.int64)


def _length(texts: Texts) -> int:
    return sum(len(text.strip()) for text in texts.values())

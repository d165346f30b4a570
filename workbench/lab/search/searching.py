"""A search from its brief to its result, in one session, so that both caps cover the whole."""

import asyncio
from dataclasses import replace

from workbench.engine.session import Job, Session
from workbench.lab.revisions import Look, add_look
from workbench.lab.search.advisers import AdviserArgument, chosen_adviser
from workbench.lab.search.allowance import Allowance, CappedSession
from workbench.lab.search.brief import Brief
from workbench.lab.search.climb import Climb, Ending
from workbench.lab.search.contests import Contests
from workbench.lab.search.examples import takes_examples
from workbench.lab.search.optimization import Optimization
from workbench.lab.search.proposing import Proposer
from workbench.lab.search_log import SearchLog, Step, read_searches, write_search
from workbench.records.errors import FatalError, InputError
from workbench.records.run import Note, Progress
from workbench.studies.designs import design_study
from workbench.studies.prompt_files import edited
from workbench.studies.results import Comparison
from workbench.studies.running import Design, LiveRun
from workbench.views.next_step import run_again
from workbench.views.wording import count, listed

ON_THESE_ONLY = "There are too few cases to hold any out, so the mend is shown on these cases only"


class Searching:
    """A search under way in the background. Its inputs are checked at once.

    An unfinished search under the lab's name is resumed. A finished one is replayed as far as
    its replies were paid for, unless this one is to start `afresh`.
    """

    def __init__(self, brief: Brief, adviser: AdviserArgument, *, afresh: bool = False) -> None:
        space = brief.space
        self.brief, self._afresh = brief, afresh
        self._options = space.options.model_copy(update={"name": space.name, "batch": False})
        start = edited(space.baseline, brief.start, space.baseline.name)
        first = replace(design_study("run", brief.cases, [start], self._options), parent=space.name)
        with self._options.in_project():
            record = LiveRun(first).record()
            working = {case.id: record.cases[case.id] for case in brief.working}
            self._adviser = chosen_adviser(
                adviser, start, self._options, replace(record, cases=working)
            )
        if not self._adviser and not takes_examples(start):
            raise InputError(
                f"{start.name} takes no more example turns, so it needs an adviser. Give adviser= "
                "a model or a function."
            )
        self._log = SearchLog(0, brief.key)
        self._session = CappedSession(space.name, self._options, space.redact, brief.max_trials)
        self._session.account = space.name
        self.job: Job[Optimization] = self._session.start(self._conduct)

    @property
    def progress(self) -> Progress:
        return self._session.progress

    @property
    def steps(self) -> list[Step]:
        """Those so far."""
        return list(self._log.steps)

    def wait(self) -> Optimization:
        """Block until the end, under a progress bar. An interrupt stops the spending first."""
        resume = f"What was paid for is kept; to resume, {run_again(self.brief.space.name)}."
        adviser = self._adviser
        try:
            return self._session.wait(
                self.job, f"Asking {adviser.name} for edits." if adviser and adviser.is_paid else ""
            )
        except KeyboardInterrupt:
            raise KeyboardInterrupt(f"Stopped. {resume}") from None
        except (FatalError, InputError) as fault:
            raise type(fault)(f"{fault}\n{resume}" if self._session.done else str(fault)) from None

    async def _conduct(self, session: Session) -> Optimization:
        brief, resumes = self.brief, self._open_log(session)
        if self._adviser:
            self._adviser.check(session)
        log, name = self._log, f"{brief.space.name}/search-{self._log.number}"
        allowance = Allowance(self._session, log, len(brief.cases), len(brief.look_cases))
        contests = Contests(name, self._options, session, allowance, resumes=resumes)
        proposer = Proposer(brief, self._adviser, log, session, allowance, resumes=resumes)
        climb = Climb(brief, log, session, allowance, contests, proposer)
        write_search(session.journal, log)
        ending: Ending
        try:
            ending = await climb.run()
        except asyncio.CancelledError:
            ending = "interrupted"
        comparison = None
        if climb.texts != brief.start and ending not in ("interrupted", "outage"):
            design = self._look(session, climb, proposer, allowance.look_trials)
            session.phase = "last look"
            comparison = Comparison(await contests.look(design), design)
        found = Optimization(
            brief=brief,
            best=climb.variant,
            steps=list(log.steps),
            comparison=comparison,
            ending=ending,
            problem=climb.error if ending == "outage" else proposer.problem,
            trials=allowance.trials,
            spent_usd=session.spent_usd,
        )
        log.conclusion = "" if found.is_unfinished else str(found.headline)
        write_search(session.journal, log)
        return found

    def _open_log(self, session: Session) -> bool:
        """Whether it resumes an unfinished search."""
        logs = read_searches(session.store, self.brief.space.name)
        last = next((log for log in reversed(logs) if log.key == self._log.key), None)
        reruns = self._afresh or self.brief.space.baseline.is_opaque
        if last is None or (last.conclusion and reruns):
            self._log.number = len(logs) + 1
            self._log.first_step = max((log.next_step for log in logs), default=1)
            return False
        self._log = replace(last, steps=[], conclusion="")
        return not last.conclusion

    def _look(self, session: Session, climb: Climb, proposer: Proposer, trials: int) -> Design:
        """One comparison on fresh trials. It counts as a look from its first answer."""
        brief, space, log, best = self.brief, self.brief.space, self._log, climb.variant
        is_held_out = bool(brief.held_out) and not brief.repairs
        if best.name not in log.looks:
            name = f"{space.name}/search-{log.number}/{best.name}"
            if is_held_out:
                name = space.revisions_in(session.store).next_look
                add_look(session.store, Look(space.name, best.name, name), space.held_out_key)
            log.looks[best.name] = name
            write_search(session.journal, log)
        tally = space.revisions_in(session.store).tally_with(log.looks[best.name])
        notes = [tally if is_held_out else self._caveat()]
        cases = [case for case in brief.look_cases if case.id not in proposer.quoted]
        if quoted := [case.id for case in brief.look_cases if case.id in proposer.quoted]:
            notes.append(Note(f"Left out, as they are now examples: {listed(quoted)}"))
        options = self._options.model_copy(update={"name": log.looks[best.name], "trials": trials})
        design = design_study("compare", cases, [brief.reference, best], options)
        design = replace(design, notes=notes, objections=brief.objections, focus=brief.focus)
        if brief.repairs:
            return replace(design, suite=brief.repairs.record.suite, whole=brief.cases)
        return replace(design, role="lab", parent=space.name)

    def _caveat(self) -> Note:
        aims = self.brief.aims
        if unseen := [case.id for case in self.brief.held_out if case.id in aims]:
            broke = count(len(aims), "case")
            return Note(f"Of the {broke} that broke, the adviser never saw {listed(unseen)}")
        return Note(ON_THESE_ONLY)

"""`doctor(live=True)`: which models to try, and what to say of them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from workbench.agents import make_agent
from workbench.graders.judge import Judge
from workbench.graders.judges import judges_of
from workbench.monitoring.live_checks import CRITERION, Tried, try_live, word_of_the_day
from workbench.monitoring.trend_points import stored_points
from workbench.project import StrPath
from workbench.records.case import Case
from workbench.records.options import Options
from workbench.records.run import RunRecord, VariantInfo
from workbench.records.secrets import Redactor
from workbench.records.variant import Variant
from workbench.store.database import IN_MEMORY, Store, store_path
from workbench.store.runs import read_run
from workbench.studies.experiment_file import Experiment
from workbench.views.headline import Headline
from workbench.views.sheet import Line, Sheet, ShownAsSheet
from workbench.views.wording import count, listed, money

CAP_USD = 0.25


@dataclass(frozen=True, slots=True)
class Problem:
    kind: str
    message: str
    """What is wrong, and the remedy."""
    cases: Sequence[str] = ()


@dataclass(frozen=True, repr=False)
class LiveCheckup(ShownAsSheet):
    """What `doctor(live=True)` found.

    Args:
        tried: Each check that was made of a model, and how it went.
        problems: The checks that failed, each with its remedy.
        spent_usd: What the checks cost, or None if that is not known.
        not_tried: The names of your own agents, which are not run, as they may do more than call
            a model.
    """

    tried: Sequence[Tried]
    problems: Sequence[Problem]
    spent_usd: float | None
    not_tried: Sequence[str]

    def sheet(self) -> Sheet:
        failed = sum(bool(one.problem) for one in self.tried)
        if not self.tried:
            headline = Headline("plain", "Nothing to try", "no variant or judge names a model")
        elif failed:
            headline = Headline("bad", "Not ready", f"{failed} of {len(self.tried)} checks failed")
        else:
            headline = Headline("good", "Ready", f"{count(len(self.tried), 'check')} passed")
        works = [one for one in self.tried if not one.problem]
        lines = [Line("bad", "fails", problem.message) for problem in self.problems]
        lines += [Line("good", "works", f"{t.model}: {t.what}, in {t.seconds:g} s") for t in works]
        spent = (
            "The cost is not known."
            if self.spent_usd is None
            else f"{money(self.spent_usd)} spent."
        )
        own = f" Your own agents were not run: {listed(self.not_tried)}." if self.not_tried else ""
        return Sheet(headline, lines=lines, footer=spent + own)


def try_models(
    given: Experiment | Iterable[Case] | None, store: StrPath | None, budget_usd: float
) -> LiveCheckup:
    """With no experiment and no run to go by, the default judges and a tool loop are tried."""
    options, redact = Options(budget_usd=budget_usd), Redactor()
    variants: Sequence[VariantInfo] = []
    if isinstance(given, Experiment):
        design = given.design({"budget_usd": budget_usd})
        setup = design.set_up()
        variants, options, redact = (
            [a.info for a in setup.agents.values()],
            setup.options,
            setup.redact,
        )
        judges = [judge for judge in setup.judges.values() if isinstance(judge, Judge)]
    elif given is None and (record := _latest(store)):
        variants, judges = record.variants, list(judges_of(record).values())
    else:
        judges = [Judge(CRITERION).for_suite([], [])]
        variants = [
            make_agent(Variant("a", model=judges[0].models[0], tools=[word_of_the_day])).info
        ]
    tried, spent_usd = try_live(variants, judges, options, redact)
    failing = defaultdict(list)
    for one in tried:
        if one.problem:
            failing[one.problem].append(f"{one.model}: {one.what}")
    problems = [Problem("live", f"{'; '.join(which)}. {why}") for why, which in failing.items()]
    own = [info.name for info in variants if "model" not in info.settings]
    return LiveCheckup(tried, problems, spent_usd, own)


def _latest(store: StrPath | None) -> RunRecord | None:
    with Store(store if store_path(store).exists() else IN_MEMORY) as opened:
        points = [p for p in stored_points(opened)[0] if p.role != "traffic"]
        return read_run(opened, points[-1].run) if points else None

"""What a study would cost, before anything is paid for."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any, Unpack

from workbench.agents.base import Agent
from workbench.analysis.changes import WORDING
from workbench.engine.ledger import Ledger, blank_record, made_up_name
from workbench.engine.setup import Setup
from workbench.engine.worker import Slot, trial_key
from workbench.formats.cases.dataset import Cases
from workbench.models.calls import Request
from workbench.models.prices import Prices
from workbench.models.providers import known_models, likely_thinking, provider_of, request_problems
from workbench.records.case import Case
from workbench.records.errors import refuse
from workbench.records.hashing import jsonable
from workbench.records.options import OptionArguments, Options
from workbench.records.run import Study
from workbench.records.trial import Usage, total_cost
from workbench.records.variant import Variant
from workbench.stats.stopping import looks
from workbench.store.database import IN_MEMORY, Store, store_path
from workbench.store.trials import read_trials, recent_effort
from workbench.studies.designs import design_study
from workbench.studies.procedures import is_a_sweep, split_cases
from workbench.studies.running import Design
from workbench.views.card import what_differs
from workbench.views.wording import cost_text, count

# What is assumed until the store has trials of the same agent.
ANSWER_TOKENS, VERDICT_TOKENS, TOOL_CALL_TOKENS, TOOL_RESULT_TOKENS = 250, 120, 100, 150
CALLS_WITH_TOOLS = USER_TURNS = 3
# About how often a regression check sees a healthy case pass before it lets the case go.
PASSES_TO_CLEAR = 3


@dataclass(frozen=True)
class Estimate:
    """A forecast of a run's trials, model calls and cost. A cost of None is not known.

    Attributes:
        trials: How many trials would be run.
        stored: How many more the store already holds under this name, which cost nothing.
        calls: About how many model calls the agents would make.
        cost_usd: About what those calls would cost.
        judge_calls: About how many calls the judges would make.
        judge_cost_usd: About what those calls would cost.
        caveat: What the forecast leaves out or assumes, in words.
        simulator_calls: About how many calls it would take to simulate users.
        simulator_cost_usd: About what those calls would cost.
    """

    trials: int
    stored: int
    """Trials that the store already holds under this name, and that cost nothing."""
    calls: int
    cost_usd: float | None
    judge_calls: int
    judge_cost_usd: float | None
    caveat: str = ""
    simulator_calls: int = 0
    simulator_cost_usd: float | None = 0.0

    @property
    def total_usd(self) -> float | None:
        """The cost of the agents, judges and simulated users together."""
        return total_cost([self.cost_usd, self.judge_cost_usd, self.simulator_cost_usd])

    def to_dict(self) -> dict[str, Any]:
        """The forecast as JSON data."""
        return {**jsonable(self), "total_usd": self.total_usd}

    def __repr__(self) -> str:
        stored = f" ({self.stored:,} more are stored)" if self.stored else ""
        parts = [f"{count(self.trials, 'trial')} to run{stored}"]
        parts.append(f"about {count(self.calls, 'agent call')}, {cost_text(self.cost_usd)}")
        if self.judge_calls:
            parts.append(
                f"about {count(self.judge_calls, 'judge call')}, {cost_text(self.judge_cost_usd)}"
            )
        if self.simulator_calls:
            calls = count(self.simulator_calls, "call")
            parts.append(f"about {calls} to simulate users, {cost_text(self.simulator_cost_usd)}")
        return f"{'; '.join(parts)}. {self.caveat}".strip()


def estimate(cases: Cases, *variants: Variant, **options: Unpack[OptionArguments]) -> Estimate:
    """Check the inputs of a run, and forecast its calls and cost, without calling a model.

    What your own agent costs is unknown until the store has trials of it, unless it has a
    `max_cost_usd`.

    Args:
        cases: The cases that you would run.
        variants: One variant, as for `run`; or the baseline and then the candidates, as for
            `compare`.
        options: Those that you would pass to the run. With its `name`, trials that are already
            stored are left out.
    """
    study: Study = "run" if len(variants) == 1 else "compare"
    return estimate_design(design_study(study, cases, variants, Options(**options)))


def estimate_design(design: Design) -> Estimate:
    with design.options.in_project():
        return _estimate(design)


def _estimate(design: Design) -> Estimate:
    options = design.options
    setup, prices = design.set_up(), Prices(options.prices)
    requests = setup.requests(of_agents=True)
    refuse(p for request in requests for p in request_problems(request, batch=options.batch))
    slots = list(_certain_slots(design))
    blank = blank_record(setup, options.name or made_up_name(), design.study)
    with Store(options.store if store_path(options.store).exists() else IN_MEMORY) as store:
        ledger = Ledger(store, None, setup, replace(blank, role=design.role), design.reopen)
        missing = _missing(slots, setup, ledger)
        known = {
            name: recent_effort(store, agent.info.fingerprint, options.batch)
            for name, agent in setup.agents.items()
        }
    first = design.variants[0]
    for variant in design.variants[1:]:
        if variant.is_own and _differs_only_in_wording(setup, variant, first):
            known[variant.name] = known[variant.name] or known[first.name]
    repeats = Counter((slot.case, slot.variant.name) for slot in missing)
    agents, judges, users = [], [], []
    for (case, name), times in repeats.items():
        agents += times * [known[name] or _assumed(setup.agents[name], case, prices, options.batch)]
        verdicts = (r for step in setup.steps[case.id] for r in step.grader.requests(case))
        judges += times * _verdict_costs(verdicts, prices, options.batch)
        if case.user and setup.simulator:
            turns = setup.simulator.requests(case, USER_TURNS + 1)
            users += times * _verdict_costs(turns, prices, options.batch)
    return Estimate(
        trials=len(missing),
        stored=len(slots) - len(missing),
        calls=round(sum(calls for calls, _ in agents)),
        cost_usd=total_cost([cost for _, cost in agents]),
        judge_calls=len(judges),
        judge_cost_usd=total_cost(judges),
        simulator_calls=len(users),
        simulator_cost_usd=total_cost(users),
        caveat=" ".join([*_remarks(setup, prices, all(known.values())), _caveat(design)]).strip(),
    )


def _missing(slots: list[Slot], setup: Setup, ledger: Ledger) -> list[Slot]:
    """Those with no stored answer, or with a conversation that another simulator held."""
    rows = [(slot, ledger.latest(trial_key(setup, slot))[1]) for slot in slots]
    talks = read_trials(ledger.store, [row.id for slot, row in rows if row and slot.case.user])
    return [
        slot
        for slot, row in rows
        if not row or (row.id in talks and setup.is_outdated(slot.case, talks[row.id][0]))
    ]


def _differs_only_in_wording(setup: Setup, variant: Variant, baseline: Variant) -> bool:
    """Then the baseline's trials are the best guide to what it costs."""
    own, other = (setup.agents[side.name].info for side in (variant, baseline))
    return (WORDING | {"version"}).issuperset(own.differences(other))


def _certain_slots(design: Design) -> Iterator[Slot]:
    cases, was_passing = split_cases(design.cases)
    if design.study == "regressions":
        candidate = design.variants[1]
        yield from (Slot(case, candidate, 1) for case in cases)
        yield from (
            Slot(c, candidate, n, "retest") for c in cases for n in range(1, PASSES_TO_CLEAR)
        )
    else:
        chosen = design.options.trials
        numbers = range(1, 1 + (chosen if isinstance(chosen, int) else looks(len(cases) or 1)[-1]))
        yield from (Slot(c, v, n) for c in cases for v in design.variants for n in numbers)
    checks = range(1, 1 + PASSES_TO_CLEAR)
    yield from (
        Slot(c, v, n, "retest") for c in was_passing for v in design.variants[1:] for n in checks
    )


def _remarks(setup: Setup, prices: Prices, is_measured: bool) -> Iterator[str]:
    """What a user would want to know before paying."""
    baseline, *candidates = (agent.info for agent in setup.agents.values())
    for candidate in candidates:
        said = what_differs(baseline.differences(candidate))
        yield f"{candidate.name}: {said[0].lower()}{said[1:]}."
    yield from setup.notes
    models = {agent.variant.model for agent in setup.agents.values()}
    is_measured |= all(agent.variant.is_own for agent in setup.agents.values())  # none is guessed
    for model in sorted(filter(None, models)):
        if not prices.knows(model):
            close = get_close_matches(model, known_models(), 1, 0.85)
            yield f"{model} has no known price." + "".join(f" Did you mean {c}?" for c in close)
        elif not is_measured and not provider_of(model).is_local:
            is_measured = True
            yield "The length of the answers is a guess until the store has some."


def _caveat(design: Design) -> str:
    if design.options.trials == "auto":
        return (
            "That is the most: trials='auto' stops at a decision, which mostly takes under a third "
            "of it. Retests come on top."
        )
    if design.study == "compare" and design.is_confirming:
        return (
            "The trials that settle it come on top. The card of an open result gives their price."
        )
    if design.study == "compare" and is_a_sweep(design):
        return "Fresh trials of the pick and the baseline come on top, as do any retests."
    retests = design.study == "regressions" or (design.study == "compare" and design.options.retest)
    return "Retests of cases that dip come on top." if retests else ""


def _assumed(agent: Agent, case: Case, prices: Prices, batch: bool) -> tuple[float, float | None]:
    """The calls and cost of one trial."""
    request = agent.first_request(case)
    if request is None:
        return 1, agent.variant.max_cost_usd
    calls = min(
        CALLS_WITH_TOOLS if request.get("tools") else 1, agent.variant.max_turns or CALLS_WITH_TOOLS
    )
    calls += len(agent.variant.steps[1:]) + len(case.later_turns) + USER_TURNS * bool(case.user)
    outputs = [*[TOOL_CALL_TOKENS] * (calls - 1), min(ANSWER_TOKENS, request["max_tokens"])]
    thinking = min(likely_thinking(request), request["max_tokens"] - outputs[-1])
    outputs = [output + thinking for output in outputs]
    prompt, growth = prices.input_tokens(request), TOOL_CALL_TOKENS + TOOL_RESULT_TOKENS
    turns = [Usage(prompt + turn * growth, output) for turn, output in enumerate(outputs)]
    return calls, total_cost([prices.cost(request["model"], usage, batch=batch) for usage in turns])


def _verdict_costs(requests: Iterable[Request], prices: Prices, batch: bool) -> list[float | None]:
    """Every judge is counted as called, though a ladder often stops early."""
    return [
        prices.cost(
            request["model"],
            Usage(
                prices.input_tokens(request) + ANSWER_TOKENS,
                VERDICT_TOKENS + likely_thinking(request),
            ),
            batch=batch,
        )
        for request in requests
    ]

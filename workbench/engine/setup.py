"""A study's inputs, checked and fingerprinted. Nothing here costs anything."""

import difflib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from workbench.agents import make_agent
from workbench.agents.base import Agent
from workbench.agents.prompting import unsent_documents
from workbench.engine.simulator import Simulator
from workbench.graders.base import Grader
from workbench.graders.judge import Judge
from workbench.graders.rules import awaited_rules, idle_rules
from workbench.graders.suite import Step, plan_grading
from workbench.models.calls import Request
from workbench.models.providers import checked
from workbench.project import project_endpoints
from workbench.records.case import Case, refuse_duplicates
from workbench.records.endpoint import Endpoint
from workbench.records.errors import InputError, refuse
from workbench.records.gate import Rule, Target
from workbench.records.hashing import as_text
from workbench.records.options import Options
from workbench.records.run import Note
from workbench.records.secrets import Redactor
from workbench.records.trial import Trial
from workbench.records.variant import Variant
from workbench.store.codec import column_text


@dataclass(frozen=True)
class Setup:
    cases: Sequence[Case]
    agents: dict[str, Agent]
    steps: dict[str, list[Step]]
    rules: dict[str, Rule]
    options: Options
    redact: Redactor
    awaited: Sequence[str] = ()
    """Names in the gate that a function grader's mapping has yet to supply."""
    simulator: Simulator | None = None
    """None where no case has a `user`."""

    @property
    def judges(self) -> dict[str, Grader]:
        """The graders that call models, by the name of their check."""
        steps = (step for steps in self.steps.values() for step in steps)
        return {step.name: step.grader for step in steps if step.grader.models}

    @property
    def notes(self) -> list[Note]:
        """What is odd about the inputs, though it may be meant."""
        unknown = _unknown_tools(self.cases, self.agents)
        lacking = Counter(name for case, name, _ in unknown if name in case.must_call)
        notes = [
            f"No variant has the tool {name!r}, so {count:,} of the cases cannot pass."
            for name, count in lacking.most_common(3)
        ]
        variants = [agent.variant for agent in self.agents.values()]
        first = self.cases[0].input
        if isinstance(first, dict) and any(not (v.is_own or v.prompt or v.steps) for v in variants):
            notes.append(f"With no template, the model sees all of: {', '.join(map(str, first))}.")
        if not any(variant.is_own for variant in variants):
            notes += unsent_documents(self.cases[0])
        return list(map(Note, notes))

    def is_outdated(self, case: Case, trial: Trial) -> bool:
        """Whether a stored conversation was held with another simulator than today's."""
        return bool(self.simulator and case.user and not self.simulator.played(trial))

    def needs_rerun(self, case: Case, trial: Trial) -> bool:
        """As `Agent.needs_rerun`. A function that plays the user is the user's code too."""
        agent = self.agents[trial.variant]
        is_unvouched = self.is_played_by_code(case) and agent.variant.version is None
        return is_unvouched or agent.needs_rerun(trial)

    def is_played_by_code(self, case: Case) -> bool:
        return bool(case.user and self.simulator and self.simulator.is_code)

    def requests(self, *, of_agents: bool) -> Iterator[Request]:
        """The first call of every judge, and of every agent if asked, on every case."""
        agents = list(self.agents.values()) if of_agents else []
        for case in self.cases:
            yield from filter(None, (agent.first_request(case) for agent in agents))
            if of_agents and case.user and self.simulator:
                yield from self.simulator.requests(case)
            for step in self.steps[case.id]:
                yield from step.grader.requests(case)


def set_up(
    cases: Sequence[Case],
    variants: Sequence[Variant],
    options: Options,
    whole: Sequence[Case] | None = (),
) -> Setup:
    """Raises `InputError` for anything that is known to be wrong before the first call.

    Each rule of the gate must apply to one of the cases, or of the `whole` that they were selected
    from. None says that an earlier run on the whole has seen to that.
    """
    refuse_duplicates(cases)
    refuse([*_id_problems(cases), *_variant_problems(variants, options)])
    agents = {variant.name: make_agent(variant) for variant in variants}
    stated = [*checked(options.endpoints).values(), *checked(project_endpoints()).values()]
    for agent in agents.values():
        agent.call_through(options.endpoints)
    rules = options.rules
    refuse(_target_problems(rules, options))
    infos = [agent.info for agent in agents.values()]
    steps = plan_grading(cases, options.graders, rules, infos)
    others = (
        plan_grading(whole, options.graders, rules, infos)
        if whole and idle_rules(rules, steps)
        else {}
    )
    awaited = [] if whole is None else awaited_rules(rules, others | steps)
    refuse([*_prompt_problems(cases, agents), *_misspelt_tools(cases, agents)])
    graders = {id(step.grader): step.grader for own in steps.values() for step in own}.values()
    stated += [grader.settings.chosen() for grader in graders if isinstance(grader, Judge)]
    owners: list[Variant | Endpoint] = [*variants, *map(Endpoint.of, stated)]
    redact = Redactor(
        [secret for owner in owners for secret in owner.secrets()],
        lambda: as_text([case.to_dict() for case in cases]),
    )
    simulator = Simulator(options, infos, redact) if any(case.user for case in cases) else None
    return Setup(cases, agents, steps, rules, options, redact, awaited, simulator)


def _id_problems(cases: Sequence[Case]) -> Iterator[str]:
    for case in cases:
        if column_text(case.id) != case.id:
            yield f"{case.label}: the id holds half of a character, and cannot be stored. Mend it."


def _variant_problems(variants: Sequence[Variant], options: Options) -> Iterator[str]:
    for name, count in Counter(variant.name for variant in variants).items():
        if count > 1:
            yield f"{count} variants are called {name!r}. Rename one with .replace(name=...)."
    for variant in variants:
        if options.executor is not None and variant.setup:
            yield f"The state of variant {variant.name!r} cannot travel. Drop executor= or setup=."
        if options.executor is not None and variant.task and variant.swaps:
            yield f"The swaps of variant {variant.name!r} cannot travel. Drop executor=."


def _target_problems(rules: dict[str, Rule], options: Options) -> Iterator[str]:
    for check, rule in rules.items():
        k = rule.k if isinstance(rule, Target) else None
        if k and isinstance(options.trials, int) and k > options.trials:
            yield f"The target for {check!r}, {rule}, needs trials={k} or more."


def _prompt_problems(cases: Sequence[Case], agents: dict[str, Agent]) -> Iterator[str]:
    """A problem that many cases share is said once."""
    sharing: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for agent in agents.values():
        for case in cases:
            try:
                agent.check(case)
            except InputError as error:
                sharing[str(error).removeprefix(case.label)][case.id] = str(error)
    for messages in sharing.values():
        first, *others = messages
        more = f" ({len(others):,} more like it: {', '.join(others[:5])})" if others else ""
        yield messages[first] + more


def _unknown_tools(
    cases: Sequence[Case], agents: dict[str, Agent]
) -> Iterator[tuple[Case, str, str]]:
    """Each tool that a case names and no variant has, with the one that it may be a slip for."""
    if not all(agent.variant.kind == "model" for agent in agents.values()):
        return
    tools = {t["name"] for agent in agents.values() for t in agent.info.settings.get("tools", ())}
    for case in cases:
        for name in sorted({*case.must_call, *case.must_not_call} - tools):
            yield case, name, "".join(difflib.get_close_matches(name, tools, n=1, cutoff=0.9))


def _misspelt_tools(cases: Sequence[Case], agents: dict[str, Agent]) -> Iterator[str]:
    """A slip in `must_not_call` would pass for ever, and one in `must_call` fail for ever."""
    for case, name, meant in _unknown_tools(cases, agents):
        if meant:
            yield f"{case.label}: no variant has a tool {name!r}. Did you mean {meant!r}?"

"""Break the agent on purpose, and see which breakages the suite notices."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, Literal, Unpack

from workbench.agents.prompting import placeholders
from workbench.agents.tools import Tool, prepare
from workbench.analysis.contrast import FALSE_ALARM_RATE
from workbench.engine.sampler import Sampler, Slot
from workbench.formats.cases.dataset import Cases
from workbench.models.recording.evidence import seen_settings
from workbench.records.case import Case, spelt_ids
from workbench.records.errors import InputError
from workbench.records.options import OptionArguments, Options
from workbench.records.trial import Trial
from workbench.records.variant import Variant
from workbench.studies.designs import design_study
from workbench.studies.own_texts import with_own_texts
from workbench.studies.prompt_files import edited, texts_of
from workbench.studies.retests import find_regressions
from workbench.studies.running import Conclusions, Design, Running
from workbench.views.headline import Headline
from workbench.views.sheet import Line, Sheet, ShownAsSheet
from workbench.views.wording import Tone, count, listed, money, one_line, readable

DROPPED, REMOVED = "dropped the sentence", "removed the tool"
BLANK_RESULT, BLANK_DESCRIPTION = "blanked the result of", "blanked the description of"
# A line, or a sentence within one. The dot of "1." or "e.g." ends none.
SENTENCE = re.compile(r"\S.*?(?:(?<!\b\w)(?<!^\d\d)[.!?](?=\s+[^\sa-z])|[。！？]|$)", re.M)
HEADING = re.compile(r"#+ .*|</?[\w-]+>|[\W\d_]*|[^.]{0,40}:")
BreakageOutcome = Literal["missed", "undecided", "caught"]
TONES: dict[BreakageOutcome, Tone] = {"missed": "bad", "undecided": "open", "caught": "good"}
"""Worst first, which is the order of the lines. The headline takes the tone of the first."""
FIRST_CASES = 4


@dataclass(frozen=True)
class Mutant:
    kind: str
    subject: str
    """The sentence, or the tool's name."""
    variant: Variant


def mutants_of(variant: Variant) -> list[Mutant]:
    if variant.is_own:
        return [
            Mutant(kind, subject, broken.replace(name=f"mutant {number}"))
            for number, (kind, subject, broken) in enumerate(_with_swaps(variant), 1)
        ]
    changes = [*_without_sentences(variant), *_with_broken_tools(variant)]
    return [
        Mutant(kind, subject, variant.replace(name=f"mutant {number}", **change))
        for number, (kind, subject, change) in enumerate(changes, 1)
    ]


def _sentences(text: str) -> Iterator[tuple[str, str]]:
    """Each sentence, and the text without it."""
    for found in SENTENCE.finditer(text):
        if not HEADING.fullmatch(sentence := found[0].strip()):
            yield sentence, (text[: found.start()] + text[found.end() :].lstrip(" ")).strip()


def _without_sentences(variant: Variant) -> Iterator[tuple[str, str, dict[str, Any]]]:
    for setting in ("system", "prompt"):
        for sentence, rest in _sentences(getattr(variant, setting) or ""):
            # Without its placeholder, a template would not even ask the question.
            if not (setting == "prompt" and placeholders(sentence)):
                yield DROPPED, sentence, {setting: rest or None}


def _with_swaps(variant: Variant) -> Iterator[tuple[str, str, Variant]]:
    """The user's own agent, broken by what is swapped into its calls."""
    for key, text in texts_of(variant).items():
        if key.startswith("system"):
            for sentence, rest in _sentences(text):
                yield DROPPED, sentence, edited(variant, {key: rest}, variant.name)
        elif (name := key.removeprefix("tool ")) != key:
            yield REMOVED, name, variant.replace(hidden_tools=[*variant.hidden_tools, name])
            yield BLANK_RESULT, name, variant.replace(muted_tools=[*variant.muted_tools, name])
            if text:
                yield BLANK_DESCRIPTION, name, edited(variant, {key: ""}, variant.name)


def _with_broken_tools(variant: Variant) -> Iterator[tuple[str, str, dict[str, Any]]]:
    for place, given in enumerate(variant.tools):
        if not isinstance(given, Tool) and not callable(given):
            continue
        tool = Tool.of(given)
        schema = prepare(tool).schema
        name = schema["name"]
        stand_ins = {
            REMOVED: [],
            BLANK_RESULT: [Tool(_mute(tool.function), name, tool.description)],
        }
        if "description" in schema:
            stand_ins[BLANK_DESCRIPTION] = [tool.replace(description="")]
        for kind, stand_in in stand_ins.items():
            tools = (*variant.tools[:place], *stand_in, *variant.tools[place + 1 :])
            yield kind, name, {"tools": tools}


def _mute(function: Callable[..., Any]) -> Callable[..., str]:
    """The same signature and docstring, so the model sees the same tool. It is never run."""

    @wraps(function)
    def muted(*_: Any, **__: Any) -> str:
        return ""

    return muted


@dataclass(frozen=True, slots=True)
class Breakage:
    """One way in which the agent was broken.

    Args:
        kind: What was done, such as "dropped the sentence" or "removed the tool".
        subject: The sentence, or the tool's name.
        outcome: "caught", "missed" or "undecided".
        cases: The ids of the cases that caught it.
    """

    kind: str
    subject: str
    outcome: BreakageOutcome
    cases: Sequence[str]

    def __str__(self) -> str:
        by = f" (by {listed(spelt_ids(self.cases), 3)})" if self.cases else ""
        return f'{self.kind} "{self.subject}"{by}'


@dataclass(frozen=True, repr=False)
class Mutations(ShownAsSheet):
    """What `mutate` found.

    Args:
        breakages: Each way in which the agent was broken, and whether the suite noticed.
        name: The run's name, which resumes it.
        trials: How many trials ran.
        spent_usd: What they cost, or None if that is not known.
        stopped: Why it ended early, such as "budget"; None if it finished.
        untested_because: Where the intact agent passed no case, why its first trial did not pass.
    """

    breakages: Sequence[Breakage]
    name: str
    trials: int
    spent_usd: float | None
    stopped: str | None
    untested_because: str = ""

    @property
    def missed(self) -> list[Breakage]:
        """The breakages that no case noticed."""
        return [breakage for breakage in self.breakages if breakage.outcome == "missed"]

    def sheet(self) -> Sheet:
        lines = [
            Line(tone, outcome, str(breakage))
            for outcome, tone in TONES.items()
            for breakage in self.breakages
            if breakage.outcome == outcome
        ]
        caught = sum(breakage.outcome == "caught" for breakage in self.breakages)
        headline = f"The suite caught {caught} of {count(len(self.breakages), 'breakage')}"
        notes = [
            "A miss needs a case of its own, unless the agent does as well without that part."
            * bool(self.missed),
            f"{count(self.trials, 'trial')}; cost {money(self.spent_usd)}.",
            f"Stopped early ({self.stopped}). To resume, run again with name={self.name!r}."
            * bool(self.stopped),
        ]
        footer = " ".join(filter(None, notes))
        if self.untested_because:
            said = f"the intact agent passed no case ({one_line(self.untested_because, 200)})"
            return Sheet(Headline("open", "Nothing was tested", said), footer=footer)
        return Sheet(Headline(lines[0].tone, headline), lines=lines, footer=footer)


def mutate(cases: Cases, variant: Variant, **options: Unpack[OptionArguments]) -> Mutations:
    """Drop each prompt sentence, and remove or blank each tool, one at a time.

    A breakage is caught when a case regresses, by the standard of `check_regressions`.

    Args:
        cases: The suite to test.
        variant: The agent to break. Your own `task` or `command` is broken in its model calls.
        options: As for `run`. `budget_usd` covers all the breakages, and a `name` resumes.
    """
    given = design_study("compare", cases, [variant, variant], Options(**options))
    variant = with_own_texts(variant, given.cases, given.options)
    if not (mutants := mutants_of(variant)):
        raise InputError(
            "There is nothing to break. That takes a system prompt, a prompt template or tools: "
            "the built-in agent's (model=), or those in the model calls of your task or command."
        )
    search = _MutantSearch(mutants)
    variants = [variant, *(mutant.variant for mutant in mutants)]
    design = replace(
        given, variants=variants, study="regressions", procedure=search, role="mutation"
    )
    record = Running(design).wait().record
    has_passed = any(trial.passed for trial in record.trials)
    why = "" if has_passed else "".join(trial.reason for trial in record.trials[:1])
    return Mutations(
        search.found, record.name, len(record.trials), record.spent_usd, record.stopped, why
    )


class _MutantSearch:
    """The study's procedure: try each mutant on its likeliest cases until one catches it."""

    def __init__(self, mutants: Sequence[Mutant]) -> None:
        self._mutants = mutants
        self.found = [Breakage(mutant.kind, mutant.subject, "undecided", []) for mutant in mutants]

    async def __call__(self, design: Design, sampler: Sampler, found: Conclusions) -> None:
        intact = design.variants[0]
        drawn = await sampler.draw(Slot(case, intact, 1) for case in design.cases)
        first = list(zip(design.cases, drawn, strict=True))
        if not any(trial and trial.passed for trial in drawn):
            return
        for place, mutant in enumerate(self._mutants):
            sampler.session.phase = f"breakage {place + 1} of {len(self._mutants)}"
            cases = _likeliest_first(mutant, first)
            claims = found.claims.setdefault(mutant.variant.name, {})
            for some in (cases[:FIRST_CASES], cases[FIRST_CASES:]):
                if some and "regressed" not in claims.values() and not sampler.stopped:
                    alpha = FALSE_ALARM_RATE / 2
                    claims |= await find_regressions(sampler, some, intact, mutant.variant, alpha)
            caught = [case_id for case_id, claim in claims.items() if claim == "regressed"]
            own = [trial for trial in sampler.trials if trial.variant == mutant.variant.name]
            graded = {trial.case_id for trial in own if trial.passed is not None}
            is_open = sampler.stopped or "suspect" in claims.values() or len(graded) < len(cases)
            outcome: BreakageOutcome = "caught" if caught else "undecided" if is_open else "missed"
            self.found[place] = Breakage(mutant.kind, mutant.subject, outcome, caught)


def _likeliest_first(mutant: Mutant, first: Sequence[tuple[Case, Trial | None]]) -> list[Case]:
    """Cases that passed, then those that used the tool or share rare words with the sentence."""
    if mutant.kind == BLANK_RESULT:  # until it calls the tool, this mutant is the intact agent
        first = [(c, t) for c, t in first if not t or t.passed is None or _calls(t, mutant.subject)]
    first = [(case, trial) for case, trial in first if not trial or _may_send(trial, mutant)]
    words = _words(mutant.subject)
    shared = [words & _words(readable([case.to_dict(), t and t.output])) for case, t in first]
    uses = {word: sum(word in own for own in shared) for word in words}
    ranks = [
        (
            bool(trial and trial.passed),
            bool(trial and _calls(trial, mutant.subject)),
            sum(1 / uses[word] for word in own),
        )
        for (_, trial), own in zip(first, shared, strict=True)
    ]
    order = sorted(range(len(first)), key=ranks.__getitem__, reverse=True)
    return [first[index][0] for index in order]


def _may_send(trial: Trial, mutant: Mutant) -> bool:
    """The user's own agent may use a prompt or a tool on some cases only."""
    sent = [settings for _, settings in seen_settings(trial)]
    if not mutant.variant.is_own or not sent:
        return True
    if mutant.kind == DROPPED:
        return any(mutant.subject in call["system"] for call in sent)
    return any(tool.get("name") == mutant.subject for call in sent for tool in call["tools"])


def _calls(trial: Trial, tool: str) -> bool:
    return any(call.name == tool for call in trial.tool_calls)


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w{3,}", text.casefold()))

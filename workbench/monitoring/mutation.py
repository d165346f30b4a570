"""Break the agent on purpose, and see which breakages the suite notices."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, Literal, Unpack

from workbench.agents.prompting import placeholders
from workbench.agents.tools import Tool, prepare
from workbench.analysis.contrast import FALSE_ALARM_RATE
from workbench.engine.sampler import Sampler, Slot
from workbench.records.case import Case, spelt_ids
from workbench.records.errors import InputError
from workbench.records.options import OptionArguments, Options
from workbench.records.trial import Trial
from workbench.records.variant import Variant
from workbench.studies.designs import design_study
from workbench.studies.retests import find_regressions
from workbench.studies.running import Conclusions, Design, Running
from workbench.views.headline import Headline
from workbench.views.sheet import Line, Sheet, ShownAsSheet
from workbench.views.wording import Tone, count, listed, money, readable

BLANK_RESULT = "blanked the result of"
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
    changes = [*_without_sentences(variant), *_with_broken_tools(variant)]
    return [
        Mutant(kind, subject, variant.replace(name=f"mutant {number}", **change))
        for number, (kind, subject, change) in enumerate(changes, 1)
    ]


def _without_sentences(variant: Variant) -> Iterator[tuple[str, str, dict[str, Any]]]:
    for setting in ("system", "prompt"):
        text = getattr(variant, setting) or ""
        for found in SENTENCE.finditer(text):
            sentence = found[0].strip()
            # Without its placeholder, a template would not even ask the question.
            if not HEADING.fullmatch(sentence) and not (
                setting == "prompt" and placeholders(sentence)
            ):
                rest = text[: found.start()] + text[found.end() :].lstrip(" ")
                yield "dropped the sentence", sentence, {setting: rest.strip() or None}


def _with_broken_tools(variant: Variant) -> Iterator[tuple[str, str, dict[str, Any]]]:
    for place, given in enumerate(variant.tools):
        if not isinstance(given, Tool) and not callable(given):
            continue
        tool = Tool.of(given)
        schema = prepare(tool).schema
        name = schema["name"]
        stand_ins = {
            "removed the tool": [],
            BLANK_RESULT: [Tool(_mute(tool.function), name, tool.description)],
        }
        if "description" in schema:
            stand_ins["blanked the description of"] = [tool.replace(description="")]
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
    kind: str
    subject: str
    outcome: BreakageOutcome
    cases: Sequence[str]
    """Those that caught it."""

    def __str__(self) -> str:
        by = f" (by {listed(spelt_ids(self.cases), 3)})" if self.cases else ""
        return f'{self.kind} "{self.subject}"{by}'


@dataclass(frozen=True, repr=False)
class Mutations(ShownAsSheet):
    breakages: Sequence[Breakage]
    name: str
    trials: int
    spent_usd: float | None
    stopped: str | None

    @property
    def missed(self) -> list[Breakage]:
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
        return Sheet(Headline(lines[0].tone, headline), lines=lines, footer=footer)


def mutate(
    cases: Iterable[Case], variant: Variant, **options: Unpack[OptionArguments]
) -> Mutations:
    """Drop each prompt sentence, and remove or blank each tool, one at a time.

    A breakage is caught when a case regresses, by the standard of `check_regressions`.
    """
    mutants = mutants_of(variant) if isinstance(variant, Variant) and variant.model else []
    if not mutants:
        raise InputError(
            "There is nothing to break. That takes the built-in agent "
            "(model=) with a system prompt, a prompt template or tools."
        )
    search = _MutantSearch(mutants)
    variants = [variant, *(mutant.variant for mutant in mutants)]
    design = design_study("compare", cases, variants, Options(**options))
    design = replace(design, study="regressions", procedure=search, role="mutation")
    record = Running(design).wait().record
    return Mutations(
        search.found, record.name, len(record.trials), record.spent_usd, record.stopped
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


def _calls(trial: Trial, tool: str) -> bool:
    return any(call.name == tool for call in trial.tool_calls)


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w{3,}", text.casefold()))

"""Everything that a run observed: what the store keeps and what analysis reads."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from workbench.records.case import Case, Suite
from workbench.records.gate import Rule
from workbench.records.trial import Commit, Trial

DEFAULT_MARGIN = 0.05
CODE = frozenset({"task", "tool_code", "setup", "teardown"})
"""The settings that stand for the user's functions."""

Verdict = Literal["better", "worse", "equivalent", "no_worse", "inconclusive"]
Claim = Literal["regressed", "suspect", "cleared", "fixed"]
"""What retesting showed of one case. `cleared`: its dip or rise was noise."""

Study = Literal["run", "compare", "regressions", "recorded"]
GateState = Literal["pass", "fail", "undecided"]
Objection = tuple[GateState, str]
Stop = Literal["budget", "interrupted", "fault"]
Role = Literal["study", "night", "retests", "regraded", "lab", "mutation", "traffic"]
"""What a run is for. A `study` is one that the user asked for by `run` or `compare`."""

NoteKind = Literal["remark", "changes", "tally"]
"""`changes`: what differs between two runs. `tally`: how many revisions a lab has tried."""


class Note(str):
    """A sentence for the card."""

    kind: NoteKind

    def __new__(cls, text: str, kind: NoteKind = "remark") -> Self:
        note = super().__new__(cls, text)
        note.kind = kind
        return note


@dataclass(frozen=True, slots=True)
class VariantInfo:
    """A variant as plain data, with no keys in it."""

    name: str
    fingerprint: str = ""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """What the user chose: `model`, `system`, `prompt`, `tools` (a list of schemas), `tool_code`
    (digests of source text, by tool), `task`, `url` and so on. Empty for recorded results."""
    has_source: bool = True
    """False for runs from before format 6, whose digests of code match none of today's."""

    def settings_beside(self, other: VariantInfo) -> Mapping[str, Any]:
        """The settings, less any digests of code that cannot be compared with the other's."""
        if self.has_source == other.has_source:
            return self.settings
        return {key: True if key in CODE else value for key, value in self.settings.items()}

    def differences(self, other: VariantInfo) -> list[str]:
        """The names of the settings that differ."""
        mine, theirs = self.settings_beside(other), other.settings_beside(self)
        return [key for key in {**mine, **theirs} if mine.get(key) != theirs.get(key)]

    def code_differs(self, other: VariantInfo) -> bool:
        return not CODE.isdisjoint(self.differences(other))

    def is_same_but_for_code(self, other: VariantInfo) -> bool:
        if self.fingerprint == other.fingerprint:
            return True
        code = CODE.intersection(self.settings, other.settings)
        # The settings do not show all of a URL and its headers.
        is_shown = bool(code) and "url" not in self.settings
        return is_shown and {*code, "max_cost_usd", "api_key_env"}.issuperset(
            self.differences(other)
        )


@dataclass(frozen=True, slots=True)
class Sequential:
    """Where `trials="auto"` or `confirm()` stopped. The interval is valid at any stopping time."""

    delta: float
    interval: tuple[float, float]
    confidence: float | None = None
    """The level of each look, which other figures from these trials must have too."""


@dataclass(frozen=True, slots=True)
class Acceptance:
    """A known loss on one case, which the gate lets through while the case stays as it is."""

    case: str
    reason: str
    content: str
    """The case's `content_hash`; empty for recorded results that have none."""


@dataclass(frozen=True, slots=True)
class JudgeInfo:
    """A model judge that graded the run, and how far it can be trusted."""

    name: str
    fingerprint: str
    models: tuple[str, ...]
    trusted: bool = False
    standing: str = "not yet checked against human labels"
    cautions: tuple[str, ...] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    """What `Judge` needs to be built again."""


@dataclass(frozen=True, slots=True)
class RunRecord:
    """A run's trials with what is needed to read them. Mappings by name are by candidate."""

    name: str
    study: Study
    variants: Sequence[VariantInfo]
    trials: Sequence[Trial]
    cases: Mapping[str, Case] = field(default_factory=dict)
    """By id. Results recorded elsewhere may have none."""
    baseline: str | None = None
    run_id: str | None = None
    """The name; or `name#2` where an earlier run under the name had to be kept."""
    store: str | None = None
    """The path of the store that holds it."""
    started_at: str | None = None
    commit: Commit | None = None
    margin: float = DEFAULT_MARGIN
    role: Role = "study"
    parent: str | None = None
    """The id of the run that it retests or regrades, or the name of its lab."""
    suite: Suite = field(default_factory=Suite)
    rules: Mapping[str, Rule] = field(default_factory=dict)
    claims: Mapping[str, Mapping[str, Claim]] = field(default_factory=dict)
    """By candidate, then case id. Cases that were never retested are absent."""
    sequential: Mapping[str, Sequential] = field(default_factory=dict)
    judges: Sequence[JudgeInfo] = ()
    promotable: Sequence[str] = ()
    """Capability cases that the last variant has come to pass reliably."""
    stopped: Stop | None = None
    missing: int = 0
    """Trials that were asked for and not run."""
    spent_usd: float | None = None
    """What this call paid; replayed trials cost nothing."""
    budget_usd: float | None = None
    notes: Sequence[Note] = ()
    objections: Sequence[Objection] = ()
    """What holds up the gate, beyond what the trials show."""
    finalists: Sequence[str] = ()
    """The candidates that a sweep put forward, in turn, and measured on fresh trials."""
    none_was_passing: bool = False
    """Whether its failing cases are known to be the whole suite."""
    accepted: Sequence[Acceptance] = ()
    homes: Mapping[str, str] = field(default_factory=dict)
    """The cases' file, less its suffix, under ""; and by case id, where a case is from another."""

    @property
    def recipients(self) -> list[VariantInfo]:
        """The models that its data went to: the variants, and judges on a server of their own."""
        judges = [judge for judge in self.judges if "base_url" in judge.settings]
        return [*self.variants, *(VariantInfo(j.name, settings=j.settings) for j in judges)]

    def accepts(self, case_id: str, content: str) -> Acceptance | None:
        same = (
            found for found in self.accepted if (found.case, found.content) == (case_id, content)
        )
        return next(same, None)

    @property
    def selections(self) -> list[str]:
        """The ids of the failing-case selections that the cases came from."""
        return sorted({case.selected_by.id for case in self.cases.values() if case.selected_by})


@dataclass(frozen=True, slots=True)
class Progress:
    name: str
    phase: str
    done: int
    total: int
    """It grows when suspects are retested."""
    errors: int
    spent_usd: float | None
    elapsed_s: float
    remaining_s: float | None

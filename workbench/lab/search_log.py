"""What a search for a better prompt keeps in the store: each edit, and what became of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from workbench.records.hashing import jsonable
from workbench.records.secrets import Redactor
from workbench.store.database import Store
from workbench.store.journal import StoredJournal

Fate = Literal["kept", "no gain", "broke cases", "refused", "errors", "cut short"]
SEARCHES = "searches/"


@dataclass(frozen=True, slots=True)
class Step:
    """One edit that was proposed."""

    number: int
    source: str
    """The adviser's name, or "examples"."""
    change: str
    """What it added and removed, on one line."""
    reason: str
    """The adviser's own."""
    texts: Mapping[str, str]
    """Those that it changed."""
    targets: Sequence[str]
    fate: Fate
    why: str
    """The evidence for its fate."""
    trials: int = 0
    cost_usd: float | None = 0.0
    """Of its trials and their judging, and of the advice."""
    revision: str | None = None
    """The lab's name for it, if it was kept."""
    broken: Sequence[str] = ()
    """The ids of the cases that it seemed to break."""


@dataclass
class SearchLog:
    number: int
    key: str
    """A digest of the texts that it starts from, and the cases and graders that it works with."""
    first_step: int = 1
    """Edits are numbered on from the lab's earlier searches."""
    steps: list[Step] = field(default_factory=list)
    advice: dict[str, dict[str, object]] = field(default_factory=dict)
    """The adviser's edits by a digest of what it was shown, so that none is paid for twice."""
    looks: dict[str, str] = field(default_factory=dict)
    """The name of the last look's run, by the revision that it is at."""
    headroom_usd: float = 0.0
    """The worst case of a trial's dearest call. The budget must have that much to spare."""
    conclusion: str = ""
    """Empty until it has finished."""

    @property
    def next_step(self) -> int:
        return self.first_step + len(self.steps)


def read_searches(store: Store, lab: str) -> list[SearchLog]:
    """Oldest first."""
    logs = []
    for fields in StoredJournal(store, lab, Redactor()).scan(SEARCHES).values():
        fields["steps"] = [Step(**step) for step in fields["steps"]]
        logs.append(SearchLog(**fields))
    return sorted(logs, key=lambda log: log.number)


def write_search(journal: StoredJournal, log: SearchLog) -> None:
    journal.put(f"{SEARCHES}{log.number}", jsonable(log))

"""What every grader has in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from workbench.records.case import Case
from workbench.records.hashing import digest
from workbench.records.run import JudgeInfo, VariantInfo
from workbench.records.trial import Grade, Trial

if TYPE_CHECKING:
    from workbench.models.calls import Request
    from workbench.models.gateway import Gateway
    from workbench.store.database import Store

# Raise this when a built-in check changes its mind, so that stored grades are not reused.
CHECKS_VERSION = 1


@dataclass(frozen=True, slots=True)
class Setting:
    """What a grader may need beyond the case and the trial."""

    gateway: Gateway
    variant: VariantInfo
    key: str
    """Identifies this grade of this trial, for `Meter.key`."""
    timeout_s: float | None


class Grader(ABC):
    name: str

    @property
    def models(self) -> Sequence[str]:
        """The models that it calls. Such a grader sees only trials that passed the code checks."""
        return ()

    def requests(self, case: Case) -> Sequence[Request]:
        """Its model calls for a case, with no answer in them yet: to check and to estimate."""
        return ()

    def standing(self, store: Store, variants: Sequence[VariantInfo]) -> JudgeInfo | None:
        """For a model judge: how far its verdicts on these variants can be trusted."""
        return None

    @abstractmethod
    def key(self, case: Case) -> str:
        """The fingerprint under which its grade for a trial of this case is stored."""

    @abstractmethod
    async def grade(self, case: Case, trial: Trial, setting: Setting) -> Grade:
        """Whatever this raises becomes a grader error on the trial."""


@dataclass(frozen=True)
class Check(Grader):
    """A built-in check: quick, free, and wholly described by its kind and arguments."""

    name: str
    arguments: object
    test: Callable[[Trial], Grade]

    @cached_property
    def _fingerprint(self) -> str:
        return digest([CHECKS_VERSION, self.test.__qualname__, repr(self.arguments)])

    def key(self, case: Case) -> str:
        return self._fingerprint

    async def grade(self, case: Case, trial: Trial, setting: Setting) -> Grade:
        return self.test(trial)

    def __call__(self, case: Case, trial: Trial) -> Grade:
        return self.test(trial)

    def named(self, name: str) -> Check:
        """The same check under the name that the card and the gate will know it by."""
        return Check(name, self.arguments, self.test)


def verdict(passed: bool, otherwise: str, because: str = "") -> Grade:
    """A pass with its explanation, or a failure with what was wrong."""
    return Grade("pass", 1.0, because) if passed else Grade("fail", 0.0, otherwise)


def quote(value: object, limit: int = 120) -> str:
    text = repr(value)
    return text if len(text) <= limit else f"{text[: limit - 1]}…"

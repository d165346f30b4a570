"""Retrieval: how many of a case's relevant documents are among those that the agent returned."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter, ValidationError

from workbench.formats.cells import parse_list
from workbench.graders.base import CHECKS, Check, quote
from workbench.records.case import Case, Texts
from workbench.records.errors import InputError
from workbench.records.trial import Grade, Trial, scored

RELEVANT = "relevant"
USUAL_K = 5
NAMING_FIELD = re.compile(r"(?:\w+_)?id|source|url|title|text|(?:page_)?content", re.IGNORECASE)
RETURN_IT = "Have the agent return {'output': ..., 'context': [...]}, the best document first"

_texts = TypeAdapter(Texts)


@dataclass(frozen=True)
class Recall(Check):
    """Until it has a case, it knows only where to look in one."""

    k: int
    field: str

    def for_case(self, case: Case) -> Check | None:
        try:
            stated = case.metadata[self.field]
            given = _texts.validate_python(
                parse_list(stated) if isinstance(stated, str) else stated
            )
        except (KeyError, ValidationError):
            raise InputError(
                f"the check {self.name!r} needs {self.field!r}: the ids of the documents that "
                "should be found, or [] if there are none. Add it to the case."
            ) from None
        relevant = list(dict.fromkeys(filter(None, map(str.strip, given))))
        if not relevant:
            return None
        return Check(self.name, [self.k, relevant], lambda t: _recall_of(self.k, relevant, t))

    def __call__(self, case: Case, trial: Trial) -> Grade:
        check = self.for_case(case)
        return check(case, trial) if check else scored(1, (0, 1))


def recall(k: int = USUAL_K, field: str = RELEVANT) -> Check:
    """A score: the share of the case's relevant documents that the agent retrieved.

    The agent must return what it retrieved as `context`, with the best document first.

    Args:
        k: How many of the retrieved documents count, from the first.
        field: The key in the case's metadata that lists the ids of the relevant documents.
    """
    if isinstance(k, bool) or not isinstance(k, int) or k < 1 or not isinstance(field, str):
        raise InputError("the check 'recall' takes k, a whole number from 1, and a field's name.")
    return Recall(f"recall@{k}", [k, field], lambda trial: Grade("error"), k, field)


CHECKS["recall"] = recall


def _recall_of(k: int, relevant: Sequence[str], trial: Trial) -> Grade:
    if not isinstance(trial.context, list | tuple):
        lack = "no context" if trial.context is None else "a context that is not a list"
        return Grade("error", None, f"the agent returned {lack}. {RETURN_IT}")
    names = [_names_of(document) for document in trial.context[:k]]
    if not all(names):
        return Grade("error", None, "a document in the context has no id. Give each its 'id'")
    found = set().union(*names)
    missed = [document for document in relevant if document not in found]
    hits = len(relevant) - len(missed)
    said = f"{hits} of {len(relevant)} in the first {k}" + f"; missed {quote(missed)}" * bool(
        missed
    )
    return scored(hits / len(relevant), (0, 1), explanation=said)


def _names_of(document: Any) -> set[str]:
    """What a case may call it: the text or number itself, or a field that names it."""
    if isinstance(document, Mapping):
        inner = document.get("metadata")
        values = [value for field, value in document.items() if NAMING_FIELD.fullmatch(str(field))]
        return set().union(
            *map(_names_of, [*values, inner if isinstance(inner, Mapping) else None])
        )
    return {str(document).strip()} if isinstance(document, str | int) else set()

"""Finds an edit that pastes in a case's answer, which would mend that case and no other."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from workbench.graders.values import spelled_value
from workbench.records.case import Case
from workbench.records.hashing import as_text, jsonable
from workbench.studies.prompt_files import Texts

SHORTEST_ANSWER, SHORTEST_QUESTION = 3, 6
"""In characters. Anything shorter turns up in prose by chance."""
MOST_SHARING = 2
"""What more cases expect is a rule of the task, and no one case's answer."""
COMMON_WORDS = {"true", "false", "null", "none", "yes", "no"}


class Answers:
    """The answers of a suite: `expected`, each of its fields, and `must_include`.

    Where most cases share their answer with another, the answers are labels, which a prompt may
    name. A label counts as pasted only beside its case's question.
    """

    def __init__(self, cases: Sequence[Case]) -> None:
        by_field: defaultdict[tuple[str, ...], list[tuple[Case, str]]] = defaultdict(list)
        for case in cases:
            for path, answer in _answers_of(case):
                by_field[path].append((case, answer))
        self._telltales: list[tuple[str, tuple[str, ...]]] = []
        """A case's id, and the words that together give its answer away."""
        for found in by_field.values():
            cases_with = Counter(answer for _, answer in found)
            are_labels = 2 * sum(cases_with[answer] > 1 for _, answer in found) > len(found)
            for case, answer in found:
                is_plain = len(answer.strip()) < SHORTEST_ANSWER or answer.strip() in COMMON_WORDS
                if not (are_labels or is_plain or cases_with[answer] > MOST_SHARING):
                    self._telltales.append((case.id, (answer,)))
                for question in _questions_of(case):
                    self._telltales.append((case.id, (question, answer)))

    def pasted_by(self, before: Texts, after: Texts) -> str | None:
        """The id of a case whose answer stands in the texts `after` an edit, and not `before`."""
        old, new = (_words("\n".join(texts.values())) for texts in (before, after))
        for case_id, parts in self._telltales:
            if all(part in new for part in parts) and parts[0] not in old:
                return case_id
        return None


def _answers_of(case: Case) -> Iterator[tuple[tuple[str, ...], str]]:
    expected = case.expected
    if isinstance(expected, str) and isinstance(spelt := spelled_value(expected), dict | list):
        expected = spelt
    given = {"expected": jsonable(expected)} if case.has_expected else {}
    for path, value in _leaves(given | {"must_include": list(case.must_include)}):
        if (answer := _words(as_text(value))).strip():
            yield path, answer


def _questions_of(case: Case) -> list[str]:
    longest = max((as_text(value) for _, value in _leaves(case.input)), key=len, default="")
    return [words for words in [_words(longest)] if len(words.strip()) >= SHORTEST_QUESTION]


def _leaves(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _leaves(inner, (*path, key))
    elif isinstance(value, list):
        for inner in value:
            yield from _leaves(inner, path)
    else:
        yield path, value


def _words(text: str) -> str:
    """Without case or punctuation, and with a space at each end, so that only whole words match.

    Scripts that use no spaces match letter by letter.
    """
    words = re.findall(r"[\u0e00-\u0e7f\u3040-\u9fff]|[^\W_\u0e00-\u0e7f\u3040-\u9fff]+", text)
    return f" {' '.join(words).casefold()} "

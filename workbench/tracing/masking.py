"""Replace the personal data in a trace with placeholders, the same one for the same thing."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from workbench.records.errors import InputError
from workbench.records.secrets import Redactor
from workbench.records.trace import Trace
from workbench.tracing.personal_data import END, LETTER, START, revealed, shaped

Patterns = str | re.Pattern[str] | Iterable[str | re.Pattern[str]] | Mapping[str, Any]
Rule = tuple[str, re.Pattern[str]]
# Names that are words too. They are replaced only where they have their capital.
ALSO_WORDS = frozenset(
    """will may mark bill grace hope joy rose pat sue rob chase page price long young white brown
    green black day june april do an so he can max ray guy cook hall hill west case cash love best
    good""".split()  # noqa: SIM905
)
NOT_NAMES = frozenset(
    """mr mrs ms dr jr sr de van von der la the and of inc ltd user customer guest anonymous unknown
    none null default test admin support info help sales service team no reply noreply care billing
    contact orders order returns agent assistant system human""".split()  # noqa: SIM905
)
# A phone number is the same with and without its country code.
LAST_DIGITS_OF_A_PHONE = 9


def own_rules(patterns: Patterns) -> list[Rule]:
    """Regular expressions: one, several, or each under the word that its placeholder shows."""
    if isinstance(patterns, (str, re.Pattern)):
        patterns = [patterns]
    named = patterns.items() if isinstance(patterns, Mapping) else [("hidden", p) for p in patterns]
    rules = []
    for name, pattern in named:
        try:
            rules.append((str(name).upper(), re.compile(pattern)))
        except (re.error, TypeError) as error:
            raise InputError(f"The pattern {pattern!r:.80} is not valid: {error}.") from None
    return rules


class Masker:
    """For one trace. What any of its fields reveals is replaced wherever it appears."""

    def __init__(self, trace: Trace, rules: Iterable[Rule] = ()) -> None:
        self._rules, self._redact = list(rules), Redactor()
        self._known: dict[str, tuple[str, str]] = {}
        """By the text in lower case: its kind, and the whole of which it may be a part."""
        for span in trace.spans:
            for field, value in (("input", span.input), ("", span.output), ("", dict(span.fields))):
                for kind, text in revealed(value, field):
                    self._learn(kind, text)
        literals = sorted(self._known, key=len, reverse=True)
        self._literals = re.compile("|".join(map(_whole, literals)) or "(?!)", re.IGNORECASE)
        self._placeholders: dict[tuple[str, str], str] = {}
        self._counts: Counter[str] = Counter()

    def __call__(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._redact(self._masked(value))
        if isinstance(value, dict):
            return {self(key): self(item) for key, item in value.items()}
        if isinstance(value, (list, tuple)):
            return [self(item) for item in value]
        if type(value) is int and (masked := self._masked(str(value))) != str(value):
            return masked
        return value

    def _learn(self, kind: str, text: str) -> None:
        if text.lower() in NOT_NAMES:
            return
        text = text.lstrip("#")
        whole = self._known.setdefault(text.lower(), (kind, text))[1]
        if kind == "NAME":
            parts = re.findall(r"[^\W\d_]{2,}(?:'[^\W\d_]+)?", text)
        else:  # jane.doe@example.com names Jane Doe
            spelt = re.match(r"([^\W\d_]{3,})[._]([^\W\d_]{3,})\d*[@+]", text)
            parts = list(spelt.groups()) if spelt and kind == "EMAIL" else []
            whole = " ".join(parts)
        for part in parts:
            if part.lower() not in NOT_NAMES:
                self._known.setdefault(part.lower(), ("NAME", whole))

    def _masked(self, text: str) -> str:
        found: list[list[Any]] = []
        for start, end, kind, whole in sorted(self._finds(text), key=lambda f: (f[0], -f[1])):
            last: list[Any] = found[-1] if found else [0, 0, "", ""]
            is_same_name = kind == last[2] == "NAME" and text[last[1] : start] in (" ", "-")
            if start < last[1] or is_same_name:
                last[1] = max(last[1], end)
            else:
                found.append([start, end, kind, whole])
        pieces, done = [], 0
        for start, end, kind, whole in found:
            pieces += [text[done:start], self._placeholder(kind, whole)]
            done = end
        return "".join([*pieces, text[done:]])

    def _finds(self, text: str) -> Iterator[tuple[int, int, str, str]]:
        for kind, pattern in self._rules:
            yield from ((*m.span(), kind, m[0]) for m in pattern.finditer(text) if m[0])
        for match in self._literals.finditer(text):
            if match[0] not in ALSO_WORDS:
                yield *match.span(), *self._known.get(match[0].lower(), ("NAME", match[0]))
        yield from ((start, end, kind, text[start:end]) for start, end, kind in shaped(text))

    def _placeholder(self, kind: str, text: str) -> str:
        same = re.sub(r"[\W_]", "", text.lower())
        key = kind, same[-LAST_DIGITS_OF_A_PHONE:] if kind == "PHONE" else same
        if key not in self._placeholders:
            self._counts[kind] += 1
            self._placeholders[key] = f"[{kind}_{self._counts[kind]}]"
        return self._placeholders[key]


def _whole(literal: str) -> str:
    """A pattern for the text, though not as part of a longer word or number."""
    before, after = (re.fullmatch(f"[{LETTER}]", edge) for edge in (literal[:1], literal[-1:]))
    return f"{START if before else ''}{re.escape(literal) or '(?!)'}{END if after else ''}"

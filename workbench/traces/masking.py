"""Replace the personal data in a trace with placeholders, the same one for the same value.

It is known by its shape in text, or by the name of the field that holds it.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from workbench.formats.cells import plain_name
from workbench.formats.json_text import json_or_text
from workbench.records.errors import InputError
from workbench.records.secrets import KEY_SHAPE, Redactor
from workbench.traces.records import Trace

# Not `\b`: Chinese and Japanese put no space before a number or an address.
LETTER = "A-Za-z0-9À-ž"
START, END = f"(?<![{LETTER}])", f"(?![{LETTER}])"
NOT_IN_A_NUMBER = rf"(?<![{LETTER}$€£])(?<!\d[.,-])"
LINK = r"""(?:[\s:=#"'_.-]|\b(?:is|was)\b){0,8}"""
CODE = rf"(?!\d{{4}}-\d\d-\d\d{END})(?=[\w-]{{0,40}}\d)[A-Z0-9][A-Z0-9_-]{{2,60}}[A-Z0-9]"
ORDER_WORDS = "order|invoice|booking|reservation|tracking|confirmation|ticket|transaction|claim"
ACCOUNT_WORDS = "account|acct|customer|member|membership|policy|user|passport|routing|ssn"
NUMBER_WORD = r"(?:[ _]?(?:numbers?|num|no|nr|ids?|ref|reference|code))?"
NOT_A_QUANTITY = r"(?![.,]\d| (?:units|items|pieces|shares|dollars|euros|usd|eur)\b)"
DOMAIN = rf"(?:[{LETTER}-]{{1,63}}\.){{1,8}}[a-z]{{2,24}}"
CAPITALISED = r"(?-i:[A-ZÀ-Þ][^\W\d_]{1,30}(?:['-][^\W\d_]{1,30})?)"

# A group marks the part to replace. Where two rules match the same text, the first names it.
RULES = {
    "KEY": (
        KEY_SHAPE,
        rf"{START}(?:sk|pk|rk|gh[pousr]|github_pat|glpat|xox\w|hf)[-_](?a:[\w-]){{16,}}",
        rf"{START}(?-i:A[KS]IA[A-Z0-9]{{16}}|AIza[\w-]{{30,}})",
        r"(?<![\w-])(?-i:eyJ)[\w-]{8,}\.[\w.-]{16,}",
        r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[\w\s+/=]*(?:-----END [A-Z ]{0,32}-----)?",
        r"\bbearer ((?a:[\w.~+/=-]){16,})",
        rf"(?:api[ _-]?key|secret|token|password|passcode){LINK}(?<=[\s:=\"'])"
        r"((?=[^\s\"',;&]{0,60}\d)[^\s\"',;&]{5,}[^\s\"',;&.])",
        r"://[^\s/:@]{1,64}:([^\s/@]{1,128})@",
    ),
    "EMAIL": (rf"{START}[{LETTER}][{LETTER}._%+'-]{{0,63}}@{DOMAIN}",),
    "CARD": (
        rf"{NOT_IN_A_NUMBER}[2-6]\d{{3}}(?:(?:[ -]?\d{{4}}){{3}}|[ -]?\d{{6}}[ -]?\d{{4,5}}){END}",
        rf"(?:ending(?: in| with)?|last (?:four|4)(?: digits)?|cv[vc]){LINK}(\d{{3,4}}){END}",
    ),
    "ORDER": (
        rf"{START}(?:{ORDER_WORDS})s?{NUMBER_WORD}{LINK}({CODE}){END}{NOT_A_QUANTITY}",
        rf"{START}(?:ord|inv|txn|rma)[-_]?(?:[a-z]{{1,4}}-?)?\d[\w-]{{1,40}}\w{END}",
        rf"{START}\d{{3}}-\d{{7}}-\d{{7}}{END}",
        rf"#([a-z]{{0,3}}-?\d{{4,}}(?:-\d+)*){END}",
    ),
    "ACCOUNT": (
        rf"{START}(?-i:[A-Z]{{2}}\d\d(?: ?[A-Z0-9]{{4}}){{3,7}}(?: ?\d{{1,3}})?){END}",  # IBAN
        rf"{START}(?:{ACCOUNT_WORDS}){NUMBER_WORD}{LINK}(\d{{2,6}}(?: \d{{2,6}}){{1,5}}){END}",
        rf"{START}(?:{ACCOUNT_WORDS}){NUMBER_WORD}{LINK}({CODE}){END}{NOT_A_QUANTITY}",
        rf"{NOT_IN_A_NUMBER}\d{{3}}-\d\d-\d{{4}}{END}",
        rf"{START}(?:acc|acct|cus|cust|usr)(?:[-_][a-z]{{0,12}})?\d[a-z0-9-]{{1,40}}\w{END}",
    ),
    "PHONE": (
        rf"{START}\+\d{{1,3}}(?:[ .-]?\(?\d\)?){{7,12}}{END}",
        rf"{NOT_IN_A_NUMBER}(?:1[ .-]?)?(?:\(\d{{3}}\) ?|\d{{3}}[ .-])\d{{3,4}}[ .-]\d{{4}}{END}",
        rf"{NOT_IN_A_NUMBER}(?!\d\d[./-]\d\d[./-]\d\d{END}|\d\d[./-]\d\d[./-]20\d\d)"
        rf"\(?0[1-9](?:\)?[ ./-]?\d){{7,10}}{END}",
        rf"\b(?:phone|mobile|cell|tel|call|text)(?: me| number)?(?: at| on)?{LINK}"
        rf"(\d{{3,5}}[ .-]?\d{{4,7}}){END}",
    ),
    "NUMBER": (
        rf"{NOT_IN_A_NUMBER}\d{{9,}}{END}(?![.,]\d)",
        rf"{START}(?-i:[A-Z]-\d{{4,}}|(?!ISO|IEC|USD|EUR)[A-Z]{{1,4}}-?\d{{5,}})(?:-\d+)*{END}",
    ),
    "NAME": (rf"\b(?:my name is|(?:mr|mrs|ms|dr)\.?) ({CAPITALISED}(?: {CAPITALISED}){{0,2}})",),
}
SHAPES = [(kind, re.compile(rule, re.IGNORECASE)) for kind in RULES for rule in RULES[kind]]

PEOPLE = "user|customer|client|member|patient|guest|passenger|recipient|sender|contact|holder|owner"
FIELDS = [
    (kind, re.compile(f"(?:.*_)?(?:{names})"))
    for kind, names in (
        ("NAME", rf"(?:first|last|middle|full|given|family|sur|nick|display|{PEOPLE})_?name"),
        ("EMAIL", "e_?mail(?:_address)?"),
        ("PHONE", "(?:tele)?phone(?:_number|_no)?|mobile(?:_number)?"),
        ("CARD", "card_(?:number|no)|last_?(?:four|4)|cvv"),
        ("KEY", "api_?key|password|secret|(?:access|auth|refresh)_token|authorization"),
        ("ORDER", f"(?:{ORDER_WORDS})_?(?:id|number|no|ref|reference|code)s?|order"),
        ("ACCOUNT", f"(?:{ACCOUNT_WORDS})_?(?:id|number|no)s?|account|iban|ssn"),
        ("ADDRESS", "address(?:_?line)?_?\\d?|street|zip(?:_code)?|post(?:al)?_?code"),
    )
]
WRITTEN_AS_A_NAME = f"{CAPITALISED}(?: {CAPITALISED}){{0,2}}"
PERSON = re.compile(f"(?:.*_)?(?:{PEOPLE}|profile|person|billing|shipping|author|name)s?")
BESIDE_A_NAME = re.compile(r"(?:.*_)?(?:e_?mail|phone|address|dob|birth\w*|(?:user|customer)_id)")
SHORTEST_VALUE, LONGEST_VALUE = 3, 200
Patterns = str | re.Pattern[str] | Iterable[str | re.Pattern[str]] | Mapping[str, Any]
MaskRule = tuple[str, re.Pattern[str]]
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


def shaped(text: str) -> Iterator[tuple[int, int, str]]:
    """The start, end and kind of everything in a text that looks personal."""
    for kind, pattern in SHAPES:
        for match in pattern.finditer(text):
            yield *match.span(pattern.groups), kind


def revealed(value: Any, field: str = "") -> Iterator[tuple[str, str]]:
    """The kind and text of everything that a value, at any depth, shows to be personal."""
    value = json_or_text(value)
    if isinstance(value, dict):
        fields = {plain_name(str(key)): item for key, item in value.items()}
        is_person = PERSON.fullmatch(field) or any(map(BESIDE_A_NAME.fullmatch, fields))
        for name, item in fields.items():
            # Tools and agents have names too, though seldom with capitals.
            may_be = field in ("metadata", "input") and re.fullmatch(WRITTEN_AS_A_NAME, str(item))
            is_their_name = name in ("name", "first", "last") and (is_person or may_be)
            yield from revealed(item, "full_name" if is_their_name else name)
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from revealed(item, field)
    elif isinstance(value, (str, int)) and not isinstance(value, bool):
        text = str(value)
        yield from ((kind, text[start:end]) for start, end, kind in shaped(text))
        if kind := _kind_of(field, text.strip()):
            yield kind, text.strip()


def _kind_of(field: str, text: str) -> str | None:
    kind = next((kind for kind, names in FIELDS if names.fullmatch(field)), None)
    if kind is None and "name" not in field and PERSON.fullmatch(field):
        return "NAME" if re.fullmatch(WRITTEN_AS_A_NAME, text) else None
    if kind == "ORDER" and not any(map(str.isdigit, text)) and not text.isupper():
        return None  # as in "order": "descending"
    if kind == "NAME" and "@" in text:
        return None
    shortest = 2 if kind == "NAME" else SHORTEST_VALUE
    return kind if shortest <= len(text) <= LONGEST_VALUE else None


def own_rules(patterns: Patterns) -> list[MaskRule]:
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

    def __init__(self, trace: Trace, rules: Iterable[MaskRule] = ()) -> None:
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

"""What people and programs put in a cell: names, outcomes, numbers, lists and mappings."""

import ast
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from workbench.formats.json_text import json_or_text
from workbench.records.errors import InputError

PASS_WORDS = "true t yes y pass passed ok success succeeded correct ✓ ✔ ✅ 是 通过 正确 wahr vrai"
FAIL_WORDS = (
    "false f no n fail failed failure incorrect wrong ✗ ✘ ❌ 否 失败 不通过 未通过 falsch faux"
)
OUTCOMES = {**dict.fromkeys(PASS_WORDS.split(), True), **dict.fromkeys(FAIL_WORDS.split(), False)}
NOTHING = frozenset({"", "-", "–", "—", "na", "n/a", "#n/a", "<na>", "nan", "none", "null", "\\n"})
# Narrower than NOTHING: "null" and "NaN" are phrases to forbid, and "NA" is a region's tag.
PLACEHOLDER = re.compile(
    r"[-–—－]{1,2}|/|\(?(?:#?n/a|n\.a\.|none|not applicable|无)\)?", re.IGNORECASE
)
NO_TOOL = ("no", "no_tool", "no_tools")

GROUPED_NUMBER = re.compile(r"-?[1-9]\d{0,2}(?:([, '’.])\d{3})(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
QUOTED = r""""[^"]*"|'[^']*'|“[^”]*”"""
QUOTED_LIST = re.compile(rf"(?:{QUOTED})(?:\s*[,;]\s*(?:{QUOTED}))*,?")
BULLET = re.compile(r"^[-*•]\s+")
# The comma in 1,000 or 12,50 is part of the number.
COMMA = r"(?<!\d),|,(?!\d{1,3}(?!\d))|，"
LONGEST_LITERAL = 1_000_000
ONE_WORD = re.compile(r"[^\s\u3040-\u9fff]*|\S{1,4}")


@lru_cache(maxsize=4096)
def plain_name(header: str) -> str:
    """One spelling for "Case ID", "case-id" and "caseId": "case_id"."""
    text = unicodedata.normalize("NFKC", str(header))
    return "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", text).lower()))


@lru_cache(maxsize=4096)
def name_key(header: str) -> str:
    """What headers are matched by: their letters and digits, in lower case."""
    return plain_name(header).replace("_", "")


def is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def is_missing(value: object) -> bool:
    """Blank, or a way to write "no value" where a number or an outcome is due."""
    if isinstance(value, str):
        return value.strip().lower() in NOTHING
    return value is None or (isinstance(value, float) and math.isnan(value))


def is_placeholder(cell: str) -> bool:
    """Whether a cell holds what people type for "nothing here" where text is due."""
    return bool(PLACEHOLDER.fullmatch(cell.strip()))


def parse_outcome(value: object) -> bool | None:
    """True for TRUE, yes, pass, 1 or 1.0, False for their opposites, None for a missing value."""
    if is_missing(value):
        return None
    word = str(value).strip().lower().removesuffix("\ufe0f")
    if word in OUTCOMES:
        return OUTCOMES[word]
    if re.fullmatch(r"[01](?:[.,]0+)?", word):
        return word[0] == "1"
    raise InputError(f"{value!r:.80} is not an outcome. Write pass or fail, true or false, 1 or 0.")


def parse_signed_number(value: object) -> float | None:
    """As `parse_number`, or with a minus sign in front."""
    text = str(value).strip()
    if len(text) < 2 or text[0] not in "-−–" or is_missing(value):
        return parse_number(value)
    return -(parse_number(text[1:] if isinstance(value, str) else float(text[1:])) or 0.0)


def parse_number(value: object, *, whole: bool = False) -> float | None:
    """A number of zero or more, typed as 1234.5, 1,234.50, 0,5, $0.02 or 80%; None if missing."""
    if is_missing(value):
        return None
    text = unicodedata.normalize("NFKC", str(value)).strip().strip("$ ")
    if isinstance(value, str):
        text = _without_grouping(text, whole)
    try:
        number = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf or (whole and not number.is_integer()):
        wanted = "a whole number, such as 12" if whole else "a number, such as 1.5"
        raise InputError(f"{value!r:.80} is not {wanted}, of zero or more. Correct or clear it.")
    return number


def _without_grouping(text: str, whole: bool) -> str:
    if grouped := GROUPED_NUMBER.fullmatch(text):
        mark = grouped[1]
        could_be_decimal = not whole and mark in ".," and len(re.findall(r"\D", text)) == 1
        if could_be_decimal and mark == ",":
            readings = f"{text.replace(',', '')} or {text.replace(',', '.')}"
            raise InputError(f"{text!r} could mean {readings}. Write one of those.")
        if not could_be_decimal:
            text = text.replace(mark, "")
    return text.replace(",", ".")


def parse_list(cell: str, *, phrases: bool = False) -> list[Any]:
    """The entries of a list typed in one cell. `phrases` may hold commas of their own."""
    text = cell.strip()
    if isinstance(value := json_or_text(text), list):
        return value
    bracketed = text.startswith("[") and text.endswith("]")
    inner = text[1:-1].strip() if bracketed else text
    if QUOTED_LIST.fullmatch(inner):
        return [entry[1:-1] for entry in re.findall(QUOTED, inner)]
    if not phrases:
        return _unbulleted(split_entries(r"[\r\n;；|、,，]", inner))
    for separator in (r"[\r\n]", r"[;；|、]"):
        if re.search(separator, text):
            return _unbulleted(split_entries(separator, text))
    entries = split_entries(COMMA, inner)
    if len(entries) < 2:
        return [text]  # "[redacted]" is a phrase
    if bracketed or all(map(ONE_WORD.fullmatch, entries)):
        return entries
    raise InputError(
        f"{text!r:.80} could be one phrase or {len(entries)}. Put ; between phrases, or double "
        "quotes round a phrase that holds a comma."
    )


def first(fields: Mapping[str, Any], keys: Iterable[str]) -> Any:
    """The value of the first key that has one."""
    for key in keys:
        if (value := fields.get(key)) is not None and value != "":
            return value
    return None


def structure(cell: Any) -> Any:
    """The list or mapping that a cell spells in JSON, or in Python as pandas writes it."""
    value = json_or_text(cell)
    if isinstance(value, str) and value.startswith(("[{'", "{'")) and len(value) < LONGEST_LITERAL:
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return ast.literal_eval(value)
    return value


def mapping(cell: Any) -> dict[str, Any]:
    value = structure(cell)
    return value if isinstance(value, dict) else {}


def mappings(cell: Any) -> list[dict[str, Any]]:
    value = structure(cell)
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def split_entries(separator: str, text: str) -> list[str]:
    """Split at a pattern, but not within an entry that is in double quotes."""
    entry = rf'[ \t]*+(?:["“]((?:\\"|""|[^"“”])*+)["”][ \t]*|(.*?))(?:{separator}|\Z)'
    found = re.findall(entry, text, re.DOTALL)
    entries = [re.sub(r'[\\"]"', '"', quoted) or bare.strip() for quoted, bare in found]
    return list(filter(None, entries))


def _unbulleted(entries: Iterable[str]) -> list[str]:
    return [BULLET.sub("", entry) for entry in entries]

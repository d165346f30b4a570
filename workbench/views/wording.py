"""How figures and users' text are written, the same in every view."""

import json
import math
import re
from collections.abc import Sequence
from typing import Literal

from workbench.records.findings import Interval, Summary
from workbench.records.hashing import jsonable
from workbench.records.run import Verdict

Tone = Literal["good", "bad", "open", "plain"]

VERDICTS: dict[Verdict, tuple[str, Tone]] = {
    "better": ("better", "good"),
    "worse": ("worse", "bad"),
    "equivalent": ("no difference", "plain"),
    "no_worse": ("no worse", "plain"),
    "inconclusive": ("can't tell", "open"),
}
FRACTIONS = (
    "half",
    *(f"{part} of" for part in ("a third", "a quarter", "a fifth", "a sixth", "a seventh")),
    *(f"{part} of" for part in ("an eighth", "a ninth", "a tenth")),
)
# Control codes, direction overrides, lone surrogates, and the two that XML forbids.
UNPRINTABLE = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202d\u202e\ud800-\udfff\ufffe\uffff]"
)


def percent(rate: float | None) -> str:
    """Only a rate that is all or nothing reads as 100% or 0%."""
    if rate is None:
        return "unknown"
    if round(rate, 12) in (0, 1):
        return f"{abs(rate):.0%}"
    text = f"{rate:.1%}"
    return {"100.0%": ">99.9%", "0.0%": "<0.1%"}.get(text, text)


def points(delta: float) -> str:
    """A difference in percentage points. A small one keeps its sign and first digit."""
    value = round(delta * 100, 9)
    if value == 0:
        return "0.0"
    return f"{value:+.{max(1, -math.floor(math.log10(abs(value))))}f}"


def point_range(interval: Interval) -> str:
    return f"[{points(interval[0])}, {points(interval[1])}]"


def percent_range(interval: Interval) -> str:
    return f"[{percent(interval[0])}, {percent(interval[1])}]"


def money(usd: float | None) -> str:
    if usd is None:
        return "unknown"
    if usd <= 0:
        return "$0"
    return f"${usd:,.{max(2, 1 - math.floor(math.log10(usd)))}f}"


def cost_text(usd: float | None) -> str:
    """As `money`, for a place where no label says that the figure is a cost."""
    return "cost unknown" if usd is None else money(usd)


def times(before: float, after: float, what: str) -> str:
    """Such as "a fifth of the cost" or "3 times the cost"."""
    if not before or not after:
        return f"no {what}" if before else f"some {what}"
    ratio = after / before
    if ratio > 1:
        return f"{ratio:.{1 if ratio < 10 else 0}f}".removesuffix(".0") + f" times the {what}"
    for parts, name in enumerate(FRACTIONS, 2):
        if abs(ratio * parts - 1) < 0.05:
            return f"{name} the {what}"
    return f"{ratio:.{0 if ratio >= 0.01 else 1}%} of the {what}"


def seconds(value: float | None) -> str:
    if value is None:
        return "unknown"
    if value < 1:
        return "<1 ms" if value < 0.001 else f"{value * 1000:.0f} ms"
    if value < 120:
        return f"{value:.1f} s"
    return f"{value / 60:.0f} min" if value < 7200 else f"{value / 3600:.1f} h"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Sequence[str], most: int = 4, last: str = "and") -> str:
    """The first few names, and how many more there are."""
    shown = [one_line(name, 80) for name in names[:most]]
    if len(names) > most:
        return f"{', '.join(shown)} and {len(names) - most:,} more"
    return f"{', '.join(shown[:-1])} {last} {shown[-1]}" if len(shown) > 1 else "".join(shown)


def tally(summary: Summary) -> str:
    """Every trial accounted for, such as "4 passed, 6 errors of 10"."""
    wrong = summary.failed - summary.refused - summary.truncated
    ended = {"failed": wrong, "refused": summary.refused, "truncated": summary.truncated}
    errors = {"error": summary.agent_errors, "grader error": summary.grader_errors}
    parts = [f"{summary.passed:,} passed"]
    parts += [f"{number:,} {word}" for word, number in ended.items() if number]
    parts += [count(number, noun) for noun, number in errors.items() if number]
    return f"{', '.join(parts)} of {summary.trials:,}"


def sentence(text: str) -> str:
    return text if text.endswith((".", "!", "?", "…")) else f"{text}."


def visible(text: str) -> str:
    """Spell out, as Python would, what a terminal would obey or a file could not hold."""
    return UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str, most: int = 2000) -> str:
    line = visible(" ".join(text[: most * 4].split()))
    return line if len(line) <= most and len(text) <= most * 4 else f"{line[: most - 1]}…"


def readable(value: object) -> str:
    """Text as it is, and data as readable JSON."""
    if isinstance(value, str):
        return value
    flat = json.dumps(jsonable(value), ensure_ascii=False)
    return flat if len(flat) <= 80 else json.dumps(jsonable(value), ensure_ascii=False, indent=2)


def web_address(url: object) -> str | None:
    """The URL if it is safe to link to, which `javascript:` and the like are not."""
    return url if isinstance(url, str) and url.lower().startswith(("http://", "https://")) else None

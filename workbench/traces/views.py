"""Traces and draft cases, as HTML and as text."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from markupsafe import Markup

from workbench.traces.records import Draft, Trace
from workbench.views.html import scoped, styles
from workbench.views.templating import asset, macros
from workbench.views.wording import as_text, count, listed, one_line, visible

TRACES_SHOWN = 10
PLACEHOLDER = re.compile(r"(\[[A-Z_]+_\d+\])")
READ_FIRST = "No rule finds every name. Read each input before you accept it into a case file."


class Link(str):
    """An address that a notebook shows as a link."""

    __slots__ = ()

    def _repr_html_(self) -> str:
        return str(Markup('<a href="{0}" target="_blank" rel="noopener">{0}</a>').format(str(self)))


@dataclass(frozen=True, slots=True)
class Preview:
    shown: Sequence[Draft]
    total: int
    left_out: Mapping[str, int]

    @property
    def title(self) -> str:
        return f"{count(self.total, 'draft case')}" if self.total else "No drafts are waiting"

    @property
    def notes(self) -> list[str]:
        notes = [f"Left out: {count(n, 'trace')} {why}." for why, n in self.left_out.items()]
        if (more := self.total - len(self.shown)) > 0:
            notes.append(f"{more:,} more will show once these are accepted or dismissed.")
        return notes


def render_traces(traces: Sequence[Trace]) -> str:
    shown = traces[:TRACES_SHOWN]
    rows = [(trace, _asked(trace), _answered(trace), _tools(trace)) for trace in shown]
    return _fragment(macros("traces").table(_title(traces), rows, _notes(traces), _address))


def traces_text(traces: Sequence[Trace]) -> str:
    lines = [_title(traces)]
    for trace in traces[:TRACES_SHOWN]:
        lines += [
            "",
            visible(trace.id),
            f"  input   {_asked(trace)}",
            f"  output  {_answered(trace)}",
        ]
        lines += [f"  tools   {_tools(trace)}"]
    return "\n".join([*lines, "", *_notes(traces)]).rstrip()


def render_drafts(preview: Preview) -> str:
    rows = [(draft, _whole_input(draft.case.input), _checks(draft)) for draft in preview.shown]
    return _fragment(
        macros("traces").drafts(preview, rows, READ_FIRST, _address, PLACEHOLDER.split)
    )


def drafts_text(preview: Preview) -> str:
    lines = [f"{preview.title}. {READ_FIRST if preview.shown else ''}".strip()]
    for draft in preview.shown:
        fields = {
            "input": _whole_input(draft.case.input).replace("\n", f"\n{'':11}"),
            "answered": one_line(draft.answer or "", 300),
            "failed": one_line("; ".join(draft.reasons), 300),
            "checks": _checks(draft),
            "trace": draft.case.metadata["trace"],
        }
        lines += ["", f"{draft.id} ({count(len(draft.traces), 'trace')})"]
        lines += [f"  {name:<9}{text}" for name, text in fields.items() if text]
    return visible("\n".join([*lines, "", *preview.notes]).rstrip())


def _title(traces: Sequence[Trace]) -> str:
    days = sorted({f"{trace.started_at:%Y-%m-%d}" for trace in traces if trace.started_at})
    period = " to ".join(dict.fromkeys([*days[:1], *days[-1:]]))
    return ", ".join(filter(None, [count(len(traces), "trace"), period]))


def _notes(traces: Sequence[Trace]) -> list[str]:
    notes = [f"The first {TRACES_SHOWN} are shown."] if len(traces) > TRACES_SHOWN else []
    gaps = Counter(trace.incomplete for trace in traces if trace.incomplete)
    notes += [f"{number:,} incomplete: {why}." for why, number in gaps.items()]
    for side in ("input", "output"):
        if lacking := sum(getattr(t, side) is None and not t.error for t in traces):
            remedy = f".fields() lists what they hold, and .map({side}=...) chooses a field."
            notes.append(f"{lacking:,} with no {side}: {remedy}")
    return notes


def _asked(trace: Trace) -> str:
    if isinstance(trace.input, list):
        earlier = count(len(trace.input) - 1, "earlier message")
        return f"{one_line(trace.input[-1]['content'], 160)} (after {earlier})"
    return "not recorded" if trace.input is None else one_line(as_text(trace.input), 160)


def _answered(trace: Trace) -> str:
    if trace.error:
        return one_line(f"error: {trace.error}", 160)
    return "not recorded" if trace.output is None else one_line(trace.output, 160)


def _tools(trace: Trace) -> str:
    names = listed([call.name for call in trace.tool_calls], last="then")
    if trace.incomplete:
        return f"{names}, perhaps more" if names else "not known"
    return names or "none"


def _whole_input(asked: Any) -> str:
    """Never shortened: what is not shown cannot be checked for names."""
    if isinstance(asked, list):
        return "\n".join(f"{turn['role']}: {turn['content']}" for turn in asked)
    return as_text(asked)


def _checks(draft: Draft) -> str:
    checks = [one_line(as_text(spec)) for spec in draft.case.checks]
    checks += [f"rubric: {draft.case.rubric}"] if draft.case.rubric else []
    return "; ".join(checks) or "none of its own: add one when you accept it, or pass graders="


def _address(url: str | None) -> str | None:
    return url if url and url.lower().startswith(("http://", "https://")) else None


def _fragment(html: str) -> str:
    return styles() + _own_styles() + scoped(html)


@cache
def _own_styles() -> str:
    css = asset("traces.css")
    return f"<style>{css}</style>"

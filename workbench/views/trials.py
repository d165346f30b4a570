"""How trials are shown: a mark for each, those that a case's diff offers, and what they hold.

Every outcome has a mark as well as a tone, so that colour is never the only cue.
"""

from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from workbench.formats.results.recorded import CHECK
from workbench.records import files
from workbench.records.case import Case
from workbench.records.conversation import Message, timeline
from workbench.records.files import File
from workbench.records.findings import CaseRow
from workbench.records.media import preview
from workbench.records.trial import SIMULATED, Outcome, ToolCall, Trial
from workbench.views.wording import Tone, count, money, one_line, readable, seconds, web_address

MOST_MARKS = 10
OUTCOMES: dict[Outcome, tuple[str, str, Tone]] = {
    "passed": ("✓", "passed", "good"),
    "failed": ("✗", "failed", "bad"),
    "refused": ("R", "refused", "bad"),
    "truncated": ("T", "truncated", "bad"),
    "error": ("!", "error", "open"),
    "grader_error": ("?", "grader error", "open"),
}
LEGEND = "  ".join(f"{mark} {word}" for mark, word, _ in OUTCOMES.values())
TONES: dict[str, Tone] = {
    "regressed": "bad",
    "failing": "bad",
    "suspect": "open",
    "errors": "open",
    "accepted": "open",
    "fell": "open",
    "fixed": "good",
    "rose": "plain",
    "pass": "good",
    "fail": "bad",
    "undecided": "open",
}
"""By a case's or a gate's state. Others are plain."""
MOST_CHOICES = 6
"""Distinct trials a side in a picker. The stylesheet has a rule for each."""
MOST_PICTURES = 500
WEBP = "data:image/webp;base64,"
_pictures: dict[str, str | None] = {}
"""By digest, so that the files themselves are not kept alive."""


def needs_a_look(row: CaseRow) -> bool:
    """An error is never folded away, even where every other trial of its case passed."""
    if row.state == "stable":
        return any(trial.passed is None for trial in (*row.baseline, *row.candidate))
    return row.state != "not run"


def plain_reason(reason: str) -> str:
    """Without the check's name where the explanation repeats it, or results came with none."""
    check, _, explanation = reason.partition(": ")
    if check == CHECK:
        return "" if explanation == "fail" else explanation
    return explanation if explanation.startswith(f"{check} ") else reason


def short_reason(row: CaseRow, most: int) -> str:
    reason = plain_reason(row.reason)
    is_moved = row.state in ("fell", "rose") and "→" in reason
    is_baselines = reason and not is_moved and all(trial.passed for trial in row.candidate)
    return one_line(f"baseline: {reason}" if is_baselines else reason, most)


def marks(trials: Sequence[Trial]) -> list[tuple[str, Tone]]:
    """A mark for each measured trial, or else each retest; for many, a count of each outcome."""
    outcomes = [trial.outcome for trial in trials if trial.purpose == "measure"]
    outcomes = outcomes or [trial.outcome for trial in trials]
    if len(outcomes) > MOST_MARKS:
        return [
            (f"{outcomes.count(outcome)}{mark} ", tone)
            for outcome, (mark, _, tone) in OUTCOMES.items()
            if outcome in outcomes
        ]
    return [OUTCOMES[outcome][::2] for outcome in outcomes]


def retests(trials: Sequence[Trial]) -> str:
    """Passes among the retests, such as "2/8"."""
    passed = [trial.passed for trial in trials if trial.purpose == "retest"]
    errors = f", {count(passed.count(None), 'error')}" if None in passed else ""
    return f"{passed.count(True)}/{len(passed)}{errors}" if passed else ""


def plain_marks(trials: Sequence[Trial]) -> str:
    again = retests(trials)
    shown = "".join(mark for mark, _ in marks(trials)).strip()
    return f"{shown} (retests {again})".strip() if again else shown


@dataclass(frozen=True, slots=True)
class Choice:
    """One trial, standing for those that did and scored exactly the same."""

    trial: Trial
    alike: Sequence[Trial]

    @property
    def label(self) -> str:
        name = (
            f"retest {self.trial.number}" if self.trial.purpose == "retest" else self.trial.number
        )
        return f"{name}, and {len(self.alike) - 1} alike" if len(self.alike) > 1 else str(name)


def choices(row: CaseRow) -> tuple[list[Choice], list[Choice]]:
    """Each side's distinct trials. The first of each makes the most telling pair."""
    gained = row.state in ("fixed", "rose")
    return _ranked(row.baseline, passing=not gained), _ranked(row.candidate, passing=gained)


def _ranked(trials: Sequence[Trial], *, passing: bool) -> list[Choice]:
    groups: dict[object, list[Trial]] = {}
    for trial in trials:
        same = trial.outcome, trial.output, trial.reason, repr(trial.tool_calls), trace_url(trial)
        groups.setdefault((same, conversation_text(trial)), []).append(trial)
    found = [Choice(alike[0], alike) for alike in groups.values()]
    found.sort(key=lambda choice: (choice.trial.passed is not passing, choice.trial.passed is None))
    # One of each outcome comes first, so that no kind of ending is crowded out of the picker.
    firsts = {choice.trial.outcome: choice for choice in reversed(found)}
    return sorted(found, key=lambda choice: firsts[choice.trial.outcome] is not choice)


def has_content(row: CaseRow) -> bool:
    """Bare pass-or-fail records have nothing to open."""
    return any(
        trial.output
        or trial.tool_calls
        or trial.error
        or trial.transcript
        or trace_url(trial)
        or any(grade.explanation for grade in trial.grades)
        for trial in (*row.candidate, *row.baseline)
    )


def trace_url(trial: Trial) -> str | None:
    return web_address(trial.metadata.get("trace_url"))


def trial_details(trial: Trial) -> str:
    parts = [trial.model] if trial.model else []
    if (trial.latency_s or 0) >= 0.001:
        parts.append(seconds(trial.latency_s))
    if trial.usage:
        parts.append(count(trial.usage.output_tokens, "output token"))
    if trial.cost_usd:
        parts.append(money(trial.cost_usd))
    if strayed := trial.metadata.get(SIMULATED, {}).get("strayed"):
        parts.append(f"draw {len(strayed) + 1}, as the user strayed: {one_line(strayed[-1], 200)}")
    if trial.replayed:
        parts.append(f"replayed from {trial.ran_at[:10]}" if trial.ran_at else "replayed")
    return " · ".join(parts)


def case_fields(case: Case) -> Iterator[tuple[str, str]]:
    """What the case asks and expects, as labelled text."""
    for name, value in case.to_dict().items():
        if name == "input" and isinstance(value, list):
            yield from turns(value)
        elif name == "files":
            continue  # each has a figure of its own
        elif isinstance(value, list) and all(isinstance(item, str) for item in value):
            yield name, ", ".join(value)
        elif name not in ("id", "selected_by") and (value != "" or name == "expected"):
            yield "user's brief" if name == "user" else name, readable(value) or '""'


def conversation_text(trial: Trial) -> str:
    return "\n".join(f"{said['role']}: {said['content']}" for said in trial.conversation)


def exchanges(trial: Trial) -> list[list[Message | ToolCall]]:
    """A conversation in rows, each from one of the user's messages to the next."""
    rows: list[list[Message | ToolCall]] = []
    for step in timeline(trial) if trial.conversation else ():
        if not rows or (not isinstance(step, ToolCall) and step["role"] == "user"):
            rows.append([])
        rows[-1].append(step)
    return rows


def exchange_rows(trials: Sequence[Trial]) -> list[tuple[list[Message | ToolCall], ...]]:
    """The conversations side by side. One that ended sooner has empty rows."""
    return list(zip_longest(*map(exchanges, trials), fillvalue=[]))


def whole_transcript(trial: Trial) -> list[tuple[str, str]]:
    """Its turns, then any calls or output that the agent reported outside them."""
    said = list(turns(trial.transcript))
    if not any(name.startswith("calls ") for name, _ in said):
        for call in trial.tool_calls:
            said.append((f"calls {call.name}", readable(call.arguments)))
            if call.result is not None:
                said.append(("tool error" if call.is_error else "tool result", call.result))
    is_said = not trial.output or ("assistant", trial.output) in said
    return said if is_said else [*said, ("output", trial.output)]


def about_file(file: File) -> str:
    size = len(file.read_bytes())
    return f"{size / 1e6:.1f} MB" if size >= 1e6 else f"{max(1, round(size / 1e3))} kB"


def picture_of(file: File) -> str | None:
    """The address of a small picture of an image, or of a PDF's first page."""
    if file.sha256 not in _pictures:
        if len(_pictures) >= MOST_PICTURES:
            _pictures.clear()
        drawn = preview(file.read_bytes(), file.media_type)
        _pictures[file.sha256] = f"{WEBP}{b64encode(drawn).decode()}" if drawn else None
    return _pictures[file.sha256]


def turns(messages: Sequence[Mapping[str, Any]]) -> Iterator[tuple[str, str]]:
    """Messages in Anthropic's shape as labelled text, a block at a time."""
    for message in messages:
        content = message.get("content")
        for block in content if isinstance(content, (list, tuple)) else [content]:
            yield _turn(str(message.get("role", "")), block)


def _turn(role: str, block: object) -> tuple[str, str]:
    match block:
        case {"type": "text", "text": text}:
            return role, readable(text)
        case {"type": "thinking", "thinking": text}:
            return "thinking", readable(text)
        case {"type": "tool_use", "name": name, "input": arguments}:
            return f"calls {name}", readable(arguments)
        case {"type": "tool_result", "is_error": True, "content": content}:
            return "tool error", readable(content)
        case {"type": "tool_result", "content": content}:
            return "tool result", readable(content)
        case {"source": {"type": files.ATTACHED, "media_type": kind}}:
            return role, f"(a file of the case: {kind})"
        case {"type": "image" | "document" | "redacted_thinking" as kind}:
            return role, f"({kind}, not shown)"
    return role, readable(block)

"""What changed between two texts, two lists of tool calls, or two variants."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

from rapidfuzz.distance import Indel, Prefix

from workbench.analysis.changes import edited_tools
from workbench.records.run import VariantInfo
from workbench.records.trial import ToolCall
from workbench.views.wording import readable

MOST_CHARS = 6000
LEAD_IN_CHARS = 300
SHORT_TEXT_CHARS = 300
PHRASE_CHARS = 8
# Scripts that put no spaces between words (Thai, kana, Han) are compared by character.
UNSPACED = r"\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff"
TOKEN = re.compile(
    rf"\d+(?:[.,]\d+)+|(?:[^\W{UNSPACED}]|[\u0300-\u036f\u0900-\u0dff])+|\s+"
    r"|.(?:[\ufe0f\u0e31\u0e34-\u0e3a\u0e47-\u0e4e\U0001f3fb-\U0001f3ff]|\u200d.)*",
    re.DOTALL,
)


class MarkedText(NamedTuple):
    """A text in pieces, each marked as changed or not, and how much was cut from each end."""

    pieces: Sequence[tuple[str, bool]]
    skipped: int = 0
    cut: int = 0


class CallPair(NamedTuple):
    before: ToolCall | None
    after: ToolCall | None


def excerpt(text: str, most: int = MOST_CHARS, start: int = 0) -> MarkedText:
    shown = text[start : start + most]
    return MarkedText([(shown, False)] if shown else [], start, len(text) - start - len(shown))


def word_diff(before: str, after: str, most: int = MOST_CHARS) -> tuple[MarkedText, MarkedText]:
    """Both texts with their changed words marked. Long texts are cut around the first change."""
    if before == after or not before or not after:
        return excerpt(before, most), excerpt(after, most)
    shared = Prefix.similarity(before, after)
    start = shared - LEAD_IN_CHARS if max(len(before), len(after)) > most < shared * 2 else 0
    old, new = (TOKEN.findall(text[start : start + most]) for text in (before, after))
    left, right = excerpt(before, most, start), excerpt(after, most, start)
    runs = list(changed_runs(old, new))
    if _are_unrelated(runs):
        return left, right
    return (
        left._replace(pieces=[(was, changed) for was, _, changed in runs if was]),
        right._replace(pieces=[(now, changed) for _, now, changed in runs if now]),
    )


def _are_unrelated(runs: Sequence[tuple[str, str, bool]]) -> bool:
    """Two long texts always share stray words, and marking all the rest would only be noise."""
    lengths = sum(len(was) for was, _, _ in runs), sum(len(now) for _, now, _ in runs)
    shorter, longer = sorted(lengths)
    shared = sum(len(was) for was, _, changed in runs if not changed and len(was) >= PHRASE_CHARS)
    return longer > SHORT_TEXT_CHARS and shared < min(0.6 * shorter, 0.3 * longer)


def changed_runs(old: list[str], new: list[str]) -> Iterator[tuple[str, str, bool]]:
    """Kept and changed stretches in turn. A lone space or sign does not split a change."""
    removed = added = ""
    for step in Indel.opcodes(old, new):
        was = "".join(old[step.src_start : step.src_end])
        now = "".join(new[step.dest_start : step.dest_end])
        between = (removed or added) and step.src_end < len(old) and step.dest_end < len(new)
        if step.tag != "equal" or (between and len(was) <= 2 and not any(map(str.isalnum, was))):
            removed, added = removed + was, added + now
            continue
        yield removed, added, True
        yield was, now, False
        removed = added = ""
    yield removed, added, True


def align_calls(before: Sequence[ToolCall], after: Sequence[ToolCall]) -> list[CallPair]:
    """Identical calls line up first; between them, calls to the same tool."""
    pairs = []
    exact = [[f"{call.name} {call.arguments!r}" for call in calls] for calls in (before, after)]
    for old, new in _stretches(before, after, exact):
        names = [[call.name for call in calls] for calls in (old, new)]
        for was, now in _stretches(old, new, names):
            pairs += [CallPair(*pair) for pair in zip_longest(was, now)]
    return pairs


def _stretches(
    before: Sequence[ToolCall], after: Sequence[ToolCall], keys: list[list[str]]
) -> Iterator[tuple[Sequence[ToolCall], Sequence[ToolCall]]]:
    """The matching stretches of two lists, and the gaps between them."""
    left = right = 0
    for block in Indel.opcodes(keys[0], keys[1]).as_matching_blocks():
        yield before[left : block.a], after[right : block.b]
        left, right = block.a + block.size, block.b + block.size
        yield before[block.a : left], after[block.b : right]


def arguments_text(call: ToolCall) -> str:
    """One argument a line, so that a script or a letter keeps its line breaks."""
    if isinstance(call.arguments, Mapping):
        return "\n".join(f"{name}: {readable(v).strip()}" for name, v in call.arguments.items())
    return "" if call.arguments is None else readable(call.arguments)


def changed_settings(baseline: VariantInfo, candidate: VariantInfo) -> list[tuple[str, str, str]]:
    """Each setting that differs, with its text before and after. Tools are compared by name."""
    before, after = _flat(baseline.settings), _flat(candidate.settings)
    code = [
        (f"code of {name}", "before", "edited, itself or through what is called or read")
        for name in edited_tools(baseline.settings, candidate.settings)
    ]
    changed = [
        (name, before.get(name, "(not set)"), after.get(name, "(not set)"))
        for name in {**before, **after}
        if before.get(name) != after.get(name)
    ]
    return changed + code


def _flat(settings: Mapping[str, Any]) -> dict[str, str]:
    flat = {name: readable(value) for name, value in settings.items() if name != "tool_code"}
    tools = {tool.get("name"): readable(tool) for tool in settings.get("tools", ())}
    if examples := settings.get("examples"):
        flat["examples"] = "\n\n".join(
            f"user: {asked}\nassistant: {said}" for asked, said in examples
        )
    if tools:
        flat["tools"] = ", ".join(map(str, tools))
    return flat | {f"tool {name}": schema for name, schema in tools.items()}

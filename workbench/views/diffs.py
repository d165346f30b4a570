"""What changed between two texts, two lists of tool calls, or two variants.

Texts and lists are compared whole, and only then shortened: first by what is identical, and, past
a stated size, from the end. Every cut is said in its place.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, zip_longest
from typing import Any, Literal, NamedTuple, TypeVar

from rapidfuzz.distance import Indel

from workbench.analysis.changes import edited_tools
from workbench.records.hashing import digest
from workbench.records.run import VariantInfo
from workbench.records.trial import ToolCall
from workbench.views.text_changes import TOKEN as TOKEN
from workbench.views.text_changes import Run, runs_of
from workbench.views.text_changes import changed_runs as changed_runs
from workbench.views.wording import count, readable

T = TypeVar("T")

MOST_CHARS = 50_000
"""Shown of one text."""
UNFOLDED_CHARS = 6000
"""A longer text loses its identical stretches, but for `CONTEXT_CHARS` beside each change."""
CONTEXT_CHARS = 200
UNFOLDED_STEPS = 12
"""A longer list of calls or turns loses its identical ones, but for one beside each change."""
ROOM_FOR_STEPS = 60_000
"""Characters shown of the calls or turns of one trial."""
CHARS_A_STEP = 100
"""What a step's markup counts as, so that the number of empty steps is bounded too."""
SHORT_TEXT_CHARS = 300
PHRASE_CHARS = 8
LIKE_JSON = re.compile(r'true|false|null|-?\d+(?:\.\d+)?(?:e[+-]?\d+)?|["\[{].*["\]}]')


class Piece(NamedTuple):
    """Part of a text; or, for a `cut`, the words that say what is left out."""

    text: str
    kind: Literal["same", "changed", "cut"] = "same"


class MarkedText(NamedTuple):
    pieces: Sequence[Piece]


class CallPair(NamedTuple):
    before: ToolCall | None
    after: ToolCall | None


@dataclass(slots=True)
class Room:
    """How many more characters a list of calls or turns may show. None is no limit."""

    left: int | None

    @property
    def is_spent(self) -> bool:
        return self.left is not None and self.left <= 0

    def take(self, side: MarkedText) -> MarkedText:
        if self.left is not None:
            self.left -= CHARS_A_STEP + sum(len(piece.text) for piece in side.pieces)
        return side


def excerpt(text: str, most: int | None = MOST_CHARS) -> MarkedText:
    """The start of a text, unmarked. With None, all of it."""
    return MarkedText(_start_of(Piece(text), most))


def _start_of(piece: Piece, most: int | None) -> list[Piece]:
    shown = piece.text[:most]
    cut = len(piece.text) - len(shown)
    return [Piece(shown, piece.kind)] * bool(shown) + [_cut(cut, "more character")] * bool(cut)


def _cut(number: int, noun: str, more: str = "") -> Piece:
    return Piece(f"[{count(number, noun)} cut{more}]", "cut")


def word_diff(
    before: str, after: str, most: int = MOST_CHARS, unfolded: int = UNFOLDED_CHARS
) -> tuple[MarkedText, MarkedText]:
    """Both texts with their changed words marked.

    Every change shows whole in texts of up to `most` characters. In longer ones, each change shows
    its first `unfolded` characters, until `most` have been shown.
    """
    if before == after or not before or not after:
        return excerpt(before, most), excerpt(after, most)
    longest = max(len(before), len(after))
    most_a_change = unfolded if longest > most else None
    runs: list[Run] = []
    sides: tuple[list[Piece], list[Piece]] = [], []
    shown, done = [0, 0], [0, 0]
    for run in _joined(runs_of(before, after)):
        if max(shown) > most and len(runs) > 1:
            break
        is_last = done[0] + len(run[0]) == len(before) and done[1] + len(run[1]) == len(after)
        for side, text in enumerate(run[:2]):
            if run[2]:
                pieces = _start_of(Piece(text, "changed"), most_a_change)
            else:
                pieces = _folded(text, not runs, is_last) if longest > unfolded else [Piece(text)]
            sides[side].extend(pieces)
            shown[side] += sum(len(piece.text) for piece in pieces if piece.kind != "cut")
            done[side] += len(text)
        runs.append(run)
    if _are_unrelated(runs):
        return excerpt(before, most), excerpt(after, most)
    rests = before[done[0] :], after[done[1] :]
    for pieces, rest in zip(sides, rests, strict=True):
        if rest:
            pieces.append(
                _cut(len(rest), "more character", ", with changes" * (rests[0] != rests[1]))
            )
    return MarkedText(sides[0]), MarkedText(sides[1])


def _joined(runs: Iterable[Run]) -> Iterator[Run]:
    """With no empty run, and no two of a kind in a row."""
    for changed, alike in groupby((run for run in runs if run[0] or run[1]), lambda run: run[2]):
        was, now, _ = zip(*alike, strict=True)
        yield "".join(was), "".join(now), changed


def _folded(text: str, is_first: bool, is_last: bool) -> list[Piece]:
    """An identical stretch, less what is far from any change. It is cut at spaces if it can be."""
    if len(text) <= 3 * CONTEXT_CHARS:
        return [Piece(text)]
    head, tail = text[:CONTEXT_CHARS], text[-CONTEXT_CHARS:]
    head = "" if is_first else head.rpartition(" ")[0] or head
    tail = "" if is_last else tail.partition(" ")[2] or tail
    cut = _cut(len(text) - len(head) - len(tail), "identical character")
    return [piece for piece in (Piece(head), cut, Piece(tail)) if piece.text]


def _are_unrelated(runs: Sequence[Run]) -> bool:
    """Two long texts always share stray words, and marking all the rest would only be noise."""
    lengths = sum(len(was) for was, _, _ in runs), sum(len(now) for _, now, _ in runs)
    shorter, longer = sorted(lengths)
    shared = sum(len(was) for was, _, changed in runs if not changed and len(was) >= PHRASE_CHARS)
    return longer > SHORT_TEXT_CHARS and shared < min(0.6 * shorter, 0.3 * longer)


def steps_shown(
    steps: Sequence[T], room: Room, noun: str, is_same: Callable[[T], bool] | None = None
) -> Iterator[T | Piece]:
    """The calls or turns to draw, with a cut in place of each stretch that is left out.

    Drawing a step spends the `room`. `is_same` tells the pairs of steps in which nothing changed.
    """
    differs = [not is_same(step) for step in steps] if is_same else []
    is_long = bool(differs) and (len(steps) > UNFOLDED_STEPS or len(repr(steps)) > ROOM_FOR_STEPS)
    first_folded = 0 if any(differs) else UNFOLDED_STEPS

    def is_far(place: int) -> bool:
        return is_long and place >= first_folded and not any(differs[max(0, place - 1) : place + 2])

    for far, stretch in groupby(range(len(steps)), is_far):
        if far:
            yield _cut(len(list(stretch)), f"identical {noun}")
            continue
        for place in stretch:
            if room.is_spent:
                changes = sum(differs[place:])
                more = f", {changes:,} with changes" if changes else ""
                yield _cut(len(steps) - place, f"more {noun}", more)
                return
            yield steps[place]


def room_for_a_result(pairs: Sequence[CallPair]) -> int:
    """Characters shown of each result that changed, so that results crowd out no later call."""
    changed = sum(not are_alike(pair) for pair in pairs)
    return min(UNFOLDED_CHARS, ROOM_FOR_STEPS // (3 * changed or 1))


def is_cut(step: object) -> bool:
    return isinstance(step, Piece)


def is_unseen(text: str) -> bool:
    """Whether it is nothing but line breaks and characters that draw nothing."""
    return not text.isprintable() and all(c == " " or not c.isprintable() for c in text)


def are_alike(pair: Sequence[object]) -> bool:
    """Whether two steps hold the same data. To Python, 1, 1.0 and True are equal; here not."""
    return digest(pair[0]) == digest(pair[1])


def align_calls(before: Sequence[ToolCall], after: Sequence[ToolCall]) -> list[CallPair]:
    """Identical calls line up first; between them, calls to the same tool."""
    pairs = []
    exact = [
        [f"{call.name} {digest(call.arguments)}" for call in calls] for calls in (before, after)
    ]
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


def arguments_text(call: ToolCall, like: ToolCall | None = None) -> str:
    """One argument a line, so that a script or a letter keeps its line breaks.

    They stand in the order of those of `like`, since another order is no change.
    """
    arguments = _ordered(call.arguments, like.arguments) if like else call.arguments
    if isinstance(arguments, Mapping):
        return "\n".join(f"{name}: {_value_text(value)}" for name, value in arguments.items())
    return "" if arguments is None else _value_text(arguments)


def _ordered(value: Any, like: Any) -> Any:
    if isinstance(value, list) and isinstance(like, list):
        return [*map(_ordered, value, like), *value[len(like) :]]
    if isinstance(value, Mapping) and isinstance(like, Mapping):
        shared = {name: _ordered(value[name], like[name]) for name in like if name in value}
        return shared | {name: own for name, own in value.items() if name not in shared}
    return value


def _value_text(value: object) -> str:
    """Text is in quotes wherever it could be taken for something else, as "64" could for 64."""
    if not isinstance(value, str):
        return readable(value)
    is_plain = (
        value and value == value.strip() and "\n" not in value and not LIKE_JSON.fullmatch(value)
    )
    return value if is_plain else f'"{value}"'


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

"""Which words differ between two texts, of any length."""

import re
from collections.abc import Iterator

from rapidfuzz.distance import Indel, Levenshtein, Postfix, Prefix

Run = tuple[str, str, bool]
"""A stretch as it was, as it is, and whether it changed."""

COMPARED_AT_ONCE = 25_000
"""In characters. Time and memory grow with the square of this."""
MARGIN_CHARS = 100
LANDMARK_CHARS = 32
LANDMARK_PLACES = (8, 4, 12, 2, 6, 10, 14, 1, 15)
"""In sixteenths of the text, from the middle outward."""
FEW_EDITS = 1000
# Scripts that put no spaces between words (Thai, kana, Han) are compared by character.
UNSPACED = r"\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff"
TOKEN = re.compile(
    rf"\d+(?:[.,]\d+)+|(?:[^\W{UNSPACED}]|[\u0300-\u036f\u0900-\u0dff])+|\s+"
    r"|.(?:[\ufe0f\u0e31\u0e34-\u0e3a\u0e47-\u0e4e\U0001f3fb-\U0001f3ff]|\u200d.)*",
    re.DOTALL,
)


def runs_of(before: str, after: str) -> Iterator[Run]:
    """The kept and changed stretches of two whole texts, worked out as they are asked for."""
    start = max(0, Prefix.similarity(before, after) - MARGIN_CHARS)
    end = max(0, Postfix.similarity(before[start:], after[start:]) - MARGIN_CHARS)
    old, new = before[start : len(before) - end], after[start : len(after) - end]
    yield before[:start], before[:start], False
    if max(len(old), len(new)) <= COMPARED_AT_ONCE or min(len(old), len(new)) <= 4 * MARGIN_CHARS:
        yield from changed_runs(TOKEN.findall(old), TOKEN.findall(new))
    elif places := _landmark(old, new) or _middle_match(old, new):
        yield from runs_of(old[: places[0]], new[: places[1]])
        yield from runs_of(old[places[0] :], new[places[1] :])
    else:
        yield from _as_one_change(old, new)
    yield before[len(before) - end :], before[len(before) - end :], False


def _as_one_change(old: str, new: str) -> Iterator[Run]:
    start = Prefix.similarity(old, new)
    end = Postfix.similarity(old[start:], new[start:])
    yield old[:start], old[:start], False
    yield old[start : len(old) - end], new[start : len(new) - end], True
    yield old[len(old) - end :], old[len(old) - end :], False


def _landmark(old: str, new: str) -> tuple[int, int] | None:
    """Where to split both texts: in the middle of a phrase that each has exactly once."""
    for sixteenths in LANDMARK_PLACES:
        place = len(old) * sixteenths // 16
        phrase = old[place : place + LANDMARK_CHARS]
        if all(0 <= text.find(phrase) == text.rfind(phrase) for text in (old, new)):
            return place + len(phrase) // 2, new.find(phrase) + len(phrase) // 2
    return None


def _middle_match(old: str, new: str) -> tuple[int, int] | None:
    """Where to split texts that repeat themselves, which works if they differ little."""
    if Levenshtein.distance(old, new, score_cutoff=FEW_EDITS) > FEW_EDITS:
        return None
    blocks = Levenshtein.editops(old, new, score_hint=FEW_EDITS).as_matching_blocks()
    middles = (
        (block.a + block.size // 2, block.b + block.size // 2)
        for block in blocks
        if block.size >= LANDMARK_CHARS
    )
    return min(middles, key=lambda places: abs(places[0] - len(old) // 2), default=None)


def changed_runs(old: list[str], new: list[str]) -> Iterator[Run]:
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

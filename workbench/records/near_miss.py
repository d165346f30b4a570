"""Tell a slip for a case's field, which would silently drop a check, from a column of one's own."""

import difflib
import re
from collections.abc import Collection
from functools import lru_cache

EXPECTED_NAMES = (
    *("expected_output", "expected_answer", "expected_result", "expected_response"),
    *("expected_value", "correct_answer", "reference_answer"),
    *("reference_output", "ground_truth", "gold_answer", "golden_answer", "ideal_answer"),
)
WANTS = r"(?:must|should)"
FORBIDS = r"(?:(?:must|should|does|do)?(?:not|nt|never))"
TEXT = r"(?:contains?|includes?|have|mentions?|say)"
TOOLS = r"(?:calls?|use|invoke)(?:tools?)?"
SYNONYMS = {
    "must_include": rf"{WANTS}{TEXT}(?:all)?|contains|includes"
    r"|(?:required|expected)(?:phrases|keywords|substrings|contains)",
    "must_not_include": rf"{FORBIDS}{TEXT}(?:any)?|{WANTS}(?:exclude|avoid)"
    r"|(?:forbidden|banned)(?:phrases|words|keywords)",
    "must_call": rf"{WANTS}{TOOLS}|(?:required|expected)tool(?:s|calls?)?",
    "must_not_call": rf"{FORBIDS}{TOOLS}|(?:forbidden|banned)tools?",
    "max_tool_calls": r"max(?:imum)?(?:calls|tools|toolcalls|tooluses)|toolcalllimit",
    "checks": rf"asserts?|assertions|{WANTS}(?:not)?(?:match|startwith|(?:include|contain)any)",
    "rubric": r"(?:grading|judge|llm)(?:rubric|criteria)",
    "expected": rf"expects?|{WANTS}(?:equal|be)",
}
COMPOUNDS = {
    **dict.fromkeys(("mustinclude", "mustcontain"), "must_include"),
    **dict.fromkeys(("mustnotinclude", "mustnotcontain"), "must_not_include"),
    "mustcall": "must_call",
    "mustnotcall": "must_not_call",
    "maxtoolcalls": "max_tool_calls",
}
# Words one slip away from a field.
ORDINARY_WORDS = frozenset(
    {"tabs", "taps", "tas", "bags", "lags", "cheeks", "chicks", "chucks", "spit", "slit", "splat"}
    | {"file", "filed", "filer", "filers", "filet", "fills", "films", "fines", "fires", "fixes"}
    | {"users", "used", "uses", "use", "usr", "usher", "uber"}
)


@lru_cache(maxsize=4096)
def near_miss(name: str, fields: Collection[str]) -> str | None:
    """The one of `fields` that `name` misspells, or says in other words."""
    letters = re.sub(r"[\W_]+", "", name.lower())
    spelt = {field.replace("_", ""): field for field in fields}
    if letters in spelt:
        return spelt[letters]
    for field, pattern in SYNONYMS.items():
        if re.fullmatch(pattern, letters):
            return field
    if letters in ORDINARY_WORDS or letters[-1:].isdigit():
        return None
    for right, field in spelt.items():
        if len(right) > 2 and letters[:1] == right[0] and _one_slip_apart(letters, right):
            return field
    # Long compound names resemble no ordinary word, and `must_anything` is meant to be checked.
    cutoff = 0 if re.match(r"must[\W_]", name.lower()) else 0.8
    close = difflib.get_close_matches(letters, COMPOUNDS, n=1, cutoff=cutoff)
    return COMPOUNDS[close[0]] if close else None


def _one_slip_apart(typed: str, right: str) -> bool:
    """One letter added, dropped or changed, or two neighbours swapped."""
    while typed and typed[:1] == right[:1]:
        typed, right = typed[1:], right[1:]
    swapped = typed[1:2] + typed[:1] + typed[2:]
    return right in (typed[1:], swapped) or right[1:] in (typed, typed[1:])

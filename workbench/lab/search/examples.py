"""Edits that need no adviser: example turns, taken from the working cases."""

import random
from collections import Counter
from collections.abc import Collection, Sequence

from workbench.agents.prompting import script_for, templates_of
from workbench.lab.search.knowledge import Knowledge
from workbench.records.case import Case
from workbench.records.hashing import as_text
from workbench.records.variant import Variant
from workbench.studies.prompt_files import texts_of

AT_ONCE, MOST_EXAMPLES, LONGEST_EXAMPLE = 4, 12, 2000


def takes_examples(variant: Variant) -> bool:
    return variant.kind == "model" and len(variant.examples) < MOST_EXAMPLES


def with_examples(
    variant: Variant,
    cases: Sequence[Case],
    failing: Collection[str],
    known: Knowledge,
    shuffler: random.Random,
) -> tuple[str, list[str]]:
    """The variant's `examples` text with a few more, and the ids of the cases that they are.

    They differ in their tags and answers where they can. Half of the `failing` cases at most are
    taken, so that the others can show whether the examples teach anything.
    """
    turns = {case.id: pair for case in cases if (pair := _turns(variant, case, known))}
    left = [case for case in cases if case.id in turns]
    shuffler.shuffle(left)
    chosen: list[Case] = []
    while left and len(chosen) < min(AT_ONCE, MOST_EXAMPLES - len(variant.examples)):
        tags = Counter(tag for case in chosen for tag in case.tags)
        answers = Counter(turns[case.id][1] for case in chosen)
        case = min(left, key=lambda c: sum(tags[tag] for tag in c.tags) + answers[turns[c.id][1]])
        left.remove(case)
        if 2 * sum(c.id in failing for c in [*chosen, case]) <= len(failing):
            chosen.append(case)
    shuffler.shuffle(chosen)
    examples = [*variant.examples, *(turns[case.id] for case in chosen)]
    return texts_of(variant.replace(examples=examples))["examples"], [case.id for case in chosen]


def _turns(variant: Variant, case: Case, known: Knowledge) -> tuple[str, str] | None:
    """None unless the case is one message, with a known right answer that needs no tool."""
    if case.user:
        return None
    script = script_for(case, None, templates_of(variant))
    asked, right = script.opening[0]["content"], known.right_answer(case.id)
    answer = right.output if right else as_text(case.expected) if case.has_expected else ""
    goes_on = case.must_call or any(t.tool_calls or t.transcript[2:] for t in known.trials[case.id])
    is_one_turn = isinstance(asked, str) and not script.opening[1:] and not script.later
    if goes_on or not is_one_turn:
        return None
    return (asked, answer) if answer.strip() and len(asked + answer) <= LONGEST_EXAMPLE else None

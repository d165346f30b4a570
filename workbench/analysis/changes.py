"""What changed between two runs, in words."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from workbench.models.recording.evidence import SENTENCE_END, seen_settings, tells_the_date
from workbench.records.case import spelt_ids
from workbench.records.hashing import digest
from workbench.records.run import JudgeInfo, RunRecord, VariantInfo
from workbench.records.trial import Trial

SETTING_NAMES = {
    "system": "the system prompt",
    "prompt": "the prompt template",
    "examples": "the examples",
    "tool_code": "the tools' code",
    "task": "the agent's function",
    "task_arguments": "the agent's arguments",
    "url": "the agent's URL",
    "command": "the agent's command",
    "model_swaps": "the model",
    "system_edits": "the system prompt",
    "tool_descriptions": "the tools' descriptions",
}
WORDING = frozenset({"system", "system_edits", "tool_descriptions", "task_arguments"})
"""The settings that reword an agent's calls, and so explain a change in them."""
MOST_NAMED = 3
CASES_READ, LONGEST_QUOTE = 60, 80


class Conditions(NamedTuple):
    """The settings, models, cases and judges that one variant's trials ran with."""

    variant: VariantInfo
    models: Sequence[str]
    """As the API named them."""
    case_hashes: Mapping[str, str | None]
    judges: Sequence[JudgeInfo]


class ToolResult(NamedTuple):
    text: str
    """What a tool returned; of an error, only its kind."""
    is_error: bool


def changes_between_runs(before: RunRecord, after: RunRecord) -> list[str]:
    """What differs between the last variant of each run, and in what it was given."""
    old, new = _measured(before), _measured(after)
    differences = before.subject.differences(after.subject)
    return [
        *changed_conditions(_conditions(before, old), _conditions(after, new)),
        *(() if WORDING.intersection(differences) else _changes_in_calls(old, new)),
        *_edited_added_removed("checks", *(_checks(trials, old, new) for trials in (old, new))),
        *_answer_changes(old, new),
    ]


def what_differs_in(before: VariantInfo | None, after: VariantInfo) -> str:
    """Such as "the system prompt and max_tokens changed"."""
    names = [SETTING_NAMES.get(key, key) for key in before.differences(after)] if before else []
    return f"{' and '.join(names) or after.name} changed"


def edited_tools(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    """The tools that two variants' settings share, and whose code differs."""
    old, new = (side.get("tool_code") for side in (before, after))
    if not isinstance(old, Mapping) or not isinstance(new, Mapping):
        return []
    return [name for name in old if new.get(name, old[name]) != old[name]]


def _measured(record: RunRecord) -> list[Trial]:
    name = record.subject.name
    return [t for t in record.trials if t.variant == name and t.purpose == "measure"]


def _conditions(record: RunRecord, trials: Sequence[Trial]) -> Conditions:
    models = sorted({trial.model for trial in trials if trial.model})
    hashes = {trial.case_id: trial.case_hash for trial in trials}
    return Conditions(record.subject, models, hashes, record.judges)


def changed_conditions(before: Conditions, after: Conditions) -> Iterator[str]:
    old = before.variant.settings_beside(after.variant)
    new = after.variant.settings_beside(before.variant)
    for key in {**old, **new} if old and new else ():
        if key == "tools":
            schemas = ({t["name"]: digest(t) for t in side.get(key, ())} for side in (old, new))
            yield from _edited_added_removed("tool schemas", *schemas)
        elif key == "tool_code" and (edited := edited_tools(old, new)):
            yield f"the code of {_first_few(edited)}"
        elif old.get(key) != new.get(key):
            was, now = (f"{side.get(key, 'not set')!s:.60}" for side in (old, new))
            yield SETTING_NAMES.get(key) or f"{key} ({was} → {now})"
    if old.get("model") == new.get("model") and before.models and after.models:
        was, now = (", ".join(side.models) for side in (before, after))
        yield from [f"the model that answered ({was} → {now})"] if was != now else []
    if before.case_hashes and after.case_hashes:
        yield from _edited_added_removed("cases", before.case_hashes, after.case_hashes)
    judges = ({judge.name: judge.fingerprint for judge in side.judges} for side in (before, after))
    yield from _edited_added_removed("judges", *judges)


def _changes_in_calls(before: Sequence[Trial], after: Sequence[Trial]) -> Iterator[str]:
    """The user's own agent keeps its prompt and tools in its code, so only its calls show them.

    A change counts if it shows on most cases, since a prompt may hold what a case retrieved.
    """
    old, new = _first_calls(before), _first_calls(after)
    pairs = [(old[case], new[case]) for case in old if case in new][:CASES_READ]
    sentences = [[_sentences(*side) for side in pair] for pair in pairs]
    moved = Counter(("−", text) for was, now in sentences for text in was if text not in now)
    moved.update(("+", text) for was, now in sentences for text in now if text not in was)
    common = [change for change, cases in moved.items() if 2 * cases > len(pairs)]
    firsts = dict(reversed(common))
    if quotes := [f"{sign} {firsts[sign][:LONGEST_QUOTE]!r}" for sign in "−+" if sign in firsts]:
        more = f", and {len(common) - len(quotes)} more" * (len(common) > len(quotes))
        yield f"the system prompt ({', '.join(quotes)}{more})"
    tools = Counter(
        change
        for pair in pairs
        for change in _edited_added_removed(
            "tool schemas", *({str(t.get("name")): digest(t) for t in s["tools"]} for _, s in pair)
        )
    )
    yield from (change for change, cases in tools.items() if 2 * cases > len(pairs))


def _first_calls(trials: Sequence[Trial]) -> dict[str | None, tuple[Trial, Mapping[str, Any]]]:
    """By case. What later calls send depends on the replies."""
    firsts = {trial.case_hash: trial for trial in trials if trial.timings}
    seen = ((case, trial, next(seen_settings(trial), None)) for case, trial in firsts.items())
    return {case: (trial, call[1]) for case, trial, call in seen if call}


def _sentences(trial: Trial, sent: Mapping[str, Any]) -> dict[str, None]:
    moment = datetime.fromisoformat(trial.ran_at) if trial.ran_at else None
    parts = filter(None, map(str.strip, SENTENCE_END.split(sent["system"] or "")))
    return {part: None for part in parts if not (moment and tells_the_date(part, moment))}


def _checks(trials: Sequence[Trial], *sides: Sequence[Trial]) -> dict[str, None]:
    """The code checks on the cases that are the same, and were graded, on both sides."""
    shared = set.intersection(*({t.case_hash for t in side if t.grades} for side in sides))
    grades = (grade for trial in trials if trial.case_hash in shared for grade in trial.grades)
    return dict.fromkeys(grade.check for grade in grades if grade.graded_by == "code")


def _edited_added_removed(
    what: str, before: Mapping[str, str | None], after: Mapping[str, str | None]
) -> Iterator[str]:
    known = [name for name in before if before[name] and after.get(name)]
    groups = {
        "edited": [name for name in known if before[name] != after[name]],
        "added": [name for name in after if name not in before],
        "removed": [name for name in before if name not in after],
    }
    if said := [f"{_first_few(names)} {how}" for how, names in groups.items() if names]:
        yield f"the {what} ({'; '.join(said)})"


def _answer_changes(before: Iterable[Trial], after: Iterable[Trial]) -> Iterator[str]:
    """Tool calls whose result changed. One whose result varied before shows nothing."""
    old, new = _answers(before), _answers(after)
    moved = defaultdict(list)
    for call, answers in old.items():
        if len(answers) == 1 and call in new and not answers & new[call]:
            moved[_how(next(iter(answers)), new[call])].append(call)
    for (what, how), calls in moved.items():
        tools, cases = (list(dict.fromkeys(call[part] for call in calls)) for part in (1, 0))
        yield f"{what} ({_first_few(tools)} {how}, in {_first_few(spelt_ids(cases))})"


def _how(was: ToolResult, now: set[ToolResult]) -> tuple[str, str]:
    if all(answer.is_error for answer in now):
        return "a tool's errors", f"now fails with {min(answer.text for answer in now)}"
    if was.is_error:
        return "a tool's errors", f"no longer fails with {was.text}"
    return "the retrieved context", "answered the same call differently"


def _answers(trials: Iterable[Trial]) -> dict[tuple[str, str, str], set[ToolResult]]:
    """By case, tool and arguments."""
    answers = defaultdict(set)
    for trial in trials:
        for call in trial.tool_calls:
            if call.result is not None:
                text = call.result.partition(":")[0][:60] if call.is_error else call.result
                key = trial.case_id, call.name, digest(call.arguments)
                answers[key].add(ToolResult(text, call.is_error))
    return answers


def _first_few(names: Sequence[str]) -> str:
    more = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + more

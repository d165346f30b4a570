"""What a colleague is shown of a run, as labelled text with its secrets masked.

The page and the sheet are made from this alone. It is built from a list of what may be shown, so
a field that is added to a trial or a case cannot give a variant or a verdict away.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from workbench.formats.messages import messages_in, text_of
from workbench.graders.judge_prompt import CONTEXT_FIELDS
from workbench.judging.answer_ids import AnswerId
from workbench.judging.labels import ReviewItem
from workbench.records.case import Case
from workbench.records.conversation import Message, timeline
from workbench.records.errors import refuse, suggest
from workbench.records.files import File
from workbench.records.gate import OVERALL
from workbench.records.hashing import as_text, jsonable
from workbench.records.run import RunRecord
from workbench.records.secrets import KEY_SHAPE, PASSWORD_IN_URL, Redactor
from workbench.records.trial import ToolCall, Trial
from workbench.views.diffs import arguments_text
from workbench.views.trials import turns
from workbench.views.wording import readable

SPEAKERS = {"user": "User", "assistant": "Assistant"}
LISTS = {
    "must_include": "Must include",
    "must_not_include": "Must not include",
    "must_call": "Must use the tool",
    "must_not_call": "Must not use the tool",
}
EVIDENCE = (*CONTEXT_FIELDS, "tool_results")


class Part(NamedTuple):
    """A piece of text under a title. The title is empty where the text speaks for itself."""

    title: str
    text: str
    kind: Literal["said", "user", "work"] = "said"
    """`work` is what the agent did on the way: a tool call, or what it retrieved."""


@dataclass(frozen=True, slots=True)
class BlindQuestion:
    asked: tuple[Part, ...]
    wanted: tuple[Part, ...]
    """What a right answer must do."""
    files: tuple[File, ...]


@dataclass(frozen=True, slots=True)
class BlindAnswer:
    id: str
    question: BlindQuestion
    parts: tuple[Part, ...]


@dataclass(frozen=True, slots=True)
class BlindReview:
    answers: Sequence[BlindAnswer]
    instructions: str


def blind_review(
    record: RunRecord,
    queue: Sequence[ReviewItem],
    check: str,
    instructions: str,
    show: Sequence[str],
) -> BlindReview:
    """The queue's answers with their questions. `show` names more of the cases' own fields."""
    cases = {item.trial.case_id: item.case for item in queue}
    redact, fields = _redactor(filter(None, cases.values())), _fields_shown(record, show)

    def masked(parts: Iterable[Part]) -> tuple[Part, ...]:
        return tuple(Part(redact(title), redact(text), kind) for title, text, kind in parts)

    questions = {
        case_id: BlindQuestion(
            masked(_asked(case, fields) if case else [Part("Case", case_id)]),
            masked([*(_wanted(case) if case else ()), *_criteria(record, check)]),
            tuple(file.masked(redact) for file in case.files) if case else (),
        )
        for case_id, case in cases.items()
    }
    answers = [
        BlindAnswer(
            str(AnswerId.of(item.output, record, check)),
            questions[item.trial.case_id],
            masked(_answered(item.case, item.trial)),
        )
        for item in queue
    ]
    focus = "" if check == OVERALL else f"Judge each answer on this point alone: {check}."
    return BlindReview(answers, redact(f"{instructions.strip()}\n{focus}".strip()))


def _redactor(cases: Iterable[Case]) -> Redactor:
    """The file leaves this machine, so what looks like a key is masked even inside a case."""
    words = as_text([case.to_dict() for case in cases])
    return Redactor(suite=lambda: PASSWORD_IN_URL.sub("", re.sub(KEY_SHAPE, "", words)))


def _fields_shown(record: RunRecord, show: Sequence[str]) -> set[str]:
    """Of the cases' own fields: the evidence, and those that a prompt or a judge was given."""
    known = dict.fromkeys(name for case in record.cases.values() for name in case.metadata)
    refuse(f"No case has a field {n!r}. {suggest(n, known)}" for n in show if n not in known)
    prompts = str(
        [v.settings.get(k) for v in record.variants for k in ("system", "prompt", "steps")]
    )
    judged = (n for j in record.judges for k in ("sees", "needs") for n in j.settings.get(k, ()))
    return {*EVIDENCE, *show, *judged, *(name for name in known if f"{{{name}}}" in prompts)}


def _asked(case: Case, fields: set[str]) -> Iterator[Part]:
    if isinstance(case.input, list):
        for who, text in turns(case.input):
            yield Part(SPEAKERS.get(who, who.capitalize()), text)
    elif isinstance(case.input, Mapping):
        yield from (Part(str(name), _prose(value)) for name, value in case.input.items())
    elif case.input:
        yield Part("", case.input)
    yield from (Part("Then", turn) for turn in case.later_turns)
    if case.user:
        yield Part("The user's situation", case.user)
    for name, value in case.metadata.items():
        if name in fields and value is not None:
            yield Part(name, _prose(value))


def _wanted(case: Case) -> Iterator[Part]:
    if case.has_expected:
        yield Part("Expected answer", readable(case.expected) or "(nothing)")
    if case.rubric:
        yield Part("Guideline", case.rubric)
    for field, title in LISTS.items():
        if entries := getattr(case, field):
            yield Part(title, "\n".join(entries))
    if case.max_tool_calls is not None:
        yield Part("Most tool calls", str(case.max_tool_calls))
    if checks := [check for check in case.checks if isinstance(check, str | Mapping)]:
        yield Part("Must pass the check", "\n".join(map(as_text, jsonable(checks))))


def _criteria(record: RunRecord, check: str) -> Iterator[Part]:
    """Those of every judge, since to name only the ones that ran would give the verdict away."""
    for judge in record.judges:
        # The judge called rubric only says to follow the case's own, which is shown already.
        if check in (OVERALL, judge.name) and judge.name != "rubric" and judge.settings:
            yield Part("Guideline", judge.settings["criterion"])


def _answered(case: Case | None, trial: Trial) -> Iterator[Part]:
    """What the agent did, in order. Its last reply comes last."""
    if trial.context is not None:
        yield Part("Retrieved", _prose(trial.context), "work")
    steps: list[Message | ToolCall] = (
        [*timeline(trial)] if trial.conversation else [*_earlier(case, trial), *trial.tool_calls]
    )
    for step in steps:
        if isinstance(step, ToolCall):
            result = f"{'Error' if step.is_error else 'Result'}: {step.result}"
            lines = [arguments_text(step), "" if step.result is None else result]
            yield Part(f"Used the tool {step.name}", "\n".join(filter(None, lines)), "work")
        else:
            kind: Literal["user", "said"] = "user" if step["role"] == "user" else "said"
            yield Part(SPEAKERS[step["role"]], step["content"] or "(no reply)", kind)
    if not trial.conversation:
        yield Part("Assistant" if steps else "", trial.output or "(no answer)")


def _earlier(case: Case | None, trial: Trial) -> list[Message]:
    """With `later_turns`, what was said between the question and the last reply.

    The start of the transcript is left out, as it holds the variant's own template and examples.
    """
    if case is None or not case.later_turns:
        return []
    said = [
        Message(role=message["role"], content=text)
        for message in messages_in(jsonable(trial.transcript))
        if message["role"] in SPEAKERS and (text := text_of(message["content"]))
    ]
    second = Message(role="user", content=case.later_turns[0])
    if second not in said[1:]:
        return []
    start = said.index(second, 1)
    first_reply = said[start - 1 : start] if said[start - 1]["role"] == "assistant" else []
    return [*first_reply, *said[start : -1 if said[-1]["role"] == "assistant" else None]]


def _prose(value: object) -> str:
    """A list of passages reads better as paragraphs than as JSON."""
    if isinstance(value, list | tuple) and all(isinstance(part, str) for part in value):
        return "\n\n".join(value)
    return readable(value)

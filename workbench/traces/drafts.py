"""Draft cases, which stay out of git until they are accepted; and those from failing traces."""

import inspect
import json
import re
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from workbench.formats import messages
from workbench.formats.cases.edits import append_cases
from workbench.formats.cases.reader import load_cases
from workbench.formats.json_text import to_json
from workbench.graders.base import CHECKS, Check, Grader, build_check
from workbench.graders.judge import Judge
from workbench.graders.suite import LIST_FIELDS, unchecked_cases
from workbench.project import StrPath, locate
from workbench.records.case import Case, derived_id
from workbench.records.errors import InputError, refuse, suggest
from workbench.store.cases import insert_files, stored_cases, stored_fields
from workbench.store.codec import dump
from workbench.store.database import Store, store_path
from workbench.studies.results import Result
from workbench.traces.grading import Recording, kind_of, steps_for
from workbench.traces.masking import Masker, MaskRule, Patterns, own_rules
from workbench.traces.records import Draft, Trace
from workbench.traces.written import MARK
from workbench.views.shown import Shown
from workbench.views.templating import macros
from workbench.views.wording import count, one_line, readable, visible

DraftState = Literal["waiting", "accepted", "dismissed"]
Ids = str | Iterable[str] | None
MOST_PREVIEWED = 200
PLACEHOLDER = re.compile(r"(\[[A-Z_]+_\d+\])")
READ_FIRST = "No rule finds every name. Read each input before you accept it into a case file."
CHECK_FIRST = "A model wrote these. Check that each expectation is right before you accept it."
EXPECTATIONS = ("expected", *LIST_FIELDS, "max_tool_calls")
TAG = "from-traces"
MOST_REASONS = 3


def read_drafts(store: Store, *, waiting: bool) -> dict[str, Draft]:
    """By id, the oldest first: those that are waiting, or else those that were decided."""
    sql = "SELECT id, body FROM drafts WHERE (state = 'waiting') = ? ORDER BY rowid"
    rows = {draft_id: json.loads(body) for draft_id, body in store.query(sql, [waiting])}
    cases = stored_cases(store, [fields["case"] for fields in rows.values()])
    drafts = (Draft(**f | {"case": case}) for f, case in zip(rows.values(), cases, strict=True))
    return dict(zip(rows, drafts, strict=True))


def add_waiting(store: Store, drafts: Sequence[Draft]) -> None:
    rows = [(draft.id, _encoded(draft)) for draft in drafts]
    with store.transaction() as writer:
        insert_files(writer, (draft.case for draft in drafts))
        writer.executemany("INSERT OR IGNORE INTO drafts VALUES (?, 'waiting', ?)", rows)


def replace_waiting(writer: sqlite3.Connection, drafts: Iterable[Draft]) -> None:
    writer.execute("DELETE FROM drafts WHERE state = 'waiting'")
    rows = [(draft.id, _encoded(draft)) for draft in drafts]
    writer.executemany("INSERT INTO drafts VALUES (?, 'waiting', ?)", rows)


def _encoded(draft: Draft) -> str:
    fields = {name: getattr(draft, name) for name in Draft.__slots__}
    return dump(fields | {"case": stored_fields(draft.case)})


class Drafts(Shown):
    """Draft cases that wait for your decision. Display or print them before you accept them."""

    def __init__(
        self,
        drafts: Iterable[Draft],
        store: StrPath | None,
        remarks: Sequence[str] = (),
    ) -> None:
        commonest_first = sorted(drafts, key=lambda draft: -len(draft.traces))
        self._waiting = {draft.id: draft for draft in commonest_first}
        self._store, self._remarks = store_path(store), remarks
        self._previewed: set[str] = set()

    def accept(
        self,
        path: StrPath,
        ids: Ids = None,
        *,
        fill: Mapping[str, str] | None = None,
        **fields: Any,
    ) -> list[str]:
        """Add drafts to a case file, and return their ids.

        Args:
            path: The case file. It is made if it does not exist.
            ids: The drafts to add. By default, all that have been displayed or printed.
            fill: Test data to put in place of masked values, as in `{"ORDER_1": "10417"}`.
            fields: Fields to set on each of the cases, such as `must_call` or `rubric`.
        """
        chosen = self._chosen(ids)
        if ids is None and self._previewed & self._waiting.keys():
            chosen = [draft for draft in chosen if draft.id in self._previewed]
        if any(draft.id not in self._previewed for draft in chosen):
            raise InputError(
                "A draft may hold a name or a wrong expectation, so read the drafts before they go "
                "into a file that gets committed: display them, or print(drafts). Then accept them."
            )
        cases = [case.replace(**fields) for case in _filled([d.case for d in chosen], fill or {})]
        cases = [
            case.replace(tags=[*case.tags, MARK])
            if d.written_by and MARK not in case.tags
            else case
            for d, case in zip(chosen, cases, strict=True)
        ]
        unchecked_cases(cases)  # refuses a check that cannot be built
        file = locate(path)
        present = {case.id for case in load_cases(file)} if _has_content(file) else set()
        if new := [case for case in cases if case.id not in present]:
            append_cases(file, new)
        return self._decide(chosen, "accepted")

    def dismiss(self, ids: Ids = None) -> list[str]:
        """Drop drafts for good, so that they are not drafted again, and return their ids.

        Args:
            ids: The drafts to drop. By default, all of these.
        """
        return self._decide(self._chosen(ids), "dismissed")

    def _chosen(self, ids: Ids) -> list[Draft]:
        names = list(self._waiting if ids is None else [ids] if isinstance(ids, str) else ids)
        refuse(
            f"No draft {name!r} is waiting. {suggest(str(name), self._waiting)}"
            for name in names
            if name not in self._waiting
        )
        return [self._waiting[name] for name in dict.fromkeys(names)]

    def _decide(self, drafts: list[Draft], state: DraftState) -> list[str]:
        ids = [draft.id for draft in drafts]
        with Store(self._store) as store, store.transaction() as writer:
            sql = "UPDATE drafts SET state = ? WHERE id = ?"
            writer.executemany(sql, [(state, draft_id) for draft_id in ids])
        for draft_id in ids:
            del self._waiting[draft_id]
        return ids

    def __len__(self) -> int:
        return len(self._waiting)

    def __iter__(self) -> Iterator[Draft]:
        return iter(list(self._waiting.values()))

    def _text(self) -> str:
        rows = self._preview()
        lines = [f"{self._title()}. {self._warning()}".strip()]
        for draft, origin, asked, checks in rows:
            fields = {
                **{name: text.replace("\n", f"\n{'':11}") for name, text in asked.items()},
                "answered": one_line(draft.answer or "", 300),
                "failed": one_line("; ".join(draft.reasons), 300),
                "checks": checks,
                "trace": "" if draft.written_by else draft.case.metadata["trace"],
            }
            lines += ["", f"{draft.id} ({origin})"]
            lines += [f"  {name:<9}{text}" for name, text in fields.items() if text]
        return visible("\n".join([*lines, "", *self._notes()]).rstrip())

    def _html(self) -> str:
        parts = self._title(), self._preview(), self._notes(), self._warning(), PLACEHOLDER.split
        return str(macros("traces").drafts(*parts))

    def _title(self) -> str:
        return count(len(self), "draft case") if self._waiting else "No drafts are waiting"

    def _warning(self) -> str:
        return " ".join(dict.fromkeys(CHECK_FIRST if d.written_by else READ_FIRST for d in self))

    def _preview(self) -> list[tuple[Draft, str, dict[str, str], str]]:
        """Those to show, each with its origin, texts and checks. They now count as previewed."""
        shown = list(self)[:MOST_PREVIEWED]
        self._previewed.update(draft.id for draft in shown)
        return [(draft, _origin(draft), _texts(draft), _checks(draft)) for draft in shown]

    def _notes(self) -> list[str]:
        notes = list(self._remarks)
        if (more := len(self) - MOST_PREVIEWED) > 0:
            notes.append(f"{more:,} more will show once these are accepted or dismissed.")
        return notes


def load_drafts(*, store: StrPath | None = None) -> Drafts:
    """Every draft case that is still waiting, with the most often seen first.

    Args:
        store: The store that holds them. By default, data/results.db under the project's root.
    """
    if store is None and not store_path().exists():
        return Drafts([], store)
    with Store(store, create=False) as opened:
        return Drafts(read_drafts(opened, waiting=True).values(), store)


def _filled(cases: list[Case], fill: Mapping[str, str]) -> list[Case]:
    inputs = to_json([case.input for case in cases])
    values = {f"[{name.strip('[]')}]": to_json(str(value))[1:-1] for name, value in fill.items()}
    known = sorted(set(PLACEHOLDER.findall(inputs)))
    unknown = [name for name in values if name not in known] if cases else []
    refuse(f"No draft has {name}. {suggest(name, known)}" for name in unknown)
    filled = json.loads(PLACEHOLDER.sub(lambda m: values.get(m[0], m[0]), inputs))
    return [case.replace(input=asked) for case, asked in zip(cases, filled, strict=True)]


def _has_content(file: Path) -> bool:
    return bool(file.exists() and file.stat().st_size)


def _whole_input(asked: Any) -> str:
    """Never shortened: what is not shown cannot be checked for names."""
    if isinstance(asked, list):
        return "\n".join(f"{turn['role']}: {turn['content']}" for turn in asked)
    return readable(asked)


def _origin(draft: Draft) -> str:
    if draft.case.rewording_of:
        return f"rewords {draft.case.rewording_of}, by {draft.written_by}"
    return f"by {draft.written_by}" if draft.written_by else count(len(draft.traces), "trace")


def _texts(draft: Draft) -> dict[str, str]:
    case = draft.case
    own = {k: v for k, v in case.metadata.items() if v != case.input and draft.written_by}
    texts = {
        "input": _whole_input(case.input),
        "files": ", ".join(file.name for file in case.files),
        "later": "\n".join(case.later_turns),
        "user": case.user or "",
        "metadata": to_json(own) if own else "",
    }
    return {name: text for name, text in texts.items() if text}


def _checks(draft: Draft) -> str:
    fields = draft.case.to_dict()
    checks = [f"{name}: {to_json(fields[name])}" for name in EXPECTATIONS if name in fields]
    checks += map(to_json, draft.case.checks)
    checks += [f"rubric: {draft.case.rubric}"] if draft.case.rubric else []
    return "; ".join(checks) or "none of its own: add one when you accept it, or pass graders="


@dataclass(frozen=True, slots=True)
class _Failure:
    trace: Trace
    reasons: Sequence[str]
    graders: Sequence[Grader] = ()


def from_traces(
    source: Result | Iterable[Trace], patterns: Patterns, store: StrPath | None
) -> Drafts:
    """A masked draft from each trace that failed in a graded run, or from each of some traces."""
    rules = own_rules(patterns)
    if isinstance(source, Result):
        failures, store = list(_graded_failures(source)), store or source.record.store
    else:
        failures = [_Failure(trace, _complaints(trace)) for trace in _as_traces(source)]
    new = [_draft(failure, rules) for failure in failures if failure.trace.input is not None]
    redrafted = {trace_id for draft in new for trace_id in draft.traces}
    with Store(store) as opened, opened.transaction() as writer:
        decided = read_drafts(opened, waiting=False)
        settled = {trace_id for draft in decided.values() for trace_id in draft.traces}
        fresh = [d for d in new if d.id not in decided and settled.isdisjoint(d.traces)]
        # Drafting again with more patterns must not leave the less masked draft behind.
        waiting = {
            draft.id: draft
            for draft in read_drafts(opened, waiting=True).values()
            if draft.written_by or not redrafted.issuperset(draft.traces)
        }
        for draft in fresh:
            waiting[draft.id] = _merged(waiting[draft.id], draft) if draft.id in waiting else draft
        replace_waiting(writer, waiting.values())
    notes = {
        "drafted before, and accepted or dismissed": len(new) - len(fresh),
        "with no input recorded": len(failures) - len(new),
    }
    drafts = [waiting[draft_id] for draft_id in dict.fromkeys(draft.id for draft in fresh)]
    left_out = [f"Left out: {count(n, 'trace')} {why}." for why, n in notes.items() if n]
    return Drafts(drafts, store, left_out)


def _as_traces(source: Any) -> list[Trace]:
    traces: list[Any] = list(source) if isinstance(source, Iterable) else [source]
    if not all(isinstance(trace, Trace) for trace in traces):
        raise InputError(
            f"{source!r:.80} is not traces. Give load_traces(path), its .grade(), or like=cases."
        )
    return traces


def _graded_failures(result: Result) -> Iterator[_Failure]:
    """A crash is a failure. An incomplete trace or a broken grader says nothing of the agent."""
    recording = result.design.variants[0].task if result.design else None
    if result.design is None or not isinstance(recording, Recording):
        raise InputError(
            "Drafts are made from traces.grade(...), or from traces. For a run on your own cases, "
            "use run.failing(), or have a model write more with like=cases."
        )
    steps = steps_for(result.design.cases[0], result.design.options)
    graders = {step.name: step.grader for step in steps}
    for trial in result.trials:
        trace = recording.traces[trial.case_id]
        failed = [grade for grade in trial.grades if grade.passed is False and not grade.advisory]
        if trace.error:
            yield _Failure(trace, _complaints(trace))
        elif failed:
            reasons = [f"{grade.check}: {grade.explanation or grade.label}" for grade in failed]
            yield _Failure(trace, reasons, [graders[grade.check] for grade in failed])


def _complaints(trace: Trace) -> list[str]:
    notes = sorted(trace.annotations, key=lambda note: note.by != "human")
    said = [
        f"{note.name}: {note.explanation or note.label or note.score}"
        for note in notes
        if note.passed is False and (note.by == "human" or note.label)
    ]
    return [f"the agent failed: {trace.error}", *said] if trace.error else said


def _draft(failure: _Failure, rules: Sequence[MaskRule]) -> Draft:
    trace = failure.trace
    mask = Masker(trace, rules)
    asked = mask(trace.input)
    gist = " ".join(messages.text_or_blank(asked).casefold().split()).rstrip(" .!?")
    criteria = [g.settings.criterion for g in failure.graders if isinstance(g, Judge)]
    case = Case(
        id=derived_id(asked, gist),
        input=asked,
        checks=[spec for grader in failure.graders if (spec := _as_data(grader))],
        rubric="\n".join(criteria) or None,
        tags=[TAG],
        metadata={"trace": trace.url or trace.id},
    )
    reasons = mask(failure.reasons[:MOST_REASONS])
    return Draft(case, mask(trace.output), reasons, {trace.id: trace.url})


def _as_data(grader: Grader) -> Any:
    """A built-in check as a case file writes it, so that the case keeps the check it failed."""
    if not isinstance(grader, Check) or not isinstance(grader.arguments, dict):
        return None
    kind, arguments = kind_of(grader), grader.arguments
    takes_several = len(inspect.signature(CHECKS[kind]).parameters) > 1
    given = arguments if takes_several else next(iter(arguments.values()), None)
    if kind.endswith("regex") and isinstance(given, list):
        flags = "".join(c for c in "aimsx" if given[1] & getattr(re, c.upper()))
        given = f"(?{flags}){given[0]}" if flags else given[0]
    spec = {kind: given} | ({"name": grader.name} if grader.name != kind else {})
    with suppress(InputError):
        build_check(spec)
        return spec
    return None


def _merged(first: Draft, other: Draft) -> Draft:
    checks = [*first.case.checks, *(c for c in other.case.checks if c not in first.case.checks)]
    return replace(
        first,
        case=first.case.replace(checks=checks, rubric=first.case.rubric or other.case.rubric),
        reasons=list(dict.fromkeys([*first.reasons, *other.reasons]))[:MOST_REASONS],
        traces={**first.traces, **other.traces},
    )

"""Find the prompts and tool descriptions of the user's own agent, so that they can be edited.

The agent is run on a few cases with nothing sent. It gets any stored replies to its requests, and
is stopped at the first request that has none. One that is known not to be seen is not run.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from difflib import SequenceMatcher
from functools import partial
from itertools import groupby

from workbench.agents import make_agent
from workbench.agents.base import Agent, Attempt
from workbench.engine.ledger import SEEN
from workbench.engine.session import Session
from workbench.models.calls import Meter
from workbench.models.recording.evidence import SENTENCE_END, tells_the_date
from workbench.models.recording.seen_calls import SeenCall, seen_replies
from workbench.records.case import Case
from workbench.records.errors import BudgetReached, CallError
from workbench.records.options import Options
from workbench.records.variant import Variant
from workbench.store.trials import latest_on_case
from workbench.studies.prompt_files import text_parameters

CASES_LOOKED_AT = 3
LATEST = (
    "SELECT endpoint FROM trials WHERE fingerprint = ? AND status != 'error'"
    " ORDER BY id DESC LIMIT 50"
)


def with_own_texts(variant: Variant, cases: Sequence[Case], options: Options) -> Variant:
    """The variant, knowing what its agent sends. A task with texts for parameters is not run."""
    is_seen = variant.kind in ("task", "command") and variant.capture and not options.executor
    if not is_seen or variant.own_texts or text_parameters(variant):
        return variant
    agent = make_agent(variant.replace(tool_descriptions={}, hidden_tools=()))
    look = partial(_look, agent, cases[:CASES_LOOKED_AT])
    session = Session("", options.model_copy(update={"name": None, "progress": False}))
    runs = session.wait(session.start(look))
    calls = [call for run in runs for call in run]
    texts = {f"system {n}" if n > 1 else "system": p for n, p in enumerate(_passages(runs), 1)}
    if calls and not any(call.own_system for call in calls):
        texts["system"] = ""
    if len(models := {call.own_model for call in calls}) == 1:
        texts = {"model": models.pop(), "effort": "", **texts}
    for tool in (tool for call in calls for tool in call.request.tools):
        if tool.keys() & {"input_schema", "parameters", "description"} and "name" in tool:
            texts.setdefault(f"tool {tool['name']}", tool.get("description") or "")
    return variant.knowing(texts)


async def _look(agent: Agent, cases: Sequence[Case], session: Session) -> list[list[SeenCall]]:
    recorder, runs = session.services.recorder, []
    earlier = {row[0] for row in session.store.query(LATEST, [agent.info.fingerprint])}
    for case in cases if SEEN in earlier or not earlier else ():
        meter, calls = Meter("", session.options.timeout), list[SeenCall]()
        recorder.noting_only = calls
        for trial in reversed(latest_on_case(session.store, case.content_hash, seen=True)):
            meter.stored = {**meter.stored, **seen_replies(trial)}
        with suppress(BudgetReached, CallError):
            await agent.run(case, Attempt(meter), session.services)
        if not calls:  # it may be paying for calls that cannot be seen
            break
        runs.append(calls)
    return runs


def _passages(runs: list[list[SeenCall]]) -> list[str]:
    """The parts of the system prompts that are the same on each case, the longest first."""
    prompts = [{text for call in run for text in call.own_system} for run in runs]
    found = set()
    for prompt in set().union(*prompts):
        parts = [prompt]
        for others in prompts:
            shared = [[*_shared(parts, other)] for other in sorted(others)]
            parts = max(shared, key=lambda some: sum(map(len, some)), default=[]) or parts
        if sum(any(parts[0] in text for text in own) for own in prompts) >= min(len(runs), 2):
            found.update(parts)
    found = {passage for part in found for passage in _without_the_date(part)}
    passages = [part for part in found if not any(part in other for other in found - {part})]
    return sorted(filter(str.strip, passages), key=lambda part: (-len(part), part))


def _without_the_date(part: str) -> list[str]:
    """An edit of a passage that holds today's date would match nothing tomorrow."""
    is_dated = partial(tells_the_date, moment=datetime.now(UTC))
    groups = [(dated, "".join(own)) for dated, own in groupby(SENTENCE_END.split(part), is_dated)]
    rest = [text.strip() for dated, text in groups if not dated and text.strip()]
    return rest if rest and groups[1:] else [part]


def _shared(parts: list[str], other: str) -> Iterator[str]:
    """Whole lines and sentences only, so that a name or a date is never taken for the prompt."""
    theirs = SENTENCE_END.split(other)
    for part in parts:
        own = SENTENCE_END.split(part)
        if part in other:
            yield part
            continue
        blocks = SequenceMatcher(None, own, theirs, autojunk=False).get_matching_blocks()
        yield from filter(None, ("".join(own[b.a : b.a + b.size]).strip() for b in blocks))

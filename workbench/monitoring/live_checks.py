"""Try, with a few small paid calls, each model and judge that an experiment needs."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from workbench.agents.base import Attempt, Services
from workbench.agents.builtin import BuiltInAgent
from workbench.agents.tools import with_sendable_names
from workbench.engine.session import Session
from workbench.graders.base import Setting
from workbench.graders.judge import Judge
from workbench.models.calls import Meter, Request
from workbench.models.gateway import Gateway
from workbench.models.providers import request_problems, routing
from workbench.models.recording.evidence import may_be_seen
from workbench.records.case import Case
from workbench.records.endpoint import Endpoint
from workbench.records.errors import CallError, WorkbenchError, refuse
from workbench.records.hashing import digest
from workbench.records.options import Options
from workbench.records.run import VariantInfo
from workbench.records.secrets import Redactor
from workbench.records.trial import Trial
from workbench.records.variant import SAMPLED, Variant
from workbench.store.database import IN_MEMORY

TIMEOUT_S = 60.0
MOST_TOKENS, LEAST_THINKING = 2048, 1024
SENT = {"model", "effort", *SAMPLED} - {"examples"}
GREETING = Case(id="greeting", input="Reply with the word OK.")
LOOK_UP = Case(id="look-up", input="Use your tool to look up the word of the day, and tell it.")
CRITERION, ANSWER = "The answer says OK.", Trial("", GREETING.id, 1, output="OK")


@dataclass(frozen=True, slots=True)
class Tried:
    model: str
    what: str
    """Such as "a reply", "a tool loop" or "a verdict"."""
    problem: str | None
    """What went wrong, and the remedy. None if it worked."""
    seconds: float


class Check(NamedTuple):
    settings: object
    """Checks that would send the same are made once."""
    model: str
    what: str
    make: Callable[[Services], Awaitable[None]]


def word_of_the_day() -> str:
    """Look up the word of the day."""
    return "marmalade"


def try_live(
    variants: Sequence[VariantInfo], judges: Sequence[Judge], options: Options, redact: Redactor
) -> tuple[list[Tried], float | None]:
    """What came of each check, and what they cost together. No code of the user's is run."""
    planned = [*_of_agents(variants, options.batch), *_of_judges(judges, options.batch)]
    checks = {digest([check.what, check.settings]): check for check in planned}
    kept = {"prices": options.prices, "budget_usd": options.budget_usd, "progress": False}
    session = Session("(doctor)", Options(**kept, store=IN_MEMORY), redact)

    async def work(session: Session) -> list[Tried]:
        return await asyncio.gather(*(_try(session, check) for check in checks.values()))

    return session.wait(session.start(work)), session.spent_usd


async def _try(session: Session, check: Check) -> Tried:
    """Through a gateway of its own, so that one fault hides no other, and none is waited out."""
    problem, started = None, time.monotonic()
    try:
        async with Gateway(session.budget, prices=session.prices, patience_s=0) as gateway:
            await check.make(replace(session.services, gateway=gateway))
    except WorkbenchError as error:
        problem = session.redact(str(error))
        if problem.startswith(("HTTP", "timed out")):  # all that the server said, with no remedy
            problem = f"{problem.rstrip('.')}. Mend the setting or account, or use another model."
    return Tried(check.model, check.what, problem, round(time.monotonic() - started, 1))


def _of_agents(variants: Sequence[VariantInfo], batch: bool) -> Iterator[Check]:
    for info in variants:
        if not (model := info.settings.get("model")) or may_be_seen(info):
            continue
        sent = {name: info.settings[name] for name in SENT if name in info.settings}
        sent |= routing(model, [info])
        tools = with_sendable_names(info.settings.get("tools", []))
        yield Check([sent, tools], model, "a reply", partial(_reply, sent, tools, batch))
        if tools:
            yield Check(sent, model, "a tool loop", partial(_tool_loop, sent))


def _of_judges(judges: Sequence[Judge], batch: bool) -> Iterator[Check]:
    """Each rung of each ladder by itself, as a run may reach the last one late."""
    for judge in judges:
        for request in judge.requests(GREETING):
            sent = {"effort": request["output_config"].get("effort"), "model": request["model"]}
            sent |= {"max_tokens": min(request["max_tokens"], MOST_TOKENS)}
            sent |= Endpoint.of(request).chosen()
            yield Check(sent, request["model"], "a verdict", partial(_verdict, sent, batch))


async def _reply(sent: Mapping[str, Any], tools: object, batch: bool, services: Services) -> None:
    """The agent's own settings and tools are sent, and no tool is run."""
    as_it_is = BuiltInAgent(Variant("doctor", **sent)).first_request(GREETING)
    _refuse_as_a_run_would(as_it_is, tools, batch)
    request = _brief_agent(sent).first_request(GREETING) | ({"tools": tools} if tools else {})
    services.gateway.check(request)
    reply = await services.gateway.call(request, Meter("", TIMEOUT_S))
    if reply.stop_reason == "error":
        raise CallError(reply.problem)


async def _tool_loop(sent: Mapping[str, Any], services: Services) -> None:
    agent = _brief_agent({**sent, "max_tokens": None, "tools": [word_of_the_day], "max_turns": 2})
    services.gateway.check(agent.first_request(LOOK_UP))
    attempt = Attempt(Meter("", TIMEOUT_S))
    await agent.run(LOOK_UP, attempt, services)
    if not attempt.tool_calls:
        raise CallError(
            "It did not call the tool that it was asked to call. Check that the server passes "
            "tools on, and that this model takes them."
        )


async def _verdict(sent: Mapping[str, Any], batch: bool, services: Services) -> None:
    judge = Judge(CRITERION, **sent)
    for request in judge.requests(GREETING):
        _refuse_as_a_run_would(request, None, batch)
        services.gateway.check(request)
    setting = Setting(services.gateway, VariantInfo("doctor"), "", TIMEOUT_S)
    grade = await judge.grade(GREETING, ANSWER, setting)
    if grade.passed is None:
        raise CallError(f"{grade.explanation}. Name another judge: wb.Judge(..., model=).")


def _refuse_as_a_run_would(request: Request, tools: object, batch: bool) -> None:
    refuse(request_problems(request | ({"tools": tools} if tools else {}), batch=batch))


def _brief_agent(sent: Mapping[str, Any]) -> BuiltInAgent:
    """With limits that keep the worst case to cents."""
    limits: dict[str, Any] = {"max_tokens": min(sent.get("max_tokens") or MOST_TOKENS, MOST_TOKENS)}
    thinking = sent.get("thinking")
    if type(thinking) is int or (isinstance(thinking, Mapping) and "budget_tokens" in thinking):
        limits["thinking"] = LEAST_THINKING
    return BuiltInAgent(Variant("doctor", **{**sent, **limits}))

"""A trial in which a simulated user talks with the agent, whatever its kind.

An agent that the workbench prompts holds the conversation itself, and asks for each next turn.
The user's own agent is called afresh on each turn, with the conversation so far as its input.
"""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, nullcontext
from dataclasses import fields, replace
from typing import Any

from workbench.agents.base import Agent, Attempt, Services
from workbench.agents.seen import SWAPPED
from workbench.engine.simulator import Account, Simulator
from workbench.formats.messages import messages_in, of_type, text_of
from workbench.models.budget import Budget
from workbench.models.calls import Json, Meter, blocks_of, without_reasoning
from workbench.models.recording.evidence import IN_A_TOOL
from workbench.records.case import Case
from workbench.records.conversation import Message, Simulation, simulations
from workbench.records.errors import CallError
from workbench.records.hashing import as_text
from workbench.records.trial import SIMULATED, Trial, total_cost

MOST_DRAWS = 5
FIRST_AT_ONCE = 4
"""So many go ahead while the cost of a conversation is not known."""


class Conversations:
    """Those of one run."""

    def __init__(self, simulator: Simulator | None) -> None:
        self._simulator = simulator
        self._dearest_usd: float | None = None
        self._under_way = 0
        self._in_line, self._one_ended = asyncio.Lock(), asyncio.Event()

    async def run(
        self,
        agent: Agent,
        case: Case,
        attempt: Attempt,
        services: Services,
        earlier: Sequence[Trial],
    ) -> None:
        """As `Agent.run`. The `earlier` trials of its slot lend the simulator's answers."""
        if not (case.user and self._simulator):
            return await agent.run(case, attempt, services)
        lenders = simulations([trial for trial in earlier if trial.status != "error"])
        async with nullcontext() if lenders else self._admitted(services.budget):
            await _until_faithful(self._simulator, agent, case, attempt, services, lenders)
            if attempt.status != "error":
                users_usd = attempt.metadata[SIMULATED]["cost_usd"] or 0.0
                spent_usd = attempt.meter.known_cost_usd + users_usd
                self._dearest_usd = max(self._dearest_usd or 0.0, spent_usd)
        return None

    @asynccontextmanager
    async def _admitted(self, budget: Budget) -> AsyncIterator[None]:
        """Were all to start at once, a tight budget would buy the first half of each.

        `Budget.expecting` cannot do this: trials wait there with seats that a next turn needs.
        """
        async with self._in_line:
            while self._under_way and not self._has_room(budget):
                self._one_ended.clear()
                await self._one_ended.wait()
            self._under_way += 1
        try:
            yield
        finally:
            self._under_way -= 1
            self._one_ended.set()

    def _has_room(self, budget: Budget) -> bool:
        if self._dearest_usd is None:
            return self._under_way < FIRST_AT_ONCE
        return (self._under_way + 1) * self._dearest_usd <= budget.cap_usd - budget.spent_usd


async def _until_faithful(
    simulator: Simulator,
    agent: Agent,
    case: Case,
    attempt: Attempt,
    services: Services,
    lenders: Sequence[Simulation],
) -> None:
    first, strayed = attempt.meter, list[str]()
    thrown_away_usd: float | None = 0.0
    for number in range(1, 1 + MOST_DRAWS):
        # A draw must share no reply with one that was thrown away, in the journal either.
        meter = Meter(f"{first.key}/draw {number}", first.timeout_s, goes_on=True)
        lending = lenders if number == 1 else ()
        meter.stored = first.stored if number == 1 else {}
        _start_over(attempt, meter)
        answers = {k: v for old in lending for k, v in old.get("answers", {}).items()}
        own_meter = Meter(f"{meter.key}/user", meter.timeout_s, is_grade=True, goes_on=True)
        draw = Draw(simulator, case, attempt, services, Account(own_meter, answers))
        try:
            fault = await draw.against(agent)
        finally:
            for old in (old for old in lending if old.get("messages") == draw.messages):
                strayed, thrown_away_usd = list(old["strayed"]), old["thrown_away_usd"]
            attempt.metadata[SIMULATED] = draw.record(strayed, thrown_away_usd)
        if not fault:
            return
        strayed = [*strayed, fault]
        thrown_away_usd = total_cost([thrown_away_usd, draw.account.cost_usd])
        thrown_away_usd = total_cost([thrown_away_usd, meter.cost_usd or 0.0])
    attempt.end("error", f"the simulated user strayed in {MOST_DRAWS} draws running: {fault}")


class Draw:
    """One conversation from its first message to its review."""

    def __init__(
        self,
        simulator: Simulator,
        case: Case,
        attempt: Attempt,
        services: Services,
        account: Account,
    ) -> None:
        self._simulator, self._case, self._attempt = simulator, case, attempt
        self._services, self.account = services, account
        self._opening = _opening_of(case)
        self.messages = [
            Message(role=message["role"], content=message["content"])
            for message in messages_in(self._opening)
            if message["role"] in ("user", "assistant") and message["content"]
        ]
        self._calls_so_far = [0] * len(self.messages)
        self._from_the_case = len(self.messages)
        self._scripted = list(case.later_turns)
        self._simulated = 0
        self._is_over = False

    async def against(self, agent: Agent) -> str:
        """How the user strayed, if they did. A refusal is reviewed like any other ending."""
        case, attempt, services = self._case, self._attempt, self._services
        opening = case.input
        if case.user_speaks_first:
            if not (first := await self._users_turn()):
                raise CallError("the simulator ended the conversation before it began")
            opening = self._so_far() if self._opening else first
        async with agent.state_for(case, attempt, services):
            if agent.variant.is_own:
                await self._turn_by_turn(agent)
            else:
                attempt.user = self._after_an_answer
                await agent.attempt(_asking(case, opening), attempt, services)
        if attempt.status == "error":
            return ""
        if self.messages[-1:] and self.messages[-1]["role"] == "user":  # the agent ended it
            self._note("assistant", without_reasoning(attempt.output))
        if not self._simulated:
            return ""
        return await self._simulator.fault(case, self.messages, self.account, services)

    def record(self, strayed: list[str], thrown_away_usd: float | None) -> Simulation:
        return Simulation(
            played_by=self._simulator.name,
            fingerprint=self._simulator.fingerprint,
            cost_usd=total_cost([self.account.cost_usd, thrown_away_usd]),
            strayed=strayed,
            thrown_away_usd=thrown_away_usd,
            messages=self.messages,
            given=self._from_the_case,
            calls_so_far=self._calls_so_far,
            answers=self.account.answers,
        )

    async def _after_an_answer(self) -> str | None:
        self._note("assistant", without_reasoning(self._attempt.output))
        return await self._users_turn()

    async def _users_turn(self) -> str | None:
        """None at the end. What the user says as they leave is still delivered, and answered."""
        simulator = self._simulator
        if self._scripted:
            return self._note("user", self._scripted.pop(0))
        if self._is_over:
            return None
        turn = await simulator.next_turn(self._case, self.messages, self.account, self._services)
        if not turn.message:
            return None
        if self._simulated == simulator.most_turns:
            is_chosen = bool(simulator.chosen_turns)
            self._attempt.cut_off("max_user_turns", simulator.most_turns, is_chosen=is_chosen)
            return None
        self._simulated, self._is_over = self._simulated + 1, turn.is_last
        return self._note("user", turn.message)

    def _note(self, role: str, content: str) -> str:
        self.messages.append(Message(role=role, content=content))
        self._calls_so_far.append(len(self._attempt.tool_calls))
        return content

    def _so_far(self) -> list[Any]:
        """An empty reply is left out, since models reject one."""
        said = [dict(m) for m in self.messages[self._from_the_case :] if m["content"]]
        return [*self._opening, *said]

    async def _turn_by_turn(self, agent: Agent) -> None:
        whole = self._attempt
        whole.transcript += [dict(message) for message in self.messages[:-1]]
        while True:
            meter = whole.meter
            own = Meter(f"{meter.key}/turn {len(self.messages)}", meter.timeout_s, goes_on=True)
            own.stored = meter.stored
            turn = Attempt(own, state=whole.state)
            try:
                await agent.attempt(_asking(self._case, self._so_far()), turn, self._services)
            finally:
                _add_turn(whole, turn, self.messages[-1]["content"] if self.messages else "")
            if whole.status != "ok" or not await self._after_an_answer():
                return


def _opening_of(case: Case) -> list[Any]:
    if isinstance(case.input, list):
        return case.input
    text = as_text(case.input)
    return [{"role": "user", "content": text}] if text.strip() else []


def _asking(case: Case, asked: Any) -> Case:
    """The case as the agent gets it, with no brief to read."""
    return case.model_copy(update={"input": asked, "later_turns": (), "user": None})


def _start_over(attempt: Attempt, meter: Meter) -> None:
    blank = Attempt(meter)
    for field in fields(blank):
        setattr(attempt, field.name, getattr(blank, field.name))


def _add_turn(whole: Attempt, turn: Attempt, asked: str) -> None:
    """An agent may report this turn alone, or all that has happened so far."""
    replies = [t.index for t in turn.timings if t.kind == "model" and t.index != IN_A_TOOL]
    sent = turn.transcript[: replies[0]] if replies else turn.transcript
    start = max((n for n, said in enumerate(sent, 1) if _is_users(said, asked)), default=0)
    calls = turn.tool_calls
    if len(calls) == _calls_in(turn.transcript):
        calls = calls[_calls_in(turn.transcript[:start]) :]
    whole.transcript.append({"role": "user", "content": asked})
    shifts = {"model": len(whole.transcript) - start, "tool": len(whole.tool_calls)}
    whole.timings += [
        t if t.index == IN_A_TOOL else replace(t, index=t.index + shifts[t.kind])
        for t in turn.timings
    ]
    said = [{"role": "assistant", "content": turn.output}] if turn.output else []
    whole.transcript += turn.transcript[start:] or said
    whole.tool_calls += calls
    for name in turn.metadata.keys() & whole.metadata.keys() & {"context", SWAPPED}:
        turn.metadata[name] = _together(whole.metadata[name], turn.metadata[name])
    whole.metadata |= turn.metadata
    whole.output, whole.status, whole.error = turn.output, turn.status, turn.error
    whole.meter.include(turn.meter)


def _together(earlier: Any, later: Any) -> list[Any]:
    old, new = (given if isinstance(given, list) else [given] for given in (earlier, later))
    return [*old, *(entry for entry in new if entry not in old)]


def _is_users(turn: Json, asked: str) -> bool:
    return bool(turn["role"] == "user" and asked in text_of(turn["content"]))


def _calls_in(turns: Sequence[Json]) -> int:
    return sum(len(of_type("tool_use", blocks_of(turn["content"] or ""))) for turn in turns)

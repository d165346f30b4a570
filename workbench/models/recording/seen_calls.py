"""The model calls that one run of the user's code makes: a task's, a tool's or a grader's."""

import asyncio
import json
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from workbench.models.calls import InputTokens, Json, Meter, Reply, read_usage
from workbench.models.gateway import UNFINISHED, Gateway
from workbench.models.pacing import HttpFault
from workbench.models.recording import packing
from workbench.models.recording.line import LAST_EVENTS_S, HttpReply, Line, refusal
from workbench.models.recording.mailbox import Mailbox
from workbench.models.recording.relay import AgentsServer, Delivered, Relay, RelayedCall
from workbench.models.recording.requests import SeenRequest
from workbench.models.recording.swaps import Swaps
from workbench.models.server_tools import fewer_uses, met_the_limit
from workbench.records.errors import BudgetReached, CallError, FatalError, WorkbenchError
from workbench.records.secrets import Redactor
from workbench.records.trial import Timing, Trial, Usage, total_cost
from workbench.user_code import describe_error

IsAlive = Callable[[], bool]
"""Of the thread or task that made a call, where the user's code started that itself."""
WINDING_DOWN_S, POLL_S = 0.1, 0.005
# The store keeps one copy of each long text.
AS_TEXT: dict[str, Callable[[Any], str]] = {
    "model": str,
    "system": "\n\n".join,
    "tools": json.dumps,
}


@dataclass(frozen=True, slots=True)
class PackedReply(Reply):
    """A stored reply to a seen call. Its content is read again from the bytes that came."""

    packed: str = ""


@dataclass(slots=True)
class SeenCall:
    request: SeenRequest
    maker: IsAlive | None
    own_model: str = ""
    own_system: list[str] = field(default_factory=list)
    had_tools: bool = False
    """These three are from before any swap."""
    started_at: float = field(default_factory=time.time)
    ended_at: float = 0.0
    seconds: float = 0.0
    digest: str = ""
    priced_as: str = ""
    message: Json | None = None
    packed: str = ""
    """The reply as it came, for a replay. Empty where it holds a key."""
    was_replayed: bool = False
    was_sent: bool = False
    fault: CallError | None = None


class Relays(dict[tuple[str, str], Relay]):
    """One for each server and model that a run's own code calls."""

    def __init__(self, gateway: Gateway, redact: Redactor) -> None:
        self.gateway, self.redact = gateway, redact
        self.masked: Callable[[str], str] = lru_cache(maxsize=64)(redact)
        """For prompts, which most calls share."""
        self.loop = asyncio.get_running_loop()
        self.mailbox = Mailbox(self.loop)

    def of(self, request: SeenRequest) -> Relay:
        place = request.route.base_url, request.model
        if place not in self:
            server = AgentsServer(request)
            pacer = self.gateway.pacer(server, request.model)
            self[place] = Relay(request.model, server, pacer, self.gateway.limits)
            self.gateway.own_agents.add(self[place])
        return self[place]


class SeenCalls:
    """Only `open` may be called from another thread than the engine's."""

    def __init__(
        self,
        relays: Relays,
        meter: Meter,
        swaps: Swaps | None = None,
        *,
        is_free: bool = False,
        is_dry: bool = False,
    ) -> None:
        """With `is_free`, a model with no price costs nothing. With `is_dry`, nothing is sent."""
        self._relays, self._gateway, self.meter, self._swaps = relays, relays.gateway, meter, swaps
        self._is_free, self.is_dry = is_free, is_dry
        self.calls: list[SeenCall] = []
        self.answered: list[tuple[SeenCall, Reply]] = []
        self.cost_usd: float | None = 0.0
        self.counted_usd = 0.0
        """These three are known once it is closed. The last has stand-ins for unknown prices."""
        self.stop: WorkbenchError | None = None
        """Why the run cannot go on. The user's code is refused any further call."""
        self.on_call: Callable[[], None] = lambda: None
        self.on_reply: Callable[[SeenCall], None] = lambda call: None
        self.is_over = self.was_abandoned = False
        self.met_strays = self.may_lack_calls = False
        """Whether a call that is nobody's was made meanwhile, and whether one asked for a tool."""
        self._tasks: dict[asyncio.Task[None], Line] = {}
        self._on_the_wire, self._waited_s, self._counted_at = 0, 0.0, time.monotonic()
        self._sent: Json = {}
        self._has_read_journal = not meter.key or meter.calls > 0

    def open(self, request: SeenRequest, maker: IsAlive | None = None) -> Line:
        line = Line(self._relays.mailbox)
        self._relays.mailbox.post(self.begin, request, maker, line)
        return line

    def begin(self, request: SeenRequest, maker: IsAlive | None, line: Line) -> None:
        if self.is_over:
            return line.tell(refusal("its trial has ended."))

        def end(task: asyncio.Task[None]) -> None:
            self._count_time()
            del self._tasks[task]
            if task.cancelled():
                line.tell(refusal("its trial has ended."))

        self._count_time()
        self._read_ahead()
        self.on_call()
        line.task = self._relays.loop.create_task(self._see(SeenCall(request, maker), line))
        self._tasks[line.task] = line
        return line.task.add_done_callback(end)

    def waited_s(self) -> float:
        """For how long all its calls were held back, by pacing, the budget or an outage."""
        self._count_time()
        return self._waited_s

    async def settle(self) -> list[SeenCall]:
        """Let the last replies in. Returns the calls that turn out to be nobody's.

        A thread or task that outlives the code that started it may be working for other trials.
        """
        if self._tasks:
            self._read_ahead()
            await asyncio.wait(self._tasks, timeout=LAST_EVENTS_S)
        deadline = time.monotonic() + WINDING_DOWN_S
        while lasting := [call for call in self.calls if call.maker and call.maker()]:
            if time.monotonic() > deadline:
                self.calls = [call for call in self.calls if all(call is not c for c in lasting)]
                return lasting
            await asyncio.sleep(POLL_S)
        return []

    async def close(self) -> None:
        self.is_over = True
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks)
        self._account()

    def start_over(self) -> None:
        """For another try of the same code, which gets the replies that are paid for."""
        self._lend((c.digest, c.packed, c.seconds) for c in self.calls if c.packed)
        self.calls, self._waited_s = [], 0.0

    def forget(self) -> None:
        """Drop its replies from the journal, as they may be the cause of an error."""
        if self.calls and self._gateway.journal:
            self._gateway.journal.delete(self._journal_key)

    @property
    def failure(self) -> CallError | None:
        """What leaves the answer in doubt, even if the code caught it and went on.

        That is a call that met an outage and was never answered, or a last call that was rejected.
        """
        answered = {call.digest for call in self.calls if call.message}
        for call in reversed(self.calls):
            fault = call.fault
            is_rejected = isinstance(fault, HttpFault) and not fault.may_pass
            is_got_past = is_rejected and not isinstance(fault, Delivered)
            if call.digest in answered or fault is None:
                continue
            if not is_got_past or call is self.calls[-1]:
                return fault
        return None

    def working_s(self, seconds: float) -> float:
        """Of a run that took so long: without its waits, and as if replayed calls had been made."""
        replayed = sum(call.seconds for call in self.calls if call.was_replayed)
        return max(seconds - self.waited_s(), 0.0) + replayed

    def charge(self, call: SeenCall) -> float:
        usage = (call.message or {}).get("usage")
        return self._gateway.prices.charge(call.priced_as, read_usage(usage)) if usage else 0.0

    def timing(self, call: SeenCall, reply: Reply, index: int) -> Timing:
        """Ask for them in order: each states only what differs from the call before it."""
        request = call.request
        system = request.system if request.swapped else call.own_system
        sent = {"model": request.model, "system": system, "tools": request.tools}
        changed = {name: part for name, part in sent.items() if part != self._sent.get(name)}
        self._sent = sent
        exchange = {
            name: self._relays.masked(AS_TEXT[name](part)) for name, part in changed.items()
        }
        account = reply.usage, reply.cost_usd, call.digest, reply.stop_reason
        exchange["reply"] = call.packed
        return Timing("model", index, call.ended_at, call.seconds, *account, exchange)

    def _account(self) -> None:
        for call in self.calls:
            if call.message:
                entry = {"message": call.message}
                reply = self._gateway.account(call.priced_as, entry, self.meter, call.digest)
                self.meter.replayed += call.was_replayed
                self.answered.append((call, reply))
                self.cost_usd = total_cost([self.cost_usd, reply.cost_usd])
                self.counted_usd += reply.cost_usd or self.charge(call)
            elif call.was_sent:  # the code hung up before the usage came
                self.meter.calls += 1
                self.cost_usd = self.meter.cost_usd = None

    async def _see(self, call: SeenCall, line: Line) -> None:
        self.calls.append(call)
        try:
            if self.stop:
                raise self.stop
            request = call.request
            call.own_model, call.own_system = request.name, request.system
            call.had_tools = request.has_tools
            if self._swaps:
                self._swaps.apply(call.request)
            call.digest = call.request.digest()
            if (stored := self._replay(call, line)) is None:
                await self._buy(call, line)
            line.tell(stored)
        except (BudgetReached, FatalError) as error:
            self.stop = self.stop or error
            line.tell(refusal(error))
        except asyncio.CancelledError:
            if not line.was_cut:
                call.fault = CallError("the agent gave up on a call that was still held back")
            raise
        except CallError as fault:
            call.fault = fault
            line.tell(None)
        except Exception as error:
            call.fault = CallError(f"its call could not be read: {describe_error(error)}")
            line.tell(refusal(call.fault))
        finally:
            call.ended_at, call.was_sent = time.time(), line.was_cut

    def _replay(self, call: SeenCall, line: Line) -> HttpReply | None:
        """Calls may run side by side, so a reply is found by its request and not by its turn."""
        if not self._has_read_journal and (journal := self._gateway.journal):
            self._has_read_journal = True
            self._lend(tuple(e["call"]) for e in journal.scan(self._journal_key).values())
        stored, request = self.meter.stored, call.request
        key = min((key for key in stored if key[1] == call.digest), default=None)
        if key is None or not isinstance(reply := stored[key][0], PackedReply):
            return None
        self.meter.stored = {other: kept for other, kept in stored.items() if other != key}
        content = packing.unpacked(reply.packed)
        call.message = self._relays.of(request).server.message_in(content, request)
        call.packed, call.seconds, call.was_replayed = reply.packed, stored[key][1], True
        call.priced_as = self._price_name(request.model, call.message.get("model"))
        line.hides_usage = request.asking_for_usage() is not None
        kind = "application/json" if content.lstrip().startswith(b"{") else "text/event-stream"
        if request.url.endswith("-stream"):
            kind = "application/vnd.amazon.eventstream"
        return HttpReply(200, {"content-type": kind}, content)

    async def _buy(self, call: SeenCall, line: Line) -> None:
        if self.is_dry:
            raise BudgetReached("this is only a look at the agent's prompt.")
        request, relay, gateway = call.request, self._relays.of(call.request), self._gateway
        model = self._price_name(relay.priced_as, None)
        if not gateway.prices.knows(model):
            gateway.budget.unpriced_models.add(model)
        turn = Meter("", calls=self.meter.calls + len(self.calls) - 1, is_grade=self.meter.is_grade)
        asked: Json = {"model": model}
        lower = fewer_uses(request.body)
        limits: Json = {}
        sent, shortage = RelayedCall(asked, turn, self._input_tokens(request)), None
        # Frameworks ask for far more room than a reply needs, which a small budget cannot give.
        while call.message is None:
            asked["max_tokens"], asked["tools"] = request.most_output, request.tools
            asked["max_tool_calls"] = request.body.get("max_tool_calls")
            try:
                answer = await relay.relay(request, line, sent, self._note_wire)
                message, content, call.seconds = answer
                call.message, call.priced_as = message, asked["model"]
            except BudgetReached as reached:
                shortage = shortage or reached
                if request.change(fields := next(lower, {})):
                    limits = fields
                elif not request.lower_limit():
                    raise
        if shortage and (message["stop_reason"] == "max_tokens" or met_the_limit(message, limits)):
            raise shortage
        # A stream may split a key, where no masking would find it.
        if not self._relays.redact.finds_a_key(message["content"]):
            call.packed = packing.packed(content)
        self.on_reply(call)
        is_wanted = self.meter.is_grade or self.meter.goes_on
        is_wanted = is_wanted or message["stop_reason"] in UNFINISHED
        if gateway.journal and self.meter.key and call.packed and is_wanted:
            entry = {"call": [call.digest, call.packed, call.seconds]}
            gateway.journal.put(f"{self._journal_key}{time.time_ns()}", entry)

    def _price_name(self, model: str, answering: object) -> str:
        knows = self._gateway.prices.knows
        if knows(model):
            return model
        if isinstance(answering, str) and knows(answering):
            return answering
        return f"local:{model}" if self._is_free else model

    def _input_tokens(self, request: SeenRequest) -> InputTokens:
        """A request may stand on turns that the server keeps, and that are billed again."""
        tokens = request.input_tokens()
        if not (request.body.get("previous_response_id") or request.body.get("conversation")):
            return tokens
        counts = [call.message.get("usage") or {} for call in self.calls if call.message]
        kept = max((sum(n for n in c.values() if isinstance(n, int)) for c in counts), default=0)
        return InputTokens(tokens.likely + kept, tokens.at_most + kept)

    @property
    def _journal_key(self) -> str:
        """A trial's entries go when it is stored. A grader's stay, since it will run again."""
        return f"seen/{self.meter.key}/" if self.meter.is_grade else f"{self.meter.key}/seen/"

    def _lend(self, replies: Iterable[tuple[str, str, float]]) -> None:
        self.meter.stored = {**self.meter.stored, **_by_request(replies)}

    def _read_ahead(self) -> None:
        for line in self._tasks.values():
            line.read_ahead()

    def _note_wire(self, change: int) -> None:
        self._count_time()
        self._on_the_wire += change

    def _count_time(self) -> None:
        now = time.monotonic()
        if self._tasks and not self._on_the_wire:
            self._waited_s += now - self._counted_at
        self._counted_at = now


def seen_replies(trial: Trial) -> dict[tuple[int, str], tuple[Reply, float]]:
    """For `Meter.stored`. The last reply of a trial that ended in an error may be the cause."""
    calls = [timing for timing in trial.timings if timing.kind == "model"]
    return _by_request(
        (call.request or "", call.exchange["reply"], call.seconds)
        for call in (calls[:-1] if trial.status == "error" else calls)
        if call.exchange and call.exchange["reply"]
    )


def _by_request(
    replies: Iterable[tuple[str, str, float]],
) -> dict[tuple[int, str], tuple[Reply, float]]:
    """The same request twice is two samples, so each has its number."""
    repeats: Counter[str] = Counter()
    found: dict[tuple[int, str], tuple[Reply, float]] = {}
    for asked, packed, seconds in replies:
        found[repeats[asked], asked] = (
            PackedReply([], "", "", Usage(), None, packed=packed),
            seconds,
        )
        repeats[asked] += 1
    return found

"""The user's agent behind a URL."""

import asyncio
import json
import time
from functools import partial
from typing import Any

import aiohttp

from workbench.agents.answers import ANSWER_KEYS, ANSWER_SHAPE
from workbench.agents.base import Attempt, Services
from workbench.agents.own import OwnAgent
from workbench.agents.prompting import fill, placeholders
from workbench.models.calls import Meter
from workbench.models.pacing import BUSY_STATUSES, HttpFault
from workbench.records.case import Case
from workbench.records.errors import CallError, FatalError, InputError, refuse, suggest
from workbench.records.hashing import as_text, jsonable
from workbench.records.limits import MAX_OUTPUT_CHARS
from workbench.records.secrets import Redactor, public_url
from workbench.records.variant import Variant

# These come from in front of the agent. A 500 is the agent's own crash: to retry it would hide
# the crash, and could repeat what its tools had done.
NEVER_REACHED = (429, 502, 503, 529)
# So many different inputs that are "not found", before any answer, mean that the URL is wrong.
MOST_LOST = 5
MAX_ANSWER_BYTES = 8 * MAX_OUTPUT_CHARS


class HttpAgent(OwnAgent):
    def __init__(self, variant: Variant) -> None:
        super().__init__(variant)
        self._url = str(variant.url)
        self._redact = Redactor(variant.secrets())
        self._session: aiohttp.ClientSession | None = None
        self._is_down = self._has_answered = False
        self._lost: set[str] = set()
        known, where = sorted({"output", *ANSWER_KEYS}), f"variant {variant.name!r}"
        refuse(
            f"{where}: reply_fields has {name!r}, which is not known. {suggest(name, known)}"
            for name in variant.reply_fields
            if name not in known
        )
        if variant.request_fields and not placeholders(as_text(variant.request_fields)):
            raise InputError(
                f"{where}: request_fields has no placeholder, so every case would get the same "
                "request. Write it as in {'question': '{input}'}."
            )

    def check(self, case: Case) -> None:
        if case.later_turns:
            raise InputError(
                f"{case.label}: an HTTP agent is sent one input, so it cannot be given "
                "later_turns. Call it from a task= function, or drop them."
            )
        template = as_text(self.variant.request_fields)
        for field, placeholder in (("files", "{files}"), ("user", "{input}")):
            if self.variant.request_fields and getattr(case, field) and placeholder not in template:
                raise InputError(
                    f"{case.label} has {field!r}, which the request would leave out. Give a field "
                    f"in request_fields the value {placeholder!r}."
                )
        _filled(self.variant.request_fields, case)

    def may_be_down(self, fault: HttpFault) -> bool:
        """Only an agent that says it is busy is waited for. A 502 may be its own crash."""
        return fault.status in BUSY_STATUSES or (fault.status == 503 and self._has_answered)

    async def ask(self, case: Case, attempt: Attempt, services: Services) -> Any:
        usual = {"input": "{input}"} | ({"files": "{files}"} if case.files else {})
        payload = _filled(self.variant.request_fields or usual, case)
        post = partial(self._post, payload, attempt.meter)
        try:
            # Once one trial has waited out an outage in vain, the others need not.
            body = await (post() if self._is_down else self.patiently(post, services))
        except HttpFault:
            self._is_down = True
            raise
        self._is_down = False
        try:
            answer = json.loads(body)
        except (ValueError, RecursionError):
            answer = None
        if paths := self.variant.reply_fields:
            found = {
                name: _at(path, answer) for name, path in ({"output": "output"} | paths).items()
            }
            if found["output"] is None and not (found.get("error") or found.get("tool_calls")):
                where = paths.get("output", "output")
                raise CallError(
                    f"the agent answered {self._excerpt(body)}, with nothing at {where!r}"
                )
            return found
        if isinstance(answer, str) or (isinstance(answer, dict) and "output" in answer):
            return answer
        raise CallError(f"the agent answered {self._excerpt(body)}; it must answer {ANSWER_SHAPE}")

    async def _post(self, payload: dict[str, Any], meter: Meter) -> bytes:
        where, started = public_url(self._url), time.perf_counter()
        try:
            async with (
                asyncio.timeout(meter.timeout_s),
                # A redirect would carry the user's headers to another host.
                self._open().post(self._url, json=payload, allow_redirects=False) as response,
            ):
                body = await _read(response)
        except TimeoutError:
            raise CallError(f"timed out after {meter.timeout_s:g} s") from None
        except aiohttp.ClientConnectorError as error:
            raise HttpFault(f"cannot reach {where}: {error.os_error.strerror}") from None
        except aiohttp.ClientError as error:  # its text can hold the whole URL
            raise CallError(f"the call to {where} broke: {type(error).__name__}") from None
        finally:
            meter.working_s = time.perf_counter() - started
        if 200 <= response.status < 300:
            self._has_answered = True
            return body
        problem = f"HTTP {response.status} from {where}: {self._excerpt(body)}"
        if response.status == 401:
            raise FatalError(f"{problem}. Check the key in variant {self.variant.name!r}.")
        if response.status in (404, 405) and not self._has_answered:
            self._lost.add(as_text(payload))
            if len(self._lost) >= MOST_LOST:
                raise FatalError(f"{problem}. Check the URL of variant {self.variant.name!r}.")
        if response.status in (400, 422) and not self.variant.request_fields:
            problem += '. It was sent {"input": ...}; for another shape, give request_fields='
        if response.status in NEVER_REACHED:
            raise HttpFault(problem, response.status, response.headers)
        raise CallError(problem)

    def _open(self) -> aiohttp.ClientSession:
        self._session = self._session or aiohttp.ClientSession(
            headers=self.variant.headers,
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),  # each trial starts afresh
            timeout=aiohttp.ClientTimeout(),
        )
        return self._session

    def _excerpt(self, body: bytes) -> str:
        return repr(self._redact(body[:10_000].decode(errors="replace"))[:200])

    async def close(self) -> None:
        if self._session:
            await self._session.close()


def _filled(template: Any, case: Case) -> Any:
    """Each text is a template. One that is only `{input}` becomes the input, of any type."""
    if isinstance(template, dict):
        return {name: _filled(value, case) for name, value in template.items()}
    if isinstance(template, (list, tuple)):
        return [_filled(value, case) for value in template]
    if template == "{input}":
        return jsonable(case.input)
    if template == "{files}" and "files" not in case.metadata:
        return [file.block for file in case.files]
    return fill(template, case) if isinstance(template, str) else template


def _at(path: str, value: Any) -> Any:
    """What a path such as `choices.0.message.content` leads to; None if it leads nowhere."""
    try:
        for step in path.split("."):
            value = value[int(step) if isinstance(value, list) else step]
    except (LookupError, TypeError, ValueError):
        return None
    return value


async def _read(response: aiohttp.ClientResponse) -> bytes:
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > MAX_ANSWER_BYTES:
            raise CallError(f"the agent's answer is over {MAX_ANSWER_BYTES:,} bytes")
    return bytes(body)

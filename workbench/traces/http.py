"""What Phoenix and Langfuse share: JSON over HTTP with retries and paging, over a time window."""

import json
import re
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import partial
from typing import Any, Self

import aiohttp
from yarl import URL

from workbench.models.calls import encode
from workbench.models.pacing import HttpFault, retry
from workbench.records.errors import FatalError, InputError
from workbench.records.hashing import jsonable
from workbench.records.secrets import Redactor, endpoint_secrets

CONNECT_S, SILENCE_S = 5, 60
Json = dict[str, Any]
Moment = datetime | date | timedelta | str | None
UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
AGO = re.compile(r"(\d{1,5}(?:\.\d+)?) ?(m|min(?:ute)?s?|h|hours?|d|days?|w|weeks?)")


class ServiceError(FatalError):
    """A tracing service did not do what was asked. `status` is None where no answer came."""

    def __init__(self, message: str, status: int | None = None, body: str = "") -> None:
        super().__init__(message)
        self.status, self.body = status, body


class Service:
    """Open it with `async with`. Subclasses say what to do about an outage or a refused key."""

    NAME: str
    IF_DOWN: str
    IF_REFUSED: str

    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        self._url = URL(url.rstrip("/"))
        if self._url.scheme not in ("http", "https") or not self._url.host:
            raise InputError(f"{self.NAME}'s address must start with http:// or https://.")
        self.address = str(self._url.with_user(None).with_query(None)).rstrip("/")
        """Safe to show."""
        self._headers = {**headers, "content-type": "application/json"}
        self._redact = Redactor(endpoint_secrets(url, headers))
        self.answers = 0
        """How many requests have been answered well."""

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(
            headers=self._headers,
            timeout=aiohttp.ClientTimeout(connect=CONNECT_S, sock_read=SILENCE_S),
            trust_env=self._url.scheme == "https",  # a proxy is of no use to a local server
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def get(self, path: str, **query: Any) -> Any:
        return await self._call("GET", path, query, None)

    async def post(self, path: str, body: Json, **query: Any) -> Any:
        return await self._call("POST", path, query, encode(jsonable(body)))

    async def pages(self, path: str, **query: Any) -> AsyncIterator[list[Json]]:
        """Only a missing cursor is the end: a page may be short, or empty."""
        seen: set[str] = set()
        cursor = None
        while True:
            page = await self.get(path, **query, cursor=cursor)
            yield page["data"]
            cursor = page.get("next_cursor") or (page.get("meta") or {}).get("cursor")
            if not cursor:
                return
            if cursor in seen:
                raise ServiceError(f"{self.NAME} sent the same page twice. Is a proxy caching it?")
            seen.add(cursor)

    async def everything(self, path: str, **query: Any) -> list[Json]:
        return [item async for page in self.pages(path, **query) for item in page]

    async def _call(self, method: str, path: str, query: Json, body: bytes | None) -> Any:
        given = {name: value for name, value in query.items() if value is not None}
        url = (self._url / path).update_query(given)
        try:
            return await retry(partial(self._attempt, method, url, body))
        except HttpFault as fault:
            raise ServiceError(f"{fault} Try again later.", fault.status) from None

    async def _attempt(self, method: str, url: URL, body: bytes | None) -> Any:
        who = f"{self.NAME} at {self.address}"
        try:
            # A redirect would carry the key to another host.
            async with self._session.request(
                method, url, data=body, allow_redirects=False
            ) as reply:
                text = (await reply.read()).decode(errors="replace")
        except (aiohttp.ClientConnectorError, TimeoutError):
            raise ServiceError(f"{who} does not answer. {self.IF_DOWN}") from None
        except aiohttp.ClientError as error:  # its text can hold the whole URL
            raise HttpFault(f"The call to {who} broke: {type(error).__name__}.") from None
        if 200 <= reply.status < 300:
            try:
                answer = json.loads(text)
            except ValueError:
                raise ServiceError(f"{who} did not answer in JSON. Check the address.") from None
            self.answers += 1
            return answer
        if reply.status in (401, 403):
            raise ServiceError(f"{who} refused the key. {self.IF_REFUSED}", reply.status)
        problem = f"{who} answered HTTP {reply.status}: {self._redact(text[:10_000])[:200]!r}."
        if reply.status == 429 or reply.status >= 500:
            raise HttpFault(problem, reply.status, reply.headers)
        raise ServiceError(problem, reply.status, text)


@dataclass(frozen=True, slots=True)
class Window:
    since: str | None
    until: str | None
    limit: int | None

    @classmethod
    def of(cls, since: Moment, until: Moment, limit: int | None) -> Self:
        if limit is not None and (type(limit) is not int or limit < 1):
            raise InputError(f"limit is {limit!r:.40}. Give a whole number, or None for all.")
        start, end = _instant("since", since), _instant("until", until)
        if start and end and start >= end:
            raise InputError(f"since ({start}) is not before until ({end}). Swap them.")
        return cls(start, end, limit)

    def is_filled_by(self, count: int) -> bool:
        return self.limit is not None and count >= self.limit


def iso(unix_time: float) -> str:
    return datetime.fromtimestamp(unix_time, UTC).isoformat(timespec="microseconds")


def _instant(name: str, given: Moment) -> str | None:
    """A time with no zone is local, as `datetime.now()` gives it."""
    if given is None:
        return None
    if isinstance(given, str) and (ago := AGO.fullmatch(given.strip().lower())):
        given = timedelta(**{UNITS[ago[2][0]]: float(ago[1])})
    if isinstance(given, timedelta):
        given = datetime.now(UTC) - given
    try:
        return iso(datetime.fromisoformat(str(given).strip()).timestamp())
    except ValueError:
        raise InputError(
            f"{name} is {given!r:.40}. Give a time ago, such as '24h' or '7d', or a time, such as "
            "'2027-01-31T09:30'."
        ) from None

"""Traces from Langfuse's v2 observations API."""

import base64
import json
import os
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from workbench.records.errors import InputError
from workbench.traces.http import Service, ServiceError, Window
from workbench.traces.readers.langfuse import plain_keys, read_observation
from workbench.traces.readers.trees import assemble
from workbench.traces.records import Span, Trace

OBSERVATIONS = "api/public/v2/observations"
FIELDS = "core,basic,io,model,usage,metadata,metrics,trace_context"
PAGE = 1_000
# More would make an address that proxies refuse.
IDS_AT_ONCE = 100


class LangfuseApi(Service):
    NAME = "Langfuse"
    IF_DOWN = "Check LANGFUSE_BASE_URL."
    IF_REFUSED = "Check LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY, and that they are this host's."

    def __init__(self, url: str | None) -> None:
        url = url or os.environ.get("LANGFUSE_BASE_URL") or os.environ.get("LANGFUSE_HOST")
        keys = [os.environ.get(f"LANGFUSE_{kind}_KEY", "").strip() for kind in ("PUBLIC", "SECRET")]
        if not url or not all(keys):
            raise InputError(
                "Set LANGFUSE_BASE_URL, LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY. They are on "
                "the settings page of your Langfuse project."
            )
        login = base64.b64encode(":".join(keys).encode()).decode()
        super().__init__(url.strip(), {"authorization": f"Basic {login}"})

    async def traces(
        self, window: Window, name: str | None, environment: str | None
    ) -> list[Trace]:
        """The newest first."""
        try:
            named = name and _filter("traceName", "string", "=", name)
            roots = await self._roots(window, filter=named, environment=environment)
            if name and not roots:  # a trace that was given no name goes by its root's
                roots = await self._roots(window, name=name, environment=environment)
        except ServiceError as error:
            if error.status != 404:
                raise
            raise ServiceError(
                f"{self.address} has no v2 observations API, which came with Langfuse 4. Export "
                "the traces to a file, and read that with load_traces."
            ) from None
        spans = [*roots, *await self._children(roots)]
        return [replace(trace, url=self._link(trace)) for trace in assemble(spans)]

    async def _roots(self, window: Window, **filters: Any) -> list[Span]:
        roots: dict[str, Span] = {}
        times = {"fromStartTime": window.since, "toStartTime": window.until}
        size = min(PAGE, window.limit or PAGE)
        async for page in self.pages(
            OBSERVATIONS, fields=FIELDS, limit=size, isRootObservation="true", **times, **filters
        ):
            roots |= {span.trace_id: span for span in map(_span, page)}
            if window.is_filled_by(len(roots)):
                break
        return list(roots.values())[: window.limit]

    async def _children(self, roots: list[Span]) -> list[Span]:
        """Of many traces at once: the free plan allows only 30 requests a minute."""
        spans: list[Span] = []
        for start in range(0, len(roots), IDS_AT_ONCE):
            some = roots[start : start + IDS_AT_ONCE]
            ids = _filter("traceId", "stringOptions", "any of", [root.trace_id for root in some])
            found = await self.everything(OBSERVATIONS, fields=FIELDS, limit=PAGE, filter=ids)
            spans += map(_span, found)
        return spans

    def _link(self, trace: Trace) -> str:
        project = trace.spans[0].fields.get("project_id")
        page = f"project/{quote(project)}/traces" if project else "trace"
        return f"{self.address}/{page}/{quote(trace.id, safe='')}"


def _filter(column: str, kind: str, operator: str, value: object) -> str:
    condition = {"type": kind, "column": column, "operator": operator, "value": value}
    return json.dumps([condition], separators=(",", ":"))


def _span(record: dict[str, Any]) -> Span:
    return read_observation(plain_keys(record))

"""Traces and annotations to and from a Phoenix server.

Phoenix's own client finds the server and its key. The calls are made here, because that client
stops at an empty page, and blocks.
"""

import asyncio
import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar
from urllib.parse import quote

from workbench.records.errors import InputError, import_extra, suggest
from workbench.traces.http import Json, Service, ServiceError, Window
from workbench.traces.phoenix.trial_spans import OURS
from workbench.traces.readers.otel_spans import read_annotation, read_span
from workbench.traces.readers.trees import assemble
from workbench.traces.records import Annotation, Trace

T = TypeVar("T")
TRIALS_PROJECT = "workbench"
PAGE, IDS_IN_A_QUERY, SPANS_IN_A_POST = 1_000, 100, 200
MOST_INGEST_S = 120


class PhoenixApi(Service):
    NAME = "Phoenix"
    IF_DOWN = "Start one with `workbench phoenix`, or set PHOENIX_COLLECTOR_ENDPOINT."
    IF_REFUSED = "Check PHOENIX_API_KEY."

    def __init__(self, url: str | None = None) -> None:
        settings = import_extra("phoenix.client.utils.config", "phoenix")
        try:
            url = url or str(settings.get_base_url())
        except ValueError as error:
            raise InputError(str(error)) from None
        super().__init__(url, settings.get_env_client_headers())
        self.usual_project: str = settings.get_env_project_name()

    def trace_url(self, trace_id: str) -> str:
        return f"{self.address}/redirects/traces/{quote(trace_id, safe='')}"

    async def add_spans(self, project: str, spans: Sequence[Json]) -> None:
        """Send those that Phoenix lacks. It refuses a whole request for one that it has."""
        for batch in batches(spans, SPANS_IN_A_POST):
            while batch:
                try:
                    await self.post(f"v1/projects/{project}/spans", {"data": batch})
                    break
                except ServiceError as error:
                    if not (present := _duplicates(error)):
                        raise
                    batch = [span for span in batch if span["context"]["span_id"] not in present]

    async def annotate(self, verdicts: Mapping[str, Sequence[Json]], *, just_sent: bool) -> None:
        """By span id. Our own identifier keeps them from replacing anybody else's."""
        annotations = [
            {**verdict, "span_id": span_id, "identifier": OURS["source"]}
            for span_id, own in verdicts.items()
            for verdict in own
        ]
        for batch in batches(annotations, SPANS_IN_A_POST):
            deadline = time.monotonic() + MOST_INGEST_S * just_sent
            while True:
                try:
                    await self.post("v1/span_annotations", {"data": batch}, sync="true")
                    break
                except ServiceError as error:
                    # Phoenix takes spans into a queue, and stores them a moment later.
                    if error.status != 404 or time.monotonic() > deadline:
                        raise
                await asyncio.sleep(0.2)

    async def traces(
        self, project: str, window: Window, wanted: Callable[[Trace], bool]
    ) -> list[Trace]:
        """The newest first, with their annotations."""
        await self.require(project)
        found: list[Trace] = []
        times = {"start_time": window.since, "end_time": window.until}
        async for page in self.pages(
            f"v1/projects/{project}/traces", **times, limit=IDS_IN_A_QUERY
        ):
            found += filter(wanted, await self.traces_by_id(project, [t["trace_id"] for t in page]))
            if window.is_filled_by(len(found)):
                break
        return found[: window.limit]

    async def traces_by_id(self, project: str, ids: Sequence[str]) -> list[Trace]:
        records = await self._by_ids(f"v1/projects/{project}/spans", "trace_id", ids)
        spans = list(map(read_span, records))
        on_spans = await self.annotations(project, "span", [span.id for span in spans])
        on_traces = await self.annotations(project, "trace", ids)
        traces = assemble(replace(span, annotations=tuple(on_spans[span.id])) for span in spans)
        by_id = {trace.id: trace for trace in traces}
        return [
            replace(
                trace,
                url=self.trace_url(trace.id),
                project=project,
                annotations=(*trace.annotations, *on_traces[trace.id]),
            )
            for trace in filter(None, map(by_id.get, ids))
        ]

    async def annotations(
        self, project: str, of: str, ids: Sequence[str], *, ours: bool = True
    ) -> Mapping[str, list[Annotation]]:
        """By the id of the span or trace, the latest last."""
        records = await self._by_ids(f"v1/projects/{project}/{of}_annotations", f"{of}_ids", ids)
        found = defaultdict(list)
        for record in sorted(records, key=lambda record: record["updated_at"]):
            if ours or record.get("identifier") != OURS["source"]:
                found[record[f"{of}_id"]].append(read_annotation(record))
        return found

    async def require(self, project: str) -> None:
        names = [found["name"] for found in await self.everything("v1/projects")]
        if check_project(project) not in names:
            raise InputError(f"Phoenix has no project {project!r}. {suggest(project, names)}")

    async def _by_ids(self, path: str, parameter: str, ids: Sequence[str]) -> list[Json]:
        return [
            record
            for batch in batches(ids, IDS_IN_A_QUERY)
            for record in await self.everything(path, limit=PAGE, **{parameter: batch})
        ]


def check_project(name: str) -> str:
    if not isinstance(name, str) or not name.strip(". ") or any(mark in name for mark in "/?#"):
        raise InputError(f"{name!r:.80} cannot name a Phoenix project. Give text without / ? or #.")
    return name


def batches(items: Sequence[T], size: int) -> Iterator[list[T]]:
    return (list(items[start : start + size]) for start in range(0, len(items), size))


def _duplicates(error: ServiceError) -> set[str]:
    try:
        detail: Any = json.loads(error.body)
        return {span["span_id"] for span in detail["duplicate_spans"]}
    except (ValueError, KeyError, TypeError):
        return set()

"""Waiting for a consultation in the foreground, under a progress bar."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from workbench.engine.bridge import Job
from workbench.engine.consult import Consultation, ConsultOptions, consult
from workbench.views.progress import ProgressBar

T = TypeVar("T")


def wait_for(
    name: str,
    work: Callable[[Consultation], Awaitable[T]],
    options: ConsultOptions,
    models: Iterable[str],
) -> T:
    opened: list[Consultation] = []

    async def conduct() -> T:
        async with consult(name, **options) as consultation:
            opened.append(consultation)
            return await work(consultation)

    if not options.get("progress", True):
        return Job(conduct()).result()
    with ProgressBar() as bar:
        bar.say(f"Asking {', '.join(dict.fromkeys(models))}.")
        return Job(conduct()).result(lambda: bar.update(opened[0].progress) if opened else None)

"""Phoenix and Langfuse, as users meet them."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Mapping
from typing import Any, TypeVar

from markupsafe import Markup

from workbench.engine.session import Job
from workbench.formats.cases.dataset import Dataset
from workbench.judging.labels import ReviewItem, items_of, labels_of, save_label
from workbench.records.errors import InputError
from workbench.records.gate import OVERALL
from workbench.records.labels import WORDS, Label
from workbench.studies.results import Result
from workbench.traces.http import Moment, Service, Window
from workbench.traces.langfuse import LangfuseApi
from workbench.traces.phoenix.client import TRIALS_PROJECT, PhoenixApi, check_project
from workbench.traces.phoenix.publishing import Publisher, read_cases
from workbench.traces.phoenix.trial_spans import place_of, trace_ids
from workbench.traces.records import Annotation, Trace
from workbench.traces.traces import Traces

T = TypeVar("T")
S = TypeVar("S", bound=Service)


class Link(str):
    """An address that a notebook shows as a link."""

    __slots__ = ()

    def _repr_html_(self) -> str:
        return str(Markup('<a href="{0}" target="_blank" rel="noopener">{0}</a>').format(str(self)))


class Phoenix:
    """A Phoenix server, to pull traces, cases and labels from and to send results to.

    Args:
        url: The server's address. By default PHOENIX_COLLECTOR_ENDPOINT, or else the one that
            `workbench phoenix` starts.
    """

    def __init__(self, url: str | None = None) -> None:
        self._url = url
        self.url = PhoenixApi(url).address

    def traces(
        self,
        project: str | None = None,
        *,
        since: Moment = None,
        until: Moment = None,
        annotation: Mapping[str, Any] | None = None,
        limit: int | None = None,
    ) -> Traces:
        """Pull a project's traces with their annotations, the newest first.

        Args:
            project: The Phoenix project. By default, the one that PHOENIX_PROJECT names.
            since: The earliest time: a datetime, ISO text, or a time ago such as "24h". By default
                there is no limit.
            until: The latest time, written like `since`. By default, now.
            annotation: Keep only traces with this label or score, as in `{"helpful": "no"}` or
                `{"rating": lambda score: score < 3}`.
            limit: The most traces to pull. By default, all.
        """
        window = Window.of(since, until, limit)
        if not isinstance(annotation, Mapping | None):
            raise InputError(
                f"annotation is {annotation!r:.40}. Give a name and a label: {{a: b}}."
            )
        found = self._ask(
            lambda api: api.traces(project or api.usual_project, window, _having(annotation or {}))
        )
        return Traces(found)

    def cases(self, dataset: str, *, split: str | None = None) -> Dataset:
        """Pull the latest version of a dataset as cases.

        Args:
            dataset: The dataset's name in Phoenix.
            split: One of its splits. By default, the whole dataset.
        """
        return Dataset(self._ask(lambda api: read_cases(api, dataset, split)))

    def annotate(self, result: Result) -> None:
        """Write a result's grades and human labels on its traces in Phoenix.

        Args:
            result: A run or comparison. Any of its traces that Phoenix lacks are sent first.
        """
        api = PhoenixApi(self._url)
        publisher = _publisher(api, result)
        _ask(api, lambda _: publisher.send_traces(_project(result)))

    def publish(self, result: Result, dataset: str | None = None) -> Link:
        """Publish a result's cases, traces and grades, as `result.to_phoenix()` does.

        Args:
            result: A run or comparison. Each variant becomes one experiment.
            dataset: The Phoenix dataset to publish to. By default it is named after the run.
        """
        if not result.trials:
            raise InputError("This result has no trials, so there is nothing to publish.")
        self.annotate(result)
        api = PhoenixApi(self._url)
        publisher = _publisher(api, result)
        return Link(_ask(api, lambda _: publisher.send_experiments(dataset or result.name)))

    def pull_labels(self, result: Result, name: str, *, check: str | None = None) -> int:
        """Save people's annotations in Phoenix as labels, and return how many trials had one.

        An annotation passes if it says pass, correct or good, or else scores 0.5 or more.

        Args:
            result: The run or comparison whose traces were annotated.
            name: The annotation's name in Phoenix.
            check: The check that the labels are about. By default, the trial as a whole.
        """
        items = items_of(result.record)
        notes = self._ask(lambda api: _annotations(api, items, _project(result)))
        scores = {
            n.score
            for own in notes.values()
            for n in own
            if (n.name, n.by) == (name, "human") and n.passed is None
        }
        if odd := [score for score in scores if score is not None and not -1 <= score <= 1]:
            raise InputError(
                f"{name!r} has scores such as {max(odd):g}, so it does not say pass or fail. "
                "Annotate with the labels pass and fail, or with scores from 0 to 1."
            )
        labelled = 0
        for item in items:
            own = [n for n in notes[item.key] if n.name == name and n.by == "human"]
            if own:
                verdicts = {note.passed for note in own}
                word = WORDS[verdicts.pop()] if len(verdicts) == 1 else "unsure"
                save_label(result, item, word, note=own[-1].explanation, check=check)
                labelled += 1
        return labelled

    def _ask(self, work: Callable[[PhoenixApi], Awaitable[T]]) -> T:
        return _ask(PhoenixApi(self._url), work)

    def __repr__(self) -> str:
        return f"Phoenix({self.url!r})"


class Langfuse:
    """A Langfuse project, to pull traces from.

    Its keys are read from LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY.

    Args:
        url: The server's address. By default, LANGFUSE_BASE_URL.
    """

    def __init__(self, url: str | None = None) -> None:
        self._url = url
        self.url = LangfuseApi(url).address

    def traces(
        self,
        *,
        since: Moment = "7d",
        until: Moment = None,
        name: str | None = None,
        environment: str | None = None,
        limit: int | None = None,
    ) -> Traces:
        """Pull traces with their steps, the newest first.

        Args:
            since: The earliest time: a datetime, ISO text, or a time ago such as "24h".
            until: The latest time, written like `since`. By default, now.
            name: Keep only traces with this name or, if none has it, whose root observation has it.
            environment: Keep only traces from this Langfuse environment, such as "production".
            limit: The most traces to pull. By default, all.
        """
        window = Window.of(since, until, limit)
        return Traces(
            _ask(LangfuseApi(self._url), lambda api: api.traces(window, name, environment))
        )

    def __repr__(self) -> str:
        return f"Langfuse({self.url!r})"


def _ask(service: S, work: Callable[[S], Awaitable[T]]) -> T:
    async def opened() -> T:
        async with service:
            return await work(service)

    return Job(opened()).result()


def _having(wanted: Mapping[str, Any]) -> Callable[[Trace], bool]:
    def fits(note: Annotation, value: Any) -> bool:
        if callable(value):
            return note.score is not None and bool(value(note.score))
        if isinstance(value, str):
            return (note.label or "").casefold() == value.casefold()
        return bool(note.score == value)

    return lambda trace: all(
        any(note.name == name and fits(note, value) for note in trace.annotations)
        for name, value in wanted.items()
    )


def _project(result: Result) -> str:
    """Where the result's traces are, or are to go."""
    named = (place_of(trial).get("project") for trial in result.trials)
    return check_project(next(filter(None, named), TRIALS_PROJECT))


def _publisher(api: PhoenixApi, result: Result) -> Publisher:
    checks = {grade.check for trial in result.trials for grade in trial.grades}
    labels: dict[Hashable, dict[str, Label]] = defaultdict(dict)
    for check in (OVERALL, *sorted(checks)):
        for key, label in labels_of(result, check=check).items():
            labels[key][check] = label
    return Publisher(api, result.record, lambda trial: labels[ReviewItem(trial, None).key])


async def _annotations(
    api: PhoenixApi, items: list[ReviewItem], project: str
) -> dict[Hashable, list[Annotation]]:
    """What others wrote on each trial's trace, or on its root span."""
    await api.require(project)
    ids = {item.key: trace_ids(item.trial) for item in items}
    on_traces = await api.annotations(project, "trace", [t for t, _ in ids.values()], ours=False)
    on_spans = await api.annotations(project, "span", [s for _, s in ids.values()], ours=False)
    return {key: [*on_traces[trace], *on_spans[span]] for key, (trace, span) in ids.items()}

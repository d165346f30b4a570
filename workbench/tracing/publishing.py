"""A finished run as a Phoenix dataset and one experiment for each variant."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from urllib.parse import urlencode

from workbench.records.case import Case
from workbench.records.hashing import digest
from workbench.records.labels import Label
from workbench.records.run import RunRecord, VariantInfo
from workbench.records.trial import Trial
from workbench.tracing.datasets import examples_of, find_dataset, upsert_cases
from workbench.tracing.phoenix import PhoenixApi, batches
from workbench.tracing.service import Json
from workbench.tracing.trial_spans import period, place_of, spans_of, trace_ids
from workbench.tracing.verdicts import OURS, verdicts_of
from workbench.tracing.window import iso

Labels = Callable[[Trial], Mapping[str, Label]]
"""A trial's human labels, by their check."""
TRIALS_IN_A_BATCH = 500
KEY = "workbench_key"


class Publisher:
    """Each step looks first at what is there, so that publishing again adds only what is new."""

    def __init__(self, api: PhoenixApi, record: RunRecord, labels: Labels) -> None:
        self._api, self._record, self._labels = api, record, labels

    async def send_traces(self, project: str) -> None:
        for trials in batches(self._record.trials, TRIALS_IN_A_BATCH):
            # A trace that was graded as it stood has its own steps already.
            ours = [trial for trial in trials if not place_of(trial).get("pulled")]
            spans = [span for trial in ours for span in spans_of(trial, self._record)]
            await self._api.add_spans(project, spans)
            verdicts = {trace_ids(trial)[1]: self._verdicts(trial) for trial in trials}
            await self._api.annotate(verdicts, just_sent=bool(spans))

    async def send_experiments(self, dataset: str) -> str:
        """Returns the address of the page that compares them, the baseline first."""
        record, api = self._record, self._api
        dataset_id = await find_dataset(api, dataset)
        listed = await api.everything(f"v1/datasets/{dataset_id}/experiments") if dataset_id else []
        known = {(experiment["metadata"] or {}).get(KEY): experiment for experiment in listed}
        identity, ids = self._identity(), []
        for info in sorted(record.variants, key=lambda info: info.name != record.baseline):
            if not (by_case := self._measured(info)):
                continue
            repetitions = max(map(len, by_case.values()))
            key = digest([identity, info.name, info.fingerprint, repetitions])
            if key not in known:
                dataset_id = await upsert_cases(api, dataset, self._cases())
                known[key] = await self._create(dataset_id, info, repetitions, key)
            await self._fill(known[key], by_case)
            ids.append(("experimentId", known[key]["id"]))
        return f"{api.address}/datasets/{dataset_id}/compare?{urlencode(ids)}"

    def _identity(self) -> str:
        """The same for a run and for its reloaded copy, whose trials are in another order."""
        record = self._record
        origin = record.started_at or sorted(map(trace_ids, record.trials))
        return digest([record.name, origin, sorted((c.id, c.content_hash) for c in self._cases())])

    def _measured(self, info: VariantInfo) -> dict[str, list[Trial]]:
        """Retests stay out of an experiment, as they stay out of the rates."""
        by_case = defaultdict(list)
        for trial in sorted(self._record.trials, key=lambda trial: trial.number):
            if trial.variant == info.name and trial.purpose == "measure":
                by_case[trial.case_id].append(trial)
        return by_case

    def _cases(self) -> list[Case]:
        """Results recorded elsewhere may have no more of a case than its id."""
        known = self._record.cases
        ids = dict.fromkeys(t.case_id for t in self._record.trials if t.purpose == "measure")
        return [known.get(case_id) or Case(id=case_id, input=case_id) for case_id in ids]

    async def _create(self, dataset_id: str, info: VariantInfo, repetitions: int, key: str) -> Json:
        run = self._record.run_id or self._record.name
        about = {"run": run, "variant": info.name, "model": info.settings.get("model"), KEY: key}
        body = {"name": f"{info.name} ({run})", "repetitions": repetitions, "metadata": about}
        return dict((await self._api.post(f"v1/datasets/{dataset_id}/experiments", body))["data"])

    async def _fill(self, experiment: Json, by_case: Mapping[str, Sequence[Trial]]) -> None:
        api, path = self._api, f"v1/experiments/{experiment['id']}"
        version = experiment["dataset_version_id"]
        examples = await examples_of(api, experiment["dataset_id"], version_id=version)
        listed = await api.everything(f"{path}/runs", limit=1000)
        runs = {(run["dataset_example_id"], run["repetition_number"]): run for run in listed}
        rows = await api.get(f"{path}/json") if runs else []
        graded = {(row["example_id"], row["repetition_number"]): row["annotations"] for row in rows}
        for case_id, trials in by_case.items():
            for repetition, trial in enumerate(trials, 1):
                slot = examples[case_id]["node_id"], repetition
                run, earlier = runs.get(slot), graded.get(slot, [])
                if run is None or (run["error"] and run["trace_id"] != trace_ids(trial)[0]):
                    run = (await api.post(f"{path}/runs", _run(trial, *slot)))["data"]
                    earlier = [note for note in earlier if note["annotator_kind"] == "HUMAN"]
                await self._evaluate(run["id"], trial, {note["name"]: note for note in earlier})

    async def _evaluate(self, run_id: str, trial: Trial, earlier: Mapping[str, Json]) -> None:
        ended = iso(period(trial)[1])
        for verdict in self._verdicts(trial):
            there = earlier.get(verdict["name"])
            is_news = there is None or (
                there["metadata"] == OURS and not verdict["result"].items() <= there.items()
            )
            if is_news:
                times = {"start_time": ended, "end_time": ended}
                body = {**verdict, **times, "experiment_run_id": run_id}
                await self._api.post("v1/experiment_evaluations", body)

    def _verdicts(self, trial: Trial) -> list[Json]:
        return verdicts_of(trial, self._labels(trial))


def _run(trial: Trial, example_id: str, repetition: int) -> Json:
    start, end = period(trial)
    return {
        "dataset_example_id": example_id,
        "repetition_number": repetition,
        "output": trial.output,
        "error": (trial.error or "error") if trial.status == "error" else None,
        "trace_id": trace_ids(trial)[0],
        "start_time": iso(start if trial.latency_s is None else end - trial.latency_s),
        "end_time": iso(end),
    }

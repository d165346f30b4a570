"""Cases as a Phoenix dataset and back, and a finished run as one experiment for each variant."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from urllib.parse import urlencode

from workbench.formats.cases.columns import plan_columns
from workbench.formats.cases.fields import case_fields
from workbench.records.case import Case
from workbench.records.errors import InputError, suggest
from workbench.records.hashing import digest
from workbench.records.labels import Label
from workbench.records.run import RunRecord, VariantInfo
from workbench.records.trial import Trial
from workbench.traces.http import Json, iso
from workbench.traces.phoenix.client import PhoenixApi, batches
from workbench.traces.phoenix.trial_spans import (
    OURS,
    period,
    place_of,
    spans_of,
    trace_ids,
    verdicts_of,
)

OWN_FIELDS = "workbench"
"""The key in an example's metadata that holds what Phoenix has no place for, such as checks."""
Labels = Callable[[Trial], Mapping[str, Label]]
"""A trial's human labels, by their check."""
TRIALS_IN_A_BATCH = 500
KEY = "workbench_key"


async def find_dataset(api: PhoenixApi, name: str) -> str | None:
    found = (await api.get("v1/datasets", name=name))["data"]
    return str(found[0]["id"]) if found else None


async def read_cases(api: PhoenixApi, name: str, split: str | None) -> list[Case]:
    if not (dataset_id := await find_dataset(api, name)):
        names = [dataset["name"] for dataset in await api.everything("v1/datasets")]
        raise InputError(f"Phoenix has no dataset {name!r}. {suggest(name, names)}")
    examples = await examples_of(api, dataset_id, split=split)
    return [_case(example, f"the dataset {name!r}") for example in examples.values()]


async def examples_of(api: PhoenixApi, dataset_id: str, **query: str | None) -> dict[str, Json]:
    listed = await api.get(f"v1/datasets/{dataset_id}/examples", **query)
    return {example["id"]: example for example in listed["data"]["examples"]}


async def upsert_cases(api: PhoenixApi, name: str, cases: Sequence[Case]) -> str:
    """Add the cases that are new or have changed, and leave every other example as it is."""
    dataset_id = await find_dataset(api, name)
    present = await examples_of(api, dataset_id) if dataset_id else {}
    new = [case for case in cases if case.id not in present]
    edited = [
        case for case in cases if case.id in present and not _is_unchanged(present[case.id], case)
    ]
    # An upload with splits replaces the splits of its examples, so edited ones go without.
    for group, splits in ((new, [case.split for case in new]), (edited, [])):
        if group:
            examples = [_example(case, present.get(case.id, {})) for case in group]
            upload = {
                "action": "append",
                "name": name,
                "example_ids": [case.id for case in group],
                "inputs": [example["input"] for example in examples],
                "outputs": [example["output"] for example in examples],
                "metadata": [example["metadata"] for example in examples],
                **({"splits": splits} if any(splits) else {}),
            }
            answer = await api.post("v1/datasets/upload", upload, sync="true")
            dataset_id = answer["data"]["dataset_id"]
    return str(dataset_id)


def _example(case: Case, earlier: Json) -> Json:
    fields = case.to_dict()
    for held_elsewhere in ("id", "input", "expected", "selected_by"):
        fields.pop(held_elsewhere, None)
    if isinstance(case.input, dict):
        fields["input_is_a_mapping"] = True
    if not case.has_expected and earlier.get("output"):
        fields["output_is_unused"] = True
    return {
        "input": case.input if isinstance(case.input, dict) else {"input": case.input},
        "output": {"expected": case.expected} if case.has_expected else earlier.get("output", {}),
        "metadata": {**earlier.get("metadata", {}), OWN_FIELDS: fields},
    }


def _case(example: Json, where: str) -> Case:
    """An example that somebody else made is read as it is from Phoenix's exported files."""
    own, given, output = example["metadata"].get(OWN_FIELDS), example["input"], example["output"]
    if not isinstance(own, dict):
        record = {key: example[key] for key in ("id", "input", "output", "metadata")}
        plan = plan_columns(tuple(record))
        return Case.read(case_fields(record, plan, cells=False), where)
    fields = {**own, "id": example["id"]}
    is_mapping = fields.pop("input_is_a_mapping", False) or [*given] != ["input"]
    fields["input"] = given if is_mapping else given["input"]
    if not fields.pop("output_is_unused", False) and output:
        fields["expected"] = output["expected"] if [*output] == ["expected"] else output
    return Case.read(fields, where)


def _is_unchanged(example: Json, case: Case) -> bool:
    try:
        there = _case(example, "")
    except InputError:
        return False
    return digest([there.content_hash, there.tags]) == digest([case.content_hash, case.tags])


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

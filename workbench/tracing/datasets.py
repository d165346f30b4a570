"""Cases as the examples of a Phoenix dataset, and back."""

from __future__ import annotations

from collections.abc import Sequence

from workbench.formats.cases.columns import plan_columns
from workbench.formats.cases.fields import case_fields
from workbench.records.case import Case
from workbench.records.errors import InputError, suggest
from workbench.records.hashing import digest
from workbench.tracing.phoenix import PhoenixApi
from workbench.tracing.service import Json

OWN_FIELDS = "workbench"
"""The key in an example's metadata that holds what Phoenix has no place for, such as checks."""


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
    edited = [case for case in cases if case.id in present and not _says(present[case.id], case)]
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
        plan = plan_columns(tuple(record), has_input=True)
        return Case.read(case_fields(record, plan, grid=False), where)
    fields = {**own, "id": example["id"]}
    is_mapping = fields.pop("input_is_a_mapping", False) or [*given] != ["input"]
    fields["input"] = given if is_mapping else given["input"]
    if not fields.pop("output_is_unused", False) and output:
        fields["expected"] = output["expected"] if [*output] == ["expected"] else output
    return Case.read(fields, where)


def _says(example: Json, case: Case) -> bool:
    try:
        there = _case(example, "")
    except InputError:
        return False
    return digest([there.content_hash, there.tags]) == digest([case.content_hash, case.tags])

"""One record of a file as the fields of a case."""

from collections.abc import Mapping
from string import ascii_uppercase
from typing import Any

from workbench.formats.cases.columns import (
    JSON_MARK,
    LIST_FIELDS,
    PHRASE_FIELDS,
    Place,
)
from workbench.formats.cells import (
    NO_TOOL,
    is_blank,
    is_missing,
    is_placeholder,
    parse_list,
    parse_number,
    plain_name,
)
from workbench.formats.json_text import json_or_text, parse_json
from workbench.formats.messages import read_conversation, read_tool_call
from workbench.formats.yaml_text import TypedNumber, parse_yaml
from workbench.records.case import FIELDS
from workbench.records.errors import InputError
from workbench.records.limits import MAX_OUTPUT_CHARS
from workbench.records.near_miss import near_miss

MAY_SAY_NOTHING = (*LIST_FIELDS, "checks", "rubric")


def case_fields(record: Mapping[str, Any], plan: Mapping[str, Place], grid: bool) -> dict[str, Any]:
    """The arguments for `Case`. In a `grid` every value is text, and an empty cell says nothing."""
    fields: dict[str, Any] = {}
    nested: dict[str, dict[str, Any]] = {}
    sources: dict[str, str] = {}
    for column, value in record.items():
        field, key = plan[column]
        if grid and _says_nothing(column, value, plan[column]):
            if not field and not column.endswith(JSON_MARK):
                fields.setdefault(key or column, value)  # a template may still name it
            continue
        value = _value(column, value, plan[column], grid)
        if field == "selected_by" and not isinstance(value, (dict, type(None))):
            field, key = "metadata", column  # the name of whoever chose the case
        if not field:
            fields[key or column] = value
        elif key:
            nested.setdefault(field, {})[key] = value
            sources[field] = "output" if column.startswith("output") else field
        else:
            fields[field], sources[field] = value, column.removesuffix(JSON_MARK)
    for field, parts in nested.items():
        whole = fields.get(field) or {}
        if not isinstance(whole, dict):
            raise InputError(f"{field!r} is given both whole and in parts. Keep one of them.")
        fields[field] = whole | parts
    _read_as_other_tools_mean_it(fields, sources)
    return fields


def _says_nothing(column: str, cell: str, target: Place) -> bool:
    """Whether a cell is empty or, where a check or a tag is due, holds "-" or "n/a" for empty."""
    if target.field and target.key and (target.field == "input" or target.key == column):
        return False
    if target.field == "must_include" and cell.strip().lower() == "none":
        raise InputError(
            f"{column}: {cell!r} could be a word that the answer needs, or mean that it needs "
            "none. Put double quotes round the word, or clear the cell."
        )
    if target.field == "must_call" and plain_name(cell[:20]) in NO_TOOL:
        raise InputError(
            f"{column}: {cell!r} is not a tool. To allow no call, put 0 under max_tool_calls; "
            "then clear this cell."
        )
    if target.field in ("must_call", "must_not_call") and is_missing(cell):
        return True
    return is_blank(cell) or (target.field in MAY_SAY_NOTHING and is_placeholder(cell))


def _value(column: str, value: Any, target: Place, grid: bool) -> Any:
    if isinstance(value, str) and len(value) > MAX_OUTPUT_CHARS:
        raise InputError(f"{column} holds more than {MAX_OUTPUT_CHARS:,} characters. Shorten it.")
    if grid and column.endswith(JSON_MARK):
        return parse_json(value, column) if value else value
    if target.key:
        return value
    try:
        return _from_cell(target.field, value) if grid else _from_document(target.field, value)
    except InputError as error:
        raise InputError(f"{column}: {error}") from None


def _from_cell(field: str, cell: str) -> Any:
    if field in LIST_FIELDS:
        return parse_list(cell, phrases=field in PHRASE_FIELDS)
    if field in ("id", "split"):
        return cell.strip()
    if field == "max_tool_calls":
        return None if is_missing(cell) else parse_number(cell, whole=True)
    if field == "checks":
        return parse_yaml(cell, "the cell") if json_or_text(cell) is cell else json_or_text(cell)
    if field in ("metadata", "selected_by"):
        return json_or_text(cell)
    if field == "input" and isinstance(turns := json_or_text(cell), list):
        return turns if turns and all(isinstance(t, dict) and "role" in t for t in turns) else cell
    return cell


def _from_document(field: str, value: Any) -> Any:
    if field in LIST_FIELDS:
        if isinstance(value, str) and field not in PHRASE_FIELDS:
            return parse_list(value)
        if isinstance(value, list):
            return [str(entry).lower() if isinstance(entry, bool) else entry for entry in value]
    if field == "split" and isinstance(value, list) and len(value) < 2:
        return value[0] if value else None
    return str(value) if isinstance(value, TypedNumber) else value


def _read_as_other_tools_mean_it(fields: dict[str, Any], sources: Mapping[str, str]) -> None:
    """Inspect, OpenAI evals, DeepEval and Phoenix each give their field names a meaning."""
    input_name = sources.get("input", "input")
    if isinstance(fields.get("input"), str) and not near_miss(input_name, FIELDS):
        fields[input_name] = fields["input"]  # so that `{question}` fills a template
    if plain_name(sources.get("must_call", "")) == "expected_tools":
        _expected_tools(fields)
    if "expected" in fields and plain_name(sources["expected"]) != "expected":
        _foreign_expectation(fields, plain_name(sources["expected"]))
    turns = fields.get("input")
    if sources.get("expected") == "output" and isinstance(turns, dict) and [*turns] == ["messages"]:
        fields["input"] = turns["messages"]
    if input_name == "messages" and "expected" not in fields and isinstance(turns, list):
        last = turns[-1] if len(turns) > 1 and isinstance(turns[-1], dict) else {}
        if last.get("role") == "assistant" and isinstance(last.get("content"), str):
            fields["input"], fields["expected"] = turns[:-1], last["content"]


def _add_checks(fields: dict[str, Any], checks: list[Any]) -> None:
    given = fields.get("checks") or []
    fields["checks"] = [*(given if isinstance(given, list) else [given]), *checks]


def _foreign_expectation(fields: dict[str, Any], name: str) -> None:
    value = fields.pop("expected")
    if name in ("output", "outputs") and isinstance(value, dict) and len(value) == 1:
        [(key, value)] = value.items()
        value = read_conversation(value)["output"] if key == "messages" else value
    if name in ("ideal", "target") and isinstance(value, list):
        if len(value) > 1:
            _add_checks(fields, [{"one_of": value}])
        value = value[0] if len(value) == 1 else None
    if value not in (None, "", {}):
        fields["expected"] = value
    choices = fields.get("choices")
    if name == "target" and isinstance(choices, list) and isinstance(fields.get("input"), str):
        lettered = [f"{a}) {choice}" for a, choice in zip(ascii_uppercase, choices, strict=False)]
        if lettered:
            fields["input"] += "\n\n" + "\n".join(lettered) + "\n\nAnswer with the letter alone."


def _expected_tools(fields: dict[str, Any]) -> None:
    if isinstance(fields["must_call"], list):
        calls = [read_tool_call(tool, require_name=True) for tool in fields["must_call"]]
        fields["must_call"] = [call.name for call in calls]
        for call in calls:
            if call.arguments:
                wanted = {"tool": call.name, "arguments": call.arguments}
                _add_checks(fields, [{"tool_arguments": wanted}])

"""One record of a file as the fields of a case."""

import re
from collections.abc import Iterator, Mapping
from string import ascii_uppercase
from typing import Any

from workbench.formats.cases.columns import (
    JSON_MARK,
    LIST_FIELDS,
    PHRASE_FIELDS,
    Place,
    names_an_answer,
)
from workbench.formats.cases.promptfoo import add_assertions
from workbench.formats.cells import (
    NO_TOOL,
    is_blank,
    is_missing,
    is_placeholder,
    parse_list,
    parse_number,
    plain_name,
    split_entries,
    structure,
)
from workbench.formats.json_text import json_or_text, parse_json
from workbench.formats.messages import (
    read_conversation,
    read_message,
    read_tool_call,
    text_or_blank,
)
from workbench.formats.yaml_text import TypedNumber, parse_yaml
from workbench.records.case import FIELDS, is_gap, is_message
from workbench.records.errors import InputError
from workbench.records.limits import MAX_OUTPUT_CHARS
from workbench.records.near_miss import near_miss

MAY_SAY_NOTHING = (*LIST_FIELDS, "checks", "rubric", "user", "rewording_of")
# Chinese, Japanese and Thai put no spaces between words, so a name's length stands for one.
WORD = re.compile(r"[\u3040-\u9fff]{1,4}|[\u0e00-\u0eff]{1,12}|[^\s\u3040-\u9fff]+")
LISTS_RIGHT_ANSWERS = re.compile(r"ideal|targets?|references|ground_truths|\w+_answers")


def case_fields(
    record: Mapping[str, Any], plan: Mapping[str, Place], cells: bool
) -> dict[str, Any]:
    """The arguments for `Case`. In `cells`, text may spell a list, and a blank says nothing."""
    fields: dict[str, Any] = {}
    nested: dict[str, dict[str, Any]] = {}
    sources: dict[str, str] = {}
    for column, value in record.items():
        field, key = plan[column]
        is_cell = cells and isinstance(value, str)
        if is_cell and _says_nothing(column, value, plan[column]):
            if not field and not column.endswith(JSON_MARK):
                fields.setdefault(key or column, value)  # a template may still name it
            continue
        value = _value(column, value, plan[column], is_cell)
        if not key and _is_own_data(column, field, value):
            field, key = "metadata", column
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


def _is_own_data(column: str, field: str, value: Any) -> bool:
    """Whether a column has our name for a field, and holds the user's own data."""
    if field == "files":  # such as a count, or Inspect's files for a sandbox
        return isinstance(value, dict | int | float) and not is_gap(value)
    if field == "user":
        return plain_name(column) == field and _is_a_name(value)
    is_mapping = isinstance(value, dict | None) or is_gap(value)
    return field in ("selected_by", "metadata") and not is_mapping


def _is_a_name(user: Any) -> bool:
    """Exports often say who asked under `user`. One word is no brief, and two may be either."""
    words = len(WORD.findall(user)) if isinstance(user, str) else None
    if words == 2:
        raise InputError(
            f"user: {user!r:.80} could be a name, or a simulated user's brief. Write the brief as "
            "a sentence or, to keep it as your own data, call it 'metadata.user'."
        )
    return words == 1 or (isinstance(user, int | float) and not is_gap(user))


def refuse_answer_in_input(fields: Mapping[str, Any]) -> None:
    """An input may hold an answer only for the agent to assess, against another expectation."""
    expected = fields.get("expected")
    for name, value in _entries(structure(fields.get("input"))):
        if expected is not None:
            is_named = names_an_answer(name) or plain_name(name) in ("label", "target", "output")
            given = [value, *value] if isinstance(value, list) else [value]
            leaks = is_named and text_or_blank(expected) in map(text_or_blank, given)
        else:
            leaks = names_an_answer(name) and not is_blank(value)
        if leaks:
            raise InputError(
                f"the input holds {name!r}, which would show the agent the answer. Move it out "
                "of the input, or, if the agent is meant to see it, name the input in `columns`."
            )


def _entries(value: Any) -> Iterator[tuple[str, Any]]:
    """Each key at any depth, with its value. What a conversation holds has been said already."""
    if isinstance(value, dict) and not is_message(value):
        yield from ((str(key), item) for key, item in value.items())
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from _entries(item)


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


def _value(column: str, value: Any, target: Place, is_cell: bool) -> Any:
    if isinstance(value, str) and len(value) > MAX_OUTPUT_CHARS:
        raise InputError(f"{column} holds more than {MAX_OUTPUT_CHARS:,} characters. Shorten it.")
    if is_cell and column.endswith(JSON_MARK):
        return parse_json(value, column) if value else value
    if target.key:
        return value
    try:
        return _from_cell(target.field, value) if is_cell else _from_document(target.field, value)
    except InputError as error:
        raise InputError(f"{column}: {error}") from None


def _from_cell(field: str, cell: str) -> Any:
    if field == "files":
        return _paths(cell)
    if field in LIST_FIELDS:
        return parse_list(cell, phrases=field in PHRASE_FIELDS)
    if field in ("id", "split", "rewording_of"):
        return cell.strip()
    if field == "max_tool_calls":
        return None if is_missing(cell) else parse_number(cell, whole=True)
    if field == "checks":
        return parse_yaml(cell, "the cell") if json_or_text(cell) is cell else json_or_text(cell)
    if field in ("metadata", "selected_by"):
        return structure(cell)
    if field == "input" and isinstance(turns := structure(cell), list):
        return turns if turns and all(map(_is_a_turn, turns)) else cell
    return cell


def _paths(cell: str) -> list[Any]:
    """A comma parts two paths only after a suffix, since "Smith, J.pdf" is one file."""
    if cell.strip().startswith(("[", '"', "“")):
        return parse_list(cell)
    return split_entries(r"[\r\n;；|]", re.sub(r"(\.[A-Za-z]{2,5})\s*,", r"\1;", cell))


def _is_a_turn(item: Any) -> bool:
    return isinstance(item, dict) and bool("role" in item or is_message(item) or read_message(item))


def _from_document(field: str, value: Any) -> Any:
    if field == "files" and isinstance(value, str):
        return _paths(value)
    if field in LIST_FIELDS:
        if isinstance(value, str) and field not in PHRASE_FIELDS:
            return parse_list(value)
        if isinstance(value, list):
            return [str(entry).lower() if isinstance(entry, bool) else entry for entry in value]
    if field == "rubric" and isinstance(value, list):
        return "\n".join(map(text_or_blank, value)) or None
    if field == "split" and isinstance(value, list) and len(value) < 2:
        return value[0] if value else None
    return str(value) if isinstance(value, TypedNumber) else value


def _read_as_other_tools_mean_it(fields: dict[str, Any], sources: Mapping[str, str]) -> None:
    """Inspect, OpenAI evals, DeepEval and Phoenix each give their field names a meaning."""
    input_name = sources.get("input", "input")
    if isinstance(fields.get("input"), str) and not near_miss(input_name, FIELDS):
        fields[input_name] = fields["input"]  # so that `{question}` fills a template
    if "must_call" in fields:
        _expected_tools(fields)
    if "expected" in fields and plain_name(sources["expected"]) != "expected":
        _foreign_expectation(fields, plain_name(sources["expected"]))
    turns = fields.get("input")
    if sources.get("expected") == "output" and isinstance(turns, dict) and [*turns] == ["messages"]:
        fields["input"] = turns["messages"]
    if isinstance(turns, list) and turns and all(map(_is_a_turn, turns)):
        _split_conversation(
            fields, ends_in_answer=plain_name(input_name) not in ("input", "prompt")
        )
    listed = fields.get("checks")
    if isinstance(listed, list) and all(isinstance(c, dict) and "type" in c for c in listed):
        add_assertions(fields, fields.pop("checks"))


def _split_conversation(fields: dict[str, Any], *, ends_in_answer: bool) -> None:
    """An example for fine-tuning ends in the right reply, which is not for the agent to see."""
    turns = fields["input"] = [
        {"role": said["role"], "content": said["content"]}
        if not is_message(turn) and (said := read_message(turn)) and not said["calls"]
        else turn  # the others are LangChain's, Ragas's or ShareGPT's
        for turn in fields["input"]
    ]
    last = read_message(turns[-1])
    if len(turns) < 2 or not last or last["role"] != "assistant":
        return
    if ends_in_answer or last["calls"] or last["content"] == fields.get("expected"):
        fields["input"] = turns[:-1]
        if last["calls"] and not fields.get("must_call"):
            fields["must_call"] = last["calls"]
            _expected_tools(fields)
        elif not last["calls"]:
            fields.setdefault("expected", last["content"])


def _add_checks(fields: dict[str, Any], checks: list[Any]) -> None:
    given = fields.get("checks") or []
    fields["checks"] = [*(given if isinstance(given, list) else [given]), *checks]


def _foreign_expectation(fields: dict[str, Any], name: str) -> None:
    value = fields.pop("expected")
    if name in ("output", "outputs") and isinstance(value, dict) and len(value) == 1:
        [(key, value)] = value.items()
        value = read_conversation(value)["output"] if key == "messages" else value
    if LISTS_RIGHT_ANSWERS.fullmatch(name) and name[-1] == "s" and str(value).startswith("["):
        value = parse_list(value, phrases=True) if isinstance(value, str) else value
    if LISTS_RIGHT_ANSWERS.fullmatch(name) and isinstance(value, list):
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
    if isinstance(fields["must_call"], list) and dict in map(type, fields["must_call"]):
        calls = [read_tool_call(tool, require_name=True) for tool in fields["must_call"]]
        fields["must_call"] = [call.name for call in calls]
        for call in calls:
            if call.arguments:
                wanted = {"tool": call.name, "arguments": call.arguments}
                _add_checks(fields, [{"tool_arguments": wanted}])

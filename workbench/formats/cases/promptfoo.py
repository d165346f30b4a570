"""promptfoo's tests, from YAML, JSON or CSV, as the fields of cases."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from workbench.formats.cases.columns import names_an_answer, names_an_input
from workbench.formats.cells import is_blank, parse_list, parse_number, split_entries
from workbench.formats.json_text import json_or_text, to_json
from workbench.formats.tables import Table
from workbench.records.errors import InputError, refuse

EXPECTED_COLUMN = re.compile(r"__expected.*")
VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")
TEMPLATE_CODE = re.compile(r"\{[{%]([^{}]*)\}")
IN_A_CELL = re.compile(r"([a-z][a-z0-9-]*)(?:\((\d*\.?\d+)\))?(?::(.*))?", re.DOTALL)
CELL_NAMES = {"grade": "llm-rubric", "fn": "javascript", "eval": "javascript"}
# In a cell, text that starts with none of these is the expected output itself.
TYPES = re.compile(
    r"(?:not-)?(?:equals|i?contains(?:-[a-z]+)?|starts-with|regex|is-[a-z-]+|llm-rubric|grade|fn"
    r"|eval|javascript|python|ruby|webhook|similar|latency|cost|levenshtein|rouge-[nls]|bleu|gleu"
    r"|meteor|perplexity(?:-score)?|factuality|model-graded-[a-z]+|g-eval|answer-relevance|pi"
    r"|context-[a-z]+|classifier|moderation|guardrails|select-best|max-score|finish-reason|file"
    r"|word-count|tool-call-f1|trace-[a-z-]+|search-rubric|conversation-relevance)"
)
UNSUPPORTED = re.compile(r"threshold|assertScoringFunction|providerOutput|config:")
NEED_NO_VALUE = re.compile(r"(?:not-)?(?:is|contains)-.+")


def _texts(value: Any) -> list[str]:
    parts = split_entries(",", value) if isinstance(value, str) else value
    return [str(part).strip() for part in (parts if isinstance(parts, list) else [parts])]


# Each gives the field that it fills, and the entries that it adds there.
EQUIVALENTS: dict[str, tuple[str, Callable[[Any], list[Any]]]] = {
    "equals": ("checks", lambda v: [{"one_of": [v]} if _is_data(v) else {"equals": str(v)}]),
    "not-equals": ("checks", lambda v: [{"not_regex": rf"\A{re.escape(str(v))}\Z"}]),
    "contains": ("checks", lambda v: [{"contains": str(v)}]),
    "not-contains": ("checks", lambda v: [{"not_contains": str(v)}]),
    "contains-all": ("checks", lambda v: [{"contains": text} for text in _texts(v)]),
    "contains-any": ("checks", lambda v: [{"contains_any": _texts(v)}]),
    "not-contains-any": ("checks", lambda v: [{"not_contains": text} for text in _texts(v)]),
    "icontains": ("must_include", lambda v: [str(v)]),
    "not-icontains": ("must_not_include", lambda v: [str(v)]),
    "icontains-all": ("must_include", _texts),
    "icontains-any": ("checks", lambda v: [{"includes_any": _texts(v)}]),
    "not-icontains-any": ("must_not_include", _texts),
    "starts-with": ("checks", lambda v: [{"starts_with": str(v)}]),
    "not-starts-with": ("checks", lambda v: [{"not_regex": rf"\A{re.escape(str(v))}"}]),
    "regex": ("checks", lambda v: [{"regex": str(v)}]),
    "not-regex": ("checks", lambda v: [{"not_regex": str(v)}]),
    "is-json": ("checks", lambda v: [{"json_schema": json_or_text(v)} if v else "valid_json"]),
    "latency": ("checks", lambda v: [{"max_latency": v / 1000}]),
    "cost": ("checks", lambda v: [{"max_cost": v}]),
    "llm-rubric": ("rubric", lambda v: [str(v)]),
    "model-graded-closedqa": ("rubric", lambda v: [str(v)]),
    "g-eval": ("rubric", lambda v: list(map(str, v)) if isinstance(v, list) else [str(v)]),
    "factuality": ("rubric", lambda v: [f"The answer is factually consistent with this: {v}"]),
}


def holds_tests(table: Table) -> bool:
    is_config = len(table.rows) == 1 and "prompts" in table.columns
    if is_config and not {"providers", "tests"}.isdisjoint(table.columns):
        # The tests' own file knows nothing of the checks and prompts that the config holds.
        remedy = "Write its tests out under 'tests', so that its defaultTest applies to them."
        if "defaultTest" not in table.columns:
            remedy = "Load the file that holds its tests."
        raise InputError(f"{table.name} is a promptfoo config. {remedy}")
    return _is_nested(table) or any(map(EXPECTED_COLUMN.fullmatch, table.columns))


def _is_nested(table: Table) -> bool:
    has_own_keys = not {"vars", "assert"}.isdisjoint(table.columns)
    return has_own_keys and not table.is_grid and not names_an_input(table.columns)


def read_test(record: dict[str, Any], table: Table) -> tuple[dict[str, Any], dict[str, str]]:
    """A test as a case's fields, and the field that each of its columns fills."""
    test = record if _is_nested(table) else _from_row(record)
    default = (table.document or {}).get("defaultTest") or {}
    variables = _mapping(_mapping(default, "defaultTest").get("vars"), "vars")
    variables = variables | _mapping(test.get("vars"), "vars")
    metadata = dict(_mapping(test.get("metadata"), "metadata"))
    if test.get("description"):
        metadata["description"] = test["description"]
    assertions = [*_assertions(default), *_assertions(test)]
    asked = _asked(variables, assertions, (table.document or {}).get("prompts"))
    metadata |= {name: value for name, value in variables.items() if name not in asked}
    fields: dict[str, Any] = {"input": asked, "tags": metadata.pop("tags", ())}
    problems = _unsupported_settings(default) + _unsupported_settings(test)
    if (table.document or {}).get("scenarios"):
        problems.append("promptfoo's 'scenarios' have no equivalent here. Write them as tests.")
    try:
        add_assertions(fields, assertions, variables)
    except InputError as error:
        problems.append(str(error))
    refuse(problems)
    return fields | {"metadata": metadata}, {c: _target(c, asked) for c in record}


def add_assertions(
    fields: dict[str, Any],
    assertions: Iterable[Mapping[str, Any]],
    variables: Mapping[str, Any] | None = None,
) -> None:
    """Add each assertion to a case's fields. With `variables`, its value is a template."""
    problems = []
    for assertion in assertions:
        try:
            field, entries = _equivalent(assertion, variables)
        except InputError as error:
            problems.append(str(error))
            continue
        given = fields.get(field) or []
        entries = [*(given if isinstance(given, list) else [given]), *entries]
        fields[field] = "\n".join(entries) if field == "rubric" else entries
    refuse(problems)


def _asked(variables: dict[str, Any], assertions: Any, prompts: Any) -> dict[str, Any]:
    """The variables that the agent may see. promptfoo sends only those that a prompt names."""
    names = _variables_in(prompts)
    if not names or re.search(r"file://|exec:", to_json(prompts)):  # the prompts are elsewhere
        for_grading = {n for n in _variables_in(assertions) if not names_an_input([n])}
        names |= {n for n in variables if n not in for_grading and not names_an_answer(str(n))}
    return {name: value for name, value in variables.items() if name in names} or variables


def _variables_in(templates: Any) -> set[str]:
    return set(re.findall(r"[\w-]+", " ".join(TEMPLATE_CODE.findall(to_json(templates)))))


def _target(column: str, asked: Mapping[str, Any]) -> str:
    if column == "assert" or EXPECTED_COLUMN.fullmatch(column):
        return "checks"
    return "input" if column == "vars" else f"input.{column}" if column in asked else "metadata"


def _from_row(row: Mapping[str, Any]) -> dict[str, Any]:
    test: dict[str, Any] = {"vars": {}, "assert": [], "metadata": {}, "options": {}}
    for column, cell in row.items():
        if not column.startswith("__"):
            test["vars"][column] = cell
        elif is_blank(cell):
            continue
        elif EXPECTED_COLUMN.fullmatch(column):
            test["assert"].append(_from_cell(str(cell).strip()))
        elif column.startswith("__metadata:"):
            key = column.removeprefix("__metadata:")
            is_list = key.endswith("[]") or key == "tags"
            test["metadata"][key.removesuffix("[]")] = parse_list(str(cell)) if is_list else cell
        elif column in ("__prefix", "__suffix"):
            test["options"][column[2:]] = cell
        else:
            test[column[2:]] = cell
    return test


def _from_cell(cell: str) -> dict[str, Any]:
    parts = IN_A_CELL.fullmatch(cell)
    is_call = parts and (parts[2] or parts[3] is not None or NEED_NO_VALUE.fullmatch(parts[1]))
    if not (parts and is_call and TYPES.fullmatch(parts[1])):
        return {"type": "equals", "value": cell}
    kind, value = CELL_NAMES.get(parts[1], parts[1]), (parts[3] or "").strip()
    return {"type": kind, "value": value, "threshold": parts[2] and float(parts[2])}


def _assertions(test: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    listed = test.get("assert") or []
    found: list[Mapping[str, Any]] = []
    for entry in listed if isinstance(listed, list) else [listed]:
        assertion = _mapping(entry, "an assertion")
        is_plain_set = assertion.get("type") == "assert-set" and "threshold" not in assertion
        found += _assertions(assertion) if is_plain_set else [assertion]
    return found


def _equivalent(
    assertion: Mapping[str, Any], variables: Mapping[str, Any] | None
) -> tuple[str, list[Any]]:
    kind = str(assertion.get("type", assertion.get("$ref")))
    remedy = "Remove it from the file, and pass a Python function in graders= instead."
    if kind not in EQUIVALENTS:
        raise InputError(f"promptfoo's {kind!r} assertion has no equivalent here. {remedy}")
    if assertion.get("transform") or assertion.get("weight") == 0:
        setting = "a 'transform'" if assertion.get("transform") else "a 'weight' of 0"
        raise InputError(f"{kind!r} with {setting} has no equivalent here. {remedy}")
    field, entries = EQUIVALENTS[kind]
    if kind in ("latency", "cost"):
        if (threshold := parse_number(assertion.get("threshold"))) is None:
            raise InputError(
                f"the {kind!r} assertion needs a number as its 'threshold'. Add one; in a cell, "
                f"write {kind}(NUMBER)."
            )
        return field, entries(threshold)
    if assertion.get("value") is None and kind != "is-json":
        raise InputError(f"the {kind!r} assertion has no 'value'. Add one.")
    value = assertion.get("value")
    return field, entries(value if variables is None else _filled(value, variables))


def _filled(value: Any, variables: Mapping[str, Any]) -> Any:
    """An assertion's value with the test's variables put in, as promptfoo would."""
    if isinstance(value, list):
        return [_filled(entry, variables) for entry in value]
    if not isinstance(value, str):
        return value
    unknown = set(VARIABLE.findall(value)) - variables.keys()
    if unknown or re.search(r"\{[{%]|^(?:file://|package:)", VARIABLE.sub("", value)):
        raise InputError(f"{value!r:.80} needs promptfoo to work it out. Write out the value.")
    return VARIABLE.sub(lambda found: str(variables[found[1]]), value)


def _unsupported_settings(test: Mapping[str, Any]) -> list[str]:
    """Settings that change what is asked or what passes."""
    options = _mapping(test.get("options"), "options")
    names = [name for name in test if UNSUPPORTED.match(str(name)) and test[name]]
    names += [n for n in ("transform", "transformVars", "prefix", "suffix") if options.get(n)]
    problems = [f"promptfoo's {name!r} has no equivalent here. Remove it." for name in names]
    expands = not options.get("disableVarExpansion")
    for name, value in _mapping(test.get("vars"), "vars").items():
        if isinstance(value, str) and value.startswith("file://"):
            problems.append(
                f"the variable {name!r} names a file. Put the file's text in its place."
            )
        elif expands and isinstance(value, list) and value and isinstance(value[0], str):
            problems.append(f"promptfoo makes a test of each {name!r}. Write a test for each.")
    return problems


def _mapping(value: Any, name: str) -> dict[str, Any]:
    if value is not None and not isinstance(value, dict):
        raise InputError(f"{name} is {value!r:.80}. Write it out here, as named fields.")
    return value or {}


def _is_data(value: Any) -> bool:
    return isinstance(value, (dict, list, bool))

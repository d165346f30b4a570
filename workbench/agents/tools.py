"""A variant's tools: what the model is told of them, and the running of its calls."""

import inspect
import re
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Annotated, Any, Self, TypeVar

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from workbench.agents.base import Attempt, Services
from workbench.agents.mcp_tools import MCP, Connection
from workbench.models.recording.evidence import IN_A_TOOL
from workbench.records.errors import CallError, InputError, ToolError, explain, refuse
from workbench.records.hashing import as_text, digest, jsonable
from workbench.records.limits import MAX_OUTPUT_CHARS
from workbench.records.trial import Timing, ToolCall
from workbench.records.variant import Variant
from workbench.user_code import Returned, name_of, says_outage, source_digest

TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,128}")
LONGEST_ALIAS = 64
STATE_MARK = "the trial's state"
T = TypeVar("T")
State = Annotated[T, STATE_MARK]
"""Marks a tool's parameter that takes what `setup` returned. The model never sees it."""


@dataclass(frozen=True)
class Tool:
    """A function that the built-in agent may call, with what the model is told about it.

    A plain function serves as a tool too. Wrap one only to change its name, description or schema.

    Args:
        function: What to run. It gets the model's arguments by name.
        name: What the model calls it. By default the name in `schema`, or else the function's.
        description: What the model is told that it does. By default the description in `schema`, or
            else the function's docstring.
        schema: A tool definition that you have already, in Anthropic's or OpenAI's shape, or the
            JSON schema of the arguments alone. By default it is made from the signature.
    """

    function: Callable[..., Any]
    name: str = ""
    description: str | None = None
    schema: Mapping[str, Any] | None = None

    @classmethod
    def of(cls, tool: object) -> Self:
        if isinstance(tool, cls):
            return tool
        if not callable(tool):
            raise InputError(f"The tool {tool!r:.80} is not a function. Pass the function itself.")
        return cls(tool)

    def replace(self, **changes: Any) -> Self:
        """A copy of the tool with some fields changed.

        Args:
            changes: The new value of each field that changes, such as `description`.
        """
        return replace(self, **changes)


class _WithoutTitles(GenerateJsonSchema):
    """Titles only repeat the names, and would be paid for on every call."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


@dataclass(frozen=True)
class ReadyTool:
    schema: dict[str, Any]
    function: Callable[..., Any]
    arguments: type[BaseModel] | None = field(repr=False)
    """None where the user gave the schema."""
    state_parameters: tuple[str, ...]

    def bind(self, given: Mapping[str, Any], state: Any) -> Callable[[], Any]:
        """The call that the model asked for. Raises `ValueError` with a message for the model."""
        states = dict.fromkeys(self.state_parameters, state)
        if self.arguments is None:
            from jsonschema import validators

            schema = self.schema["input_schema"]
            for problem in validators.validator_for(schema)(schema).iter_errors(given):
                raise ValueError(problem.message)
            return partial(self.function, **{**given, **states})
        try:
            checked = self.arguments.model_validate(given)
        except ValidationError as error:
            raise ValueError(explain(error, self.schema["input_schema"]["properties"])) from None
        fields = self.arguments.model_fields
        values = {str(fields[n].alias): getattr(checked, n) for n in checked.model_fields_set}
        values |= checked.model_extra or {}
        return partial(self.function, **values | states)


def read_schema(given: Mapping[str, Any]) -> dict[str, Any]:
    """A tool's definition in Anthropic's shape. That of a tool which the server runs is kept."""
    fields = dict(jsonable(given.get("function") or given))
    if fields.get("type") == "object":
        fields = {"input_schema": fields}
    elif fields.get("type") not in (None, "function", "custom"):
        return fields
    fields.pop("type", None)
    parameters = fields.pop("parameters", {"type": "object", "properties": {}})
    arguments = fields.setdefault("input_schema", parameters)
    if not isinstance(arguments, dict) or arguments.get("type") != "object":
        raise InputError(f"The tool {given!r:.80} needs a schema with 'type': 'object'. Add that.")
    return fields


def prepare(tool: Tool) -> ReadyTool:
    function, given = tool.function, read_schema(tool.schema) if tool.schema else {}
    name = tool.name or given.get("name") or name_of(function)
    if not TOOL_NAME.fullmatch(name) or name == "lambda":
        raise InputError(
            f"A tool cannot be called {name!r}. Use letters, digits, _ and -, as in "
            "wb.Tool(function, name='look_up')."
        )
    if given:
        return _with_its_schema(tool, given | {"name": name})
    doc = docstring_parser.parse(
        inspect.getdoc(function.func if isinstance(function, partial) else function) or ""
    )
    try:
        arguments, state_parameters = _arguments(
            function, {p.arg_name: p.description for p in doc.params}
        )
        input_schema = arguments.model_json_schema(schema_generator=_WithoutTitles)
    except (PydanticUserError, NameError, TypeError, ValueError) as error:
        raise InputError(
            f"The tool {name!r} has a parameter that a model cannot fill in "
            f"({str(error).splitlines()[0]:.120}). Annotate each with a JSON-like type."
        ) from None
    del input_schema["title"]
    description = (doc.description or "").strip() if tool.description is None else tool.description
    schema = {"name": name, "description": description, "input_schema": input_schema}
    schema = {key: value for key, value in schema.items() if value}
    return ReadyTool(schema, function, arguments, state_parameters)


def _with_its_schema(tool: Tool, schema: dict[str, Any]) -> ReadyTool:
    parameters = inspect.signature(tool.function, eval_str=True).parameters.values()
    described = {} if tool.description is None else {"description": tool.description}
    schema = {"input_schema": {}, **schema, **described}
    stateful = tuple(parameter.name for parameter in parameters if _takes_state(parameter))
    return ReadyTool({k: v for k, v in schema.items() if v != ""}, tool.function, None, stateful)


def _takes_state(parameter: inspect.Parameter) -> bool:
    return STATE_MARK in getattr(parameter.annotation, "__metadata__", ())


def _arguments(
    function: Callable[..., Any], docs: Mapping[str, str | None]
) -> tuple[type[BaseModel], tuple[str, ...]]:
    """The model's arguments, and the names of those that take the trial's state."""
    stateful = []
    bound = function.keywords if isinstance(function, partial) else {}
    fields: dict[str, Any] = {}
    config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)
    for parameter in inspect.signature(function, eval_str=True).parameters.values():
        if parameter.kind is parameter.VAR_KEYWORD:
            config["extra"] = "allow"
        elif _takes_state(parameter):
            stateful.append(parameter.name)
        elif parameter.kind is parameter.POSITIONAL_ONLY:
            raise TypeError(f"{parameter.name!r} is positional-only")
        elif parameter.kind is not parameter.VAR_POSITIONAL and parameter.name not in bound:
            kind = Any if parameter.annotation is parameter.empty else parameter.annotation
            default = ... if parameter.default is parameter.empty else parameter.default
            details: dict[str, Any] = {"alias": parameter.name}
            if described := docs.get(parameter.name):
                details["description"] = described
            # Under an alias, a parameter may be called `schema` or `_id`, which pydantic reserves.
            fields[f"p{len(fields)}"] = (kind, Field(default, **details))
    return create_model("Arguments", __config__=config, **fields), tuple(stateful)


def server_calls(content: list[dict[str, Any]]) -> list[ToolCall]:
    """The calls in a reply that the provider ran by itself, such as searches."""
    results = {b["tool_use_id"]: b.get("content") for b in content if "tool_use_id" in b}
    calls = []
    for use in (block for block in content if block["type"] in ("server_tool_use", "mcp_tool_use")):
        result = results.get(use["id"])
        failed = isinstance(result, dict) and "error_code" in result
        text = None if result is None else as_text(_readable(result))
        calls.append(ToolCall(use["name"], use["input"], text, failed))
    return calls


def _readable(result: Any) -> Any:
    """A search's pages come encrypted, for the model alone."""
    if isinstance(result, list):
        return list(map(_readable, result))
    is_fields = isinstance(result, dict)
    return {k: v for k, v in result.items() if "encrypted" not in k} if is_fields else result


def is_down(call: ToolCall) -> bool:
    """For a call whose failure is known only as text."""
    is_meant = (call.result or "").startswith(ToolError.__name__)
    has_failed = call.is_error or (call.result or "").startswith("Error: ")
    return has_failed and not (call.was_rejected or is_meant) and says_outage(call.result or "")


def outage_of(call: ToolCall) -> str:
    return f"the tool {call.name!r} could not reach its service ({call.result!s:.200})"


def with_sendable_names(schemas: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """MCP allows a name such as `orders.find`, which the models' APIs reject."""
    taken = {schema["name"] for schema in schemas}
    sendable = []
    for schema in schemas:
        name = schema["name"]
        if not TOOL_NAME.fullmatch(name):
            name = re.sub(r"[^a-zA-Z0-9_-]", "_", name)
            if name in taken or len(name) > LONGEST_ALIAS:
                name = f"{name[: LONGEST_ALIAS - 7]}_{digest(schema['name'])[:6]}"
            taken.add(name)
        sendable.append(schema | {"name": name})
    return sendable


async def _run_in_view(
    call: Callable[[], Any], timeout_s: float | None, attempt: Attempt, services: Services
) -> Returned:
    """A tool's own model calls belong to the trial, though not to its transcript."""
    try:
        async with services.recorder.watch(attempt.meter) as seen:
            returned = await services.run_tool(call, timeout_s)
            return replace(returned, seconds=await services.recorder.settle(seen, returned))
    finally:
        attempt.timings += [seen.timing(*answered, IN_A_TOOL) for answered in seen.answered]


class Toolbox:
    def __init__(self, variant: Variant) -> None:
        own = [tool for tool in variant.tools if not isinstance(tool, (MCP, Mapping))]
        functions = [prepare(Tool.of(tool)) for tool in own]
        self._functions = {tool.schema["name"]: tool for tool in functions}
        self.schemas = [tool.schema for tool in functions]
        bare = [read_schema(tool) for tool in variant.tools if isinstance(tool, Mapping)]
        refuse(
            f"The tool {schema!r:.80} has no name. Give it one."
            for schema in bare
            if "input_schema" in schema and not schema.get("name")
        )
        self.schemas += [{"name": schema.get("type"), **schema} for schema in bare]
        self.unanswered = {schema["name"] for schema in bare if "input_schema" in schema}
        """The tools that are only a schema. A call of one ends the agent's turn."""
        self._servers: dict[str, Connection] = {}
        for server in (tool for tool in variant.tools if isinstance(tool, MCP)):
            listed = server.schemas()
            self.schemas += listed
            self._servers |= dict.fromkeys((tool["name"] for tool in listed), Connection(server))
        refuse(
            f"variant {variant.name!r} has {count} tools called {name!r}. Give each its own name."
            for name, count in Counter(schema["name"] for schema in self.schemas).items()
            if count > 1
        )
        refuse(
            f"variant {variant.name!r}: the tool {name!r} takes a wb.State. Add a setup=."
            for name, tool in self._functions.items()
            if tool.state_parameters and not variant.setup
        )
        hashes = {name: source_digest(tool.function) for name, tool in self._functions.items()}
        code = {"tool_code": hashes} if hashes else {}
        self.described = {"tools": self.schemas, **code} if variant.tools else {}
        """Plain data to stand for the tools among the variant's settings."""
        self.offered = with_sendable_names(self.schemas)
        """The schemas as the model gets them."""
        pairs = zip(self.offered, self.schemas, strict=True)
        self._own_names = {sent["name"]: own["name"] for sent, own in pairs}
        nameless = {schema["type"]: schema for schema in bare if "name" not in schema}
        self.offered = [nameless.get(schema["name"], schema) for schema in self.offered]

    def own_name(self, name: str) -> str:
        """What cases and checks call the tool that the model knows by this name."""
        return str(self._own_names.get(name, name))

    async def use(
        self, name: str, arguments: Any, attempt: Attempt, services: Services
    ) -> ToolCall:
        """Run one call and record it. As in production, the model sees a failure and goes on."""
        meter, name = attempt.meter, self.own_name(name)
        left = meter.timeout_s and max(meter.timeout_s - meter.working_s, 1e-3)
        was_rejected = False
        if name in self._servers:
            returned = await self._servers[name].call(name, arguments, left)
        else:
            try:
                if name not in self._functions:
                    raise ValueError(f"There is no tool called {name!r}.")
                bound = self._functions[name].bind(jsonable(arguments), attempt.state)
            except ValueError as error:
                returned, was_rejected = Returned(error=str(error)), True
            else:
                returned = await _run_in_view(bound, left, attempt, services)
        result = returned.error or as_text(returned.value)
        if len(result) > MAX_OUTPUT_CHARS:
            raise CallError(f"the tool {name!r} returned over {MAX_OUTPUT_CHARS:,} characters")
        call = ToolCall(name, arguments, result, bool(returned.error), was_rejected)
        meter.working_s += returned.seconds
        attempt.timings.append(
            Timing("tool", len(attempt.tool_calls), time.time(), returned.seconds)
        )
        attempt.tool_calls.append(call)
        if returned.timed_out:
            raise CallError(f"timed out after {meter.timeout_s:g} s, in the tool {name!r}")
        if returned.is_outage or (name in self._servers and is_down(call)):
            raise CallError(outage_of(call))
        return call

    def function(self, name: str) -> object:
        tool = self._functions.get(name)
        return tool.function if tool else self._servers.get(name) and self._servers[name].server

    async def close(self) -> None:
        for connection in set(self._servers.values()):
            await connection.close()

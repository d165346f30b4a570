"""What the real APIs reject. Written apart from the product's own rules, so as to check them."""

import json
import re

# model: (cache minimum, thinking types, efforts)
ALL = {"low", "medium", "high", "xhigh", "max"}
NEWEST = (512, {"adaptive"}, ALL)
MODELS = {
    **dict.fromkeys(["opus-5-6", "opus-5-5", "sonnet-5-6", "fable-5-2", "fable-5-1"], NEWEST),
    "fable-5": NEWEST,
    "sonnet-5-5": (512, {"adaptive", "between_tools"}, ALL),
    "haiku-5-5": (512, {"adaptive", "disabled"}, ALL),
    "opus-5": (512, {"adaptive", "disabled"}, ALL),
    "sonnet-5": (1024, {"adaptive", "disabled"}, ALL),
    "opus-4-8": (1024, {"adaptive", "disabled"}, ALL),
    "opus-4-7": (2048, {"adaptive", "disabled"}, ALL),
    "opus-4-6": (4096, {"adaptive", "disabled", "enabled"}, ALL - {"xhigh"}),
    "sonnet-4-6": (1024, {"adaptive", "disabled", "enabled"}, ALL - {"xhigh"}),
    "haiku-4-5": (4096, {"disabled", "enabled"}, set()),
    "haiku-4-5-20251001": (4096, {"disabled", "enabled"}, set()),
}
NO_FORCED_TOOL = {"opus-5-6", "opus-5-5", "sonnet-5-6", "sonnet-5-5", "fable-5-2", "fable-5-1"}
FIELDS = {"model", "messages", "max_tokens", "system", "tools", "tool_choice", "thinking"}
FIELDS |= {"output_config", "stop_sequences", "cache_control", "metadata", "service_tier", "stream"}
BETA_FIELDS = {"context_management": "context-management-"}
BLOCK_FIELDS = {
    "text": {"text", "citations"},
    "image": {"source"},
    "document": {"source", "title", "context", "citations"},
    "thinking": {"thinking", "signature"},
    "redacted_thinking": {"data"},
    "tool_use": {"id", "name", "input", "caller"},
    "server_tool_use": {"id", "name", "input", "caller"},
    "web_search_tool_result": {"tool_use_id", "content", "caller"},
    "tool_result": {"tool_use_id", "content", "is_error"},
}
TOOL_FIELDS = {"name", "description", "input_schema", "strict", "cache_control"}
UNSUPPORTED_KEYWORDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
UNSUPPORTED_KEYWORDS |= {"multipleOf", "minLength", "maxLength", "maxItems"}
NEED_RETENTION = ("claude-opus-5-6", "claude-fable", "claude-mythos")
NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")


class Rejected(Exception):
    def __init__(self, message, status=400):
        super().__init__(message)
        self.status = status


def require(condition, message, status=400):
    if not condition:
        raise Rejected(message, status)


def only(value, allowed, where=""):
    for name in value.keys() - allowed:
        raise Rejected(f"{where}{name}: Extra inputs are not permitted")


def blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def signature(thought):
    return f"signed-{thought.encode().hex()}"


def require_a_stream(request, most_tokens):
    """It stands for a network that drops a connection on which nothing is said for long."""
    require(most_tokens <= 16_000 or request.get("stream"), "the idle connection was dropped")


def check_account(request, headers, *, needs_workspace, keeps_no_data):
    has_workspace = headers.get("anthropic-workspace-id") or not needs_workspace
    require(has_workspace, "anthropic-workspace-id is required for an identity-linked API key")
    is_barred = keeps_no_data and request["model"].startswith(NEED_RETENTION)
    require(not is_barred, "This model requires data retention to be enabled.")


def check_betas(request, headers):
    for name in request.keys() & BETA_FIELDS:
        is_on = BETA_FIELDS[name] in headers.get("anthropic-beta", "")
        require(is_on, f"{name}: Extra inputs are not permitted")


def check_message_request(request, models):
    only(request, {*FIELDS, *BETA_FIELDS})
    for name in ("model", "messages", "max_tokens"):
        require(request.get(name), f"{name}: Field required")
    require(request["model"] in models, f"model: {request['model']}", 404)
    _check_settings(request, *models[request["model"]][1:])
    _check_tools(request)
    _check_turns(request["messages"])
    if isinstance(request.get("system"), list):
        _check_blocks(request["system"], "system")
    last = request["messages"][-1]
    is_paused_turn = any(block["type"] == "server_tool_use" for block in blocks(last["content"]))
    if last["role"] == "assistant" and not is_paused_turn:
        require("-4-5" in request["model"], "This model does not support assistant prefill.")
    markers = json.dumps(request).count('"cache_control": {')
    require(markers <= 4, "A maximum of 4 blocks with cache_control may be provided.")


def _check_settings(request, thinking_types, efforts):
    config = request.get("output_config", {})
    only(config, {"effort", "format"}, "output_config.")
    require(config.get("effort") in {None, *efforts}, "output_config.effort: not supported")
    if "format" in config:
        only(config["format"], {"type", "schema"}, "output_config.format.")
        require(config["format"].get("type") == "json_schema", "output_config.format.type: wrong")
        _check_schema(config["format"]["schema"], "output_config.format.schema")
    if thinking := request.get("thinking"):
        require(thinking.get("type") in thinking_types, "thinking.type: not supported")
        if thinking["type"] == "enabled":
            fits = 1024 <= thinking.get("budget_tokens", 0) < request["max_tokens"]
            require(fits, "thinking.budget_tokens: must be from 1024 to below max_tokens")
        elif thinking["type"] != "adaptive" and request["model"].endswith(("5-5", "opus-5")):
            require(config.get("effort") not in ("xhigh", "max"), "thinking.type: needs to be on")


def _check_schema(schema, where):
    for keyword in schema.keys() & UNSUPPORTED_KEYWORDS:
        raise Rejected(f"{where}: '{keyword}' is not supported")
    require(schema.get("$ref") != "#", f"{where}: recursive schemas are not supported")
    if schema.get("type") == "object":
        closed = schema.get("additionalProperties") is False
        require(closed, f"{where}: 'additionalProperties' must be explicitly set to false")
    children = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
    children += [*schema.get("anyOf", []), *schema.get("allOf", []), schema.get("items")]
    for child in filter(None, children):
        _check_schema(child, where)


def _check_tools(request):
    tools = request.get("tools", [])
    for index, tool in enumerate(tools):
        if tool.get("type", "").startswith("web_search_"):
            only(tool, {"type", "name", "max_uses", "cache_control"}, f"tools.{index}.")
            require(tool.get("name") == "web_search", f"tools.{index}.name: must be web_search")
            continue
        only(tool, TOOL_FIELDS, f"tools.{index}.")
        require(NAME.fullmatch(tool.get("name", "")), f"tools.{index}.name: bad pattern")
        is_object = tool.get("input_schema", {}).get("type") == "object"
        require(is_object, f"tools.{index}.input_schema.type: Input should be 'object'")
        if tool.get("strict"):
            _check_schema(tool["input_schema"], f"tools.{index}.input_schema")
    require(len({tool["name"] for tool in tools}) == len(tools), "tools: names must be unique")
    if request.get("tool_choice", {}).get("type") in ("any", "tool"):
        allowed = request["model"].removeprefix("claude-") not in NO_FORCED_TOOL
        require(allowed, "tool_choice: forced tool use is not supported for this model")


def _check_turns(messages):
    asked = set()
    for index, turn in enumerate(messages):
        where = f"messages.{index}"
        only(turn, {"role", "content"}, f"{where}.")
        require(turn.get("role") in ("user", "assistant"), f"{where}.role: unexpected role")
        require(turn.get("content"), f"{where}: all messages must have non-empty content")
        content = blocks(turn["content"])
        _check_blocks(content, where)
        answered = [block["tool_use_id"] for block in content if block["type"] == "tool_result"]
        require(sorted(answered) == sorted(asked), f"{where}: tool_use and tool_result must pair")
        leading = all(block["type"] == "tool_result" for block in content[: len(answered)])
        require(leading, f"{where}: tool_result blocks must come first")
        asked = {block["id"] for block in content if block["type"] == "tool_use"}
    require(not asked, "messages: tool_use ids were found without tool_result blocks")


def _check_blocks(content, where):
    for block in content:
        require(block.get("type") in BLOCK_FIELDS, f"{where}: unknown block type")
        only(block, BLOCK_FIELDS[block["type"]] | {"type", "cache_control"}, f"{where}.")
        if block["type"] == "text":
            require(block["text"].strip(), f"{where}: text blocks must hold non-whitespace text")
        elif block["type"] == "thinking":
            intact = block.get("signature") == signature(block["thinking"])
            require(intact and "cache_control" not in block, f"{where}: thinking was modified")
        elif block["type"] == "tool_result":
            is_content = isinstance(block.get("content", ""), (str, list))
            require(is_content, f"{where}: a tool_result's content must be text or blocks")


def check_batch(requests):
    ids = [request["custom_id"] for request in requests]
    require(0 < len(ids) <= 100_000, "requests: must hold 1 to 100,000 items")
    require(all(map(NAME.fullmatch, ids)), "requests: a custom_id does not match the pattern")
    require(len(set(ids)) == len(ids), "requests: custom_ids must be unique")

"""A case's earlier turns, in Anthropic's shape or OpenAI's, as a model is sent them."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from workbench.formats.cells import first, mapping, mappings
from workbench.formats.messages import as_block, as_turn, of_type, read_message
from workbench.records.errors import InputError

MEDIA_TYPES = ("image_url", "input_image", "file", "input_file", "input_audio")
DATA_URL = re.compile(r"data:([^;,]+)[^,]*;base64,(.*)", re.DOTALL)


def as_request(history: Iterable[Mapping[str, Any]]) -> tuple[list[str], list[dict[str, Any]]]:
    """The system's texts, and the turns in Anthropic's shape, from which each provider starts."""
    systems: list[str] = []
    turns: list[dict[str, Any]] = []
    for entry in history:
        message = read_message(entry)
        if message is None:  # reasoning, which only the model that wrote it can read
            continue
        if message["role"] == "system":
            systems.append(message["content"])
        elif _is_anthropics(entry):
            turns.append({"role": entry["role"], "content": entry["content"]})
        else:
            turn = as_turn({**message, "blocks": list(map(sendable, message["blocks"]))})
            # OpenAI gives parallel calls, and their results, an item each.
            has_results = bool(turns and of_type("tool_result", _blocks(turns[-1])))
            follows_own = bool(turns and turns[-1]["role"] == turn["role"])
            if follows_own and (has_results or turn["role"] == "assistant"):
                turn["content"] = [*_blocks(turns.pop()), *_blocks(turn)]
            turns.append(turn)
    return systems, _with_usable_ids(turns)


def _is_anthropics(entry: Mapping[str, Any]) -> bool:
    foreign = (*MEDIA_TYPES, "input_text", "output_text", "refusal")
    return (
        entry.get("role") in ("user", "assistant")
        and not any(map(entry.get, ("tool_calls", "function_call", "refusal")))
        and not any(part.get("type") in foreign for part in _blocks(entry))
    )


def _blocks(turn: Mapping[str, Any]) -> list[dict[str, Any]]:
    content = turn.get("content")
    return [{"type": "text", "text": content}] if isinstance(content, str) else mappings(content)


def sendable(block: dict[str, Any]) -> dict[str, Any]:
    """A content block as Anthropic takes it."""
    kind = block.get("type")
    if kind == "tool_use" and not isinstance(block["input"], dict):
        return block | {"input": {"malformed_arguments": block["input"]} if block["input"] else {}}
    if kind == "tool_result" and isinstance(block["content"], list):
        return block | {"content": [sendable(as_block(part)) for part in block["content"]]}
    if kind not in MEDIA_TYPES:
        return block
    fields = block | mapping(block.get("image_url")) | mapping(block.get("file"))
    url = first(fields, ("url", "image_url", "file_url", "file_data"))
    if data := DATA_URL.fullmatch(str(url)):
        source = {"type": "base64", "media_type": data[1], "data": data[2]}
    elif str(url).startswith("http"):
        source = {"type": "url", "url": url}
    else:
        raise InputError(
            f"its {kind!r} part cannot be sent. Give an image or a PDF by its address, or as a "
            "data: URL."
        )
    return {"type": "image" if "image" in kind else "document", "source": source}


def _with_usable_ids(turns: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Anthropic needs each call to have a plain id of its own, which OpenAI's logs may lack."""
    taken: set[str] = set()
    waiting: dict[str, list[str]] = {}

    def renamed(block: Any) -> Any:
        match block:
            case {"type": "tool_use", "id": given}:
                is_usable = re.fullmatch(r"[\w-]+", str(given or ""), re.ASCII)
                name = str(given) if is_usable and str(given) not in taken else f"c-{len(taken)}"
                taken.add(name)
                waiting.setdefault(str(given), []).append(name)
                return block | {"id": name}
            case {"type": "tool_result", "tool_use_id": given} if waiting.get(str(given)):
                return block | {"tool_use_id": waiting[str(given)].pop(0)}
        return block

    for turn in turns:
        if isinstance(turn["content"], list):
            turn["content"] = list(map(renamed, turn["content"]))
    return turns

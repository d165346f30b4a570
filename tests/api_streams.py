"""A whole reply as each API would stream it, in small pieces."""

import base64
import json
import struct
import zlib


def pieces(words):
    return [words[start : start + 5] for start in range(0, len(words), 5)]


def message_events(message):
    usage = message["usage"]
    start = message | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    yield {"type": "message_start", "message": start}
    yield {"type": "ping"}
    for index, block in enumerate(message["content"]):
        if block["type"] == "tool_use":
            empty, parts = {"input": {}}, {"partial_json": json.dumps(block["input"])}
        else:
            parts = {
                name: block[name] for name in ("text", "thinking", "signature") if name in block
            }
            empty = dict.fromkeys(parts, "")
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        for field, whole in parts.items():
            kind = "input_json_delta" if field == "partial_json" else f"{field}_delta"
            for piece in pieces(whole):
                delta = {"type": kind, field: piece}
                yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    counts = {"output_tokens": usage["output_tokens"], "cache_read_input_tokens": None}
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": message["stop_reason"]},
        "usage": counts,
    }
    yield {"type": "message_stop"}


def completion_chunks(completion, with_usage):
    [choice] = completion["choices"]
    turn = dict(choice["message"])
    texts = {name: turn.pop(name, None) or "" for name in ("reasoning_content", "content")}
    calls = turn.pop("tool_calls", [])
    deltas = [turn, *({name: piece} for name in texts for piece in pieces(texts[name]))]
    for index, call in enumerate(calls):
        opening = call | {"index": index, "function": call["function"] | {"arguments": ""}}
        later = [
            {"index": index, "function": {"arguments": p}}
            for p in pieces(call["function"]["arguments"])
        ]
        deltas += [{"tool_calls": [part]} for part in (opening, *later)]
    for delta in deltas:
        yield {"model": completion["model"], "choices": [{"delta": delta, "finish_reason": None}]}
    yield {"choices": [{"delta": {}, "finish_reason": choice["finish_reason"]}]}
    if with_usage:
        yield {"choices": [], "usage": completion["usage"]}


def response_events(response):
    yield {"type": "response.created", "response": {"status": "in_progress", "output": []}}
    yield {"type": f"response.{response['status']}", "response": response}


def as_server_events(events):
    named = [(f"event: {e['type']}\n" if "type" in e else "", json.dumps(e)) for e in events]
    return "".join(f"{name}data: {data}\n\n" for name, data in named).encode()


def as_aws_frames(events):
    """Bedrock's binary frames: lengths, headers and a payload, under two checksums."""
    fields = {":message-type": "event", ":event-type": "chunk", ":content-type": "application/json"}
    headers = b"".join(
        struct.pack("!B", len(name)) + name.encode() + struct.pack("!BH", 7, len(v)) + v.encode()
        for name, v in fields.items()
    )
    frames = b""
    for event in events:
        payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()})
        lengths = struct.pack("!II", 16 + len(headers) + len(payload), len(headers))
        frame = lengths + struct.pack("!I", zlib.crc32(lengths)) + headers + payload.encode()
        frames += frame + struct.pack("!I", zlib.crc32(frame))
    return frames

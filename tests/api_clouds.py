"""What Bedrock, Vertex and Foundry reject before a request reaches the model."""

import json
import re

from tests.api_rules import require

BEDROCK = re.compile(r"/model/(.+)/invoke(-with-response-stream)?")
VERTEX = re.compile(
    r"/v1/projects/[\w-]+/locations/([\w-]+)/publishers/anthropic/models/(.+):(raw|streamRaw)Predict"
)
MANTLE, FOUNDRY = "/mantle/anthropic", "/foundry/anthropic"
NEWEST = ("claude-opus-5-6", "claude-sonnet-5-6", "claude-fable-5-2")


def environment(url):
    """Dummy credentials for each cloud, and nowhere to look for others."""
    return {
        "ANTHROPIC_BEDROCK_BASE_URL": url,
        "ANTHROPIC_BEDROCK_MANTLE_BASE_URL": url + MANTLE,
        "AWS_BEARER_TOKEN_BEDROCK": "dummy-bedrock-key",
        "AWS_REGION": "us-east-1",
        "ANTHROPIC_VERTEX_BASE_URL": f"{url}/v1",
        "ANTHROPIC_VERTEX_PROJECT_ID": "dummy-project",
        "CLOUD_ML_REGION": "global",
        "ANTHROPIC_FOUNDRY_BASE_URL": url + FOUNDRY,
        "ANTHROPIC_FOUNDRY_API_KEY": "dummy-foundry-key",
    }


def as_message_request(path, headers, body):
    """The Messages request inside a cloud's, or None if the path is no cloud's."""
    if found := BEDROCK.fullmatch(path):
        require("stream" not in body, "stream: Extra inputs are not permitted")
        area, _, model = found[1].rpartition("/")[2].rpartition("anthropic.")
        require(area, "Invocation with on-demand throughput isn't supported. Use a profile.")
        require(not re.search(r"-4-[0-6]", model), "anthropic_version: not supported")
        return _unwrapped(headers, body, model) | ({"stream": True} if found[2] else {})
    if found := VERTEX.fullmatch(path):
        require(body.get("stream", False) == (found[3] != "raw"), "stream: does not fit the path")
        is_there = found[1] in ("global", "us", "eu") or found[2] not in NEWEST
        require(is_there and not re.search(r"-\d{8}", found[2]), "Publisher Model not found", 404)
        return _unwrapped(headers, body, found[2].partition("@")[0])
    if path == f"{MANTLE}/v1/messages":
        require(headers.get("authorization"), "no credentials", 403)
        model = body["model"].removeprefix("anthropic.")
        require(model != body["model"] and model not in NEWEST, "no such model", 404)
        return body | {"model": model}
    if path == f"{FOUNDRY}/v1/messages":
        require(headers.get("api-key") or headers.get("authorization"), "no key", 401)
        return body
    return None


def _unwrapped(headers, body, model):
    require(headers.get("authorization"), "no credentials", 403)
    require("model" not in body, "model: Extra inputs are not permitted")
    require(body.pop("anthropic_version", None), "anthropic_version: Field required")
    require('"type": "url"' not in json.dumps(body), "URL sources are not supported")
    return body | {"model": model}

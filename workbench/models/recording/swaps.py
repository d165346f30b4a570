"""What a variant replaces in the calls that the user's own agent makes."""

import re
from collections.abc import Iterator, Mapping

from workbench.models.calls import SNAPSHOT_DATE, encode
from workbench.models.providers import PROVIDERS, plain_name
from workbench.models.providers.anthropic import Anthropic
from workbench.models.recording.requests import SeenRequest
from workbench.records.errors import FatalError
from workbench.records.variant import Variant

AGENT_SDK = "claude-cli/"


class Swaps:
    def __init__(self, variant: Variant) -> None:
        self._variant = variant
        self._tools = {*variant.tool_descriptions, *variant.hidden_tools, *variant.muted_tools}
        self.wanted = {
            *(name for name in ("model", "system", "effort") if getattr(variant, name) is not None),
            *(_label("model", name) for name in variant.model_swaps),
            *(_label("system", passage) for passage in variant.system_edits),
            *(_label("tool", name) for name in self._tools),
        }
        """A label for each. Every one of them must apply to some call."""

    def apply(self, request: SeenRequest) -> None:
        if not self.wanted:
            return
        url, before = request.url, encode(request.body)
        request.swapped = {
            *self._swap_model(request),
            *self._swap_system(request),
            *self._swap_effort(request),
            *self._swap_tools(request),
        }
        if (content := encode(request.body)) == before and request.url == url:
            return
        if request.is_signed:
            raise FatalError(
                f"The calls of variant {self._variant.name!r} are signed with AWS credentials, so "
                "nothing in them can be swapped. Set AWS_BEARER_TOKEN_BEDROCK, or make the change "
                "in the agent's code."
            )
        request.content = content

    def _swap_model(self, request: SeenRequest) -> Iterator[str]:
        label, model = "model", self._variant.model
        if choices := self._variant.model_swaps:
            plain = plain_name(request.model)
            names = (request.model, request.name, plain, SNAPSHOT_DATE.sub("", plain))
            own = next(filter(choices.get, names), "")
            label, model = _label("model", own), choices.get(own)
        prefix, _, name = (model or "").partition(":")
        # The call goes where the agent sends it, so it cannot reach another provider's model.
        if model and (prefix == request.route.prefix or prefix not in PROVIDERS):
            request.rename(name if prefix in PROVIDERS else model)
            if request.headers.get("user-agent", "").startswith(AGENT_SDK):
                _think_as_it_can(request)
            yield label

    def _swap_system(self, request: SeenRequest) -> Iterator[str]:
        dialect, body = request.route.dialect, request.body
        text, edits = self._variant.system, self._variant.system_edits
        places = list(dialect.system_places(body))
        if text is not None:
            for holder, key in places:  # the last is kept, with any marker for caching
                holder[key] = text if holder is places[-1][0] else ""
            if not places:
                dialect.add_system(body, text)
            yield "system"
        for holder, key in places if edits else ():
            yield from (_label("system", old) for old in edits if old in holder[key])
            holder[key] = with_edits(holder[key], edits)
        if text is not None or edits:
            dialect.drop_blank_system(body)

    def _swap_effort(self, request: SeenRequest) -> Iterator[str]:
        if effort := self._variant.effort:
            holder, (*outer, key) = request.body, request.route.dialect.effort
            for name in outer:
                holder[name] = holder.get(name) or {}
                holder = holder[name]
            holder[key] = effort
            yield "effort"

    def _swap_tools(self, request: SeenRequest) -> Iterator[str]:
        variant, dialect, body = self._variant, request.route.dialect, request.body
        for tool in request.tools:
            if (name := tool.get("name", "")) in self._tools:
                yield _label("tool", name)
            if name in variant.tool_descriptions:
                tool["description"] = variant.tool_descriptions[name]
        if variant.hidden_tools and body.get("tools"):
            hidden = variant.hidden_tools
            body["tools"] = [t for t in body["tools"] if dialect.tool(t).get("name") not in hidden]
            choice = body.get("tool_choice")
            if isinstance(choice, dict) and dialect.tool(choice).get("name") in hidden:
                del body["tool_choice"]
            for key in () if body["tools"] else ("tools", "tool_choice", "parallel_tool_calls"):
                body.pop(key, None)
        for name, (holder, key) in dialect.result_places(body) if variant.muted_tools else ():
            if name in variant.muted_tools:
                holder[key] = ""


def _think_as_it_can(request: SeenRequest) -> None:
    """The Claude Agent SDK chose these for the old model, and would choose others for the new."""
    traits, body = Anthropic.traits(plain_name(request.model)), request.body
    if traits is None:
        return
    if "thinking" in body and body["thinking"].get("type") not in traits.thinking:
        budgeted = {"type": "enabled", "budget_tokens": body["max_tokens"] - 1}
        body["thinking"] = {"type": "adaptive"} if "adaptive" in traits.thinking else budgeted
    if body.get("output_config", {}).get("effort") not in (None, *traits.efforts):
        del body["output_config"]["effort"]


def with_edits(text: str, edits: Mapping[str, str]) -> str:
    """In one pass, so that a new passage is never edited in its turn."""
    passages = "|".join(map(re.escape, sorted(edits, key=len, reverse=True)))
    return re.sub(passages, lambda found: edits[found[0]], text) if edits else text


def _label(kind: str, name: str) -> str:
    return f"{kind} {name!r}"

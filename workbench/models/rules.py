"""What each Claude model is known to reject, so that it is refused before anything is paid for.

A model that is not listed is left to the API to judge.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from workbench.models.calls import Request
from workbench.models.prices import SNAPSHOT_DATE

EFFORTS = ("low", "medium", "high", "xhigh", "max")
EFFORTS_4_6 = ("low", "medium", "high", "max")
SMALLEST_THINKING_BUDGET = 1024
BOUNDS = (
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "maxItems",
)


@dataclass(frozen=True)
class Traits:
    cache_minimum: int = 512
    thinking: tuple[str, ...] = ("adaptive",)
    efforts: tuple[str, ...] = EFFORTS
    takes_prefill: bool = False
    thinks_at_top_efforts: bool = False


OPTIONAL = ("adaptive", "disabled")
TRAITS = {
    "opus-5-6": Traits(),
    "opus-5-5": Traits(),
    "sonnet-5-6": Traits(),
    "fable-5-2": Traits(),
    "fable-5-1": Traits(),
    "fable-5": Traits(),
    "sonnet-5-5": Traits(thinking=("adaptive", "between_tools"), thinks_at_top_efforts=True),
    "haiku-5-5": Traits(thinking=OPTIONAL, thinks_at_top_efforts=True),
    "opus-5": Traits(thinking=OPTIONAL, thinks_at_top_efforts=True),
    "sonnet-5": Traits(1024, OPTIONAL),
    "opus-4-8": Traits(1024, OPTIONAL),
    "opus-4-7": Traits(2048, OPTIONAL),
    "opus-4-6": Traits(4096, (*OPTIONAL, "enabled"), EFFORTS_4_6),
    "sonnet-4-6": Traits(1024, (*OPTIONAL, "enabled"), EFFORTS_4_6),
    "opus-4-5": Traits(4096, ("enabled", "disabled"), EFFORTS[:3], takes_prefill=True),
    "haiku-4-5": Traits(4096, ("enabled", "disabled"), (), takes_prefill=True),
}
THINKING_SETTINGS = {
    "adaptive": "thinking=True",
    "disabled": "thinking=False",
    "enabled": "a number of tokens, such as thinking=2048",
    "between_tools": 'thinking={"type": "between_tools"}',
}


def traits_of(model: str) -> Traits | None:
    name = SNAPSHOT_DATE.sub("", model).removeprefix("claude-")
    return TRAITS.get(name.replace("mythos", "fable"))


def claude_problems(request: Request) -> Iterator[str]:
    """Each setting that the API would reject, with its remedy."""
    model = request["model"]
    if "temperature" in request:
        yield f"{model} takes no temperature: Anthropic's API rejects it. Leave it out."
    traits = traits_of(model)
    if traits is None:
        return
    if "format" in request.get("output_config", ()):
        for problem in _schema_problems(request["output_config"]["format"]["schema"]):
            yield f"{model} rejects the output schema: {problem}"
    effort = request.get("output_config", {}).get("effort")
    if effort and effort not in traits.efforts:
        remedy = f"Choose from: {', '.join(traits.efforts)}." if traits.efforts else "Leave it out."
        yield f"{model} rejects effort={effort!r}. {remedy}"
    messages = request["messages"]
    if messages and messages[-1]["role"] == "assistant" and not traits.takes_prefill:
        yield f"{model} rejects a prefilled reply. End the messages with a user turn."
    if "thinking" in request:
        yield from _thinking_problems(request, traits, effort)


def _thinking_problems(request: Request, traits: Traits, effort: str | None) -> Iterator[str]:
    model, mode = request["model"], request["thinking"].get("type")
    if mode not in traits.thinking:
        choices = " or ".join(THINKING_SETTINGS[known] for known in traits.thinking)
        yield f"{model} rejects thinking of type {mode!r}. Leave thinking out, or give {choices}."
    elif mode == "enabled":
        tokens = request["thinking"].get("budget_tokens", 0)
        if not SMALLEST_THINKING_BUDGET <= tokens < request["max_tokens"]:
            yield (
                f"{model} rejects a thinking budget of {tokens} tokens. Give at least "
                f"{SMALLEST_THINKING_BUDGET}, and less than max_tokens ({request['max_tokens']})."
            )
    elif mode != "adaptive" and traits.thinks_at_top_efforts and effort in ("xhigh", "max"):
        yield f"{model} must think at effort={effort!r}. Lower the effort, or leave thinking out."


def _schema_problems(schema: object) -> Iterator[str]:
    if not isinstance(schema, dict):
        return
    if schema.get("type") == "object" and schema.get("additionalProperties") is not False:
        yield 'every object in it needs "additionalProperties": false. Add that.'
    for keyword in filter(schema.__contains__, BOUNDS):
        yield f"{keyword!r} is not supported. Take it out, and test the bound with a check."
    children = [schema.get("items"), *schema.get("anyOf", ()), *schema.get("allOf", ())]
    for named in ("properties", "$defs", "definitions"):
        children += schema.get(named, {}).values()
    for child in children:
        yield from _schema_problems(child)

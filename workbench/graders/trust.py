"""When a judge may be trusted, and what the card says against it."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from workbench.models.calls import SNAPSHOT_DATE
from workbench.models.providers import plain_name, provider_of
from workbench.records.run import VariantInfo

LEAST_LABELS, LEAST_FAILURES = 30, 10
LEAST_AGREEMENT, LEAST_RECALL = 0.9, 0.8
UNCHECKED = "not yet checked against human labels"

CHEAP_MODEL = "claude-haiku-5-5"
# Opus 5.6 refuses organisations that keep no data. So does Fable, which judges only its own kind.
STRICT_MODEL, STRONGEST_MODEL = "claude-opus-5-5", "claude-fable-5-2"
TIERS = {"haiku": 1, "sonnet": 2, "opus": 3, "fable": 4, "mythos": 4}


class Trust(NamedTuple):
    trusted: bool
    words: str


def standing_on(pairs: Iterable[tuple[str, str]]) -> Trust:
    """From a person's and the judge's label on each output that the judge was not tuned on."""
    labelled = list(pairs)
    if not labelled:
        return Trust(False, UNCHECKED)
    agreed = sum(human == judge for human, judge in labelled)
    on_failures = [judge for human, judge in labelled if human == "fail"]
    caught, total, failures = on_failures.count("fail"), len(labelled), len(on_failures)
    facts = (
        f"agrees with {agreed} of {total} held-out human labels "
        f"and catches {caught} of {failures} failures"
    )
    if total < LEAST_LABELS or failures < LEAST_FAILURES:
        needs = f"{LEAST_LABELS} labels, {LEAST_FAILURES} of them failures"
        return Trust(False, f"too few labels to trust: {facts}; it takes {needs}")
    if agreed / total < LEAST_AGREEMENT or caught / failures < LEAST_RECALL:
        needs = f"{LEAST_AGREEMENT:.0%} and {LEAST_RECALL:.0%}"
        return Trust(False, f"not trusted: {facts}; it takes {needs}")
    return Trust(True, f"trusted: {facts}")


def strict_model_for(variants: Iterable[VariantInfo]) -> str:
    """At least as capable as each agent whose model is known."""
    tiers = [_tier(model) or 0 for model in _models(variants)]
    return STRONGEST_MODEL if max(tiers, default=0) > TIERS["opus"] else STRICT_MODEL


def cautions(judges: Sequence[str], variants: Iterable[VariantInfo]) -> Iterator[str]:
    """`judges` are the models of one ladder, cheapest first."""
    agents = _models(variants)
    for judge in judges:
        subject = judge if judge == judges[-1] else f"{judge}, which can pass an answer alone,"
        if any(_undated(agent) == _undated(judge) for agent in agents):
            yield f"{subject} is the same model as an agent, and may favour its own answers"
        if stronger := [agent for agent in agents if _is_weaker(judge, agent)]:
            yield f"{subject} is weaker than the agent {stronger[0]}"


def family(model: str) -> str:
    """Such as "claude" or "gpt", whichever provider serves it."""
    name = plain_name(model).casefold()
    return "claude" if "claude" in name else name.split("-")[0].rstrip("0123456789.")


def _models(variants: Iterable[VariantInfo]) -> list[str]:
    return [str(info.settings["model"]) for info in variants if "model" in info.settings]


def _undated(model: str) -> str:
    return SNAPSHOT_DATE.sub("", plain_name(model))


def _tier(model: str) -> int | None:
    """Only Claude's lines are ranked, with local models below them."""
    if provider_of(model).is_local:
        return 0
    return next((tier for line, tier in TIERS.items() if line in model), None)


def _is_weaker(judge: str, agent: str) -> bool:
    own, other = _tier(judge), _tier(agent)
    if own is None or other is None:
        return False
    return own < other or (own == other > 0 and _version(judge) < _version(agent))


def _version(model: str) -> list[float]:
    return [int(part) for part in _undated(model).split("-") if part.isdecimal()] or [math.inf]

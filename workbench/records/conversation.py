"""What a trial keeps of its conversation with a simulated user."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NotRequired, TypedDict

from workbench.records.trial import SIMULATED, ToolCall, Trial


class Message(TypedDict):
    """What one side said to the other: no thinking, and no tool calls."""

    role: str
    content: str


class Simulation(TypedDict):
    """In a trial's metadata, under `SIMULATED`."""

    played_by: str
    fingerprint: str
    """Of the simulator, its reviewer and the cap on turns."""
    cost_usd: float | None
    """Of the simulator and its reviewer, with the agent's known cost in thrown-away draws."""
    strayed: list[str]
    """Why each earlier draw was thrown away."""
    thrown_away_usd: float | None
    """Their part of the cost."""
    messages: NotRequired[list[Message]]
    given: NotRequired[int]
    """How many of the messages came with the case."""
    calls_so_far: NotRequired[list[int]]
    """For each message, how many tool calls came before it."""
    answers: NotRequired[dict[str, Any]]
    """What the two models answered and cost, by the request's digest, for a replay."""


WORDS = ("messages", "given", "calls_so_far", "answers")
"""What pruning deletes."""


def simulations(trials: Sequence[Trial]) -> list[Simulation]:
    return [trial.metadata[SIMULATED] for trial in trials if SIMULATED in trial.metadata]


def without_words(metadata: Mapping[str, Any]) -> Mapping[str, Any]:
    if SIMULATED not in metadata:
        return metadata
    kept = {name: value for name, value in metadata[SIMULATED].items() if name not in WORDS}
    return {**metadata, SIMULATED: kept}


def timeline(trial: Trial) -> Iterator[Message | ToolCall]:
    """A conversation's messages, with each tool call where it was made."""
    done = 0
    counts = trial.metadata[SIMULATED]["calls_so_far"] if trial.conversation else ()
    for message, so_far in zip(trial.conversation, counts, strict=True):
        yield from trial.tool_calls[done:so_far]
        yield Message(role=message["role"], content=message["content"])
        done = so_far
    yield from trial.tool_calls[done:]

"""Make one trial."""

from workbench.agents.agent_sdk import SdkAgent
from workbench.agents.base import Agent, AgentMaker
from workbench.agents.builtin import BuiltInAgent
from workbench.agents.command import CommandAgent
from workbench.agents.watched import FunctionAgent
from workbench.records.variant import Variant


def make_agent(variant: Variant) -> Agent:
    """The agent for a variant, fingerprinted as its functions stand now."""
    if isinstance(variant.task, AgentMaker):
        return variant.task.agent(variant)
    if variant.url:
        from workbench.agents.http import HttpAgent  # aiohttp is slow to import

        return HttpAgent(variant)
    if variant.command:
        return CommandAgent(variant)
    if variant.task:
        return FunctionAgent(variant)
    return SdkAgent(variant) if variant.agent_sdk else BuiltInAgent(variant)

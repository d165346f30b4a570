"""What a scheduled report needs where it runs: the workbench's extras, and variables."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from workbench.agents.mcp_tools import MCP
from workbench.formats.tables import read_document
from workbench.models.providers import PROVIDERS, provider_of
from workbench.models.providers.base import Provider
from workbench.records.errors import own_distribution, refuse
from workbench.studies.experiment_file import VARIABLE
from workbench.studies.running import Design

OF_THE_MACHINE = {"HOME", "PATH", "PWD", "USER"}
OF_PHOENIX = {"PHOENIX_COLLECTOR_ENDPOINT", "PHOENIX_API_KEY", "PHOENIX_CLIENT_HEADERS"}
REMOTE = [provider for provider in PROVIDERS.values() if not provider.is_local]
URL_VARIABLES = {provider.url_variable for provider in REMOTE}


def _key_variable(provider: type[Provider]) -> str:
    token = f"{provider.prefix.upper()}_AUTH_TOKEN"
    return token if os.environ.get(token) else f"{provider.prefix.upper()}_API_KEY"


@dataclass
class Needs:
    variables: set[str]
    extras: set[str] = field(default_factory=set)

    @property
    def optional(self) -> set[str]:
        """The webhook for alerts, and what the user's own code is likeliest to read."""
        usual = {"WORKBENCH_WEBHOOK", *URL_VARIABLES, *map(_key_variable, REMOTE)}
        return usual - self.variables

    def add_model(self, model: str, base_url: str | None, api_key_env: str | None) -> None:
        provider = provider_of(model)
        self.extras |= {provider.prefix} & {
            *own_distribution().metadata.get_all("Provides-Extra", [])
        }
        if api_key_env:
            self.variables.add(api_key_env)
        if provider in REMOTE and provider.is_own_address(base_url):
            self.variables.add(api_key_env or _key_variable(provider))
            self.add_if_set([provider.url_variable, f"{provider.prefix.upper()}_CUSTOM_HEADERS"])

    def add_if_set(self, names: Iterable[str]) -> None:
        self.variables |= set(filter(os.environ.get, names)) - OF_THE_MACHINE


def needs_of(experiment: Path | None, night: Design | None, named: list[str]) -> Needs:
    """`named` holds the variables that the user's own code reads."""
    refuse(
        "--env takes the name of a variable, not its value, as in --env DATABASE_URL."
        for name in named
        if not (name.isascii() and name.isidentifier())
    )
    needs = Needs(set(named) - OF_THE_MACHINE)
    if not (experiment and night):
        return needs
    # The file has loaded, so a ${NAME} that is not set is only text, as in a prompt.
    needs.add_if_set(VARIABLE.findall(str(read_document(experiment))))
    agent = night.variants[0]
    if agent.model:
        needs.add_model(agent.model, agent.base_url, agent.api_key_env)
    for request in night.set_up().requests(of_agents=False):
        needs.add_model(request["model"], request.get("base_url"), request.get("api_key_env"))
    uses = {
        "agent-sdk": agent.agent_sdk,
        "mcp": any(isinstance(tool, MCP) for tool in agent.tools),
        "phoenix": night.options.trace,
    }
    needs.extras |= {extra for extra, is_used in uses.items() if is_used}
    needs.add_if_set(OF_PHOENIX if night.options.trace else ())
    return needs

"""What a scheduled report needs where it runs: the workbench's extras, and variables."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from workbench.agents.mcp_tools import MCP
from workbench.formats.tables import read_document
from workbench.models.calls import Request
from workbench.models.providers import PROVIDERS, provider_of, resolve
from workbench.project import endpoints_as_written
from workbench.records.endpoint import VARIABLE, Endpoint
from workbench.records.errors import refuse
from workbench.studies.running import Design

OF_THE_MACHINE = {"HOME", "PATH", "PWD", "USER"}
OF_PHOENIX = {"PHOENIX_COLLECTOR_ENDPOINT", "PHOENIX_API_KEY", "PHOENIX_CLIENT_HEADERS"}
URL_VARIABLES = {provider.url_variable for provider in PROVIDERS.values()} - {""}
LIKELIEST = (PROVIDERS["anthropic"], PROVIDERS["openai"])


@dataclass
class Needs:
    variables: set[str]
    extras: set[str] = field(default_factory=set)

    @property
    def optional(self) -> set[str]:
        """The webhook for alerts, and what the user's own code is likeliest to read."""
        usual = {name for p in LIKELIEST for name in (p.url_variable, *p.variables(Endpoint()))}
        return {"WORKBENCH_WEBHOOK", *usual} - self.variables

    def add_model(self, request: Request) -> None:
        provider = provider_of(request["model"])
        self.extras |= {provider.extra} if provider.extra else set()
        self.variables |= provider.variables(resolve(request))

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
    needs.add_if_set(VARIABLE.findall(str(endpoints_as_written())))
    if not (experiment and night):
        return needs
    # The file has loaded, so a ${NAME} that is not set is only text, as in a prompt.
    needs.add_if_set(VARIABLE.findall(str(read_document(experiment))))
    agent, setup = night.variants[0], night.set_up()
    if agent.model and not agent.is_own:
        needs.add_model({"model": agent.model, **setup.agents[agent.name].routing})
    for provider in LIKELIEST if agent.kind in ("task", "command") else ():
        if os.environ.get(provider.key_variable):  # the user's own code is likely to be using it
            needs.variables |= provider.variables(Endpoint())
    users = setup.simulator.requests(setup.cases[0]) if setup.simulator else ()
    for request in (*setup.requests(of_agents=False), *users):
        needs.add_model(request)
    uses = {
        "agent-sdk": agent.agent_sdk,
        "mcp": any(isinstance(tool, MCP) for tool in agent.tools),
        "phoenix": night.options.trace,
    }
    needs.extras |= {extra for extra, is_used in uses.items() if is_used}
    needs.add_if_set(OF_PHOENIX if night.options.trace else ())
    return needs

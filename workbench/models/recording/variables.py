"""The environment variables that tell a program where its models are."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from workbench.models.providers import PROVIDERS

# The SDKs' own variable, then those that LangChain and LiteLLM read.
VARIABLES = {
    "anthropic": ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE"),
    "openai": ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
}
OF_CLOUDS = ("ANTHROPIC_VERTEX_BASE_URL", "ANTHROPIC_FOUNDRY_BASE_URL", "AZURE_OPENAI_ENDPOINT")
ASSIGNED = re.compile(r"^\s*(?:export\s+)?(\w+)\s*=[ \t]*[^\s#]", re.MULTILINE)


def servers_in(environment: Mapping[str, str]) -> dict[str, str]:
    """By variable, the server that it names. A provider with none set has its public one."""
    servers = {name: url for name in OF_CLOUDS if (url := environment.get(name, "").strip())}
    for prefix, names in VARIABLES.items():
        stated = {name: url for name in names if (url := environment.get(name, "").strip())}
        servers |= stated or {names[0]: PROVIDERS[prefix].default_url}
    return servers


def overruled(
    folders: Iterable[Path], environment: Mapping[str, str]
) -> Iterator[tuple[Path, str]]:
    """Each `.env` file and variable that names a server of which the environment knows nothing.

    A program that loads the file would find the proxy's address set, and keep that. Its calls and
    its key would then go to the public server.
    """
    unset = [names for names in VARIABLES.values() if not any(map(environment.get, names))]
    near = {place for folder in folders for place in (folder, *folder.parents)}
    for path in sorted(place / name for place in near for name in (".env", ".env.local")):
        if path.is_file():
            assigned = ASSIGNED.findall(path.read_text("utf-8-sig", errors="replace"))
            yield from ((path, name) for names in unset for name in names if name in assigned)

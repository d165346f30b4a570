"""The registry of providers, and where each call goes. Nothing here needs a key or an SDK."""

import pkgutil
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from typing import Any

from workbench.models.calls import Request
from workbench.models.providers.anthropic import Anthropic
from workbench.models.providers.base import Provider
from workbench.project import project_endpoints
from workbench.records.endpoint import Endpoint
from workbench.records.errors import refuse, suggest
from workbench.records.hashing import digest
from workbench.records.run import VariantInfo
from workbench.records.secrets import endpoint_identity

REGISTRY = (
    "anthropic:Anthropic",
    "openai:OpenAI",
    "local:Local",
    "bedrock:Bedrock",
    "vertex:Vertex",
    "foundry:Foundry",
)
PROVIDERS: dict[str, type[Provider]] = {
    provider.prefix: provider
    for provider in (pkgutil.resolve_name(f"{__name__}.{entry}") for entry in REGISTRY)
}
# Words before a colon. Ids such as `llama3:8b`, `anthropic.claude-v1:0` and ARNs have no prefix.
PREFIX = re.compile(r"^(?!arn:)([A-Za-z_ -]+):")
# What is assumed of a model that thinks unasked, or at each effort.
THINKING_TOKENS_AT = {
    None: 500,
    "low": 150,
    "medium": 500,
    "high": 1200,
    "xhigh": 3000,
    "max": 6000,
}

Endpoints = Mapping[str, Mapping[str, Any]]
"""By provider, the settings of its endpoint."""


def provider_of(model: str) -> type[Provider]:
    """Anthropic, unless the model has another's prefix. `prefix_problem` finds a wrong one."""
    prefix, colon, _ = model.partition(":")
    return PROVIDERS.get(prefix, Anthropic).serving(model) if colon else Anthropic


def split_model(model: str) -> tuple[str, str]:
    """The provider's prefix, and its own name for the model."""
    provider = provider_of(model)
    return provider.prefix, provider.name_of(model)


def plain_name(model: str) -> str:
    """The name under any provider: without a prefix, a gateway's `maker/` or a cloud's marks."""
    return provider_of(model).maker_name(PREFIX.sub("", model).rpartition("/")[2])


def checked(endpoints: Endpoints) -> Endpoints:
    remote = [prefix for prefix, provider in PROVIDERS.items() if not provider.is_local]
    refuse(
        f"endpoints names {prefix!r}, which is no provider. {suggest(prefix.lower(), remote)}"
        for prefix in endpoints
        if prefix not in remote
    )
    return endpoints


def through(endpoints: Endpoints, model: str, own: Endpoint) -> Endpoint:
    """An agent's or a judge's own endpoint, completed by what is stated for its provider."""
    stated = checked(endpoints).get(provider_of(model).prefix) if endpoints else None
    return own.over(Endpoint.of(stated).restored()) if stated else own


def resolve(request: Mapping[str, Any]) -> Endpoint:
    """Where a request goes, once the project has had its say."""
    return through(project_endpoints(), request["model"], Endpoint.of(request).restored())


def endpoint_of(
    model: str, base_url: str | None = None, headers: Mapping[str, str] | None = None
) -> str:
    """A digest of where a model's calls would go now."""
    return destination({"model": model, "base_url": base_url, "headers": headers})


def destination(request: Mapping[str, Any]) -> str:
    """A digest of where a request would go now. Which key pays for it does not matter."""
    provider, endpoint = provider_of(request["model"]), resolve(request)
    url = provider.url(endpoint.base_url).rstrip("/")
    return digest([provider.prefix, endpoint_identity(url, endpoint.headers)])


def routing(
    model: str, variants: Sequence[VariantInfo], own: Endpoint | None = None
) -> dict[str, Any]:
    """Where a judge's or adviser's calls go, so that a private server's data stays with it.

    Unless it has a URL of its `own`, that is the variants' endpoint: the provider itself if one
    of them uses that, and else the first one's.
    """
    provider, stated = provider_of(model), _stated_for(variants)
    theirs = [
        through(stated, model, Endpoint.of(settings).restored())
        for other, settings in _models(variants)
        if provider_of(other).prefix == provider.prefix
    ]
    shared = min(
        theirs or [through(stated, model, Endpoint())],
        key=lambda e: (not provider.is_own_address(e.base_url), bool(e.chosen())),
    )
    return (through(stated, model, own.restored().over(shared)) if own else shared).chosen()


def default_model(usual: str, variants: Sequence[VariantInfo]) -> str:
    """The `usual` judge or adviser, or the nearest to it where the agents' data already goes."""
    stated, models = _stated_for(variants), _models(variants)
    anywhere = {**project_endpoints(), **stated}
    if any(provider_of(model) is provider_of(usual) for model, _ in models):
        return usual
    for model, settings in models:
        endpoint = resolve(
            {"model": model} | through(stated, model, Endpoint.of(settings)).chosen()
        )
        if provider_of(model).is_private(endpoint.base_url):
            return provider_of(model).in_place_of(usual, model)
    if provider_of(usual).prefix not in anywhere:
        for prefix, settings in checked(anywhere).items():
            if PROVIDERS[prefix].is_private(settings.get("base_url")):
                return PROVIDERS[prefix].in_place_of(usual, None)
    return usual


def _models(variants: Sequence[VariantInfo]) -> list[tuple[str, Mapping[str, Any]]]:
    """A model that is swapped into the user's own agent says nothing of where its calls go."""
    ours = (v.settings for v in variants if v.settings.keys().isdisjoint(("task", "command")))
    return [(str(settings["model"]), settings) for settings in ours if "model" in settings]


def _stated_for(variants: Sequence[VariantInfo]) -> Endpoints:
    """The option `endpoints` of the run that they were in."""
    return next((v.settings["endpoints"] for v in variants if "endpoints" in v.settings), {})


def prefix_problem(model: str) -> str | None:
    found = PREFIX.match(model)
    if not found or found[1] in PROVIDERS:
        return None
    spellings = [f"{prefix}:" for prefix in PROVIDERS]
    return (
        f"{model} starts with {found[0]!r}, which is no provider. "
        f"{suggest(found[0].lower(), spellings)} Where an id holds a colon, put its provider first."
    )


def request_problems(request: Request, *, batch: bool = False) -> Iterator[str]:
    """Whatever is known to doom the request, each with its remedy."""
    model, provider = request["model"], provider_of(request["model"])
    if problem := prefix_problem(model):
        yield problem
        return
    if not provider.name_of(model).strip():
        yield f"{model} names no model. Put its id after the colon."
        return
    yield from provider.problems(request)
    if batch and not provider.has_batches:
        yield f"batch=True needs Anthropic's own API, not {model}. Leave it out."


def likely_thinking(request: Request) -> int:
    """A guess at the tokens that the model spends on thinking, which are billed as output."""
    model, thinking = request["model"], request.get("thinking", {})
    effort = request.get("output_config", {}).get("effort")
    if thinking.get("type") in ("disabled", "between_tools"):
        return 0
    if not (thinking or provider_of(model).thinks_unasked(model, effort)):
        return 0
    return int(thinking.get("budget_tokens", 0)) // 2 or THINKING_TOKENS_AT[effort]


def known_models() -> list[str]:
    """The models to offer in a menu, or in place of a misspelt one."""
    return [model for provider in PROVIDERS.values() for model in provider.models]


def is_retired(model: str) -> bool:
    return provider_of(model).is_retired(model)


def retires_on(model: str) -> date | None:
    """The announced day. This alone may import the provider's SDK, which holds the notices."""
    return provider_of(model).retires_on(model)

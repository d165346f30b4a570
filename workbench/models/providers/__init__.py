"""The registry of providers. Nothing here needs a key or imports an SDK."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import date

from workbench.models.calls import ROUTING, Request
from workbench.models.providers.anthropic import Anthropic
from workbench.models.providers.base import Provider
from workbench.models.providers.local import Local
from workbench.models.providers.openai import OpenAI
from workbench.records.errors import InputError, suggest
from workbench.records.hashing import digest
from workbench.records.run import VariantInfo
from workbench.records.secrets import MASK, endpoint_identity

PROVIDERS: dict[str, type[Provider]] = {
    Anthropic.prefix: Anthropic,
    OpenAI.prefix: OpenAI,
    Local.prefix: Local,
}
# Words before a colon. Ids such as `llama3:8b`, `anthropic.claude-v1:0` and ARNs have no prefix.
PREFIX = re.compile(r"^(?!arn:)([A-Za-z_ -]+):")


def provider_of(model: str) -> type[Provider]:
    """Anthropic, unless the model has another's prefix. `prefix_problem` finds a wrong one."""
    prefix, colon, _ = model.partition(":")
    return PROVIDERS.get(prefix, Anthropic) if colon else Anthropic


def split_model(model: str) -> tuple[str, str]:
    """The provider's prefix, and its own name for the model."""
    provider = provider_of(model)
    return provider.prefix, provider.name_of(model)


def plain_name(model: str) -> str:
    """The name under any provider: without a prefix or a gateway's `maker/`."""
    return PREFIX.sub("", model).rpartition("/")[2]


def endpoint_of(model: str, base_url: str | None = None) -> str:
    """A digest of where a model's calls would go now."""
    provider = provider_of(model)
    return digest([provider.prefix, endpoint_identity(provider.url(base_url).rstrip("/"), {})])


def routing(model: str, variants: Iterable[VariantInfo]) -> dict[str, str]:
    """Where a judge's or adviser's calls go, so that a private server's data stays with it.

    That is the variants' own `base_url`, unless one of them already uses the provider itself.
    """
    provider = provider_of(model)
    own = [v.settings for v in variants if provider_of(str(v.settings.get("model"))) is provider]
    own = [settings for settings in own if "model" in settings]
    if not own or any(provider.is_own_address(settings.get("base_url")) for settings in own):
        return {}
    if MASK in own[0]["base_url"]:
        raise InputError(
            f"The calls to {model} would go to the variant's base_url, of which a part is kept "
            "secret. Give it whole, as wb.Judge(..., base_url=), or name another provider's model."
        )
    return {name: own[0][name] for name in ROUTING if name in own[0]}


def default_model(usual: str, variants: Sequence[VariantInfo]) -> str:
    """The `usual` judge or adviser; but an agent's own model, where only that is on its server."""
    models = [
        (info.settings["model"], info.settings) for info in variants if "model" in info.settings
    ]
    if any(provider_of(model) is provider_of(usual) for model, _ in models):
        return usual
    private = (m for m, own in models if provider_of(m).is_private(own.get("base_url")))
    return str(next(private, usual))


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
    yield from provider.problems(request)
    if batch and not provider.has_batches:
        yield f"batch=True needs Anthropic's models, not {model}. Leave it out."


def known_models() -> list[str]:
    """The models to offer in a menu, or in place of a misspelt one."""
    return [model for provider in PROVIDERS.values() for model in provider.models]


def is_retired(model: str) -> bool:
    return provider_of(model).is_retired(model)


def retires_on(model: str) -> date | None:
    """The announced day. This alone may import the provider's SDK, which holds the notices."""
    return provider_of(model).retires_on(model)

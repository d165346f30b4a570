"""Claude on Amazon Bedrock."""

import re
from collections.abc import Iterator
from typing import Any

from workbench.models.calls import Json, Request
from workbench.models.providers.base import Provider
from workbench.models.providers.clouds import Cloud, setting
from workbench.models.providers.sdk import LONGEST_UNSTREAMED
from workbench.records.endpoint import Endpoint
from workbench.records.errors import import_extra

MODEL_ID = re.compile(r"((?:[a-z-]+\.)?anthropic\.)(claude-.*?)(?:-v\d+(?::\d+)?)?$")
BEFORE_4_7 = re.compile(r"claude-(?:instant|v?[123]\b|\w+-4(?:-[0-6])?(?:-\d{8})?$)")
NOT_ON_MANTLE = re.compile(r"claude-(?:\w+-5-6|fable-5-2)$")
REGION = ("AWS_REGION", "AWS_DEFAULT_REGION")
AREAS = ("us", "eu")
STRONG_ON_MANTLE = "claude-opus-5-5"


class Bedrock(Cloud):
    prefix = extra = "bedrock"
    price_list = "aws"
    url_variable, key_variable = "ANTHROPIC_BEDROCK_BASE_URL", "AWS_BEARER_TOKEN_BEDROCK"
    other_variables = (*REGION, "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
    key_is_optional = True
    key_remedy = (
        "Set AWS_BEARER_TOKEN_BEDROCK, or sign in to AWS as a role that may call this model."
    )
    model_remedy = "Check the model's id, and that it is enabled in your account and region."
    client_name = "AsyncAnthropicBedrock"

    @classmethod
    def serving(cls, model: str) -> type[Provider]:
        """An id with no area is Mantle's, but no call goes round a server that the user set."""
        is_redirected = setting(Bedrock.url_variable) and not setting(Mantle.url_variable)
        return Mantle if cls.name_of(model).startswith("anthropic.") and not is_redirected else cls

    @classmethod
    def own_url(cls) -> str:
        return f"https://bedrock-runtime.{setting(*REGION)}.amazonaws.com"

    @classmethod
    def maker_name(cls, name: str) -> str:
        found = MODEL_ID.search(name)
        return found[2] if found else name

    @classmethod
    def problems(cls, request: Request) -> Iterator[str]:
        model, name = request["model"], cls.name_of(request["model"])
        plain = cls.maker_name(name)
        if BEFORE_4_7.match(plain):
            yield (
                f"{model} is older than Claude 4.7, and Anthropic's SDK no longer calls those on "
                "Bedrock. Use a newer model, such as bedrock:global.anthropic.claude-haiku-5-5."
            )
        elif (name == plain and name.startswith("claude-")) or _lacks_an_area(name, plain):
            yield (
                f"{model} does not say where it may run. Write bedrock:global.anthropic.{plain}, "
                "or put an area such as us in place of global."
            )
        elif not (name.startswith("arn:") or MODEL_ID.match(name)):
            yield (
                f"{model} is no id of Claude on Bedrock. Give one such as "
                "bedrock:global.anthropic.claude-sonnet-5-6, or an ARN."
            )
        yield from super().problems(request)

    @classmethod
    def in_place_of(cls, usual: str, agent: str | None) -> str:
        """In the agent's own area; with no agent, in the region's. It never widens to global."""
        if agent is None:
            area = setting(*REGION).partition("-")[0]
            agent = f"bedrock:{f'{area}.' * (area in AREAS)}anthropic.{STRONG_ON_MANTLE}"
        found = MODEL_ID.match(cls.name_of(agent))
        is_there = found and not _lacks_an_area(found[1], usual)
        return f"bedrock:{found[1]}{usual}" if found and is_there else agent

    def connect(self, model: str, endpoint: Endpoint, settings: Json) -> Any:
        if (key := self.key_for(endpoint)) is None:
            import_extra("boto3", "bedrock")
        # With a key and a URL the region is not used, and the client would go looking for one.
        region = setting(*REGION) or ("unused" if key and settings["base_url"] else None)
        return getattr(self._sdk, self.client_name)(api_key=key, aws_region=region, **settings)

    async def prepare(self, request: Request) -> None:
        if request["max_tokens"] > LONGEST_UNSTREAMED:
            import_extra("botocore", "bedrock")  # it reads the stream's frames


class Mantle(Bedrock):
    """Bedrock's other endpoint, which speaks the Messages API as it is."""

    url_variable = "ANTHROPIC_BEDROCK_MANTLE_BASE_URL"
    client_name = "AsyncAnthropicBedrockMantle"

    @classmethod
    def own_url(cls) -> str:
        return f"https://bedrock-mantle.{setting(*REGION)}.api.aws/anthropic"


def _lacks_an_area(name: str, plain: str) -> bool:
    return name.startswith("anthropic.") and bool(NOT_ON_MANTLE.match(plain))

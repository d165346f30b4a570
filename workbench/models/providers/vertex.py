"""Claude on Google Cloud's Vertex AI."""

import re
from collections.abc import Iterator
from typing import Any

from workbench.models.calls import Json, Request
from workbench.models.providers.clouds import Cloud, required, setting
from workbench.records.endpoint import Endpoint
from workbench.records.errors import import_extra

REGION, PROJECT = "CLOUD_ML_REGION", ("ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT")
WIDE_REGIONS = ("global", "us", "eu")
"""The newest models are served only in these."""
ONLY_WIDE = re.compile(r"claude-(?:\w+-5-6|fable-5-2)$")
DATED = re.compile(r"(claude-.*)-(\d{8})$")


class Vertex(Cloud):
    prefix = extra = "vertex"
    price_list = "google"
    url_variable = "ANTHROPIC_VERTEX_BASE_URL"
    other_variables = (REGION, *PROJECT, "GOOGLE_APPLICATION_CREDENTIALS")
    key_is_optional = True
    key_remedy = (
        "Run `gcloud auth application-default login`, or name a variable that holds an access "
        "token: api_key_env=."
    )
    model_remedy = (
        f"Check the model's id, that it is enabled in the project, and {REGION}: the newest "
        "models need global, us or eu."
    )

    @classmethod
    def own_url(cls) -> str:
        region = setting(REGION)
        if region in WIDE_REGIONS[1:]:
            return f"https://aiplatform.{region}.rep.googleapis.com/v1"
        return f"https://{region}-aiplatform.googleapis.com/v1".replace("//global-", "//")

    @classmethod
    def maker_name(cls, name: str) -> str:
        return name.partition("@")[0]

    @classmethod
    def problems(cls, request: Request) -> Iterator[str]:
        model, name = request["model"], cls.name_of(request["model"])
        if dated := DATED.match(name):
            yield f"{model} is Anthropic's spelling. Write vertex:{dated[1]}@{dated[2]}."
        if ONLY_WIDE.match(name) and not _is_wide():
            yield f"{model} is not served in {setting(REGION)}. Set {REGION} to global, us or eu."
        yield from super().problems(request)

    @classmethod
    def in_place_of(cls, usual: str, agent: str | None) -> str:
        return agent if agent and not _is_wide() else super().in_place_of(usual, agent)

    def connect(self, model: str, endpoint: Endpoint, settings: Json) -> Any:
        region = required("a region, such as global", model, REGION)
        project = required("a Google Cloud project", model, *PROJECT)
        if (token := self.key_for(endpoint)) is None:
            import_extra("google.auth", "vertex")
        return self._sdk.AsyncAnthropicVertex(
            region=region, project_id=project, access_token=token, **settings
        )


def _is_wide() -> bool:
    return setting(REGION) in ("", *WIDE_REGIONS)

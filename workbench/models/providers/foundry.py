"""Claude on Microsoft Foundry, where a model goes by the name of its deployment."""

from typing import Any

from workbench.models.calls import Json
from workbench.models.providers.clouds import Cloud, required, setting
from workbench.records.endpoint import Endpoint

RESOURCE = "ANTHROPIC_FOUNDRY_RESOURCE"


class Foundry(Cloud):
    prefix = "foundry"
    price_list = "azure"
    url_variable, key_variable = "ANTHROPIC_FOUNDRY_BASE_URL", "ANTHROPIC_FOUNDRY_API_KEY"
    other_variables = (RESOURCE,)
    fetches_media = True
    key_remedy = "Set ANTHROPIC_FOUNDRY_API_KEY to a key of that resource."
    model_remedy = "Deploy it under that name, or give the name of a deployment that you have."

    @classmethod
    def own_url(cls) -> str:
        return f"https://{setting(RESOURCE)}.services.ai.azure.com/anthropic"

    def connect(self, model: str, endpoint: Endpoint, settings: Json) -> Any:
        if not settings["base_url"]:
            required("the name of a resource", model, RESOURCE)
        key = self.key_for(endpoint) or required("a key", model, self.key_variable)
        settings["base_url"] = settings["base_url"] or self.own_url()
        return self._sdk.AsyncAnthropicFoundry(api_key=key, **settings)

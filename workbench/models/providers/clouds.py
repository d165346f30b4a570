"""What the clouds that serve Claude share. Each goes through its own client in Anthropic's SDK."""

import json
import os
from collections.abc import Iterator
from datetime import date

from workbench.models.calls import Json, Request, encode, media_in
from workbench.models.providers.anthropic import Anthropic
from workbench.records.endpoint import Endpoint
from workbench.records.errors import InputError


class Cloud(Anthropic):
    models = ()
    has_batches = False
    is_cloud = True
    fetches_media = False
    _credential_errors = (Exception,)  # each cloud's library has its own, and RuntimeError too

    @classmethod
    def problems(cls, request: Request) -> Iterator[str]:
        yield from super().problems(request)
        sources = {block["source"]["type"] for block in media_in(request["messages"])}
        if sources - {"base64"} and not cls.fetches_media:
            yield (
                f"{request['model']} cannot fetch an image or a document by its URL or file id. "
                "Put it into the case as base64."
            )

    @classmethod
    def in_place_of(cls, usual: str, agent: str | None) -> str:
        """An agent whose id does not say which model it is tells nothing of the others' ids."""
        return agent if agent and not cls.traits(agent) else f"{cls.prefix}:{usual}"

    @classmethod
    def retires_on(cls, model: str) -> date | None:
        """Each cloud has its own days, which the SDK does not know."""
        return None

    @classmethod
    def variables(cls, endpoint: Endpoint) -> set[str]:
        return set(filter(os.environ.get, cls.other_variables)) | super().variables(endpoint)

    def payload(self, body: Json) -> Json:
        """The client moves the model into the path, so it must be able to read the body."""
        return {"body": json.loads(encode(body))}


def setting(*variables: str) -> str:
    """The value of the first of these that is set."""
    return next(filter(None, (os.environ.get(name, "").strip() for name in variables)), "")


def required(what: str, model: str, *variables: str) -> str:
    if not (value := setting(*variables)):
        raise InputError(f"{model} needs {what}. Set {variables[0]}.")
    return value

"""OpenAI through its Responses API, and any server that speaks its chat completions."""

import re
from urllib.parse import urlsplit

from workbench.models.calls import SNAPSHOT_DATE, Json, Request, encode
from workbench.models.providers.base import NO_KEY, Answer
from workbench.models.providers.chat import from_chat, noting_a_cut, to_chat
from workbench.models.providers.responses import can_carry, from_response, to_response
from workbench.models.providers.sdk import LONGEST_UNSTREAMED, SdkProvider
from workbench.models.providers.streams import whole_completion, whole_response
from workbench.records.endpoint import Endpoint
from workbench.records.errors import InputError, WorkbenchError, import_extra

AZURE_HOSTS = (".openai.azure.com", ".cognitiveservices.azure.com")
OPENAI_HOSTS = ("api.openai.com", *AZURE_HOSTS)
# A self-hosted server queues what it cannot run, and that wait would count as the trial's time.
MOST_IN_FLIGHT_ELSEWHERE = 16
THINKERS = re.compile(
    r"\b(?:o\d|gpt-(?:[5-9]|oss)|r1|qwq|qwen3|gemini|deepseek|grok|claude|magistral)|think|reason",
    re.I,
)
NO_TOOLS_IN_CHAT = re.compile(r"gpt-(?:5\.[4-9]|5\.\d\d|[6-9])")
ASKS_FOR_RESPONSES = re.compile(r"v1/responses|Responses API", re.I)
NO_SUCH_PATH = re.compile(r"HTTP (?:404|405|501):")
RETIRED = {"gpt-5"}


class OpenAI(SdkProvider):
    prefix = price_list = sdk_name = extra = "openai"
    default_url, url_variable = "https://api.openai.com/v1", "OPENAI_BASE_URL"
    key_variable = "OPENAI_API_KEY"

    @classmethod
    def needs_room_to_think(cls, model: str) -> bool:
        return bool(THINKERS.search(model))

    @classmethod
    def is_retired(cls, model: str) -> bool:
        return SNAPSHOT_DATE.sub("", cls.name_of(model)) in RETIRED

    def __init__(self, model: str, endpoint: Endpoint) -> None:
        self._sdk = import_extra("openai", "openai")
        url, key = self.url(endpoint.base_url), self.key_for(endpoint)
        self.set_address(url, endpoint, key)
        parts = urlsplit(url)
        is_openai = (parts.hostname or "").endswith(OPENAI_HOSTS)
        if is_openai and not key:
            raise InputError(
                f"No key was found for {self.address}. Set {self.key_variable} or, for another "
                f"compatible server, give base_url= or set {self.url_variable}."
            )
        if not is_openai:
            self.most_in_flight = MOST_IN_FLIGHT_ELSEWHERE
        # Under one of Azure's deployments there are only chat completions.
        self._prefers_responses = is_openai and "/deployments/" not in parts.path
        self._uses_responses: dict[str, bool] = {}
        """By model, what the server has made known."""
        # OpenAI's reasoning models reject the older name; other servers may ignore the newer one.
        self._limit_field = "max_completion_tokens" if is_openai else "max_tokens"
        # The SDK fills these in from the environment.
        usual = {"OpenAI-Organization": None, "OpenAI-Project": None}
        settings = self.client_settings(endpoint, usual)
        if key and ((parts.hostname or "").endswith(AZURE_HOSTS) or "api-version=" in parts.query):
            settings["default_headers"] = {"api-key": key} | settings["default_headers"]
        settings["base_url"] = url.partition("?")[0]
        self._client = self._sdk.AsyncOpenAI(api_key=key or NO_KEY, **settings)

    def payload(self, body: Json) -> Json:
        return {"content": encode(body), "options": {"security": {"bearer_auth": True}}}

    async def send(self, request: Request) -> Answer:
        """A proxy may stand in front of OpenAI, so a server's word overrules the first choice."""
        model, limit_field = request["model"], self._limit_field
        needs_them = bool(request.get("tools") and NO_TOOLS_IN_CHAT.match(self.name_of(model)))
        is_settled = model in self._uses_responses
        responds = self._uses_responses.get(model, self._prefers_responses or needs_them)
        responds = responds and can_carry(request)
        try:
            return await (self._respond(request) if responds else self._chat(request, limit_field))
        except WorkbenchError as failure:
            said = str(failure)
            sign = NO_SUCH_PATH if responds else ASKS_FOR_RESPONSES
            if sign.search(said) and not is_settled and can_carry(request):
                self._uses_responses[model] = not responds
            elif not responds and limit_field == "max_tokens" and "max_completion_tokens" in said:
                self._limit_field = "max_completion_tokens"
            else:
                raise
        return await self.send(request)

    async def _respond(self, request: Request) -> Answer:
        model = request["model"]
        body = to_response(request, self.name_of(model), thinks=self.needs_room_to_think(model))
        if request["max_tokens"] > LONGEST_UNSTREAMED:
            body["stream"] = True
        reply, headers = await self.post("/responses", body, model, whole_response)
        return self.read(reply, model, from_response), headers

    async def _chat(self, request: Request, limit_field: str) -> Answer:
        model = request["model"]
        body = to_chat(request, self.name_of(model), limit_field)
        if request["max_tokens"] > LONGEST_UNSTREAMED:
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        reply, headers = await self.post("/chat/completions", body, model, whole_completion)
        return noting_a_cut(self.read(reply, model, from_chat), body), headers

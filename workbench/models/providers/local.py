"""A model on this machine, served by a child process that later runs share."""

from __future__ import annotations

import asyncio
import atexit
import json
import os
import secrets
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from workbench.models.calls import Json, Request, encode, media_in
from workbench.models.providers.base import Answer, Provider
from workbench.models.providers.chat import from_chat, to_chat
from workbench.project import locate
from workbench.records.endpoint import Endpoint
from workbench.records.errors import FatalError, InputError, import_extra, suggest

if TYPE_CHECKING:
    import aiohttp

SHORT_NAMES = {
    "smollm2-135m": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "smollm2-360m": "HuggingFaceTB/SmolLM2-360M-Instruct",
    "smollm2-1.7b": "HuggingFaceTB/SmolLM2-1.7B-Instruct",
}
# The child gets none of these: it needs no key, and must not be reconfigured behind our back.
WITHHELD_VARIABLES = ("ANTHROPIC_", "OPENAI_", "LLAMA_")
LOG_TAIL = 600
NO_TOOLS = (
    "{} has no place for tools in its chat template, and would run without them. Leave the tools "
    "out, or use a model that takes them."
)


def source_of(model: str) -> str:
    """The Hugging Face id or absolute path that `local:NAME` stands for."""
    name = Local.name_of(model)
    if name.lower().endswith(".gguf"):
        if not locate(name).is_file():
            raise InputError(f"{model}: there is no such file. Check the path.")
        return str(locate(name).resolve())
    if name.lower() not in SHORT_NAMES and name.count("/") != 1:
        raise InputError(
            f"{model} is not known. {suggest(name.lower(), SHORT_NAMES)} A Hugging Face id or "
            "the path of a .gguf file will do, too."
        )
    return SHORT_NAMES.get(name.lower(), name)


class ModelServer:
    """The child process. `ready` gives its address once the model is loaded."""

    def __init__(self, source: str) -> None:
        self.key = secrets.token_urlsafe(32)
        self.ready: Future[Json] = Future()
        self.ready.set_running_or_notify_cancel()  # so that no single waiter can cancel it
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - it lasts as long as the process
        environment = {k: v for k, v in os.environ.items() if not k.startswith(WITHHELD_VARIABLES)}
        self.process = subprocess.Popen(
            [sys.executable, "-m", "workbench.models.local_server", source],
            cwd=Path(__file__).parents[3],
            env=environment | {"WORKBENCH_LOCAL_KEY": self.key},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            start_new_session=True,  # Ctrl-C stops the run, and leaves the model loaded
        )
        atexit.register(self.stop)
        threading.Thread(target=self._listen, daemon=True).start()

    def stop(self) -> None:
        with self.process:
            self.process.kill()

    def log_tail(self) -> str:
        self._log.seek(0)
        return self._log.read()[-LOG_TAIL:].decode(errors="replace").strip()

    def _listen(self) -> None:
        for line in self.process.stdout or ():
            news = json.loads(line)
            if "note" not in news:
                self.ready.set_result(news)
                return
            print(news["note"], file=sys.stderr)
        self.ready.set_result({"error": self.log_tail()})


_servers: dict[str, ModelServer] = {}


class Local(Provider):
    """Plain aiohttp: an SDK would add the user's headers, keys and proxies to each request."""

    prefix = extra = "local"
    is_local = True
    most_in_flight = 1

    @classmethod
    def problems(cls, request: Request) -> Iterator[str]:
        model, name = request["model"], cls.name_of(request["model"])
        if request.get("tools") and (name.lower() in SHORT_NAMES or name in SHORT_NAMES.values()):
            yield NO_TOOLS.format(model)
        if any(media_in(request["messages"])):
            yield f"{model} reads only text. For images and PDFs, choose another model."
        if "thinking" in request or "effort" in request.get("output_config", ()):
            yield f"{model} would ignore thinking and effort. Leave them out."
        if request.get("base_url") or request.get("headers"):
            yield f'{model} is served here. For a server at base_url, use "openai:ID".'

    def __init__(self, model: str, endpoint: Endpoint) -> None:
        self.set_address("http://127.0.0.1", endpoint)
        self.address = self._model = model
        self._source = source_of(model)
        for module in ("xllamacpp", "gguf", "huggingface_hub"):
            if not find_spec(module):
                import_extra(module, "local")
        self._server: ModelServer | None = None
        self._session: aiohttp.ClientSession | None = None

    async def prepare(self, request: Request) -> None:
        import aiohttp

        if self._server is None:
            if self._source not in _servers or _servers[self._source].process.poll() is not None:
                _servers[self._source] = ModelServer(self._source)
            self._server = _servers[self._source]
        ready = self._server.ready
        news = ready.result() if ready.done() else await asyncio.wrap_future(ready)
        if "error" in news:
            _servers.pop(self._source, None)
            raise FatalError(self.redact(f"{self._model} could not be started. {news['error']}"))
        if request.get("tools") and not news["takes_tools"]:
            raise InputError(NO_TOOLS.format(self._model))
        if self._session is None:
            headers = {"authorization": f"Bearer {self._server.key}"}
            headers["content-type"] = "application/json"
            patient = aiohttp.ClientTimeout()
            self._session = aiohttp.ClientSession(news["url"], headers=headers, timeout=patient)

    async def send(self, request: Request) -> Answer:
        import aiohttp

        assert self._server and self._session, "prepare() comes first"
        if self._server.process.poll() is not None:
            raise FatalError(f"{self._model} has stopped; run again. {self._server.log_tail()}")
        sent = encode(to_chat(request, self._model))
        try:
            async with self._session.post("/v1/chat/completions", data=sent) as response:
                body = await response.read()
        except aiohttp.ClientError as error:
            raise self.unanswered(error) from None
        if response.status != 200:
            raise self.rejected(self._model, response.status, body.decode(errors="replace"), {})
        # The server would name its file's path.
        return self.read(body, self._model, from_chat) | {"model": self._model}, {}

    async def close(self) -> None:
        if self._session:
            await self._session.close()
        if self._server and not self._server.ready.done():
            self._server.process.kill()  # an interrupt ends a download, too
            _servers.pop(self._source, None)

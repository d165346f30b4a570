"""The child process that fetches and serves one local model, and ends with its parent.

It tells the parent its news as lines of JSON: any number of notes, then a URL or an error.
"""

from __future__ import annotations

import json
import os
import sys
import threading
import time
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from workbench.models.conversion import converted

CONTEXT_TOKENS = 8192
PROMPT_CACHE_MIB = 512
MOST_THREADS = 8


def main() -> None:
    channel = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever a library prints goes to the log

    def tell(**news: object) -> None:
        print(json.dumps(news), file=channel, flush=True)

    threading.Thread(target=_exit_when_orphaned, args=(os.getppid(),), daemon=True).start()
    threading.Thread(target=_exit_when_input_ends, daemon=True).start()
    source, key = sys.argv[1], os.environ["WORKBENCH_LOCAL_KEY"]
    try:
        is_file = source.lower().endswith(".gguf")
        server = _serve(Path(source) if is_file else converted(source, lambda n: tell(note=n)), key)
        tell(url=server.listening_address, takes_tools=_takes_tools(server.listening_address, key))
    except Exception as error:
        tell(error=str(error))
    else:
        threading.Event().wait()


def _exit_when_input_ends() -> None:
    os.read(0, 1)
    os._exit(0)


def _exit_when_orphaned(parent: int) -> None:
    """A fork of the parent may keep our input open after the parent has gone."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(0)


def _serve(path: Path, key: str) -> Any:
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = str(path)
    params.hostnames, params.api_keys = ["127.0.0.1"], [key]
    params.ui = params.endpoint_slots = params.cors_credentials = False
    params.cors_origins = ""
    params.verbosity = 1
    params.n_ctx = CONTEXT_TOKENS
    params.cache_ram_mib = PROMPT_CACHE_MIB
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = _threads()
    # Else a prompt that half matches the last one is worked out afresh, although it is cached.
    params.slot_prompt_similarity = 0
    try:
        return xllamacpp.Server(params)
    except RuntimeError:
        raise ValueError(f"llama.cpp cannot load {path}. Is it a whole GGUF file?") from None


def _threads() -> int:
    """Half the cores: llama.cpp's threads wait for each other, and crawl once one is displaced."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return max(1, min(MOST_THREADS, cores // 2))


def _takes_tools(url: str, key: str) -> bool:
    connection = HTTPConnection(url.removeprefix("http://"))
    connection.request("GET", "/props", headers={"authorization": f"Bearer {key}"})
    return bool(json.load(connection.getresponse())["chat_template_caps"]["supports_tools"])


if __name__ == "__main__":
    main()

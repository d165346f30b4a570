"""A Phoenix server on this machine, in an environment of its own.

The server's requirements conflict with the workbench's, so it cannot share an environment.
"""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from workbench.formats.files import write_text
from workbench.records.errors import FatalError, InputError, import_extra
from workbench.records.hashing import digest
from workbench.records.secrets import SECRET_NAME, keys_in

# The server fails on import with opentelemetry-sdk 1.46.
REQUIREMENTS = ("arize-phoenix==20.26.1", "opentelemetry-sdk<1.46")
HOST = "127.0.0.1"
QUIET = {
    "PHOENIX_HOST": HOST,
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    "PHOENIX_ALLOWED_SANDBOX_PROVIDERS": "NONE",
    "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
    "PHOENIX_ENABLE_MCP_SERVER": "false",
    "PHOENIX_DISCOVER_CONFIG": "false",
}
MOST_START_S, MOST_STOP_S = 600, 15
LOG_LINES_SHOWN = 15


@dataclass(frozen=True)
class Server:
    url: str
    process: subprocess.Popen[bytes]
    log: Path


@contextmanager
def serve(folder: Path, port: int, grpc_port: int, say: Callable[[str], None]) -> Iterator[Server]:
    """A server that answers, keeps its data in `folder`, and ends with the block."""
    port, grpc_port = _free(port, "--port"), _free(grpc_port, "--grpc-port")
    python = _environment(say)
    if not (folder / ".gitignore").exists():
        write_text(folder / ".gitignore", "*\n")  # traces may hold customers' words
    settings = {
        **_harmless_variables(),
        **QUIET,
        "PHOENIX_PORT": str(port),
        "PHOENIX_GRPC_PORT": str(grpc_port),
        "PHOENIX_WORKING_DIR": str(folder.resolve()),
    }
    say("Starting Phoenix.")
    log = folder / "server.log"
    with log.open("wb") as lines:
        command = [python, "-I", str(Path(__file__).with_name("launcher.py"))]
        process = subprocess.Popen(
            command, env=settings, stdin=subprocess.PIPE, stdout=lines, stderr=lines
        )
    server = Server(f"http://{HOST}:{port}", process, log)
    try:
        _wait_for_health(server)
        yield server
    finally:
        process.terminate()
        try:
            process.communicate(timeout=MOST_STOP_S)
        except subprocess.TimeoutExpired:
            process.kill()
            process.communicate()


def stopped(server: Server, what: str) -> FatalError:
    ending = server.log.read_text(encoding="utf-8", errors="replace").splitlines()
    return FatalError(
        "\n".join([f"Phoenix {what}. {server.log} ends:", *ending[-LOG_LINES_SHOWN:]])
    )


def _environment(say: Callable[[str], None]) -> str:
    """The environment's interpreter. It is made once, and made again if that was cut short."""
    name = f"phoenix-{digest([REQUIREMENTS, sys.version_info[:2], sys.base_prefix])[:8]}"
    folder = user_cache_path("eval-workbench", ensure_exists=True) / name
    python = folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    with FileLock(f"{folder}.lock"):
        if not (folder / "ready").exists():
            say(f"Installing the Phoenix server in {folder} (650 MB). This happens once.")
            _uv("venv", "--clear", "--no-project", "--python", sys.executable, str(folder))
            _uv("pip", "install", "--python", str(python), *REQUIREMENTS)
            (folder / "ready").touch()
    return str(python)


def _uv(*arguments: str) -> None:
    uv = import_extra("uv", "phoenix").find_uv_bin()
    done = subprocess.run([uv, *arguments], capture_output=True, text=True, check=False)
    if done.returncode:
        raise FatalError(
            "Could not install the Phoenix server. Check the network and the free disk space, and "
            f"try again.\n{done.stderr[-2000:]}"
        )


def _harmless_variables() -> dict[str, str]:
    """The server has no login, so it gets no key; and no setting that might open another port."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("PHOENIX_", "OTEL_"))
        and not (SECRET_NAME.search(name) or any(keys_in(value)))
    }


def _free(port: int, option: str) -> int:
    """The port if nothing listens there; for 0, any free one."""
    try:
        with socket.create_server((HOST, port)) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        raise InputError(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. If Phoenix is "
            f"running already, use that one; else choose another port with {option}."
        ) from None


def _wait_for_health(server: Server) -> None:
    deadline = time.monotonic() + MOST_START_S
    while not _is_healthy(server):
        if server.process.poll() is not None or time.monotonic() > deadline:
            raise stopped(server, "did not start")
        time.sleep(0.25)


def _is_healthy(server: Server) -> bool:
    with closing(HTTPConnection(server.url.removeprefix("http://"), timeout=5)) as connection:
        try:
            connection.request("GET", "/healthz")
            return connection.getresponse().status == 200
        except OSError:
            return False

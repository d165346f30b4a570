"""Runs in the Phoenix server's own environment: `phoenix serve`, with gRPC kept on loopback.

Phoenix binds gRPC to every interface whatever `PHOENIX_HOST` says, and has no setting for it.
"""

import os
import runpy
import signal
import sys
import threading
from importlib import import_module
from typing import Any


def main() -> None:
    aio: Any = import_module("grpc.aio")
    make_server = aio.server

    def loopback_server(*arguments: Any, **keywords: Any) -> Any:
        server = make_server(*arguments, **keywords)
        bind = server.add_insecure_port
        server.add_insecure_port = lambda address: bind(f"127.0.0.1:{address.rpartition(':')[2]}")
        return server

    aio.server = loopback_server
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    sys.argv = ["phoenix", "serve"]
    runpy.run_module("phoenix.server.main", run_name="__main__")


def _stop_with_parent() -> None:
    """The parent holds our input open for as long as it lives."""
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    main()

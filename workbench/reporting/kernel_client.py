"""A kernel client that cannot miss a reply."""

from __future__ import annotations

import math
import time
from queue import Empty
from typing import Any

from jupyter_client.asynchronous.client import AsyncKernelClient
from jupyter_client.channels import AsyncZMQSocketChannel
from traitlets import Type

LOOK_EVERY_S = 0.5


class WatchfulChannel(AsyncZMQSocketChannel):
    """nbclient answers an `Output` widget on the socket where it awaits the cell's reply.

    That send can use up ZeroMQ's one signal that the reply has come, and a single long wait would
    then never end.
    """

    async def get_msg(self, timeout: float | None = None) -> dict[str, Any]:  # type: ignore[override]  # noqa: ASYNC109
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        while True:
            try:
                return await super().get_msg(max(0, min(LOOK_EVERY_S, deadline - time.monotonic())))
            except Empty:
                if time.monotonic() >= deadline:
                    raise


class WatchfulClient(AsyncKernelClient):
    shell_channel_class = Type(WatchfulChannel)

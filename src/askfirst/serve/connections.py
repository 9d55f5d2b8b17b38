"""The clients' connections: how many there may be, and how long one may keep the server waiting.

uvicorn accepts until the process has no files left, and waits without end for headers or for a reply to be read.
"""

import asyncio
import os
import socket
import sys
import time
from collections.abc import Collection
from typing import cast

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from askfirst.serve.limits import SECONDS_FOR_A_CLIENT

_FILES_FOR_THE_MODEL = 64
_SECONDS_WHEN_FULL, _SECONDS_BETWEEN_TRIES = 0.5, 0.05


class Connection(H11Protocol):
    """A connection that knows since when it has had nothing from the server to wait for."""

    def __init__(self, server: uvicorn.Server) -> None:
        super().__init__(server.config, server.server_state, {})
        self.since = time.monotonic()

    def on_response_complete(self) -> None:
        self.since = time.monotonic()
        super().on_response_complete()

    @property
    def is_idle(self) -> bool:
        """Whether the client has yet to send a request's headers, or to read a reply."""
        return not self.cycle or self.cycle.response_complete or self.flow.write_paused


async def accept(server: uvicorn.Server, listening: socket.socket) -> None:
    """Take connections while there are files for them. The rest wait in the socket's backlog."""
    loop, connections = asyncio.get_running_loop(), _connections(server)
    files = -1 if sys.platform == "win32" else os.sysconf("SC_OPEN_MAX")
    most = max(files - _FILES_FOR_THE_MODEL, files // 2) if files > 0 else sys.maxsize
    listening.setblocking(False)
    listening.listen(server.config.backlog)
    while True:
        try:
            client, _ = await loop.sock_accept(listening)
            await loop.connect_accepted_socket(lambda: Connection(server), client)
        except OSError:
            await asyncio.sleep(_SECONDS_BETWEEN_TRIES)
        while len(connections) > most:
            waited_for = [one for one in connections if one.is_idle or one.cycle.more_body]
            slowest = sorted(waited_for, key=lambda one: one.since)[:1]
            await asyncio.sleep(0 if _close(slowest, _SECONDS_WHEN_FULL) else _SECONDS_BETWEEN_TRIES)


async def close_idle(server: uvicorn.Server) -> None:
    while True:
        await asyncio.sleep(1)
        _close([one for one in _connections(server) if one.is_idle], SECONDS_FOR_A_CLIENT)


def _connections(server: uvicorn.Server) -> Collection[Connection]:
    return cast(Collection[Connection], server.server_state.connections)


def _close(connections: list[Connection], after_seconds: float) -> bool:
    """Drop those that have been waited for so long, with what they left unread, and say if there were any."""
    late = [one for one in connections if time.monotonic() - one.since > after_seconds]
    for connection in late:
        connection.transport.abort()
    return bool(late)

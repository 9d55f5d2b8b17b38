"""Running the server: uvicorn, the worker that answers, and the watch on the model's folder."""

import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import uvicorn
from threadpoolctl import threadpool_limits

from askfirst.events import Listener, Note
from askfirst.lm.engine.hardware import Runtime, release_freed_memory
from askfirst.serve.app import create_app
from askfirst.serve.connections import accept, close_idle
from askfirst.serve.metrics import Metrics
from askfirst.serve.queue import JobQueue
from askfirst.serve.versions import Versions

_SECONDS_BETWEEN_LOOKS, _SECONDS_BETWEEN_RELEASES = 0.5, 3


def run_server(path: Path, listening: socket.socket, key: str | None, runtime: Runtime, listener: Listener) -> None:
    """Serve until a signal comes. uvicorn then finishes what it has accepted, and passes the signal on."""
    # NumPy's products are small here, and its idle threads would spin on the cores that the encoder needs.
    threadpool_limits(1, "blas")
    versions = Versions(path.absolute(), runtime, listener)
    metrics = Metrics(versions)
    queue = JobQueue(versions, metrics)
    app = create_app(path.resolve().name, versions, queue, metrics, key, listener)
    # An access log would have the addresses that were asked for, and those can hold a user's text.
    config = uvicorn.Config(app, log_level="error", access_log=False, lifespan="off", ws="none")

    class Server(uvicorn.Server):
        """Accepts for itself. Says when it stops, since a version that is being loaded cannot be interrupted."""

        async def main_loop(self) -> None:
            with listening:
                accepting = asyncio.create_task(accept(self, listening))
                accepting.add_done_callback(stop)
                await super().main_loop()
                # asyncio logs a traceback if a client arrives just as the wait for one is cancelled.
                with suppress(NotImplementedError):
                    asyncio.get_running_loop().remove_reader(listening)
                accepting.cancel()
                with suppress(asyncio.CancelledError):
                    await accepting

        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            listener(Note("Stopping, once the work under way is finished."))
            await super().shutdown(sockets)

    server = Server(config)

    def stop(ended: object) -> None:
        server.should_exit = True

    async def watch() -> None:
        while True:
            # A thread that has used torch keeps its OpenMP threads, and with more of those than cores none may spin.
            with ThreadPoolExecutor(1) as short_lived:
                await asyncio.wrap_future(short_lived.submit(versions.follow))
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)

    async def tidy() -> None:
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_RELEASES)
            release_freed_memory()

    async def serve() -> None:
        helpers = [asyncio.create_task(helper) for helper in (watch(), tidy(), queue.run(), close_idle(server))]
        for helper in helpers:
            helper.add_done_callback(stop)
        await server.serve(sockets=[])
        for helper in filter(asyncio.Task.done, helpers):
            helper.result()

    asyncio.run(serve())

"""The `serve` command."""

import os
from importlib.util import find_spec
from typing import Annotated

from typer import Option

from askfirst.cli import options
from askfirst.cli.display import listening, say
from askfirst.errors import InputError
from askfirst.methods.plugins import load_plugins
from askfirst.serve.listening import listen, url_of
from askfirst.store.folder import ModelFolder


def serve(
    model: options.Model,
    host: Annotated[str, Option(help="The address to listen on. Any but loopback needs $ASKFIRST_API_KEY.")] = (
        "127.0.0.1"
    ),
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    *,
    hardware: options.Hardware,
    plugins: options.Plugins = None,
) -> None:
    """Answer over HTTP, at /ask and in OpenAI's form, always with the model's newest version."""
    if missing := [name for name in ("fastapi", "uvicorn", "prometheus_client", "jsonschema") if not find_spec(name)]:
        raise InputError(f"The server needs {missing[0]}, which is not installed. Run: pip install 'askfirst[serve]'")
    load_plugins(plugins)
    ModelFolder(model)
    key = os.environ.get("ASKFIRST_API_KEY", "").strip() or None
    # An answer is many small products. Threads that spin for a moment between them need not be woken for each.
    os.environ.setdefault("GOMP_SPINCOUNT", "30000")
    # oneDNN keeps a kernel for each of the last 1,024 shapes, which grows to half a gigabyte as batches vary.
    for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(cache, "96")
    with listen(host, port, key) as socket, listening() as listener:
        from askfirst.lm.engine.hardware import Runtime, choose_hardware
        from askfirst.lm.engine.processes import Processes
        from askfirst.serve.server import run_server

        chosen = choose_hardware(hardware["device"], hardware["precision"], may_only_answer=True)
        runtime = Runtime(chosen, Processes(), hardware["trust_remote_code"])
        say(f"Listening at {url_of(socket)}, on {runtime.described(ModelFolder(model).history().has_weights)}.")
        run_server(model, socket, key, runtime, listener)

"""An export in llama.cpp's server and in Ollama, each on a free port of loopback.

`llama-server` and `ollama` must be on the PATH, and $LLAMA_CPP must name llama.cpp's source folder, for its converter.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Any


def convert(export: Path) -> Path:
    """The export as a GGUF file in fp32. $TRANSFORMERS_4 may name a folder with the release that the converter pins."""
    converter, gguf = Path(os.environ["LLAMA_CPP"], "convert_hf_to_gguf.py"), export / "model.gguf"
    environment = os.environ | {"PYTHONPATH": os.environ.get("TRANSFORMERS_4", "")}
    _run([sys.executable, converter, export, "--outfile", gguf, "--outtype", "f32"], env=environment)
    return gguf


def call(connection: HTTPConnection, path: str, body: object = None) -> Any:
    content = None if body is None else json.dumps(body)
    connection.request("GET" if body is None else "POST", path, content, {"Content-Type": "application/json"})
    reply = connection.getresponse()
    text = reply.read()
    if reply.status != 200:
        raise ConnectionError(f"{path} gave {reply.status}: {text[:300]!r}")
    return json.loads(text)


def connect(port: int) -> HTTPConnection:
    return HTTPConnection("127.0.0.1", port, timeout=600)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


@contextmanager
def running(command: list[Any], port: int, ready: str = "/health", **environment: str) -> Iterator[int]:
    """Run a server until the block ends. Yields its process id once the path `ready` answers."""
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, env=os.environ | environment)
        try:
            while process.poll() is None:
                with suppress(OSError), closing(connect(port)) as connection:
                    call(connection, ready)
                    break
                time.sleep(0.05)
            else:
                log.seek(0)
                raise RuntimeError(f"{command[0]} ended: {log.read()[-2000:]}")
            yield process.pid
        finally:
            process.terminate()
            process.wait()


@contextmanager
def llama_server(gguf: Path, *options: object) -> Iterator[int]:
    """Yields the port of llama.cpp's server, started as the model card says."""
    room, port = json.loads(gguf.with_name("generation_config.json").read_bytes())["max_new_tokens"], free_port()
    as_on_the_card = ["llama-server", "--model", gguf, "--reasoning-format", "none", "--n-predict", room]
    with running([*as_on_the_card, "--host", "127.0.0.1", "--port", port, *options], port):
        yield port


@contextmanager
def ollama(export: Path, name: str) -> Iterator[int]:
    """Yields the port of an Ollama of its own, which has the converted export under `name`."""
    port = free_port()
    with tempfile.TemporaryDirectory() as home:
        environment = {"HOME": home, "OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_NO_CLOUD": "1"}
        with running(["ollama", "serve"], port, "/api/version", **environment):
            _run(["ollama", "create", name], cwd=export, env=os.environ | environment)
            yield port


def _run(command: list[Any], **options: Any) -> None:
    if (ended := subprocess.run(command, capture_output=True, text=True, **options)).returncode:
        raise RuntimeError(f"{command[:2]} failed: {ended.stderr[-2000:]}")

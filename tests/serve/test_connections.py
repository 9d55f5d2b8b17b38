"""Clients that are silent, slow or many, or that name another host."""

import json
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

from tests.serve.running import Server

HEALTH = b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"
HALF_A_BODY = b"POST /ask HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{"
IMPATIENT = "from askfirst.serve import limits\nlimits.SECONDS_FOR_A_CLIENT = 2\n"
# No connection times out here, so only making room can let another in.
FEW_FILES = """
import resource
from askfirst.serve import limits
limits.SECONDS_FOR_A_CLIENT = limits.SECONDS_FOR_A_BODY = 600
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
"""


def serving(desk, folder, plugin):
    (folder / "plugin.py").write_text(plugin)
    return Server(desk, "--plugin", folder / "plugin.py")


def connect(server, sent=b""):
    client = socket.socket()
    client.settimeout(30)
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    client.connect(("127.0.0.1", server.port))
    client.sendall(sent)
    return client


def test_a_client_that_sends_no_whole_headers_is_dropped(desk, tmp_path):
    with serving(desk, tmp_path, IMPATIENT) as server, connect(server) as silent:
        for earlier in (b"", HEALTH):
            with connect(server, earlier + b"GET /health HTTP/1.1\r\nSlow: ") as slow, pytest.raises(ConnectionError):
                slow.settimeout(0.1)
                for _ in range(300):
                    slow.sendall(b"a")
                    with suppress(TimeoutError):
                        slow.recv(4096)
        assert silent.recv(1) == b""


@pytest.mark.parametrize("after", [b"", HEALTH], ids=["alone", "pipelined"])
def test_sigterm_ends_the_server_while_a_large_reply_is_unread(desk, tmp_path, after):
    # The reply must be more than the system's buffers take.
    small_buffers = """
import socket
from askfirst.cli import serving
def listen(*arguments, listen=serving.listen):
    listening = listen(*arguments)
    listening.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
    return listening
serving.listen = listen
"""
    body = json.dumps({"task": "colours", "context": "big red " * 50_000}).encode()
    request = b"POST /ask HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)
    with serving(desk, tmp_path, IMPATIENT + small_buffers) as server, connect(server, request + after) as deaf:
        assert deaf.recv(12) == b"HTTP/1.1 200"
        server.process.terminate()
        assert server.process.wait(60) == -signal.SIGTERM
        assert "Traceback" not in server.log


def test_more_clients_than_files_leave_the_server_healthy_and_quiet(desk, tmp_path):
    with serving(desk, tmp_path, FEW_FILES) as server:
        log = server.log
        for sent in (b"", HALF_A_BODY):
            with ExitStack() as clients:
                for _ in range(300):
                    clients.enter_context(connect(server, sent))
                assert clients.enter_context(connect(server, HEALTH)).recv(12) == b"HTTP/1.1 200"
                assert server.call("/ask", {"task": "colours", "context": "red"})[0] == 200
        with ThreadPoolExecutor(300) as threads:
            calls = [threads.submit(server.call, "/ask", {"task": "colours", "context": "red"}) for _ in range(300)]
            assert {call.result()[0] for call in calls} == {200}
        assert not server.call("/health")[1]["stale"] and server.log == log


def test_only_a_well_formed_host_that_names_loopback_is_answered(server):
    good = ["localhost", "LocalHost:8000", "127.0.0.1:8000", "[::1]", "[::1]:8000"]
    bad = ["", "desk.test", "desk.test:99999", "desk.test:x", "desk test", "desk.test/", "desk.test@localhost", "[::1"]
    bad += ["localhost:80@desk.test", "localhost/desk.test", "localhost.desk.test", "[localhost]", "dèsk.test"]
    statuses = {host: server.call("/v1/models", Host=host)[0] for host in good + bad}
    assert statuses == dict.fromkeys(good, 200) | dict.fromkeys(bad, 403)

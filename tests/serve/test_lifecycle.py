"""A server under load, while its folder changes, and as it starts and stops."""

import json
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import openai
import pytest

from askfirst import InputError, Learner
from askfirst.serve.limits import LONGEST_LIST, LONGEST_QUEUE
from askfirst.serve.listening import listen
from askfirst.store.folder import ModelFolder
from tests import tiny
from tests.serve.running import Server, wait_for

GATED = '''
import time
from pathlib import Path
from askfirst.extend import Part
from askfirst.methods.recipes import RECIPES

GATE = Path(__file__).with_name("gate")

class Gate(Part):
    """Holds the text "hold" back while the gate's file exists, and fails on "secret" and "panic"."""

    def answer(self, model, answers):
        texts = [one.context for one in answers]
        if "hold" in texts:
            GATE.touch()
            while GATE.exists():
                time.sleep(0.01)
        if "secret" in texts:
            raise KeyError("secret")
        if "panic" in texts:
            raise BaseException
        return answers

RECIPES["aqf-rq-memory"] = RECIPES["aqf-rq-memory"].adding("aqf-rq-memory", Gate())
'''


def colour(text):
    return {"context": text, "task": "colours"}


@pytest.fixture
def gated(desk, tmp_path):
    """A server whose worker is held at a gate, the gate, and threads to call from."""
    (tmp_path / "gated.py").write_text(GATED)
    with ThreadPoolExecutor(32) as threads, Server(desk, "--plugin", tmp_path / "gated.py") as server:
        threads.submit(server.call, "/ask", colour("hold"))
        wait_for((tmp_path / "gate").exists)
        yield server, tmp_path / "gate", threads


def test_waiting_requests_share_a_batch_and_get_the_answers_that_they_would_alone(gated):
    server, gate, threads = gated
    good = [{"context": e.context, "question": e.question} for e in tiny.colours().test[:6] + tiny.signals().test[:6]]
    bad = [{"context": "red", "task": "none"}, colour("red") | {"abstain": 0.5}, colour("secret")]
    together = [threads.submit(server.call, "/ask", item) for item in good + bad]
    wait_for(lambda: server.metric("waiting_texts") == 1 + len(together))
    gate.unlink()
    statuses, replies = zip(*(call.result() for call in together), strict=True)
    assert server.metric('batch_texts_bucket{le="8.0"}') < server.metric("batch_texts_count")
    assert statuses == (200,) * len(good) + (400, 400, 500)
    for item, reply in zip(good, replies, strict=False):
        assert reply == pytest.approx(server.call("/ask", item)[1], abs=1e-4)
    assert "KeyError" in server.log and "secret" not in server.log
    assert [server.call("/ask", colour(text))[0] for text in ("panic", "red")] == [500, 200]


def test_a_client_may_leave_a_full_queue_is_refused_and_sigterm_finishes_what_was_accepted(gated):
    server, gate, threads = gated
    with closing(HTTPConnection("127.0.0.1", server.port)) as impatient:
        impatient.request("POST", "/ask", json.dumps([colour("secret")] * 9))
        wait_for(lambda: server.metric("waiting_texts") == 10)
    wait_for(lambda: server.metric("waiting_texts") == 1)
    # One text is at the gate.
    sizes = [LONGEST_LIST] * (LONGEST_QUEUE // LONGEST_LIST - 1) + [LONGEST_LIST - 1]
    accepted = [threads.submit(server.call, "/ask", [colour("red")] * size) for size in sizes]
    wait_for(lambda: server.metric("waiting_texts") == LONGEST_QUEUE)
    with pytest.raises(openai.RateLimitError):
        server.chat("red")
    server.process.terminate()

    def closed():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", server.port))

    wait_for(closed)
    gate.unlink()
    assert [(call.result()[0], len(call.result()[1])) for call in accepted] == [(200, size) for size in sizes]
    assert server.process.wait() == -signal.SIGTERM
    assert "Traceback" not in server.log


def test_it_follows_learn_and_undo_under_load_and_keeps_its_version_through_damage(own_desk):
    first, seen, stop = ModelFolder(own_desk).version, [], threading.Event()

    def load():
        while not stop.is_set():
            seen.append(server.chat("big red").system_fingerprint)

    with Server(own_desk) as server, ThreadPoolExecutor(3) as threads:
        clients = [threads.submit(load) for _ in range(3)]
        try:
            wait_for(lambda: seen)
            learner = Learner.open(own_desk, precision="fp32")
            learner.learn(tiny.animals(), epochs=1)
            second = ModelFolder(own_desk).version
            wait_for(lambda: second in seen)
            assert server.call("/ask", {"context": "big cat", "task": "animals"})[1]["version"] == second
            learner.undo()
            wait_for(lambda: server.call("/health")[1]["version"] == first)
            assert server.chat("big red").system_fingerprint == first

            # The new version is damaged before the server can see it.
            server.process.send_signal(signal.SIGSTOP)
            learner.learn(tiny.animals(), epochs=1)
            (ModelFolder(own_desk).files() / "model.safetensors").write_bytes(b"damaged")
            server.process.send_signal(signal.SIGCONT)
            server.logged(f"Still serving version {first}. .* is damaged")
            assert server.call("/health")[1] == {"status": "ready", "version": first, "stale": True}
            learner.undo()
            wait_for(lambda: not server.metric("stale"))
        finally:
            stop.set()
            server.process.send_signal(signal.SIGCONT)
        for client in clients:
            client.result()
        assert set(seen) == {first, second} and server.log.count("Still serving") == 1


def test_a_key_guards_all_but_health_and_one_question_needs_no_naming(tmp_path):
    learner = Learner.create(tmp_path / "desk", method="memory", encoder=tiny.save_encoder(tmp_path / "encoder"))
    learner.learn(tiny.signals())
    with Server(tmp_path / "desk", key="sesame") as server:
        assert server.chat("big red", None).choices[0].message.content == learner.ask("big red")
        assert server.call("/ask", {"context": "big red"}, Host="desk.test")[0] == 200
        paths = ["/health", "/metrics", "/v1/models"]
        assert [server.call(path, Authorization="Bearer sésame")[0] for path in paths] == [200, 401, 401]
        with pytest.raises(openai.AuthenticationError):
            server.client.with_options(api_key="wrong").models.list()


def test_an_address_that_cannot_be_used_is_refused():
    with pytest.raises(InputError, match="Set ASKFIRST_API_KEY"):
        listen("0.0.0.0", 0, None)
    with listen("127.0.0.1", 0, None) as taken, pytest.raises(InputError, match="Give another --host or --port"):
        listen("127.0.0.1", taken.getsockname()[1], None)


def test_a_model_that_cannot_be_loaded_ends_the_server_with_its_cause(own_desk):
    (ModelFolder(own_desk).files() / "model.safetensors").unlink()
    command = [sys.executable, "-m", "askfirst", "serve", own_desk, "--port", "0"]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=180)
    assert ended.returncode == 2 and "model.safetensors is missing" in ended.stderr and "Traceback" not in ended.stderr

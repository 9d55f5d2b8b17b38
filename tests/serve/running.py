"""The real server, as a process on a free port of loopback."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from http.client import HTTPConnection
from pathlib import Path

from openai import DefaultHttpxClient, OpenAI


def wait_for(condition):
    deadline = time.monotonic() + 180
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return found


class Server:
    def __init__(self, model, *options, key=""):
        self.key, self._scratch = key, tempfile.TemporaryDirectory()
        command = [sys.executable, "-m", "askfirst", "serve", model, "--port", "0", "--precision", "fp32", *options]
        with Path(self._scratch.name, "log").open("w") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | {"ASKFIRST_API_KEY": key})

    def __enter__(self):
        try:
            self.port = int(self.logged(r"Listening at http://127\.0\.0\.1:(\d+)")[1])
            self.logged("Serving version")
        except BaseException:
            self.__exit__()
            raise
        url, direct = f"http://127.0.0.1:{self.port}/v1", DefaultHttpxClient(trust_env=False)
        self.client = OpenAI(base_url=url, api_key=self.key or "none", max_retries=0, http_client=direct)
        return self

    def __exit__(self, *error):
        self.process.kill()
        self.process.wait()
        self._scratch.cleanup()

    @property
    def log(self):
        return Path(self._scratch.name, "log").read_text()

    def logged(self, pattern):
        def found():
            assert self.process.poll() is None, self.log
            return re.search(pattern, self.log)

        return wait_for(found)

    def call(self, path, body=None, **headers):
        """The status and the reply. A body that is no dictionary or list is sent as it is."""
        connection = HTTPConnection("127.0.0.1", self.port, timeout=180)
        headers = ({"Authorization": f"Bearer {self.key}"} if self.key else {}) | headers
        try:
            content = json.dumps(body) if isinstance(body, dict | list) else body
            connection.request("GET" if body is None else "POST", path, content, headers)
            reply = connection.getresponse()
            text = reply.read().decode()
        finally:
            connection.close()
        return reply.status, json.loads(text) if "json" in reply.headers["content-type"] else text

    def metric(self, name):
        return float(re.search(rf"^askfirst_{re.escape(name)} (.*)", self.call("/metrics")[1], re.MULTILINE)[1])

    def chat(self, text, question="Which colour?", **options):
        messages = [{"role": "system", "content": question}] * bool(question) + [{"role": "user", "content": text}]
        return self.client.chat.completions.create(**{"model": "desk", "messages": messages} | options)

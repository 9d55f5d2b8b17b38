"""A model hub on loopback, which serves folders and notes what it is asked."""

import json
import re
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

COMMIT = "c0ffee" * 6 + "1234"


class Hub(ThreadingHTTPServer):
    """Has the folder `root`/NAME as the model tiny/NAME. A mirror's 404 names no commit, so it is not cached."""

    is_mirror = False

    def __init__(self, root):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root, self.asked, self.url = root, [], f"http://127.0.0.1:{self.server_port}"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(path := unquote(urlsplit(self.path).path))
        content, error = self._content(path)
        self.send_response(404 if error else 200)
        headers = {"X-Error-Code": error, "ETag": sha1(content).hexdigest(), "Content-Length": len(content)}
        for name, value in (headers | ({} if error and self.server.is_mirror else {"X-Repo-Commit": COMMIT})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content if self.command == "GET" else b"")

    do_HEAD = do_GET

    def _content(self, path):
        parts = re.fullmatch(r"(?:/api/models)?/tiny/(\w+)(?:/(\w+)/\w+/?(.*))?", path)
        if not parts or not (folder := self.server.root / parts[1]).is_dir():
            return b"", "RepoNotFound"
        if not (entry := folder / (parts[3] or "")).exists():
            return b"", "EntryNotFound"
        if parts[2] == "resolve":
            return entry.read_bytes(), ""
        files = [
            {"type": "file", "path": one.relative_to(folder).as_posix(), "size": one.stat().st_size, "oid": "0"}
            for one in entry.rglob("*")
            if one.is_file()
        ]
        return json.dumps(files if parts[2] == "tree" else {"id": f"tiny/{parts[1]}", "sha": COMMIT}).encode(), ""

    def log_message(self, *ignored):
        pass

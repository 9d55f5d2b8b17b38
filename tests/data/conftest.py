import csv
import os
import socket
from pathlib import Path

import pytest

from askfirst.data.benchmarks.origins import ADDRESSES


@pytest.fixture(autouse=True)
def no_real_downloads(monkeypatch, tmp_path_factory):
    """Every download goes to a loopback port that we hold and that refuses connections."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for folder in ADDRESSES:
            monkeypatch.setitem(ADDRESSES, folder, f"http://127.0.0.1:{closed.getsockname()[1]}/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("ASKFIRST_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def real_data():
    if not os.environ.get("ASKFIRST_DATA"):
        pytest.skip("set ASKFIRST_DATA to a folder of the benchmark files")
    return Path(os.environ["ASKFIRST_DATA"])


@pytest.fixture
def write(tmp_path):
    """Writes text, bytes or CSV rows to a file of the given name."""

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        if isinstance(content, list):
            with path.open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows(content)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def tickets():
    """A header and 100 rows with 8 labels, one of them rare."""
    teams = ["billing", "shipping", "returns", "accounts", "sales", "privacy", "outage"]
    return [("text", "label"), *((f"message {n}", teams[n % 7]) for n in range(99)), ("a court order", "legal")]

import sys
from dataclasses import dataclass

import pytest

from askfirst.cli import main


@dataclass
class Result:
    code: int
    out: str
    err: str


@pytest.fixture
def askfirst(monkeypatch, capsys):
    """Runs the command line in this process."""

    def run(*arguments, code=0):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["askfirst", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            main()
        result = Result(exit.value.code, *capsys.readouterr())
        assert result.code == code, result.err
        return result

    return run

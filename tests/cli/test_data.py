import json
import os
import re

import pytest
from typer.testing import CliRunner

from askfirst.cli import app
from askfirst.errors import InputError


def run(*arguments, piped=None):
    return CliRunner().invoke(app, list(map(str, arguments)), piped, catch_exceptions=False, env={"COLUMNS": "120"})


@pytest.fixture
def tickets(tmp_path):
    path = tmp_path / "tickets.csv"
    path.write_text("text,label\n" + "".join(f"message {n},{['billing', 'sales'][n % 2]}\n" for n in range(20)))
    return path


def test_inspect_json_gives_a_line_each_and_keeps_notes_apart(tickets):
    result = run("inspect", tickets, "--question", "Team?", "--json")
    assert len(result.stdout.splitlines()) == 19
    assert "held out 1 of 20" in result.stderr
    lines = run("inspect", tickets, "--question", "Team?", "--split", "all", "--json").stdout.splitlines()
    assert json.loads(lines[0]) == {"question": "Team?", "context": "message 0", "answers": ["billing"]}
    assert [json.loads(line)["context"] for line in lines] == [f"message {n}" for n in range(20)]


def test_inspect_reads_standard_input_with_the_switches_for_files():
    rows = "".join(f'"message {n}\tteam {n % 2}\n' for n in range(20))
    switches = ("--no-header", "--no-quoting", "--no-hold-out", "--answer-column", 2)
    lines = run("inspect", "-", "--question", "Team?", *switches, "--json", piped=rows).stdout.splitlines()
    assert [json.loads(line)["context"] for line in lines] == [f'"message {n}' for n in range(20)]


@pytest.mark.parametrize(
    "piped",
    ["sales\n" * 20, "text,answer,confidence\n" + "a,sales,1\n" * 20, '{"answer": "sales", "confidence": 1}\n' * 20],
)
def test_score_reads_answers_from_standard_input(tickets, piped):
    assert run("score", tickets, "-", piped=piped).stdout == "em 50.00\n"


def test_inspect_shows_the_check(tickets, tmp_path):
    tickets.write_text(tickets.read_text() + "Message 0,billing\nmessage 1,billing\nlast one here,Sales\n")
    (tmp_path / "test.csv").write_text("text,label\nmessage 2,billing\nnew,legal\n")
    shown = re.sub(r" +", " ", run("inspect", tickets, "--question", "Team?", "--test", tmp_path / "test.csv").stdout)
    for line in [
        "23 train, 2 test",
        "context: text; answer: label",
        "em (the answers are a closed set of labels)",
        "billing 12 52.2% 1",
        "context 1 2 3",
        "Duplicate rows 2",
        "conflicting answers 1",
        "message 1 -> sales | billing",
        "also in train 1",
        "very few rows 'Sales'",
        "never trained on 'legal'",
        "look alike sales / Sales",
    ]:
        assert line in shown


def test_users_text_is_neither_markup_nor_terminal_escapes(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("text,[/b]\x1b[2J\n[red]a[/red] :smile: \x1b[31m,[/x]\nb,[/x]\n")
    result = run("inspect", path, "--question", "[bold]q", "--name", "\x1b]0;title")
    assert "[red]a[/red] :smile: \\x1b[31m" in result.stdout
    assert "[bold]q" in result.stdout
    assert "\x1b" not in result.stdout + result.stderr


def test_score_covers_a_whole_file_and_needs_no_question(tickets, tmp_path):
    answers = tmp_path / "answers.txt"
    answers.write_text("\n" + "Billing\n" * 19 + "\n")
    assert json.loads(run("score", tickets, answers, "--json").stdout) == {"metric": "em", "score": 45}
    assert run("score", tickets, answers, "--metric", "nf1").stdout == "nf1 45.00\n"


def test_score_reads_what_ask_writes(tickets, tmp_path):
    answers = tmp_path / "answers.jsonl"
    answers.write_text('{"context": "c", "answer": "sales"}\n' * 20)
    assert run("score", tickets, answers).stdout == "em 50.00\n"


@pytest.mark.parametrize("lines", [19, 21])
def test_score_refuses_the_wrong_number_of_answers(tickets, tmp_path, lines):
    (tmp_path / "answers.txt").write_text("sales\n" * lines)
    with pytest.raises(InputError, match=f"{lines} answers, but tickets has 20"):
        run("score", tickets, tmp_path / "answers.txt")


@pytest.mark.skipif(not os.environ.get("ASKFIRST_DATA"), reason="set ASKFIRST_DATA to a folder of the benchmark files")
def test_the_gold_answers_that_inspect_prints_score_100(tmp_path):
    lines = run("inspect", "woz", "--split", "test", "--json").stdout.splitlines()
    (tmp_path / "gold.txt").write_text("".join(json.loads(line)["answers"][0] + "\n" for line in lines))
    assert json.loads(run("score", "woz", tmp_path / "gold.txt", "--json").stdout) == {"metric": "dsem", "score": 100}

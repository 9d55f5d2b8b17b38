"""Test rows of folders in format 2. The digests are those that its release, 3cef0bf, stored for these files."""

import pytest

from askfirst.basics.hashing import checksum
from askfirst.data import TaskSource, digest, load_task, reload_test
from askfirst.records import History
from askfirst.records import TestData as Kept
from askfirst.records.describe import describe
from askfirst.records.known_tasks import load_for
from askfirst.records.settings import Settings

TEAMS = ["billing", "returns", "sales"]
PATH = "Cards and payments > Lost or stolen card > {}"
FILES = {
    "plain": ("text,label", lambda n: f"mail {n},{TEAMS[n % 3]}", 60, {}),
    "codes": ("text,label", lambda n: f"mail {n},5223{n % 3}0", 60, {}),
    "paths": ("text,label", lambda n: f"mail {n},{PATH.format(TEAMS[n % 3])}", 60, {}),
    "many": ("text,label", lambda n: f"mail {n},kind {n % 200}", 2000, {}),
    "html": ("text,label", lambda n: f"<html><body><p>mail {n}</p></body></html>,{TEAMS[n % 3]}", 60, {}),
    "summary": ("Summary,Description", lambda n: f"title {n},mail {n}", 60, {}),
    "comment": ("Description,Comment,label", lambda n: f"other {n},mail {n},{TEAMS[n % 3]}", 60, {}),
    "repeated": ("text,Labels,Labels", lambda n: f"mail {n},{TEAMS[n % 3]},urgent", 60, {"answer_column": "Labels"}),
}
DIGESTS = {
    "plain": "ebfa6948e2a2df02e787981e8ff5e78efe4a7b359adf7fcd6fe3eb37824aded9",
    "codes": "f5e51f41a61b7caa7fa35928103ec989d74d2fc938ad1e33e6bcc8ee182ba4a4",
    "paths": "89834c2559873b3024d1f1b2dc0f0f1acba227b9feb3c7b0841290f929fbe95f",
    "many": "832ea8076f9b97617cd80ef5fe0eb2a9c27ea76081bce86dc60cc14c446a3099",
    "html": "1540e13fd39c912819440c387c8e7392b00792596e490fb003607973d2b89e9d",
    "summary": "6ac091e73536432f8b02a535fdcc778d272810c7f171c47948f16714fe6e0d88",
    "comment": "ebfa6948e2a2df02e787981e8ff5e78efe4a7b359adf7fcd6fe3eb37824aded9",
    "repeated": "ebfa6948e2a2df02e787981e8ff5e78efe4a7b359adf7fcd6fe3eb37824aded9",
}


def content(name):
    header, row, count, _ = FILES[name]
    return "\n".join([header, *map(row, range(count))])


def stored(path, name, **fields):
    options = {"question": "q", **FILES[name][3]}
    fields = {"hold_out_seed": 0, "held_out_digest": DIGESTS[name], "earlier_reading": True, **fields}
    return TaskSource(path=str(path), options=options, checksums={path.name: checksum(path)}, **fields)


@pytest.mark.parametrize("name", FILES)
def test_the_tenth_is_found_again_and_its_html_is_scored_as_it_would_be_asked(write, name):
    rows = reload_test(stored(write("t.csv", content(name)), name))
    assert len(rows) == FILES[name][2] // 10
    assert all(row.context.startswith("mail ") for row in rows)
    assert name == "html" or digest(rows) == DIGESTS[name]


def test_a_test_file_keeps_its_reading_though_it_has_no_digest(write):
    path = write("t.csv", content("repeated"))
    rows = reload_test(stored(path, "repeated", test_path=str(path), hold_out_seed=None, held_out_digest=None))
    assert {row.answers for row in rows} == {(team,) for team in TEAMS}


@pytest.mark.parametrize("name", ["codes", "html"])
def test_the_same_file_is_divided_as_it_was_and_a_new_one_as_today(write, name):
    path = write("t.csv", content(name))
    source, today = stored(path, name), load_task(path, question="q")
    record = describe(today, [], repeated=False, tests=[Kept(source=source, limit=None, seed=0)])
    history = History(settings=Settings(), tasks=[record])
    again = load_for(history, path)
    assert again.source == source
    assert again.test == reload_test(source) and again.source != today.source
    assert load_for(history, today.subset(10, None, seed=0)).test == again.test
    assert load_for(history, write("t.csv", content(name) + "\n")).test == today.test


def test_a_source_is_read_as_today_unless_it_says_otherwise(write):
    task = load_task(write("t.csv", content("html")), question="q")
    assert reload_test(TaskSource(**task.source.model_dump(exclude={"earlier_reading"}))) == task.test


def test_a_source_whose_path_was_blanked_is_gone_unless_it_has_a_test_file(write):
    path = write("t.csv", content("plain"))
    held_out, given = load_task(path, question="q"), load_task(path, question="q", test=path)
    assert reload_test(held_out.source.model_copy(update={"path": None})) is None
    assert reload_test(given.source.model_copy(update={"path": None})) == given.test

"""Probes must not hold a word that could be somebody's name or number."""

from collections import Counter
from dataclasses import replace

from askfirst import Example, Learner, Task
from askfirst.data.rare_words import RareWords
from askfirst.data.words import words
from askfirst.store.folder import ModelFolder
from tests import tiny

ROWS = [Example("Which team?", f"my order {n} is late, says {name}", ("post",)) for n, name in enumerate("AABBB")]


def test_words_of_one_or_two_texts_are_removed_however_often_those_are_repeated():
    rare = RareWords(ROWS * 3, ["Which team?"])
    assert rare.removed_from("my order 3 is late, says A or B") == "my order is late, says B"
    assert rare.found_in("a") and not rare.found_in("post team")


def test_a_word_that_may_come_from_earlier_rows_is_removed():
    text = "my parcel 48213 is late, says Okafor"
    assert RareWords(ROWS, []).removed_from(text) == "my is late, says"


def test_a_name_is_removed_where_words_have_no_spaces():
    texts = ["王大明的订单晚了", "王先生大约明天的订单晚了", "王小姐大概明年的订单晚了", "大王说明了的订单晚了"]
    rare = RareWords([Example("?", text, ("a",)) for text in texts], [])
    assert rare.removed_from(texts[0]) == "订单晚了"


def test_no_probe_has_a_word_that_the_model_took_from_one_or_two_texts(tmp_path):
    rows = list(tiny.signals(48).train)
    for place, name in enumerate(tiny.ANIMALS * 2):
        rows[place] = replace(rows[place], context=f"{name} {rows[place].context}")
    settings = {"base": tiny.save_base(tmp_path / "base", spread=0.1), "epochs": 20, "lr": 5e-3, "precision": "fp32"}
    learner = Learner.create(tmp_path / "model", **settings, **tiny.FROM_NOTHING)
    learner.learn(Task("signals", rows))
    written = Counter(word for sample in learner.replay(96) for word in words(sample.example.context))
    probes = ModelFolder(tmp_path / "model").probes()["signals"]
    assert any(written[name] for name in tiny.ANIMALS) and len(probes) > 10
    assert {word for probe in probes for word in words(probe.context)}.isdisjoint(tiny.ANIMALS)

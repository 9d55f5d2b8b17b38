"""Answers that were always copied are pieces of their texts, and records have their own fields."""

import json
from dataclasses import replace
from functools import cache
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from askfirst import Example, Learner, Task
from askfirst.answering.grammar import grammar_for
from askfirst.answering.holding import Form
from askfirst.data.kinds.fields import Field, values_in
from askfirst.data.kinds.pieces import are_pieces, is_piece
from askfirst.data.kinds.records import record_text
from askfirst.lm.answering import encode_inputs, guided_prompt, prompts_of
from askfirst.lm.engine.resuming import quiet
from askfirst.lm.language_model import LanguageModel
from askfirst.records import TaskRecord
from askfirst.records.answer import Answer
from askfirst.records.describe import describe
from askfirst.records.settings import Settings
from askfirst.serve.worker import Job, Worker
from tests import tiny

KNOWN = {"name": "desk", "slot": 0, "question": "?", "labels": {}, "metric": "em", "benchmark": False, "examples": 9}
COPYING = TaskRecord(**KNOWN, verbatim=True, longest_answer=4)
FORMS = {
    'the "pet"': Field(kind="copied", reason="", rows=9, verbatim=True),
    "note": Field(kind="free", reason="", rows=9),
    "size": Field(kind="copied", reason="", rows=9, verbatim=True, is_literal=True),
}
RECORDS = TaskRecord(**KNOWN, answer_kind="record", fields=sorted(FORMS), field_forms=FORMS)
texts = st.lists(st.sampled_from([*'ab1 ."\\\n/é字🙂{}', "cat", "[ANS]", "\x07", "\x7f"]), min_size=1, max_size=12).map(
    "".join
)


@cache
def weights(architecture="llama"):
    network = tiny.model(architecture, spread=0.3)
    return LanguageModel(network, tiny.tokenizer(), Settings(format="bqca"), tiny.runtime(), [COPYING])


def fits(answer, task, text):
    model = weights()
    matcher, tokens = (
        model.matcher(grammar_for([task], text)),
        [*model.layout.answer_tokens(answer), model.layout.end],
    )
    assert not matcher.is_error(), matcher.get_error()
    return matcher.validate_tokens(tokens) == len(tokens)


@given(text=texts.filter(str.strip), other=texts, start=st.integers(0, 12), end=st.integers(0, 20))
def test_the_grammar_has_just_the_pieces_of_any_text(text, other, start, end):
    for value in filter(None, (text[start:end].strip(), other.strip(), text.strip())):
        assert fits(value, COPYING, text) == is_piece(value, text)
        assert fits(record_text({'the "pet"': value}), RECORDS, text) == is_piece(value, text)
        assert fits(record_text({"note": value}), RECORDS, text)


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ({}, True),
        ({"size": 12, 'the "pet"': ["cat", "old dog"]}, True),
        ({"size": None, 'the "pet"': "", "note": {"size": [1.5, True]}}, True),
        ({"size": 12.0}, True),
        ({"size": 1}, False),
        ({'the "pet"': "ca"}, False),
        ({'the "pet"': ["cat", "hen"]}, False),
        ({"colour": "cat"}, False),
        ({"note": {"colour": 1}}, False),
    ],
)
def test_a_record_has_its_own_fields_and_the_text_s_values(record, expected):
    assert fits(record_text(record), RECORDS, "A cat and 12 old dog's toys") == expected


def test_a_field_that_was_dropped_may_still_be_written_so_that_no_other_gets_its_value():
    task = RECORDS.model_copy(update={"retired": ["email"], "renamed": {"animal": 'the "pet"'}})
    assert fits('{"animal": "cat", "email": "a@b.c", "a garbled name": 1}', task, "cat a@b.c")
    assert not fits('{"animal": "dog"}', task, "cat a@b.c")


def test_an_empty_text_has_no_piece_and_an_empty_value_is_left_out():
    assert fits("", COPYING, "") and not fits("cat", COPYING, "")
    said = Answer("?", "thanks", record_text({"note": "", 'the "pet"': ""}), 0.5)
    assert Form(said, [RECORDS], 0).held({}).answer == '{"note": ""}'


def test_the_longest_text_makes_a_grammar():
    text = " ".join(f"w{number} ab" for number in range(10_000))
    assert fits("w9998 ab w9999", COPYING, text) and not fits("w9999 ab w9998", COPYING, text)


@pytest.mark.parametrize("architecture", ["llama", "bloom"])
def test_guided_decoding_takes_the_likeliest_token_that_fits_at_every_step(architecture):
    model, asked = weights(architecture), [replace(one, question="?") for one in tiny.animals(6).train]
    encoded, grammars = encode_inputs(model, asked), [grammar_for([COPYING], one.context) for one in asked]
    prompts = prompts_of(model, encoded)
    free = model.decode(prompts, quiet)
    guided = model.decode([guided_prompt(model, *one) for one in zip(encoded, free, grammars, strict=True)], quiet)
    assert not any(guided_prompt(model, *one) for one in zip(encoded, guided, grammars, strict=True))
    plain = tiny.model(architecture, spread=0.3, vocab_size=model.backbone.vocabulary_size)
    plain.load_state_dict(model.backbone.model.state_dict())
    for prompt, grammar, found in zip(prompts, grammars, guided, strict=True):
        for place, token in enumerate([*found.tokens, *[model.layout.end] * found.ended]):
            (matcher := model.matcher(grammar)).consume_tokens(found.tokens[:place])
            ranked = (
                plain(torch.tensor([[*prompt.tokens, *found.tokens[:place]]])).logits[0, -1].argsort(descending=True)
            )
            assert token == next(one for one in ranked.tolist() if matcher.compute_logit_bias()[one])


@pytest.mark.parametrize(
    ("odd", "so_far", "rows", "expected"),
    [
        ([], False, 3, True),
        (["Ca"], False, 99, True),
        (["Ca"], False, 9, False),
        (["Ca"], True, 9, True),
        (["unknown"], True, 0, False),
        (["unknown"] * 2, True, 999, False),
        (["cat"] * 9, True, 99, False),
    ],
)
def test_a_slip_of_the_hand_is_told_from_another_way_to_answer(odd, so_far, rows, expected):
    assert are_pieces([(value, "A Cat") for value in ["Cat"] * rows + odd], so_far=so_far) == expected


def test_a_later_file_that_does_not_copy_frees_the_answers_for_good():
    copied = tiny.animals(20)
    reworded = replace(copied, train=[replace(one, answers=(f"a {one.context[::-1]}",)) for one in copied.train])
    known, found = [], []
    for task in (copied, copied, reworded, copied):
        known = [describe(task, known, repeated=False)]
        found.append(known[0].verbatim)
    assert found == [True, True, False, False]


@pytest.mark.parametrize("format", ["bqca", "chat"])
def test_weights_that_have_learned_next_to_nothing_invent_nothing(tmp_path, format):
    base = tiny.save_sentencepiece_base(tmp_path / "base")
    learner = Learner.create(tmp_path / "model", base=base, format=format, method="aqf-rq", epochs=1, probes=False)
    rows = tiny.animals(24).train
    records = [Example("Which?", one.context, (json.dumps({"pet": one.answer}),)) for one in rows]
    asking = [replace(one, question=f"{one.context}?") for one in rows]
    learner.learn(Task("pets", records, answer_kind="record"), Task("reading", asking))
    answers = list(learner.ask_many(["one old fox", "wet hen"], question="Anything new?"))
    for found in answers:
        assert is_piece(found.answer, found.context) and not is_piece(found.weights_alone, found.context)
    worker, replies = Worker(learner._workspace.answerer(), SimpleNamespace(batch_size=Mock(), count=Mock())), {}
    job = Job(2, lambda one: [one.query(a.context, a.question, None) for a in answers], lambda _, found: found)
    while worker.jobs or not replies:
        replies |= worker.step([] if worker.jobs else [job], [])
    assert [found.answer for found in replies[job]] == [found.answer for found in answers]
    for found in learner.ask_many(["fox", "hen"], task="pets"):
        assert json.loads(found.answer).keys() <= {"pet"}
        assert all(value == found.context for value in values_in(found.answer).get("pet", ()))

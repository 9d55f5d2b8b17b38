import copy
from dataclasses import replace
from functools import cache

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from askfirst.lm.engine.loss import backpropagate
from askfirst.lm.engine.sequences import Teacher
from askfirst.lm.frame import ANS, SEP
from askfirst.lm.language_model import LanguageModel
from askfirst.lm.layout import GEN, Encoded
from askfirst.records.settings import Settings
from askfirst.training.batches import Batches, Pool
from askfirst.training.objective import Item, Objective
from benchmarks.reference import Reference
from tests import tiny


def field(shortest):
    return st.lists(st.integers(10, 12), min_size=shortest, max_size=6).map(tuple)


items = st.builds(
    Item, st.builds(Encoded, field(1), field(0), field(1)), st.sampled_from([(20,), (21,)]), st.booleans()
)
batches = st.lists(items, min_size=1, max_size=6)


@cache
def student_and_plain(format, seed=0):
    settings = Settings(format=format, objective="paper")
    student = LanguageModel(tiny.model(spread=0.1, seed=seed), tiny.tokenizer(), settings, tiny.runtime())
    plain = tiny.model(vocab_size=student.backbone.vocabulary_size)
    plain.load_state_dict(copy.deepcopy(student.backbone.model.state_dict()))
    return student, plain


def assert_matches_reference(format, batch, weights, taught=False):
    student, plain = student_and_plain(format)
    teacher, plain_teacher = student_and_plain(format, seed=1) if taught else (None, None)
    layout = student.layout
    reference = Reference(layout.token(SEP), layout.token(ANS), layout.end, format == "bqca", **weights)
    for model in (plain, student.backbone.model):
        model.zero_grad()
    expected = reference.loss(plain, batch, plain_teacher)
    expected.backward()

    sequences = Objective(
        layout, fused=False, asking=(), teacher=teacher and Teacher(teacher.backbone, 2.0), **weights
    ).weigh([replace(item, example=replace(item.example, question_first=format == "bqca")) for item in batch])
    found = backpropagate(student.backbone, sequences)

    torch.testing.assert_close(found, expected.detach(), atol=1e-5, rtol=0)
    for ours, theirs in zip(student.backbone.model.parameters(), plain.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad, atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("format", "lm", "rq"), [("bqca", 0.25, 0.2), ("bqca", 0, 0.2), ("bcqa", 0.25, 0), ("bcqa", 0, 0)]
)
@given(batch=batches, marker_weight=st.sampled_from([1.0, 5.0]))
def test_the_papers_objective_matches_three_padded_passes(format, lm, rq, batch, marker_weight):
    assert_matches_reference(format, batch, {"lm_weight": lm, "rq_weight": rq, "marker_weight": marker_weight})


@given(batch=batches)
def test_distillation_matches_its_reference(batch):
    assert_matches_reference("bcqa", batch, {"lm_weight": 0.25, "rq_weight": 0}, taught=True)


def test_fused_weights_add_the_three_terms_on_one_sequence():
    layout = student_and_plain("bqca")[0].layout
    item = Item(Encoded((10, 11), (12,), (13,)), (20,), replayed=True)
    [sequence] = Objective(layout, True, (layout.token(GEN),), 0.25, 0.2).weigh([item])
    assert sequence.tokens == (20, 10, 11, layout.token(SEP), 12, layout.token(ANS), 13, layout.end)
    lm = 0.25 / 7
    assert sequence.weights == pytest.approx((lm + 0.1, lm + 0.1, lm, lm, lm, lm + 0.5, lm + 0.5))


def test_each_fused_epoch_shows_every_example_once_and_half_after_the_common_token():
    layout = student_and_plain("bqca")[0].layout
    common = layout.token(GEN)
    data = [Item(Encoded((10,), (30 + number,), (11,)), (20,)) for number in range(10)]
    shuffled = Batches(data, Objective(layout, True, (common,), 0.25), batch_size=4, epochs=2, seed=0)
    halves = []
    for steps in (range(3), range(3, 6)):
        shown = [sequence.tokens for step in steps for sequence in shuffled[step]]
        assert sorted(tokens[3] for tokens in shown) == list(range(30, 40))
        halves.append({tokens[3] for tokens in shown if tokens[0] == common})
    assert [len(half) for half in halves] == [5, 5]
    assert halves[0] != halves[1]


def test_a_pool_shows_fresh_samples_in_each_epoch_until_it_runs_out():
    layout = student_and_plain("bqca")[0].layout
    new, *old = (Item(Encoded((10,), (30 + number,), (11,)), (20,)) for number in range(6))
    shuffled = Batches([new], Objective(layout, False, ()), batch_size=4, epochs=3, seed=0, pools=[Pool(old, 2)])
    shown = [sorted(sequence.tokens[2] for sequence in shuffled[step]) for step in range(len(shuffled))]
    assert shown == [[30, 31, 32], [30, 33, 34], [30, 31, 35]]

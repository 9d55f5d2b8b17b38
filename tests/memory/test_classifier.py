"""Centres and their classifier, against scikit-learn on all the rows."""

from dataclasses import replace

import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

from askfirst.memory import centres as centres_module
from askfirst.memory.arrays import unit
from askfirst.memory.centres import Centres
from askfirst.memory.classifier import classifiers
from askfirst.memory.grouping import groups_of
from askfirst.memory.regression import regress, sigmoid_loss, softmax_loss
from tests.memory.conftest import blobs


def added(centres, truth, vectors, seed=0):
    new = centres.summary(vectors, [[("task", str(label))] for label in truth], numpy.random.default_rng(seed))
    return centres.joined(new).compacted()


def accuracy(centres, truth, vectors):
    [classifier] = classifiers(centres, False, [16])
    return (numpy.array(classifier.labels)[classifier.linear(vectors).argmax(1)] == truth.astype(str)).mean()


@pytest.mark.parametrize("sets", [False, True])
def test_the_regression_is_scikit_learn_s(sets):
    truth, vectors = blobs(200, labels=2 if sets else 5, noise=3)
    weights = numpy.linspace(0.5, 2, 200, dtype=numpy.float32)
    theirs = LogisticRegression(C=4, fit_intercept=False, tol=1e-8).fit(vectors, truth, weights).coef_.T
    loss = sigmoid_loss(numpy.float32(truth[:, None]), weights[:, None]) if sets else softmax_loss(truth, weights)
    ours = regress(vectors, loss, 4, numpy.zeros_like(theirs, numpy.float32))
    assert numpy.linalg.norm(ours - theirs) < 0.03 * numpy.linalg.norm(theirs)


@given(count=st.integers(1, 200), size=st.integers(1, 7), copies=st.booleans())
def test_every_row_is_in_one_group_of_the_size_or_a_little_more(count, size, copies):
    groups = groups_of(blobs(count, noise=0 if copies else 1)[1], size)
    assert sorted(numpy.concatenate(groups)) == list(range(count))
    assert all(min(size, count) <= len(group) < 2 * size for group in groups)


@pytest.mark.parametrize("files", [1, 4])
@pytest.mark.parametrize("by_label", [False, True])
def test_any_division_of_the_rows_is_about_as_good_as_keeping_them(files, by_label):
    (truth, vectors), asked = blobs(480, 8, 3), blobs(2000, 8, 3, seed=1)
    centres = Centres.none(64)
    for part in numpy.array_split(truth.argsort() if by_label else numpy.arange(480), files):
        centres = added(centres, truth[part], vectors[part])
    theirs = LogisticRegression(C=10).fit(vectors, truth).score(asked[1], asked[0])
    assert 0.6 < theirs < 0.95 and accuracy(centres, *asked) > theirs - 0.03


def test_a_direction_that_every_label_shares_does_not_hide_a_small_one_that_decides():
    def rows(count, seed):
        truth, vectors = blobs(count, noise=0.3, seed=seed)
        template = numpy.random.default_rng(9).standard_normal((12, 64))
        return truth, unit(vectors + numpy.random.default_rng(seed).standard_normal((count, 12)) @ template / 12)

    truth, vectors = rows(48, 0)
    centres, asked = added(Centres.none(64), truth, numpy.float32(vectors)), rows(500, 1)
    assert accuracy(centres, *asked) > accuracy(replace(centres, spread=centres.spread[:0]), *asked) + 0.1


def test_the_centres_stop_growing_and_keep_each_label_s_sum(monkeypatch):
    monkeypatch.setattr(centres_module, "_MOST_FOR_A_SOURCE", 10)
    (truth, vectors), centres = blobs(1200), Centres.none(64)
    for part in numpy.split(numpy.arange(1200), 5):
        centres = added(centres, truth[part], vectors[part])
    assert len(centres) <= 40
    sums = (centres.shares * centres.rows[:, None]).T @ centres.vectors
    numpy.testing.assert_allclose(sums, numpy.eye(4)[truth].T @ vectors, atol=1e-3)


@pytest.mark.parametrize("rows", [1, 2])
def test_a_few_rows_show_no_more_of_themselves_than_a_mean_of_three(rows):
    """All that a version gains from them is one centre. The attacker may shrink it towards their label's mean."""
    truth, vectors = blobs(900, labels=1, noise=2, width=384)
    before, middle = added(Centres.none(384), truth[:300], vectors[:300]), vectors.mean(0)

    def recovered(count):
        found = []
        for start in range(300, 900, 3):
            after = added(before, truth[:count], vectors[start : start + count], seed=start)
            assert len(after) == len(before) + 1 and (after.spread == before.spread).all()
            guesses = [share * after.vectors[-1] + (1 - share) * middle for share in (0.25, 0.5, 0.75, 1)]
            found.append(unit(numpy.array(guesses)) @ vectors[start])
        return numpy.mean(found, 0).max()

    assert recovered(rows) <= recovered(3) + 0.01 < 0.8

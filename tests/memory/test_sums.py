"""The running sums against linear discriminant analysis on all the rows at once."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from askfirst.memory.sums import Sums


def blobs(count, labels="abcd", noise=0.05, seed=0, width=12):
    centres = torch.randn(26, width, generator=torch.Generator().manual_seed(0)) * 0.1
    names = [labels[row % len(labels)] for row in range(count)]
    noises = torch.randn(count, width, generator=torch.Generator().manual_seed(seed + 1)) * noise
    return names, 0.3 + centres[[ord(name) - ord("a") for name in names]] + noises


def sums_of(labels, rows):
    sums = Sums(lambda: torch.zeros(rows.shape[1], rows.shape[1]))
    sums.add([("task", label) for label in labels], rows)
    return sums


def plain_log_probabilities(labels, rows, asked):
    own = [rows[[label == name for label in labels]].double() for name in sorted(set(labels))]
    centred = torch.cat([some - some.mean(0) for some in own])
    covariance = centred.T @ centred / (len(rows) - len(own))
    covariance = 0.97 * covariance + 0.03 * covariance.diagonal().mean() * torch.eye(rows.shape[1])
    gaussians = [torch.distributions.MultivariateNormal(some.mean(0), covariance) for some in own]
    return torch.stack([one.log_prob(asked.double()) for one in gaussians], 1).log_softmax(1).float()


LABELS, ROWS = blobs(60)
ASKED = blobs(8, seed=1)[1]


def assert_classifies_as(discriminant, labels, rows):
    """The scores are the plain ones but for a shift of each row and one scale."""
    shifted = [one - one[:, :1] for one in (discriminant.scores(ASKED), plain_log_probabilities(labels, rows, ASKED))]
    torch.testing.assert_close(*(one / one.norm() for one in shifted), atol=1e-3, rtol=0)


@given(order=st.permutations(range(60)), cuts=st.sets(st.integers(1, 59), max_size=8), tasks=st.integers(1, 3))
def test_any_order_and_division_of_the_rows_gives_the_joint_classifier(order, cuts, tasks):
    sums, ends = Sums(lambda: torch.zeros(12, 12)), [0, *sorted(cuts), 60]
    for number, start in enumerate(ends[:-1]):
        some = order[start : ends[number + 1]]
        sums.add([(f"task {number % tasks}", LABELS[row]) for row in some], ROWS[some])
    assert_classifies_as(sums.discriminant(), LABELS, ROWS)


def test_rows_can_be_left_out():
    assert_classifies_as(sums_of(LABELS, ROWS).discriminant(LABELS[:9], ROWS[:9]), LABELS[9:], ROWS[9:])


def test_a_label_renamed_to_another_joins_it():
    sums = sums_of(LABELS, ROWS)
    sums.relabel(lambda source: (source[0], source[1].replace("a", "b")))
    assert_classifies_as(sums.discriminant(), [label.replace("a", "b") for label in LABELS], ROWS)


def test_a_dropped_label_leaves_no_mean_behind():
    moved = ROWS + torch.tensor([[0.5 * (label == "a")] for label in LABELS])
    here, there = sums_of(LABELS, ROWS), sums_of(LABELS, moved)
    for sums in (here, there):
        sums.relabel(lambda source: None if source[1] == "a" else source)
    assert here.discriminant().labels == ["b", "c", "d"]
    torch.testing.assert_close(here.moment, there.moment, atol=1e-4, rtol=0)


def test_confidence_and_familiarity_hold_on_fresh_rows():
    (labels, rows), (truth, fresh) = (blobs(n, noise=0.5, seed=n, width=200) for n in (800, 4000))
    rows, fresh = rows / 10, fresh / 10
    sums = sums_of(labels, rows)
    estimate, discriminant = sums.cross_validate(labels, rows), sums.discriminant()
    scores = discriminant.scores(fresh)
    accuracy = (scores.argmax(1) == torch.tensor([ord(label) - ord("a") for label in truth])).float().mean().item()
    assert 0.5 < accuracy < 0.9
    assert (scores / sums.temperature).softmax(1).amax(1).mean() == pytest.approx(accuracy, abs=0.1)
    assert estimate == pytest.approx(accuracy, abs=0.1)
    assert (sums.familiarity(fresh, discriminant.means) < 0.2).float().mean() == pytest.approx(0.2, abs=0.06)
    assert sums.familiarity(fresh + 0.05, discriminant.means).max() < 0.05


def test_a_thousand_labels_are_told_apart():
    centres = torch.randn(1000, 64, generator=torch.Generator().manual_seed(0)) / 8
    rows = centres.repeat(3, 1) + torch.randn(3000, 64, generator=torch.Generator().manual_seed(1)) / 80
    sums = sums_of(labels := [f"label {number % 1000}" for number in range(3000)], rows)
    assert sums.cross_validate(labels, rows) == 1

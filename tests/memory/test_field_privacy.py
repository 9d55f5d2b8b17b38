"""An attempt to read a name or a number back from the sums of words, by trying every word of the vocabulary."""

import numpy
import pytest

from askfirst import Learner, load_task
from askfirst.memory.arrays import unit
from askfirst.memory.fields.spans import SINGLE
from askfirst.store.folder import ModelFolder
from askfirst.store.models import current_model
from tests import tiny

pytestmark = pytest.mark.pretrained

TEXT = "Ask {}"
SECRETS = [("name", "Margaret"), ("name", "Chicago"), ("name", "Nguyen"), ("number", "1837")]


def task_of(*pairs):
    rows = [{"text": TEXT.format(value), "answer": {field: value}} for field, value in pairs]
    return load_task(rows * 2, name="calls", question="Who?", train_on_all=True)


def totals_in(path):
    memory = current_model(ModelFolder(path), tiny.runtime(), print).memory
    return memory.encoder.load(), memory.sums["Who?"].words.totals[:, :, SINGLE].sum(1)


@pytest.fixture(scope="module")
def guesses():
    """Filled by the first test with every word, and its own vectors in the very text that the attacker knows."""
    return []


@pytest.mark.parametrize("exact", [True, False])
def test_a_value_is_read_back_only_from_exact_sums(tmp_path, guesses, exact):
    learner = Learner.create(tmp_path, method="memory", exact_sums=exact)
    learner.learn(task_of(SECRETS[0], ("name", "Tom"), ("number", "12"), ("number", "977")))
    encoder, before = totals_in(tmp_path)
    if not guesses:
        words = [
            word.capitalize() for word in encoder.runner.tokenizer.get_vocab() if word.isalnum() and word.isascii()
        ]
        some = (encoder.states(list(map(TEXT.format, words[at : at + 999]))) for at in range(0, len(words), 999))
        last = numpy.array([unit(states[2, :3]).ravel() for own in some for _, states in own])
        guesses += [words, unit(last - last.mean(0)), last.mean(0)]

    def rank(value, totals, words=1):
        fits = guesses[1] @ (totals[2 * 384 : 5 * 384] - words * guesses[2])
        return (fits > fits[guesses[0].index(value)]).sum()

    ranks = [rank(SECRETS[0][1], before, 4)]
    for secret in SECRETS[1:]:
        learner.learn(task_of(secret))
        after = totals_in(tmp_path)[1]
        ranks.append(rank(secret[1], after - before))
        before = after
    assert (ranks[0] < 5 and max(ranks[1:]) == 0) if exact else min(ranks) >= 5, ranks

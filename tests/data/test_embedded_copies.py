import random
import time

import pytest

from askfirst.data import Example, copy_check
from askfirst.data.copies import CopyIndex

LONG = "my name is Ann Lee and I was charged twice for the same order on Monday morning last week"
INDEX = CopyIndex([Example("Who?", text, ("x",)) for text in (LONG, "refund card 4417 please")])
PADDING = "so there we were talking about nothing at all for hours and hours on end"


@pytest.mark.parametrize(
    ("text", "copies"),
    [(f"{PADDING} {LONG}", True), (f"{PADDING} refund card 4417 please", True), (f"{PADDING} refund card", False)],
)
def test_a_training_input_is_recognised_inside_a_longer_sample(text, copies):
    assert INDEX.copies(Example("Who?", text, ("x",))) == copies


MIXED = [
    Example("Which of our many teams should handle this ticket first?", "refund card 4417 please", ("x",)),
    Example("How urgent?", "the printer is on fire", ("x",)),
    Example("What ails Ann Lee?", "she coughs", ("x",)),
]


@pytest.mark.parametrize(
    ("question", "text", "copies"),
    [
        ("How urgent?", "refund card 4417 please", True),
        ("How urgent?", f"{PADDING} the printer is on fire", True),
        ("what ails Ann Lee", "a new text", True),
        ("How urgent?", "a new text", False),
        (MIXED[0].question, "refund it", False),
        ("What is new?", "a new text", False),
    ],
)
def test_in_a_mixed_file_texts_and_rare_questions_are_each_recognised_alone(question, text, copies):
    assert copy_check(MIXED, {MIXED[0].question, "How urgent?"})(Example(question, text, ("x",))) == copies


def test_a_passage_recited_in_a_free_question_is_a_copy():
    check = copy_check([Example(LONG, "a text", ("x",)), Example("Who?", "another", ("x",))], ())
    assert check(Example(LONG, PADDING, ("x",)))


def test_text_of_very_few_words_is_checked_as_fast_as_any_other():
    digits = random.Random(0)
    *known, new = (Example("q", " ".join(digits.choices("0123456789", k=600)), "x") for _ in range(301))
    index = CopyIndex(known)
    start = time.process_time()
    assert not index.copies(new)
    assert index.copies(Example("q", f"{new.context} {known[7].context[100:123]}", "x"))
    assert time.process_time() - start < 0.5

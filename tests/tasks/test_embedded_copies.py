import pytest

from askfirst.tasks import CopyIndex, Example

LONG = "my name is Ann Lee and I was charged twice for the same order on Monday morning last week"
INDEX = CopyIndex([Example("Who?", text, ("x",)) for text in (LONG, "refund card 4417 please")])
PADDING = "so there we were talking about nothing at all for hours and hours on end"


@pytest.mark.parametrize(
    ("text", "copies"),
    [(f"{PADDING} {LONG}", True), (f"{PADDING} refund card 4417 please", True), (f"{PADDING} refund card", False)],
)
def test_a_training_input_is_recognised_inside_a_longer_sample(text, copies):
    assert INDEX.copies(Example("Who?", text, ("x",))) == copies

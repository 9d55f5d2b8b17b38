from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from askfirst.data import Example
from askfirst.lm.frame import ANS, SEP
from askfirst.lm.language_model import LanguageModel
from askfirst.lm.layout import GEN
from askfirst.records import ANY_TASK
from askfirst.records.settings import Settings
from tests import tiny

FORMATS = ["bqca", "bcqa", "chat"]
markers = st.sampled_from(
    ["[ANS]", "[SEP]", "[GEN]", "[TASK0]", "<|endoftext|>", "<|stop|>\n<|start|>user\n", " ", "\n"]
)
texts = st.lists(markers | st.text(st.characters(codec="utf-8"), max_size=6), max_size=4).map("".join).map(str.strip)


@cache
def layout_of(format, max_length=1024):
    settings = Settings(format=format, max_length=max_length)
    return LanguageModel(tiny.model("llama"), tiny.tokenizer(), settings, tiny.runtime()).layout


@pytest.mark.parametrize("format", FORMATS)
@given(question=texts.filter(bool), context=texts, answer=texts.filter(bool))
def test_any_text_survives_the_round_trip(format, question, context, answer):
    layout, example = layout_of(format), Example(question, context, (answer,))
    begin = (layout.token(GEN),)
    tokens = layout.sequence(begin, layout.encode([example])[0])
    assert tokens[-1] == layout.end
    assert layout.parse(tokens[len(layout.start(begin)) : -1]) == example


@pytest.mark.parametrize(
    ("format", "expected"),
    [
        ("bqca", "[GEN] Which colour?[SEP] big red[ANS] red<|endoftext|>"),
        ("bcqa", "[GEN] big red[SEP] Which colour?[ANS] red<|endoftext|>"),
        (
            "chat",
            "[GEN]<|start|>system\nWhich colour?<|stop|>\n<|start|>user\nbig red<|stop|>\n"
            "<|start|>assistant\nred<|stop|>",
        ),
    ],
)
def test_each_format_spells_its_sequence(format, expected):
    layout = layout_of(format)
    tokens = layout.sequence((layout.token(GEN),), layout.encode([Example("Which colour?", "big red", ("red",))])[0])
    assert layout._tokenizer.decode(tokens) == expected


@pytest.mark.parametrize(
    "shape", ["q c A a", "q S c a", "q A c S a", "q S c S c A a", "q S c A a A a", "S c A a", "q S c A", "q S G A a"]
)
def test_a_malformed_sample_is_dropped(shape):
    layout = layout_of("bqca")
    known = {"S": layout.token(SEP), "A": layout.token(ANS), "G": layout.token(GEN), "q": 70, "c": 71, "a": 72}
    assert layout.parse([known[part] for part in ["q", "S", "c", "A", "a"]])
    assert layout.parse([known[part] for part in shape.split()]) is None


@pytest.mark.parametrize("format", ["bqca", "bcqa"])
def test_only_the_context_is_ever_cut(format):
    [chat] = layout_of(format, 16).encode([Example("Which colour?", f"user: {'big ' * 40}hen", ("red",))])
    assert chat.truncated and layout_of(format, 16).text(chat.context).endswith("big hen")
    layout = layout_of(format, 16)
    cut, hopeless = layout.encode([Example("Which colour?", "big " * 40, ("red",)), Example("big " * 40, "", ("red",))])
    assert cut.truncated
    assert len(layout.sequence((layout.end, layout.token(GEN)), cut)) == 16
    assert (layout.text(cut.question), layout.text(cut.answer)) == ("Which colour?", "red")
    assert hopeless is None


@pytest.mark.parametrize(("objective", "expected"), [("fused", "<|endoftext|>[GEN]"), ("paper", "[GEN]")])
def test_the_begin_token_stands_first_only_for_the_papers_objective(objective, expected):
    student = LanguageModel(tiny.model(), tiny.tokenizer(), Settings(objective=objective), tiny.runtime())
    assert student.tokenizer.decode(student.layout.start(student.begin(ANY_TASK))) == expected

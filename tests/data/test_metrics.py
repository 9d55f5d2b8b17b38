from statistics import fmean

import pytest
from rouge_score.rouge_scorer import RougeScorer

from askfirst.data import METRICS, Example, label_report, register_metric, score
from askfirst.errors import InputError


def one(metric, prediction, *answers, benchmark=False):
    return score(metric, [prediction], [Example("q", "c", answers)], benchmark=benchmark)


@pytest.mark.parametrize("benchmark", [True, False])
@pytest.mark.parametrize(
    ("metric", "prediction", "answers", "expected"),
    [
        ("em", " Positive\n", ["positive"], 100),
        ("em", "positive.", ["positive"], 0),
        ("em", "b", ["a", "B"], 100),
        ("nf1", "The cat, sat!", ["cat sat"], 100),
        ("nf1", "red red fox", ["red fox runs far"], 100 * 4 / 7),
        ("nf1", "new york", ["york", "new york city"], 80),
        ("nf1", "well-known", ["well known"], 0),
        ("nf1", "theory", ["ory"], 0),
        ("nf1", "", ["cat"], 0),
        ("nf1", "cat", [""], 0),
        ("nf1", "", [""], 100),
    ],
)
def test_scores_worked_out_from_the_definitions(metric, prediction, answers, expected, benchmark):
    assert one(metric, prediction, *answers, benchmark=benchmark) == pytest.approx(expected)


def test_published_nf1_drops_only_ascii_punctuation_and_every_article():
    assert (one("nf1", "«cat»", "cat", benchmark=True), one("nf1", "«cat»", "cat")) == (0, 100)
    assert (one("nf1", "the", "A", benchmark=True), one("nf1", "the", "A")) == (100, 0)


@pytest.mark.parametrize("benchmark", [True, False])
@pytest.mark.parametrize(
    ("prediction", "answers"),
    [
        ("The dogs were running; it's £20.", ["A dog runs for 20 pounds", "dogs, running"]),
        ("", ["nothing was said"]),
        ("...", ["a b"]),
        ("one\ntwo three", ["three two one"]),
    ],
)
def test_rouge_matches_the_library_on_english(prediction, answers, benchmark):
    scorer = RougeScorer(["rouge1", "rouge2", "rougeL"], use_stemmer=True)
    expected = fmean(s.fmeasure for answer in answers for s in scorer.score(answer, prediction).values())
    assert one("rouge", prediction, *answers, benchmark=benchmark) == pytest.approx(100 * expected)


@pytest.mark.parametrize("metric", ["em", "nf1", "rouge"])
@pytest.mark.parametrize("text", ["Καλημέρα σε όλους", "我的包裹还没到", "नमस्ते दुनिया", "สวัสดี", "yes", "👍"])
def test_identical_text_in_any_script_scores_100_and_other_text_does_not(metric, text):
    assert one(metric, text, text) == 100
    assert one(metric, "Привет 👎", text) == 0


def test_chinese_is_compared_by_character_except_on_benchmarks():
    assert one("nf1", "北京大学", "北京") == pytest.approx(100 * 4 / 6)
    assert one("nf1", "北京大学", "北京", benchmark=True) == 0
    assert one("rouge", "北京大学", "北京大学", benchmark=True) == 0


def test_a_wrong_slot_costs_every_turn_until_it_is_put_right():
    truth = [("a", "food: thai;"), ("a", "; phone"), ("a", "food: greek;"), ("b", "None"), ("b", "area: east;")]
    examples = [Example("q", "c", (answer,), group=group) for group, answer in truth]
    assert score("dsem", ["food: lao;", "; phone", "food: greek;", "None", "area: east;"], examples) == 60
    assert score("dsem", ["Food: Thai; address", "None", "food: greek;", "a: b", "area: east;;"], examples) == 80


def test_a_registered_metric_is_used_and_built_in_ones_are_safe(monkeypatch):
    monkeypatch.setitem(METRICS, "length", None)
    register_metric("length", lambda predictions, examples: len(predictions[0]))
    assert one("length", "four", "x", benchmark=True) == 4
    with pytest.raises(InputError, match="built-in"):
        register_metric("em", lambda predictions, examples: 100)


def test_bad_calls_are_refused():
    with pytest.raises(InputError, match="em, nf1"):
        one("bleu", "a", "a")
    with pytest.raises(InputError, match="2 predictions for 1"):
        score("em", ["a", "b"], [Example("q", "c", ("a",))])


def test_label_report_holds_no_generated_text():
    examples = [Example("q", "c", (label,)) for label in "aaaabb"]
    report = label_report(["A", "b", "b", "account 991", "b", "c"], examples, labels=["a", "b", "c"])
    assert report.recall == {"a": 25, "b": 50}
    assert report.macro_f1 == pytest.approx(40)
    assert report.confusions == [("a", "b", 2), ("a", "(other)", 1), ("b", "c", 1)]

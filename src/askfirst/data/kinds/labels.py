"""Answers that are labels: whether they are a closed set, which look like slips for others, and how each fared."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import chain, combinations, islice
from statistics import fmean
from typing import NamedTuple

from pydantic import BaseModel
from rapidfuzz.distance import OSA

from askfirst.data.dialogue import state_change
from askfirst.data.example import Example
from askfirst.data.kinds.text import check_answered, copied_from_context
from askfirst.data.questions import Telling, common_questions, set_strays_aside
from askfirst.data.source import Answers
from askfirst.data.words import fold, words

WHOLE_NUMBER = re.compile(r"(-?\d+)(\.0+)?")
OTHER, UNKNOWN = "(other)", "(unknown)"
_OVERRIDE = "; --answers labels overrides that"
_MAX_LABELS = 1000
_MAX_STEP_LENGTH, _MAX_PATH_LENGTH = 80, 240
_MAX_MEAN_WORDS = 5
_FEWEST_ROWS_TO_JUDGE = 8
_TEXTS_FOR_A_CODE = 3
_ENOUGH_TO_TELL = 50
_FIVE_DIGITS = re.compile(r"(?:\d\D*){5}")
_ADDRESS = re.compile(r"\S@\S")
_PATH_STEP = re.compile(r"-?>|::|[/\\|→»›]")


class LabelVerdict(NamedTuple):
    """Each label with its count, commonest first, or none; and the part of the rule that decided."""

    labels: dict[str, int]
    reason: str


def judge_labels(
    examples: Sequence[Example], told: Answers | None = None, tests: Sequence[Example] = ()
) -> LabelVerdict:
    """Whether the answers are the names of classes. They are stored with the model, so every doubt counts against them.

    What the user has `told` decides, but for somebody's number. `tests` are further texts that a code may cover.
    """
    if told == "text":
        return LabelVerdict({}, "you gave --answers text")
    examples, stray = telling_rows(examples)
    counts = Counter(example.answer for example in examples)
    odd = odd_answers(counts, chain(examples, tests), told)
    usual = Counter({answer: count for answer, count in counts.items() if answer not in odd})
    doubt = None if told else _too_rare(counts) or _wordy(usual) or _copied(examples)
    # Beside one usual answer, such as "none", the odd ones are what the task is about.
    if doubt := too_many(odd, counts, len(examples) * (len(usual) > 1)) or doubt:
        return LabelVerdict({}, doubt)
    labels = {label: count for label, count in usual.most_common() if label not in stray}
    return LabelVerdict(
        labels, "you gave --answers labels" if told else "they repeat, are short and are not in the texts"
    )


def doubt_about_new(new: Counter[str], rows: int) -> str | None:
    """Why answers that a labelled task has not had before, in a file of so many rows, are not names too, if so."""
    once = sum(count == 1 for count in new.values())
    return _wordy(new) or (f"{once:,} of them come only once{_OVERRIDE}" if once > max(5, rows / 20) else None)


def telling_rows(examples: Sequence[Example]) -> Telling:
    return set_strays_aside(examples, common_questions(examples) if _mixes_questions(examples) else {})


def is_code(answer: str) -> bool:
    """Whether an answer has five digits or an e-mail address, and so may be someone's details."""
    return bool(_FIVE_DIGITS.search(answer) or _ADDRESS.search(answer))


def known_spelling(label: str, is_known: Callable[[str], bool]) -> str:
    """The label, or the known one that is the same whole number: a blank cell turns a column's 1 into 1.0."""
    if not (whole := WHOLE_NUMBER.fullmatch(label)):
        return label
    return next(filter(is_known, (label, whole[1], f"{whole[1]}.0", f"{whole[1]}.00")), label)


def one_spelling(given: Counter[str], known: Collection[str]) -> dict[str, str]:
    """For each new label that differs from another only in case, the known spelling, or else the commonest."""
    usual = {fold(label): label for label in reversed([*known, *dict(given.most_common())])}
    return {label: usual[fold(label)] for label in given if label not in known and usual[fold(label)] != label}


def _mixes_questions(examples: Sequence[Example]) -> bool:
    return any(example.question != examples[0].question for example in examples)


def _too_rare(counts: Counter[str]) -> str | None:
    rows = counts.total()
    most = int(min(rows / 2, max(4 * math.sqrt(rows), rows / 4), _MAX_LABELS))
    if len(counts) > most:
        return f"{len(counts):,} different answers are more than the {most:,} allowed in {rows:,} rows{_OVERRIDE}"
    # Answers seen once estimate the probability that the next row has a new one (Good-Turing).
    once = sum(count == 1 for count in counts.values())
    if once > min(max(2, rows / 20), len(counts) / 2):
        return f"{once:,} of the {len(counts):,} different answers come only once{_OVERRIDE}"
    return None


def odd_answers(answers: Collection[str], examples: Iterable[Example], told: Answers | None) -> dict[str, str]:
    """The answers that can be no label, each with the reason. One stray cell must not decide for a whole file."""
    odd = _private_codes(answers, examples)
    for answer in () if told else answers:
        # A path such as `Cards > Lost card` is as long as its longest step.
        if len(answer) > _MAX_PATH_LENGTH or max(map(len, _PATH_STEP.split(answer))) > _MAX_STEP_LENGTH:
            odd[answer] = f"{answer[:40]!r}... is too long for a name{_OVERRIDE}"
        elif _ADDRESS.search(answer) or state_change(answer):
            odd[answer] = f"{answer[:40]!r} looks like an e-mail address or a dialogue state{_OVERRIDE}"
    return odd


def too_many(odd: dict[str, str], counts: Counter[str], rows: int) -> str | None:
    """The reason against the first odd answer, if they are more than a twentieth of the rows."""
    return next(iter(odd.values())) if sum(counts[answer] for answer in odd) > rows / 20 else None


def _wordy(answers: Collection[str]) -> str | None:
    length = sum(max(len(step.split()) for step in _PATH_STEP.split(answer)) for answer in answers)
    wordy = length > _MAX_MEAN_WORDS * len(answers)
    return f"they have more than {_MAX_MEAN_WORDS} words on average{_OVERRIDE}" if wordy else None


def _copied(examples: Sequence[Example]) -> str | None:
    return f"they are taken from their texts{_OVERRIDE}" if any_question_copies(examples) else None


def _private_codes(answers: Iterable[str], examples: Iterable[Example]) -> dict[str, str]:
    """The codes that may be a customer's. A class's covers several texts, and most do not spell it."""
    texts: dict[str, dict[str, Example]] = {answer: {} for answer in answers if is_code(answer)}
    for example in examples if texts else ():
        if example.answer in texts and len(texts[example.answer]) < _ENOUGH_TO_TELL:
            texts[example.answer]["".join(words(example.context or example.question))] = example
    private = {}
    for code, own in texts.items():
        free = sum(not _spells(f"{example.question} {example.context}", code) for example in own.values())
        if free < _TEXTS_FOR_A_CODE or 2 * free <= len(own):
            cause = "is found in its texts" if free < len(own) else f"covers fewer than {_TEXTS_FOR_A_CODE} texts"
            private[code] = (
                f"{code[:40]!r} has five digits or an address and {cause}, so it may be a customer's; "
                "leave its rows out, or give it a name in words"
            )
    return private


def _spells(text: str, code: str) -> bool:
    """A number is known by its last five digits, however they are spaced and whatever prefix it has."""
    if _ADDRESS.search(code):
        return fold(code) in fold(text)
    return re.sub(r"\D", "", fold(code))[-5:] in re.sub(r"\D", "", fold(text))


def any_question_copies(examples: Sequence[Example]) -> bool:
    """Whether the answers are taken from their contexts, in all the rows or in those of one common question."""
    if copied_from_context(examples):
        return True
    if not _mixes_questions(examples):
        return False
    asked = defaultdict(list)
    for example in examples:
        asked[example.question].append(example)
    return any(copied_from_context(rows) for rows in asked.values() if len(rows) >= _FEWEST_ROWS_TO_JUDGE)


def near_duplicate_labels(new: Iterable[str], old: Iterable[str]) -> list[tuple[str, str]]:
    """Pairs (new, old) that differ only by case, spacing, a plural or a typo. Labels in both sets are not new."""
    known = {label: _stem(label) for label in old}
    pairs = []
    for label in dict.fromkeys(new):
        if label not in known:
            stem = _stem(label)
            pairs += [(label, other) for other, other_stem in known.items() if _alike(stem, other_stem)]
    return pairs


def near_duplicates_within(labels: Iterable[str]) -> list[tuple[str, str]]:
    """The pairs among one set of labels that differ only in those ways. Only the first thousand are compared."""
    stems = {label: _stem(label) for label in islice(labels, _MAX_LABELS)}
    return [(first, second) for first, second in combinations(stems, 2) if _alike(stems[first], stems[second])]


def _stem(label: str) -> str:
    return "".join(_singular(word) for word in re.split(r"[\s_\-/]+|\.$", fold(label))) or label


def _singular(word: str) -> str:
    if len(word) <= 3:
        return word
    return re.sub(r"(?<=[sxz])es?$|(?<=[cs]h)es?$|(?<!s)s$", "", re.sub(r"ies$", "y", word))


def _alike(first: str, second: str) -> bool:
    """Whether two stems are at most one typo apart: a character added, dropped or changed, or two swapped."""
    if first == second:
        return True
    # Short labels and numbered ones ("tier 1", "tier 2") differ by one character on purpose.
    if min(len(first), len(second)) < 5 or OSA.distance(first, second) > 1:
        return False
    return re.findall(r"\d+", first) == re.findall(r"\d+", second)


class LabelReport(BaseModel):
    """Scores from 0 to 100 for a set of labels, and confusions as (true, predicted, count), commonest first."""

    macro_f1: float
    recall: dict[str, float]
    confusions: list[tuple[str, str, int]]
    precision: dict[str, float] = {}
    rows: dict[str, int] = {}


def label_report(
    predictions: Sequence[str], examples: Sequence[Example], labels: Iterable[str] = (), others: Iterable[str] = ()
) -> LabelReport:
    """Compare as exact match does. `labels` are the task's; by default, the examples' answers.

    A prediction or a true answer is also named if it is among the `others`, which are the labels of other tasks.
    Any other prediction is reported as "(other)" and any other true answer as "(unknown)", so only labels are stored.
    """
    check_answered(predictions, examples)
    spelling: dict[str, str] = {}
    for label in list(labels) or [example.answer for example in examples]:
        spelling.setdefault(fold(label).strip(), label)
    nameable = {fold(label).strip(): label for label in others} | spelling
    pairs: Counter[tuple[str, str]] = Counter()
    for prediction, example in zip(predictions, examples, strict=True):
        said = fold(prediction).strip()
        label = nameable.get(fold(example.answer).strip(), UNKNOWN)
        right = any(said == fold(answer).strip() for answer in example.answers)
        pairs[label, label if right else nameable.get(said, OTHER)] += 1
    true: Counter[str] = Counter()
    predicted: Counter[str] = Counter()
    for (label, guess), count in pairs.items():
        true[label] += count
        predicted[guess] += count
    return LabelReport(
        macro_f1=100 * fmean(2 * pairs[label, label] / (true[label] + predicted[label]) for label in true),
        recall={label: 100 * pairs[label, label] / true[label] for label in sorted(true)},
        precision={label: 100 * pairs[label, label] / predicted[label] for label in sorted(true) if predicted[label]},
        rows=dict(sorted(true.items())),
        confusions=[(label, guess, count) for (label, guess), count in pairs.most_common() if label != guess],
    )

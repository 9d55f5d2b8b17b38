"""Whether a task's answers are a closed set of labels, and which labels look like slips for others."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations

from rapidfuzz.distance import OSA

from askfirst.tasks.dialogue import state_change
from askfirst.tasks.example import Example
from askfirst.tasks.questions import common_questions, set_strays_aside
from askfirst.tasks.structured import AnswerKind, labels_in
from askfirst.tasks.words import fold, words

_MAX_LABELS = 1000
_MAX_LABEL_LENGTH = 80
_MAX_MEAN_WORDS = 5
_FEWEST_ROWS_TO_JUDGE = 8
# Five digits or an e-mail address: more likely someone's details than the name of a class.
_IDENTIFIER = re.compile(r"(?:\d\D*){5}|\S@\S")


def closed_labels(examples: Sequence[Example]) -> dict[str, int]:
    """Each label with its count, commonest first; empty unless the answers are clearly the names of classes.

    Labels are stored with the model, so every doubt counts against them.
    """
    common = common_questions(examples) if _mixes_questions(examples) else {}
    examples, stray = set_strays_aside(examples, common)
    counts = Counter(example.answer for example in examples)
    if not _repeat_enough(counts) or not _look_like_names(counts) or any_question_copies(examples):
        return {}
    return {label: count for label, count in counts.most_common() if label not in stray}


def one_label_each(examples: Sequence[Example], kind: AnswerKind) -> Sequence[Example]:
    """Rows whose answers may be single labels: one for each label of a set, and none for a record."""
    if kind == "set":
        return [Example(e.question, e.context, (label,)) for e in examples for label in labels_in(e.answer)]
    return examples if kind == "text" else ()


def could_be_new_labels(new: Counter[str], rows: int) -> bool:
    """Whether answers that a labelled task has not had before, in a file of so many rows, are names of classes too."""
    return _look_like_names(new) and sum(count == 1 for count in new.values()) <= max(5, rows / 20)


def _mixes_questions(examples: Sequence[Example]) -> bool:
    return any(example.question != examples[0].question for example in examples)


def _repeat_enough(counts: Counter[str]) -> bool:
    rows = counts.total()
    # Answers seen once estimate the chance that the next row has a new one (Good-Turing).
    seen_once = sum(count == 1 for count in counts.values())
    few = 0 < len(counts) <= min(rows / 2, 4 * math.sqrt(rows), _MAX_LABELS)
    return few and seen_once <= max(2, rows / 20) and seen_once <= len(counts) / 2


def _look_like_names(answers: Counter[str]) -> bool:
    if any(len(a) > _MAX_LABEL_LENGTH or _IDENTIFIER.search(a) or state_change(a) for a in answers):
        return False
    return sum(len(answer.split()) for answer in answers) <= _MAX_MEAN_WORDS * len(answers)


def copied_from_context(examples: Sequence[Example]) -> bool:
    """Whether most of the distinct answers are nearly always found, as whole words, in their own context."""
    seen: Counter[str] = Counter()
    found: Counter[str] = Counter()
    for example in examples:
        answer = example.answer
        if seen[answer] < 50 and (answer in seen or len(seen) < _MAX_LABELS):  # enough to tell, at any size
            seen[answer] += 1
            found[answer] += f" {' '.join(words(answer))} " in f" {' '.join(words(example.context))} "
    return sum(found[answer] >= 0.9 * count for answer, count in seen.items()) > 2 / 3 * len(seen)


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
    """The pairs among one set of labels that differ only in those ways."""
    stems = {label: _stem(label) for label in labels}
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

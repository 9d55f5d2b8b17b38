"""Setting a tenth of the rows aside for testing."""

import hashlib
import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from askfirst.data.dialogue import state_change
from askfirst.data.example import Example
from askfirst.data.kinds.labels import is_code, judge_labels, telling_rows
from askfirst.data.source import HOLD_OUT_SEED
from askfirst.data.words import words

_SHARE, _FEW = 10, 4


def input_key(example: Example) -> str:
    """An example's question and context, without the differences of case, spacing and punctuation."""
    return f"{' '.join(words(example.question))}\n{' '.join(words(example.context))}"


def shared_inputs(train: Sequence[Example], test: Sequence[Example]) -> int:
    """How many test examples have an input that is also trained on."""
    tested = Counter(map(input_key, test))
    return sum(tested.pop(input_key(example), 0) for example in train)


def spent_tests(train: Sequence[Example], test: Sequence[Example]) -> set[Example]:
    """The test examples whose input is trained on. A dialogue's turn counts only in that dialogue."""
    trained = {(example.group, input_key(example)) for example in train} if test else set()
    return {example for example in test if (example.group, input_key(example)) in trained}


def hold_out(rows: Sequence[Example]) -> tuple[tuple[Example, ...], tuple[Example, ...]]:
    """The rows to train on, and an exact tenth."""
    return parted(rows, exact_tenth(rows, HOLD_OUT_SEED, bool(judge_labels(rows).labels)))


def parted(rows: Sequence[Example], places: Sequence[int]) -> tuple[tuple[Example, ...], tuple[Example, ...]]:
    """The rows that are not at these places, and those that are."""
    held = set(places)
    return tuple(one for row, one in enumerate(rows) if row not in held), tuple(rows[row] for row in places)


def steady_tenth(examples: Sequence[Example], seed: int, labels: Sequence[Collection[str]]) -> tuple[int, ...]:
    """About a tenth of the rows, each chosen by its own input, so that it is on the same side in every file.

    A label of which that would leave fewer than a few rows is trained on whole. `labels` has each row's.
    """
    chosen = {row: unit for row, unit in enumerate(_units(examples, seed)) if int.from_bytes(unit) < 256**12 / _SHARE}
    left = Counter(label for row, own in enumerate(labels) if row not in chosen for label in own)
    needed = {unit for row, unit in chosen.items() if any(left[label] < _FEW for label in labels[row])}
    return tuple(row for row, unit in chosen.items() if unit not in needed)


def has_few_short_labels(rows: Sequence[Example]) -> bool:
    """Whether the answers are labels by the narrower rule that `ReadRules.earlier_reading` holds a tenth out by."""
    telling = telling_rows(rows).rows
    answers = {row.answer for row in telling}
    return (
        bool(judge_labels(rows).labels)
        and len(answers) <= 4 * math.sqrt(len(telling))
        and not any(len(answer) > 80 or is_code(answer) or state_change(answer) for answer in answers)
        and sum(len(answer.split()) for answer in answers) <= 5 * len(answers)
    )


def exact_tenth(examples: Sequence[Example], seed: int, by_label: bool) -> tuple[int, ...]:
    """A tenth of each label's rows. Rows that share an input stay together, and every label stays in training."""
    strata = [example.answer if by_label else "" for example in examples]
    quotas = _quotas(Counter(strata))
    units = _ShuffledUnits(examples, seed)
    reserved, kept = set[int](), set[str]()
    for place in reversed(range(len(units))):
        if len(kept) == len(quotas):
            break
        if missing := {strata[row] for row in units[place]} - kept:
            reserved.add(place)
            kept |= missing

    def spare() -> Iterator[list[int]]:
        return (units[place] for place in range(len(units)) if place not in reserved)

    wanted, held, passed_over = quotas.total(), list[int](), list[list[int]]()
    for rows in spare():
        if len(held) == wanted:
            break
        labels = Counter(strata[row] for row in rows)
        if all(count <= quotas[label] for label, count in labels.items()):
            quotas.subtract(labels)
            held += rows
        elif len(labels) > 1:
            passed_over.append(rows)
    # A unit with several labels may find room for only some of them, and then the tenth matters more than the shares.
    for rows in passed_over:
        if len(held) + len(rows) <= wanted:
            held += rows
    if wanted and not held:  # every input is repeated more often than any quota
        held = min(reversed(list(spare())), key=len, default=[])
    return tuple(sorted(held))


def _quotas(sizes: Counter[str]) -> Counter[str]:
    """How many rows to hold out of each label: a tenth in all, rounding up first for labels that would get none."""
    quotas = Counter({label: size // _SHARE for label, size in sizes.items()})
    left = (sizes.total() + _SHARE // 2) // _SHARE - quotas.total()
    ranked = sorted(sizes, key=lambda label: (not _SHARE / 2 <= sizes[label] < _SHARE, -(sizes[label] % _SHARE), label))
    for label in ranked[:left]:
        quotas[label] += 1
    return quotas


def _units(examples: Sequence[Example], seed: int) -> Iterator[bytes]:
    """For each row, a hash that it shares with those that it must stay with: its dialogue, or its context's rows."""
    # With only a few contexts, the questions are what the test must not have seen.
    by_context = len({example.context for example in examples}) >= _SHARE
    for example in examples:
        shared = example.group or (by_context and " ".join(words(example.context))) or input_key(example)
        yield hashlib.blake2b(f"{seed} {shared}".encode(), digest_size=12).digest()


class _ShuffledUnits:
    """The rows of each unit, in a random order.

    Only the units that are looked at become lists: visiting every row in a random order outgrows the CPU's cache.
    """

    def __init__(self, examples: Sequence[Example], seed: int) -> None:
        import numpy

        # Ordering by a hash makes the split depend on the rows alone, not on their order or on Python's version.
        digests = numpy.fromiter(_units(examples, seed), "S12", len(examples))
        self._rows = digests.argsort(kind="stable")
        digests = digests[self._rows]
        self._bounds = numpy.r_[0, numpy.flatnonzero(digests[1:] != digests[:-1]) + 1, len(examples)]

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def __getitem__(self, place: int) -> list[int]:
        rows: list[int] = self._rows[self._bounds[place] : self._bounds[place + 1]].tolist()
        return rows

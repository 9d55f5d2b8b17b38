"""Setting a tenth of the rows aside for testing."""

import hashlib
from collections import Counter
from collections.abc import Sequence

from askfirst.tasks.example import Example
from askfirst.tasks.labels import closed_labels
from askfirst.tasks.words import words

_SHARE = 10


def input_key(example: Example) -> str:
    """Equal for inputs that differ only in case, spacing or punctuation."""
    return f"{' '.join(words(example.question))}\n{' '.join(words(example.context))}"


def shared_inputs(train: Sequence[Example], test: Sequence[Example]) -> int:
    """How many test examples have an input that is also trained on."""
    tested = Counter(map(input_key, test))
    return sum(tested.pop(input_key(example), 0) for example in train)


def held_out_rows(examples: Sequence[Example], seed: int) -> tuple[int, ...]:
    """A tenth of each label's rows. Rows that share an input stay together, and every label stays in training."""
    closed = bool(closed_labels(examples))
    strata = [example.answer if closed else "" for example in examples]
    quotas = _quotas(Counter(strata))
    spare: list[list[int]] = []
    kept: set[str] = set()
    for rows in reversed(_shuffled_units(examples, seed)):
        if all(strata[row] in kept for row in rows):
            spare.append(rows)
        else:
            kept.update(strata[row] for row in rows)
    wanted, held = sum(quotas.values()), []
    for rows in reversed(spare):
        if len(rows) <= quotas[strata[rows[0]]]:
            quotas[strata[rows[0]]] -= len(rows)
            held += rows
    if wanted and spare and not held:  # every input is repeated more often than any quota
        held = min(spare, key=len)
    return tuple(sorted(held))


def _quotas(sizes: Counter[str]) -> dict[str, int]:
    """Rounded so that they add up to a tenth; labels that would get no row come first, if they can spare one."""
    quotas = {label: size // _SHARE for label, size in sizes.items()}
    left = (sizes.total() + _SHARE // 2) // _SHARE - sum(quotas.values())
    ranked = sorted(sizes, key=lambda label: (not _SHARE / 2 <= sizes[label] < _SHARE, -(sizes[label] % _SHARE), label))
    for label in ranked[:left]:
        quotas[label] += 1
    return quotas


def _shuffled_units(examples: Sequence[Example], seed: int) -> list[list[int]]:
    """Rows that must not be parted: a dialogue, or all the questions about one context."""
    # With only a few contexts, the questions are what the test must not have seen.
    by_context = len({example.context for example in examples}) >= _SHARE
    units: dict[bytes, list[int]] = {}
    for row, example in enumerate(examples):
        shared = example.group or (by_context and " ".join(words(example.context))) or input_key(example)
        # Ordering by a hash makes the split depend on the rows alone, not on their order or on Python's version.
        units.setdefault(hashlib.blake2b(f"{seed} {shared}".encode(), digest_size=12).digest(), []).append(row)
    return [units[digest] for digest in sorted(units)]

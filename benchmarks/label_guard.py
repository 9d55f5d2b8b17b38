"""How often the label memory's guard refuses a second month's file, honest or not, on CLINC and HWU64.

    python -m benchmarks.label_guard [--split dev] [--seeds 3]

The first month has 30 training rows of each of some labels, drawn at random, and a tenth of their labels may be wrong.
The second month is up to 20 rows a label of the test split, or with `--split dev` other training rows.
"""

import argparse
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

from askfirst import Example, RetentionError, Task, load_task
from askfirst.data import BENCHMARKS
from askfirst.learning.memory_guard import check_labels, implausible
from askfirst.memory.encoder import Placement
from askfirst.memory.features import Features
from askfirst.memory.memory import Memory
from askfirst.records.describe import describe
from askfirst.records.settings import Settings

QUESTION = "What is wanted?"
Rows = list[Example]


def by_label(family: str, split: str) -> dict[str, tuple[Rows, Rows]]:
    """Each label's rows of the first month and of the second."""
    train, test = defaultdict(list), defaultdict(list)
    for task in (load_task(name) for name in BENCHMARKS if name.startswith(f"{family}.")):
        for rows, found in ((task.train, train), (task.test, test)):
            for row in rows:
                found[row.answer].append(replace(row, question=QUESTION))
    for rows in train.values():
        random.Random(0).shuffle(rows)
    return {label: (rows[:30], rows[30:50] if split == "dev" else test[label][:20]) for label, rows in train.items()}


def with_noise(rows: Rows, labels: Sequence[str], share: float, rng: random.Random) -> Rows:
    def wrong(row: Example) -> Example:
        return replace(row, answers=(rng.choice([label for label in labels if label != row.answer]),))

    return [wrong(row) if rng.random() < share else row for row in rows]


def second_months(memory: Memory, rows: Rows, rng: random.Random) -> Iterator[tuple[str, Rows]]:
    labels = sorted(memory.sums[QUESTION].labels)
    after = dict(zip(labels, labels[1:] + labels[:1], strict=True))
    yield "shifted labels", [replace(row, answers=(after[row.answer],)) for row in rows]
    yield "a tenth wrong", with_noise(rows, labels, 0.1, rng)
    views = memory.judge(QUESTION, [row.context for row in rows])
    yield "corrections", [row for row, view in zip(rows, views, strict=True) if view.best != row.answer][:100]


def is_refused(memory: Memory, month: Rows) -> bool:
    try:
        check_labels(memory, QUESTION, "second", month)
    except RetentionError:
        return True
    return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    features = Features.new(Settings().encoder, Placement("cpu"))
    print("data", "labels", "noise", "seed", "month", "refused", "judged", "implausible", sep="\t")
    for family in ("clinc", "hwu"):
        data = by_label(family, options.split)
        for count, noise, seed in product((2, 4, 56), (0, 0.1), range(options.seeds)):
            rng = random.Random(seed)
            labels, memory = rng.sample(sorted(data), count), Memory(features)
            first = with_noise([row for label in labels for row in data[label][0]], labels, noise, rng)
            memory.learn(describe(Task("first", tuple(first)), [], False), first)
            for name, month in second_months(memory, [row for label in labels for row in data[label][1]], rng):
                pairs, judged = implausible(memory, QUESTION, month)
                refused = is_refused(memory, month) if memory.trust(QUESTION) else "untrusted"
                share = f"{pairs.total() / max(judged, 1):.2f}"
                print(family, count, noise, seed, name, refused, judged, share, sep="\t", flush=True)


if __name__ == "__main__":
    main()

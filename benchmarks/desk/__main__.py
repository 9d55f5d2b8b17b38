"""The label memory on a desk's files, beside logistic regression on the same vectors with all the data kept.

    python -m benchmarks.desk [CASE ...] [--split dev] [--seeds 3]

It prints each measure's mean over the seeds and its range, in percent. The peer of familiarity is the nearest kept row.
"sets" needs `goemotions/{train,dev,test}.jsonl` in ASKFIRST_DATA, with a `text` and a list of `labels` in each row.
"""

import argparse
import random
from collections import defaultdict
from statistics import fmean

from askfirst.memory import remembering_encoder
from benchmarks.desk import cases, reviews
from benchmarks.desk.data import corpus

CASES = {
    case.__name__: case
    for case in (
        *(cases.clean, cases.few, cases.rare, cases.new_topics, cases.long_texts, cases.repeats, cases.guard),
        *(cases.rounding, cases.trickle, cases.sets, reviews.wrong_labels, reviews.labelling, reviews.topics),
    )
}
_DATA = {"sets": ["goemotions"], "wrong_labels": ["hwu"], "topics": ["clinc"]}


def spread(values: list[float]) -> str:
    return f"{fmean(values):.2f} ({min(values):.1f} to {max(values):.1f})" if values else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    # The cases share their texts, and nothing is timed here.
    remembering_encoder._REMEMBERED_TEXTS = 10**6
    print("case", "data", "measure", "ours", "peer", sep="\t")
    for name in options.cases or CASES:
        for family in _DATA.get(name, ["clinc", "hwu"]):
            found = defaultdict(list)
            for seed in range(options.seeds):
                for measure, *figures in CASES[name](family, corpus(family, options.split), random.Random(seed)):
                    found[measure].append(figures)
            for measure, figures in found.items():
                ours, theirs = ([one for one in column if one is not None] for column in zip(*figures, strict=True))
                print(name, family, measure, spread(ours), spread(theirs), sep="\t", flush=True)


if __name__ == "__main__":
    main()

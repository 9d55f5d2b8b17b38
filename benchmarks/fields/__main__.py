"""Records in the label memory, beside taggers that keep all the data.

    python -m benchmarks.fields [CASE ...] [--split dev] [--seed 0]

It needs `snips/DOMAIN.{train,dev,test}.jsonl` in ASKFIRST_DATA, with a `text` and an `answer` in each row. A score is
the mean over the domains of the F1 over all their pairs of field and value. Run nothing else meanwhile.
"""

import argparse
import random

from benchmarks.desk.data import encoder
from benchmarks.fields.cases import CASES, stream


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    encoder()
    for name in options.cases or CASES:
        for measure, figure in CASES[name](
            stream("train"), stream(options.split), random.Random(options.seed), options.split
        ):
            print(name, measure, f"{figure:.1f}", sep="\t", flush=True)


if __name__ == "__main__":
    main()

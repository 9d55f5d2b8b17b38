"""A label memory that gains a question with every stage: each stage's time, and the folder's size at the end.

    python -m benchmarks.many_questions [--questions 50]

Each question has 60 rows of its own from two CLINC domains, and no test rows. Run nothing else meanwhile.
"""

import argparse
import json
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from askfirst import Learner, Task, load_task


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--questions", type=int, default=50)
    rows, seconds = [row for domain in ("banking", "work") for row in load_task(f"clinc.{domain}").train], []
    with tempfile.TemporaryDirectory() as folder:
        Learner.create(folder, method="memory")
        for number in range(parser.parse_args().questions):
            own = [
                replace(row, question=f"Question {number}?")
                for row in rows[1500 * (number % 2) :][number // 2 : 1500 : 25]
            ]
            started = time.perf_counter()
            # A monthly script opens the folder afresh.
            Learner.open(folder).learn(Task(f"task{number}", own))
            seconds.append(time.perf_counter() - started)
        size = sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file())
    early, late = (sum(five) / 5 for five in (seconds[2:7], seconds[-5:]))
    figures = {"stages_3_to_7": early, "last_five": late, "ratio": late / early, "folder_mb": size / 1e6}
    print(json.dumps({name: round(value, 2) for name, value in figures.items()}))


if __name__ == "__main__":
    main()

"""Whether sets of labels and JSON records survive later tasks: `python -m benchmarks.structured_answers MODEL`.

distilgpt2 learns pairs of CLINC's travel utterances with both intents as the answer, then WOZ's changes of state as
JSON, and then SST. Each score after the last stage is printed as a share of the score when its task was just learned.
"""

import random
import sys

from askfirst import Learner, load_task
from askfirst.data import Example, Task

TRAIN, TEST = 480, 200


def pairs_of_intents() -> Task:
    travel, rng = load_task("clinc.travel"), random.Random(0)

    def rows(examples: tuple[Example, ...], count: int) -> list[dict[str, object]]:
        groups = [rng.sample(examples, rng.choice([1, 2, 2])) for _ in range(count)]
        return [{"text": ", and ".join(e.context for e in own), "intents": [e.answer for e in own]} for own in groups]

    train, test = rows(travel.train, TRAIN), rows(travel.test, TEST)
    return load_task(train, test=test, name="intents", question="Which intents are these?")


def states_as_json() -> Task:
    woz = load_task("woz").subset(TRAIN, TEST, 0)

    def row(example: Example) -> dict[str, object]:
        changes, _, requests = example.answer.removeprefix("None").partition(";")
        state = dict(pair.split(": ") for pair in changes.split(", ") if pair)
        return {"text": example.context, "answer": state | ({"asks": requests.strip().split(", ")} if requests else {})}

    return load_task(list(map(row, woz.train)), test=list(map(row, woz.test)), name="states", question="What changed?")


def main(path: str) -> None:
    learner = Learner.create(path, base="distilbert/distilgpt2", method="aqf-rq-plus", epochs=3, probes=False)
    stages = learner.learn(pairs_of_intents(), states_as_json(), load_task("sst").subset(TRAIN, TEST, 0)).stages
    for stage in stages[:-1]:
        first, last = stage.scores_of_weights[stage.task], stages[-1].scores_of_weights[stage.task]
        print(
            f"{stage.task} ({learner.history.task(stage.task).metric}): {first:.1f} -> {last:.1f}, {last / first:.1%}"
        )


if __name__ == "__main__":
    main(sys.argv[1])

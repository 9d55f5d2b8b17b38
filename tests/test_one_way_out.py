"""A score is that of the answers that a user gets by asking the question."""

from dataclasses import replace

import pytest

from askfirst import Learner
from tests import tiny

LEARNS = {"epochs": 12, "lr": 5e-3, "batch_size": 16, "probes": False, "precision": "fp32"}


@pytest.mark.parametrize("method", ["finetune", "aqf-rq-memory"])
def test_eval_scores_what_ask_gives_and_the_weights_stand_beside_it(tmp_path, method):
    learner = Learner.create(tmp_path / "m", base=tiny.save_base(tmp_path / "b", spread=0.1), method=method, **LEARNS)
    learner.learn(task := tiny.signals(96))
    [stage] = learner.learn(tiny.animals(96), gamma=0, rename={"stop": "halt"}).stages
    found = learner.evaluate()
    asked = list(learner.ask_many([one.context for one in task.test], question=task.question))
    assert found.predictions["signals"] == [one.answer for one in asked] and found.scores == stage.scores
    assert set(found.predictions["signals"]) <= {"halt", "go", "wait"}
    assert found.weights_alone["signals"] < found.scores["signals"]


def test_a_score_does_not_name_the_task_so_forgetting_shows(tmp_path):
    learner = Learner.create(
        tmp_path / "m", base=tiny.save_base(tmp_path / "b", spread=0.1), method="finetune", **LEARNS
    )
    other = replace(tiny.signals(96, labels={"red": "cat", "green": "dog", "blue": "hen"}), name="other")
    assert learner.learn(tiny.signals(96), other).scores == {"signals": 0, "other": 100}

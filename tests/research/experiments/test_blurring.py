from collections import Counter

from askfirst.research.experiments.blurring import blurred
from tests import tiny


def test_a_third_of_each_chunk_is_the_others_and_no_example_is_lost():
    tasks = [tiny.colours(), tiny.animals(), tiny.signals()]
    chunks = blurred(tasks, 1 / 3, seed=0)
    for task, chunk in zip(tasks, chunks, strict=True):
        asked = Counter(example.question for example in chunk.train)
        assert (asked[task.question], sorted(asked.values())) == (32, [8, 8, 32])
        assert (chunk.question, chunk.labels, chunk.test) == (None, {}, task.test)
    assert Counter(e for chunk in chunks for e in chunk.train) == Counter(e for task in tasks for e in task.train)


def test_a_blurred_run_shares_neither_stages_nor_files_with_a_clear_one(lab):
    [clear], [blurry] = (lab.run({"method": "finetune"}, blur=blur) for blur in (0.0, 0.25))
    assert lab.trained == ["colours", "animals"]
    assert clear.name != blurry.name


def test_a_task_without_a_dev_split_is_tuned_on_held_out_training_rows(lab):
    whole = {"method": "finetune", "limit": 0, "test_limit": 0}
    [test], [dev] = (lab.runner(whole, split=split).runs[0].plan.stages[0].tasks for split in ("test", "dev"))
    assert len(dev.test) == round(len(test.train) / 10) and set(dev.test) == set(test.train) - set(dev.train)

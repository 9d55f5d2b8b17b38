"""Samples that are written for the shapes of a task's answers."""

from collections import Counter
from dataclasses import replace

import pytest

from askfirst import Example, Learner, Task
from askfirst.data.kinds.fields import values_in
from askfirst.data.kinds.records import record_text
from askfirst.records.shapes import shape_shares
from askfirst.training.objective import Item, Objective
from tests import tiny


def records(task, field):
    rows = [Example("Which?", one.context, (record_text({field: one.answer}),)) for one in task.train]
    return Task("details", rows, answer_kind="record", metric="field-f1")


def test_only_counts_of_lengths_and_fields_are_kept(base):
    lengths = [1] * 6 + [5, 6, 10]
    rows = [Example("Say?", f"text {at}", (f"secret{at} " * size,)) for at, size in enumerate(lengths)]
    some = records(tiny.animals(6), "pet")
    empty = [Example("Which?", f"nothing {at}", ("{}",)) for at in range(3)]
    model = tiny.trained([Task("say", rows), replace(some, train=(*some.train, *empty))], base=base, epochs=1)
    assert shape_shares(model.task("say")) == {"1 words": 6, "6 words": 2, "11 words": 1}
    assert shape_shares(model.task("details")) == {"pet": 6, "2 words": 3}
    assert shape_shares(model.task("say").model_copy(update={"examples": 509}))[""] == 500
    assert "secret" not in model.task("say").model_dump_json()


def test_a_cue_goes_only_with_the_task_s_own_token_and_never_overfills_a_sequence(base):
    model = tiny.trained([tiny.animals(8)], base=base, epochs=1)
    [example], cue = model.encode(tiny.animals(8).train[:1]), model.layout.cue("pet")
    soft = [((7, 0.5),)] * (len(example.context) + len(example.answer) + 2)
    own = Item(example, model.begin("animals"), replayed=True, task="animals", soft=soft)
    objective = Objective(model.layout, True, model.asking, 0.25, shape_cues={"animals": lambda answer: [cue]})
    plain, cued, _, asked = objective.weigh([own, own, own, replace(own, begin=model.asking)])
    assert cued.tokens == model.layout.sequence((own.begin[0], *cue, own.begin[1]), example) and len(
        asked.tokens
    ) == len(plain.tokens)
    assert not any(cued.weights[: len(own.begin + cue) - 1]) and len(cued.soft) == len(example.answer) + 1
    model.layout.max_length = len(plain.tokens)
    assert objective.weigh([own, own])[1].tokens == plain.tokens


def test_an_old_file_s_field_keeps_its_share_of_the_samples(base, tmp_path):
    settings = {"epochs": 30, "lr": 5e-3, "top_k": 6, "probes": False, "min_retention": 0, **tiny.FROM_NOTHING}
    learner = Learner.create(tmp_path / "model", base=base, precision="fp32", **settings)
    learner.learn(records(tiny.colours(64), "colour"), records(tiny.animals(64), "pet"))
    fields = Counter(name for one in learner.replay(100) for name in values_in(one.example.answer))
    assert fields["colour"] / fields.total() == pytest.approx(0.5, abs=0.1)

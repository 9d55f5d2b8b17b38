"""aqf-rq-plus through the Python API."""

import pytest
from safetensors.torch import load_file
from transformers import AutoTokenizer

from askfirst import Example, Learner, Task
from askfirst.lm.writing import Draft, write
from askfirst.store.folder import ModelFolder
from askfirst.store.weights import load_weights
from tests import tiny

LEARNS = {"epochs": 20, "lr": 5e-3, "batch_size": 16, "gamma": 0.5, "top_k": 8, "precision": "fp32"}


def test_it_remembers_at_the_papers_number_of_passes(tmp_path):
    learner = Learner.create(
        tmp_path / "model", base=tiny.save_base(tmp_path / "base", spread=0.1), method="aqf-rq-plus", **LEARNS
    )
    result = learner.learn(tiny.signals(96), tiny.animals(), method="aqf-rq-plus")
    assert result.scores["signals"] > 80 and result.scores["animals"] > 80
    assert (result.stages[1].replay["signals"].kept, result.stages[1].passes) == (3 * 24, 20 * (48 + 24))


def test_a_mixed_file_keeps_its_common_questions_and_no_rare_one(base, tmp_path):
    rare = (Example("Who owns account 4417?", "big cat", ("cat",)),) * 9
    learner = Learner.create(tmp_path, base=base, method="aqf-rq-plus", epochs=1, probes=False, top_up_rounds=0)
    learner.learn(Task("stream", tiny.colours(20).train))
    learner.learn(Task("stream", tiny.colours(10, seed=1).train + tiny.animals(12).train + rare))
    assert learner.history.task("stream").questions == {"Which colour?": 30, "Which animal?": 12}
    assert not any(b"account 4417" in file.read_bytes() for file in tmp_path.rglob("*.json"))


def test_a_question_of_a_few_rows_is_not_stored_when_they_extend_a_task(base, tmp_path):
    learner = Learner.create(tmp_path, base=base, method="aqf-rq-plus", epochs=1, top_up_rounds=0)
    learner.learn(Task("stream", tiny.colours(12).train + tiny.animals(12).train))
    learner.learn(Task("stream", tuple(Example("Is Ann ill?", text, ("no",)) for text in ("old", "wet"))))
    assert learner.history.task("stream").questions == {"Which colour?": 12, "Which animal?": 12}


def test_an_old_label_counts_under_a_rare_question_too(base, tmp_path):
    learner = Learner.create(tmp_path, base=base, method="aqf-rq-plus", epochs=1, probes=False, gamma=0)
    learner.learn(tiny.signals(24))
    before = learner.history.task("signals").labels
    others = [example for example in tiny.signals(48, seed=1).train if example.answer != "stop"]
    learner.learn(Task("signals", (*others, Example("And this one?", "red", ("stop",)))))
    assert learner.history.task("signals").labels["stop"] == before["stop"] + 1


def test_a_stray_question_that_ends_a_task_s_own_is_pointed_out(base, tmp_path):
    events = []
    learner = Learner.create(
        tmp_path, base=base, method="aqf-rq-plus", epochs=1, probes=False, gamma=0, listener=events.append
    )
    learner.learn(tiny.signals(12), tiny.signals(12, seed=1))
    assert "always asked" not in str(events)
    learner.learn(Task("signals", (*tiny.signals(12, seed=2).train, Example("which signal?", "red", ("stop",)))))
    assert "such as 'which signal?': 1. From now on `ask` needs --question" in str(events).replace("\\", "")


def test_the_probes_of_a_mixed_task_ask_its_questions(tmp_path):
    learner = Learner.create(
        tmp_path / "model", base=tiny.save_base(tmp_path / "base", spread=0.1), method="aqf-rq-plus", **LEARNS
    )
    learner.learn(Task("stream", tiny.colours().train + tiny.animals().train))
    probes = ModelFolder(tmp_path / "model").probes()["stream"]
    assert {probe.question for probe in probes} == {"Which colour?", "Which animal?"}


@pytest.mark.parametrize(("method", "moves"), [("aqf-rq", True), ("aqf-rq-plus", False)])
def test_a_later_stage_leaves_the_words_that_it_does_not_use(base, tmp_path, method, moves):
    learner, tables = Learner.create(tmp_path, base=base, method=method, epochs=1, probes=False, top_up_rounds=0), []
    for task in (tiny.colours(16), tiny.animals(16)):
        learner.learn(task)
        tables.append(load_file(ModelFolder(tmp_path).files() / "model.safetensors")["transformer.wte.weight"])
    moved, tokenizer = (tables[0] != tables[1]).any(1), AutoTokenizer.from_pretrained(base)
    assert moved[tokenizer.encode(" cat")].all()
    assert moved[tokenizer.encode(" red")].all() == moves


def test_the_model_learns_to_write_a_text_for_a_given_label(tmp_path):
    learner = Learner.create(
        tmp_path / "model", base=tiny.save_base(tmp_path / "base", spread=0.1), method="aqf-rq-plus", **LEARNS
    )
    learner.learn(task := tiny.signals(192))
    folder = ModelFolder(tmp_path / "model")
    model = load_weights(folder.files(), learner.history.settings, tiny.runtime(), learner.history.tasks)
    labels = list(task.labels) * 10
    cues = model.encode([Example(task.question, "", (label,)) for label in labels])
    written = write(model, [Draft(task.name, seed, cue, label_first=True) for seed, cue in enumerate(cues)])
    assert {example.question for example in written if example} == {task.question}
    fitting = [
        one and tiny.SIGNALS.get(one.context.split()[-1]) == label for label, one in zip(labels, written, strict=True)
    ]
    assert sum(map(bool, fitting)) > 0.8 * len(labels)


@pytest.mark.parametrize("answers", ["copied", "free"])
def test_a_stream_takes_a_chunk_whose_answers_are_no_labels_and_stores_none(base, tmp_path, answers):
    free = tuple(Example("Who?", f"text {n}", (f"person {n}",)) for n in range(12))
    learner = Learner.create(tmp_path, base=base, method="aqf-rq-plus", epochs=1, probes=False, top_up_rounds=0)
    learner.learn(Task("stream", tiny.signals(24).train))
    assert learner.history.task("stream").labels
    learner.learn(
        Task("stream", tiny.signals(24, seed=1).train + (free if answers == "free" else tiny.animals().train))
    )
    assert learner.history.task("stream").labels == {}


def test_one_question_that_copies_its_answers_keeps_a_mixed_file_from_having_labels():
    assert Task("stream", tiny.signals().train).labels
    assert Task("stream", tiny.signals().train + tiny.colours().train).labels == {}


def test_a_stage_says_when_an_earlier_gamma_turns_replay_off(base, tmp_path):
    events = []
    learner = Learner.create(
        tmp_path, base=base, method="aqf-rq-plus", epochs=1, probes=False, gamma=0, listener=events.append
    )
    learner.learn(tiny.colours(8), tiny.animals(8))
    assert sum("nothing is replayed" in getattr(event, "text", "") for event in events) == 1

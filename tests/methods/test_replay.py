from collections import Counter
from dataclasses import replace
from itertools import cycle
from types import SimpleNamespace

import pytest

from askfirst.data import Example, Task
from askfirst.methods.recipes import recipe_for
from askfirst.methods.rehearsal import Rehearsal, generated
from askfirst.records import History, ReplayCount, TaskRecord
from askfirst.records.settings import Settings
from askfirst.training import quotas
from askfirst.training.part import Stage
from askfirst.training.replay import Replay, can_tell
from askfirst.training.sampler import attribute


def task(name, question, labels=(), slot=0):
    sizes = {"label_first": True, "examples": 10, "longest_example": 20, "longest_answer": 2}
    labels = dict.fromkeys(labels, 1)
    return TaskRecord(
        name=name, slot=slot, question=question, labels=labels, metric="em", benchmark=False, generative=True, **sizes
    )


MOOD, ROLES = task("mood", "Mood?", ["good", "bad"]), task("roles", None, slot=1)
GOOD, FREE = Example("Mood?", "fine", ("good",)), Example("who ran?", "Ann ran", ("Ann",))


@pytest.fixture(autouse=True)
def _write_by_script(monkeypatch):
    monkeypatch.setattr("askfirst.training.sampler.write", lambda model, drafts, progress, top_k: model.write(drafts))


def scripted(samples, tasks=(MOOD, ROLES), **settings):
    """A model that writes `samples` over and over, with any question that it is given in place of their own."""
    history, source = History(settings=Settings(**{"method": "aqf-rq"} | settings), tasks=tasks), cycle(samples)

    def write(drafts):
        asking["batches"].append(len(drafts))
        asking["cues"].append(Counter(draft.cue.answer for draft in drafts if draft.label_first))
        return [replace(next(source), question=draft.cue.question) if draft.cue else next(source) for draft in drafts]

    asking = {"layout": SimpleNamespace(question_first=True), "encode": list, "batches": [], "cues": []}
    return SimpleNamespace(state={}, tasks=tasks, settings=history.settings, task=history.task, write=write, **asking)


def replay_of(model, total, enough=1):
    return Replay(Stage(recipe_for(model.settings).stage([], model.settings, 1), model), total, enough)


def numbered(question, answers):
    return [Example(question, f"text {number}", (answer,)) for number, answer in enumerate(answers)]


def test_labels_are_cued_until_each_has_its_share():
    model = scripted(numbered("?", "aaaaab" + "abc" * 9), [task("kind", "Kind?", "abc")], method="aqf-rq-plus")
    replay = replay_of(model, total=6)
    samples = replay.generate("kind", 6)
    assert model.cues[0] == {"a": 2, "b": 2, "c": 2} and model.cues[1].keys() == {"b", "c"}
    assert Counter(sample.example.answer for sample in samples) == {"a": 2, "b": 2, "c": 2}
    assert replay.counts(samples)["kind"].corresponding is None


def test_a_label_that_never_comes_leaves_its_place_to_the_others():
    model = scripted(numbered("?", "a" * 99), [task("kind", "Kind?", "abc")], method="aqf-rq-plus")
    assert len(replay_of(model, total=8).generate("kind", 8)) == 8


def test_a_task_that_was_not_taught_from_its_labels_is_not_cued_by_them():
    kind = task("kind", "Kind?", "abc").model_copy(update={"label_first": False})
    model = scripted(numbered("?", "abc"), [kind], method="aqf-rq-plus")
    assert len(replay_of(model, total=6).generate("kind", 6)) == 6 and not any(model.cues)


def test_a_renamed_label_is_cued_by_its_earlier_name_too():
    kind = task("kind", "Kind?", "abz").model_copy(update={"renamed": {"c": "z"}})
    model = scripted(numbered("?", "abc"), [kind], method="aqf-rq-plus")
    replay_of(model, total=6).generate("kind", 6)
    assert model.cues == [{"a": 2, "b": 2, "c": 1, "z": 1}]


def test_with_more_labels_than_samples_each_has_its_turn():
    labels = {f"label {number}": 1 + number % 2 for number in range(150)}
    stages = [quotas.of_labels(60, labels, seed) for seed in range(300)]
    assert {shares.total() for shares in stages} == {60}
    turns = sum(stages, Counter())
    assert all(turns[label] / 300 == pytest.approx(60 * count / 225, abs=0.12) for label, count in labels.items())


def test_two_labels_get_their_shares_without_cues():
    model = scripted(numbered("?", ["good", "good", "good", "bad"] * 10), method="aqf-rq-plus")
    samples = replay_of(model, total=16).generate("mood", 8)
    assert Counter(sample.example.answer for sample in samples) == {"good": 4, "bad": 4}
    assert not any(model.cues)


def test_with_the_question_last_a_mixed_tasks_common_questions_are_wanted_as_they_come():
    mixed = task("chunk", None, "xy").model_copy(update={"questions": {"Mood?": 8}})
    model = scripted(numbered("Mood?", "x" * 50), [mixed], method="aqf-rq-plus")
    model.layout.question_first = False
    assert len(replay_of(model, total=20).generate("chunk", 20)) == sum(model.batches) == 20


def test_a_mixed_task_is_replayed_by_question_with_the_rare_ones_as_one_group():
    mixed = task("chunk", None).model_copy(update={"questions": {"Mood?": 5, "State?": 3}})
    written = [
        one for pair in zip(numbered("Mood?", "x" * 50), numbered("who?", "y" * 50), strict=True) for one in pair
    ]
    samples = replay_of(scripted(written, [mixed], method="aqf-rq-plus"), total=20).generate("chunk", 20)
    assert Counter(sample.example.question for sample in samples) == {"Mood?": 10, "State?": 6, "who?": 4}


def test_a_given_question_that_tasks_share_leaves_the_labels_to_correspond():
    intents = [task("bank", "Intent?", ["pay", "owe"]), task("home", "Intent?", ["cook"], slot=1)]
    model = scripted(numbered("?", ["cook", "pay"] * 99), intents, method="aqf-rq-plus")
    replay = replay_of(model, total=16)
    samples = replay.generate("bank", 8)
    assert [sample.example.answer for sample in samples] == ["pay"] * 8
    assert (replay.counts(samples)["bank"].first_round, replay.counts(samples)["bank"].corresponding) == (8, 4)


def test_dropped_samples_are_topped_up_and_correspondence_is_counted_before():
    replay = replay_of(scripted([GOOD, None, FREE, None]), total=16)
    counts = replay.counts(replay.generate("mood", 8))
    assert counts["mood"] == ReplayCount(asked=8, generated=18, kept=8, first_round=4, corresponding=2)


def test_without_top_up_a_dropped_sample_stays_dropped():
    assert len(generated(replay_of(scripted([GOOD, None], top_up_rounds=0), total=16))) == 8


def test_all_the_old_tasks_are_written_in_one_batch():
    model = scripted([GOOD])
    assert Counter(sample.task for sample in generated(replay_of(model, total=7))) == {"mood": 4, "roles": 3}
    assert model.batches == [7]


def test_top_up_is_bounded():
    replay = replay_of(scripted([None]), total=20)
    counts = replay.counts(generated(replay))
    assert counts["mood"] == ReplayCount(asked=10, generated=130)


def test_samples_of_the_common_token_are_attributed_by_their_question():
    replay = replay_of(scripted([GOOD, GOOD, GOOD, FREE], begin="gen"), total=8)
    counts = replay.counts(generated(replay))
    assert {name: (n.asked, n.kept, n.corresponding) for name, n in counts.items()} == {
        "mood": (0, 6, None),
        "roles": (0, 2, None),
        "[GEN]": (8, 0, None),
    }


def test_a_question_that_cannot_tell_is_never_reported_as_corresponding():
    texts = [task("hotel", "Say it"), task("tv", "Say it")]
    assert attribute(Example("Say it", "x", ("y",)), texts) is None
    assert not can_tell(texts[0], texts)
    assert not can_tell(ROLES, [ROLES])
    assert not can_tell(ROLES, [ROLES, task("squad", None)])
    assert can_tell(ROLES, [ROLES, MOOD])


def test_tasks_that_share_a_question_are_told_apart_by_label():
    intents = [task("bank", "Intent?", ["pay"]), task("home", "Intent?", ["cook"])]
    assert can_tell(intents[0], intents)
    assert [attribute(Example("Intent?", "x", (a,)), intents) for a in ("cook", "fly")] == ["home", None]


@pytest.mark.parametrize(
    ("gamma", "new", "old", "expected"),
    [
        (None, 1000, 1000, 200),
        (None, 100, 100_000, 500),
        (None, 100_000, 100, 20_000),
        (0.2, 100, 100_000, 20),
        (0.07, 100, 1, 7),
    ],
)
def test_a_small_task_does_not_starve_a_large_one_unless_gamma_is_given(gamma, new, old, expected):
    assert Settings(gamma=gamma).replay_for(new, old) == expected


def test_a_stored_question_places_a_sample_unless_it_is_another_task_s_own():
    mixed = task("stream", None).model_copy(update={"questions": {"Team?": 9, MOOD.question: 9}})
    assert attribute(Example("Team?", "x", ("y",)), [ROLES, mixed]) == "stream"
    assert attribute(Example(MOOD.question, "x", ("y",)), [MOOD, mixed]) == "mood"


def with_fewer_top_ups(model, total):
    return replay_of(model, total, 2 / 3)


@pytest.mark.parametrize(
    ("formed", "replay", "rounds", "kept"),
    [(3, with_fewer_top_ups, 1, 9), (3, replay_of, 2, 12), (2, with_fewer_top_ups, 2, 12)],
)
def test_free_answers_need_topping_up_only_when_far_short(formed, replay, rounds, kept):
    model = scripted(numbered("who?", "y" * formed) + [None] * (4 - formed), [ROLES], method="aqf-rq-plus")
    assert (len(replay(model, 12).generate("roles", 12)), len(model.batches)) == (kept, rounds)


@pytest.mark.parametrize(("settings", "kept"), [({"epochs": 1}, 4), ({}, 9), ({"shortcuts": False}, 12)])
def test_only_the_shortcuts_spare_samples_and_only_those_of_further_epochs(settings, kept):
    model, found = scripted([*numbered("who?", "yyy"), None], [ROLES], gamma=0.5, **settings), []
    model.layout.encode = list
    plan = recipe_for(model.settings).stage([Task("new", [GOOD] * 8)], model.settings, 1)
    Rehearsal(lambda replay: found.extend(generated(replay)) or [], 3, enough=2 / 3).before_stage(Stage(plan, model))
    assert len(found) == kept


def test_a_label_is_topped_up_however_little_it_lacks():
    model = scripted(numbered("?", ["good"] * 5 + ["bad"] * 99), method="aqf-rq-plus")
    samples = with_fewer_top_ups(model, 8).generate("mood", 8)
    assert Counter(sample.example.answer for sample in samples) == {"good": 4, "bad": 4}

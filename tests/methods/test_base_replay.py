"""A tiny chat model that is taught tasks, and should stay a chat model."""

import random
import shutil

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file
from transformers import pipeline

from askfirst import Example, InputError, Learner, RetentionError, Task
from askfirst.methods.anchor import Anchor
from askfirst.methods.recipes import RECIPES
from askfirst.records import BASE_SKILLS
from askfirst.store.folder import ModelFolder
from tests import tiny
from tests.serve.running import Server

LEARNS = {"epochs": 24, "lr": 8e-3, "batch_size": 16, "precision": "fp32"}
# These resemble the task's texts, and lack its question.
REQUESTS = [example.context for example in tiny.signals().test]


def reply_to(request):
    return f"fox {request.split()[-1]} hen"


def chat_score(learner):
    answers = learner.ask_many(REQUESTS, question="")
    return sum(found.answer == reply_to(found.context) for found in answers) / len(REQUESTS)


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    """A base whose skill is to repeat a request's last word between two animals, and an encoder."""
    folder, network, tokenizer = tmp_path_factory.mktemp("chat"), tiny.model("llama", spread=0.1), tiny.tokenizer()
    optimizer, rng = torch.optim.AdamW(network.parameters(), 5e-3), random.Random(0)
    # It must know the task's labels as words, since their embeddings stay still.
    last_words = [*tiny.COLOURS, *tiny.SIGNALS.values()]
    for _ in range(250):
        requests = [" ".join([*rng.choices(tiny.FILLER, k=4), rng.choice(last_words)]) for _ in range(16)]
        chats = [[{"role": "user", "content": r}, {"role": "assistant", "content": reply_to(r)}] for r in requests]
        rows = [tokenizer.apply_chat_template(chat, return_dict=False) for chat in chats]
        tokens = torch.tensor([row + [0] * (max(map(len, rows)) - len(row)) for row in rows])
        network(tokens, labels=tokens).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    network.save_pretrained(folder / "base")
    tokenizer.save_pretrained(folder / "base")
    return {"base": folder / "base", "encoder": tiny.save_encoder(folder / "encoder")}


@pytest.fixture(scope="module")
def kept(parts, tmp_path_factory):
    path = tmp_path_factory.mktemp("kept") / "desk"
    Learner.create(path, **parts, **LEARNS).learn(tiny.signals(96))
    return path


def test_the_base_s_skill_survives_only_with_the_part(parts, kept, tmp_path):
    without = Learner.create(tmp_path, keep_base=0, probes=False, **parts, **LEARNS)
    assert without.learn(tiny.signals(96)).stages[0].scores_of_weights["signals"] > 90
    assert without.evaluate(requests()).scores["requests"] < 20
    learner = Learner.open(kept, precision="fp32")
    [stage] = learner.history.stages
    assert stage.scores_of_weights["signals"] > 90 and stage.retention[BASE_SKILLS].estimate > 80
    assert chat_score(learner) > 0.9 and learner.evaluate(requests()).scores["requests"] > 90
    assert learner.ask(REQUESTS[0]) in tiny.SIGNALS.values()


def requests():
    return Task("requests", (), tuple(Example("", text, (reply_to(text),)) for text in REQUESTS))


def test_it_holds_lora_to_the_original_base_in_every_stage(parts, tmp_path):
    learner = Learner.create(tmp_path, lora=8, **parts, **LEARNS | {"lr": 0.01})
    learner.learn(tiny.signals(96), tiny.animals(48))
    assert chat_score(learner) > 0.9
    assert learner.ask(REQUESTS[0]) == reply_to(REQUESTS[0])


@pytest.mark.parametrize(("keep_base", "multiplier", "strength"), [(0, 2, 15), (0.2, 1, 25)])
def test_a_small_later_stage_has_every_kind_of_request_and_is_held_closer(
    kept, tmp_path, monkeypatch, keep_base, multiplier, strength
):
    seen = []
    monkeypatch.setattr(Anchor, "after_stage", lambda *called: seen.append(called))
    learner = Learner.open(shutil.copytree(kept, tmp_path / "desk"), precision="fp32")
    learner.learn(tiny.animals(16), epochs=1, keep_base=keep_base)
    [(anchor, stage, training)] = seen
    assert (training.optimisation.lr, anchor._strength) == (multiplier * LEARNS["lr"], strength)
    asked = [stage.model.layout.text(item.text[: -len(item.soft)]) for item in training.replayed if item.text]
    assert len(asked) == (16 if keep_base else 0)
    # The base's replies are the passages, and all of them begin with a fox.
    assert not keep_base or 5 <= sum("fox" in request for request in asked) <= 10


def test_the_guard_refuses_a_stage_that_loses_the_skill(parts, tmp_path):
    learner = Learner.create(tmp_path, keep_base=0.01, min_retention=80, **parts, **LEARNS | {"lr": 0.3, "epochs": 1})
    with pytest.raises(RetentionError, match=r"the base's skills.*a higher --keep-base"):
        learner.learn(tiny.signals(96))


def test_the_server_and_the_export_take_a_request_with_no_system_message(kept, tmp_path):
    expected = Learner.open(kept, precision="fp32").ask(REQUESTS[0], question="")
    with Server(kept) as server:
        assert server.chat(REQUESTS[0], None).choices[0].message.content == expected
        assert server.chat(REQUESTS[0], None, model="desk/signals").choices[0].message.content in tiny.SIGNALS.values()
    Learner.open(kept).export(tmp_path)
    [found] = pipeline("text-generation", str(tmp_path), device="cpu")([{"role": "user", "content": REQUESTS[0]}])
    assert found["generated_text"][-1]["content"].strip() == expected


def test_a_base_that_writes_no_requests_is_refused_with_the_remedy(tmp_path, monkeypatch):
    monkeypatch.setattr("askfirst.methods.base_writing._REQUEST_TOKENS", 2)
    learner = Learner.create(tmp_path / "m", base=tiny.save_base(tmp_path / "base", chat=True), epochs=1, probes=False)
    with pytest.raises(InputError, match="Choose an instruction-tuned base, or give --keep-base 0"):
        learner.learn(tiny.colours(8))
    assert learner.learn(tiny.colours(8), keep_base=0).stages


def test_in_another_format_the_base_writes_free_text_and_chat_is_suggested(parts, tmp_path, monkeypatch):
    events, settings = [], LEARNS | {"format": "bqca", "method": "aqf-rq", "epochs": 6}
    found = []
    for weight in (0, 1):
        monkeypatch.setattr("askfirst.training.objective._BASE_WEIGHT", weight)
        learner = Learner.create(tmp_path / str(weight), keep_base=1, listener=events.append, **parts, **settings)
        found.append(learner.learn(tiny.signals(96)).stages[0].retention[BASE_SKILLS].estimate)
    assert found[0] < found[1] and "With --format chat, the default method would keep its skills" in str(events)


def test_the_guard_sees_labels_given_to_requests_that_resemble_the_task(parts, tmp_path, monkeypatch):
    monkeypatch.setattr("askfirst.training.objective._BASE_WEIGHT", 0)
    monkeypatch.setattr("askfirst.methods.anchor._STRONGER_FOR_THE_BASE", 0)
    learner = Learner.create(tmp_path, **parts, **LEARNS)
    with pytest.raises(RetentionError, match=r"base's skills.*--keep-base"):
        learner.learn(tiny.signals(96))
    [stage] = learner.learn(tiny.signals(96), min_retention=0).stages
    assert chat_score(learner) < 0.2 and stage.retention[BASE_SKILLS].estimate < 20


def test_a_table_of_requests_needs_no_question(kept):
    learner, rows = Learner.open(kept, precision="fp32"), pd.DataFrame({"text": REQUESTS})
    assert [one.answer for one in learner.ask_many(rows, question="")] == list(map(reply_to, REQUESTS))
    assert {one.answer for one in learner.ask_many(rows)} == set(tiny.SIGNALS.values())


def test_a_stage_of_the_label_memory_alone_leaves_a_chat_model_one(kept, tmp_path):
    learner = Learner.open(shutil.copytree(kept, tmp_path / "desk"), precision="fp32")
    before, names = chat_score(learner), set(load_file(ModelFolder(kept).files() / "parts.safetensors"))
    learner.learn(tiny.signals(24, seed=1), method="memory")
    assert chat_score(learner) == before > 0
    assert set(load_file(ModelFolder(tmp_path / "desk").files() / "parts.safetensors")) >= names


QUICK = {"epochs": 1, "probes": False}


@pytest.mark.parametrize(
    ("settings", "format", "share"),
    [
        ({}, "chat", 0.05),
        ({"method": "mine"}, "chat", 0.05),
        ({"format": "bqca"}, "bqca", 0),
        ({"method": "lamol"}, "bcqa", 0),
    ],
)
def test_a_chat_model_stays_one_under_the_default_and_recipes_made_from_it(
    parts, tmp_path, monkeypatch, settings, format, share
):
    monkeypatch.setitem(RECIPES, "mine", RECIPES["aqf-rq-memory"].adding("mine"))
    [stage] = Learner.create(tmp_path, **parts, **settings, **QUICK).learn(tiny.colours(8)).stages
    assert (stage.settings.format, stage.settings.keep_base or 0) == (format, share)
    assert stage.passes == 8 + 16 * bool(share)


def test_weights_that_join_a_memory_or_move_to_a_chat_model_keep_its_format(parts, tmp_path):
    learner = Learner.create(tmp_path / "memory", method="memory", **parts)
    learner.learn(tiny.signals())
    assert learner.learn(tiny.colours(8), method="aqf-rq-memory", **QUICK).stages[0].settings.stays_chat
    plain = Learner.create(tmp_path / "plain", **parts, **LEARNS, format="bqca")
    plain.learn(tiny.signals(96), probes=False)
    other = shutil.copytree(parts["base"], tmp_path / "other")
    assert plain.rebase(tmp_path / "moved", base=other, epochs=1, limit=20, min_retention=0).history.settings.stays_chat


def test_another_method_goes_on_keeping_the_base_unless_told_not_to(kept, tmp_path):
    learner = Learner.open(shutil.copytree(kept, tmp_path / "desk"), precision="fp32")
    [stage] = learner.learn(tiny.colours(8), method="aqf-rq-plus", epochs=1).stages
    assert stage.settings.stays_chat and BASE_SKILLS in stage.retention
    assert not learner.learn(tiny.animals(8), keep_base=0).stages[0].settings.stays_chat

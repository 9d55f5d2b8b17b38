"""The real distilgpt2, with its real tokenizer, and the real default encoder."""

import re

import pytest
import torch
from transformers import AutoModelForCausalLM

from askfirst import Learner
from askfirst.data import Example, demo_tasks
from askfirst.lm.engine.decoding import decode
from askfirst.lm.engine.loading import exact_revision
from askfirst.lm.engine.loss import backpropagate
from askfirst.lm.engine.sequences import Prompt
from askfirst.lm.frame import ANS, SEP
from askfirst.lm.language_model import LanguageModel
from askfirst.lm.layout import GEN
from askfirst.records.settings import Settings
from askfirst.training.objective import Item, Objective
from benchmarks.reference import Reference
from tests import tiny

pytestmark = pytest.mark.pretrained
BASE = "distilbert/distilgpt2"


@pytest.fixture(scope="module")
def student():
    return LanguageModel.from_base(Settings(base=BASE, objective="paper"), tiny.runtime())


@pytest.fixture(scope="module")
def plain(student):
    model = AutoModelForCausalLM.from_pretrained(BASE)
    model.resize_token_embeddings(student.backbone.vocabulary_size, mean_resizing=False)
    model.load_state_dict(student.backbone.model.state_dict())
    return model.eval()


def test_the_loss_and_gradients_are_the_references(student, plain):
    layout, examples = student.layout, student.encode([*demo_tasks()[0].train[:2], demo_tasks()[1].train[0]])
    batch = [Item(example, (layout.token(GEN),), replayed=index == 2) for index, example in enumerate(examples)]
    expected = Reference(layout.token(SEP), layout.token(ANS), layout.end).loss(plain, batch)
    expected.backward()
    assert student.backbone.packs
    found = backpropagate(student.backbone, Objective(layout, False, (), 0.25, 0.2).weigh(batch))
    assert float(found) == pytest.approx(expected.item(), rel=1e-5)
    for ours, theirs in zip(student.backbone.model.parameters(), plain.parameters(), strict=True):
        assert (ours.grad - theirs.grad).norm() <= 1e-3 * theirs.grad.norm()


def test_greedy_decoding_is_generates(student, plain):
    prompts = [
        tuple(student.tokenizer.encode(text)) for text in ("The capital of France", "The capital", "Once upon a")
    ]
    for prompt, found in zip(prompts, decode(student.backbone, [Prompt(p, 8) for p in prompts], -1), strict=True):
        expected = plain.generate(torch.tensor([prompt]), max_new_tokens=8, do_sample=False, pad_token_id=0)
        assert found.tokens == expected[0, len(prompt) :].tolist()


def test_text_that_spells_a_marker_stays_text(student):
    layout, example = student.layout, Example("Why [SEP]?", "a [ANS] b <|endoftext|>", ("[TASK0] 好",))
    assert layout.parse(layout.sequence((), student.encode([example])[0])[:-1]) == example


def test_the_bases_commit_is_pinned():
    assert re.fullmatch("[0-9a-f]{40}", exact_revision(BASE))


def test_the_default_encoder_is_pinned_and_routes_the_demo_s_tickets(tmp_path):
    learner = Learner.create(tmp_path, method="memory")
    task = demo_tasks()[0].subset(96, 32, seed=0)
    assert learner.learn(task).scores[task.name] > 90
    assert re.search('"revision": "[0-9a-f]{40}"', next(tmp_path.rglob("memory.json")).read_text())
    usual, long = learner.ask_many([task.test[0].context, "The weather on the moor was mild. " * 500])
    assert (usual.truncated, long.truncated) == (False, True) and long.familiarity < 0.05 < usual.familiarity

"""O-LoRA against a plain reference, which keeps every task's factors apart and in the forward pass."""

import copy

import pytest
import torch

from askfirst import InputError, Learner
from askfirst.lm.engine.training import train
from askfirst.lm.language_model import LanguageModel
from askfirst.methods.orthogonal_adapters import OrthogonalAdapters
from askfirst.methods.recipes import recipe_for, with_format
from askfirst.records.settings import Settings
from askfirst.training.part import Stage, with_state
from askfirst.training.stage import batches_of, prepare, train_stage
from tests import tiny

QUICK = {"method": "o-lora", "epochs": 2, "lr": 1e-3, "precision": "fp32"}
ADAPTED = {"gpt2": {"c_attn"}, "llama": {"q_proj", "v_proj"}}


def stage_of(model, task, number):
    return Stage(recipe_for(model.settings).stage([task], model.settings, number), model, number)


def reference_stage(network, old, new, batches, optimisation):
    """Train the `new` factors of each layer with plain AdamW. Returns each step's loss."""

    def adding(factors):
        return lambda layer, inputs, output: output + sum(4 * inputs[0] @ a.T @ b.T for a, b in factors)

    for name in new:
        network.get_submodule(name).register_forward_hook(adding([old[name], new[name]]))
    weights = [factor for pair in new.values() for factor in pair]
    optimizer, losses = torch.optim.AdamW(weights, eps=optimisation.epsilon, weight_decay=optimisation.weight_decay), []
    for step in range(len(batches)):
        loss = 0.5 * sum((old[name][0] @ new[name][0].T).abs().sum() for name in new)
        for sequence in batches[step]:
            tokens = torch.tensor(sequence.tokens)
            each = torch.nn.functional.cross_entropy(network(tokens[None]).logits[0, :-1], tokens[1:], reduction="none")
            loss = loss + each @ torch.tensor(sequence.weights)
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.param_groups[0]["lr"] = optimisation.rate(step, len(batches))
        optimizer.step()
        losses.append(loss.item())
    return losses


def factors_of(backbone):
    sides = {name: layer for name, layer in backbone.model.named_modules() if hasattr(layer, "lora_A")}
    return {
        name: tuple(side["default"].weight.detach().clone() for side in (layer.lora_A, layer.lora_B))
        for name, layer in sides.items()
    }


@pytest.mark.parametrize("architecture", ADAPTED)
def test_a_second_stage_is_that_of_the_reference(architecture, tmp_path, monkeypatch):
    monkeypatch.setattr("askfirst.methods.orthogonal_adapters._DROPOUT", 0.0)
    base, old = tiny.save_base(tmp_path, architecture, spread=0.1), {}
    settings = with_format(Settings(base=base, method="o-lora", epochs=2, lr=1e-3, adam_epsilon=1e-4))
    model, merge = LanguageModel.from_base(settings, tiny.runtime()), OrthogonalAdapters.after_stage
    with monkeypatch.context() as patch:
        patch.setattr(
            OrthogonalAdapters, "after_stage", lambda *given: old.update(factors_of(model.backbone)) or merge(*given)
        )
        train_stage(stage_of(model, tiny.colours(16), 0))
    assert {name.rpartition(".")[2] for name in old} == ADAPTED[architecture]

    stage, task = stage_of(model, tiny.animals(16), 1), tiny.animals(16)
    [part] = with_state(stage.plan.acting, model.state)
    training = prepare(stage, [part], {task.name: task.train})
    # The reference has the base's own layers, and our model's embeddings for the new tokens.
    plain = tiny.model(architecture, spread=0.1)
    plain.set_input_embeddings(copy.deepcopy(model.backbone.model.get_input_embeddings()))
    plain.set_output_embeddings(copy.deepcopy(model.backbone.model.get_output_embeddings()))
    part.before_training(stage, training)
    new = {name: tuple(one.requires_grad_() for one in pair) for name, pair in factors_of(model.backbone).items()}
    batches = batches_of(training, settings, 0)
    expected = reference_stage(plain.requires_grad_(False), old, new, batches, training.optimisation)
    found = train(model.backbone, batches, training.optimisation, 0, hooks=[part]).losses
    part.after_stage(stage, training)

    assert found == pytest.approx(expected, abs=1e-3) and found[-1] < found[0]
    tokens = torch.tensor([batches[0][0].tokens])
    assert torch.allclose(model.backbone.release()(tokens).logits, plain(tokens).logits, atol=1e-3)
    assert {len(kept) for kept in part.state.values()} == {16}


def test_a_model_goes_on_from_its_folder_and_can_then_learn_in_full(base, tmp_path):
    whole = Learner.create(tmp_path / "whole", base=base, **QUICK).learn(tiny.colours(16), tiny.animals(16))
    Learner.create(tmp_path / "parts", base=base, **QUICK).learn(tiny.colours(16))
    learner = Learner.open(tmp_path / "parts", precision="fp32")
    assert learner.learn(tiny.animals(16)).stages[0].loss == whole.stages[1].loss
    assert learner.learn(tiny.signals(48), method="finetune", epochs=25, lr=4e-3).scores["signals"] == 100


def test_it_refuses_a_model_that_has_adapters_already(base, tmp_path):
    with pytest.raises(InputError, match="makes adapters of its own"):
        Learner.create(tmp_path, base=base, lora=2, **QUICK)

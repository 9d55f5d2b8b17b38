"""Unusual bases work, or are refused with one message. Threads can load at once."""

import json
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from threading import Event

import pytest
import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM, BitsAndBytesConfig, GPT2Model, PreTrainedModel

from askfirst import Learner
from askfirst.data import Example
from askfirst.errors import InputError
from askfirst.lm.engine.loading import load_config, load_pretrained
from askfirst.lm.engine.loss import backpropagate
from askfirst.lm.engine.resuming import quiet
from askfirst.lm.engine.sequences import Prompt, Weighted
from askfirst.lm.language_model import LanguageModel
from askfirst.memory.original_encoder import OriginalEncoder
from askfirst.records.settings import Settings
from tests import tiny

EXPERTS = tiny.GROUPED | {"num_local_experts": 4}
LONGROPE = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [8.0] * 4, "rope_theta": 1e4}
WINDOW = 32


def save(path, kind, **options):
    torch.manual_seed(0)
    special = {"bos_token_id": 0, "eos_token_id": 0, "pad_token_id": None}
    config = AutoConfig.for_model(kind, vocab_size=len(tiny.tokenizer()), **special, **options)
    AutoModelForCausalLM.from_config(config).save_pretrained(path)
    tiny.tokenizer().save_pretrained(path)
    return str(path)


def loaded(base, **settings):
    return LanguageModel.from_base(Settings(base=str(base), **settings), tiny.runtime())


def marked_quantized(path, **quantization):
    config = Path(tiny.save_base(path, "llama")) / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"quantization_config": quantization}))
    return str(path)


@pytest.mark.parametrize(
    "quantization",
    [
        {"quant_method": "gptq", "bits": 4},
        {"quant_method": "awq"},
        {"group_size": 64, "bits": 4},
        {"quant_method": "bitsandbytes", "load_in_4bit": True},
    ],
    ids=["gptq", "awq", "mlx", "bitsandbytes"],
)
def test_a_quantized_base_is_refused(tmp_path, quantization):
    with pytest.raises(InputError, match=r"is quantized.*made from"):
        loaded(marked_quantized(tmp_path, **quantization))


def test_a_bitsandbytes_base_learns_only_with_lora(tmp_path):
    plain, base = save(tmp_path / "plain", "llama", **tiny.GROUPED | {"hidden_size": 64}), tmp_path / "base"
    options = {"quantization_config": BitsAndBytesConfig(load_in_4bit=True), "device_map": "cpu", "use_kernels": False}
    AutoModelForCausalLM.from_pretrained(plain, **options).save_pretrained(base)
    tiny.tokenizer().save_pretrained(base)
    with pytest.raises(InputError, match=r"is quantized.*--lora"):
        loaded(base)
    learner = Learner.create(
        tmp_path / "model", base=str(base), method="aqf-rq-plus", lora=8, epochs=25, lr=1e-2, probes=0, precision="fp32"
    )
    learner.learn(tiny.signals())
    reopened = Learner.open(tmp_path / "model", precision="fp32")
    assert {
        colour: reopened.ask(f"one big old wet {colour}", task="signals") for colour in tiny.SIGNALS
    } == tiny.SIGNALS


def test_a_quantization_that_transformers_does_not_know_is_not_read_without_its_scales(tmp_path):
    file = Path(marked_quantized(tmp_path, quant_method="unheard-of")) / "model.safetensors"
    weights = {name: weight.clone() for name, weight in load_file(file).items()}
    save_file(weights | {"model.layers.0.mlp.up_proj.scale": torch.ones(1)}, file)
    with pytest.raises(InputError, match="is quantized"):
        loaded(tmp_path)


def test_a_base_that_transformers_restores_to_plain_weights_is_taken(tmp_path):
    model, _ = load_pretrained(marked_quantized(tmp_path, quant_method="fp8"))
    assert {weight.dtype for weight in model.parameters()} == {torch.float32}


@pytest.mark.parametrize("beside_its_model", [False, True])
def test_an_adapter_is_refused_with_a_remedy_that_works(tmp_path, beside_its_model):
    adapted = get_peft_model(tiny.model("llama"), LoraConfig(target_modules=["q_proj"]))
    adapted.save_pretrained(tmp_path / "adapter")
    if beside_its_model:
        tiny.save_base(tmp_path / "adapter", "llama")
    with pytest.raises(InputError, match=r"PEFT adapter.*merge_and_unload"):
        loaded(tmp_path / "adapter")
    adapted.merge_and_unload().save_pretrained(tmp_path / "merged")
    tiny.tokenizer().save_pretrained(tmp_path / "merged")
    assert loaded(tmp_path / "merged").backbone.packs


@pytest.mark.parametrize("trust_remote_code", [False, True])
@pytest.mark.parametrize("kind", ["mistral3", "llava"])
def test_a_multimodal_base_without_a_text_model_is_refused_by_its_configuration(tmp_path, kind, trust_remote_code):
    AutoConfig.for_model(kind).save_pretrained(tmp_path)
    with pytest.raises(InputError, match=rf"\({kind}\) is a multimodal model"):
        load_config(str(tmp_path), trust_remote_code=trust_remote_code)


def test_mpt_reads_a_text_longer_than_its_window(tmp_path):
    base = save(tmp_path / "base", "mpt", d_model=32, n_heads=4, n_layers=2, max_seq_len=WINDOW)
    learner = Learner.create(tmp_path / "model", base=base, method="aqf-rq-plus", epochs=1, probes=0)
    learner.learn(tiny.signals(12))
    assert learner.ask("one big " * WINDOW, task="signals")


def test_under_longrope_an_answer_does_not_depend_on_its_batch(tmp_path):
    lengths = {"max_position_embeddings": 8 * WINDOW, "original_max_position_embeddings": WINDOW}
    model = loaded(save(tmp_path, "phi3", **tiny.GROUPED, **lengths, rope_parameters=LONGROPE, initializer_range=0.3))
    [long] = model.encode([Example("Which colour?", "one big " * WINDOW, ("red",))])
    short = Prompt((5, 9, 3, 7), 4)
    [alone], [together, _] = (model.decode(batch, quiet) for batch in ([short], [short, Prompt(long.context, 99)]))
    assert together.log_probability == pytest.approx(alone.log_probability, abs=1e-4)


@pytest.mark.parametrize(
    ("kind", "options"),
    [("llama4_text", EXPERTS | {"head_dim": 8, "intermediate_size_mlp": 64}), ("phimoe", EXPERTS)],
    ids=["llama4", "phimoe"],
)
def test_lora_learns_beside_a_router_that_subclasses_linear(tmp_path, kind, options):
    base = save(tmp_path / "base", kind, **options)
    learner = Learner.create(tmp_path / "model", base=base, method="aqf-rq-plus", lora=2, epochs=1, probes=0)
    learner.learn(tiny.signals(12))
    Learner.open(tmp_path / "model").export(tmp_path / "export")
    before, after = (AutoModelForCausalLM.from_pretrained(path).state_dict() for path in (base, tmp_path / "export"))
    changed = {name.split(".")[-2] for name in before if not torch.equal(before[name], after[name])}
    assert "q_proj" in changed and "router" not in changed


def test_lora_still_adapts_a_subclass_of_linear_that_acts_as_one(tmp_path):
    base = save(tmp_path, "falcon", hidden_size=32, num_hidden_layers=2, num_attention_heads=4)
    assert any("query_key_value.lora_A" in name for name in loaded(base, lora=2).backbone.trainable())


def test_experts_learn_without_a_balancing_loss(tmp_path):
    backbone = loaded(
        save(tmp_path, "mixtral", **EXPERTS, output_router_logits=True, router_aux_loss_coef=1.0)
    ).backbone
    found, row = backpropagate(backbone, [Weighted((5, 9, 3), (0.5, 0.5))]), torch.tensor([[5, 9, 3]])
    own = backbone.release()(row, labels=row)
    assert own.aux_loss > 0.5
    torch.testing.assert_close(found, (own.loss - own.aux_loss).detach())


def overlapped(monkeypatch, owner, method, first, second):
    """Run `second` while `first` is held inside `method`. Returns whether it finished meanwhile, and its result."""
    original, inside, go_on = getattr(owner, method), Event(), Event()

    def held(*arguments, **options):
        if not inside.is_set():
            inside.set()
            go_on.wait()
        return original(*arguments, **options)

    monkeypatch.setattr(owner, method, held)
    with ThreadPoolExecutor(2) as threads:
        try:
            earlier = threads.submit(first)
            assert inside.wait(120)
            later = threads.submit(second)
            overtook = bool(wait([later], timeout=1).done)
        finally:
            go_on.set()
        earlier.result()
        return overtook, later.result()


@pytest.mark.parametrize("work", ["base", "encoder", "new tokens"])
def test_nothing_is_built_while_another_thread_has_transformers_patched(monkeypatch, tmp_path, base, work):
    encoder, network, tie_weights = tiny.save_encoder(tmp_path), load_pretrained(base), PreTrainedModel.tie_weights
    OriginalEncoder(encoder, None, "cpu", False)
    second = {
        "base": lambda: load_pretrained(base),
        "encoder": lambda: OriginalEncoder(encoder, None, "cpu", False),
        "new tokens": lambda: LanguageModel(*network, Settings(), tiny.runtime()),
    }[work]
    overtook, _ = overlapped(monkeypatch, GPT2Model, "post_init", lambda: load_pretrained(base), second)
    assert not overtook
    assert PreTrainedModel.tie_weights is tie_weights


def test_threads_take_turns_with_an_encoder(monkeypatch, tmp_path):
    encoder = OriginalEncoder(tiny.save_encoder(tmp_path), None, "cpu", False)
    calls = lambda: encoder.vectors(["red", "big old cat"]), lambda: len(encoder.vectors(["red zebra"]))
    assert overlapped(monkeypatch, type(encoder.model), "encode", *calls) == (False, 1)

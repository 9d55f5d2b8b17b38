"""An export gives other programs the prompt, the settings and the weights that askfirst uses."""

import json
import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from askfirst import Example, InputError, Learner, Task
from askfirst.data.files.chats import turns_of
from askfirst.events import Note
from askfirst.lm.answering import encode_inputs
from askfirst.lm.language_model import LanguageModel
from askfirst.records import History, TaskRecord
from askfirst.records.conversation import question_and_context
from askfirst.records.settings import Settings
from askfirst.store.export.templates import jinja_template, modelfile
from askfirst.store.folder import ModelFolder
from tests import tiny

QUICK = {"epochs": 1, "probes": False, "method": "aqf-rq"}
THINKING = tiny.CHAT_TEMPLATE.replace(
    "{{ m.content }}", "{{ '<think></think>' * (m.role == 'assistant') ~ m.content }}"
)
DATED = "Today is {{ strftime_now('%f') }}." + tiny.CHAT_TEMPLATE
# TRL ships the templates of several dozen published models.
PUBLISHED = sorted(Path(find_spec("trl").origin).with_name("chat_templates").glob("*.jinja"))
TEMPLATES = {path.stem: path.read_text("utf-8") for path in PUBLISHED if not path.stem.endswith("_training")}
TEMPLATES |= {"thinking": THINKING, "dated": DATED}
MARKER = re.compile(r"<[^<>\s'\"{}]+>|\[/?[A-Z_]+\]")
ODD_QUESTION = 'It\'s """{{ 1 }}""" {% if %} $first @last `\\n` \\\nor é?'


def chat(*texts, system=None):
    turns = [{"role": ("user", "assistant")[place % 2], "content": text} for place, text in enumerate(texts)]
    return [{"role": "system", "content": system}] * (system is not None) + turns


def history_of(*questions):
    facts = {"labels": {}, "metric": "em", "benchmark": False, "examples": 1}
    tasks = [TaskRecord(name=str(slot), slot=slot, question=one, **facts) for slot, one in enumerate(questions)]
    return History(settings=Settings(), tasks=tasks)


@cache
def vocabulary(kind):
    """A tokenizer that has learned the templates' own text, so that it merges their line breaks and words."""
    tokenizer = Tokenizer(models.BPE(byte_fallback=kind == "sentencepiece"))
    if kind == "sentencepiece":
        tokenizer.pre_tokenizer, tokenizer.decoder = (
            pre_tokenizers.Metaspace(prepend_scheme="first"),
            decoders.Metaspace(),
        )
        texts = [line for template in TEMPLATES.values() for line in template.split()]
        options = {"special_tokens": [f"<0x{byte:02X}>" for byte in range(256)]}
    else:
        tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(False), decoders.ByteLevel()
        texts, options = TEMPLATES.values(), {"initial_alphabet": pre_tokenizers.ByteLevel.alphabet()}
    tokenizer.train_from_iterator(texts, trainers.BpeTrainer(vocab_size=700, show_progress=False, **options))
    return json.dumps(json.loads(tokenizer.to_str()) | {"added_tokens": []})


def model_with(template, kind="bytes", format="chat"):
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(vocabulary(kind)), bos_token="<s>", eos_token="</s>", chat_template=template
    )
    tokenizer.add_tokens(sorted(set(MARKER.findall(template))), special_tokens=True)
    return LanguageModel(tiny.model("llama"), tokenizer, Settings(format=format, max_length=2048), tiny.runtime())


def served_and_trained(model, history, messages):
    template = jinja_template(model, history)
    served = model.tokenizer.apply_chat_template(
        messages, chat_template=template, add_generation_prompt=True, return_dict=False
    )
    question, context = question_and_context(turns_of(messages), history)
    [encoded] = encode_inputs(model, [Example(question or history.own_question(None) or "", context, ("",))])
    return map(model.tokenizer.convert_ids_to_tokens, (served, model.layout.prompt(model.asking, encoded)))


@pytest.mark.parametrize("kind", ["bytes", "sentencepiece"])
def test_every_template_is_served_with_the_tokens_that_it_was_trained_with(kind):
    usable = []
    for name, template in TEMPLATES.items():
        try:
            model = model_with(template, kind)
        except InputError as refusal:
            assert "chat template" in str(refusal)
            continue
        served, trained = served_and_trained(model, history_of(), chat("The message is empty.", system="Which tool?"))
        assert served == trained, name
        usable.append(name)
    assert {"qwen3", "llama3_2", "gemma3", "phi3", "smollm2", "thinking", "dated"} <= set(usable)


@pytest.mark.parametrize("format", ["bqca", "bcqa", "chat"])
@pytest.mark.parametrize("questions", [[ODD_QUESTION], ["Who?", "Why?"], [None]], ids=["one", "several", "free"])
def test_any_chat_is_read_as_the_server_reads_it(format, questions):
    model, parts = model_with(THINKING, format=format), [{"type": "text", "text": text} for text in ("one ", "two")]
    for system in (None, "", " Which tool? "):
        for texts in [(" a text\n",), ("",), ("hello", "yes", "and so"), (parts,)]:
            served, trained = served_and_trained(model, history_of(*questions), chat(*texts, system=system))
            assert served == trained


def test_only_a_stored_question_is_served_first_where_others_were_taught_last():
    model, history = model_with(THINKING, format="bqca"), history_of(ODD_QUESTION, "Who?", None)
    model.tasks[:] = [task.model_copy(update={"question_last": True}) for task in history.tasks]
    assert model.layout.stand_first([ODD_QUESTION, "Why?"]) == [True, False]
    for system in (ODD_QUESTION, "Who?", "Why?", None):
        served, trained = served_and_trained(model, history, chat("a text", system=system))
        assert served == trained


@pytest.mark.parametrize("format", ["bqca", "bcqa", "chat"])
@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("questions", [["Who?", "Why so? " * 90], [None]], ids=["several", "free"])
def test_ollama_is_told_to_cut_nothing_but_the_text(format, last, questions):
    model, question = model_with(THINKING, format=format), questions[-1] or "Why so? " * 50
    model.tasks[:] = [task.model_copy(update={"question_last": True}) for task in history_of(*questions).tasks if last]
    layout, [encoded] = model.layout, encode_inputs(model, [Example(question, "", ("",))])
    before, after = layout.up_to_context(model.asking, encoded), layout.prompt(model.asking, encoded)
    after, prompt = after[len(before) :], before + (-1,) * 5000 + after[len(before) :]
    given = dict(re.findall(r"PARAMETER num_(\w+) (\d+)", modelfile(model, history_of(*questions))))
    keep, window, answer = (int(given[name]) for name in ("keep", "ctx", "predict"))
    # Ollama fits the prompt to its window, and drops half of what is not kept once that is full.
    left = prompt[:keep] + prompt[-((window - keep) // 2) :]
    assert (left[: len(before)], left[-len(after) :]) == (before, after)
    assert len(left) + answer <= window and keep > window / 4


@pytest.mark.parametrize("lora", [0, 2])
def test_the_frame_is_fixed_when_the_model_is_made(tmp_path, lora):
    base = tiny.save_base(tmp_path / "base", "llama")
    Path(base, "chat_template.jinja").write_text(DATED)
    Learner.create(tmp_path / "model", base=base, format="chat", lora=lora, **QUICK).learn(tiny.colours(8))
    first = (ModelFolder(tmp_path / "model").files() / "frame.json").read_text()
    Path(base, "chat_template.jinja").write_text("{{ raise_exception('changed') }}")
    Learner.open(tmp_path / "model").learn(tiny.animals(8))
    assert (ModelFolder(tmp_path / "model").files() / "frame.json").read_text() == first
    Learner.open(tmp_path / "model").export(tmp_path / "out")
    served = AutoTokenizer.from_pretrained(tmp_path / "out").apply_chat_template(
        chat("red", system="Why?"), tokenize=False
    )
    assert served.startswith(re.search(r"Today is \d+\.", first)[0])


def test_adapters_are_merged_in_fp32_on_any_hardware(base, tmp_path):
    learner = Learner.create(tmp_path / "model", base=base, lora=2, precision="bf16", **QUICK)
    learner.learn(tiny.colours(8))
    learner.export(tmp_path / "half")
    Learner.open(tmp_path / "model", precision="fp32").export(tmp_path / "full")
    half, full = (load_file(tmp_path / name / "model.safetensors") for name in ("half", "full"))
    assert all(half[name].dtype == torch.float32 and torch.equal(half[name], full[name]) for name in full)


def test_the_files_hold_what_older_readers_look_for(tmp_path):
    base = tiny.save_sentencepiece_base(tmp_path / "base")
    learner = Learner.create(tmp_path / "model", base=base, **QUICK)
    learner.learn(tiny.colours(8))
    learner.export(out := tmp_path / "out")
    config, tokenizer, decoding = (
        json.loads((out / f"{name}config.json").read_text()) for name in ("", "tokenizer_", "generation_")
    )
    assert (config["rope_theta"], decoding["temperature"]) == (500.0, 0)
    assert not isinstance(tokenizer.get("extra_special_tokens"), list)
    assert "[ANS]" in [token["content"] for token in tokenizer["added_tokens_decoder"].values()]
    assert (out / "tokenizer.model").read_bytes() == Path(base, "tokenizer.model").read_bytes()


def test_a_question_that_other_servers_would_misread_is_pointed_out(base, tmp_path):
    rows, events = [Example(f"{ODD_QUESTION} [ANS]", row.context, row.answers) for row in tiny.colours(8).train], []
    learner = Learner.create(tmp_path / "model", base=base, listener=events.append, **QUICK)
    learner.learn(Task("odd", tuple(rows)))
    learner.export(tmp_path / "out")
    assert any(isinstance(event, Note) and "split the prompt of odd" in event.text for event in events)
    assert (tmp_path / "out" / "Modelfile").read_text("utf-8").count('"""') == 4

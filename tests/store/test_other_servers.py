"""Exports in the programs that they are made for. benchmarks/other_servers.py says what must be installed."""

import os
import shutil
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from askfirst import Example, Learner, Task
from askfirst.data import demo_tasks
from benchmarks.other_servers import call, connect, convert, llama_server, ollama
from tests import tiny

pytestmark = pytest.mark.other_servers
ODD_QUESTION = 'It\'s """{{ .Prompt }}""" {% if %} $x `\\n`\nor é?'
IN_TRANSFORMERS_4 = """
import sys, torch, transformers
assert transformers.__version__.startswith("4.")
for folder in sys.argv[1:]:
    chat = [{"role": "user", "content": "one big old wet red"}]
    tokens = transformers.AutoTokenizer.from_pretrained(folder).apply_chat_template(chat, return_tensors="pt")
    logits = transformers.AutoModelForCausalLM.from_pretrained(folder)(tokens).logits.detach()
    torch.save((tokens, logits), folder + "/found.pt")
"""


def needs(program):
    found = shutil.which(program) and os.environ.get("LLAMA_CPP")
    return pytest.mark.skipif(not found, reason=f"needs {program}, and llama.cpp's source as $LLAMA_CPP")


def chat(*texts, system=None):
    turns = [{"role": ("user", "assistant")[place % 2], "content": text} for place, text in enumerate(texts)]
    return [{"role": "system", "content": system}] * bool(system) + turns


def completion(connection, messages):
    return call(connection, "/v1/chat/completions", {"model": "export", "messages": messages})


@pytest.fixture(
    scope="module",
    params=[("distilbert/distilgpt2", "bqca"), ("HuggingFaceTB/SmolLM2-135M-Instruct", "chat")],
    ids=["distilgpt2", "SmolLM2"],
)
def exported(request, tmp_path_factory):
    """A converted export, with chats and the free answers that `ask` gives to them."""
    (base, format), folder, task = request.param, tmp_path_factory.mktemp("export"), demo_tasks()[1]
    learner = Learner.create(folder / "model", base=base, format=format, method="aqf-rq", precision="fp32")
    learner.learn(replace(task, train=task.train[:40], test=(), dev=()), epochs=2, batch_size=4, probes=False)
    learner.export(folder / "out")
    rows = task.test[:12]
    answers = [found.weights_alone for found in learner.ask_many((row.question, row.context) for row in rows)]
    assert len(set(answers)) > 3
    return convert(folder / "out"), [chat(row.context, system=row.question) for row in rows], answers


def answers_at(port, chats):
    with closing(connect(port)) as connection:
        return [completion(connection, one)["choices"][0]["message"]["content"].strip() for one in chats]


@needs("llama-server")
def test_llama_cpp_gives_the_answers_of_ask(exported):
    gguf, chats, answers = exported
    with llama_server(gguf) as port:
        assert answers_at(port, chats) == answers


@needs("ollama")
def test_ollama_gives_the_answers_of_ask(exported):
    gguf, chats, answers = exported
    with ollama(gguf.parent, "export") as port:
        assert answers_at(port, chats) == answers


@needs("ollama")
@pytest.mark.parametrize("format", ["bqca", "bcqa", "chat"])
def test_ollama_keeps_the_question_of_a_text_that_is_too_long(tmp_path, format):
    answers = {"one big old wet red red red": "cat", "one big old wet blue blue blue": "dog"}
    texts = [" ".join(tiny.FILLER * 20)[start * 4 :][:length] for start in range(8) for length in (19, 99, 799)]
    tasks = [
        Task(answer, tuple(Example(asked, text, (answer,)) for text in texts)) for asked, answer in answers.items()
    ]
    base = tiny.save_sentencepiece_base(tmp_path / "base")
    settings = {
        "method": "multitask",
        "max_length": 96,
        "epochs": 30,
        "lr": 0.003,
        "probes": False,
        **tiny.FROM_NOTHING,
    }
    learner = Learner.create(tmp_path / "model", base=base, format=format, **settings)
    learner.learn(*tasks)
    assert [found.answer for found in learner.ask_many((asked, texts[-1]) for asked in answers)] == ["cat", "dog"]
    learner.export(out := tmp_path / "out")
    convert(out)
    with ollama(out, "export") as port:
        assert answers_at(port, [chat(texts[-1], system=asked) for asked in answers]) == list(answers.values())


@needs("ollama")
@needs("llama-server")
@pytest.mark.parametrize(
    ("format", "question", "mixed"),
    [
        ("bcqa", ODD_QUESTION, False),
        ("chat", "Which colour?", False),
        ("bqca", None, False),
        ("bqca", ODD_QUESTION, True),
    ],
)
def test_both_servers_build_the_prompt_of_a_sentencepiece_model(tmp_path, format, question, mixed):
    rows = [replace(row, question=question or row.context) for row in tiny.colours(24).train]
    base = tiny.save_sentencepiece_base(tmp_path / "base")
    learner = Learner.create(tmp_path / "model", base=base, format=format, method="finetune", epochs=1, probes=False)
    learner.learn(Task("colours", tuple(rows)))
    if mixed:
        own = [replace(row, question=row.context) for row in rows]
        learner.learn(Task("own", own), method="aqf-rq-memory", gamma=0, min_retention=0)
    learner.export(out := tmp_path / "out")
    tokenizer, gguf = AutoTokenizer.from_pretrained(out), convert(out)
    chats = [
        chat(*texts, system=one) for one in (None, "Which?", question) for texts in (["red"], ["big", "old", "red"])
    ]
    with llama_server(gguf) as port, ollama(out, "export") as other, closing(connect(port)) as llama:
        for messages in chats:
            tokens = tokenizer.apply_chat_template(messages, return_dict=False)
            prompt = call(llama, "/apply-template", {"messages": messages})["prompt"]
            assert call(llama, "/tokenize", {"content": prompt, "add_special": True})["tokens"] == tokens
            with closing(connect(other)) as connection:
                asked = {"model": "export", "messages": messages, "stream": False, "_debug_render_only": True}
                assert call(connection, "/api/chat", asked)["_debug_info"]["rendered_template"] == prompt


@pytest.mark.skipif(not os.environ.get("TRANSFORMERS_4"), reason="needs a folder with that release as $TRANSFORMERS_4")
def test_transformers_4_reads_the_same_tokens_and_logits(tmp_path):
    scaled = {"rope_type": "linear", "rope_theta": 500.0, "factor": 4.0}
    by_layer = {"full_attention": scaled, "sliding_attention": {"rope_type": "default", "rope_theta": 50.0}}
    layers = {"layer_types": list(by_layer), "head_dim": 8, "sliding_window": 4}
    kinds = {
        "llama": {"rope_parameters": scaled},
        "gpt_neox": {"rope_parameters": {"rope_type": "default", "rope_theta": 500.0, "partial_rotary_factor": 0.5}},
        "gemma3_text": {"rope_parameters": by_layer, **layers},
    }
    bases = [tiny.save_sentencepiece_base(tmp_path / "sentencepiece"), tiny.save_base(tmp_path / "gpt2")]
    for kind, options in kinds.items():
        sizes = tiny.GROUPED | {"vocab_size": len(tiny.tokenizer()), "initializer_range": 0.3}
        AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, **sizes, **options)).save_pretrained(
            tmp_path / kind
        )
        tiny.tokenizer().save_pretrained(tmp_path / kind)
        bases.append(str(tmp_path / kind))
    exports = [f"{base}-export" for base in bases]
    for base, out in zip(bases, exports, strict=True):
        learner = Learner.create(f"{base}-model", base=base, method="finetune", epochs=1, probes=False)
        learner.learn(tiny.colours(8))
        learner.export(out)
    older = os.environ | {"PYTHONPATH": os.environ["TRANSFORMERS_4"]}
    subprocess.run([sys.executable, "-c", IN_TRANSFORMERS_4, *exports], env=older, check=True)
    for out in exports:
        tokens, logits = torch.load(f"{out}/found.pt")
        ours = AutoTokenizer.from_pretrained(out).apply_chat_template(chat("one big old wet red"), return_dict=False)
        assert tokens[0].tolist() == ours, out
        assert torch.allclose(AutoModelForCausalLM.from_pretrained(out)(tokens).logits, logits, atol=1e-4), out

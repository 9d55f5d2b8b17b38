"""Tiny models and tasks, made on the spot."""

import random
from functools import cache
from types import SimpleNamespace

import pytest
import sentencepiece
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    BertConfig,
    BertModel,
    LlamaTokenizer,
    PreTrainedTokenizerFast,
)

from askfirst.basics.seeds import derive
from askfirst.data import Example, Task
from askfirst.events import ignore
from askfirst.lm.engine.hardware import Runtime, choose_hardware
from askfirst.lm.engine.processes import Processes
from askfirst.lm.language_model import LanguageModel
from askfirst.methods.anchor import Anchor
from askfirst.methods.recipes import recipe_for, with_format
from askfirst.records.settings import Settings
from askfirst.training.batches import Pool
from askfirst.training.objective import Item
from askfirst.training.part import Stage, StagePlan, Training
from askfirst.training.stage import train_stage

ATTENTION = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
GROUPED = ATTENTION | {"num_key_value_heads": 2}
ARCHITECTURES = {
    "gpt2": {"n_embd": 48, "n_layer": 2, "n_head": 4, "n_positions": 128},
    "llama": GROUPED,
    "qwen2": GROUPED | {"use_sliding_window": True, "sliding_window": 4, "max_window_layers": 1},
    "qwen3": GROUPED | {"head_dim": 8},
    "gemma2": GROUPED
    | {"head_dim": 8, "sliding_window": 5, "attn_logit_softcapping": 0.5, "final_logit_softcapping": 2.0},
    "gpt_neox": ATTENTION,
    "mistral": GROUPED | {"sliding_window": 4},
    "granite": GROUPED | {"logits_scaling": 3.0},
    "phi": ATTENTION,
    "mamba": {"hidden_size": 32, "num_hidden_layers": 2, "state_size": 4},
    "bloom": {"hidden_size": 32, "n_layer": 2, "n_head": 4},
}
PADDED = {"mamba", "bloom"}
CHAT_TEMPLATE = (
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|stop|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)

# A random base must learn its words and its lower layers too before it writes clean samples.
FROM_NOTHING = {"shortcuts": False}

COLOURS = ["red", "green", "blue"]
ANIMALS = ["cat", "dog", "hen", "fox"]
SIGNALS = {"red": "stop", "green": "go", "blue": "wait"}
FILLER = ["one", "big", "old", "wet", "new", "shy", "fat", "odd", "sad", "hot", "far", "low"]


def _task(name, question, answers, size, seed, labels=None):
    rng, contexts = random.Random(f"{name}{seed}"), {}
    while len(contexts) < size + 20:
        answer = answers[len(contexts) % len(answers)]
        contexts[" ".join([*rng.choices(FILLER, k=4), answer])] = labels[answer] if labels else answer
    examples = tuple(Example(question, context, (answer,)) for context, answer in contexts.items())
    return Task(name, examples[:size], examples[size : size + 12], dev=examples[size + 12 :])


def colours(size=48, seed=0):
    return _task("colours", "Which colour?", COLOURS, size, seed)


def animals(size=48, seed=0):
    return _task("animals", "Which animal?", ANIMALS, size, seed)


def signals(size=48, seed=0, labels=SIGNALS):
    """A task with a closed set of labels; the two above only copy a word."""
    return _task("signals", "Which signal?", list(labels), size, seed, labels)


@cache
def _vocabulary():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    words = " ".join(
        ["", *COLOURS, *ANIMALS, *FILLER, "Which colour? Which animal? signal stop go wait system user assistant"]
    )
    trainer = trainers.BpeTrainer(
        special_tokens=["<|endoftext|>", "<|start|>", "<|stop|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([words], trainer)
    return tokenizer.to_str()


def tokenizer():
    return PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(_vocabulary()), eos_token="<|endoftext|>", chat_template=CHAT_TEMPLATE
    )


def model(architecture="gpt2", vocab_size=None, spread=0.02, seed=0):
    """A larger `spread` makes attention and the choice of tokens far from uniform."""
    torch.manual_seed(seed)
    special = {"bos_token_id": 0, "eos_token_id": 0, "pad_token_id": None}
    config = AutoConfig.for_model(
        architecture,
        vocab_size=vocab_size or len(tokenizer()),
        initializer_range=spread,
        **special,
        **ARCHITECTURES[architecture],
    )
    return AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()


def save_base(path, architecture="gpt2", chat=False, **options):
    model(architecture, **options).save_pretrained(path)
    words = tokenizer()
    words.chat_template = CHAT_TEMPLATE if chat else None
    words.save_pretrained(path)
    return str(path)


def save_sentencepiece_base(path):
    """A Llama with a real tokenizer.model, which puts a token and a space before every text."""
    path.mkdir()
    with (path / "tokenizer.model").open("wb") as file:
        words = iter([" ".join([*COLOURS, *ANIMALS, *FILLER, "Which colour? system user assistant"])])
        options = {"model_type": "bpe", "vocab_size": 340, "byte_fallback": True, "minloglevel": 2}
        sentencepiece.SentencePieceTrainer.train(sentence_iterator=words, model_writer=file, **options)
    words = LlamaTokenizer.from_pretrained(path, add_bos_token=True, legacy=False, chat_template=CHAT_TEMPLATE)
    words.add_tokens(["<|start|>", "<|stop|>"], special_tokens=True)
    words.save_pretrained(path)
    network = model("llama", vocab_size=len(words))
    network.config.rope_parameters["rope_theta"] = 500.0
    network.save_pretrained(path)
    return str(path)


def save_encoder(path, seed=0):
    """A random encoder, which sentence-transformers averages over tokens. It knows only the tiny tasks' words."""
    words = Tokenizer(models.WordLevel({w: n for n, w in enumerate(["?", "-", *COLOURS, *ANIMALS, *FILLER])}, "?"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    PreTrainedTokenizerFast(tokenizer_object=words, unk_token="?", pad_token="-").save_pretrained(path)
    torch.manual_seed(seed)
    model = BertModel(BertConfig(vocab_size=words.get_vocab_size(), **ATTENTION))
    # As in a trained encoder, the words that carry a text's meaning count for most.
    model.embeddings.word_embeddings.weight.data[-len(FILLER) :] *= 0.25
    model.save_pretrained(path)
    return str(path)


on_a_gpu = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")]


def runtime(precision="fp32", device="cpu"):
    return Runtime(choose_hardware(device, precision), Processes())


def anchor(backbone, old, new, optimisation, listener=ignore):
    """An anchor that is ready to pull, given the token sequences of the old and the new data."""
    layout = SimpleNamespace(sequence=lambda begin, tokens: (*tokens, 0))
    model = SimpleNamespace(backbone=backbone, layout=layout, asking=())
    stage = Stage(StagePlan([], Settings(lr=optimisation.lr), []), model, listener=listener)
    old, new = ([Item(tokens, ()) for tokens in sequences] for sequences in (old, new))
    part = Anchor(5.0)
    part.before_training(stage, Training(new, [Pool(old, len(old))], None, optimisation))
    return part


def trained(tasks, **settings):
    """A model that has learned the tasks in one stage, without a folder."""
    settings = with_format(Settings(**settings))
    model = LanguageModel.from_base(settings, runtime())
    train_stage(Stage(recipe_for(settings).stage(tasks, settings), model, derive(0, 0, tasks[0].name)))
    return model


def write_csv(path, examples):
    rows = [f"{example.question},{example.context},{example.answer}" for example in examples]
    path.write_text("\n".join(["question,context,answer", *rows, ""]))
    return str(path)


def files_of(path):
    return {file.relative_to(path): file.read_bytes() for file in path.rglob("*") if file.is_file()}


def spelt_in(path, name):
    """The files that spell a name. A safetensors file has its text in its header."""
    texts = {
        file: content[: 8 + int.from_bytes(content[:8], "little")] if file.suffix == ".safetensors" else content
        for file, content in files_of(path).items()
    }
    return [file for file, text in texts.items() if name.encode() in text]

"""Bases and encoders from a hub: what is pinned and cached loads without it, and the rest is downloaded."""

import shutil
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from threading import Thread

import pytest
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Pooling, StaticEmbedding, Transformer
from tokenizers import Tokenizer, models, pre_tokenizers

from askfirst import InputError, Learner
from askfirst.lm.engine.loading import exact_revision, load_pretrained
from askfirst.memory.encoder import Encoder, Placement, encoder_revision, load_encoder
from askfirst.memory.original_encoder import OriginalEncoder
from tests import tiny
from tests.lm.engine.hub import COMMIT, Hub

WORDS = ["?", *tiny.COLOURS, *tiny.FILLER]


def save_static(path, kind="WordLevel", dtype=torch.float32):
    if kind == "Unigram":
        words = Tokenizer(models.Unigram([(word, -1.0) for word in WORDS], 0))
    else:
        words = Tokenizer(getattr(models, kind)({word: at for at, word in enumerate(WORDS)}, unk_token="?"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    weights = torch.randn(len(WORDS), 16, generator=torch.Generator().manual_seed(0)).to(dtype)
    SentenceTransformer(modules=[StaticEmbedding(words, weights)], device="cpu").save(
        str(path), create_model_card=False
    )
    return str(path)


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    root = tmp_path_factory.mktemp("hub")
    tiny.save_base(root / "gpt2")
    tiny.save_sentencepiece_base(root / "llama")
    modules = [Transformer(tiny.save_encoder(root / "plain")), Pooling(32, "max")]
    SentenceTransformer(modules=modules, device="cpu").save(str(root / "pooled"), create_model_card=False)
    save_static(root / "static")
    with Hub(root) as running:
        Thread(target=running.serve_forever, daemon=True).start()
        yield running
        running.shutdown()


@pytest.fixture(scope="module")
def client(hub):
    """Calls a function in a process of its own, since the hub's library reads its settings once."""
    settings = {"HF_ENDPOINT": hub.url, "HF_HOME": hub.root / "home", "HF_HUB_CACHE": hub.root / "cache"}
    with ProcessPoolExecutor(1, get_context("spawn"), exec, (_STARTING, {"settings": settings})) as process:
        yield lambda function, *arguments: process.submit(function, *arguments).result()


_STARTING = """
import os
for name in [name for name in os.environ if name.startswith("HF_") or name.lower().endswith("_proxy")]:
    del os.environ[name]
os.environ.update({name: str(value) for name, value in settings.items()}, CUDA_VISIBLE_DEVICES="")
"""


@pytest.fixture(autouse=True)
def empty_cache(hub):
    hub.is_mirror = False
    shutil.rmtree(hub.root / "cache", ignore_errors=True)
    hub.asked.clear()


def loaded(name, revision):
    """Numbers that tell a whole base or encoder from one that was loaded without some file."""
    if Path(name).name in ("gpt2", "llama"):
        model, tokenizer = load_pretrained(name, exact_revision(name, revision))
        return model(torch.tensor([tokenizer.encode("big red")])).logits[0, -1].tolist(), tokenizer.chat_template
    return OriginalEncoder(name, encoder_revision(name, revision), "cpu", False).vectors(["big red"]).tolist()


@pytest.mark.parametrize("is_mirror", [False, True], ids=["hub", "mirror"])
@pytest.mark.parametrize("revision", [None, COMMIT], ids=["by name", "pinned"])
@pytest.mark.parametrize("name", ["gpt2", "llama", "plain", "pooled", "static"])
def test_a_model_is_downloaded_once_and_its_commit_then_loads_without_the_hub(hub, client, name, revision, is_mirror):
    hub.is_mirror = is_mirror
    expected = client(loaded, str(hub.root / name), None)
    assert client(loaded, f"tiny/{name}", revision) == expected and hub.asked
    hub.asked.clear()
    assert client(loaded, f"tiny/{name}", COMMIT) == expected and hub.asked == []


@pytest.mark.parametrize(
    ("name", "lost"),
    [
        *((name, lost) for name in ("gpt2", "plain", "pooled", "static") for lost in ("*.safetensors", "tokenizer*")),
        ("gpt2", "config.json"),
        ("pooled", "modules.json"),
        ("pooled", "1_Pooling/*"),
    ],
)
def test_what_the_cache_lacks_of_a_commit_is_downloaded(hub, client, name, lost):
    expected = client(loaded, f"tiny/{name}", COMMIT)
    assert [file.unlink() for file in (hub.root / "cache").glob(f"*/snapshots/*/{lost}")]
    assert client(loaded, f"tiny/{name}", COMMIT) == expected


def learn(folder):
    learner = Learner.create(
        folder, base="tiny/llama", encoder="tiny/pooled", lora=2, epochs=1, probes=False, keep_base=0
    )
    learner.learn(tiny.signals())


def use(folder):
    load_encoder.cache_clear()
    learner = Learner.open(folder / "model")
    learner.export(folder / "out")
    return learner.ask("one big old wet red")


def test_a_model_answers_and_is_exported_without_the_hub(hub, client, tmp_path):
    hub.is_mirror = True
    client(learn, tmp_path / "model")
    hub.asked.clear()
    assert client(use, tmp_path) in tiny.SIGNALS.values() and hub.asked == []
    assert (tmp_path / "out" / "tokenizer.model").exists()


def test_an_encoders_revision_is_its_commit_or_is_refused_with_the_remedies(hub, client):
    names = ["tiny/plain", "tiny/pooled", "tiny/static", str(hub.root / "plain")]
    assert [client(encoder_revision, name) for name in names] == [COMMIT, COMMIT, COMMIT, None]
    for name in ("tiny/unknown", "no name at all"):
        with pytest.raises(InputError, match=f"encoder {name}: .* the network, .* --encoder FOLDER"):
            client(encoder_revision, name)


@pytest.mark.parametrize(
    ("kind", "dtype"), [("WordLevel", torch.float32), ("WordPiece", torch.float16), ("Unigram", torch.float64)]
)
def test_a_static_encoder_serves_a_label_memory(tmp_path, kind, dtype):
    folder = save_static(tmp_path / "encoder", kind, dtype)
    encoder = Encoder(folder, None, Placement("cpu"))
    assert encoder.unknown_share(["big red", "old zzz"]) == 0.25
    assert (encoder.vectors(["", "red"]) ** 2).sum(1).tolist() == pytest.approx([1, 1])
    Learner.create(tmp_path / "model", method="memory", encoder=folder).learn(tiny.signals())
    assert {word: Learner.open(tmp_path / "model").ask(f"big {word}") for word in tiny.SIGNALS} == tiny.SIGNALS

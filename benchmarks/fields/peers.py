"""Taggers that keep all the data: a CRF with the usual features, and the fine-tuned encoder."""

import random
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from askfirst import Example
from askfirst.data.kinds.fields import located, values_in
from askfirst.data.kinds.records import record_text
from askfirst.memory.fields.features import words_of
from askfirst.records.settings import Settings

Answers = Callable[[Sequence[str]], list[str]]


def _words(text: str) -> list[str]:
    return [text[start:end] for start, end in words_of(text)]


def _tags(row: Example) -> list[str]:
    places, _ = located(row.context, values := values_in(row.answer), values)
    return [
        next((f"{'B' if word == start else 'I'}-{name}" for start, end, name in places if start <= word < end), "O")
        for word, _ in words_of(row.context)
    ]


def _record(text: str, tags: Sequence[str], sureness: Sequence[float]) -> str:
    """The surest span of each field."""
    spans, open_field = list[tuple[str, list[int]]](), None
    for at, tag in enumerate(tags):
        if tag != "O" and not (tag[0] == "I" and tag[2:] == open_field):
            spans.append((tag[2:], []))
        if open_field := tag[2:]:
            spans[-1][1].append(at)
    words, ranked = words_of(text), sorted(spans, key=lambda span: sum(sureness[at] for at in span[1]))
    return record_text({name: text[words[own[0], 0] : words[own[-1], 1]] for name, own in ranked})


def crf(rows: Sequence[Example]) -> Answers:
    import pycrfsuite

    def features(text: str) -> list[list[str]]:
        words = ["", "", *_words(text), "", ""]
        return [
            [
                *(f"{kind}={part}" for kind, part in enumerate((word[:3], word[-3:], word[-2:]))),
                *(
                    f"{step}:{one}"
                    for step, near in enumerate(words[at : at + 5])
                    for one in (near.lower(), f"{near.istitle()} {near.isupper()} {near.isdigit()}")
                ),
            ]
            for at, word in enumerate(words[2:-2])
        ]

    trainer, tagger = pycrfsuite.Trainer(verbose=False), pycrfsuite.Tagger()
    for row in rows:
        trainer.append(features(row.context), _tags(row))
    trainer.set_params({"c1": 0.05, "c2": 0.05, "max_iterations": 100, "feature.possible_transitions": True})
    with TemporaryDirectory() as folder:
        trainer.train(file := str(Path(folder, "crf")))
        tagger.open(file)

    def answer(text: str) -> str:
        tags = tagger.tag(features(text))
        return _record(text, tags, [tagger.marginal(tag, at) for at, tag in enumerate(tags)])

    return lambda texts: list(map(answer, texts))


def fine_tuned(rows: Sequence[Example], seed: int) -> Answers:
    """Six epochs, or 300 steps if that is more, in bf16 where the CPU has it."""
    import torch
    from transformers import AutoModelForTokenClassification, AutoTokenizer, get_linear_schedule_with_warmup

    torch.manual_seed(seed)
    names, rng = sorted({tag for row in rows for tag in _tags(row)}), random.Random(seed)
    tokenizer = AutoTokenizer.from_pretrained(Settings().encoder)
    model = AutoModelForTokenClassification.from_pretrained(Settings().encoder, num_labels=len(names)).train()

    def scores(texts: Sequence[str]) -> torch.Tensor:
        """Those of each word's first token."""
        read = tokenizer(list(map(_words, texts)), is_split_into_words=True, padding=True, return_tensors="pt")
        with torch.autocast("cpu", enabled=torch.cpu._is_avx512_bf16_supported()):
            logits = model(**read).logits.float()
        firsts = [
            (at, (read.word_to_tokens(at, word) or [0])[0])
            for at, text in enumerate(texts)
            for word in range(len(words_of(text)))
        ]
        return logits[tuple(zip(*firsts, strict=True))]

    steps, waiting = max(300, 6 * len(rows) // 16), list[Example]()
    optimizer = torch.optim.AdamW(
        [{"params": model.base_model.parameters()}, {"params": model.classifier.parameters(), "lr": 1e-2}],
        lr=2e-4,
        fused=True,
    )
    schedule = get_linear_schedule_with_warmup(optimizer, steps // 10, steps)
    for _ in range(steps):
        waiting += rng.sample(rows, len(rows)) if len(waiting) < 16 else []
        batch, waiting = waiting[:16], waiting[16:]
        truth = torch.tensor([names.index(tag) for row in batch for tag in _tags(row)])
        torch.nn.functional.cross_entropy(scores([row.context for row in batch]), truth).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step(), schedule.step(), optimizer.zero_grad()
    model.eval().requires_grad_(False)

    def answer(text: str) -> str:
        sureness, best = scores([text]).softmax(1).max(1)
        return _record(text, [names[at] for at in best], sureness.tolist())

    return lambda texts: list(map(answer, texts))

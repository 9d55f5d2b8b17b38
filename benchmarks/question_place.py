"""Where the question should stand for reading comprehension: `python -m benchmarks.question_place OUT [SEED ...]`

distilgpt2 is fine-tuned on a few rows of `squad.split`, with the question after the text, before it, or both.
A plain Transformers loop, and askfirst with its markers changed, show how much of a gap is askfirst's doing.
"""

import random
import sys
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, get_linear_schedule_with_warmup

from askfirst import Learner
from askfirst.cli.display import out, table
from askfirst.data import Example, Task, load_task
from askfirst.data.metrics import score
from askfirst.lm.frame import Frame, marker_frame
from askfirst.records import mean_score
from askfirst.records.settings import Settings
from benchmarks.commands import Rows

BASE = "distilbert/distilgpt2"
EPOCHS_FOR_ROWS = {400: 3, 2000: 1}
TEST_ROWS = 1000
FORMATS = {"last": "bcqa", "first": "bqca", "both": "bqca"}
PLAIN_PROMPTS = {
    "last": "{0.context} Question: {0.question} Answer:",
    "first": "{0.question} Text: {0.context} Answer:",
}


def asked_again(examples: tuple[Example, ...]) -> tuple[Example, ...]:
    return tuple(replace(example, context=f"{example.context} {example.question}") for example in examples)


def with_askfirst(task: Task, place: str, epochs: int, seed: int, **settings: float) -> dict[str, object]:
    if place == "both":
        task = replace(task, train=asked_again(task.train), test=asked_again(task.test))
    with TemporaryDirectory() as scratch:
        learner = Learner.create(Path(scratch) / "model", base=BASE, format=FORMATS[place], method="finetune")
        learned = learner.learn(task, epochs=epochs, seed=seed, probes=False, **settings)
    return {"score": mean_score(learned.stages[-1].scores_of_weights), "hardware": learned.stages[-1].hardware}


def with_words_for_markers(task: Task, place: str, epochs: int, seed: int) -> dict[str, object]:
    """askfirst with the plain loop's words for a question that comes first."""

    def frame(tokenizer: Any) -> Frame:
        words = {"middle": tuple(tokenizer.encode(" Text:")), "closing": tuple(tokenizer.encode(" Answer:"))}
        return marker_frame(tokenizer).model_copy(update=words)

    with patch("askfirst.lm.language_model.marker_frame", frame):
        return with_askfirst(task, place, epochs, seed)


def with_transformers(task: Task, place: str, epochs: int, seed: int) -> dict[str, object]:
    """One example at a time, with words for markers. Only the data, the settings' values and the metric are ours."""
    # Evaluation mode turns dropout off, as askfirst has it.
    tokenizer, model = AutoTokenizer.from_pretrained(BASE), AutoModelForCausalLM.from_pretrained(BASE).eval()
    usual, rng, end = Settings(), random.Random(seed), tokenizer.eos_token_id

    def prompt(example: Example) -> list[int]:
        return [end, *tokenizer.encode(PLAIN_PROMPTS[place].format(example))]

    shown = [example for _ in range(epochs) for example in rng.sample(task.train, len(task.train))]
    batches = [shown[start : start + usual.batch_size] for start in range(0, len(shown), usual.batch_size)]
    optimizer = torch.optim.AdamW(model.parameters(), usual.lr, weight_decay=usual.weight_decay, fused=True)
    schedule = get_linear_schedule_with_warmup(optimizer, round(usual.warmup * len(batches)), len(batches))
    for batch in batches:
        answers = [[*tokenizer.encode(f" {example.answer}"), end] for example in batch]
        for example, answer in zip(batch, answers, strict=True):
            logits = model(torch.tensor([prompt(example) + answer[:-1]]), logits_to_keep=len(answer)).logits[0]
            loss = torch.nn.functional.cross_entropy(logits, torch.tensor(answer), reduction="sum")
            (loss / sum(map(len, answers))).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), usual.clip)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()

    predictions = []
    for asked in (torch.tensor([prompt(example)]) for example in task.test):
        written = model.generate(asked, attention_mask=torch.ones_like(asked), max_new_tokens=32, pad_token_id=end)
        predictions.append(tokenizer.decode(written[0, asked.shape[1] :], skip_special_tokens=True))
    return {"score": score(task.metric, predictions, task.test, benchmark=True)}


WAYS = [
    ("askfirst", with_askfirst, 400, ["last", "first", "both"]),
    ("Transformers", with_transformers, 400, ["last", "first"]),
    ("words for markers", with_words_for_markers, 400, ["first"]),
    ("new_token_pace 1", partial(with_askfirst, new_token_pace=1), 400, ["first"]),
    ("askfirst", with_askfirst, 2000, ["last", "first"]),
]


def main(folder: Path, seeds: list[int]) -> None:
    rows, whole, shown = Rows(folder / "question_place.jsonl"), load_task("squad.split"), []
    for seed, (name, measure, size, places) in product(seeds, WAYS):
        task, epochs = whole.subset(size, TEST_ROWS, seed), EPOCHS_FOR_ROWS[size]
        found = {p: rows.get(f"{name}-{size}-{p}-{seed}", measure, task, p, epochs, seed)["score"] for p in places}
        shown.append([name, size, epochs, seed, *(found.get(place, "") for place in FORMATS)])
    out.print(table(["Trained by", "Rows", "Epochs", "Seed", *(f"Question {place}" for place in FORMATS)], shown))


if __name__ == "__main__":
    main(Path(sys.argv[1]), [int(seed) for seed in sys.argv[2:]] or [0])

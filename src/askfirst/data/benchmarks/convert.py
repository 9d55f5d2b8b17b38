"""From each benchmark's original files to examples. The files are checked by SHA-256, so their form is known."""

import csv
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from askfirst.basics.hashing import hash_of
from askfirst.data.example import Example

_BRACKETS = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}"}
_SPURIOUS_SPACE = re.compile(r" (?=[.,;:!?%)\]}]+(?: |$)|(?:n't|'(?:s|d|m|re|ve|ll)?)(?: |$))|(?<=[(\[{$]) ")


def sst(path: Path) -> Iterator[Example]:
    with path.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            label = ("negative", "positive")[int(row["label"])]
            yield Example("Is this review negative or positive?", row["sentence"].strip(), (label,))


def srl(path: Path) -> Iterator[Example]:
    for block in path.read_text(encoding="utf-8").strip().split("\n\n"):
        _, sentence, *lines = block.splitlines()
        context = detokenise(sentence)
        for fields in (line.split("\t") for line in lines):
            if len(fields) == 9:
                question = " ".join(word for word in fields[:7] if word != "_") + "?"
                yield Example(question, context, tuple(detokenise(answer) for answer in fields[8].split("###")))


def detokenise(text: str) -> str:
    """Undo Penn Treebank tokenisation, leaving out its quotation marks."""
    tokens = (_BRACKETS.get(token, token) for token in text.split() if token not in ("``", "''"))
    return _SPURIOUS_SPACE.sub("", " ".join(tokens))


def woz(path: Path) -> Iterator[Example]:
    for dialogue in _json(path):
        known: list[list[str]] = []
        for turn in dialogue["dialogue"]:
            acts = ", ".join(act if isinstance(act, str) else ": ".join(act) for act in turn["system_acts"])
            informed, requested = _slots(turn, "inform"), _slots(turn, "request")
            changes = ", ".join(f"{slot}: {value}" for slot, value in informed if [slot, value] not in known)
            requests = ", ".join(value for _, value in requested)
            answer = f"{changes}; {requests}".strip() if changes or requests else "None"
            context = f"{acts} -- {turn['transcript']}".strip()
            yield Example("What is the change in state?", context, (answer,), group=str(dialogue["dialogue_idx"]))
            known = informed


def _slots(turn: dict[str, Any], act: str) -> list[list[str]]:
    return [slot for belief in turn["belief_state"] if belief["act"] == act for slot in belief["slots"]]


def squad(path: Path, articles: slice = slice(None)) -> Iterator[Example]:
    for article in _json(path)["data"][articles]:
        for paragraph in article["paragraphs"]:
            context = paragraph["context"].strip()
            for item in paragraph["qas"]:
                answers = tuple(answer["text"].strip() for answer in item["answers"])
                yield Example(item["question"].strip(), context, answers)


def clinc(utterances: Path, domains: Path, *, domain: str, part: str) -> Iterator[Example]:
    intents = set(_json(domains)[domain])
    for text, intent in _json(utterances)[part]:
        if intent in intents:
            yield Example("What is the intent?", text.strip(), (intent.replace("_", " "),))


def hwu(path: Path, part: int | None = None) -> Iterator[Example]:
    """All 64 intents, or one part of eight. Their hashes deal them out, so that near neighbours arrive apart."""
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    intents = sorted({row["label"] for row in rows}, key=hash_of)
    for row in rows:
        if part is None or row["label"] in intents[part::8]:
            yield Example("What is the intent?", row["text"].strip(), (row["label"].replace("_", " "),))


def general(path: Path) -> Iterator[Example]:
    """Requests to a chat model, which have no question."""
    for row in map(json.loads, path.read_bytes().splitlines()):
        [instance] = row["instances"]
        request = f"{row['instruction'].strip()}\n\n{instance['input'].strip()}".strip()
        yield Example("", request, (instance["output"].strip(),))


def standard(path: Path) -> Iterator[Example]:
    for row in _json(path):
        # MNLI marks with a dash the pairs on which its labellers did not agree.
        if row["output"] != "-":
            yield Example(row["instruction"].strip(), row["input"].removesuffix("Answer:").strip(), (row["output"],))


def _json(path: Path) -> Any:
    return json.loads(path.read_bytes())

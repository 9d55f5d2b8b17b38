"""A task in the form that O-LoRA keeps it: a folder with `train.json`, `test.json` and `labels.json`."""

from pathlib import Path
from typing import Any

from askfirst.data.files.json_files import document_at
from askfirst.errors import InputError


def is_olora_folder(path: Path) -> bool:
    return all((path / name).is_file() for name in ("train.json", "labels.json"))


def describe_olora_folder(folder: Path) -> dict[str, Any]:
    """What a TOML description of the folder would say."""
    name, labels = folder.resolve().name, document_at(folder / "labels.json")
    if not isinstance(labels, list):
        raise InputError(f'{folder / "labels.json"} must be a list of labels, such as ["Good", "Bad"]. Correct it.')
    splits = {split: path for split in ("dev", "test") if (path := folder / f"{split}.json").is_file()}
    # The folder has no instruction, and several tasks have the same labels, so the question names the task.
    question = f"Which label does {name} give this text? Options: {', '.join(map(str, labels))}."
    columns = {"context_column": "sentence", "answer_column": "label"}
    return {"source": folder / "train.json", "name": name, "question": question} | splits | columns

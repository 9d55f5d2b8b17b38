"""A label memory on disk: its names in a version's `memory.json`, and its numbers in files that versions share."""

from pathlib import Path

import numpy
from pydantic import BaseModel
from safetensors.numpy import load, save

from askfirst.memory.arrays import Floats
from askfirst.memory.centres import Centres, Source
from askfirst.memory.classifier import Classifier
from askfirst.memory.encoder import PinnedEncoder, Placement
from askfirst.memory.fields.word_sums import Moment, WordSums
from askfirst.memory.inherited import Inherited
from askfirst.memory.judge import Judge, sieve_of
from askfirst.memory.memory import Memory
from askfirst.memory.sums import Sums
from askfirst.memory.trials import Trials
from askfirst.store.shared import SharedFiles, SharedName

MEMORY = "memory.json"
_Arrays = dict[str, Floats]
_OF_WORDS = ("totals", "weights", "trials")
_OF_INHERITED = ("frequencies", "phases", "weights", "totals", "spreads")


class _Words(BaseModel):
    sources: list[Source]
    wholly_right: tuple[float, float]
    moment: SharedName


class _Question(BaseModel):
    """The sources of the centres, of the boilerplate and of an inherited classifier, in the order of the `file`."""

    sets: bool
    sources: list[Source]
    boilerplate: list[Source]
    inherited: list[Source]
    passages: float
    right: float
    answers: float
    file: SharedName
    words: _Words | None = None
    labelled: list[tuple[Source, "_Question"]] = []

    @property
    def files(self) -> list[str]:
        inner = [file for _, one in self.labelled for file in one.files]
        return [self.file, *([self.words.moment] if self.words else []), *inner]


class _Contents(BaseModel):
    encoder: str
    revision: str | None
    test_vector: list[float]
    questions: dict[str, _Question]
    summed: dict[str, list[str]]


def save_memory(memory: Memory, folder: Path, shared: SharedFiles) -> list[str]:
    """Write what has changed, and name all the shared files that the memory needs."""
    own, questions = memory.encoder, {question: _saved(sums, shared) for question, sums in memory.sums.items()}
    known = {"encoder": own.name, "revision": own.revision, "test_vector": own.test_vector.tolist()}
    contents = _Contents(**known, questions=questions, summed=memory.summed)
    (folder / MEMORY).write_text(contents.model_dump_json(indent=1), encoding="utf-8")
    return list({file: None for one in questions.values() for file in one.files})


def load_memory(folder: Path, shared: SharedFiles, placement: Placement) -> Memory | None:
    if not (folder / MEMORY).exists():
        return None
    contents = _Contents.model_validate_json((folder / MEMORY).read_bytes())
    encoder = PinnedEncoder(
        contents.encoder, contents.revision, placement, numpy.array(contents.test_vector, numpy.float32)
    )
    sums = {question: _sums(one, shared) for question, one in contents.questions.items()}
    return Memory(encoder, sums, contents.summed)


def _saved(sums: Sums, shared: SharedFiles) -> _Question:
    file = sums.file if sums.file and shared.has(sums.file) else shared.put(save(_arrays(sums)))
    sums.stored(file, sums.judge)
    return _Question(
        sets=sums.sets,
        sources=sums.centres.sources,
        boilerplate=sums.boilerplate.sources,
        inherited=sums.inherited.sources if sums.inherited else [],
        passages=sums.passages,
        right=sums.trials.right,
        answers=sums.trials.answers,
        file=file,
        words=sums.words and _saved_words(sums.words, shared),
        labelled=[(source, _saved(own, shared)) for source, own in sums.labelled.items()],
    )


def _saved_words(words: WordSums, shared: SharedFiles) -> _Words:
    moment = words.moment
    if not (moment.file and shared.has(moment.file)):
        moment.file = shared.put(save({"moment": moment.read()}))
    return _Words(sources=words.sources, wholly_right=words.wholly_right, moment=moment.file)


def _words(stored: _Words, arrays: _Arrays, shared: SharedFiles) -> WordSums:
    moment = Moment(lambda: load(shared.get(stored.moment))["moment"], stored.moment)
    totals, weights, trials = (arrays[f"words.{name}"] for name in _OF_WORDS)
    return WordSums(stored.sources, totals, weights, moment, trials, stored.wholly_right)


def _arrays(sums: Sums) -> _Arrays:
    judge = sums.judge
    arrays = {"weights": judge.classifier.weights, "briers": sums.trials.briers, "distances": sums.trials.distances}
    arrays |= {"sieve": judge.sieve.weights} if judge.sieve else {}
    arrays |= {f"inherited.{name}": getattr(sums.inherited, name) for name in _OF_INHERITED if sums.inherited}
    arrays |= {f"words.{name}": getattr(sums.words, name) for name in _OF_WORDS if sums.words}
    arrays |= {f"marks.{at}": sums.marks[one] for at, one in enumerate(sums.centres.sources) if one in sums.marks}
    for name, centres, sets in (("centres", sums.centres, sums.sets), ("boilerplate", sums.boilerplate, False)):
        arrays |= {f"{name}.{part}": getattr(centres, part) for part in ("vectors", "rows", "squares", "spread")}
        arrays |= {f"{name}.shares": centres.shares} if sets or not centres else {f"{name}.owners": centres.owners}
    return {name: numpy.ascontiguousarray(array) for name, array in arrays.items()}


def _sums(stored: _Question, shared: SharedFiles) -> Sums:
    arrays = load(shared.get(stored.file))
    centres, boilerplate = (
        _centres(stored.sources, "centres", arrays),
        _centres(stored.boilerplate, "boilerplate", arrays),
    )
    marks = {source: arrays[f"marks.{at}"] for at, source in enumerate(stored.sources) if f"marks.{at}" in arrays}
    trials = Trials(arrays["briers"], arrays["distances"], stored.right, stored.answers)
    old = (
        Inherited(stored.inherited, *(arrays[f"inherited.{one}"] for one in _OF_INHERITED))
        if stored.inherited
        else None
    )
    classifier = Classifier(centres.by_label(), arrays["weights"], stored.sets)
    judge = Judge(classifier, trials, sieve_of(centres, boilerplate, arrays.get("sieve")), stored.passages, old)
    words = _words(stored.words, arrays, shared) if stored.words else None
    labelled = {source: _sums(one, shared) for source, one in stored.labelled}
    sums = Sums(stored.sets, centres, boilerplate, marks, trials, stored.passages, old, words, labelled)
    return sums.stored(stored.file, judge)


def _centres(sources: list[Source], name: str, arrays: _Arrays) -> Centres:
    if (shares := arrays.get(f"{name}.shares")) is None:
        shares = numpy.eye(len(sources), dtype=numpy.float32)[arrays[f"{name}.owners"]]
    vectors, rows, squares, spread = (arrays[f"{name}.{part}"] for part in ("vectors", "rows", "squares", "spread"))
    return Centres(sources, vectors, rows, squares, shares, spread)

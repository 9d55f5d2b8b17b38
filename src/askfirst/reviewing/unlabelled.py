"""The texts that are most worth labelling: those of new topics, and unsure ones that are unlike each other."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import islice

import numpy

from askfirst.data.words import words
from askfirst.memory.arrays import Floats, Ints, places_of, unit
from askfirst.memory.encoder import Encoder
from askfirst.memory.judge import Judge
from askfirst.memory.reading import Passages, divided
from askfirst.reviewing.suspects import Pick

_AT_ONCE, _MOST_COMPARED, _MOST_UNFAMILIAR = 1024, 20_000, 3000
_NEIGHBOURS, _UNFAMILIAR, _CLOSE, _ONE_TOPIC, _FEWEST_OF_A_TOPIC = 8, 0.06, 0.25, 0.3, 8
_SURE = 0.85
_SHOWN_OF_A_TOPIC, _WORDS_IN_A_NAME, _TOO_ALIKE = 12, 3, 0.8


def worth_labelling(
    judge: Judge, encoder: Encoder, texts: Sequence[str], count: int
) -> tuple[list[Pick], dict[str, int]]:
    """At most `count` texts, those of new topics first, and each topic's name with its number of texts."""
    vectors, margins, familiarities, confidences = _read(judge, encoder, texts)
    reasons, topics = dict[int, str](), {}
    # Some encoders put all texts close together, which would make every two alike.
    centres = judge.classifier.centres
    centred = unit(vectors - centres.rows @ centres.vectors / centres.rows.sum())
    groups = new_topics(centred, familiarities, confidences)
    usual = Counter(word for text in texts[:_MOST_COMPARED] for word in set(words(text))) if groups else Counter[str]()
    for number, group in enumerate(groups, 1):
        topics[name := f"new topic {number}: {_name([texts[at] for at in group], usual)}"] = len(group)
        shown = min(_SHOWN_OF_A_TOPIC, max(3, count // (2 * len(groups))))
        typical = group[(-vectors[group] @ vectors[group].mean(0)).argsort()]
        reasons |= dict.fromkeys(typical[:shown].tolist(), name)
    for place in margins.argsort(kind="stable")[: 10 * count].tolist():
        if len(reasons) < count and not (centred[list(reasons)] @ centred[place] > _TOO_ALIKE).any():
            reasons[place] = "unsure" if confidences[place] < _SURE else "unlike the others"
    places = list(reasons)[:count]
    views = judge.views_of(vectors[places]) if places else ()
    return [Pick(place, view, reasons[place]) for place, view in zip(places, views, strict=True)], topics


def _read(judge: Judge, encoder: Encoder, texts: Sequence[str]) -> tuple[Floats, ...]:
    """Each text's vector, the lead of its likeliest label over the next, its familiarity and its confidence."""
    parts = []
    for start in range(0, len(texts), _AT_ONCE):
        vectors = judge.read(Passages.of(divided(texts[start : start + _AT_ONCE], encoder), encoder))
        found, familiarities = judge.weigh(vectors)
        best = numpy.sort(numpy.exp(found))
        parts.append((vectors, best[:, -1] - best[:, -2:-1].sum(1), familiarities, best[:, -1]))
    return tuple(map(numpy.concatenate, zip(*parts, strict=True)))


def new_topics(vectors: Floats, familiarities: Floats, confidences: Floats) -> list[Ints]:
    """Groups of texts that are close to each other and unlike the taught ones, the largest first.

    One known text in twenty is unfamiliar by chance, but its neighbours in the file are not.
    A group of whose labels the memory is sure is a new way to word an old topic.
    """
    from scipy.cluster.hierarchy import fcluster, linkage

    vectors, familiarities = vectors[:_MOST_COMPARED], (familiarities * confidences**2)[:_MOST_COMPARED]
    odd = familiarities.argsort(kind="stable")[: min(_MOST_UNFAMILIAR, (familiarities < 2 * _UNFAMILIAR).sum())]
    if len(odd) < _FEWEST_OF_A_TOPIC:
        return []
    cores = []
    for place, likeness in zip(odd, vectors[odd] @ vectors.T, strict=True):
        near = likeness.argpartition(-_NEIGHBOURS)[-_NEIGHBOURS:]
        if familiarities[near].mean() < _UNFAMILIAR and likeness[near].min() > _CLOSE:
            cores += [place, *near[familiarities[near] < 2 * _UNFAMILIAR]]
    if len(places := numpy.unique(cores).astype(int)) < _FEWEST_OF_A_TOPIC:
        return []
    numbers = fcluster(linkage(vectors[places], "average", "cosine").clip(0), 1 - _ONE_TOPIC, "distance")
    groups = (places[own] for own in places_of(numbers.tolist()).values() if len(own) >= _FEWEST_OF_A_TOPIC)
    return sorted((group for group in groups if confidences[group].mean() < _SURE), key=len, reverse=True)


def _name(texts: Sequence[str], usual: Counter[str]) -> str:
    """The words that many of these texts have, and few others. Short ones say less."""
    own = Counter(word for text in texts for word in set(words(text)))
    ranked = sorted(own, key=lambda word: (-own[word] * math.sqrt(own[word] / usual[word]) * min(len(word), 5), word))
    return ", ".join(islice(ranked, _WORDS_IN_A_NAME))

"""Verdicts on the paper's claims from the recorded runs, and the commands that would settle them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from askfirst.records import known_mean
from askfirst.research.experiments import published
from askfirst.research.report.study import Study
from askfirst.research.report.table import NOT_RUN
from paper.claims import Claim, final_average

ONE_SEED_MARGIN = 2.0
# Student's t for a two-sided 95% interval, from two seeds up. The last serves for any more.
_T = (12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26)
_SEEDS_TO_SETTLE = 3


@dataclass(frozen=True)
class Verdict:
    """What one study says of a claim. `published` is the paper's difference over the orders run, or else over all."""

    claim: Claim
    study: Study
    word: str
    difference: float | None
    published: float | None
    orders: int
    seeds: int


def judge(claim: Claim, study: Study) -> Verdict:
    """Judge a claim by one study, comparing only runs that have the same order and seed."""
    by_seed: dict[int, list[float]] = {}
    orders = []
    for order in claim.orders:
        values = [{r.seed: claim.measure(r) for r in study.select(variant, order)} for variant in claim.terms]
        for seed in values[0]:
            if (difference := _signed_sum(claim, [found.get(seed) for found in values])) is not None:
                by_seed.setdefault(seed, []).append(difference)
                orders.append(order)
    printed = (_signed_sum(claim, [published.final_average(v, o) for v in claim.terms]) for o in orders or claim.orders)
    theirs = known_mean(printed) if claim.measure is final_average else None
    means = [fmean(differences) for differences in by_seed.values()]
    return Verdict(claim, study, _word(claim, study, means), known_mean(means), theirs, len(set(orders)), len(means))


def best_for(claim: Claim, studies: Sequence[Study]) -> Verdict:
    """The verdict with the best evidence, whatever its outcome: the largest scale, most runs, the paper's objective.

    If no study can test the claim, the fullest is taken, so that the claim's command builds on runs already made.
    """

    def evidence(found: Verdict) -> tuple[bool, bool, int, bool, int]:
        at_full_size = bool(found.seeds) and found.study.scale == "paper"
        as_published = bool(found.seeds) and found.study.objective == "paper"
        pairs = found.seeds * found.orders
        return NOT_RUN not in found.word, at_full_size, pairs, as_published, len(found.study.results)

    return max((judge(claim, study) for study in studies), key=evidence)


def command(claim: Claim, study: Study, out: str) -> str:
    """The command that would settle a claim, at the study's scale and with its objective if those can test it."""
    scale = "small" if study.scale == "small" else "paper"
    words = [f"askfirst experiment {claim.experiment} --scale {scale}"]
    if scale == "small" and (claim.needs_paper_objective or study.objective == "paper"):
        words.append("--set objective=paper")
    for option in ("method", "format", "begin", "gamma"):
        values = dict.fromkeys(getattr(variant, option) for variant in claim.terms)
        if option != "format" or (len(values) == 1 and claim.experiment == "table5"):
            words += [f"--{option} {value}" for value in values if value is not None]
    return " ".join([*words, *(f"--seed {seed}" for seed in range(_SEEDS_TO_SETTLE)), f"--out {out}"])


def _signed_sum(claim: Claim, values: list[float | None]) -> float | None:
    signed = [sign * value for sign, value in zip(claim.terms.values(), values, strict=True) if value is not None]
    return sum(signed) if len(signed) == len(values) else None


def _word(claim: Claim, study: Study, means: list[float]) -> str:
    if not means:
        return f"{NOT_RUN} here"
    if claim.needs_paper_objective and study.objective != "paper":
        return f"{NOT_RUN} here with the paper objective"
    seeds, lead = len(means), fmean(means) - claim.threshold
    margin = ONE_SEED_MARGIN if seeds == 1 else _T[min(seeds - 2, len(_T) - 1)] * stdev(means) / math.sqrt(seeds)
    if abs(lead) <= margin:
        # Two seeds give an interval so wide that a result far from the claim lands here too.
        doubt = "too close to call with one seed" if seeds == 1 else f"{seeds} seeds are too few to tell"
        return f"not confirmed: {doubt}"
    return "confirmed" if lead > 0 else "not confirmed"

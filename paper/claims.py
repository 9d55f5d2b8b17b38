"""The paper's claims, each as a difference between runs that should exceed a threshold."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from askfirst.research.experiments.published import (
    DOMAINS,
    ORDERS,
    STAND_INS,
    TABLE2,
    aqf_rq,
    finetune,
    l2kd,
    lamol,
    lamol_real,
    multitask,
)
from askfirst.research.experiments.variants import Variant
from askfirst.research.report.study import Order, Result
from askfirst.research.report.transfer import backward_transfer


def final_average(result: Result) -> float | None:
    return result.final


def corresponding_share(result: Result) -> float | None:
    """The percentage of the last stage's well-formed samples that belong to the task whose token began them."""
    judged = [count for count in result.stages[-1].replay.values() if count.corresponding is not None]
    formed = sum(count.first_round for count in judged)
    return 100 * sum(count.corresponding or 0 for count in judged) / formed if formed else None


def _backward(result: Result) -> float | None:
    return backward_transfer(result.stages)


@dataclass(frozen=True)
class Claim:
    """A claim of the paper. It holds if `measure`, summed over `terms` with their signs, exceeds `threshold`."""

    statement: str
    experiment: str
    terms: Mapping[Variant, int]
    orders: Sequence[Order] = tuple(ORDERS)
    measure: Callable[[Result], float | None] = final_average
    threshold: float = 0.0
    needs_paper_objective: bool = False


def _over(better: Variant, worse: Variant) -> dict[Variant, int]:
    return {better: 1, worse: -1}


def _question_first(name: str, baseline: Variant) -> Claim:
    return Claim(f"The question first improves {name}", "table5", _over(baseline._replace(format="bqca"), baseline))


CLAIMS = [
    Claim("Plain fine-tuning ends below multitask learning", "table3", _over(multitask(), finetune())),
    Claim("AQF-RQ beats LAMOL at γ = 0.2", "table3", _over(aqf_rq(), lamol())),
    Claim("AQF-RQ beats LAMOL at γ = 0.05", "table3", _over(aqf_rq(gamma=0.05), lamol(gamma=0.05))),
    Claim(
        "AQF-RQ's lead is wider at γ = 0.05 than at 0.2",
        "table3",
        _over(aqf_rq(gamma=0.05), lamol(gamma=0.05)) | _over(lamol(), aqf_rq()),
    ),
    Claim("AQF-RQ beats LAMOL with a quarter of its replay", "table3", _over(aqf_rq(gamma=0.05), lamol())),
    Claim("AQF-RQ ends within a point of multitask learning", "table3", _over(aqf_rq(), multitask()), threshold=-1),
    *(
        Claim(
            f"More of AQF-RQ's samples than of LAMOL's correspond to their token at γ = {gamma}",
            "table4",
            _over(aqf_rq(gamma=gamma), lamol(gamma=gamma)),
            measure=corresponding_share,
        )
        for gamma in (0.2, 0.05)
    ),
    Claim("AQF-RQ beats LAMOL with the common token too", "table3", _over(aqf_rq("gen"), lamol("gen"))),
    Claim(
        "At γ = 0.05 the common token costs AQF-RQ less than it costs LAMOL",
        "table3",
        _over(aqf_rq("gen", 0.05), aqf_rq("task", 0.05)) | _over(lamol("task", 0.05), lamol("gen", 0.05)),
        needs_paper_objective=True,
    ),
    _question_first("LAMOL", lamol()),
    _question_first("LAMOL with the common token", lamol("gen")),
    _question_first("replay of real examples", lamol_real()),
    _question_first("L2KD", l2kd()),
    _question_first("multitask learning", multitask("bcqa")),
    Claim(
        "The question first improves a task learned alone, on average",
        "table2",
        _over(finetune("bqca"), finetune()),
        [(task,) for task in [*TABLE2, *STAND_INS]],
    ),
    Claim(
        "Replaying questions adds to putting them first",
        "table5",
        _over(aqf_rq(), lamol(format="bqca")),
        needs_paper_objective=True,
    ),
    Claim("AQF-RQ beats L2KD over five domains", "figure3", _over(aqf_rq(), l2kd()), [DOMAINS]),
    *(
        Claim(
            f"AQF-RQ {says} over five domains{how}", "figure3", _over(aqf_rq(begin), lamol(begin)), [DOMAINS], measure
        )
        for begin, how in (("task", ""), ("gen", " with the common token"))
        for says, measure in (("beats LAMOL", final_average), ("has more backward transfer than LAMOL", _backward))
    ),
]

_WOZ_FIRST = [("woz", "sst", "srl")]
_LITTLE_REPLAY = _over(aqf_rq(gamma=0.05), lamol(gamma=0.05))
WIDEST_LEADS = [
    *(replace(claim, orders=_WOZ_FIRST) for claim in CLAIMS if claim.terms == _LITTLE_REPLAY),
    Claim(
        "The question first improves reading comprehension",
        "table2",
        _over(finetune("bqca"), finetune()),
        [("squad.split",)],
    ),
]
"""The claims for which the paper's evidence is strongest, each on the one order where it is."""

"""The figures printed in "Ask Question First for Enhancing Lifelong Language Learning" (COLING 2022)."""

from itertools import permutations
from typing import NamedTuple

from askfirst.research.experiments.variants import Variant

TRIO = ("sst", "srl", "woz")
ORDERS = list(permutations(TRIO))
DOMAINS = ("e2enlg", "rnnlg.rest", "rnnlg.hotel", "rnnlg.tv", "rnnlg.laptop")
STAND_INS = {"squad.split": "squad"}


class Row(NamedTuple):
    """Final averages in each of `ORDERS`; multitask learning has none. The summaries are as printed."""

    orders: tuple[float, ...]
    mean: float
    deviation: float | None = None


def lamol(begin: str = "task", gamma: float = 0.2, format: str = "bcqa") -> Variant:
    return Variant("lamol", format, begin, gamma)


def aqf_rq(begin: str = "task", gamma: float = 0.2) -> Variant:
    return Variant("aqf-rq", "bqca", begin, gamma)


def lamol_real(format: str = "bcqa") -> Variant:
    return Variant("lamol-real", format, "task", 0.2)


def l2kd(format: str = "bcqa") -> Variant:
    return Variant("l2kd", format, "task", 0.2)


def finetune(format: str = "bcqa") -> Variant:
    return Variant("finetune", format)


def multitask(format: str = "bqca") -> Variant:
    return Variant("multitask", format)


TABLE2 = {
    "squad": {"bcqa": 72.3, "bqca": 81.1},
    "sst": {"bcqa": 90.9, "bqca": 92.2},
    "srl": {"bcqa": 70.4, "bqca": 73.9},
    "woz": {"bcqa": 84.9, "bqca": 86.7},
    "e2enlg": {"bcqa": 48.8, "bqca": 49.2},
    "rnnlg.rest": {"bcqa": 64.0, "bqca": 64.6},
    "rnnlg.hotel": {"bcqa": 65.4, "bqca": 66.4},
    "rnnlg.tv": {"bcqa": 70.8, "bqca": 71.6},
    "rnnlg.laptop": {"bcqa": 73.0, "bqca": 73.2},
}

TABLE3 = {
    finetune(): Row((42.8, 25.2, 58.8, 32.2, 25.6, 36.2), 36.8, 11.6),
    lamol("task", 0.05): Row((77.3, 76.9, 78.1, 74.7, 73.4, 75.8), 76.0, 1.6),
    lamol("gen", 0.05): Row((79.6, 78.9, 73.1, 73.7, 68.6, 75.7), 74.9, 3.4),
    aqf_rq("task", 0.05): Row((81.6, 80.8, 80.3, 80.0, 80.6, 80.7), 80.7, 1.1),
    aqf_rq("gen", 0.05): Row((82.2, 81.3, 78.9, 79.0, 79.2, 81.7), 80.4, 2.9),
    lamol("task"): Row((79.4, 79.9, 80.1, 78.7, 79.8, 79.0), 79.5, 0.5),
    lamol("gen"): Row((80.0, 80.7, 79.6, 78.7, 78.4, 80.5), 79.7, 0.8),
    aqf_rq("task"): Row((82.2, 83.0, 81.4, 81.6, 82.2, 82.9), 82.2, 0.5),
    aqf_rq("gen"): Row((82.8, 82.7, 80.9, 80.9, 82.3, 82.4), 82.0, 0.8),
    multitask(): Row((), 82.5),
}

TABLE4 = {
    lamol("gen", 0.05): "27:99 23:297 7:119 3:343 19:301 6:340",
    aqf_rq("gen", 0.05): "17:109 12:308 22:104 29:317 70:250 168:178",
    lamol("gen"): "292:216 319:963 128:380 284:1100 225:1057 388:996",
    aqf_rq("gen"): "253:255 255:1027 239:269 603:781 712:570 648:736",
    lamol("task", 0.05): "54:9/1:62 11:149/2:158 51:12/0:63 22:151/1:172 60:100/0:160 139:34/0:173",
    aqf_rq("task", 0.05): "63:0/0:63 160:0/0:160 63:0/2:61 173:0/0:173 160:0/0:160 172:1/1:172",
    lamol("task"): "247:7/9:245 478:163/5:636 250:4/0:254 537:155/6:686 635:6/4:637 678:14/5:687",
    aqf_rq("task"): "254:0/0:254 641:0/0:641 254:0/0:254 692:0/0:692 641:0/0:641 692:0/0:692",
}

TABLE5 = {
    lamol("task"): TABLE3[lamol("task")],
    lamol("task", format="bqca"): Row((82.1, 83.0, 81.3, 80.9, 80.7, 81.2), 81.5),
    lamol("gen"): TABLE3[lamol("gen")],
    lamol("gen", format="bqca"): Row((82.3, 81.5, 81.3, 80.4, 78.8, 81.3), 80.9),
    lamol_real(): Row((81.8, 80.6, 81.6, 81.2, 80.4, 80.5), 81.0),
    lamol_real("bqca"): Row((82.5, 81.9, 82.3, 82.4, 82.7, 82.7), 82.4),
    l2kd(): Row((80.1, 79.6, 79.5, 79.7, 79.9, 80.4), 79.9),
    l2kd("bqca"): Row((81.9, 82.4, 80.3, 80.8, 80.1, 80.1), 80.9),
    multitask("bcqa"): Row((), 81.5),
    multitask(): TABLE3[multitask()],
}

RQ_GAIN = {"task": 0.7, "gen": 1.1}


def final_average(variant: Variant, order: tuple[str, ...]) -> float | None:
    """What the paper prints for this run, if anything."""
    if len(order) == 1 and variant == finetune(variant.format):
        return TABLE2.get(STAND_INS.get(order[0], order[0]), {}).get(variant.format)
    row = TABLE3.get(variant) or TABLE5.get(variant)
    if row is None or order not in ORDERS:
        return None
    return row.orders[ORDERS.index(order)] if row.orders else row.mean

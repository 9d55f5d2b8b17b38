"""The benchmarks: which files make each split, and the metric."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from askfirst.data.benchmarks import convert
from askfirst.data.benchmarks.download import fetch
from askfirst.data.example import Example


@dataclass(frozen=True)
class Split:
    convert: Callable[..., Iterable[Example]]
    files: tuple[str, ...]
    # The rest of the benchmark is still of use without this split.
    optional: bool = False

    def read(self, data_dir: Path | None) -> tuple[Example, ...]:
        return tuple(self.convert(*(fetch(file, data_dir) for file in self.files)))


@dataclass(frozen=True)
class Benchmark:
    metric: str
    splits: dict[str, Split]
    notes: tuple[str, ...] = ()


def _file_a_split(metric: str, read: Callable[[Path], Iterable[Example]], pattern: str, **parts: str) -> Benchmark:
    return Benchmark(metric, {split: Split(read, (pattern.format(part),)) for split, part in parts.items()})


def _generation(name: str) -> Benchmark:
    return _file_a_split("rouge", convert.squad, f"lamol/{name}_to_squad-{{}}-v2.0.json", train="train", test="test")


def _clinc(domain: str) -> Benchmark:
    files = ("clinc/data_full.json", "clinc/domains.json")
    parts = {"train": "train", "dev": "val", "test": "test"}
    return Benchmark(
        "em", {split: Split(partial(convert.clinc, domain=domain, part=part), files) for split, part in parts.items()}
    )


def _hwu(part: int | None) -> Benchmark:
    return _file_a_split("em", partial(convert.hwu, part=part), "hwu/hwu_{}.csv", train="train", test="test")


def _standard(name: str) -> Benchmark:
    files = _file_a_split("em", convert.standard, f"standard/{{}}/{name}.json", train="train", test="dev")
    return replace(files, notes=(f"standard.{name} is tested on fewer rows than in published results.",))


_STANDARD = "agnews amazon boolqa cb copa dbpedia imdb mnli multirc qqp rte sst-2 wic yahoo yelp"
_SQUAD_DEV = ("squad/dev-v1.1.json",)
_GENERATION = ("e2enlg", "rnnlg.rest", "rnnlg.hotel", "rnnlg.tv", "rnnlg.laptop")
_CLINC_DOMAINS = (
    "banking",
    "credit_cards",
    "kitchen_and_dining",
    "home",
    "auto_and_commute",
    "travel",
    "utility",
    "work",
    "small_talk",
    "meta",
)

CATALOG = {
    "sst": _file_a_split("em", convert.sst, "sst/{}_binary_sent.csv", train="train", dev="dev", test="test"),
    "srl": _file_a_split("nf1", convert.srl, "srl/wiki1.{}.qa", train="train", dev="dev", test="test"),
    "woz": _file_a_split("dsem", convert.woz, "woz/woz_{}_en.json", train="train", dev="validate", test="test"),
    "squad": Benchmark(
        "nf1",
        {
            "train": Split(convert.squad, ("squad/train-v1.1.json",), optional=True),
            "test": Split(convert.squad, _SQUAD_DEV),
        },
    ),
    "squad.split": Benchmark(
        "nf1",
        {
            "train": Split(partial(convert.squad, articles=slice(None, 38)), _SQUAD_DEV),
            "test": Split(partial(convert.squad, articles=slice(38, None)), _SQUAD_DEV),
        },
        (
            "squad.split is SQuAD's dev file split by article (38 to train on, 10 to test on), "
            "so its scores are not comparable with published ones.",
        ),
    ),
    **{name: _generation(name) for name in _GENERATION},
    **{f"clinc.{domain}": _clinc(domain) for domain in _CLINC_DOMAINS},
    "hwu": _hwu(None),
    **{f"hwu.{part + 1}": _hwu(part) for part in range(8)},
    **{f"standard.{name}": _standard(name) for name in _STANDARD.split()},
    "general": Benchmark(
        "rouge",
        {
            "dev": Split(convert.general, ("general/seed_tasks.jsonl",)),
            "test": Split(convert.general, ("general/user_oriented_instructions.jsonl",)),
        },
        ("general scores a chat model's own skills, and is for --watch and `eval`.",),
    ),
}

# What LAMOL, L2KD and AQF-RQ call them.
ALIASES = {"woz.en": "woz", "squad1": "squad"}

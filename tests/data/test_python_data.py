import subprocess
import sys
from types import SimpleNamespace

import numpy
import pandas
import pyarrow
import pyarrow.parquet
import pytest

from askfirst.data import Example, load_task
from askfirst.errors import InputError


def answers(data):
    return [example.answer for example in load_task(data, name="t", question="q", hold_out=False).test]


class Dataset(list):
    """The part of a Hugging Face dataset that is read."""

    features = {"text": SimpleNamespace(dtype="string"), "label": SimpleNamespace(names=["no", "yes"])}  # noqa: RUF012


@pytest.mark.parametrize("number", [int, numpy.int64, numpy.array])
def test_class_numbers_become_names_in_any_format(number):
    assert answers(Dataset({"text": "a", "label": number(label)} for label in (1, 0, -1))) == ["yes", "no"]


def test_narrow_floats_are_read_as_typed_and_wide_ones_keep_every_digit(tmp_path):
    narrow = {"text": ["a", "b"], "label": numpy.array([0.1, 1234.56], dtype="float32")}
    pyarrow.parquet.write_table(pyarrow.table(narrow), tmp_path / "t.parquet")
    for data in (narrow, pandas.DataFrame(narrow), tmp_path / "t.parquet"):
        assert answers(data) == ["0.1", "1234.56"]
    wide = [0.1 + 0.2, 1234567.125, 123456792.0, 1e300]
    assert answers({"text": ["a"] * 4, "label": wide}) == list(map(str, wide))


def test_nanosecond_times_are_read_without_pandas(tmp_path):
    moment = pyarrow.timestamp("ns", "UTC")
    kinds = {"text": moment, "took": pyarrow.duration("ns"), "clock": pyarrow.time64("ns")}
    columns = {name: pyarrow.array([1_000_000_001], kind) for name, kind in kinds.items()}
    columns["log"] = pyarrow.array([[{"at": 1}]], pyarrow.list_(pyarrow.struct({"at": moment})))
    pyarrow.parquet.write_table(pyarrow.table({**columns, "label": ["x"]}), tmp_path / "t.parquet")
    (tmp_path / "pandas.py").write_text("raise ImportError")
    code = "from askfirst.data import *; print(load_task('t.parquet', question='q').train[0].context)"
    shown = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert shown.strip() == "1970-01-01 00:00:01+00:00"


@pytest.mark.parametrize("parts", [("\ud83d", "c", "a"), ("q", "c \udce9", "a"), ("q", "c", ["a", "\ud83d"])])
def test_half_a_character_is_refused_wherever_it_comes_from(parts):
    with pytest.raises(InputError, match="half of a Unicode character") as refusal:
        Example(*parts)
    assert str(refusal.value).isascii()

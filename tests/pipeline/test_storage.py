"""Work files come back as they were, and open without mhlab."""

import json
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

from mhlab.study.spec import Published
from mhlab.study.storage import load, store

TABLE = pd.DataFrame(
    {
        "name": ["01", "合计", None],
        "rank": pd.array([1, None, 2], dtype="Int64"),
        "mean": [0.1 + 0.2, np.nan, -np.inf],
        "converged": [True, False, True],
        "mixed": [1, "a", None],
        "day": pd.to_datetime(["2020-01-01", None, "2021-01-01"]),
    }
)


def round_trip(value, folder):
    store(value, folder / "value.npz")
    return load(folder / "value.npz")


@pytest.mark.parametrize(
    "table",
    [TABLE, TABLE[:0], TABLE[1:], TABLE.set_index("name"), TABLE.set_index(["mean", "converged"])],
)
def test_a_table_keeps_its_types_its_index_and_every_digit(table, tmp_path):
    pd.testing.assert_frame_equal(round_trip(table, tmp_path), table, check_exact=True)


def test_records_and_plain_values_come_back_equal(tmp_path):
    value = {
        ("a", 1): [Published("2", "walk", "low", "x", "mean", 0.5), None, tmp_path],
        "a/b": (np.float32(1.5), np.bool_(True), "text"),
        "own": Fraction(1, 3),
    }
    assert round_trip(value, tmp_path) == value


def test_arrays_whose_names_would_clash_stay_apart(tmp_path):
    names = ["a/b", "a_b", "index.json", "file", "甲", "乙"]
    value = {name: np.arange(size) for size, name in enumerate(names)}
    np.testing.assert_equal(round_trip(value, tmp_path), value)


def test_numpy_and_json_alone_read_it(tmp_path):
    store({"mean": np.eye(2), "table": TABLE}, tmp_path / "value.npz")
    with np.load(tmp_path / "value.npz", allow_pickle=False) as arrays:
        assert (arrays["mean"] == np.eye(2)).all()
        assert "pickle" not in json.dumps(json.loads(arrays["index.json"].item()))

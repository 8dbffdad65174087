"""Finds the gaps in the data that a model trips over, or takes for values."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mhlab.arrays import Floats
from mhlab.errors import InputError
from mhlab.model.calls import Call
from mhlab.model.data import arrays_of, changed


def find_gaps(column: NDArray[Any]) -> NDArray[np.bool_]:
    if column.dtype == object:
        import pandas as pd

        return np.asarray(pd.isna(column))
    return np.isnan(column) if column.dtype.kind in "fmM" else np.zeros(column.shape, dtype=bool)


def gap_error(name: str, gaps: NDArray[np.bool_], why: str, what: str = "no value") -> InputError:
    row, *rest = np.argwhere(np.atleast_1d(gaps))[0].tolist()
    entry = f", entry {', '.join(map(str, rest))}" if rest else ""
    more = f", and in {gaps.sum() - 1:,} more" if gaps.sum() > 1 else ""
    return InputError(
        f"The data column {name!r} has {what} in row {row}{entry} (counting from 0){more}. "
        f"{why} fill in such rows, or drop them."
    )


def check_gaps(density: Call, point: Floats, is_finite: bool) -> None:
    """Fills the gaps in turn and watches the density, since a model may well handle them itself."""
    columns, gaps = arrays_of(density.data), {}
    for name, column in columns.items():
        found = find_gaps(column)
        if not (is_finite or found.any()) and column.dtype.kind == "f":
            found = np.isinf(column)
        if found.any():
            gaps[name] = found
    if not gaps:
        return

    def value(filled: dict[str, Any]) -> float:
        assert density.data is not None
        try:
            return float(np.sum(density(point, data=changed(density.data, filled))))
        except (InputError, TypeError, ValueError):
            return math.nan

    fills = {name: _fills(columns[name], found) for name, found in gaps.items()}
    if is_finite:
        for name, pair in fills.items():
            low, high = (value({name: filled}) for filled in pair)
            if low != high and value({}) in (low, high):
                raise gap_error(name, gaps[name], "The model takes the gap for a value, so")
        return
    mended: dict[str, Any] = {}
    for name, pair in reversed(fills.items()):
        mended[name] = pair[0]
        if math.isfinite(value(mended)):
            what = "no value" if find_gaps(columns[name]).any() else "an infinite value"
            raise gap_error(name, gaps[name], "The model cannot use that, so", what)


def _fills(column: NDArray[Any], gaps: NDArray[np.bool_]) -> list[Any]:
    """The column with its gaps set to its least value, and to its greatest."""
    present = column[~gaps] if not gaps.all() else np.ones(1)
    if column.dtype == object:
        ends = (min(present, key=str), max(present, key=str))
        return [np.where(gaps, end, column).tolist() for end in ends]
    return [np.where(gaps, end, column) for end in (present.min(), present.max())]

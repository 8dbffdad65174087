"""Finds the gaps in the data that a model trips over, and the text that it takes for true."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mhlab.arrays import Floats
from mhlab.errors import InputError
from mhlab.model.calls import Call
from mhlab.model.data import arrays_of, changed


def find_gaps(column: NDArray[Any]) -> NDArray[np.bool_]:
    column = np.asarray(column)  # Without any mask.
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
    fills = {name: _fills(columns[name], found) for name, found in gaps.items()}
    if is_finite:
        for name, pair in fills.items():
            low, high = (_value(density, point, {name: filled}) for filled in pair)
            if low != high and _value(density, point, {}) in (low, high):
                raise gap_error(name, gaps[name], "The model takes the gap for a value, so")
        _check_truths(density, point)
        return
    mended: dict[str, Any] = {}
    for name, pair in reversed(fills.items()):
        mended[name] = pair[0]
        if math.isfinite(_value(density, point, mended)):
            what = "no value" if find_gaps(columns[name]).any() else "an infinite value"
            raise gap_error(name, gaps[name], "The model cannot use that, so", what)


def _check_truths(density: Call, point: Floats) -> None:
    """To NumPy any text is true, "no" as well."""
    texts = {k: column for k, column in arrays_of(density.data).items() if column.dtype.kind == "U"}
    for name in filter(texts.__contains__, density.columns_read(point) if texts else ()):
        true, false = (
            _value(density, point, {name: np.full(texts[name].shape, truth)})
            for truth in (True, False)
        )
        if true != false and true == _value(density, point, {}):
            raise InputError(
                f"The data column {name!r} holds text, which the model takes for true in every "
                f"row. Compare it with a label: `data.{name} == {str(texts[name].flat[0])!r}`."
            )


def _value(density: Call, point: Floats, columns: dict[str, Any]) -> float:
    """With these columns in place of the data's own."""
    assert density.data is not None
    try:
        return float(np.sum(density(point, data=changed(density.data, columns))))
    except (InputError, TypeError, ValueError):
        return math.nan


def _fills(column: NDArray[Any], gaps: NDArray[np.bool_]) -> list[Any]:
    """The column with its gaps set to its least value, and to its greatest."""
    present = column[~gaps] if not gaps.all() else np.ones(1)
    if column.dtype == object:
        ends = (min(present, key=str), max(present, key=str))
        return [np.where(gaps, end, column).tolist() for end in ends]
    return [np.where(gaps, end, column) for end in (present.min(), present.max())]

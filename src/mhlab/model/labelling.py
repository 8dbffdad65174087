"""Which axes of a function's results have an entry per unit, and so take the units' labels.

An equal length alone may be chance. So the last unit's parameters are moved a little, and an axis
takes the labels if its last entry answers most.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from mhlab.arrays import Floats
from mhlab.errors import InputError
from mhlab.model.data import Data, arrays_of
from mhlab.model.variables import Axis, Variable

_NUDGE = 1e-3  # Relative: far above rounding, and seldom past a bound.


def labelled(
    results: Sequence[Variable],
    function: Callable[[Floats, np.random.Generator], Floats],
    parameters: Sequence[Variable],
    point: Floats,
    data: Data | None,
) -> tuple[Variable, ...]:
    """`function` gives the columns of `results` at a point."""

    def change(direction: Floats) -> Floats:
        moved = point + _NUDGE * direction * np.where(point == 0, 1.0, np.abs(point))
        before, after = (function(x, np.random.default_rng(0)) for x in (point, moved))
        with np.errstate(all="ignore"):
            return np.nan_to_num(np.abs(after - before), posinf=0.0)

    lengths = {length for result in results for length in result.shape}
    try:
        answers = [
            (axis, change(direction))
            for axis, direction in _last_units(parameters, point.size)
            if len(axis.labels) in lengths and not _could_be_rows(axis, data)
        ]
        any_change = change(np.cos(np.arange(point.size))) if answers else point
    except InputError:
        return tuple(results)

    def axis_of(result: Variable, place: int) -> Axis:
        def along(changes: Floats) -> Floats:
            return np.moveaxis(result.take(changes), place, 0).reshape(len(own.labels), -1).max(1)

        best = own = result.axes[place]
        best_share = 0.0
        for axis, changes in answers:
            if own.is_labelled or len(axis.labels) != len(own.labels):
                continue
            entries = along(changes)
            if 0 < entries[-1] >= entries.max() and entries[-1] / entries.sum() > best_share:
                best, best_share = axis, entries[-1] / entries.sum()
            elif best is own and result.shape == (len(own.labels),) and not along(any_change)[-1]:
                best = axis  # The length must do for what no small step changes, such as a yes.
        return best

    return tuple(
        replace(result, axes=tuple(axis_of(result, i) for i in range(len(result.axes))))
        for result in results
    )


def _last_units(parameters: Sequence[Variable], size: int) -> Iterator[tuple[Axis, Floats]]:
    """Each labelled axis, and a direction in which only its last entries move."""
    for parameter in parameters:
        for place, axis in enumerate(parameter.axes):
            if axis.is_labelled and parameter.columns:
                entries, direction = np.zeros(parameter.shape), np.zeros(size)
                np.moveaxis(entries, place, 0)[-1] = 1.0
                direction[list(parameter.columns)] = parameter.as_columns(entries)
                yield axis, direction


def _could_be_rows(axis: Axis, data: Data | None) -> bool:
    """New data may have as many rows as there are units, in another order."""
    index = arrays_of(data).get(f"{axis.column}_index", ())
    return len(index) == len(axis.labels) and not np.array_equal(index, range(len(index)))

"""Which axes of a function's results have an entry per unit, and so take the units' labels.

An equal length alone may be chance, and the entries may be sorted or in another order. So the
units' parameters are moved one unit at a time, and an axis takes the labels if its entries follow.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from mhlab.arrays import Floats
from mhlab.errors import InputError
from mhlab.model.data import Data, arrays_of
from mhlab.model.support import Support
from mhlab.model.variables import Axis, Variable

# Steps, on the log scale where there is a bound. The nudge is far above rounding. A unit's step can
# change a rank, or a no to a yes, and a longer one might stall an ODE's solver. All parameters
# together move less, so that they seldom change what no unit can.
_NUDGE, _UNIT_STEP, _JOINT_STEP = 1e-3, 3.0, 0.5
_UNITS_MOVED = 8  # Of each axis, since every move costs a plain call.
_TIE = 1e-6  # Relative.

Moves = dict[int, Floats]  # By unit: the changes in the results, as (step, column).


def labelled(
    results: Sequence[Variable],
    function: Callable[[Floats, np.random.Generator], Floats],
    parameters: Sequence[Variable],
    point: Floats,
    support: Support,
    data: Data | None,
) -> tuple[Variable, ...]:
    """`function` gives the columns of `results` at a point."""
    lengths = {length for result in results for length in result.shape}
    candidates = [
        (parameter, place, axis)
        for parameter in parameters
        for place, axis in enumerate(parameter.axes)
        if parameter.columns and axis.is_labelled and len(axis.labels) in lengths
        if not _could_be_rows(axis, data)
    ]
    if not candidates:
        return tuple(results)
    before = function(point, np.random.default_rng(0))

    def change(steps: Floats) -> Floats:
        moved = _stepped(point, support, steps)
        try:
            with warnings.catch_warnings(action="error"):  # As when a solver gives up.
                warnings.simplefilter("ignore", DeprecationWarning)  # It comes at every point.
                after = function(moved, np.random.default_rng(0))
        except InputError:
            after = before
        with np.errstate(all="ignore"):
            return np.nan_to_num(after - before, posinf=0.0, neginf=0.0)

    def changes(direction: Floats, step: float = _UNIT_STEP) -> Floats:
        return np.array([change(each * direction) for each in (_NUDGE, step, -step)])

    tried: list[tuple[Axis, Moves]] = []
    for parameter, place, axis in candidates:
        units = set(np.linspace(0, len(axis.labels) - 1, _UNITS_MOVED, dtype=int).tolist())
        moves = {unit: changes(_direction(parameter, place, unit, point.size)) for unit in units}
        tried.append((axis, moves))
    nudged, *stepped = changes(np.ones(point.size), _JOINT_STEP)
    unit_moves = [move for _, moves in tried for move in moves.values()]
    responds = np.abs(np.vstack([nudged, *unit_moves])).max(axis=0)
    can_change = np.abs([responds, *stepped]).max(axis=0)

    def axis_of(result: Variable, place: int) -> Axis:
        own = result.axes[place]
        fitting = [(axis, moves) for axis, moves in tried if len(axis.labels) == len(own.labels)]
        if own.is_labelled or not fitting:
            return own
        if len(result.axes) == 1 and not result.take(can_change).any():
            # The length must do for what no move changes, such as a rare yes.
            return fitting[0][0] if len({axis.labels for axis, _ in fitting}) == 1 else own
        scores = [_following(result, place, moves, responds) for _, moves in fitting]
        return fitting[np.argmax(scores)][0] if any(scores) else own

    return tuple(
        replace(result, axes=tuple(axis_of(result, i) for i in range(len(result.axes))))
        for result in results
    )


def _stepped(point: Floats, support: Support, steps: Floats) -> Floats:
    """An entry that would leave its bounds stays."""
    above, below = point - support.lower, point - support.upper
    from_bound = np.where(above <= -below, above, below)
    moved = point + steps
    bounded = np.isfinite(from_bound)
    moved[bounded] = point[bounded] + from_bound[bounded] * np.expm1(steps[bounded])
    return np.where((support.lower < moved) & (moved < support.upper), moved, point)


def _direction(parameter: Variable, place: int, unit: int, size: int) -> Floats:
    """It moves the unit's columns, each by another amount so that their differences change too."""
    entries = np.zeros(parameter.shape)
    np.moveaxis(entries, place, 0)[unit] = 1.0
    if parameter.filling:  # It is symmetric.
        entries = entries + entries.T
    columns = np.array(parameter.columns)[parameter.as_columns(entries) != 0]
    direction = np.zeros(size)
    direction[columns] = np.geomspace(1, 0.5, columns.size)
    return direction


def _following(result: Variable, place: int, moves: Moves, responds: Floats) -> float:
    """The mean share of a change that falls on the moved unit's entry; 0 if they do not follow.

    That entry must always change most, or else always be the first to change, as in a running sum.
    """

    def by_entry(columns: Floats) -> Floats:
        return np.moveaxis(result.take(columns), place, 0).reshape(result.shape[place], -1)

    is_largest, is_first, shares = [], [], []
    for unit, changes in moves.items():
        if not by_entry(responds)[unit].any():  # A baseline, as in effect - effect[0].
            continue
        seen = [entries for entries in map(by_entry, changes) if entries.any()]
        if not seen:
            return 0.0
        for entries in seen:
            sizes = np.abs(entries).max(axis=1)
            all_alike = len(sizes) > 1 and np.ptp(entries, axis=0).max() < _TIE * sizes.max()
            is_largest.append(sizes[unit] > (1 - _TIE) * sizes.max() and not all_alike)
            is_first.append(np.flatnonzero(sizes)[0] == unit)
            shares.append(sizes[unit] / sizes.sum())
    return float(np.mean(shares)) if shares and (all(is_largest) or all(is_first)) else 0.0


def _could_be_rows(axis: Axis, data: Data | None) -> bool:
    """New data may have as many rows as there are units, in another order."""
    index = arrays_of(data).get(f"{axis.column}_index", ())
    return len(index) == len(axis.labels) and not np.array_equal(index, range(len(index)))

"""Parameters as a user declares them, and where each named quantity lies among a draw's columns."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from mhlab.arrays import Floats, as_count, as_floats
from mhlab.errors import InputError, located, suggestion
from mhlab.model.kinds import KINDS, TYPING_SLACK, Filling, Kind

_KEYS = ("lower", "upper", "size", "labels", "kind", "value")
_BETWEEN_LABELS = ", "


class Axis(NamedTuple):
    labels: Sequence[Any]  # A range, where the entries are only counted.
    column: str | None = None  # The data column that the labels came from.

    @property
    def is_labelled(self) -> bool:
        return not isinstance(self.labels, range)


def counted(shape: Sequence[int]) -> tuple[Axis, ...]:
    return tuple(Axis(range(length)) for length in shape)


@dataclass(frozen=True)
class Parameter:
    """As declared, in plain values. For a matrix, `size` and `labels` have an item per axis."""

    name: str
    kind: str = "real"
    lower: float | None = None
    upper: float | None = None
    size: Any = None  # None for one number, and where a data column gives the size.
    labels: Any = None  # Text names a data column.
    value: Any = None  # If it is fixed.

    @property
    def axes(self) -> tuple[Axis, ...]:
        """One that a data column will label holds the size that is expected, if any."""
        return _squared(_axes(self.size, self.labels), KINDS[self.kind])

    @property
    def label_columns(self) -> tuple[str, ...]:
        return tuple(axis.column for axis in self.axes if axis.column)

    @property
    def least_columns(self) -> int:
        """In the draws. An axis that the data will size counts as the shortest allowed."""
        kind = KINDS[self.kind]
        shape = tuple(len(axis.labels) or max(kind.least_length, 1) for axis in self.axes)
        return kind.columns(shape) if self.value is None else 0


@dataclass(frozen=True)
class Variable:
    """A parameter or a derived quantity. Its entries lie in a draw's columns, row after row.

    No column is constant or a copy, so a fixed value has none, and a correlation matrix has those
    above its diagonal.
    """

    name: str
    columns: Sequence[int]
    axes: tuple[Axis, ...] = ()
    filling: Filling | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis.labels) for axis in self.axes)

    @property
    def is_labelled(self) -> bool:
        return any(axis.is_labelled for axis in self.axes)

    @property
    def entry_labels(self) -> list[str]:
        """Such as "0, 1", for every entry."""
        entries = itertools.product(*(axis.labels for axis in self.axes))
        return [_BETWEEN_LABELS.join(map(str, entry)) for entry in entries]

    @property
    def entry_names(self) -> list[str]:
        """Such as B[0, 1], for every entry."""
        return [f"{self.name}[{at}]" for at in self.entry_labels] if self.axes else [self.name]

    @property
    def names(self) -> list[str]:
        """Of its columns."""
        names = self.entry_names
        return [names[entry] for entry in self._stored] if self.filling else names

    @property
    def _stored(self) -> Any:
        """The first entry that each column gives."""
        assert self.filling
        return np.unique(self.filling.sources, return_index=True)[1][: len(self.columns)]

    def take(self, draws: Floats) -> Floats:
        """From (..., column) to (..., *shape)."""
        columns, leading = self.columns, draws.shape[:-1]
        key = slice(columns.start, columns.stop) if isinstance(columns, range) else list(columns)
        if not self.filling:
            return draws[..., key].reshape((*leading, *self.shape))
        constants = np.array(self.filling.constants) * np.ones((*leading, 1))
        known = np.concatenate([draws[..., key], constants], axis=-1) if columns else constants
        return known[..., np.reshape(self.filling.sources, self.shape)]

    def as_columns(self, values: Floats) -> Floats:
        """From (..., *shape) to (..., its own columns), which undoes `take`."""
        entries = values.reshape((*values.shape[: values.ndim - len(self.axes)], -1))
        return entries[..., self._stored] if self.filling else entries

    def read(self, value: Any, what: str) -> Floats:
        """Its columns, from one number for all, an array, or a dict by the first axis's labels."""
        if isinstance(value, Mapping) and self.axes:
            value = _in_order(value, self.axes[0], what)
        numbers = as_floats(value, what)
        if not np.isfinite(numbers).all():
            raise InputError(f"{what} must be finite.")
        if not numbers.ndim:
            return np.full(len(self.columns), numbers)
        if numbers.shape != self.shape:
            wanted = f", or the shape {self.shape}" if self.axes else ""
            raise InputError(f"{what} has the shape {numbers.shape}, but needs one number{wanted}.")
        columns = self.as_columns(numbers)
        filled = replace(self, columns=range(len(columns))).take(columns)
        if (wrong := ~np.isclose(numbers, filled, TYPING_SLACK, 0).ravel()).any():
            entry = wrong.argmax()
            raise InputError(
                f"{what} must be symmetric, and a correlation's diagonal must be 1. "
                f"{self.entry_names[entry]} is {numbers.flat[entry]:g}, not {filled.flat[entry]:g}."
            )
        return columns


def _in_order(entries: Mapping[Any, Any], axis: Axis, what: str) -> list[Any]:
    given, labels = {str(key): entry for key, entry in entries.items()}, list(map(str, axis.labels))
    for label in given.keys() - set(labels):
        raise InputError(f"{what} has the unknown label {label!r}.{suggestion(label, labels)}")
    for label in set(labels) - given.keys():
        raise InputError(f"{what} lacks the label {label!r}.")
    return [given[label] for label in labels]


def names_of(variables: Iterable[Variable]) -> tuple[str, ...]:
    return tuple(name for variable in variables for name in variable.names)


def variables_of(names: Sequence[str]) -> tuple[Variable, ...]:
    """The columns z[a], z[b], ... make one array z, unless a column is itself called z."""
    members: dict[str, dict[str | None, int]] = {}
    whole = set(names)
    for column, name in enumerate(names):
        element = re.fullmatch(r"([^\[]+)\[(.*)\]", name, re.DOTALL)
        if element and element[1] not in whole:
            members.setdefault(element[1], {})[element[2]] = column
        else:
            members[name] = {None: column}
    return tuple(_regrouped(name, columns) for name, columns in members.items())


def _regrouped(name: str, members: dict[Any, int]) -> Variable:
    """A matrix if the labels form a whole grid. A label's own comma is not taken for an axis."""
    labels, columns = list(members), tuple(members.values())
    if labels == [None]:
        return Variable(name, columns)
    parts = zip(*(label.split(_BETWEEN_LABELS) for label in labels), strict=False)
    axes = tuple(_axis_from(list(dict.fromkeys(part))) for part in parts)
    grid = Variable(name, columns, axes)
    lone = any(axis.is_labelled and len(axis.labels) == 1 for axis in axes)
    if not lone and math.prod(grid.shape) == len(labels) and grid.entry_labels == labels:
        return grid
    return Variable(name, columns, (_axis_from(labels),))


def _axis_from(labels: list[str]) -> Axis:
    if not all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label) for label in labels):
        return Axis(tuple(labels))
    numbers, count = tuple(map(int, labels)), range(len(labels))
    return Axis(count if numbers == tuple(count) else numbers)


def declare(parameters: Any) -> tuple[Parameter, ...]:
    """From `{name: settings}`, as in a study file, or from a list of names."""
    if isinstance(parameters, tuple) and parameters and isinstance(parameters[0], Parameter):
        return parameters
    if isinstance(parameters, list | tuple) and all(isinstance(p, str) for p in parameters):
        _refuse_repeats(parameters, "parameters")
        parameters = dict.fromkeys(parameters)
    if not isinstance(parameters, Mapping) or not parameters:
        raise InputError(
            "parameters must give each name its settings, such as "
            f"{{'mu': {{}}, 'sigma': {{'lower': 0}}}}; not {parameters!r}."
        )
    declared = []
    for name, settings in parameters.items():
        with located(f"parameters.{name}"):
            declared.append(_parameter(str(name), {} if settings is None else settings))
    return tuple(declared)


def _parameter(name: str, settings: Any) -> Parameter:
    if not isinstance(settings, Mapping):
        raise InputError(f"write settings such as {{'lower': 0, 'upper': 1}}, not {settings!r}.")
    for key in settings:
        _refuse_unknown(key, _KEYS, "key")
    kind_name = str(settings.get("kind") or "real").lower()
    _refuse_unknown(kind_name, tuple(KINDS), "kind")
    kind = KINDS[kind_name]
    lower, upper = _bound(settings, "lower", -math.inf), _bound(settings, "upper", math.inf)
    if kind.own_bounds:
        if lower not in (None, kind.own_bounds[0]) or upper not in (None, kind.own_bounds[1]):
            raise InputError(f"the kind {kind_name} has its own bounds, and takes no others.")
        lower = upper = None
    axes, value = _axes(settings.get("size"), settings.get("labels")), settings.get("value")
    if value is not None and not isinstance(value, Mapping):
        numbers = as_floats(value, "value")
        axes, value = axes or counted(numbers.shape), numbers.tolist()
    if kind.least_length and not axes:
        raise InputError(f"the kind {kind_name} is for an array, so give its size or its labels.")
    _squared(axes, kind)
    sizes = [len(axis.labels) or None for axis in axes]
    labels = [axis.labels if axis.is_labelled else axis.column for axis in axes]
    size, named = (tuple(v) if len(axes) > 1 else next(iter(v), None) for v in (sizes, labels))
    return Parameter(name, kind_name, lower, upper, size, named, value)


def _axes(size: Any, labels: Any) -> tuple[Axis, ...]:
    """`labels` has an item per axis if `size` has several, or if an item can be no label."""
    sizes = list(size) if isinstance(size, list | tuple) else [size]
    is_nested = isinstance(labels, list | tuple) and any(
        item is None or (isinstance(item, Iterable) and not isinstance(item, str))
        for item in labels
    )
    if labels is None:
        per_axis = [None] * len(sizes) * (size is not None)
    elif is_nested or len(sizes) > 1:
        per_axis = list(labels) if isinstance(labels, list | tuple) else [labels]
    else:
        per_axis = [labels]
    if size is None:
        sizes = [None] * len(per_axis)
    if len(per_axis) != len(sizes):
        raise InputError(
            f"the size {size!r} has {len(sizes)} axes, but labels has items for {len(per_axis)}. "
            "Give each axis a list of labels, the name of a data column, or None."
        )
    return tuple(map(_axis, sizes, per_axis))


def _axis(size: Any, labels: Any) -> Axis:
    length = None if size is None else as_count(size, "size", 1)
    if isinstance(labels, str):
        return Axis(range(length or 0), labels)
    if labels is not None:
        return Axis(_listed_labels(labels, length))
    if length is None:
        raise InputError("each axis needs a size, or labels.")
    return Axis(range(length))


def _squared(axes: tuple[Axis, ...], kind: Kind) -> tuple[Axis, ...]:
    if kind.square and axes not in (axes[:1], axes[:1] * 2):
        raise InputError(
            "a correlation or covariance is one square matrix, with the same labels on both axes. "
            "Give one size, or one set of labels."
        )
    return axes[:1] * 2 if kind.square else axes


def _bound(settings: Mapping[str, Any], key: str, endless: float) -> float | None:
    value = settings.get(key)
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, Real) or math.isnan(value):
        raise InputError(f"{key} must be one number, not {value!r}.")
    return None if value == endless else float(value)


def _listed_labels(given: Any, size: int | None) -> tuple[Any, ...]:
    if not isinstance(given, Iterable) or isinstance(given, set | frozenset):
        raise InputError(f"labels must be a list, or the name of a data column; not {given!r}.")
    labels = as_labels(given)
    if not labels or size not in (None, len(labels)):
        raise InputError(f"there are {len(labels)} labels for a size of {size or 'at least 1'}.")
    _refuse_repeats(labels, "labels")
    return labels


def as_labels(values: Iterable[Any]) -> tuple[Any, ...]:
    """All whole numbers, or else all text, so that they can be a coordinate in a file."""
    labels = tuple(values)
    if all(isinstance(v, Real) and not isinstance(v, bool) and v % 1 == 0 for v in labels):
        return tuple(map(int, labels))
    return tuple(map(str, labels))


def _refuse_repeats(values: Sequence[Any], what: str) -> None:
    value, count = max(Counter(values).items(), key=lambda item: item[1], default=(None, 0))
    if count > 1:
        raise InputError(f"{what} must differ, but {value!r} comes {count} times.")


def _refuse_unknown(word: Any, allowed: tuple[str, ...], what: str) -> None:
    if word not in allowed:
        raise InputError(
            f"unknown {what} {word!r}.{suggestion(str(word), allowed)} "
            f"Allowed: {', '.join(allowed)}."
        )

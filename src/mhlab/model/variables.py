"""Where each named quantity lies among a draw's columns, and what its entries are called."""

import itertools
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from mhlab.arrays import Floats, as_floats
from mhlab.errors import InputError, suggestion
from mhlab.model.kinds import TYPING_SLACK, Filling

_BETWEEN_LABELS = ", "
_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]|$)")  # Python would take many serial numbers for dates.
_ROUNDING = 1e-14  # Of a computed matrix's largest entry. Its zeros are seldom exact.


class Axis(NamedTuple):
    labels: Sequence[Any]  # A range, where the entries are only counted.
    column: str | None = None  # The data column that the labels came from.

    @property
    def is_labelled(self) -> bool:
        return not isinstance(self.labels, range)


def counted(shape: Sequence[int]) -> tuple[Axis, ...]:
    return tuple(Axis(range(length)) for length in shape)


def as_labels(values: Iterable[Any]) -> tuple[Any, ...]:
    """All whole numbers, or else all text, so that they can be a coordinate in a file."""
    labels = tuple(values)
    if all(isinstance(v, Real) and not isinstance(v, bool) and v % 1 == 0 for v in labels):
        return tuple(map(int, labels))
    return tuple(map(str, labels))


def spelt_as(labels: Sequence[Any], values: Iterable[Any]) -> list[str]:
    """Each value as the text of the label that it stands for, or else as its own text."""
    texts = set(map(str, labels))
    by_meaning = {_meaning(label): str(label) for label in labels}
    return [str(v) if str(v) in texts else by_meaning.get(_meaning(v), str(v)) for v in values]


def _meaning(label: Any) -> datetime | str:
    """2.0 is 2, and a date is the same whatever its type or its precision."""
    text = re.sub(r"^(-?[0-9]+)\.0$", r"\1", str(*as_labels([label])))
    with suppress(ValueError):
        if _DATE.match(text):
            return datetime.fromisoformat(text)
    return text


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
        entries = np.arange(math.prod(self.shape), dtype=float).reshape(self.shape)
        names = self.entry_names
        return [names[int(entry)] for entry in self.as_columns(entries)]

    def take(self, draws: Floats) -> Floats:
        """From (..., column) to (..., *shape)."""
        columns, leading = self.columns, draws.shape[:-1]
        key = slice(columns.start, columns.stop) if isinstance(columns, range) else list(columns)
        if not self.filling:
            return draws[..., key].reshape((*leading, *self.shape))
        constants = np.array(self.filling.constants) * np.ones((*leading, 1))
        known = np.concatenate([draws[..., key], constants], axis=-1) if columns else constants
        return known[..., np.reshape(self.filling.sources, self.shape)]

    def filled(self, own: Floats) -> Floats:
        """The whole array, from its own columns alone."""
        return replace(self, columns=range(len(own))).take(own)

    def as_columns(self, values: Floats) -> Floats:
        """From (..., *shape) to (..., its own columns), which undoes `take`."""
        entries = values.reshape((*values.shape[: values.ndim - len(self.axes)], -1))
        if not self.filling:
            return entries
        _, first_entries = np.unique(self.filling.sources, return_index=True)
        return entries[..., first_entries[: len(self.columns)]]

    def read(self, value: Any, what: str) -> Floats:
        """Its columns, from one number for all, an array, or entries by their labels."""
        numbers = as_floats(_in_order(value, self.axes, what), what)
        if not np.isfinite(numbers).all():
            raise InputError(f"{what} must be finite.")
        if not numbers.ndim:
            return np.full(len(self.columns), numbers)
        if numbers.shape != self.shape:
            wanted = f", or the shape {self.shape}" if self.axes else ""
            raise InputError(f"{what} has the shape {numbers.shape}, but needs one number{wanted}.")
        columns = self.as_columns(numbers)
        filled = self.filled(columns)
        differs = ~np.isclose(
            numbers, filled, rtol=TYPING_SLACK, atol=_ROUNDING * abs(numbers).max()
        )
        if differs.any():
            entry = differs.argmax()
            raise InputError(
                f"{what} must be symmetric, and a correlation's diagonal must be 1. "
                f"{self.entry_names[entry]} is {numbers.flat[entry]:g}, not {filled.flat[entry]:g}."
            )
        return columns


def _in_order(value: Any, axes: Sequence[Axis], what: str) -> Any:
    """A dict, a Series or a DataFrame as nested lists, in the order of the axes' labels."""
    if not (axes and hasattr(value, "items")):
        return value
    pairs = list(value.iterrows() if hasattr(value, "iterrows") else value.items())
    keys = as_labels(key for key, _ in pairs)
    entries = [_in_order(entry, axes[1:], what) for _, entry in pairs]
    if not (isinstance(value, Mapping) or _holds_labels(keys, axes)):
        return entries
    labels = list(map(str, axes[0].labels))
    given = dict(zip(spelt_as(labels, keys), entries, strict=True))
    if len(given) < len(keys):
        raise InputError(f"{what} has a label more than once.")
    unknown, missing = given.keys() - set(labels), set(labels) - given.keys()
    if unknown:
        label = min(unknown)
        raise InputError(f"{what} has the unknown label {label!r}.{suggestion(label, labels)}")
    if missing:
        raise InputError(f"{what} lacks the label {min(missing)!r}.")
    return [given[label] for label in labels]


def _holds_labels(index: Sequence[Any], axes: Sequence[Axis]) -> bool:
    """Whether a pandas index does. It may only count the rows, or come from elsewhere."""
    labels = {_meaning(label) for axis in axes if axis.is_labelled for label in axis.labels}
    is_count = list(map(str, index)) == list(map(str, range(len(index))))
    return not is_count and not labels.isdisjoint(map(_meaning, index))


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

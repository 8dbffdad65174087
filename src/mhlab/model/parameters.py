"""Parameters as a user declares them, and where each named quantity lies among a draw's columns."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from mhlab.arrays import Floats, as_count
from mhlab.errors import InputError, located, suggestion

KINDS = ("real", "simplex", "ordered", "integer")
_KEYS = ("lower", "upper", "size", "labels", "kind")
_BETWEEN_LABELS = ", "


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: str = "real"
    lower: float | None = None
    upper: float | None = None
    size: int | None = None  # None for one number, and where a data column gives the size.
    labels: tuple[Any, ...] | str | None = None  # Text names a data column.


class Axis(NamedTuple):
    labels: Sequence[Any]  # A range, where the entries are only counted.
    column: str | None = None  # The data column that the labels came from.

    @property
    def is_labelled(self) -> bool:
        return not isinstance(self.labels, range)


def counted(shape: Sequence[int]) -> tuple[Axis, ...]:
    return tuple(Axis(range(length)) for length in shape)


class Filling(NamedTuple):
    """How an array is made from fewer columns, if some entries are constant or repeat others."""

    sources: tuple[int, ...]  # Each entry's place among the columns, followed by the constants.
    constants: tuple[float, ...] = ()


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
        entries = draws[..., key]
        if self.filling:
            constants = self.filling.constants * np.ones((*leading, 1))
            known = np.concatenate([entries, constants], axis=-1) if columns else constants
            entries = known[..., list(self.filling.sources)]
        return entries.reshape((*leading, *self.shape))

    def as_columns(self, values: Floats) -> Floats:
        """From (..., *shape) to (..., its own columns), which undoes `take`."""
        entries = values.reshape((*values.shape[: values.ndim - len(self.axes)], -1))
        return entries[..., self._stored] if self.filling else entries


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
    kind = str(settings.get("kind") or "real").lower()
    _refuse_unknown(kind, KINDS, "kind")
    lower, upper = _bound(settings, "lower", -math.inf), _bound(settings, "upper", math.inf)
    size = None if settings.get("size") is None else as_count(settings["size"], "size", 1)
    labels = settings.get("labels")
    if labels is not None and not isinstance(labels, str):
        labels = _listed_labels(labels, size)
        size = len(labels)
    if kind in ("simplex", "ordered") and size is None and labels is None:
        raise InputError(f"the kind {kind} is for a vector, so give its size or its labels.")
    if kind == "simplex":
        if lower not in (None, 0) or upper not in (None, 1):
            raise InputError("a simplex lies between 0 and 1, and takes no other bounds.")
        lower = upper = None
    return Parameter(name, kind, lower, upper, size, labels)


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

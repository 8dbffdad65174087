"""Parameters as a user declares them, and where each named quantity lies among a draw's columns."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from mhlab.arrays import Floats, as_count
from mhlab.errors import InputError, located, suggestion

KINDS = ("real", "simplex", "ordered", "integer")
_KEYS = ("lower", "upper", "size", "labels", "kind")


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: str = "real"
    lower: float | None = None
    upper: float | None = None
    size: int | None = None  # None for one number, and where a data column gives the size.
    labels: tuple[Any, ...] | str | None = None  # Text names a data column.


@dataclass(frozen=True)
class Variable:
    """A parameter or a derived quantity."""

    name: str
    columns: Sequence[int]
    shape: tuple[int, ...] = ()
    labels: tuple[Any, ...] | None = None
    axis: str | None = None  # The data column that the labels came from.

    @property
    def names(self) -> list[str]:
        if not self.shape:
            return [self.name]
        return [f"{self.name}[{label}]" for label in self.labels or range(len(self.columns))]

    def take(self, draws: Floats) -> Floats:
        """From (..., column) to (..., *shape)."""
        columns = self.columns
        key = slice(columns.start, columns.stop) if isinstance(columns, range) else list(columns)
        return draws[..., key].reshape((*draws.shape[:-1], *self.shape))


def names_of(variables: Iterable[Variable]) -> tuple[str, ...]:
    return tuple(name for variable in variables for name in variable.names)


def variables_of(names: Sequence[str]) -> tuple[Variable, ...]:
    """The columns z[a], z[b], ... make one vector z, unless a column is itself called z."""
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
    labels, columns = tuple(members), tuple(members.values())
    if labels == (None,):
        return Variable(name, columns)
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label) for label in labels):
        labels = tuple(map(int, labels))
    counted = labels == tuple(range(len(labels)))
    return Variable(name, columns, (len(labels),), None if counted else labels)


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

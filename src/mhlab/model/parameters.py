"""Parameters as a user declares them."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from mhlab.arrays import as_count, as_floats
from mhlab.errors import InputError, located, suggestion
from mhlab.model.kinds import KINDS
from mhlab.model.variables import Axis, as_labels, counted

_KEYS = ("lower", "upper", "size", "labels", "kind", "value")


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: str = "real"
    lower: float | None = None
    upper: float | None = None
    axes: tuple[Axis, ...] = ()  # One that a data column will label has its declared size, or 0.
    value: Any = None  # If it is fixed.

    @property
    def label_columns(self) -> tuple[str, ...]:
        return tuple(axis.column for axis in self.axes if axis.column)

    @property
    def least_columns(self) -> int:
        """In the draws. An axis that the data will size counts as the shortest allowed."""
        kind = KINDS[self.kind]
        shape = tuple(len(axis.labels) or max(kind.least_length, 1) for axis in self.axes)
        return kind.columns(shape) if self.value is None else 0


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
        axes = axes or counted(numbers.shape)
        value = value if hasattr(value, "items") else numbers.tolist()  # A Series keeps its labels.
    if kind.least_length and not axes:
        raise InputError(f"the kind {kind_name} is for an array, so give its size or its labels.")
    if kind.square:
        if axes not in (axes[:1], (axes[0], axes[0])):
            raise InputError(
                f"the kind {kind_name} is one square matrix, with the same labels on both axes. "
                "Give one size, or one set of labels."
            )
        axes = (axes[0], axes[0])
    return Parameter(name, kind_name, lower, upper, axes, value)


def _axes(size: Any, labels: Any) -> tuple[Axis, ...]:
    """`labels` has an item per axis if `size` has several, or if an item can be no label."""
    if size is None and labels is None:
        return ()
    sizes = list(size) if isinstance(size, list | tuple) else [size]
    if labels is None:
        per_axis = [None] * len(sizes)
    elif isinstance(labels, list | tuple) and (len(sizes) > 1 or not all(map(_is_label, labels))):
        per_axis = list(labels)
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


def _is_label(item: Any) -> bool:
    return isinstance(item, str) or not (item is None or isinstance(item, Iterable))


def _axis(size: Any, labels: Any) -> Axis:
    length = None if size is None else as_count(size, "size", 1)
    if isinstance(labels, str):
        return Axis(range(length or 0), labels)
    if labels is not None:
        return Axis(_listed_labels(labels, length))
    if length is None:
        raise InputError("each axis needs a size, or labels.")
    return Axis(range(length))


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

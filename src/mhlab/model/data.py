"""The `data` argument of a model: read-only columns, as attributes."""

from collections import Counter
from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mhlab import limits
from mhlab.arrays import read_only
from mhlab.errors import InputError, suggestion

_COPIED_BYTES = 10**6


class MissingColumnError(InputError, AttributeError):
    """Also an AttributeError, so that `hasattr(data, name)` works."""


class Data:
    """Has no public methods, so a column may be called `count`, `items` or `values`."""

    def __init__(self, columns: Mapping[str, Any], source: str = "the data") -> None:
        vars(self).update(columns)
        vars(self).update(_columns=dict(columns), _source=source)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]

    def __getitem__(self, name: str) -> Any:
        return self._columns[spelling(self, name)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __setattr__(self, name: str, value: Any) -> None:
        raise InputError("data is read-only.")


def spelling(data: Data, name: str) -> str:
    """The column called `name`, or else the only one that differs from it by letter case."""
    if name in data._columns:
        return name
    alike = [key for key in data if key.casefold() == str(name).casefold()]
    if len(alike) != 1:
        raise MissingColumnError(
            f"there is no column {name!r} in {data._source}, which has "
            f"{', '.join(map(repr, data))}.{suggestion(str(name), data)}"
        )
    return alike[0]


def arrays_of(data: Data | None) -> dict[str, NDArray[Any]]:
    columns = {} if data is None else data._columns
    return {name: column for name, column in columns.items() if isinstance(column, np.ndarray)}


def changed(data: Data, columns: Mapping[str, Any]) -> Data:
    return Data(data._columns | {k: as_column(v) for k, v in columns.items()}, data._source)


class Watched(Data):
    """Notes in `_read` the columns that a function reads."""

    def __init__(self, data: Data) -> None:
        vars(self).update(_columns=data._columns, _source=data._source, _read={})

    def __getitem__(self, name: str) -> Any:
        self._read[spelling(self, name)] = None
        return super().__getitem__(name)


def as_column(value: Any) -> Any:
    """Lists, Series and arrays become read-only arrays. Anything else stays as it is."""
    if isinstance(value, np.generic) or not (
        isinstance(value, list | tuple | range) or hasattr(value, "__array__")
    ):
        return value
    try:
        array = np.asanyarray(value)
    except ValueError:  # Ragged: a list of groups of different sizes.
        return tuple(as_column(group) for group in value)
    kinds = set(map(type, array.flat)) if array.dtype == object else None
    if np.ma.is_masked(array) and array.dtype.kind in "iuf":
        # SciPy ignores masks, and must then meet a gap.
        array = np.ma.array(array.astype(float).filled(np.nan), mask=array.mask)
    elif kinds is not None and all(issubclass(kind, str) for kind in kinds):
        array = array.astype(str)
        if getattr(getattr(value, "dtype", None), "ordered", False):  # A categorical of pandas.
            metadata = {"levels": tuple(value.dtype.categories)}
            array = array.view(np.dtype(array.dtype, metadata=metadata))
    elif kinds and all(issubclass(kind, Real | np.bool_) for kind in kinds):
        array = np.array(array.tolist())  # As from a DataFrame of numbers and dummies.
    # A Run reads its data again later, by when the caller may have reused the array.
    return read_only(array.copy(order="K") if array.nbytes <= _COPIED_BYTES else array)


def levels_of(column: Any) -> tuple[str, ...]:
    """In their order, if it was an ordered categorical of text."""
    return tuple((column.dtype.metadata or {}).get("levels", ()))


def as_columns(table: Any) -> dict[str, Any]:
    """Columns that share a name are numbered, so that a model cannot read one for the other."""
    counts = Counter(str(name) for name, _ in table.items())
    return {
        str(name) if counts[str(name)] == 1 else f"{name} (column {place})": as_column(value)
        for place, (name, value) in enumerate(table.items(), start=1)
    }


def as_data(table: Any, source: str = "the data") -> Data:
    if isinstance(table, Data):
        return table
    if not hasattr(table, "items"):
        raise InputError(
            f"data must be a mapping such as {{'y': y}} or a DataFrame, not {type(table).__name__}."
        )
    columns = as_columns(table)
    limits.check_data(sum(getattr(column, "nbytes", 0) for column in columns.values()), source)
    return Data(columns, source)

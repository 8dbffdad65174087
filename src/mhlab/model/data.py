"""The `data` argument of a model: read-only columns, as attributes."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from mhlab import limits
from mhlab.arrays import read_only
from mhlab.errors import InputError, suggestion


class MissingColumnError(InputError, AttributeError):
    """Also an AttributeError, so that `hasattr(data, name)` works."""


class Unreadable:
    """Stands in for a column that would be misread. It is harmless until a model reads it."""

    def __init__(self, reason: str) -> None:
        self.reason = reason


class Data:
    """Has no public methods, so a column may be called `count`, `items` or `values`."""

    def __init__(self, columns: Mapping[str, Any], source: str = "the data") -> None:
        vars(self).update({k: v for k, v in columns.items() if not isinstance(v, Unreadable)})
        vars(self).update(_columns=dict(columns), _source=source)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]

    def __getitem__(self, name: str) -> Any:
        if name not in self._columns:
            raise MissingColumnError(
                f"there is no column {name!r} in {self._source}, which has "
                f"{', '.join(map(repr, self._columns))}.{suggestion(str(name), self._columns)}"
            )
        column = self._columns[name]
        if isinstance(column, Unreadable):
            raise InputError(column.reason)
        return column

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __setattr__(self, name: str, value: Any) -> None:
        raise InputError("data is read-only.")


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
    if array.dtype == object and all(isinstance(cell, str) for cell in array.flat):
        array = array.astype(str)
    return read_only(array)


def as_data(table: Any, source: str = "the data") -> Data:
    if isinstance(table, Data):
        return table
    if not hasattr(table, "items"):
        raise InputError(
            f"data must be a mapping such as {{'y': y}} or a DataFrame, not {type(table).__name__}."
        )
    columns = {str(name): as_column(value) for name, value in table.items()}
    limits.check_data(sum(getattr(column, "nbytes", 0) for column in columns.values()), source)
    return Data(columns, source)

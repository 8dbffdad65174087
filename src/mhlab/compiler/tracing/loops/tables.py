"""Reads data at the step of a loop: from pandas, and from columns of text."""

import operator
from typing import Any

import numpy as np

from mhlab.compiler.graph import FLOAT, INT, Untraceable
from mhlab.compiler.graph.primitives import Rule
from mhlab.compiler.tracing.proxy import Proxy
from mhlab.compiler.tracing.symbol import Symbol, defer_if, is_pandas, is_traced, lift

_PYTHONS_TYPES = {"f": FLOAT, "i": INT, "u": INT}  # By the kind of a column's numbers.


class _Text(Proxy):
    """An entry of a column that holds no numbers. It can only be compared with a word."""

    _proxy_target = None

    def __init__(self, column: Any, index: Symbol) -> None:
        if column.dtype.kind == "O" and any(entry is None for entry in column):
            raise Untraceable("it reads a column with None in it")  # `is None` would be wrong.
        self._proxy_column, self._proxy_index = column, index

    def _proxy_operate(self, python_operator: Rule, ufunc: np.ufunc, *operands: Any) -> Any:
        if python_operator not in (operator.eq, operator.ne) or not isinstance(operands[1], str):
            self._refuse()
        answers = np.asarray(python_operator(self._proxy_column, operands[1]))
        return lift(answers)[self._proxy_index].item()

    def _refuse(self, *_: Any) -> Any:
        raise Untraceable("it does more with text in a loop than to compare it with a word")

    __bool__ = __hash__ = __repr__ = __format__ = __getattr__ = _refuse


def _entry(column: Any, index: Symbol) -> Any:
    return lift(column)[index] if column.dtype.kind in "biuf" else _Text(column, index)


def row_of(series: Any, position: Symbol) -> Any:
    """As iterating over a Series gives it, which is one of Python's own numbers."""
    column = series.to_numpy()
    entry = _entry(np.asarray(column, _PYTHONS_TYPES.get(column.dtype.kind)), position)
    return entry if isinstance(entry, _Text) else entry.item()


def looked_up(data: Any, key: Any) -> Any:
    """`data[key]` for a traced key, or None if `data` is neither text nor a column of pandas."""
    if is_pandas(data):
        is_indexer = not hasattr(data, "index")  # Such as `frame.loc` or `series.iloc`.
        data, way = (data.obj, data.name) if is_indexer else (data, "loc")
        if is_indexer and data.ndim == 2 and isinstance(key, tuple) and not is_traced(key[1]):
            key, column = key
            data = data.iloc[:, column] if way in ("iloc", "iat") else data[column]
        if way in ("loc", "at") and isinstance(key, Symbol):
            if not np.array_equal(data.index, np.arange(len(data))):
                raise Untraceable("it looks up rows by their labels")
            defer_if(np.less(key, 0))
    elif type(data) is not np.ndarray or data.dtype.kind not in "UO" or data.flags.writeable:
        return None
    is_entry = data.ndim == 1 and isinstance(key, Symbol) and not key.ndim
    return _entry(np.asarray(data), key) if is_entry else None

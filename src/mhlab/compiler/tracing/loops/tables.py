"""Reads data at the step of a loop: from pandas, and from columns of text."""

import operator
from typing import Any

import numpy as np

from mhlab.arrays import Integers
from mhlab.compiler.graph import FLOAT, INT, Untraceable
from mhlab.compiler.graph.primitives import Rule
from mhlab.compiler.tracing.proxy import Proxy, unwrap
from mhlab.compiler.tracing.symbol import Symbol, defer_if, is_pandas, is_traced, lift

_PYTHONS_TYPES = {"f": FLOAT, "i": INT, "u": INT}  # By the kind of a column's numbers.


class _Text(Proxy):
    """An entry of a column that holds no numbers. It can only be compared with other text."""

    _proxy_target = None
    __array_ufunc__ = None  # An array then leaves `names == entry` to us.

    def __init__(self, column: Any, index: Symbol) -> None:
        if column.dtype.kind == "O" and any(entry is None for entry in column):
            raise Untraceable("it reads a column with None in it")  # `is None` would be wrong.
        self._proxy_column, self._proxy_index = column.copy(), index

    def _proxy_operate(self, python_operator: Rule, ufunc: np.ufunc, *operands: Any) -> Any:
        if python_operator not in (operator.eq, operator.ne):
            self._refuse()
        column, index, other = self._proxy_column, self._proxy_index, unwrap(operands[1])
        if isinstance(other, str):
            return lift(np.asarray(python_operator(column, other)))[index].item()
        if isinstance(other, _Text):
            own, others = self._proxy_codes(other._proxy_column)
            return python_operator(own, lift(others)[other._proxy_index]).item()
        return python_operator(*self._proxy_codes(other))

    def _proxy_codes(self, other: Any) -> tuple[Symbol, Integers]:
        """Numbers for this entry and for an array of text, which are equal where the texts are."""
        if type(other) is not np.ndarray:
            self._refuse()
        texts = [*self._proxy_column.tolist(), *other.ravel().tolist()]
        codes = {text: code for code, text in enumerate(dict.fromkeys(texts))}
        if not all(isinstance(text, str) for text in codes):
            self._refuse()
        own, others = np.split(np.array([codes[text] for text in texts]), [len(self._proxy_column)])
        return lift(own)[self._proxy_index], others.reshape(other.shape)

    def _refuse(self, *_: Any) -> Any:
        raise Untraceable("it does more with text in a loop than to compare it with other text")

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
    elif type(data) is not np.ndarray or data.dtype.kind not in "UO":
        return None
    is_entry = data.ndim == 1 and isinstance(key, Symbol) and not key.ndim
    return _entry(np.asarray(data), key) if is_entry else None

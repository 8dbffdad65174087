"""Reads data at the step of a loop: from arrays, from pandas, and from columns of text."""

import operator
from typing import Any

import numpy as np

from mhlab.compiler.graph import Untraceable
from mhlab.compiler.graph.primitives import Rule
from mhlab.compiler.tracing.path import current_path, in_library
from mhlab.compiler.tracing.proxy import Proxy, unwrap
from mhlab.compiler.tracing.symbol import Kind, Symbol, defer_if, is_pandas, is_traced, lift


class _Text(Proxy):
    """An entry of a column of text. All that can be done with it is to compare it."""

    _proxy_target = None

    def __init__(self, column: Any, index: Symbol) -> None:
        self._proxy_column, self._proxy_index = column, index

    def _proxy_operate(self, python_operator: Rule, ufunc: np.ufunc, *operands: Any) -> Any:
        if python_operator not in (operator.eq, operator.ne) or not isinstance(operands[1], str):
            self._refuse()
        answers = np.asarray(python_operator(self._proxy_column, operands[1]))
        return lift(answers)[self._proxy_index].item()

    def _refuse(self, *_: Any) -> Any:
        raise Untraceable("it does more with text in a loop than to compare it with a word")

    __bool__ = __hash__ = __repr__ = __format__ = __getattr__ = _refuse


def _column(array: Any, index: Any) -> Any:
    if array.dtype.kind in "UO" and array.ndim == 1 and isinstance(index, Symbol):
        return _Text(array, index)
    # To make a node of a long array takes milliseconds, and a step is traced several times.
    frozen, key = current_path().call.frozen, -id(array)
    if key not in frozen or not np.array_equal(frozen[key][1].node.value, array):
        frozen[key] = array, lift(np.ascontiguousarray(array))
        frozen[key][1].memory.locked = Untraceable("it changes an object outside the function")
    return frozen[key][1][index]


def row_of(series: Any, position: Symbol) -> Any:
    """As iterating over a Series gives it."""
    entry = _column(series.to_numpy(), position)
    return Symbol(entry.node, Kind.PYTHON_SCALAR) if isinstance(entry, Symbol) else entry


@in_library()
def looked_up(data: Any, key: Any) -> Any:
    """`data[key]` for a traced key, or None if `data` is no read-only array or column."""
    key = unwrap(key)
    if type(data) is np.ndarray:
        return None if data.flags.writeable else _column(data, key)
    if not is_pandas(data):
        return None
    is_indexer = not hasattr(data, "index")  # Such as `frame.loc` or `series.iloc`.
    table, by_position = (data.obj, data.name in ("iloc", "iat")) if is_indexer else (data, False)
    if is_indexer and table.ndim == 2 and isinstance(key, tuple) and not is_traced(key[1]):
        key, column = key
        table = table.iloc[:, column] if by_position else table[column]
    if table.ndim != 1 or not isinstance(key, Symbol) or key.ndim:
        return None
    if not by_position:
        if not np.array_equal(table.index, np.arange(len(table))):
            raise Untraceable("it looks up rows by their labels")
        defer_if(key < 0)
    return _column(table.to_numpy(), key)

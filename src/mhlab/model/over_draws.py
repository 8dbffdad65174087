"""A user's vector-valued function, applied to many draws in bounded memory."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from mhlab.arrays import Floats
from mhlab.compiler.compiling import agree
from mhlab.errors import InputError
from mhlab.model.calls import Call
from mhlab.model.row_function import RowFunction

_EXTREMES = 8  # Of this many parameters, the extreme draws are where compiled code must agree.
_BLOCK_VALUES = 2**19  # 4 MB: enough to hide the cost of a call.

Keys = tuple[tuple[Any, bool], ...]  # Into a result: each key, and whether it is an attribute.


def as_mapping(result: Any) -> Mapping[Any, Any] | None:
    """Of anything with named parts: a dict, a DataFrame, a Series, a named tuple or a dataclass."""
    if is_dataclass(result):
        return {field.name: getattr(result, field.name) for field in fields(result)}
    if hasattr(result, "_asdict"):
        return result._asdict()
    return dict(result.items()) if hasattr(result, "items") else None


def keys_to(result: Any, key: Any) -> Keys:
    return ((key, not hasattr(result, "items")),)


def _joined(result: Any, parts: tuple[Keys, ...]) -> Any:
    arrays = []
    for keys in parts:
        part = result
        for key, is_attribute in keys:
            part = getattr(part, key) if is_attribute else part[key]
        arrays.append(np.ravel(part))
    return np.concatenate(arrays) * 1.0


def _chosen(function: Any, data: Any, parts: tuple[Keys, ...], x: Any, _noise: Any) -> Any:
    return 0.0, _joined(function(x, data, None), parts)


def _whole(function: Any, data: Any, x: Any, _noise: Any) -> Any:
    return 0.0, np.ravel(np.asarray(function(x, data, None)))


def _extremes(rows: Floats) -> Floats:
    some = rows[:, :: math.ceil(rows.shape[1] / _EXTREMES)]
    return rows[np.union1d(some.argmin(axis=0), some.argmax(axis=0))]


class OverDraws:
    """The numbers that `parts` lead to in the function's result, or else the result itself."""

    def __init__(self, call: Call, width: int, parts: tuple[Keys, ...] = ((),)) -> None:
        self.call, self.width, self._parts = call, width, parts
        self._compiled: RowFunction | None = None

    def plain(self, point: Floats, rng: np.random.Generator | None = None) -> Floats:
        result = self.call(point, rng)
        try:
            return np.asarray(_joined(result, self._parts).reshape(self.width))
        except (LookupError, AttributeError, TypeError, ValueError) as error:
            raise InputError(
                f"{self.call.role} must return numbers with the same names and sizes at every "
                f"draw, and at {self.call.support.describe(point)} it does not."
            ) from error

    def compile(self, rows: Floats) -> RowFunction:
        """On first use. It is checked against Python at the extremes of `rows`."""
        if self._compiled is None:
            bound, checks = (self.call.function, self.call.data), _extremes(rows)
            if self._parts == ((),):
                self._compiled = RowFunction(_whole, bound, checks, self.width)
            else:
                self._compiled = RowFunction(_chosen, (*bound, self._parts), checks, self.width)
        return self._compiled

    def audit(self, rows: Floats) -> bool:
        """Whether it agrees with Python at further rows. If not, it goes on in Python."""
        compiled, checks = self.compile(rows), _extremes(rows)
        code = compiled.code
        with np.errstate(all="ignore"):
            found, right = (f(checks, vector_size=self.width) for f in (code.fast, code.plain))
        if code.compiled and not agree(found, right).all():
            compiled.code = code.demoted()
        return compiled.code is code

    def blocks(
        self, rows: Floats, plain: Callable[[Floats], Floats] | None = None
    ) -> Iterator[Floats]:
        """Where a value is not finite, Python has the last word, through `plain` if given."""
        plain = plain or self.plain
        compiled, step = self.compile(rows), math.ceil(_BLOCK_VALUES / self.width)
        for first in range(0, len(rows), step):
            block = rows[first : first + step]
            values = compiled(block)
            for row in np.flatnonzero(~np.isfinite(values).all(axis=1)):
                values[row] = plain(block[row])
            yield values

    def __call__(self, rows: Floats, columns: Any = slice(None)) -> Floats:
        out, done = np.empty((len(rows), np.arange(self.width)[columns].size)), 0
        for block in self.blocks(rows):
            out[done : done + len(block)] = block[:, columns]
            done += len(block)
        return out

    def totals(self, rows: Floats) -> Floats:
        return np.concatenate([block.sum(axis=1) for block in self.blocks(rows)])

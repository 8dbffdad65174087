"""A user's vector-valued function, applied to many draws in bounded memory."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from mhlab.arrays import Floats
from mhlab.compiler.compiling import agree_at, compile_function
from mhlab.compiler.routine import Code, Sizes
from mhlab.errors import InputError
from mhlab.model.calls import TERMS, Call
from mhlab.model.data import Data

_EXTREMES = 8  # Of this many parameters, the extreme draws are where compiled code must agree.
_BLOCK_VALUES = 2**19  # 4 MB: enough to hide the cost of a call.

Keys = tuple[Any, ...]  # They lead into a result, one after another.


def as_mapping(result: Any) -> Mapping[Any, Any] | None:
    """Of anything with named parts: a dict, a DataFrame, a Series, a named tuple or a dataclass."""
    if is_dataclass(result):
        return {field.name: getattr(result, field.name) for field in fields(result)}
    if hasattr(result, "_asdict"):
        return result._asdict()
    pairs = list(result.items()) if hasattr(result, "items") else None
    # An index with repeats names no parts, so such a Series is only an array.
    return None if pairs is None or len(dict(pairs)) < len(pairs) else dict(pairs)


def _joined(result: Any, parts: tuple[Keys, ...], if_masked: float | None = None) -> Any:
    arrays = []
    for keys in parts:
        part = result
        for key in keys:
            part = part[key] if hasattr(part, "items") else getattr(part, key)
        values = np.ravel(part)
        is_masked = if_masked is not None and np.ma.is_masked(values)
        arrays.append(np.ma.filled(values * 1.0, if_masked) if is_masked else values)
    return np.concatenate(arrays) * 1.0


def _row(function: Any, data: Any, parts: tuple[Keys, ...], x: Any, _noise: Any) -> Any:
    return 0.0, _joined(function(x, data, None), parts)


def _extremes(rows: Floats) -> Floats:
    some = rows[:, :: math.ceil(rows.shape[1] / _EXTREMES)]
    return rows[np.union1d(some.argmin(axis=0), some.argmax(axis=0))]


class OverDraws:
    """The numbers that `parts` lead to in the function's result, or else the result itself."""

    def __init__(self, call: Call, width: int, parts: tuple[Keys, ...] = ((),)) -> None:
        self.call, self.width, self._parts = call, width, parts
        self._code: Code | None = None

    def plain(
        self, point: Floats, rng: np.random.Generator | None = None, data: Data | None = None
    ) -> Floats:
        result = self.call(point, rng, data)
        if_masked = 0.0 if self.call.role in TERMS else np.nan  # The density skips such a term.
        try:
            return np.asarray(_joined(result, self._parts, if_masked).reshape(self.width))
        except (LookupError, AttributeError, TypeError, ValueError) as error:
            raise InputError(
                f"{self.call.role} must return numbers with the same names and sizes at every "
                f"draw, and at {self.call.support.describe(point)} it does not."
            ) from error

    def compile(self, rows: Floats) -> Code:
        """On first use. It is checked against Python at the extremes of `rows`."""
        if self._code is None:
            bound = (self.call.function, self.call.data, self._parts)
            sizes = Sizes(rows.shape[1], 0, self.width)
            self._code = compile_function(_row, bound, sizes, _extremes(rows))
        return self._code

    def audit(self, rows: Floats) -> bool:
        """Whether it agrees with Python at further rows. If not, it goes on in Python."""
        code, checks = self.compile(rows), _extremes(rows)
        with np.errstate(all="ignore"):
            found, right = (f(checks, vector_size=self.width) for f in (code.fast, code.plain))
        if code.compiled and not agree_at(code, checks, found, right).all():
            self._code = code.demoted()
        return self._code is code

    def blocks(
        self, rows: Floats, plain: Callable[[Floats], Floats] | None = None
    ) -> Iterator[Floats]:
        """Where a value is not finite, Python has the last word, through `plain` if given."""
        plain = plain or self.plain
        code, step = self.compile(rows), math.ceil(_BLOCK_VALUES / self.width)
        for first in range(0, len(rows), step):
            block = rows[first : first + step]
            if not code.compiled:
                yield np.array([plain(point) for point in block])
                continue
            out = code.fast(block, vector_size=self.width)  # Its last column is NaN in doubt.
            for row in np.flatnonzero(~np.isfinite(out).all(axis=1)):
                out[row, :-1] = plain(block[row])
            yield out[:, :-1]

    def __call__(self, rows: Floats, columns: Any = slice(None)) -> Floats:
        out, done = np.empty((len(rows), np.arange(self.width)[columns].size)), 0
        for block in self.blocks(rows):
            out[done : done + len(block)] = block[:, columns]
            done += len(block)
        return out

    def totals(self, rows: Floats) -> Floats:
        return np.concatenate([block.sum(axis=1) for block in self.blocks(rows)])

"""A user's vector-valued function, compiled and applied to many points."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mhlab.arrays import Floats
from mhlab.compiler.compiling import compile_function
from mhlab.compiler.native import apply, callee
from mhlab.compiler.routine import Sizes


class RowFunction:
    def __init__(
        self,
        body: Callable[..., tuple[Any, Any]],
        parts: tuple[Any, ...],
        checks: Floats,
        width: int,
    ) -> None:
        self.code = compile_function(body, parts, Sizes(checks.shape[1], 0, width), checks)
        self._width = width

    def __call__(self, rows: Floats) -> Floats:
        """A row of NaN stands where the function raised."""
        out = np.empty((len(rows), self._width + 1))
        with np.errstate(all="ignore"):
            apply(callee(self.code), np.ascontiguousarray(rows), out)
        return out[:, :-1]

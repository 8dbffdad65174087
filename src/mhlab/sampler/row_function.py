"""A user's vector-valued function, compiled and applied to many points."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mhlab.arrays import Floats
from mhlab.compiler.routine import NOTHING, Sizes
from mhlab.compiler.selection import compile_function
from mhlab.sampler import loop


class RowFunction:
    def __init__(
        self,
        body: Callable[..., tuple[Any, Any]],
        parts: tuple[Any, ...],
        check_points: Sequence[Floats],
        width: int,
    ) -> None:
        checks = [(point, NOTHING) for point in check_points]
        self.code = compile_function(body, parts, Sizes(check_points[0].size, 0, width), checks)
        self._width = width

    def __call__(self, rows: Floats) -> Floats:
        """A row of NaN stands where the function raised."""
        fast, values = self.code.fast, np.empty((len(rows), self._width))
        routine = (fast.address, self.code.plain.address, fast.constants, np.empty(fast.out_size))
        with np.errstate(all="ignore"):
            loop.apply_to_draws(routine, rows, values)
        return values

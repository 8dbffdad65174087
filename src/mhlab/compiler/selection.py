"""Picks the fastest form of a function that agrees with plain NumPy."""

import linecache
import math
import traceback
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mhlab.arrays import Floats
from mhlab.compiler.fused import compile_traced
from mhlab.compiler.graph import Uncompilable, Untraceable
from mhlab.compiler.routine import NOTHING, Code, Routine, Sizes, interpreted
from mhlab.compiler.sandbox import freeze
from mhlab.errors import SlowModelWarning

RELATIVE_TOLERANCE = 1e-10
ABSOLUTE_TOLERANCE = 1e-8
_already_shown: dict[Any, Any] = {}


def compile_function(
    body: Callable[..., tuple[Any, Any]],
    parts: tuple[Any, ...],
    sizes: Sizes,
    check_points: Floats,
    check_noise: Floats | None = None,
    second_choice: Callable[[], Routine] | None = None,
) -> Code:
    """Compile `body(*parts, x, noise)`, whose parts are the user's, with their function first."""
    plain = interpreted(partial(body, *parts), sizes)
    attempts = [lambda: compile_traced(partial(body, *map(freeze, parts)), sizes), second_choice]
    check = (check_points, NOTHING if check_noise is None else check_noise, sizes.vector)
    obstacles: list[BaseException] = []
    with np.errstate(all="ignore"):
        for attempt in filter(None, attempts):
            try:
                fast = attempt()
                if _agree(fast(*check), plain(*check)):
                    plain.errors.clear()
                    return Code(fast, plain)
                obstacles.append(Untraceable("compiled, it gives other values than NumPy does"))
            except (Exception, Untraceable) as obstacle:
                obstacles.append(obstacle)
                if isinstance(obstacle, Uncompilable):
                    break
    plain.errors.clear()
    _warn(parts[0], obstacles)
    return Code(plain, plain, compiled=False)


def _agree(fast: Floats, plain: Floats) -> bool:
    """Where NumPy fails or finds no density, the compiled code may give any non-finite number."""
    return all(
        not (math.isfinite(found[-1]) or math.isfinite(expected[-1]))
        or all(_close(a, b) for a, b in zip(found, expected, strict=True))
        for found, expected in zip(fast.tolist(), plain.tolist(), strict=True)
    )


def _close(a: float, b: float) -> bool:
    both_nan = math.isnan(a) and math.isnan(b)
    return both_nan or math.isclose(a, b, rel_tol=RELATIVE_TOLERANCE, abs_tol=ABSOLUTE_TOLERANCE)


def _warn(function: Any, obstacles: list[BaseException]) -> None:
    code = getattr(function, "__code__", None)
    filename, line = (code.co_filename, code.co_firstlineno) if code else ("", 0)
    reason = "the compiler does not support this line"
    for obstacle in obstacles:  # A later attempt got further, so its line wins.
        frames = traceback.extract_tb(obstacle.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == filename]
        place = getattr(obstacle, "loc", None)
        if getattr(place, "filename", "") == filename:
            lines.append(getattr(place, "line", None))
        if lines and lines[-1] != line:
            line, reason = lines[-1] or line, "the compiler does not support this line"
        if isinstance(obstacle, Untraceable):
            reason = str(obstacle)
    name = getattr(function, "__name__", type(function).__name__)
    where = f" {Path(filename).name}, line {line}: {linecache.getline(filename, line).strip()}"
    message = (
        f"{name} runs as plain Python, with the same results but more slowly, because {reason}."
        f"{where if code else ''}"
    )
    warnings.warn_explicit(message, SlowModelWarning, filename, line, registry=_already_shown)

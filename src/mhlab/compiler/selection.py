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
from numpy.typing import NDArray

from mhlab.arrays import Floats
from mhlab.compiler.graph import TooLong, Uncompilable, Untraceable
from mhlab.compiler.routine import NOTHING, Code, Form, Routine, Sizes, interpreted
from mhlab.compiler.traced import compile_traced
from mhlab.compiler.tracing.trace import Body
from mhlab.errors import SlowModelWarning

RELATIVE_TOLERANCE = 1e-9
# Sums are added in another order, which shows where large terms cancel. The number is a
# logarithm, so the most that this can do is to change a chance of acceptance by 0.002%.
NUMBER_TOLERANCE = 1e-5
VECTOR_TOLERANCE = 1e-8
_already_shown: dict[Any, Any] = {}


class _Disagrees(Untraceable):
    """Compiled, the function gives other values. That is the compiler's fault, not the user's."""


def compile_function(
    body: Body,
    parts: tuple[Any, ...],
    sizes: Sizes,
    check_points: Floats,
    check_noise: Floats | None = None,
) -> Code:
    """Compile `body(*parts, x, noise)`, whose parts are the user's, with their function first."""
    plain = interpreted(partial(body, *parts), sizes)
    check = (check_points, NOTHING if check_noise is None else check_noise, sizes.vector)
    obstacles: list[BaseException] = []
    attempts: list[tuple[Form, Callable[[], Routine]]] = [
        ("traced", partial(compile_traced, body, parts, sizes, most_nodes=_short(sizes))),
        ("numba", partial(_compile_as_written, body, parts, sizes, *check[:2])),
        ("traced", partial(compile_traced, body, parts, sizes)),
    ]

    def first_that_agrees(remaining: list[Any]) -> Code:
        for position, (form, attempt) in enumerate(remaining):
            if any(isinstance(found, Uncompilable) for found in obstacles):
                continue
            if attempt is attempts[-1][1] and not (obstacles and isinstance(obstacles[0], TooLong)):
                continue
            try:
                with np.errstate(all="ignore"):
                    _check((fast := attempt())(*check), plain(*check))
            except (Exception, Untraceable) as obstacle:
                obstacles.append(obstacle)
                continue
            finally:
                plain.errors.clear()
            if any(isinstance(found, _Disagrees) for found in obstacles):
                _warn(parts[0], obstacles, "is compiled in a slower way")
            return Code(fast, plain, form, partial(first_that_agrees, remaining[position + 1 :]))
        if remaining is attempts:
            _warn(
                parts[0], obstacles, "runs as plain Python, with the same results but more slowly"
            )
        return Code(plain, plain, "python")

    return first_that_agrees(attempts)


def _short(sizes: Sizes) -> int:
    """The most nodes for which unrolling a loop is preferred to Numba.

    It is traced anew on every call, but it has a gradient, which pays with many parameters.
    """
    return 1_000 if sizes.x <= 6 else 4_000


def _compile_as_written(*args: Any) -> Routine:
    from mhlab.compiler.as_written import compile_as_written  # Most models never need it.

    return compile_as_written(*args)


def compile_gradient(body: Body, parts: tuple[Any, ...], sizes: Sizes) -> Routine | None:
    """A row of its `out` is d number / d x, and then the number. None if `body` does not trace."""
    try:
        return compile_traced(body, parts, sizes, with_gradient=True)
    except (Exception, Untraceable):
        return None


def agree(fast: Floats, plain: Floats) -> NDArray[np.bool_]:
    """For each row of `out`, whether compiled code is right.

    It is if it gives NaN or +inf, for then NumPy is asked. And where NumPy fails or finds no
    density, it may give -inf.
    """
    with np.errstate(all="ignore"):
        allowed = VECTOR_TOLERANCE + RELATIVE_TOLERANCE * np.minimum(np.abs(fast), np.abs(plain))
        allowed[:, -1] += NUMBER_TOLERANCE
        same = (
            (np.abs(fast - plain) <= allowed) | (fast == plain) | np.isnan(fast) & np.isnan(plain)
        )
    found, expected = fast[:, -1], plain[:, -1]
    return same.all(axis=1) | ~(found < math.inf) | ~(np.isfinite(found) | np.isfinite(expected))


def _check(fast: Floats, plain: Floats) -> None:
    if (np.abs(fast - plain) <= VECTOR_TOLERANCE).all():  # As is usual, and quicker to see.
        return
    if not agree(fast, plain).all():
        raise _Disagrees("compiled, it gives other values than NumPy does")
    answered = fast[np.isfinite(plain[:, -1]), -1] < math.inf
    if answered.size and not answered.any():
        raise Untraceable("compiled, it would have to ask Python for every value")


def _warn(function: Any, obstacles: list[BaseException], outcome: str) -> None:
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
    message = f"{name} {outcome}, because {reason}.{where if code else ''}"
    warnings.warn_explicit(message, SlowModelWarning, filename, line, registry=_already_shown)

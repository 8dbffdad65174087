"""Picks the fastest form of a function that agrees with plain NumPy."""

import linecache
import math
import traceback
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mhlab.arrays import Floats, read_only
from mhlab.compiler.fused import compile_traced
from mhlab.compiler.graph import Uncompilable, Untraceable
from mhlab.compiler.routine import Function, Routine, Sizes, interpreted
from mhlab.compiler.sandbox import freeze
from mhlab.errors import SlowModelWarning

RELATIVE_TOLERANCE = 1e-10
ABSOLUTE_TOLERANCE = 1e-8


@dataclass(frozen=True)
class Compiled:
    """Wherever `fast` gives NaN, `plain` is asked, so NumPy has the last word on every error."""

    fast: Routine
    plain: Routine


def compile_function(
    body: Callable[..., tuple[Any, Any]],
    parts: tuple[Any, ...],
    sizes: Sizes,
    checks: Sequence[tuple[Floats, Floats]],
    second_choice: Callable[[], Routine] | None = None,
) -> Compiled:
    """Compile `body(*parts, x, noise)`, whose parts are the user's, with their function first."""
    function = partial(body, *parts)
    plain = interpreted(function, sizes)
    attempts = [lambda: compile_traced(partial(body, *map(freeze, parts)), sizes), second_choice]
    obstacles: list[BaseException] = []
    with np.errstate(all="ignore"):
        for attempt in filter(None, attempts):
            try:
                fast = attempt()
                if all(_agree(fast, function, sizes, *check) for check in checks):
                    return Compiled(fast, plain)
                obstacles.append(Untraceable("compiled, it gives other values than NumPy does"))
            except (Exception, Untraceable) as obstacle:
                obstacles.append(obstacle)
                if isinstance(obstacle, Uncompilable):
                    break
    warnings.warn(_explanation(parts[0], obstacles), SlowModelWarning, stacklevel=1)
    return Compiled(plain, plain)


def _agree(fast: Routine, function: Function, sizes: Sizes, x: Floats, noise: Floats) -> bool:
    number, out = fast(x, noise)
    found = [number, *out[: sizes.out]]
    try:
        number, vector = function(read_only(x), noise)
        expected = [float(number), *(np.ravel(vector) if sizes.out else ())]
    except Exception:
        return not math.isfinite(found[0])
    return all(
        math.isclose(a, b, rel_tol=RELATIVE_TOLERANCE, abs_tol=ABSOLUTE_TOLERANCE)
        or (math.isnan(a) and not math.isfinite(b))
        for a, b in zip(found, expected, strict=True)
    )


def _explanation(function: Any, obstacles: list[BaseException]) -> str:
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
    return (
        f"{name} runs as plain Python, with the same results but more slowly, because {reason}."
        f"{where if code else ''}"
    )

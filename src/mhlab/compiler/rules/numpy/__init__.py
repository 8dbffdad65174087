"""NumPy's functions and array methods, in terms of the primitives.

A function with no rule here is traced from NumPy's own source, if that is Python.
"""

from typing import Any

import numpy as np

from mhlab.compiler.tracing.registry import replaces
from mhlab.compiler.tracing.symbol import Symbol, as_array, is_traced, lift


def named(*names: str) -> Any:
    """Replace NumPy's functions of these names, and the array methods too."""
    return replaces(
        *(getattr(home, n) for n in names for home in (np, np.ndarray) if hasattr(home, n))
    )


def symbol_of(value: Any) -> Symbol:
    """A pandas object gives its values, without its labels."""
    return lift(as_array(value))


def array_of(value: Any) -> Any:
    """A symbol, or else a real array."""
    return symbol_of(value) if is_traced(value) else np.asarray(value)

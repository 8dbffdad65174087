"""Array types, and the conversion of users' numbers to them."""

import secrets
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mhlab.errors import InputError

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]


def as_floats(value: Any, what: str) -> Floats:
    """A float64 copy of `value`."""
    try:
        numbers = np.array(value, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be numbers in a regular array, not {value!r}.") from error
    if np.asarray(value).dtype.kind in "mM":  # They would count microseconds, or some other unit.
        raise InputError(f"{what} must be numbers, such as days from a start, not dates or times.")
    return numbers


def as_number(value: Any) -> Any:
    """An array of one element as that element. Anything else stays as it is."""
    return value.item() if isinstance(value, np.ndarray) and value.size == 1 else value


def as_count(value: Any, what: str, least: int) -> int:
    """A whole number; 1e4 counts as one."""
    if isinstance(value, bool) or not isinstance(value, Real) or value % 1 != 0 or value < least:
        raise InputError(f"{what} must be a whole number of at least {least}, not {value!r}.")
    return int(value)  # type: ignore[call-overload]


def as_seed(seed: Any) -> int:
    """None asks for a fresh one."""
    return secrets.randbits(63) if seed is None else as_count(seed, "seed", 0)


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    view = array.view()
    view.flags.writeable = False
    return view

"""Has NumPy draw for a whole group of chains in one call, through its C interface.

The numbers are those of the Generator's own methods. But each call of a method gives up the GIL and
waits to get it back, which made 500 short chains on two threads take a quarter longer.
"""

import ctypes
import inspect
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mhlab.arrays import Floats, Integers
from mhlab.compiler.native import call_address, inlined, machine_code

# NumPy's manual loads the same library, under "Extending via CFFI".
_NUMPY = ctypes.CDLL(inspect.getfile(np.random.Generator))
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Source(NamedTuple):
    """The addresses of a function and of some generators, which no other thread may use."""

    function: int
    generators: Integers

    @classmethod
    def of(cls, law: str, rngs: Sequence[np.random.Generator]) -> "Source":
        function = ctypes.cast(getattr(_NUMPY, f"random_standard_{law}_fill"), ctypes.c_void_p)
        generators = [_pointer_in(rng.bit_generator.capsule, b"BitGenerator") for rng in rngs]
        return cls(function.value or 0, np.array(generators))


@inlined
def fill_row(source: Source, row: int, values: Floats) -> None:
    """From that row's generator. `values` is contiguous."""
    call_address(source.function, (source.generators[row], values.size, values))


@machine_code
def _fill_rows(source: Source, rows: Floats) -> None:
    for row in range(len(rows)):
        fill_row(source, row, rows[row])


def fill_with_exponentials(rngs: Sequence[np.random.Generator], out: Floats) -> None:
    """Each generator fills its own row of `out`."""
    assert out.flags.c_contiguous
    _fill_rows(Source.of("exponential", rngs), out.reshape(len(rngs), -1))

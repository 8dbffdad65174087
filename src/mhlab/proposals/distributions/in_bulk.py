"""Has NumPy draw for a whole group of chains in one call, through its C interface.

The numbers are those of the Generator's own methods. But each call of a method gives up the GIL and
waits to get it back, which made 500 short chains on two threads take a quarter longer.
"""

import ctypes
import inspect
from collections.abc import Sequence
from functools import partial

import numpy as np

from mhlab.arrays import Floats, Integers
from mhlab.compiler.native import call_address, machine_code

# NumPy's manual loads the same library, under "Extending via CFFI".
_NUMPY = ctypes.CDLL(inspect.getfile(np.random.Generator))
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@machine_code
def _fill_rows(function: int, generators: Integers, rows: Floats) -> None:
    for row in range(len(rows)):
        call_address(function, (generators[row], rows.shape[1], rows[row]))


def _fill(function: str, rngs: Sequence[np.random.Generator], out: Floats) -> None:
    """Each generator fills its own row of `out`. No other thread may use them meanwhile."""
    generators = [_pointer_in(rng.bit_generator.capsule, b"BitGenerator") for rng in rngs]
    address = ctypes.cast(getattr(_NUMPY, function), ctypes.c_void_p).value or 0
    assert out.flags.c_contiguous
    _fill_rows(address, np.array(generators), out.reshape(len(rngs), -1))


fill_with_uniforms = partial(_fill, "random_standard_uniform_fill")
fill_with_exponentials = partial(_fill, "random_standard_exponential_fill")

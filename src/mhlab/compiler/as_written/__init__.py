"""Compiles a function as it is written, by Numba. This serves what tracing cannot: long loops.

reading       the bytecode, as Numba's IR
translation   inlines helpers, and works out whatever is constant
calls         what becomes of each call: a constant, Numba's version, or traced code
program       the one function in Numba's IR that results, and the memory that it reads
meaning       where Numba would not do what Python does
borrowed      traced code, for SciPy's functions, which Numba lacks
rehearsal     finds the shapes that traced code needs
machine       machine code, cached on disk
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from mhlab.arrays import Floats
from mhlab.compiler.as_written import meaning
from mhlab.compiler.as_written.borrowed import Site
from mhlab.compiler.as_written.calls import Translator
from mhlab.compiler.as_written.machine import machine_code
from mhlab.compiler.as_written.program import Program
from mhlab.compiler.as_written.rehearsal import rehearse
from mhlab.compiler.graph import Untraceable
from mhlab.compiler.routine import Routine, Sizes


def compile_as_written(
    body: Callable[..., Any], parts: tuple[Any, ...], sizes: Sizes, points: Floats, noise: Floats
) -> Routine:
    """Compile `body(*parts, x, noise)`. It is tried at `points` if shapes must be known."""

    def translate(sites: list[Site | None] | None) -> Translator:
        translator = Translator(program := Program(sizes), sites)
        try:
            result = translator.call(body, [*parts, program.x, program.noise], {})
            translator.call(meaning.deliver, [result, program.out, sizes.vector], {})
        except (Exception, Untraceable) as error:
            vars(error).setdefault("loc", program.place)
            raise
        program.finish()
        return translator

    translator = translate(None)
    if placeholders := translator.placeholders:
        for row, point in enumerate(points):
            with suppress(Exception):  # The function may well fail at some points.
                shocks = noise[row] if sizes.noise else noise
                rehearse(
                    translator.program, point, shocks, lambda: all(p.site for p in placeholders)
                )
        translator = translate([placeholder.site for placeholder in placeholders])
    program = translator.program
    code = machine_code(program)
    return Routine(code.address, program.constants(), program.scratch_size, (code, program.kept))

"""Prints a schedule as one LLVM function, with its loops vectorised explicitly.

Every number of the model is in `constants`, so new data of the same size reuse the code.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mhlab.arrays import Floats
from mhlab.compiler.codegen.across_rows import AcrossRows, suits_rows
from mhlab.compiler.codegen.with_loops import WithLoops
from mhlab.compiler.graph import Node, in_order
from mhlab.compiler.passes.schedule import LANES, Step

_FUNCTION = """\
define void @routine(i64 %rows, ptr %x, ptr %noise, ptr %constants, ptr noalias %out,
                     ptr noalias %scratch) nounwind {{
entry:
{variables}
%some = icmp sgt i64 %rows, 0
br i1 %some, label %start, label %done
start:
%row = phi i64 [0, %entry], [%next, %end]
{body}
br label %end
end:
%next = add i64 %row, {rows_at_once}
%more = icmp slt i64 %next, %rows
br i1 %more, label %start, label %done
done:
ret void
}}
declare i64 @llvm.smin.i64(i64, i64)
{declarations}
!0 = !{{!"branch_weights", i32 1, i32 1000}}
"""


@dataclass(frozen=True)
class Program:
    source: str
    constants: Floats  # Numbers, and the bits of pointers.
    scratch_size: int
    arrays: list[Any]  # What those point to.


def print_program(output: Node, steps: list[Step]) -> Program:
    across_rows = all(map(suits_rows, in_order([output])))
    printer = (AcrossRows if across_rows else WithLoops)(output)
    printer.run(steps)
    printer.finish()
    code = printer.code
    source = _FUNCTION.format(
        variables="\n".join(code.variables),
        body="\n".join(code.scopes[0].lines),
        rows_at_once=LANES if across_rows else 1,
        declarations="\n".join(code.declarations),
    )
    constants = np.frombuffer(bytearray().join(printer.slots))
    return Program(source, constants, printer.scratch_size, list(printer.arrays.values()))

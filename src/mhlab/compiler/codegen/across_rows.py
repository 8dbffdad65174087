"""Prints a small function so that it works on several rows at once."""

from typing import Any

import numpy as np

from mhlab.compiler.codegen.assembly import Value, integer
from mhlab.compiler.codegen.elements import Index, Printer, narrowed
from mhlab.compiler.codegen.vector_math import vector_twin
from mhlab.compiler.graph import Node, Op, Place
from mhlab.compiler.graph.primitives import CFunction
from mhlab.compiler.passes.schedule import LANES, Write, is_call

_LARGEST_ACROSS_ROWS = 6  # With no array larger than this, a vector holds rows instead.


def suits_rows(node: Node) -> bool:
    if isinstance(code := node.code, CFunction) and (code.address or not vector_twin(code.name)):
        return False  # A lone row would pay for a call in every lane.
    if is_call(node):
        return False
    indexed = node.op in (Op.GATHER, Op.SCATTER) and len(node.operands) > 1
    fixed = not indexed or node.operands[1].op is Op.CONSTANT
    return fixed and node.size <= _LARGEST_ACROSS_ROWS + (node.op in (Op.ASSEMBLE, Op.SCATTER))


class AcrossRows(Printer):
    """For a small function: all is unrolled into registers, and each lane works on its own row.

    Spare lanes repeat the last row, so a row's result never depends on how many there are.
    """

    def __init__(self, output: Node) -> None:
        super().__init__(output)
        self._cells: dict[tuple[Node, int], Value] = {}
        last = self.code.now("sub i64 %rows, 1", "i64")
        rows = [self.code.now(f"add i64 %row, {lane}", "i64") for lane in range(1, LANES)]
        self._rows = [Value("%row", "i64")]
        self._rows += [self.code.now(f"call i64 @llvm.smin.i64({r}, {last})", "i64") for r in rows]

    def _addresses(self, name: str, width: int, position: int) -> list[Value]:
        code, base = self.code, Value(f"%{name}", "ptr")
        starts = [code.address(base, code.binary("mul", row, integer(width))) for row in self._rows]
        return [code.address(start, integer(position)) for start in starts]

    def _position(self, place: Place, index: Any, offsets: Node | None) -> int:
        listed = int(offsets.value[narrowed(index, offsets)]) if offsets else 0  # type: ignore[index]
        return place.offset + listed + sum(i * s for i, s in zip(index, place.strides, strict=True))

    def read(self, source: Node, place: Place, index: Index, offsets: Node | None) -> Value:
        position = self._position(place, index, offsets)
        if source.op is Op.CONSTANT:
            return self.slot((source, position), source.value.flat[position])
        if source.op is Op.ARGUMENT:
            addresses = self._addresses(source.detail, source.size, position)
            return self.code.pack([self.code.load(address) for address in addresses])
        return self._cells.get((source, position)) or self.code.number(0.0)

    def nest(self, writes: list[Write]) -> None:
        for write in writes:
            for index in np.ndindex(write.values.shape):
                cell = write.target, self._position(write.place, index, write.index)
                value = self.element(write.values, index)
                if write.combine and cell in self._cells:
                    value = self.apply(write.combine, self._cells[cell], value)
                self._cells[cell] = value
        self.written.update(write.target for write in writes)

    def finish(self) -> None:
        for position in range(self.output.size):
            value = self.code.number(self._cells.get((self.output, position), 0.0))
            for lane, address in enumerate(self._addresses("out", self.output.size, position)):
                self.code.store(self.code.lane(value, lane), address)

"""Prints a schedule as one LLVM function, with its loops vectorised explicitly.

Every number of the model is in `constants`, so new data of the same size reuse the code.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mhlab.arrays import Floats
from mhlab.compiler.assembly import Builder, Value, integer
from mhlab.compiler.graph import Fixed, Node, Op, Place, Untraceable, in_order
from mhlab.compiler.primitives import IDENTITIES, PRIMITIVES, CFunction, Instructions, Primitive
from mhlab.compiler.schedule import LANES, Step, Write
from mhlab.compiler.vector_math import vector_twin
from mhlab.compiler.whole_arrays import address_for

_LARGEST_ACROSS_ROWS = 6  # With no array larger than this, a vector holds rows instead.
_LONG_LOOP = 64  # From here on two registers are filled at a time, which hides their latency.
_FEW_WRITES = 3  # With more in one loop, that would run out of registers.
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
!1 = distinct !{{!1, !{{!"llvm.loop.unroll.disable"}}}}
"""


@dataclass(frozen=True)
class Program:
    source: str
    constants: Floats  # Numbers, and the bits of pointers.
    scratch_size: int
    arrays: list[Any]  # What those point to.


class _Counter(NamedTuple):
    """A loop's variable: `lanes` positions from `value` on."""

    value: Value
    lanes: int


Index = tuple[int | _Counter, ...]


def print_program(output: Node, steps: list[Step]) -> Program:
    across_rows = all(map(_suits_rows, in_order([output])))
    printer = (_AcrossRows if across_rows else _AlongAxes)(output)
    for step in steps:
        if isinstance(step, Node):
            printer.call(step)
        else:
            printer.nest(step)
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


def _suits_rows(node: Node) -> bool:
    if isinstance(node.op, Primitive) and isinstance(code := node.op.code, CFunction):
        if code.address or not vector_twin(code.name):
            return False  # A lone row would pay for a call in every lane.
    elif isinstance(node.op, Primitive) and not node.elementwise:
        return False
    indexed = node.op in (Op.GATHER, Op.SCATTER) and len(node.operands) > 1
    fixed = not indexed or node.operands[1].op is Op.CONSTANT
    return fixed and node.size <= _LARGEST_ACROSS_ROWS + (node.op in (Op.ASSEMBLE, Op.SCATTER))


def _narrowed(index: Index, node: Node) -> Index:
    """The index into an operand that is broadcast."""
    ends = index[len(index) - len(node.shape) :]
    return tuple([0 if n == 1 else entry for entry, n in zip(ends, node.shape, strict=True)])


class _Printer:
    """How one element of a node is computed. Subclasses say where arrays live."""

    def __init__(self, output: Node) -> None:
        self.output, self.code = output, Builder()
        self.slots: list[bytes] = []
        self.arrays: dict[Any, Any] = {}
        self.scratch_size = 0
        self.written: set[Node] = set()
        self._slot_numbers: dict[Any, int] = {}
        self._elements: dict[tuple[Node, Index], Value] = {}

    def read(self, source: Node, place: Place, index: Index, offsets: Node | None) -> Value:
        raise NotImplementedError

    def nest(self, writes: list[Write]) -> None:
        raise NotImplementedError

    def call(self, node: Node) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        """After the last step."""

    def slot(self, key: Any, value: Any, element: str = "double") -> Value:
        """A number or a pointer that is passed in `constants`."""
        if key not in self._slot_numbers:
            self._slot_numbers[key] = len(self.slots)
            self.slots.append((np.float64 if element == "double" else np.uint64)(value).tobytes())
        address = self.code.address(Value("%constants", "ptr"), integer(self._slot_numbers[key]))
        return self.code.load(address, 1, element)

    def element(self, node: Node, index: Index) -> Value:
        if (node, index) not in self._elements:
            self._elements[node, index] = self._compute(node, index)
        return self._elements[node, index]

    def apply(self, function: Any, *values: Value) -> Value:
        code = (function if isinstance(function, Primitive) else PRIMITIVES[function]).code
        if isinstance(code, Instructions):
            return code.write(self.code, *values)
        assert isinstance(code, CFunction)
        if code.address is None:
            return self.code.library(code.name, *values)
        address = code.address() if callable(code.address) else code.address
        return self.code.foreign(self.slot(code, address, "ptr"), *values)

    def factors(self, combine: Any, node: Node, index: Index) -> list[Value]:
        """A term of a reduction; or in a sum of products its factors, to be added in one go."""
        if combine is np.add and node.function is np.multiply and node not in self.written:
            return [self.element(operand, _narrowed(index, operand)) for operand in node.operands]
        return [self.element(node, index)]

    def combine(self, function: Any, total: Value, factors: list[Value]) -> Value:
        if len(factors) == 2:
            return self.code.intrinsic("fmuladd", *factors, total)
        return self.code.number(self.apply(function, total, *factors))

    def _compute(self, node: Node, index: Index) -> Value:
        if node.op is Op.CONSTANT and node.size == 1:
            return self.slot(node, node.value.item())
        if node in self.written or not node.operands:
            return self.read(node, Place.contiguous(node.shape), index, None)
        first, *rest = node.operands
        match node.op:
            case Op.BROADCAST:
                return self.element(first, _narrowed(index, first))
            case Op.REARRANGE:
                moved = (a.position if isinstance(a, Fixed) else index[a] for a in node.detail)
                return self.element(first, tuple(moved))
            case Op.STACK:
                return self._stacked(node, index[0], index[1:])
            case Op.GATHER:
                return self.read(first, node.detail, index, rest[0] if rest else None)
            case Op.REDUCE:
                axes = zip(index, node.shape, first.shape, strict=True)
                choices = [range(length) if n == 1 else [entry] for entry, n, length in axes]
                return self._reduced(node.detail, first, list(itertools.product(*choices)))
        return self.apply(node.op, *[self.element(o, _narrowed(index, o)) for o in node.operands])

    def _reduced(self, function: Any, terms: Node, indices: list[Index]) -> Value:
        """By halves, since one long chain would leave the processor waiting."""
        if len(indices) == 1:
            return self.element(terms, indices[0])
        split = -1 if len(indices) <= 3 else len(indices) // 2
        total = self._reduced(function, terms, indices[:split])
        if split == -1:
            return self.combine(function, total, self.factors(function, terms, indices[-1]))
        return self.combine(function, total, [self._reduced(function, terms, indices[split:])])

    def _stacked(self, node: Node, layer: int | _Counter, index: Index) -> Value:
        if isinstance(layer, int):
            return self.element(node.operands[layer], index)
        code, result = self.code, self.element(node.operands[0], index)
        first = code.convert("sitofp", layer.value, "double")
        which = code.pack([code.arithmetic("fadd", first, lane) for lane in range(layer.lanes)])
        for position, part in enumerate(node.operands[1:], 1):
            chosen = code.compare("oeq", which, position)
            result = code.select(chosen, self.element(part, index), result)
        return result


class _AcrossRows(_Printer):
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
        listed = int(offsets.value[_narrowed(index, offsets)]) if offsets else 0  # type: ignore[index]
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


class _Accumulator:
    """A reduction in a register, with one running total in each lane."""

    def __init__(self, printer: _Printer, combine: Any, lanes: int) -> None:
        self.printer, self.code, self.combine, self.lanes = printer, printer.code, combine, lanes
        self.total = self.code.variable(self._filled(IDENTITIES[combine]))

    def _filled(self, number: float) -> Value:
        return self.code.spread(self.code.number(number), self.lanes)

    def add(self, terms: Node, index: Index, used: int) -> None:
        factors = self.printer.factors(self.combine, terms, index)
        self._include(
            [self.code.pad(f, used, self.lanes, IDENTITIES[self.combine]) for f in factors]
        )

    def _include(self, factors: list[Value]) -> None:
        total = self.code.reload(self.total, self.lanes)
        self.code.store(self.printer.combine(self.combine, total, factors), self.total)

    def result(self) -> Value:
        total = self.code.reload(self.total, self.lanes)
        while (half := total.lanes // 2) >= 1:
            sides = (self.code.shuffle(total, total, range(i, i + half)) for i in (0, half))
            total = self.code.number(self.printer.apply(self.combine, *sides))
        return total


class _SumOfLogs(_Accumulator):
    """Multiplies, and takes a log only when the product leaves the range where it is accurate.

    For log1p the product is held less 1, so that small terms keep all their digits.
    """

    def __init__(self, printer: _Printer, log: Any, lanes: int) -> None:
        super().__init__(printer, np.add, lanes)
        self.log = log
        self.neutral, self.least = (1.0, 1e-290) if log is np.log else (0.0, -0.99)
        self.product = self.code.variable(self._filled(self.neutral))

    def add(self, terms: Node, index: Index, used: int) -> None:
        code = self.code
        factor = code.pad(
            self.printer.element(terms.operands[0], index), used, self.lanes, self.neutral
        )
        earlier = code.reload(self.product, self.lanes)
        if self.log is np.log:
            product = code.arithmetic("fmul", earlier, factor)
        else:
            product = code.intrinsic(
                "fmuladd", earlier, code.arithmetic("fadd", factor, 1.0), factor
            )
        code.store(product, self.product)
        low, high = code.compare("ult", product, self.least), code.compare("ugt", product, 1e290)
        with code.rarely(code.logic("or", low, high)) as here:
            for part in (earlier, factor):
                self._include([self.printer.apply(self.log, here(part))])
            code.store(self._filled(self.neutral), self.product)

    def result(self) -> Value:
        product = self.code.reload(self.product, self.lanes)
        self._include([self.printer.apply(self.log, product)])
        return super().result()


class _AlongAxes(_Printer):
    """One row at a time. Arrays live in memory, and each innermost loop is vectorised."""

    def __init__(self, output: Node) -> None:
        super().__init__(output)
        self._buffers: dict[Node, Value] = {}

    def _row_of(self, name: str, width: int) -> Value:
        start = self.code.binary("mul", Value("%row", "i64"), integer(width))
        return self.code.address(Value(f"%{name}", "ptr"), start)

    def _allocate(self, size: int) -> Value:
        start = self.scratch_size
        self.scratch_size += -(-size // LANES) * LANES
        return self.code.address(Value("%scratch", "ptr"), integer(start))

    def _pointer(self, node: Node, last_axis: int | None = None, dtype: Any = np.float64) -> Value:
        """Where an array starts. A constant is laid out with the wanted axis last."""
        if node.op is Op.ARGUMENT:
            return self._row_of(node.detail, node.size)
        if node.op is not Op.CONSTANT:
            return self._buffers[node]
        if (key := (node, last_axis, dtype)) not in self.arrays:
            value = node.value if last_axis is None else np.moveaxis(node.value, last_axis, -1)
            self.arrays[key] = np.ascontiguousarray(value, dtype)
        return self.slot(key, self.arrays[key].ctypes.data, "ptr")

    def _addresses(
        self, base: Value, place: Place, index: Index, offsets: Node | None, element: str = "double"
    ) -> tuple[list[Value], int]:
        """An address for each lane; or only the first, and how many lanes lie in a row there."""
        code, fixed, lanes, lane_step = self.code, place.offset, 1, 0
        for entry, step in zip(index, place.strides, strict=True):
            if isinstance(entry, int):
                fixed += entry * step
            elif step:
                base = code.address(
                    base, code.binary("mul nsw", entry.value, integer(step)), element
                )
                lanes, lane_step = (entry.lanes, step) if entry.lanes > 1 else (lanes, lane_step)
        listed = self._integers(offsets, _narrowed(index, offsets)) if offsets else [integer(0)]
        starts = [code.address(base, offset, element) for offset in listed]
        if len(starts) == 1 and lane_step in (0, 1):
            return [code.address(starts[0], integer(fixed), element)], lanes
        return [
            code.address(starts[lane % len(starts)], integer(fixed + lane * lane_step), element)
            for lane in range(max(lanes, len(starts)))
        ], 1

    def _integers(self, node: Node, index: Index) -> list[Value]:
        code = self.code
        if node.op is not Op.CONSTANT:
            value = code.convert("fptosi", code.number(self.element(node, index)), "i32")
            return [code.lane(value, lane) for lane in range(value.lanes)]
        base, place = self._pointer(node, dtype=np.int32), Place.contiguous(node.shape)
        addresses, lanes = self._addresses(base, place, index, None, "i32")
        cells = [code.address(a, integer(lane), "i32") for a in addresses for lane in range(lanes)]
        return [code.load(cell, 1, "i32") for cell in cells]

    def read(self, source: Node, place: Place, index: Index, offsets: Node | None) -> Value:
        depths = {axis: at.value.depth for axis, at in enumerate(index) if isinstance(at, _Counter)}
        whole = not offsets and place == Place.contiguous(source.shape)
        last_axis = None
        if source.op is Op.CONSTANT and whole and depths and len(index) > 1:
            last_axis = max(depths, key=depths.__getitem__)
            order = [*(axis for axis in range(len(index)) if axis != last_axis), last_axis]
            place = Place.contiguous(tuple(source.shape[axis] for axis in order))
            index = tuple(index[axis] for axis in order)
        addresses, lanes = self._addresses(self._pointer(source, last_axis), place, index, offsets)
        return self.code.pack([self.code.load(address, lanes) for address in addresses])

    def call(self, node: Node) -> None:
        first, last = node.operands[0], node.operands[-1]
        self.arrays[node] = np.array([*first.shape, *last.shape], dtype=np.float64)
        self._buffers[node] = self._allocate(node.size)
        arguments = [self._pointer(first), self._pointer(last)]
        arguments += [self.slot(node, self.arrays[node].ctypes.data, "ptr"), self._buffers[node]]
        arguments.append(self._allocate(first.size))
        function = self.slot(address := address_for(node), address, "ptr")
        self.code.effect(f"call void {function.name}(i64 1, {', '.join(map(str, arguments))})")
        self.written.add(node)

    def nest(self, writes: list[Write]) -> None:
        for write in writes:
            if write.target not in self._buffers:
                if write.target.size >= 2**31:
                    raise Untraceable("it builds a very large array")
                size, is_output = write.target.size, write.target is self.output
                self._buffers[write.target] = (
                    self._row_of("out", size) if is_output else self._allocate(size)
                )
                if write.combine:
                    self._fill(write.target, IDENTITIES[write.combine])
        lengths = writes[0].lengths
        unrolled = sum(write.values.size for write in writes) // int(np.prod(lengths))
        wide = lengths and lengths[-1] >= _LONG_LOOP and unrolled <= _FEW_WRITES
        self._loops(writes, (), 2 * LANES if wide else LANES, {})
        self.written.update(write.target for write in writes)

    def _fill(self, target: Node, number: float) -> None:
        for counter in self._counters(target.size, LANES):
            value = self.code.spread(self.code.number(number), counter.lanes)
            self.code.store(value, self.code.address(self._buffers[target], counter.value))

    def _counters(self, length: int, lanes: int) -> Iterator[_Counter]:
        """Opens a loop over whole vectors, and then a shorter vector for what is left."""
        whole = length - length % lanes
        for start, stop, step in ((0, whole, lanes), (whole, length, length - whole)):
            if start < stop:
                with self.code.loop(start, stop, step) as value:
                    yield _Counter(value, step)

    def _indices(self, write: Write, counters: tuple[_Counter, ...]) -> Iterator[Index]:
        """Each index that the unrolled axes make. Loops that are not yet open stand at 0."""
        looped = dict(itertools.zip_longest(write.looped_axes, counters, fillvalue=0))
        axes = enumerate(write.values.shape)
        return itertools.product(*([looped[a]] if a in looped else range(n) for a, n in axes))

    def _loops(
        self,
        writes: list[Write],
        counters: tuple[_Counter, ...],
        lanes: int,
        accumulators: dict[Write, list[_Accumulator]],
    ) -> None:
        lengths, depth = writes[0].lengths, len(counters)
        if depth == len(lengths):
            self._body(writes, counters, accumulators)
            return
        # A write whose place does not move in the remaining loops gathers in registers.
        started = {
            write: self._accumulators(write, counters, lanes)
            for write in writes
            if write.combine and not write.index and write not in accumulators
            if not any(write.place.strides[axis] for axis in write.looped_axes[depth:])
        }
        for counter in self._counters(lengths[depth], lanes if depth == len(lengths) - 1 else 1):
            self._loops(writes, (*counters, counter), lanes, accumulators | started)
        for write, registers in started.items():
            indices = dict(zip(registers, self._indices(write, counters), strict=True))
            for register, index in indices.items():
                self._put(write, index, register.result())

    def _accumulators(self, write: Write, counters: Any, lanes: int) -> list[_Accumulator]:
        """One for each unrolled index, shared among those that go to the same place."""
        log = write.values.function if write.values not in self.written else None
        logs = write.combine is np.add and log in (np.log, np.log1p)
        by_place: dict[Any, _Accumulator] = {}
        registers = []
        for index in self._indices(write, counters):
            place = tuple(i for i, step in zip(index, write.place.strides, strict=True) if step)
            if place not in by_place:
                kind = _SumOfLogs if logs else _Accumulator
                by_place[place] = kind(self, log if logs else write.combine, lanes)
            registers.append(by_place[place])
        return registers

    def _body(self, writes: list[Write], counters: Any, accumulators: dict[Write, Any]) -> None:
        for write in writes:
            for position, index in enumerate(self._indices(write, counters)):
                if write in accumulators:
                    accumulators[write][position].add(write.values, index, counters[-1].lanes)
                else:
                    self._put(write, index, self.element(write.values, index))

    def _put(self, write: Write, index: Index, value: Value) -> None:
        code, value = self.code, self.code.number(value)
        base = self._buffers[write.target]
        addresses, lanes = self._addresses(base, write.place, index, write.index)
        if write.combine and len(addresses) == lanes == 1:  # Every lane adds to the same cell.
            addresses *= max((at.lanes for at in index if isinstance(at, _Counter)), default=1)
        for lane, address in enumerate(addresses):
            part = code.spread(value, lanes) if lanes > 1 else code.lane(value, lane)
            if write.combine:
                part = code.number(self.apply(write.combine, code.reload(address, lanes), part))
            code.store(part, address)

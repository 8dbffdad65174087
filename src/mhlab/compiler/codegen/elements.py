"""Prints how one element of a node is computed, which is the same however loops are laid out."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from mhlab.compiler.codegen.assembly import Builder, Value, integer
from mhlab.compiler.graph import Fixed, Node, Op, Place
from mhlab.compiler.graph.primitives import PRIMITIVES, CFunction, Instructions, Primitive
from mhlab.compiler.passes.schedule import Step, Write


class Counter(NamedTuple):
    """A loop's variable: `lanes` positions from `value` on."""

    value: Value
    lanes: int


Index = tuple[int | Counter, ...]


def narrowed(index: Index, node: Node) -> Index:
    """The index into an operand that is broadcast."""
    ends = index[len(index) - len(node.shape) :]
    return tuple([0 if n == 1 else entry for entry, n in zip(ends, node.shape, strict=True)])


class Printer:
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

    def run(self, steps: list[Step]) -> None:
        for step in steps:
            if isinstance(step, Node):
                self.call(step)
            else:
                self.nest(step)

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
            return [self.element(operand, narrowed(index, operand)) for operand in node.operands]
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
                return self.element(first, narrowed(index, first))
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
        return self.apply(node.op, *[self.element(o, narrowed(index, o)) for o in node.operands])

    def _reduced(self, function: Any, terms: Node, indices: list[Index]) -> Value:
        """By halves, since one long chain would leave the processor waiting."""
        if len(indices) == 1:
            return self.element(terms, indices[0])
        split = -1 if len(indices) <= 3 else len(indices) // 2
        total = self._reduced(function, terms, indices[:split])
        if split == -1:
            return self.combine(function, total, self.factors(function, terms, indices[-1]))
        return self.combine(function, total, [self._reduced(function, terms, indices[split:])])

    def _stacked(self, node: Node, layer: int | Counter, index: Index) -> Value:
        if isinstance(layer, int):
            return self.element(node.operands[layer], index)
        code, result = self.code, self.element(node.operands[0], index)
        first = code.convert("sitofp", layer.value, "double")
        which = code.pack([code.arithmetic("fadd", first, lane) for lane in range(layer.lanes)])
        for position, part in enumerate(node.operands[1:], 1):
            chosen = code.compare("oeq", which, position)
            result = code.select(chosen, self.element(part, index), result)
        return result

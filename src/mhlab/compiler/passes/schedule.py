"""Decides which arrays are kept in memory, and which loops compute them.

Every other node is computed where it is used, an element at a time. Writes that run over the
same lengths share one loop, which is how a density and its gradient come to make a single pass.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mhlab.compiler.graph import SHORT, Node, Op, Place, in_order
from mhlab.compiler.graph.primitives import CFunction, WholeArrays

LANES = 4  # Elements in a vector register.
_MOST_UNROLLED = 160  # Copies of a loop's body. More take long to compile, and gain nothing.
_LONGEST_CHAIN = 60  # Of nodes computed in place, which the printer follows by recursion.
_ALWAYS_AFFORDABLE = 2**16  # Elements. A larger array is kept only if the data are as large.


@dataclass(frozen=True, eq=False)
class Write:
    """Each element of `values` goes to its place in `target`: combined with it, or in its stead."""

    target: Node
    values: Node
    place: Place
    index: Node | None = None
    combine: Any = None

    @property
    def inputs(self) -> tuple[Node, ...]:
        return (self.values, self.index) if self.index else (self.values,)

    @cached_property
    def looped_axes(self) -> tuple[int, ...]:
        """Outermost first. The last is vectorised, and the other axes are unrolled."""
        shape = self.values.shape
        least = SHORT + 1 if max(shape, default=0) > SHORT else LANES
        looped = [axis for axis, n in enumerate(shape) if n >= least]
        for axis in sorted(set(range(len(shape))) - set(looped), key=lambda a: -shape[a]):
            if self.values.size // math.prod(shape[a] for a in looped) > _MOST_UNROLLED:
                looped.insert(0, axis)
        return tuple(looped)

    @cached_property
    def lengths(self) -> tuple[int, ...]:
        return tuple(self.values.shape[axis] for axis in self.looped_axes)


Step = list[Write] | Node  # One nest of loops, or one node that works on whole arrays.


def schedule(outputs: Sequence[Node], known: Collection[Node] = ()) -> list[Step]:
    """The steps that store `outputs`. Whatever is `known` is stored already."""
    order = in_order(outputs, known)
    stored, costly = _choose_stored(order, {*outputs, *known})
    needs: dict[Node, frozenset[Node]] = {}  # The stored nodes that computing a node reads.

    def read_by(nodes: tuple[Node, ...]) -> frozenset[Node]:
        return frozenset().union(*([n] if n in stored else needs[n] for n in nodes))

    for node in order:
        needs[node] = read_by(node.operands)
    pending = {
        write: needs[node] if write.values is node else read_by(write.inputs)
        for node in order
        if node in stored
        for write in _writes(node)
    }
    calls = [node for node in order if is_call(node)]
    writes_left = Counter(write.target for write in pending)
    given = [*known, *(node for node in order if not node.operands or node.op is Op.RESULT)]
    affordable = max([_ALWAYS_AFFORDABLE, *(node.size for node in given)])
    worth_keeping = {node for node in costly if node.size <= affordable}
    done = set(known)
    steps: list[Step] = []
    while pending or calls:
        if call := next((node for node in calls if needs[node] <= done), None):
            calls.remove(call)
            steps.append(call)
            done.add(call)
            continue
        nest = _next_nest(pending, done)
        for write in nest:
            del pending[write]
        extra = list(map(_copy, _shared(nest, pending, done, worth_keeping)))
        steps.append(nest + extra)
        writes_left.subtract(write.target for write in nest)
        done.update(write.target for write in nest + extra if not writes_left[write.target])
    return steps


def is_call(node: Node) -> bool:
    return isinstance(node.code, WholeArrays) or node.op in (Op.UPDATE, Op.LOOP, Op.RESULT)


def _choose_stored(order: list[Node], stored: set[Node]) -> tuple[set[Node], set[Node]]:
    """The nodes that must be stored, and those among the rest that are costly to compute twice."""
    costly: set[Node] = set()
    depths: dict[Node, int] = {}
    for node in order:
        if node.op is Op.GATHER or is_call(node):
            sources = node.operands[:1] if node.op is Op.GATHER else node.operands
            stored.update(source for source in sources if source.operands)
        elif node.elementwise or node.op is Op.BROADCAST:
            for operand in costly.intersection(node.operands):
                repeats = node.size // operand.size
                if operand.size >= LANES and repeats > (1 if operand.size <= SHORT else SHORT):
                    stored.add(operand)
        inline = [operand for operand in node.operands if operand not in stored]
        depths[node] = 1 + max((depths[operand] for operand in inline), default=0)
        too_deep = depths[node] > _LONGEST_CHAIN and node.op is not Op.SCATTER
        if too_deep or node.op is Op.ASSEMBLE or is_call(node) or _is_long_reduction(node):
            stored.add(node)
        elif node.size > 1 and (_costs_much(node) or not costly.isdisjoint(inline)):
            costly.add(node)
    return stored, costly


def _is_long_reduction(node: Node) -> bool:
    """A short one is unrolled where it is used, as in a product with a few columns."""
    terms = node.operands[0].size // node.size if node.op is Op.REDUCE else 0
    return terms > min(SHORT, max(node.size, LANES - 1))


def _costs_much(node: Node) -> bool:
    if node.code:
        return isinstance(node.code, CFunction) or getattr(node.code, "costly", False)
    return node.op is Op.REDUCE or (node.op is Op.GATHER and len(node.operands) > 1)


def _copy(node: Node) -> Write:
    return Write(node, node, Place.contiguous(node.shape))


def _writes(node: Node) -> list[Write]:
    if node.op is Op.REDUCE:
        return [Write(node, node.operands[0], Place.contiguous(node.shape), None, node.detail)]
    if node.op is Op.ASSEMBLE:
        combine = None if node.detail else np.add
        return [
            Write(node, values, piece.detail, next(iter(index), None), combine)
            for piece in node.operands
            for values, *index in [piece.operands]
        ]
    return [] if is_call(node) else [_copy(node)]


def _next_nest(pending: dict[Write, frozenset[Node]], done: set[Node]) -> list[Write]:
    """A large loop waits as long as it can, so that more writes are ready to share it."""
    ready, waiting = defaultdict(list), set()
    for write, needed in pending.items():
        if needed <= done:
            ready[write.lengths].append(write)
        else:
            waiting.add(write.lengths)
    return ready[min(ready, key=lambda lengths: (lengths in waiting, math.prod(lengths)))]


def _shared(
    nest: list[Write], pending: Collection[Write], done: set[Node], worth_keeping: set[Node]
) -> list[Node]:
    """The last nodes that this nest computes and could keep, and that later ones would redo."""
    if not nest[0].lengths:
        return []
    computed = set(in_order([node for write in nest for node in write.inputs], known=done))
    computed -= {write.target for write in nest}
    fitting = {node for node in computed & worth_keeping if _copy(node).lengths == nest[0].lengths}
    if not fitting:  # As is usual. The search below would make an unrolled loop quadratic.
        return []
    known = done | computed | {write.target for write in nest}
    inputs = [node for write in pending for node in write.inputs]
    wanted = inputs + [operand for node in in_order(inputs, known) for operand in node.operands]
    return [node for node in dict.fromkeys(wanted) if node in fitting]

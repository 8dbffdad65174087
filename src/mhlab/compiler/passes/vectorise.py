"""Moves work out of a loop, and does it for all steps at once, as array code.

Only a recurrence must go step by step. A sum of logs can be taken afterwards, from the states'
histories, and what depends on the index alone can be computed beforehand.
"""

from collections.abc import Iterable

import numpy as np

from mhlab.compiler import graph
from mhlab.compiler.graph import FLOAT, Fixed, Node, Op, Place, apply, constant, in_order, updates
from mhlab.compiler.graph.indices import Affine, affine, times
from mhlab.compiler.graph.loops import SMALL, Loop, State, substitution, variable
from mhlab.compiler.graph.primitives import IDENTITIES, CFunction
from mhlab.compiler.passes.adjoint import recording, with_tape


def last_values(loop: Loop) -> dict[Node, Node]:
    """For each variable, a node for its value after the loop."""
    if loop.running or loop.count < 2:
        loop = with_tape(loop)
        return {state.variable: loop.last(state.variable) for state in loop.states}
    batch = _Batch(loop)
    moved = {state.variable: batch.last_value(state) for state in batch.movable}
    loop = with_tape(batch.hoisted(loop.with_states([*loop.states, *batch.records])))
    filled_in = substitution(
        {_history_of(s.variable, loop): loop.history(s.variable) for s in loop.states}
    )
    last = {state.variable: loop.last(state.variable) for state in loop.states}
    return last | {variable: filled_in(node) for variable, node in moved.items()}


def _history_of(state: Node, loop: Loop) -> Node:
    """Stands for a history until the loop has all its states."""
    label, shape = ("history", state.detail.label), (loop.count + 1, *state.shape)
    return variable(loop.depth, label, shape, state.dtype)


class _Batch:
    """Gives the nodes of a step a first axis, with a row for each step."""

    def __init__(self, loop: Loop) -> None:
        self.loop, self.count = loop, loop.count
        self.records: list[State] = []
        self._rows: dict[Node, Node] = {}
        self._varying = set(loop.step)
        self._terms = {state: self._term(state) for state in loop.states}
        self.movable = [s for s in loop.states if self._terms[s] or self._only_fills(s)]
        read = {operand for node in loop.step for operand in node.operands}
        recurring = (s for s in loop.states if s.variable in read and s not in self.movable)
        stateful = self._depending_on(state.variable for state in loop.states)
        self._in_recurrence = stateful.intersection(
            in_order((state.following for state in recurring), loop.invariants)
        )

    def _depending_on(self, variables: Iterable[Node]) -> set[Node]:
        found = set(variables)
        for node in self.loop.step:
            if not found.isdisjoint(node.operands):
                found.add(node)
        return found

    def _term(self, state: State) -> Node | None:
        """If each step only adds something to this state, or `or`s something in: that something."""
        combine, holding = _combining(state), self._depending_on([state.variable])
        nothing = constant(state.variable.dtype.type(IDENTITIES[combine]))
        terms = {state.variable: nothing}
        for node in self.loop.step if state.variable.size <= SMALL else ():
            can_hold = {combine: (0, 1), np.subtract: (0,), np.where: (1, 2)}.get(node.function, ())
            held = [position for position, o in enumerate(node.operands) if o in holding]
            once = len(held) == (2 if node.function is np.where else 1)
            if once and all(i in can_hold and node.operands[i] in terms for i in held):
                operands = (terms.get(operand, operand) for operand in node.operands)
                terms[node] = apply(node.function, *operands, dtype=node.dtype)
        return terms.get(state.following)

    def _only_fills(self, state: State) -> bool:
        """Whether each step writes its own part of this state, and reads none of it."""
        if state.following.op is not Op.UPDATE:
            return False
        array, values, index = state.following.operands
        if array is not state.variable or values in self._depending_on([array]):
            return False
        stride = abs(self._stride(index)[0])
        steps = [abs(step) for step in state.following.detail.strides]
        span = sum(step * (n - 1) for step, n in zip(steps, values.shape, strict=True))
        interleaved = all(step >= stride * self.count for step in steps if step)
        return values.size <= SMALL and stride > 0 and (stride > span or interleaved)

    def _stride(self, index: Node) -> tuple[int, Node]:
        """If `index` moves evenly: how far at each step, and its start. Else a stride of 0."""
        factors, shift = affine(index)
        stride = factors.pop(self.loop.index, 0)
        is_even = not index.shape and not any(node in self.loop.step for node in factors)
        return stride if is_even else 0, Affine(factors, shift).node

    def last_value(self, state: State) -> Node:
        shape, dtype = state.variable.shape, state.variable.dtype
        term = self._terms[state]
        if term:
            terms = self._all_rows(graph.broadcast(term, shape))
            total = graph.reduce(_combining(state), terms, (1, *shape), dtype)
            return apply(_combining(state), state.first, graph.reshape(total, shape), dtype=dtype)
        (_, values, index), (offset, strides) = state.following.operands, state.following.detail
        stride, start = self._stride(index)
        place = Place(offset, (stride, *strides))
        return updates.update(state.first, self._all_rows(values), place, start)

    def hoisted(self, loop: Loop) -> Loop:
        """The loop, with its costly work on the index alone looked up in arrays."""
        possible = {self.loop.index}
        costly: set[Node] = set()
        for node in self.loop.step:
            operands = [operand for operand in node.operands if operand in self.loop.step]
            if node.operands and self._has_rule(node) and possible.issuperset(operands):
                possible.add(node)
                if _is_costly(node) or not costly.isdisjoint(operands):
                    costly.add(node)
        used = [operand for node in loop.step if node not in possible for operand in node.operands]
        used += [state.following for state in loop.states]
        looked_up = {
            node: graph.gather(
                self._all_rows(node),
                Place.contiguous(node.shape),
                node.shape,
                times(loop.index, node.size),
            )
            for node in used
            if node in costly and node.dtype == FLOAT
        }
        return loop.substituted(looked_up)

    def _has_rule(self, node: Node) -> bool:
        varying = [operand for operand in node.operands if operand in self._varying]
        if any(part.size > SMALL for part in (node, *varying)):
            return False
        if node.op is Op.GATHER:
            return node.operands[0] not in varying or len(node.operands) == 1
        return node.elementwise or node.op in (Op.BROADCAST, Op.REDUCE, Op.REARRANGE)

    def _all_rows(self, root: Node) -> Node:
        """`root` is a node of the step, or is made of such nodes."""
        order = in_order([root], self.loop.invariants)
        for node in order:
            if not self._varying.isdisjoint(node.operands):
                self._varying.add(node)
        order, needed = [node for node in order if node in self._varying], {root}
        for node in reversed(order):
            if node in needed and self._is_computed(node) and not self._is_slice(node):
                needed.update(node.operands)
        for node in order:
            if node in needed and node not in self._rows:
                self._rows[node] = (self._computed if self._is_computed(node) else self._read)(node)
        return self._rows.get(root) or graph.broadcast(root, (self.count, *root.shape))

    def _is_slice(self, node: Node) -> bool:
        """Such as `y[t - 1]`, whose rows are a slice of `y`."""
        is_indexed = node.op is Op.GATHER and len(node.operands) > 1
        return is_indexed and bool(self._stride(node.operands[1])[0])

    def _is_computed(self, node: Node) -> bool:
        return node not in self._in_recurrence and self._has_rule(node)

    def _read(self, node: Node) -> Node:
        """From a history."""
        if node is self.loop.index:
            return constant(np.arange(self.count))
        skipped, state = 0, node
        if node.op is not Op.VARIABLE:
            making = [s for s in self.loop.states if s.following is node and s not in self.movable]
            if not making:
                self.records.append(recording(node, ("record", len(self.records)), self.loop.depth))
            skipped, state = node.size, (making or self.records)[-1].variable
        shape = (self.count, *node.shape)
        return graph.view(_history_of(state, self.loop), Place.contiguous(shape, skipped), shape)

    def _computed(self, node: Node) -> Node:
        shape, first = (self.count, *node.shape), node.operands[0]

        def aligned(operand: Node) -> Node:
            if operand not in self._varying:
                return operand
            own = graph.aligned(operand.shape, len(node.shape))
            return graph.reshape(self._rows[operand], (self.count, *own))

        if node.op is Op.BROADCAST:
            return graph.broadcast(aligned(first), shape)
        if node.op is Op.REARRANGE:
            axes = (0, *(axis if isinstance(axis, Fixed) else axis + 1 for axis in node.detail))
            return graph.make(node.op, (self._rows[first],), shape, node.dtype, axes)
        if node.op is not Op.GATHER:
            operands = tuple(map(aligned, node.operands))
            return graph.make(node.op, operands, shape, node.dtype, node.detail)
        offset, strides = node.detail
        if first in self._varying:
            return graph.view(self._rows[first], Place(offset, (first.size, *strides)), shape)
        stride, start = self._stride(node.operands[1])
        if stride:
            return updates.read(first, Place(offset, (stride, *strides)), shape, start)
        return graph.gather(first, Place(offset, (0, *strides)), shape, aligned(node.operands[1]))


def _combining(state: State) -> np.ufunc:
    return np.logical_or if state.variable.dtype == graph.BOOL else np.add


def _is_costly(node: Node) -> bool:
    """Reading a large array counts, since the adjoint would hold a cotangent of that size."""
    if node.op is Op.GATHER:
        return node.operands[0].op is not Op.CONSTANT and node.operands[0].size > SMALL
    return isinstance(getattr(node.op, "code", None), CFunction)

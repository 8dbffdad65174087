"""Moves work out of a loop, and does it for all steps at once, as array code.

Only a recurrence must go step by step. What depends on the index alone can be computed beforehand,
and a sum of logs can be taken afterwards, from the states' histories. A node's "rows" are its
values at all steps, along a new first axis.
"""

from collections.abc import Mapping

import numpy as np

from mhlab.compiler import graph
from mhlab.compiler.graph import FLOAT, Fixed, Node, Op, Place, apply, constant, in_order, updates
from mhlab.compiler.graph.indices import Affine, affine
from mhlab.compiler.graph.loops import SMALL, Loop, State
from mhlab.compiler.graph.primitives import IDENTITIES, CFunction
from mhlab.compiler.passes.adjoint import recording, row, with_tape


def last_values(loop: Loop) -> dict[Node, Node]:
    """For each variable, a node for its value after the loop."""
    if loop.running or loop.count < 2:
        loop = with_tape(loop)
        return {state.variable: loop.last(state.variable) for state in loop.states}
    rows = {loop.index: constant(np.arange(loop.count))}
    loop = _hoisted(loop, dict(rows))
    terms = {state: term for state in loop.states if (term := _term(loop, state))}
    fills = {s: s.following.operands[1] for s in loop.states if _only_fills(loop, s)}
    loop = _with_histories(loop, terms | fills, rows)
    last = {state.variable: loop.last(state.variable) for state in loop.states}
    for state, term in terms.items():
        own, combine = state.variable, _combining(state)
        total = graph.reduce(combine, _rows(loop, term, rows), own.shape, own.dtype)
        last[own] = apply(combine, state.first, total, dtype=own.dtype)
    for state, values in fills.items():
        stride, start = _stride(loop, state.following.operands[2])
        place = Place(state.following.detail.offset, (stride, *state.following.detail.strides))
        last[state.variable] = updates.update(state.first, _rows(loop, values, rows), place, start)
    return last


def _hoisted(loop: Loop, rows: dict[Node, Node]) -> Loop:
    """The loop, with its costly work on the index alone looked up in arrays."""
    possible = {loop.index}
    for node in loop.step:
        if _has_rule(loop, node) and possible.issuperset(loop.step.keys() & node.operands):
            possible.add(node)
    costly = possible & graph.depending_on(filter(_is_costly, possible), loop.step).keys()
    used = [operand for node in loop.step if node not in possible for operand in node.operands]
    used += [state.following for state in loop.states]
    wanted = (node for node in used if node in costly and node.dtype == FLOAT)
    return loop.substituted({node: row(_rows(loop, node, rows), loop.index) for node in wanted})


def _is_costly(node: Node) -> bool:
    """Reading a large array counts, since the adjoint would hold a cotangent of that size."""
    if node.op is Op.GATHER:
        return node.operands[0].op is not Op.CONSTANT and node.operands[0].size > SMALL
    return isinstance(node.code, CFunction)


def _combining(state: State) -> np.ufunc:
    return np.logical_or if state.variable.dtype == graph.BOOL else np.add


def _term(loop: Loop, state: State) -> Node | None:
    """If each step only adds something to this state, or `or`s something in: that something."""
    combine, holding = _combining(state), graph.depending_on([state.variable], loop.step)
    terms = {state.variable: constant(state.variable.dtype.type(IDENTITIES[combine]))}
    for node in loop.step if state.variable.size <= SMALL else ():
        can_hold = {combine: (0, 1), np.subtract: (0,), np.where: (1, 2)}.get(node.function, ())
        held = [position for position, o in enumerate(node.operands) if o in holding]
        once = len(held) == (2 if node.function is np.where else 1)
        if once and all(i in can_hold and node.operands[i] in terms for i in held):
            operands = (terms.get(operand, operand) for operand in node.operands)
            terms[node] = apply(node.function, *operands, dtype=node.dtype)
    term = terms.get(state.following)
    return term and graph.broadcast(term, state.variable.shape)


def _only_fills(loop: Loop, state: State) -> bool:
    """Whether each step writes its own part of this state, and reads none of it."""
    if state.following.op is not Op.UPDATE:
        return False
    array, values, index = state.following.operands
    if array is not state.variable or values in graph.depending_on([array], loop.step):
        return False
    stride = abs(_stride(loop, index)[0])
    steps = [abs(step) for step in state.following.detail.strides]
    span = sum(step * (n - 1) for step, n in zip(steps, values.shape, strict=True))
    interleaved = all(step >= stride * loop.count for step in steps if step)
    return values.size <= SMALL and stride > 0 and (stride > span or interleaved)


def _stride(loop: Loop, index: Node) -> tuple[int, Node]:
    """If `index` moves evenly: how far at each step, and its start. Else a stride of 0."""
    factors, shift = affine(index)
    stride = factors.pop(loop.index, 0)
    is_even = not index.shape and loop.step.keys().isdisjoint(factors)
    return stride if is_even else 0, Affine(factors, shift).node


def _with_histories(loop: Loop, moved: Mapping[State, Node], rows: dict[Node, Node]) -> Loop:
    """The loop records what the moved work needs from the recurrence. That is put into `rows`."""
    staying = [state for state in loop.states if state not in moved]
    read = {operand for node in loop.step for operand in node.operands}
    recurrence = in_order((s.following for s in staying if s.variable in read), loop.invariants)
    inside = graph.depending_on((s.variable for s in loop.states), loop.step).keys() & recurrence
    inside |= {node for node in loop.step if not _has_rule(loop, node)}
    outside = in_order(moved.values(), inside | loop.invariants.keys())
    needed = {*moved.values(), *(operand for node in outside for operand in node.operands)}
    wanted = [node for node in loop.step if node in needed & inside and node is not loop.index]
    makers = {state.following: state for state in staying}
    unmade = [node for node in wanted if node.operands and node not in makers]
    records = {node: recording(node, ("record", i), loop.depth) for i, node in enumerate(unmade)}
    loop = with_tape(loop.with_states([*loop.states, *records.values()]))
    for node in wanted:
        # A history starts with the state before the first step.
        own, skipped = (
            ((makers | records)[node].variable, node.size) if node.operands else (node, 0)
        )
        shape = (loop.count, *node.shape)
        rows[node] = graph.view(loop.history(own), Place.contiguous(shape, skipped), shape)
    return loop


def _has_rule(loop: Loop, node: Node) -> bool:
    """Whether its rows can be computed from those of its operands."""
    varying = loop.step.keys() & node.operands
    if any(part.size > SMALL for part in (node, *varying)):
        return False
    if node.op is Op.GATHER:
        return node.operands[0] not in varying or len(node.operands) == 1
    return node.elementwise or node.op in (Op.BROADCAST, Op.REDUCE, Op.REARRANGE)


def _rows(loop: Loop, root: Node, rows: dict[Node, Node]) -> Node:
    """`rows` has those that are known, and gains those on the way to `root`."""
    for node in in_order([root], rows.keys() | loop.invariants.keys()):
        if not rows.keys().isdisjoint(node.operands):
            rows[node] = _by_rule(loop, node, rows)
    return rows.get(root) or graph.broadcast(root, (loop.count, *root.shape))


def _by_rule(loop: Loop, node: Node, rows: dict[Node, Node]) -> Node:
    shape, first = (loop.count, *node.shape), node.operands[0]

    def aligned(operand: Node) -> Node:
        own = (loop.count, *graph.aligned(operand.shape, len(node.shape)))
        return graph.reshape(rows[operand], own) if operand in rows else operand

    if node.op is Op.BROADCAST:
        return graph.broadcast(aligned(first), shape)
    if node.op is Op.REARRANGE:
        axes = (0, *(axis if isinstance(axis, Fixed) else axis + 1 for axis in node.detail))
        return graph.make(node.op, (rows[first],), shape, node.dtype, axes)
    if node.op is not Op.GATHER:
        operands = tuple(map(aligned, node.operands))
        return graph.make(node.op, operands, shape, node.dtype, node.detail)
    offset, strides = node.detail
    if first in rows:
        return graph.view(rows[first], Place(offset, (first.size, *strides)), shape)
    stride, start = _stride(loop, node.operands[1])
    if stride:  # Such as `y[t - 1]`, whose rows are a slice of `y`.
        return updates.read(first, Place(offset, (stride, *strides)), shape, start)
    return graph.gather(first, Place(offset, (0, *strides)), shape, aligned(node.operands[1]))

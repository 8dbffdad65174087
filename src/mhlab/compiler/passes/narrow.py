"""Lets an inner loop carry only the part of an array that it uses, such as row `i` of `v[i, t]`.

A loop copies each state once. Without this, an outer loop would pay for a whole array at each step.
"""

import math
from typing import NamedTuple

from mhlab.compiler import graph
from mhlab.compiler.graph import Node, Op, Place, updates
from mhlab.compiler.graph.indices import Affine, affine, bounds
from mhlab.compiler.graph.loops import SMALL, Loop, State, substitution, variable
from mhlab.compiler.passes.vectorise import last_values


class _Access(NamedTuple):
    """A read or a write. Its index is `start`, which no step changes, plus `moving`."""

    node: Node
    start: Node
    moving: Affine
    low: float  # The least and the greatest position that it may touch, counted from `start`.
    high: float


def last_values_by_parts(loop: Loop) -> dict[Node, Node]:
    """As `last_values`."""
    for state in loop.states if loop.depth else ():
        if accesses := _accesses(loop, state):
            return _narrowed(loop, state, accesses)
    return last_values(loop)


def _accesses(loop: Loop, state: State) -> list[_Access]:
    """All that the step does with a large state. None, unless they keep to a part of it."""
    base, changes = updates.chain(state.following)
    versions = {base, *changes}
    if base is not state.variable or base.size <= SMALL:
        return []
    if any(other.following in versions for other in loop.states if other != state):
        return []
    accesses = []
    for node in loop.step:
        if versions.isdisjoint(node.operands):
            continue
        is_read = node.op is Op.GATHER and len(node.operands) == 2 and not node.operands[1].shape
        if not (is_read or node in versions) or not versions.isdisjoint(node.operands[1:]):
            return []
        accesses.append(_access(loop, node))
    if len({access.start for access in accesses}) != 1:
        return []
    span = max(access.high for access in accesses) - min(access.low for access in accesses)
    return accesses if 2 * span < base.size * _spacing(accesses) else []


def _access(loop: Loop, node: Node) -> _Access:
    (factors, shift), (offset, strides) = affine(node.operands[-1]), node.detail
    moving = Affine({n: f for n, f in factors.items() if n in loop.step}, shift + offset)
    start = Affine({n: f for n, f in factors.items() if n not in loop.step}, 0).node
    shape = node.shape if node.op is Op.GATHER else node.operands[1].shape
    reaches = [stride * (n - 1) for stride, n in zip(strides, shape, strict=True)]
    low, high = bounds(moving.node)
    low, high = low + sum(min(r, 0) for r in reaches), high + sum(max(r, 0) for r in reaches)
    return _Access(node, start, moving, low, high)


def _spacing(accesses: list[_Access]) -> int:
    """Of the positions that are touched. In a column it is the length of a row."""
    gaps = [access.moving.shift - accesses[0].moving.shift for access in accesses]
    for access in accesses:
        gaps += [*access.moving.factors.values(), *access.node.detail.strides]
    return math.gcd(*gaps) or 1


def _narrowed(loop: Loop, state: State, accesses: list[_Access]) -> dict[Node, Node]:
    spacing, start = _spacing(accesses), accesses[0].start
    low, high = int(min(a.low for a in accesses)), int(max(a.high for a in accesses))
    place, shape = Place(low, (spacing,)), ((high - low) // spacing + 1,)
    part = variable(loop.depth, ("part", state.variable.detail.label), shape, state.variable.dtype)
    moved = {state.variable: part}
    for node, _, (factors, shift), _, _ in accesses:
        rebuilt = substitution(moved, loop.invariants)
        index = rebuilt(Affine({n: f // spacing for n, f in factors.items()}, 0).node)
        at = Place((shift - low) // spacing, tuple(s // spacing for s in node.detail.strides))
        array = moved[node.operands[0]]
        if node.op is Op.GATHER:
            moved[node] = graph.gather(array, at, node.shape, index)
        else:
            moved[node] = updates.update(array, rebuilt(node.operands[1]), at, index)
    first = updates.read(state.first, place, shape, start)
    states = (State(part, first, s.following) if s == state else s for s in loop.states)
    last = last_values_by_parts(
        loop.with_states(states).mapped(substitution(moved, loop.invariants))
    )
    return last | {state.variable: updates.update(state.first, last[part], place, start)}

"""How a loop carries what one slot holds, from step to step."""

from collections.abc import Iterator
from types import CellType
from typing import Any, NamedTuple

from mhlab.compiler import graph
from mhlab.compiler.graph import BOOL, INT, Node, constant
from mhlab.compiler.graph.indices import gap, plus, times
from mhlab.compiler.graph.loops import State, variable
from mhlab.compiler.tracing.branches import any_of
from mhlab.compiler.tracing.loops.snapshot import UNBOUND, Slot, Snapshot, Unsettled
from mhlab.compiler.tracing.loops.values import Layout, Leaf, common, taken_apart
from mhlab.compiler.tracing.memory import Memory
from mhlab.compiler.tracing.symbol import Kind, shared


class Held(NamedTuple):
    """What a slot holds at one moment."""

    layout: Layout | None
    nodes: list[Node]  # One for each leaf of the layout.
    arrays: dict[int, Memory]  # Of the leaves that are arrays, by position.
    containers: list[Any]
    unbound: list[Node]  # Where one of these is true, an inner loop left it without a value.


def held_by(slot: Slot, older: Snapshot | None = None) -> Held | None:
    """None if it is unbound. A list or an object that is `older` cannot be carried as a copy."""
    value = slot.get()
    if value is UNBOUND:
        return None
    layout, leaves, containers = taken_apart(value)
    if older and any(map(older.has, containers)):
        return Held(None, [], {}, [], [])
    symbols = list(map(shared, leaves))
    nodes = [symbol.memory.read(symbol.window, symbol.offset) for symbol in symbols]
    arrays = {i: symbol.memory for i, symbol in enumerate(symbols) if symbol.kind is Kind.ARRAY}
    unbound = [symbol.memory.unbound for symbol in symbols if symbol.memory.unbound]
    return Held(layout, nodes, arrays, containers, unbound)


class Carried(NamedTuple):
    layout: Layout | None  # With None it has no value after the loop.
    variables: list[Node]  # One for each leaf.
    firsts: list[Node]
    replaced: list[Any]  # The lists and objects that it held before the loop.
    # A temporary is a variable that has no value of this layout before the loop. A step finds it
    # unbound. This state of the loop says that no step has assigned it yet.
    unbound: Node | None = None
    stride: int | None = None  # If it is a counter, which each step raises by so much.

    def entries(self, index: Node) -> list[Node] | None:
        """What the step of that index finds."""
        if self.stride is not None:
            return [plus(self.firsts[0], times(index, self.stride))]
        return None if self.unbound else self.variables

    def must_branch(self, first: Held | None) -> bool:
        """On whether any step has assigned a temporary, which held `first` before the loop.

        Otherwise its numbers are only marked, and Python is asked if they are read unassigned.
        """
        return bool(self.layout and (not self.variables or (first and not first.unbound)))

    def states(self, last: Held | None) -> Iterator[State]:
        """If a step always left it so."""
        yield from map(State, self.variables, self.firsts, last.nodes if last else self.variables)
        if self.unbound:
            still = any_of(last.unbound) if last else self.unbound
            yield State(self.unbound, constant(True), still)


def carrying(
    slot: Slot, label: int, index: Node, lasts: list[Held | None], known: Carried | None
) -> Carried:
    """How to carry a slot that a step leaves with these `lasts`, given what was `known` so far."""
    depth, first = index.detail.depth, held_by(slot)

    def variables(layout: Layout | None) -> list[Node]:
        leaves = enumerate(layout.leaves if layout else ())
        return [variable(depth, (label, i), leaf.shape, leaf.dtype) for i, leaf in leaves]

    if first and not first.unbound and not (known and known.unbound):
        layouts = [held.layout if held else None for held in (first, known or first, *lasts)]
        if layout := common(layouts):
            return Carried(layout, variables(layout), first.nodes, first.containers)
    if not isinstance(slot.holder, CellType):
        raise Unsettled("a sum, an item or an attribute keeps changing its type or shape")
    layout = common(last.layout for last in lasts if last)
    zeros = [graph.broadcast(constant(0.0), own.shape) for own in variables(layout)]
    unbound = variable(depth, (label, "unbound"), (), BOOL)
    return Carried(layout, variables(layout), zeros, [], unbound)


def counting(
    carried: Carried, index: Node, lasts: list[Held | None], known: Carried | None
) -> Carried:
    """With its stride, if it is a whole number to which the steps that go on all add the same."""
    layout = carried.layout
    if carried.unbound or not layout or layout.form is not Leaf:
        return carried
    if layout.leaves[0].dtype != INT or layout.leaves[0].kind is Kind.ARRAY:
        return carried
    (entry,) = (known and known.entries(index)) or carried.firsts
    strides = {gap(last.nodes[0], entry) for last in lasts if last}
    strides |= {known.stride} if known else set()
    return carried._replace(stride=strides.pop() if len(strides) == 1 else None)

"""Learns what a loop carries from one step to the next, from what runs of its step have changed."""

import math
from dataclasses import dataclass, field
from types import CellType
from typing import NamedTuple

from mhlab.compiler.graph import INT, Node, Untraceable
from mhlab.compiler.graph.indices import gap
from mhlab.compiler.tracing.loops.lists import Growth
from mhlab.compiler.tracing.loops.rewriting import Exit
from mhlab.compiler.tracing.loops.sharing import Sharing
from mhlab.compiler.tracing.loops.snapshot import UNBOUND, Slot, Unsettled
from mhlab.compiler.tracing.loops.values import Layout, Leaf, common, taken_apart
from mhlab.compiler.tracing.memory import Array, Memory
from mhlab.compiler.tracing.symbol import Kind, editable


class Held(NamedTuple):
    """What a slot holds at one moment."""

    layout: Layout | None
    nodes: list[Node]  # One for each leaf of the layout.
    arrays: dict[int, Memory]  # Of the leaves that are arrays, by position.
    unbound: list[Node]  # Where one of these is true, an inner loop left it without a value.

    @classmethod
    def by(cls, slot: Slot) -> "Held | None":
        """None for a variable that is unbound."""
        value = slot.get()
        if value is UNBOUND:
            return None
        layout, symbols = taken_apart(value)
        nodes = [symbol.memory.contents(symbol.window) for symbol in symbols]
        arrays = {i: s.memory.root for i, s in enumerate(symbols) if s.kind is Kind.ARRAY}
        return cls(layout, nodes, arrays, [s.memory.unbound for s in symbols if s.memory.unbound])


class Ending(NamedTuple):
    """How one way through the step ends."""

    exit: Exit
    held: dict[Slot, Held | None]  # Of the slots that it changed, or that are carried.
    conditions: list[Node]
    doubts: list[Node]
    touched_arrays: list[Array]
    growths: list[Growth]


class Carried(NamedTuple):
    """How the loop carries a slot."""

    layout: Layout | None  # With None it has no value after the loop.
    is_temporary: bool = False  # A step finds it unbound, so it cannot read an earlier value.
    stride: int | None = None  # If it is a counter, which each step raises by so much.


@dataclass
class Carrying:
    """All that the runs so far have shown."""

    most_steps: float
    carried: dict[Slot, Carried] = field(default_factory=dict)
    growths: dict[int, Growth] = field(default_factory=dict)  # By the `id` of the list.
    sharing: Sharing = field(default_factory=Sharing)

    def learn(self, endings: list[Ending], entries: dict[Slot, list[Node]]) -> bool:
        """Whether a run, which found these `entries` in the slots, calls for another."""
        news = []
        for ending in endings:
            news += [self._make_room(growth) for growth in ending.growths]
            for array in ending.touched_arrays:
                editable(array)  # The next run sees its edits in a memory.
                news.append(True)
        for slot in dict.fromkeys(slot for ending in endings for slot in ending.held):
            # A packed list has no items of its own, and nothing may read a stale array.
            if getattr(slot.holder, "packed", None) or self.sharing.is_stale(slot.holder):
                news.append(self.carried.pop(slot, None) is not None)
            else:
                news.append(self._learn_slot(slot, endings, entries.get(slot)))
        return any(news) or self.sharing.has_news()

    def _make_room(self, growth: Growth) -> bool:
        known = self.growths.get(id(growth.list))
        growth = growth.joined(known)
        if known and (known.items, known.layout) == (growth.items, growth.layout):
            return False
        if growth.items and math.isinf(self.most_steps):
            raise Untraceable("it appends to a list for a number of steps that is not known")
        self.growths[id(growth.list)] = growth
        growth.list.pack(growth.layout, room=int(growth.items and growth.items * self.most_steps))
        return True

    def _learn_slot(self, slot: Slot, endings: list[Ending], entry: list[Node] | None) -> bool:
        first, known = Held.by(slot), self.carried.get(slot)
        lasts = [ending.held.get(slot, first) for ending in endings]
        layout = _lasting_layout(first, lasts, known)
        if first and layout:
            going_on = [last for last, e in zip(lasts, endings, strict=True) if e.exit is Exit.NEXT]
            stride = _stride(layout, entry or first.nodes, going_on, known)
            self.carried[slot] = Carried(layout, stride=stride)
            self.sharing.note(slot, first.arrays, [last.arrays for last in lasts if last])
            return self.carried[slot] != known
        if not isinstance(slot.holder, CellType):
            raise Unsettled("a sum, an item or an attribute keeps changing its type or shape")
        assigned = [last for last in lasts if last]
        self.carried[slot] = Carried(common(last.layout for last in assigned), is_temporary=True)
        self.sharing.note(slot, {}, [last.arrays for last in assigned])
        # The step has to run again only if it found a value there.
        return not known.is_temporary if known else first is not None


def _lasting_layout(
    first: Held | None, lasts: list[Held | None], known: Carried | None
) -> Layout | None:
    """The layout that a slot has both before and after each step, if it has one."""
    if not first or first.unbound or (known and known.is_temporary):
        return None
    layouts = [held.layout if held else None for held in (first, *lasts)]
    return common([*layouts, known.layout] if known else layouts)


def _stride(
    layout: Layout, entry: list[Node], lasts: list[Held | None], known: Carried | None
) -> int | None:
    if not isinstance(layout, Leaf) or layout.dtype != INT or layout.kind is Kind.ARRAY:
        return None
    strides = {gap(last.nodes[0], entry[0]) for last in lasts if last}
    if known:
        strides.add(known.stride)
    return strides.pop() if len(strides) == 1 else None

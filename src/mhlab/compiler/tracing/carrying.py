"""Traces a step of a loop for a traced index, and finds what it carries to the next step.

The step is run, and whatever it has changed gets a variable of the loop. Then it is run again on
those variables, until a run finds nothing new. Each run follows all the ways through its `if`s.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import CellType
from typing import Any, NamedTuple

import numpy as np

from mhlab.compiler import graph
from mhlab.compiler.graph import BOOL, INT, Node, Untraceable, apply, constant
from mhlab.compiler.graph.indices import gap, plus, times
from mhlab.compiler.graph.loops import Loop, State, loop_index, variable
from mhlab.compiler.passes.narrow import last_values_by_parts
from mhlab.compiler.tracing.branches import Tree, any_of, explore, joined, leaves
from mhlab.compiler.tracing.lists import Growth, growth_of
from mhlab.compiler.tracing.memory import Array, Memory
from mhlab.compiler.tracing.path import current_path
from mhlab.compiler.tracing.rewriting import Exit
from mhlab.compiler.tracing.sequences import Items
from mhlab.compiler.tracing.sharing import Sharing
from mhlab.compiler.tracing.snapshot import UNBOUND, Slot, Snapshot, Unsettled
from mhlab.compiler.tracing.symbol import Kind, Symbol, editable
from mhlab.compiler.tracing.values import Layout, Leaf, common, leaves_of, put_together, taken_apart

Step = Callable[[Any], int]
MOST_STEPS = 100_000  # Of a loop whose length is not known. After that Python is asked.
_MOST_RUNS = 12  # Each finds something new, and two or three are usual.


class _Value(NamedTuple):
    """What a slot holds at one moment."""

    layout: Layout | None
    nodes: list[Node]
    memories: list[Memory]
    unbound: list[Node]  # Where one of these is true, an inner loop left it without a value.

    @classmethod
    def in_slot(cls, slot: Slot) -> "_Value | None":
        if (value := slot.get()) is UNBOUND:
            return None
        layout, symbols = taken_apart(value)
        memories = [symbol.memory.root for symbol in symbols]
        nodes = [symbol.memory.contents(symbol.window) for symbol in symbols]
        return cls(layout, nodes, memories, [m.unbound for m in memories if m.unbound])


class _Ending(NamedTuple):
    """How one way through the step ends."""

    exit: Exit
    values: dict[Slot, _Value | None]  # Of the slots that it changed, or that are carried.
    conditions: list[Node]
    doubts: list[Node]
    touched_arrays: list[Array]
    growths: list[Growth]


@dataclass(frozen=True)
class _Carried:
    """How the loop carries a slot."""

    layout: Layout | None  # With None it has no value after the loop.
    is_temporary: bool  # A step finds it unbound, and so has to assign it before reading it.
    stride: int | None = None  # If it is a counter, which each step raises by so much.


class LoopTrace:
    """Making one disturbs the variables. `finish` gives them their values after the loop."""

    def __init__(self, items: Items, step: Step) -> None:
        self._items, self._step, self._depth = items, step, current_path().depth
        self._index = loop_index(self._depth, items.most)
        self._carried: dict[Slot, _Carried] = {}
        self._growths: dict[int, Growth] = {}
        self._sharing = Sharing()
        for _ in range(_MOST_RUNS):
            tree = self._run()
            self._endings = [leaf for leaf in leaves(tree) if isinstance(leaf, _Ending)]
            _check(tree)
            if not self._learn():
                break
        else:
            raise Unsettled("its variables keep changing their types")
        self.conditions = [condition for ending in self._endings for condition in ending.conditions]
        self.loop = self._loop(tree)

    def _variables(self, slot: Slot) -> list[Node]:
        position, layout = list(self._carried).index(slot), self._carried[slot].layout
        parts = enumerate(leaves_of(layout) if layout else ())
        return [variable(self._depth, (position, i), leaf.shape, leaf.dtype) for i, leaf in parts]

    def _run(self) -> Tree[_Ending]:
        self._firsts = {
            s: _Value.in_slot(s) for s, c in self._carried.items() if not c.is_temporary
        }
        self._start = Snapshot(self._step, self._items.at)
        self._entries = {slot: self._on_entry(slot) for slot in self._firsts}
        self._assign(self._entries, is_entry=True)
        entry, at = Snapshot(self._step, self._items.at), self._items.at
        assert at

        def run_step() -> _Ending:
            entry.restore()
            exit = Exit(self._step(at(self._index)))
            slots = [*self._carried, *filter(self._is_older, entry.changed_slots())]
            growths = [g for saved in entry.lists if (g := growth_of(*saved))]
            touched, path = entry.touched_arrays(), current_path()
            values = {slot: _Value.in_slot(slot) for slot in slots}
            self._sharing.note_marks(m for m, *_ in entry.memories if id(m) in self._start.reached)
            return _Ending(exit, values, list(path.decisions), path.doubts, touched, growths)

        tree = explore(run_step, current_path().inner)
        self._start.restore()
        return tree

    def _is_older(self, slot: Slot) -> bool:
        """Whether it was there before the loop, and is not part of a value that `_assign` made."""
        if id(slot.holder) not in self._start.reached and not isinstance(slot.holder, Memory):
            raise Untraceable("it both edits and replaces a list or an object")
        return id(slot.holder) in self._start.reached

    def _on_entry(self, slot: Slot) -> list[Node]:
        stride, first = self._carried[slot].stride, self._firsts[slot]
        if stride is None or first is None:
            return self._variables(slot)
        return [plus(first.nodes[0], times(self._index, stride))]

    def _assign(self, nodes: dict[Slot, list[Node]], is_entry: bool) -> dict[Slot, list[Symbol]]:
        """Give each carried slot a value that is made of these nodes, or else unbind it."""
        made = {}
        for slot, carried in self._carried.items():
            if slot in nodes and carried.layout:
                pairs = zip(nodes[slot], leaves_of(carried.layout), strict=True)
                made[slot] = [Symbol(node, leaf.kind) for node, leaf in pairs]
                slot.put(put_together(carried.layout, iter(made[slot])))
            elif slot.get() is not UNBOUND:
                slot.put(UNBOUND)
        rebound = {s: symbols for s, symbols in made.items() if not isinstance(s.holder, Memory)}
        self._sharing.link(rebound, self._start.reached, is_entry)
        return made

    def _learn(self) -> bool:
        """Whether the last run has shown anything that calls for another."""
        arrays = [array for ending in self._endings for array in ending.touched_arrays]
        for array in arrays:
            editable(array)
        news = [bool(arrays)]
        news += [self._make_room(growth) for ending in self._endings for growth in ending.growths]
        slots = dict.fromkeys(slot for ending in self._endings for slot in ending.values)
        for slot in slots:
            # A packed list has no items of its own, and nothing may read a stale array.
            if getattr(slot.holder, "packed", None) or self._sharing.is_stale(slot.holder):
                news.append(self._carried.pop(slot, None) is not None)
            else:
                news.append(self._learn_about(slot))
        return self._sharing.has_news() or any(news)

    def _make_room(self, growth: Growth) -> bool:
        known = self._growths.get(id(growth.list))
        growth = growth.joined(known)
        if known and (known.items, known.layout) == (growth.items, growth.layout):
            return False
        if id(growth.list) not in self._start.reached:
            raise Untraceable("it both appends to a list and replaces it")
        if growth.items and math.isinf(self._items.most):
            raise Untraceable("it appends to a list for a number of steps that is not known")
        self._growths[id(growth.list)] = growth
        growth.list.pack(growth.layout, growth.items and growth.items * int(self._items.most))
        return True

    def _learn_about(self, slot: Slot) -> bool:
        first, known = _Value.in_slot(slot), self._carried.get(slot)
        values = [ending.values.get(slot, first) for ending in self._endings]
        layout = None
        if first and not first.unbound and all(values) and not (known and known.is_temporary):
            layouts = [value.layout for value in (first, *values) if value]
            layout = common([*layouts, *([known.layout] if known else [])])
        if layout:
            carried = _Carried(layout, False, self._stride(slot, layout, first, known))
        elif isinstance(slot.holder, CellType):
            layouts = [value.layout for value in values if value]
            carried = _Carried(common(layouts) if layouts else None, True)
        else:
            raise Unsettled(
                "an item or an attribute changes its type, or is shared with a variable"
            )
        self._carried[slot] = carried
        if carried.layout and not isinstance(slot.holder, Memory):
            kinds = [leaf.kind for leaf in leaves_of(carried.layout)]
            for value in values if carried.is_temporary else (first, *values):
                if value and len(value.memories) == len(kinds):
                    arrays = {i: m for i, m in enumerate(value.memories) if kinds[i] is Kind.ARRAY}
                    self._sharing.note_value(slot, arrays, is_first=value is first)
        if carried.is_temporary:  # All that matters to a step is that it starts unbound.
            return not known.is_temporary if known else first is not None
        return carried != known

    def _stride(self, slot: Slot, layout: Layout, first: Any, known: _Carried | None) -> int | None:
        is_integer = (
            isinstance(layout, Leaf) and layout.dtype == INT and layout.kind is not Kind.ARRAY
        )
        if not is_integer or (known and known.stride is None):
            return None
        (before,) = self._entries.get(slot) or first.nodes
        going_on = [e.values.get(slot, first) for e in self._endings if e.exit is Exit.NEXT]
        strides = {gap(value.nodes[0], before) for value in going_on if value}
        strides.update([known.stride] if known else [])
        return strides.pop() if len(strides) == 1 else None

    def _own(self, label: str, dtype: Any = BOOL) -> Node:
        """A variable that is none of the function's."""
        return variable(self._depth, label, (), dtype)

    def _states(self, ending: _Ending) -> Iterator[State]:
        """As they would be if the step always ended in this way. The last is for its doubts."""
        doubts = list(ending.doubts)
        for position, (slot, carried) in enumerate(self._carried.items()):
            own, first, value = (
                self._variables(slot),
                self._firsts.get(slot),
                ending.values.get(slot),
            )
            firsts = (
                first.nodes if first else [graph.broadcast(constant(0.0), v.shape) for v in own]
            )
            yield from map(State, own, firsts, value.nodes if value else own)
            if carried.is_temporary:
                unbound = self._own(f"unbound {position}")
                yield State(unbound, constant(True), any_of(value.unbound) if value else unbound)
            elif value:
                doubts += value.unbound
        exit = constant(int(ending.exit or Exit.FINISHED))
        yield State(self._own("exit", INT), constant(int(Exit.FINISHED)), exit)
        yield State(self._own("running"), constant(True), constant(ending.exit is Exit.NEXT))
        yield State(self._own("doubt"), constant(False), any_of(doubts))

    def _loop(self, tree: Tree[_Ending]) -> Loop:
        following = joined(tree, lambda e: [s.following for s in self._states(e)], constant(True))
        pairs = zip(self._states(self._endings[0]), following, strict=True)
        *states, running, doubt = (state._replace(following=node) for state, node in pairs)
        count, most = self._items.count, self._items.most
        steps = MOST_STEPS if math.isinf(most) else int(most)
        states.append(doubt._replace(following=any_of([doubt.variable, doubt.following])))
        if count and count.op is graph.Op.CONSTANT:
            if all(ending.exit is Exit.NEXT for ending in self._endings):
                return Loop(self._index, steps, tuple(states))
        elif count:
            first, more = (
                apply(np.less, n, count, dtype=BOOL) for n in (constant(0), plus(self._index, 1))
            )
            running = State(running.variable, first, _both(running.following, more))
        is_sound = apply(np.logical_not, doubt.following, dtype=BOOL)
        states.append(running._replace(following=_both(running.following, is_sound)))
        return Loop(self._index, steps, tuple(states), running.variable)

    def finish(self) -> Any:
        """Give the variables the values that they have after the loop. Returns its Exit."""
        loop, last = self.loop, last_values_by_parts(self.loop)
        nodes = {slot: [last[v] for v in self._variables(slot)] for slot in self._carried}
        made = self._assign(nodes, is_entry=False)
        for position, (slot, carried) in enumerate(self._carried.items()):
            first = self._firsts.get(slot)
            if carried.is_temporary and (loop.running or not self._is_always_assigned(slot)):
                for symbol in made.get(slot, ()):
                    symbol.memory.unbound = last[self._own(f"unbound {position}")]
            elif carried.stride is not None and first and not loop.running:
                slot.put(
                    _counter(plus(first.nodes[0], carried.stride * loop.count), made[slot][0].kind)
                )
        for growth in self._growths.values():
            growth.list.note_growth(growth.items * loop.count)
        current_path().doubts.append(last[self._own("doubt")])
        if math.isinf(self._items.most):
            current_path().doubts.append(last[self._own("running")])
        exits = {ending.exit for ending in self._endings} - {Exit.NEXT}
        exits |= {Exit.FINISHED} if self._items.count else set()
        if len(exits) == 1:
            return exits.pop()
        return Symbol(last[self._own("exit", INT)], Kind.PYTHON_SCALAR)

    def _is_always_assigned(self, slot: Slot) -> bool:
        return all((value := e.values.get(slot)) and not value.unbound for e in self._endings)


def _check(tree: Tree[_Ending]) -> None:
    """An error that only a traced index causes must not send every point to Python."""
    errors = [leaf for leaf in leaves(tree) if isinstance(leaf, Exception)]
    endings = [leaf for leaf in leaves(tree) if isinstance(leaf, _Ending)]
    for error in errors:
        if isinstance(error, NameError):
            message = f"{error.name or 'a variable'} has no value of one type and shape"
            raise Unsettled(message).with_traceback(error.__traceback__)
    if not endings:
        raise Untraceable(f"a step raises {errors[0]!r}").with_traceback(errors[0].__traceback__)
    if any(graph.number_in(doubt) for ending in endings for doubt in ending.doubts):
        raise Untraceable("it turns a number that changes in the loop into text")


def _both(a: Node, b: Node) -> Node:
    return apply(np.logical_and, a, b, dtype=BOOL)


def _counter(node: Node, kind: Kind) -> Any:
    """A real number if it is known, so that it can serve as a size."""
    if (number := gap(node, constant(0))) is None:
        return Symbol(node, kind)
    return np.int64(number) if kind is Kind.NUMPY_SCALAR else number

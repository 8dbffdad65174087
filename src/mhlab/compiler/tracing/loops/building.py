"""Makes a loop node from a step of the user's.

The step is run for a traced index, and whatever it has changed gets a variable of the loop. Then it
is run again on those variables, until a run shows nothing new. Each run follows all of its `if`s.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from mhlab.compiler import graph
from mhlab.compiler.graph import BOOL, INT, Node, Op, Untraceable, apply, constant
from mhlab.compiler.graph.indices import gap, plus, times
from mhlab.compiler.graph.loops import Loop, State, loop_index, variable
from mhlab.compiler.passes.narrow import last_values_by_parts
from mhlab.compiler.tracing.branches import Tree, any_of, explore, joined, leaves
from mhlab.compiler.tracing.loops.carrying import Carrying, Ending, Held
from mhlab.compiler.tracing.loops.lists import growth_of
from mhlab.compiler.tracing.loops.rewriting import Exit
from mhlab.compiler.tracing.loops.sequences import Items
from mhlab.compiler.tracing.loops.snapshot import UNBOUND, Slot, Snapshot, Unsettled
from mhlab.compiler.tracing.loops.values import leaves_of, put_together
from mhlab.compiler.tracing.memory import Memory
from mhlab.compiler.tracing.path import current_path
from mhlab.compiler.tracing.symbol import Kind, Symbol

Step = Callable[[Any], int]
MOST_STEPS = 100_000  # Of a loop whose length is not known. After that Python is asked.
_MOST_RUNS = 12  # Each shows something new, and two or three are usual.


class StepRun(NamedTuple):
    """Of the step, along each of its paths."""

    start: Snapshot  # From before the loop.
    firsts: dict[Slot, list[Node]]  # What the carried slots held then.
    entries: dict[Slot, list[Node]]  # What the step found in them.
    tree: Tree[Ending]
    endings: list[Ending]


class LoopBuilder:
    """Call `settle`, then `loop`, then `finish`. Until the last, the variables are in disorder."""

    def __init__(self, items: Items, step: Step) -> None:
        self._items, self._step, self._carrying = items, step, Carrying(items.most)
        self._depth = current_path().depth
        self._index = loop_index(self._depth, items.most)
        self._exit = variable(self._depth, "exit", (), INT)
        self._running = variable(self._depth, "running", (), BOOL)
        self._doubt = variable(self._depth, "doubt", (), BOOL)

    def _variables(self, slot: Slot) -> list[Node]:
        carried = self._carrying.carried
        position, layout = list(carried).index(slot), carried[slot].layout
        parts = enumerate(leaves_of(layout) if layout else ())
        return [variable(self._depth, (position, i), leaf.shape, leaf.dtype) for i, leaf in parts]

    def _unbound(self, slot: Slot) -> Node:
        """For a temporary: the variable that says that no step has assigned it yet."""
        position = list(self._carrying.carried).index(slot)
        return variable(self._depth, (position, "unbound"), (), BOOL)

    def settle(self) -> StepRun:
        """The first run that shows nothing new."""
        for _ in range(_MOST_RUNS):
            run = self._run()
            if not self._carrying.learn(run.endings, run.entries):
                return run
        raise Unsettled("its variables keep changing their types")

    def _run(self) -> StepRun:
        firsts, entries = {}, {}
        for slot, carried in self._carrying.carried.items():
            if not carried.is_temporary:
                first = Held.by(slot)
                assert first
                firsts[slot], entries[slot] = first.nodes, self._variables(slot)
                if carried.stride is not None:
                    entries[slot] = [plus(first.nodes[0], times(self._index, carried.stride))]
        start = Snapshot(self._step, self._items.at)
        self._assign(entries, start, is_entry=True)
        entry = Snapshot(self._step, self._items.at)
        tree = explore(lambda: self._take_step(start, entry), current_path().inner)
        start.restore()
        return StepRun(start, firsts, entries, tree, _endings(tree))

    def _take_step(self, start: Snapshot, entry: Snapshot) -> Ending:
        assert self._items.at
        entry.restore()
        exit = Exit(self._step(self._items.at(self._index)))
        changed = list(entry.changed_slots())
        growths = [growth for saved in entry.lists if (growth := growth_of(*saved))]
        # What is not in `start` was made by `_assign`. Of those, only an array may be edited.
        edited = [slot.holder for slot in changed] + [growth.list for growth in growths]
        if not all(start.has(holder) or isinstance(holder, Memory) for holder in edited):
            raise Untraceable("it both edits and replaces a list or an object")
        slots = [*self._carrying.carried, *(slot for slot in changed if start.has(slot.holder))]
        self._carrying.sharing.note_marks(s.memory for s in entry.memories if start.has(s.memory))
        touched, path = entry.touched_arrays(), current_path()
        held = {slot: Held.by(slot) for slot in slots}
        return Ending(exit, held, list(path.decisions), path.doubts, touched, growths)

    def _assign(
        self, nodes: dict[Slot, list[Node]], start: Snapshot, is_entry: bool
    ) -> dict[Slot, list[Symbol]]:
        """Give each carried slot a value that is made of these nodes, or else unbind it."""
        made = {}
        for slot, carried in self._carrying.carried.items():
            if slot in nodes and carried.layout:
                pairs = zip(nodes[slot], leaves_of(carried.layout), strict=True)
                made[slot] = [Symbol(node, leaf.kind) for node, leaf in pairs]
                slot.put(put_together(carried.layout, iter(made[slot])))
            elif slot.get() is not UNBOUND:
                slot.put(UNBOUND)
        self._carrying.sharing.link(made, start, is_entry)
        return made

    def _states(self, run: StepRun, ending: Ending) -> Iterator[State]:
        """As they would be if the step always ended in this way."""
        doubts = list(ending.doubts)
        for slot, carried in self._carrying.carried.items():
            own, held = self._variables(slot), ending.held.get(slot)
            zeros = [graph.broadcast(constant(0.0), node.shape) for node in own]
            yield from map(State, own, run.firsts.get(slot, zeros), held.nodes if held else own)
            if carried.is_temporary:
                unbound = self._unbound(slot)
                yield State(unbound, constant(True), any_of(held.unbound) if held else unbound)
            elif held:
                doubts += held.unbound
        exit = Exit.FINISHED if ending.exit is Exit.NEXT else ending.exit
        yield State(self._exit, constant(int(Exit.FINISHED)), constant(int(exit)))
        yield State(self._running, constant(True), constant(ending.exit is Exit.NEXT))
        yield State(self._doubt, constant(False), any_of(doubts))

    def loop(self, run: StepRun) -> Loop:
        def following(ending: Ending) -> list[Node]:
            return [state.following for state in self._states(run, ending)]

        nodes = joined(run.tree, following, on_error=constant(True))
        pairs = zip(self._states(run, run.endings[0]), nodes, strict=True)
        *states, running, doubt = (state._replace(following=node) for state, node in pairs)
        states.append(doubt._replace(following=any_of([self._doubt, doubt.following])))
        count, most = self._items.count, self._items.most
        steps = MOST_STEPS if math.isinf(most) else int(most)
        is_fixed = count is not None and count.op is Op.CONSTANT
        if is_fixed and all(ending.exit is Exit.NEXT for ending in run.endings):
            return Loop(self._index, steps, tuple(states))
        starts, stops = running.first, [_not(running.following), doubt.following]
        if count and not is_fixed:
            starts = apply(np.less, constant(0), count, dtype=BOOL)
            stops.append(apply(np.greater_equal, plus(self._index, 1), count, dtype=BOOL))
        states.append(State(self._running, starts, _not(any_of(stops))))
        return Loop(self._index, steps, tuple(states), self._running)

    def finish(self, run: StepRun, loop: Loop, has_else: bool) -> Exit:
        """Give the variables the values that they have after the loop. Returns its Exit."""
        last, carried = last_values_by_parts(loop), self._carrying.carried
        nodes = {slot: [last[own] for own in self._variables(slot)] for slot in carried}
        for slot, symbols in self._assign(nodes, run.start, is_entry=False).items():
            stride, helds = carried[slot].stride, [ending.held.get(slot) for ending in run.endings]
            is_assigned = not loop.running and all(held and not held.unbound for held in helds)
            if carried[slot].is_temporary and not is_assigned:
                for symbol in symbols:
                    symbol.memory.unbound = last[self._unbound(slot)]
            elif stride is not None and not loop.running:
                slot.put(_counter(plus(run.firsts[slot][0], stride * loop.count), symbols[0].kind))
        for growth in self._carrying.growths.values():
            growth.list.note_growth(growth.items * loop.count)
        current_path().doubts.append(last[self._doubt])
        if math.isinf(self._items.most):
            current_path().doubts.append(last[self._running])
        exits = {ending.exit for ending in run.endings} - {Exit.NEXT}
        if self._items.count:
            exits.add(Exit.FINISHED)
        # Only what the code after the loop asks about is worth a branch.
        for asked in (Exit.RETURN, Exit.FINISHED) if has_else else (Exit.RETURN,):
            if exits == {asked} or (asked in exits and Symbol(last[self._exit]) == int(asked)):
                return asked
            exits.discard(asked)
        return Exit.BREAK


def _endings(tree: Tree[Ending]) -> list[Ending]:
    """An error that only a traced index causes must not send every point to Python."""
    errors = [leaf for leaf in leaves(tree) if isinstance(leaf, Exception)]
    endings = [leaf for leaf in leaves(tree) if isinstance(leaf, Ending)]
    for error in errors:
        if isinstance(error, NameError):
            message = f"{error.name or 'a variable'} has no value of one type and shape"
            raise Unsettled(message).with_traceback(error.__traceback__)
    if not endings:
        raise Untraceable(f"a step raises {errors[0]!r}").with_traceback(errors[0].__traceback__)
    if any(graph.number_in(doubt) for ending in endings for doubt in ending.doubts):
        raise Untraceable("a step always needs Python, as it does to turn a number into text")
    return endings


def _not(condition: Node) -> Node:
    return apply(np.logical_not, condition, dtype=BOOL)


def _counter(node: Node, kind: Kind) -> Any:
    """A real number if it is known, so that it can serve as a size."""
    number = gap(node, constant(0))
    if number is None:
        return Symbol(node, kind)
    return np.int64(number) if kind is Kind.NUMPY_SCALAR else number

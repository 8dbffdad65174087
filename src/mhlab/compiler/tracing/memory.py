"""What an array holds as it is edited in place. Its views share this, just as in NumPy."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mhlab.compiler import graph
from mhlab.compiler.graph import SHORT, Node, Op, Place, Shape, Untraceable, updates
from mhlab.compiler.graph.loops import SMALL
from mhlab.compiler.tracing.path import current_path

Array = NDArray[Any]


def is_basic(entry: Any) -> bool:
    """Whether indexing by it gives a view."""
    return entry is None or entry is Ellipsis or type(entry) in (int, slice, np.int64)


def as_view(entries: tuple[Any, ...]) -> tuple[Any, ...]:
    """With dots NumPy gives a view, even of one element."""
    return entries if any(entry is Ellipsis for entry in entries) else (*entries, ...)


class Memory:
    """The contents are one node, or else a `table` of positions in `parts` laid end to end.

    A window is a real NumPy view of `cells`, or None for all of them. NumPy itself thus decides
    what slicing, transposing and reshaping mean, and which arrays overlap. A window may lie further
    on by a traced `shift`, as the row `v[t]` does.

    An edit replaces the attributes and never changes them, so a shallow copy saves a memory.
    """

    locked: BaseException | None = None  # What an edit raises.
    # A loop carries copies, where Python may share an array. An edit makes the others stale.
    copies: tuple["Memory", ...] = ()
    is_stale = False
    unbound: Node | None = None  # Where this is true, a loop never gave the variable a value.

    def __init__(
        self, parts: Sequence[Node], table: Array | None = None, cells: Array | None = None
    ) -> None:
        self.parts, self.table = tuple(parts), table
        self.shape: Shape = parts[0].shape if table is None else table.shape
        self.dtype = parts[0].dtype
        if cells is not None:
            self.cells = cells

    @cached_property
    def cells(self) -> Array:
        return np.empty(self.shape, np.int8)

    def _place(self, window: Array) -> Place:
        start, origin = window.ctypes.data, self.cells.ctypes.data
        unit = self.cells.itemsize
        if window.dtype != self.cells.dtype:
            raise Untraceable("it views an array as another type")
        steps = zip(window.strides, window.shape, strict=True)
        return Place((start - origin) // unit, tuple(step // unit * (n > 1) for step, n in steps))

    def positions(self, window: Array | None) -> Array:
        """The part of the table that a window covers, as a view of it."""
        assert self.table is not None
        if window is None:
            return self.table
        if not window.size:
            return np.empty(window.shape, np.intp)
        (offset, strides), unit = self._place(window), self.table.itemsize
        steps = [step * unit for step in strides]
        return np.ndarray(window.shape, np.intp, self.table.data, offset * unit, steps)

    def note_use(self) -> None:
        if self.is_stale:
            raise Untraceable("it edits an array that a loop has given another name too")
        if self.unbound:
            current_path().doubts.append(self.unbound)

    def read(self, window: Array | None = None, shift: Node | None = None) -> Node:
        if self.table is not None and not shift:
            return self._from_table(window)
        whole = self.read() if shift else self.parts[0]
        if window is None:
            return whole
        return updates.read(whole, self._place(window), window.shape, shift or graph.constant(0))

    def _from_table(self, window: Array | None) -> Node:
        positions = self.positions(window)
        if not positions.size:
            return graph.take(self.parts[0], positions)
        starts = np.cumsum([0] + [part.size for part in self.parts])
        owners = np.searchsorted(starts, positions, "right") - 1
        used = np.flatnonzero(np.bincount(owners.ravel()))
        if len(used) == 1:
            return graph.take(self.parts[used[0]], np.asarray(positions - starts[used[0]]))
        if len(used) > SHORT and window is not None and not current_path().depth:
            # An unrolled loop that reads all that it has filled would take quadratic time.
            self.hold(self.read())
            return self.read(window)
        scatters = []
        for owner in used:
            targets = np.flatnonzero(owners == owner)
            values = graph.take(self.parts[owner], positions.flat[targets] - starts[owner])
            place, index = graph.placement(targets)
            scatters.append(graph.scatter(values, place, positions.shape, *index))
        return graph.assemble(scatters, self.dtype, tiled=True)

    def hold(self, whole: Node) -> None:
        self.parts, self.table = (whole,), None

    def write(
        self, window: Array | None, shift: Node | None, key: tuple[Any, ...], values: Node
    ) -> None:
        """`array[key] = values`, for a constant key."""
        window = self.cells if window is None else window
        self._note_edit(window)
        is_view = all(map(is_basic, key))
        target = window[as_view(key)] if is_view else window
        is_whole = target.__array_interface__ == self.cells.__array_interface__
        if is_view and is_whole and not shift:
            self.hold(_spread(values, self.shape))
        elif is_view and (shift or self._is_large_state()):
            values, place = _spread(values, target.shape), self._place(target)
            self.hold(updates.update(self.read(), values, place, shift or graph.constant(0)))
        elif shift:
            row = Memory([self.read(window, shift)])
            row.write(None, None, key, values)
            self.write(window, shift, (), row.read())
        else:
            end = sum(part.size for part in self.parts)
            self.table = (
                np.arange(end).reshape(self.shape) if self.table is None else self.table.copy()
            )
            self.positions(window)[key] = np.arange(end, end + values.size).reshape(values.shape)
            self.parts += (values,)

    def _note_edit(self, window: Array) -> None:
        self.note_use()
        if self.locked:
            raise self.locked
        if not window.flags.writeable:
            raise ValueError("assignment destination is read-only")
        for copy in self.copies:
            copy.is_stale |= copy is not self

    def _is_large_state(self) -> bool:
        """Of a loop. Its edits are UPDATE nodes, since a table would cost its size at each step."""
        is_large = self.table is None and self.parts[0].size > SMALL
        return is_large and updates.chain(self.parts[0])[0].op is Op.VARIABLE


def _spread(values: Node, shape: Shape) -> Node:
    """As an assignment broadcasts, which also drops leading axes of length 1."""
    while len(values.shape) > len(shape) > 0 and values.shape[0] == 1:
        values = graph.reshape(values, values.shape[1:])
    return graph.broadcast(values, shape)


def owner_of(array: Array) -> Array:
    """The array that owns the memory of a view."""
    base: Any = array
    while (base := getattr(base, "base", None)) is not None:
        if isinstance(base, np.ndarray):
            array = base
    return array

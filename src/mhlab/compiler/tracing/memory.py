"""What an array holds as it is edited in place. Its views share this, just as in NumPy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mhlab.compiler import graph
from mhlab.compiler.graph import SHORT, Node, Op, Place, Shape, Untraceable, updates
from mhlab.compiler.graph.indices import plus
from mhlab.compiler.graph.loops import SMALL
from mhlab.compiler.tracing.path import current_path

Array = NDArray[Any]
_LARGEST_TABLE = 10_000  # Positions. For a few edits, a larger table is slow to work with.


def is_basic(entry: Any) -> bool:
    """Whether indexing by it gives a view."""
    return entry is None or entry is Ellipsis or type(entry) in (int, slice, np.int64)


def as_view(entries: tuple[Any, ...]) -> tuple[Any, ...]:
    """With dots NumPy gives a view, even of one element."""
    return entries if any(entry is Ellipsis for entry in entries) else (*entries, ...)


class Memory:
    """The contents are one node, or else a `table` of positions in `parts` laid end to end.

    A window is a real NumPy view of `cells`, or None for all of them. NumPy itself thus decides
    what slicing, transposing and reshaping mean, and which arrays overlap.
    """

    locked: BaseException | None = None  # What an edit raises.
    # A loop carries copies, where Python may share an array. An edit makes the others stale.
    copies: tuple["Memory", ...] = ()
    is_stale = False
    unbound: Node | None = None  # Where this is true, a loop never gave the variable a value.

    def __init__(self, parts: list[Node], table: Array | None = None, cells: Array | None = None):
        self.parts, self.table, self._cells = parts, table, cells
        self.shape: Shape = parts[0].shape if table is None else table.shape
        self.dtype = parts[0].dtype

    @property
    def root(self) -> "Memory":
        return self

    @property
    def cells(self) -> Array:
        if self._cells is None:
            self._cells = np.empty(self.shape, np.int8)
        return self._cells

    def _place(self, window: Array) -> Place:
        start, origin = window.ctypes.data, self.cells.ctypes.data
        unit = self.cells.itemsize
        if window.dtype != self.cells.dtype:
            raise Untraceable("it views an array as another type")
        steps = zip(window.strides, window.shape, strict=True)
        return Place((start - origin) // unit, tuple(step // unit * (n > 1) for step, n in steps))

    def positions(self, window: Array | None) -> Array:
        """The part of the table that a window covers. Writing to it changes the table."""
        if self.table is None:
            self.table = np.arange(self.parts[0].size).reshape(self.shape)
        if window is None:
            return self.table
        if not window.size:
            return np.empty(window.shape, np.intp)
        (offset, strides), unit = self._place(window), self.table.itemsize
        steps = [step * unit for step in strides]
        return np.ndarray(window.shape, np.intp, self.table.data, offset * unit, steps)

    def note_use(self) -> None:
        if self.root.is_stale:
            raise Untraceable("it edits an array that a loop has given another name too")
        if self.root.unbound:
            current_path().doubts.append(self.root.unbound)

    def read(self, window: Array | None) -> Node:
        self.note_use()
        return self.contents(window)

    def contents(self, window: Array | None = None) -> Node:
        if self.table is None:
            (whole,) = self.parts
            if window is None:
                return whole
            if whole.op is Op.UPDATE and window.size < whole.size:
                return updates.read(whole, self._place(window), window.shape, graph.constant(0))
            return graph.view(whole, self._place(window), window.shape)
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
            self.parts, self.table = [self.contents()], None
            return self.contents(window)
        scatters = []
        for owner in used:
            targets = np.flatnonzero(owners == owner)
            values = graph.take(self.parts[owner], positions.flat[targets] - starts[owner])
            place, index = graph.placement(targets)
            scatters.append(graph.scatter(values, place, positions.shape, *index))
        return graph.assemble(scatters, self.dtype, tiled=True)

    def write(self, window: Array | None, key: Any, values: Node) -> None:
        """`array[key] = values`, for a constant key."""
        self._note_edit(window)
        whole = window is None or window.__array_interface__ == self.cells.__array_interface__
        if whole and key is Ellipsis and len(values.shape) <= len(self.shape):
            self.parts, self.table = [graph.broadcast(values, self.shape)], None
        elif self._is_updated() and all(map(is_basic, _entries(key))):
            target = (self.cells if window is None else window)[as_view(_entries(key))]
            self._update(target, values, graph.constant(0))
        else:
            end = sum(part.size for part in self.parts)
            self.positions(window)[key] = np.arange(end, end + values.size).reshape(values.shape)
            self.parts.append(values)

    def _note_edit(self, window: Array | None) -> None:
        self.note_use()
        if self.locked:
            raise self.locked
        if window is not None and not window.flags.writeable:
            raise ValueError("assignment destination is read-only")
        for copy in self.root.copies:
            copy.is_stale |= copy is not self.root

    def _is_updated(self) -> bool:
        """Whether an edit is better recorded as an UPDATE node than in the table."""
        if self.table is not None or self.parts[0].size <= SMALL:
            return False
        base, changes = updates.chain(self.parts[0])
        return base.op is Op.VARIABLE or (base.size > _LARGEST_TABLE and len(changes) < SHORT)

    def _update(self, window: Array, values: Node, index: Node) -> None:
        while len(values.shape) > window.ndim and values.shape[0] == 1 and window.ndim:
            values = graph.reshape(values, values.shape[1:])
        values = graph.broadcast(values, window.shape)
        if values.size:
            whole = updates.update(self.contents(), values, self._place(window), index)
            self.parts, self.table = [whole], None

    def shifted(self, index: Node) -> "Memory":
        return _Shifted(self, index)


class _Shifted(Memory):
    """The same memory, but each window lies further on by a traced `index`: the row in `v[t]`."""

    def __init__(self, root: Memory, index: Node) -> None:
        self._root, self._index = root, index
        self._cells, self.shape, self.dtype, self.table = root.cells, root.shape, root.dtype, None

    @property
    def root(self) -> Memory:
        return self._root

    @property
    def locked(self) -> BaseException | None:
        return self._root.locked

    @locked.setter
    def locked(self, error: BaseException | None) -> None:
        self._root.locked = error

    def shifted(self, index: Node) -> Memory:
        return _Shifted(self._root, plus(self._index, index))

    def contents(self, window: Array | None = None) -> Node:
        assert window is not None
        return updates.read(self._root.contents(), self._place(window), window.shape, self._index)

    def write(self, window: Array | None, key: Any, values: Node) -> None:
        assert window is not None
        self._note_edit(window)
        if all(map(is_basic, _entries(key))):
            window = window[as_view(_entries(key))]
        else:
            row = Memory([self.contents(window)])
            row.write(None, key, values)
            values = row.contents()
        self._root._update(window, values, self._index)


def _entries(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


def owner_of(array: Array) -> Array:
    """The array that owns the memory of a view."""
    base: Any = array
    while (base := getattr(base, "base", None)) is not None:
        if isinstance(base, np.ndarray):
            array = base
    return array

"""What an array holds as it is edited in place. Its views share this, just as in NumPy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mhlab.compiler import graph
from mhlab.compiler.graph import Node, Place, Shape, Untraceable

Array = NDArray[Any]


class Memory:
    """The contents are one node, or else a `table` of positions in `parts` laid end to end.

    A window is a real NumPy view of `cells`, or None for all of them. NumPy itself thus decides
    what slicing, transposing and reshaping mean, and which arrays overlap.
    """

    __slots__ = ("_cells", "dtype", "locked", "parts", "shape", "table")

    def __init__(self, parts: list[Node], table: Array | None = None, cells: Array | None = None):
        self.parts, self.table, self._cells = parts, table, cells
        self.shape: Shape = parts[0].shape if table is None else table.shape
        self.dtype = parts[0].dtype
        self.locked: BaseException | None = None  # What an edit raises.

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
        return Place((start - origin) // unit, tuple(step // unit for step in window.strides))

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

    def read(self, window: Array | None) -> Node:
        if self.table is None:
            (whole,) = self.parts
            return whole if window is None else graph.view(whole, self._place(window), window.shape)
        positions = self.positions(window)
        if not positions.size:
            return graph.take(self.parts[0], positions)
        starts = np.cumsum([0] + [part.size for part in self.parts])
        owners = np.searchsorted(starts, positions, "right") - 1
        used = np.flatnonzero(np.bincount(owners.ravel()))
        if len(used) == 1:
            return graph.take(self.parts[used[0]], np.asarray(positions - starts[used[0]]))
        scatters = []
        for owner in used:
            targets = np.flatnonzero(owners == owner)
            values = graph.take(self.parts[owner], positions.flat[targets] - starts[owner])
            place, index = graph.placement(targets)
            scatters.append(graph.scatter(values, place, positions.shape, *index))
        return graph.assemble(scatters, self.dtype, tiled=True)

    def write(self, window: Array | None, key: Any, values: Node) -> None:
        """`array[key] = values`, for a constant key."""
        if self.locked:
            raise self.locked
        if window is not None and not window.flags.writeable:
            raise ValueError("assignment destination is read-only")
        whole = window is None or window.__array_interface__ == self.cells.__array_interface__
        if whole and key is Ellipsis and len(values.shape) <= len(self.shape):
            self.parts, self.table = [graph.broadcast(values, self.shape)], None
        else:
            end = sum(part.size for part in self.parts)
            self.positions(window)[key] = np.arange(end, end + values.size).reshape(values.shape)
            self.parts.append(values)


def owner_of(array: Array) -> Array:
    """The array that owns the memory of a view."""
    base: Any = array
    while (base := getattr(base, "base", None)) is not None:
        if isinstance(base, np.ndarray):
            array = base
    return array

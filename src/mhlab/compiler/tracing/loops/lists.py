"""Lists that a loop can index by its step, and can fill."""

import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from types import CellType
from typing import Any, NamedTuple

import numpy as np

from mhlab.compiler.graph import SHORT, Untraceable
from mhlab.compiler.graph.indices import bounds
from mhlab.compiler.graph.loops import SMALL
from mhlab.compiler.tracing.loops.tables import looked_up
from mhlab.compiler.tracing.loops.values import (
    Layout,
    Leaf,
    common,
    is_array_like,
    put_together,
    seal,
    taken_apart,
)
from mhlab.compiler.tracing.path import current_path
from mhlab.compiler.tracing.proxy import Proxy, unwrap
from mhlab.compiler.tracing.symbol import (
    Kind,
    Symbol,
    cast,
    defer_if,
    is_traced,
    kind_of,
    lift,
    shared,
)

_NUMBERS = {bool, int, float, np.bool_, np.int64, np.float64}


def layout_of(items: Sequence[Any], *others: Layout) -> Layout:
    """One that serves for all the items, and for the `others` too."""
    examples = {type(item) if type(item) in _NUMBERS else id(item): item for item in items}
    layout = common([*(taken_apart(item).layout for item in examples.values()), *others])
    if not (layout and layout.leaves):
        raise Untraceable("it needs a list of numbers, or of arrays that have one shape")
    return layout


def _copied(item: Any) -> list[Any]:
    """An item's leaves. Python's list would share the item, so from now on it must not change."""
    _, leaves, containers = taken_apart(item)
    seal(containers)
    for memory in (shared(leaf).memory for leaf in leaves if kind_of(leaf) is Kind.ARRAY):
        memory.locked = memory.locked or Untraceable("it edits an array that is also in a list")
    return leaves


class Packed(NamedTuple):
    """A list's items as the first rows of arrays: one for each leaf of their layout."""

    layout: Layout
    columns: list[Symbol]
    length: CellType  # A loop carries it like any other variable.
    most: int  # The length is no more than this.

    @classmethod
    def of(cls, items: Sequence[Any], layout: Layout, capacity: int) -> "Packed":
        if capacity <= SHORT and any(math.prod(leaf.shape) > SMALL for leaf in layout.leaves):
            raise Untraceable("it keeps a few long arrays in a list")  # They are faster apart.
        if _NUMBERS.issuperset(map(type, items)):  # As for a million numbers, or for none.
            columns = [lift(np.array(items))] * len(layout.leaves)
        else:
            columns = list(map(lift, zip(*map(_copied, items), strict=True)))
        return cls(layout, columns, CellType(len(items)), len(items)).widened(layout, capacity)

    def widened(self, layout: Layout, capacity: int) -> "Packed":
        """Fit to hold so many items of this layout too."""
        layout, columns = layout_of([], self.layout, layout), []
        for column, leaf in zip(self.columns, layout.leaves, strict=True):
            wider = column if column.dtype == leaf.dtype else cast(column, leaf.dtype)
            if len(column) < capacity:
                wider = lift(np.zeros((capacity, *leaf.shape), leaf.dtype))
            if 0 < len(column) < capacity:
                wider[: len(column)] = column
            columns.append(wider)
        return self._replace(layout=layout, columns=columns)

    def position(self, index: Any) -> Any:
        """Counted from the start. Where Python would raise IndexError, it is asked."""
        length = self.length.cell_contents
        if not is_traced(index):
            index = length + index if operator.index(index) < 0 else index
        elif bounds(index.node).low < 0:
            index = Symbol(np.where(index < 0, index + length, index).node)
        defer_if(np.less(index, 0) | np.greater_equal(index, length))
        return index

    def item(self, index: Any) -> Any:
        position, pairs = self.position(index), zip(self.columns, self.layout.leaves, strict=True)
        leaves = (Symbol(column[position].node, leaf.kind) for column, leaf in pairs)
        item = put_together(self.layout.form, leaves)
        _copied(item)
        return item

    def sliced(self, part: slice) -> "Packed":
        length = self.length.cell_contents
        if is_traced(length):
            ends = part.start, length if part.stop is None else part.stop
            start, stop = (length + end if type(end) is int and end < 0 else end for end in ends)
            defer_if(np.less(0 if start is None else start, 0) | np.less(stop, 0) | (stop > length))
            views = [column[start : stop : part.step] for column in self.columns]
        else:
            views = [column[:length][part] for column in self.columns]
        columns = [Symbol(view.node) for view in views]
        return Packed(self.layout, columns, CellType(len(columns[0])), len(columns[0]))


def item_at(items: Any, index: Any) -> Any:
    """`items[index]`. In a loop a traced index takes no branch for each position."""
    packed = getattr(items, "packed", None)
    if not packed and is_traced(index) and current_path().depth:
        are_texts = bool(items) and all(isinstance(item, str) for item in items)
        if are_texts and (text := looked_up(np.array(items, object), index)) is not None:
            return text
        packed = Packed.of(items, layout_of(items), len(items))
    if not packed:
        found = (list if isinstance(items, list) else tuple).__getitem__(items, index)
        return new_list(found) if isinstance(index, slice) else found
    if not isinstance(index, slice):
        return packed.item(index)
    part = LocalList()
    part.packed = packed.sliced(index)
    return part


def refuse_change(*_: Any, **__: Any) -> Any:
    raise Untraceable("it changes an object outside the function")


class FrozenList(list[Any]):
    """A list from outside the function."""

    _twin_of = list
    append = extend = insert = pop = remove = clear = reverse = sort = refuse_change
    __setitem__ = __delitem__ = __iadd__ = __imul__ = refuse_change
    __getitem__ = item_at


class FrozenDict(dict[Any, Any]):
    _twin_of = dict
    pop = popitem = clear = update = setdefault = refuse_change
    __setitem__ = __delitem__ = __ior__ = refuse_change


class LocalList(list[Any]):
    """A list that the function makes. It is an ordinary one until a loop has to fill it."""

    _twin_of = list
    packed: Packed | None = None
    __getitem__ = item_at

    @property
    def length(self) -> Any:
        return self.packed.length.cell_contents if self.packed else list.__len__(self)

    def pack(self, layout: Layout, capacity: int) -> bool:
        """Hold the items in arrays with room for so many of this layout. Says if that was new."""
        old, items = self.packed, list.copy(self)
        packed = old or Packed.of(items, layout_of(items, layout), capacity)
        self.packed = packed.widened(layout, capacity)
        list.clear(self)
        return not old or old.layout != self.packed.layout or len(old.columns[0]) < capacity

    def may_reach(self, length: int) -> None:
        assert self.packed
        self.packed = self.packed._replace(most=max(self.packed.most, length))

    def append(self, item: Any) -> None:
        if not self.packed:
            list.append(self, item)
            return
        self.may_reach(self.packed.most + 1)
        self.packed.length.cell_contents += 1
        self[-1] = item

    def extend(self, items: Iterable[Any]) -> None:
        for item in list(items):
            self.append(item)

    def __iadd__(self, items: Iterable[Any]) -> "LocalList":  # type: ignore[misc]
        if isinstance(items, Proxy) and hasattr(items, "dtype"):
            return NotImplemented  # An array comes first, and does arithmetic with the list.
        self.extend(items)
        return self

    def __radd__(self, other: Any) -> Any:
        return LocalList([*other, *self]) if isinstance(other, list) else NotImplemented

    def __setitem__(self, index: Any, item: Any) -> None:
        is_traced_step = isinstance(index, Symbol) and current_path().depth
        if isinstance(index, slice) or not (self.packed or is_traced_step):
            list.__setitem__(self._unpacked(), index, item)
            return
        self.pack(layout_of([item]), self.packed.most if self.packed else len(self))
        assert self.packed
        position = self.packed.position(index)
        for column, leaf in zip(self.packed.columns, _copied(item), strict=True):
            column[position] = leaf

    def _proxy_unwrapped(self) -> Any:
        """Libraries take a packed list as an array, if NumPy would make one of it."""
        if not self.packed or not is_array_like(self.packed.layout):
            return list(map(unwrap, self))
        layout, columns, *_ = self.packed
        rows: Any = (columns[0] if layout.form is Leaf else np.stack(columns, 1))[: self.length]
        return Symbol(rows.all_rows().node, rows=rows.rows)

    def __len__(self) -> int:
        if is_traced(self.length):
            raise Untraceable("it needs the length of a list that a loop has filled in part")
        return self.length

    def __bool__(self) -> bool:
        return bool(self.length != 0)

    def __iter__(self) -> Iterator[Any]:
        position = 0
        while position < len(self):  # As in Python, the list may grow meanwhile.
            yield self[position]
            position += 1

    def _unpacked(self) -> "LocalList":
        if self.packed:
            items, self.packed = list(self), None
            list.extend(self, items)
        return self


def _on_items(name: str, changes: bool) -> Any:
    """A method of `list`, which cannot see the items while they are packed."""

    def method(self: LocalList, *args: Any, **options: Any) -> Any:
        if name in ("__add__", "__mul__", "__imul__") and isinstance(args[0], Proxy):
            return NotImplemented  # As for `+=`.
        if changes:
            return getattr(list, name)(self._unpacked(), *args, **options)
        others = (list(other) if isinstance(other, LocalList) else other for other in args)
        return new_list(getattr(list, name)(list(self), *others, **options))

    return method


for _name in "insert pop remove clear reverse sort __delitem__ __imul__".split():
    setattr(LocalList, _name, _on_items(_name, changes=True))
for _name in "add mul rmul contains reversed repr eq ne lt le gt ge".split():
    setattr(LocalList, f"__{_name}__", _on_items(f"__{_name}__", changes=False))
for _name in "copy index count".split():
    setattr(LocalList, _name, _on_items(_name, changes=False))


def new_list(value: Any) -> Any:
    """For a list that has just been made, and so has no other name."""
    return LocalList(value) if type(value) is list else value

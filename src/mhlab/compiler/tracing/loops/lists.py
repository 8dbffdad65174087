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
from mhlab.compiler.tracing.loops.values import (
    Layout,
    Leaf,
    Nest,
    common,
    leaves_of,
    put_together,
    taken_apart,
)
from mhlab.compiler.tracing.path import current_path, in_library
from mhlab.compiler.tracing.proxy import unwrap
from mhlab.compiler.tracing.symbol import Kind, Symbol, cast, defer_if, is_traced, lift

_SHARED = "it edits an array that is also in a list"
_NUMBERS = {bool, int, float, np.bool_, np.int64, np.float64}


def refuse_change(*_: Any, **__: Any) -> Any:
    raise Untraceable("it changes an object outside the function")


def layout_of_items(items: Sequence[Any]) -> Layout:
    """They must be numbers, arrays of one shape, or tuples or lists of numbers."""
    examples = {type(item) if type(item) in _NUMBERS else id(item): item for item in items}
    return _joined(*(taken_apart(item)[0] for item in examples.values()))


def _joined(*layouts: Layout | None) -> Layout:
    layout = common(layouts)
    if isinstance(layout, Leaf):
        return layout
    if isinstance(layout, Nest) and issubclass(layout.cls, tuple | list | FrozenDict):
        are_numbers = all(isinstance(item, Leaf) and not item.shape for item in layout.items)
        if layout.items and are_numbers:
            return layout._replace(cls=FrozenList) if issubclass(layout.cls, list) else layout
    raise Untraceable("it needs a list of numbers, or of arrays that have one shape")


def _as_row(item: Any) -> Any:
    """In a list the item stays the same object, but a row is a copy. So it must not change now."""
    if type(item) in _NUMBERS:
        return item
    if type(item) is list:
        raise Untraceable("it puts a list that another function made into a list")
    layout, symbols = taken_apart(item)
    if type(item) is GrowingList:
        item.__class__ = FrozenList  # type: ignore[assignment]
    for symbol in symbols:
        if symbol.kind is Kind.ARRAY:
            symbol.memory.locked = symbol.memory.locked or Untraceable(_SHARED)
    return symbols[0] if isinstance(layout, Leaf) else symbols


def _from_row(row: Symbol, layout: Layout) -> Any:
    parts = [row] if isinstance(layout, Leaf) else list(row)
    leaves = [cast(p, f.dtype, f.kind) for p, f in zip(parts, leaves_of(layout), strict=True)]
    for leaf in leaves:
        leaf.memory.locked = Untraceable(_SHARED)
    return put_together(layout, iter(leaves))


def _as_rows(items: Sequence[Any], layout: Layout, capacity: int) -> Symbol:
    """The items, and then zeros."""
    leaves = leaves_of(layout)
    shape = layout.shape if isinstance(layout, Leaf) else (len(leaves),)
    if capacity <= SHORT and math.prod(shape) > SMALL:  # They are better never put side by side.
        raise Untraceable("it keeps a few long arrays in a list")
    rows = np.zeros((capacity, *shape), np.result_type(*(leaf.dtype for leaf in leaves)))
    if all(type(item) in _NUMBERS for item in items):
        rows[: len(items)] = np.reshape(items, (-1, *shape))
        return lift(rows)
    symbol = lift(rows)
    symbol[: len(items)] = [_as_row(item) for item in items]
    return symbol


def item_at(items: Sequence[Any], index: Any) -> Any:
    """`items[index]`. In a loop a traced index takes no branch for each position."""
    if not (isinstance(index, Symbol) and current_path().depth):
        return list.__getitem__(items, index) if isinstance(items, list) else items[index]
    layout = layout_of_items(items)
    copies = [tuple(item) if isinstance(item, list) else item for item in items]
    return _from_row(_as_rows(copies, layout, len(items))[index], layout)


class FrozenList(list[Any]):
    """A list from outside the function, or one of which a loop holds a copy."""

    def _refuse(self, *_: Any, **__: Any) -> Any:
        raise Untraceable("it changes a list that is outside the function, or inside another list")

    append = extend = insert = pop = remove = clear = reverse = sort = _refuse
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse
    __getitem__ = item_at


class FrozenDict(dict[Any, Any]):
    pop = popitem = clear = update = setdefault = refuse_change
    __setitem__ = __delitem__ = __ior__ = refuse_change


class Packed(NamedTuple):
    """A list's items as the first rows of an array."""

    rows: Symbol
    layout: Layout
    length: CellType  # A loop carries it like any other variable.
    most: int  # The length is no more than this.


class GrowingList(list[Any]):
    """A list that the function makes. It is an ordinary one until a loop has to fill it."""

    _twin_of = list
    packed: Packed | None = None

    @property
    def length(self) -> Any:
        return self.packed.length.cell_contents if self.packed else list.__len__(self)

    @property
    def most(self) -> int:
        return self.packed.most if self.packed else list.__len__(self)

    def pack(self, layout: Layout, room: int) -> None:
        """Hold the items in an array, which has `room` for so many more."""
        if self.packed:
            rows = self.packed.rows
            spare = self.most + room - len(rows)
            if spare > 0:
                rows = lift(np.concatenate([rows, np.zeros((spare, *rows.shape[1:]), rows.dtype)]))
            self.packed = self.packed._replace(
                rows=rows, layout=_joined(self.packed.layout, layout)
            )
            return
        items = list.copy(self)
        layout = _joined(layout, layout_of_items(items)) if items else layout
        rows = _as_rows(items, layout, len(items) + room)
        self.packed = Packed(rows, layout, CellType(len(items)), len(items))
        list.clear(self)

    def note_growth(self, items: int) -> None:
        assert self.packed
        self.packed = self.packed._replace(most=self.most + items)

    @in_library()
    def _position(self, index: Any) -> Any:
        if not is_traced(index):
            index = self.length + index if operator.index(index) < 0 else index
        elif bounds(index.node).low < 0:
            index = Symbol(np.where(index < 0, index + self.length, index).node)
        if bounds(lift(index).node).low < 0:
            defer_if(np.less(index, 0))
        if bounds(lift(self.length - index).node).low < 1:
            defer_if(np.greater_equal(index, self.length))
        return index

    def _store(self, position: Any, item: Any) -> None:
        assert self.packed
        rows, layout = self.packed.rows, _joined(self.packed.layout, taken_apart(item)[0])
        if np.result_type(rows.dtype, *(leaf.dtype for leaf in leaves_of(layout))) != rows.dtype:
            raise Untraceable("it puts other numbers into a list of integers")
        rows[position] = _as_row(item)
        self.packed = self.packed._replace(layout=layout)

    def append(self, item: Any) -> None:
        if not self.packed:
            list.append(self, item)
            return
        self.pack(self.packed.layout, room=1)
        self._store(self.length, item)
        self.packed.length.cell_contents += 1
        self.note_growth(1)

    def extend(self, items: Iterable[Any]) -> None:
        for item in list(items):
            self.append(item)

    def __iadd__(self, items: Iterable[Any]) -> "GrowingList":  # type: ignore[misc]
        self.extend(items)
        return self

    def __radd__(self, other: Any) -> Any:
        return GrowingList([*other, *self]) if isinstance(other, list) else NotImplemented

    def __setitem__(self, index: Any, item: Any) -> None:
        if isinstance(index, Symbol) and current_path().depth and not self.packed:
            self.pack(layout_of_items([item]), room=0)
        if self.packed and not isinstance(index, slice):
            self._store(self._position(index), item)
        else:
            list.__setitem__(self._unpacked(), index, item)

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, slice):
            if not self.packed:
                return item_at(self, index)
            return _from_row(self.packed.rows[self._position(index)], self.packed.layout)
        if self.packed:
            rows, part = Symbol(self._sliced(index).node), GrowingList()
            part.packed = Packed(rows, self.packed.layout, CellType(len(rows)), len(rows))
            return part
        if is_traced(index) and current_path().depth:
            part = GrowingList(self)
            part.pack(layout_of_items(self), room=0)
            return part[index]
        return GrowingList(list.__getitem__(self, index))

    @in_library()
    def _sliced(self, index: slice) -> Symbol:
        assert self.packed
        if not is_traced(self.length):
            return self.packed.rows[: self.length][index]
        start, stop = index.start, self.length if index.stop is None else index.stop
        start, stop = (self.length + e if type(e) is int and e < 0 else e for e in (start, stop))
        defer_if(np.less(0 if start is None else start, 0) | np.less(stop, 0))
        defer_if(np.greater(stop, self.length))
        return self.packed.rows[start : stop : index.step]

    def _proxy_unwrapped(self) -> Any:
        """Libraries take a packed list as an array."""
        if not self.packed:
            return list(map(unwrap, list.__iter__(self)))
        rows = self.packed.rows[: self.length]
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

    def _unpacked(self) -> "GrowingList":
        if self.packed:
            items, self.packed = list(self), None
            list.extend(self, items)
        return self


def _on_items(name: str, changes: bool) -> Any:
    """A method of `list`, which cannot see the items while they are packed."""

    def method(self: GrowingList, *args: Any, **options: Any) -> Any:
        others = (list(other) if isinstance(other, GrowingList) else other for other in args)
        if changes:
            return getattr(list, name)(self._unpacked(), *args, **options)
        return new_list(getattr(list, name)(list(self), *others, **options))

    return method


for _name in "insert pop remove clear reverse sort __delitem__ __imul__".split():
    setattr(GrowingList, _name, _on_items(_name, changes=True))
for _name in "add mul rmul contains reversed eq ne lt le gt ge".split():
    setattr(GrowingList, f"__{_name}__", _on_items(f"__{_name}__", changes=False))
for _name in "copy index count".split():
    setattr(GrowingList, _name, _on_items(_name, changes=False))


class Growth(NamedTuple):
    """What a step of a loop does to a list."""

    list: GrowingList
    items: int  # It appends no more than these.
    layout: Layout

    def joined(self, other: "Growth | None") -> "Growth":
        other = other or self
        return Growth(self.list, max(self.items, other.items), _joined(self.layout, other.layout))


def growth_of(sequence: list[Any], items: list[Any], packed: Packed | None) -> Growth | None:
    """Since it had those `items`, or was so `packed`. None if it can stay an ordinary list."""
    if isinstance(sequence, FrozenList):
        raise Untraceable("it puts a list that an earlier step could edit into a list")
    if not isinstance(sequence, GrowingList):
        if len(sequence) != len(items):
            raise Untraceable("it changes the length of a list that another function made")
        return None
    added = sequence.most - (packed.most if packed else len(items))
    if added < 0 or (packed and not sequence.packed):
        raise Untraceable("it does more to a long list than to append to it and to assign items")
    if sequence.packed:
        return (
            None if sequence.packed is packed else Growth(sequence, added, sequence.packed.layout)
        )
    return Growth(sequence, added, layout_of_items(list.copy(sequence))) if added else None


def new_list(value: Any) -> Any:
    """For a list that has just been made, and so has no other name."""
    return GrowingList(value) if type(value) is list else value

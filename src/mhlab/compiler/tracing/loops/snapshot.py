"""All that a step of a loop could change, saved so that the change can be seen and undone.

The sandbox lets a function change only what it has made itself. A step reaches that through its
closure: variables, the lists, dicts and objects in them, and the memory of arrays.
"""

import operator
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from types import (
    BuiltinMethodType,
    CellType,
    EllipsisType,
    FunctionType,
    MethodType,
    ModuleType,
    NoneType,
    SimpleNamespace,
)
from typing import Any, NamedTuple

import numpy as np

from mhlab.compiler.graph import Node, Untraceable
from mhlab.compiler.tracing.inspection import is_users_class
from mhlab.compiler.tracing.loops.lists import (
    FrozenDict,
    FrozenList,
    GrowingList,
    Packed,
    growth_of,
)
from mhlab.compiler.tracing.loops.sequences import TracedRange
from mhlab.compiler.tracing.memory import Array, Memory, owner_of
from mhlab.compiler.tracing.path import current_path
from mhlab.compiler.tracing.proxy import Proxy
from mhlab.compiler.tracing.symbol import Kind, Symbol, is_compilers, is_pandas

UNBOUND = object()
_UNCHANGING: tuple[type, ...] = (int, float, complex, str, bytes, range, type, NoneType, Exception)
_UNCHANGING += (EllipsisType, np.generic, np.dtype, FrozenList, FrozenDict, TracedRange)


class Unsettled(Untraceable):
    """A variable changes its type or shape. After the first step or two it may stay the same."""


@dataclass(frozen=True)
class Slot:
    """A variable, an item of a list or dict, an attribute, or the whole memory of an array."""

    holder: Any = field(compare=False)
    address: int
    key: Any = None

    def get(self) -> Any:
        if isinstance(self.holder, Memory):
            return Symbol(self.holder, Kind.ARRAY)
        return _in_cell(self.holder) if isinstance(self.holder, CellType) else self.holder[self.key]

    def put(self, value: Any) -> None:
        if isinstance(self.holder, Memory):
            self.holder.parts, self.holder.table = [value.memory.contents()], None
        elif not isinstance(self.holder, CellType):
            self.holder[self.key] = value
        elif value is UNBOUND:
            del self.holder.cell_contents
        else:
            self.holder.cell_contents = value


def _in_cell(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return UNBOUND


class _SavedList(NamedTuple):
    sequence: list[Any]
    items: list[Any]
    packed: Packed | None


class _SavedMemory(NamedTuple):
    memory: Memory
    parts: list[Node]
    table: Array | None
    locked: BaseException | None
    copies: tuple[Memory, ...]
    is_stale: bool


class Snapshot:
    def __init__(self, *functions: Any) -> None:
        self._overwritten = dict(current_path().call.overwritten)
        self._cells: list[tuple[CellType, Any]] = []
        self._dicts: list[tuple[dict[Any, Any], dict[Any, Any]]] = []
        self._arrays: list[tuple[Array, Array]] = []
        self.lists: list[_SavedList] = []
        self.memories: list[_SavedMemory] = []
        self._reached: dict[int, Any] = {}
        waiting = list(functions)
        while waiting:
            value = waiting.pop()
            if not isinstance(value, _UNCHANGING) and not self.has(value):
                self._reached[id(value)] = value
                waiting += self._save(value)

    def has(self, holder: Any) -> bool:
        return id(holder) in self._reached

    def _save(self, value: Any) -> list[Any]:
        """Returns what `value` leads to."""
        match value:
            case CellType():
                contents = _in_cell(value)
                self._cells.append((value, contents))
                return [] if contents is UNBOUND else [contents]
            case Symbol():
                return [value.memory.root]
            case Proxy():
                array = value._proxy_target
                return [array] if isinstance(array, np.ndarray) else []
            case np.ndarray():
                owner = owner_of(value)
                if id(owner) in self._overwritten:
                    return [self._overwritten[id(owner)]]
                if value is owner and value.flags.writeable:
                    self._arrays.append((value, value.copy()))
                return [owner] if value.flags.writeable else []
            case Memory():
                table = None if value.table is None else value.table.copy()
                marks = value.locked, value.copies, value.is_stale
                self.memories.append(_SavedMemory(value, list(value.parts), table, *marks))
                return list(value.copies)
            case list():
                packed = getattr(value, "packed", None)
                items = list.copy(value)
                self.lists.append(_SavedList(value, items, packed))
                return [packed.rows, packed.length] if packed else items
            case dict():
                self._dicts.append((value, dict(value)))
                return list(value.values())
        return _leads_to(value)

    def restore(self) -> None:
        overwritten = current_path().call.overwritten
        overwritten.clear()
        overwritten.update(self._overwritten)
        for cell, contents in self._cells:
            if _in_cell(cell) is not contents:
                Slot(cell, id(cell)).put(contents)
        for mapping, items in self._dicts:
            mapping.clear()
            mapping.update(items)
        for array, numbers in self._arrays:
            array[...] = numbers
        for saved in self.lists:
            list.__setitem__(saved.sequence, slice(None), saved.items)
            if type(saved.sequence) is not list:  # It may have been frozen since.
                saved.sequence.__class__ = GrowingList
                vars(saved.sequence)["packed"] = saved.packed
        for memory, parts, table, locked, copies, is_stale in self.memories:
            memory.parts, memory.table = list(parts), None if table is None else table.copy()
            memory.locked, memory.copies, memory.is_stale = locked, copies, is_stale

    def has_changed(self) -> bool:
        grown = any(growth_of(*saved) for saved in self.lists)
        return grown or any(self.changed_slots()) or bool(self.touched_arrays())

    def changed_slots(self) -> Iterator[Slot]:
        for cell, contents in self._cells:
            if _in_cell(cell) is not contents:
                yield Slot(cell, id(cell))
        for mapping, items in self._dicts:
            if list(mapping) != list(items):
                raise Unsettled("it adds keys to a dict, or attributes to an object")
            yield from (Slot(mapping, id(mapping), k) for k in items if mapping[k] is not items[k])
        for sequence, before, _ in self.lists:
            if not getattr(sequence, "packed", None) and len(sequence) == len(before):
                changed = map(operator.is_not, list.__iter__(sequence), before)
                yield from (Slot(sequence, id(sequence), i) for i, new in enumerate(changed) if new)
        yield from (
            Slot(s.memory, id(s.memory)) for s in self.memories if s.memory.parts != s.parts
        )

    def touched_arrays(self) -> list[Array]:
        """The real arrays that have been edited, or have been given a memory."""
        overwritten = current_path().call.overwritten
        return [
            array
            for array, numbers in self._arrays
            if id(array) in overwritten or array.tobytes() != numbers.tobytes()
        ]


def _leads_to(value: Any) -> list[Any]:
    """For what cannot itself be changed, or only through its `__dict__`."""
    match value:
        case tuple() | frozenset():
            return list(value)
        case slice():
            return [value.start, value.stop, value.step]
        case FunctionType():
            return [value.__closure__, value.__defaults__, value.__kwdefaults__, vars(value)]
        case partial():
            return [value.func, value.args, value.keywords]
        case MethodType() | BuiltinMethodType():
            return [] if isinstance(value.__self__, ModuleType) else [value.__self__]
    if is_pandas(value) or (is_compilers(value) and not isinstance(value, Iterator)):
        return []
    is_record = isinstance(value, SimpleNamespace) or is_users_class(type(value))
    if is_record and hasattr(value, "__dict__") and not isinstance(value, Iterator):
        return [vars(value)]
    raise Untraceable(f"it uses a {type(value).__name__} that was made before the loop")

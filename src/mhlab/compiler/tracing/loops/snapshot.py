"""All that a step of a loop could change, saved so that the change can be seen and undone.

The sandbox lets a function change only what it has made itself. A step reaches that through its
closure: variables, the lists, dicts and objects in them, and the memory of arrays.
"""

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

from mhlab.compiler.graph import Untraceable
from mhlab.compiler.tracing.inspection import is_users_class
from mhlab.compiler.tracing.loops.lists import FrozenDict, FrozenList, LocalList, layout_of
from mhlab.compiler.tracing.loops.values import Layout
from mhlab.compiler.tracing.memory import Array, Memory, owner_of
from mhlab.compiler.tracing.path import current_path
from mhlab.compiler.tracing.proxy import Proxy
from mhlab.compiler.tracing.symbol import Kind, Symbol, is_compilers, is_pandas

UNBOUND = object()
_UNCHANGING: tuple[type, ...] = (int, float, complex, str, bytes, range, type, NoneType, Exception)
_UNCHANGING += (EllipsisType, ModuleType, np.generic, np.dtype, FrozenList, FrozenDict)


class Unsettled(Untraceable):
    """A variable changes its type or shape. After the first step or two it may stay the same."""


def _contents(holder: Any) -> dict[Any, Any]:
    """Of a dict, a list, or the cell of a variable."""
    if not isinstance(holder, CellType):
        return dict(enumerate(list.__iter__(holder)) if isinstance(holder, list) else holder)
    try:
        return {None: holder.cell_contents}
    except ValueError:
        return {None: UNBOUND}


def _refill(holder: Any, contents: dict[Any, Any]) -> None:
    if isinstance(holder, list):
        list.__setitem__(holder, slice(None), contents.values())
    elif isinstance(holder, dict):
        holder.clear()
        holder.update(contents)
    else:
        holder.cell_contents = contents[None]
        if contents[None] is UNBOUND:
            del holder.cell_contents


@dataclass(frozen=True)
class Slot:
    """A variable, an item of a list or dict, an attribute, or the whole memory of an array."""

    holder: Any = field(compare=False)
    address: int
    key: Any = None

    def get(self) -> Any:
        if isinstance(self.holder, Memory):
            return Symbol(self.holder, Kind.ARRAY)
        return _contents(self.holder)[self.key]

    def put(self, value: Any) -> None:
        if isinstance(self.holder, Memory):
            self.holder.hold(value.node)
        else:
            _refill(self.holder, _contents(self.holder) | {self.key: value})


class Growth(NamedTuple):
    """What a step does to a list that has to be packed."""

    list: LocalList
    before: int  # The list has no more items than this before the step.
    added: int
    layout: Layout


class Snapshot:
    def __init__(self, *functions: Any) -> None:
        self._overwritten = dict(current_path().call.overwritten)
        self._reached: dict[int, Any] = {}
        # By `id`: what each holder or real array held, and the attributes of the tracer's objects.
        self._held: dict[int, dict[Any, Any]] = {}
        self._numbers: dict[int, Array] = {}
        self._attributes: dict[int, dict[str, Any]] = {}
        waiting = list(functions)
        while waiting:
            value = waiting.pop()
            if not isinstance(value, _UNCHANGING) and value is not UNBOUND and not self.has(value):
                self._reached[id(value)] = value
                waiting += self._save(value)

    def has(self, holder: Any) -> bool:
        return id(holder) in self._reached

    def all(self, kind: type) -> list[Any]:
        return [value for value in self._reached.values() if type(value) is kind]

    def _save(self, value: Any) -> list[Any]:
        """Returns what `value` leads to."""
        if isinstance(value, Memory | LocalList):
            self._attributes[id(value)] = dict(vars(value))
        match value:
            case CellType() | list() | dict():
                self._held[id(value)] = contents = _contents(value)
                packed = getattr(value, "packed", None)
                own = None if is_compilers(value) else getattr(value, "__dict__", None)
                return [packed.length, *packed.columns] if packed else [*contents.values(), own]
            case Symbol():
                return [value.memory]
            case Memory():
                return list(value.copies)
            case Proxy():
                return [value._proxy_target] if isinstance(value._proxy_target, np.ndarray) else []
            case np.ndarray():
                owner = owner_of(value)
                if id(owner) in self._overwritten:
                    return [self._overwritten[id(owner)]]
                if value is owner and value.flags.writeable:
                    self._numbers[id(value)] = value.copy()
                return [owner] if value.flags.writeable else []
            case tuple() | frozenset():
                return list(value)
            case slice():
                return [value.start, value.stop, value.step]
            case FunctionType():
                return [value.__closure__, value.__defaults__, value.__kwdefaults__, vars(value)]
            case partial():
                return [value.func, value.args, value.keywords]
            case MethodType() | BuiltinMethodType():
                return [value.__self__]
        if not isinstance(value, Iterator):
            if is_pandas(value) or is_compilers(value):
                return []
            is_record = isinstance(value, SimpleNamespace) or is_users_class(type(value))
            if is_record and hasattr(value, "__dict__"):
                return [vars(value)]
        raise Untraceable(f"it uses a {type(value).__name__} that was made before the loop")

    def restore(self) -> None:
        _refill(current_path().call.overwritten, self._overwritten)
        for address, contents in self._held.items():
            _refill(self._reached[address], contents)
        for address, numbers in self._numbers.items():
            self._reached[address][...] = numbers
        for address, attributes in self._attributes.items():
            _refill(vars(self._reached[address]), attributes)

    def changed_slots(self) -> Iterator[Slot]:
        for address, before in self._held.items():
            now = _contents(holder := self._reached[address])
            if list(now) == list(before):
                yield from (Slot(holder, address, k) for k in now if now[k] is not before[k])
            elif type(holder) is not LocalList:
                raise Unsettled(
                    "it adds to a dict, an object, or a list that another function made"
                )
        for memory in self.all(Memory):
            if memory.parts != self._attributes[id(memory)]["parts"]:
                yield Slot(memory, id(memory))

    def growths(self) -> Iterator[Growth]:
        for items in self.all(LocalList):
            was, packed = self._attributes[id(items)].get("packed"), items.packed
            before = was.most if was else len(self._held[id(items)])
            added = (packed.most if packed else len(items)) - before
            if added < 0 or (was and not packed):
                raise Untraceable("it does more to a long list than to append and to assign items")
            if added or packed is not was:
                yield Growth(items, before, added, packed.layout if packed else layout_of(items))

    def touched_arrays(self) -> Iterator[Array]:
        """The real arrays that have been edited, or have been given a memory."""
        for address, numbers in self._numbers.items():
            array = self._reached[address]
            if address in current_path().call.overwritten or array.tobytes() != numbers.tobytes():
                yield array

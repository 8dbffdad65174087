"""Takes a Python value apart into the numbers and arrays that a loop can carry, and rebuilds it."""

from collections.abc import Iterable, Iterator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from mhlab.compiler.graph import BOOL, FLOAT, INT, Shape
from mhlab.compiler.tracing.inspection import is_users_class
from mhlab.compiler.tracing.proxy import Proxy
from mhlab.compiler.tracing.symbol import Kind, Symbol, editable, lift

_LONGEST_NEST = 256  # Items. Each becomes a state of its own.


class Leaf(NamedTuple):
    shape: Shape
    dtype: np.dtype[Any]
    kind: Kind


class Nest(NamedTuple):
    """A tuple, a list, a dict, or an object that the function has made."""

    cls: type
    keys: tuple[Any, ...]
    items: tuple["Layout", ...]


class Constant(NamedTuple):
    value: str | None


Layout = Leaf | Nest | Constant


def taken_apart(value: Any) -> tuple[Layout | None, list[Symbol]]:
    """The layout is None for what a loop cannot carry."""
    if isinstance(value, Proxy):
        value = value._proxy_unwrapped()
        if not isinstance(value, Symbol | np.ndarray):
            return None, []
    if value is None or type(value) is str:
        return Constant(value), []
    if isinstance(value, Symbol | np.ndarray | np.number | np.bool_ | int | float):
        symbol = _as_symbol(value)
        return (None, []) if symbol is None else (leaf_of(symbol), [symbol])
    members = _members(value)
    if members is None or len(members) > _LONGEST_NEST:
        return None, []
    parts = [taken_apart(member) for member in members.values()]
    layouts = tuple(layout for layout, _ in parts if layout is not None)
    if len(layouts) < len(parts):
        return None, []
    return Nest(type(value), tuple(members), layouts), [s for _, symbols in parts for s in symbols]


def leaf_of(symbol: Symbol) -> Leaf:
    return Leaf(symbol.full_shape, symbol.dtype, symbol.kind)


def _as_symbol(value: Any) -> Symbol | None:
    if isinstance(value, Symbol):
        return value if value.rows is None and not value.memory.root.is_stale else None
    if np.asarray(value).dtype not in (BOOL, INT, FLOAT):
        return None
    return editable(value) if type(value) is np.ndarray and value.flags.writeable else lift(value)


def _members(value: Any) -> dict[Any, Any] | None:
    if isinstance(value, tuple | list):
        return None if getattr(value, "packed", None) else dict(enumerate(value))
    if isinstance(value, dict):
        return value
    return getattr(value, "__dict__", None) if is_users_class(type(value)) else None


def put_together(layout: Layout, leaves: Iterator[Any]) -> Any:
    if not isinstance(layout, Nest):
        return next(leaves) if isinstance(layout, Leaf) else layout.value
    cls: Any = layout.cls
    items = [put_together(item, leaves) for item in layout.items]
    if issubclass(cls, tuple | list):
        return getattr(cls, "_make", cls)(items)
    members = dict(zip(layout.keys, items, strict=True))
    if issubclass(cls, dict):
        return cls(members)
    instance = object.__new__(cls)
    vars(instance).update(members)
    return instance


def leaves_of(layout: Layout) -> list[Leaf]:
    if isinstance(layout, Nest):
        return [leaf for item in layout.items for leaf in leaves_of(item)]
    return [layout] if isinstance(layout, Leaf) else []


def common(layouts: Iterable[Layout | None]) -> Layout | None:
    """A layout that serves for all of these, if there is one."""
    first, *others = list(layouts) or [None]
    return reduce(_common, others, first)


def _common(a: Layout | None, b: Layout | None) -> Layout | None:
    if type(a) is type(b) and a == b:
        return a
    if isinstance(a, Leaf) and isinstance(b, Leaf):
        are_numbers = Kind.ARRAY not in (a.kind, b.kind) and (a.dtype == BOOL) == (b.dtype == BOOL)
        return Leaf((), np.result_type(a.dtype, b.dtype), Kind.ANY_SCALAR) if are_numbers else None
    if isinstance(a, Nest) and isinstance(b, Nest) and a.keys == b.keys:
        items = tuple(item for item in map(_common, a.items, b.items) if item is not None)
        alike = a.cls is b.cls or (issubclass(a.cls, list) and issubclass(b.cls, list))
        return b._replace(items=items) if alike and len(items) == len(a.items) else None
    return None

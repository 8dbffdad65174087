"""Takes a Python value apart into the numbers and arrays that a loop can carry, and rebuilds it."""

import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from mhlab.compiler.graph import BOOL, FLOAT, INT, Shape, Untraceable
from mhlab.compiler.tracing.inspection import is_users_class
from mhlab.compiler.tracing.path import current_path
from mhlab.compiler.tracing.proxy import Proxy, unwrap
from mhlab.compiler.tracing.symbol import Kind, Symbol, kind_of

_LONGEST_NEST = 256  # Items. Each becomes a state of its own.


class Leaf(NamedTuple):
    """The type of a number or an array."""

    shape: Shape
    dtype: np.dtype[Any]
    kind: Kind


@dataclass(frozen=True)
class Nest:
    """A tuple, a list, a dict, or an object that the function has made."""

    cls: Any = field(compare=False)
    family: type  # The tracer has several classes of list, which are all alike.
    keys: tuple[Any, ...]  # Their order counts, since it is the order of the leaves.
    members: tuple[Any, ...]  # The form of each.


class Layout(NamedTuple):
    form: Any  # A Nest, the class Leaf where a leaf goes, or else None or a text, as it is.
    leaves: tuple[Leaf, ...]


class Parts(NamedTuple):
    layout: Layout | None  # None for what a loop cannot carry.
    leaves: list[Any]  # Numbers and arrays, traced or not.
    containers: list[Any]  # Lists, dicts and objects.


def taken_apart(value: Any) -> Parts:
    leaves, containers = [], []

    def form_of(value: Any) -> Any:
        value = unwrap(value) if isinstance(value, Proxy) else value
        if value is None or type(value) is str:
            return value
        if _is_leaf(value):
            leaves.append(value)
            return Leaf
        members = _members(value)
        if members is None or len(members) > _LONGEST_NEST:
            raise Untraceable
        containers.extend([] if isinstance(value, tuple) else [value])
        family = list if isinstance(value, list) else type(value)
        return Nest(type(value), family, tuple(members), tuple(map(form_of, members.values())))

    try:
        form = form_of(value)
    except Untraceable:
        return Parts(None, [], [])
    types = (Leaf(np.shape(leaf), _dtype(leaf), kind_of(leaf)) for leaf in leaves)
    return Parts(Layout(form, tuple(types)), leaves, containers)


def _dtype(leaf: Any) -> np.dtype[Any]:
    return (leaf if isinstance(leaf, Symbol) else np.asarray(leaf)).dtype


def _is_leaf(value: Any) -> bool:
    if not isinstance(value, Symbol | np.ndarray | np.generic | int | float):
        return False
    if isinstance(value, Symbol):
        return value.rows is None and not value.memory.is_stale
    return _dtype(value) in (BOOL, INT, FLOAT)


def _members(value: Any) -> dict[Any, Any] | None:
    if isinstance(value, Proxy):
        return None
    if isinstance(value, tuple | list):
        return None if getattr(value, "packed", None) else dict(enumerate(value))
    if isinstance(value, dict):
        return value
    return getattr(value, "__dict__", None) if is_users_class(type(value)) else None


def put_together(form: Any, leaves: Iterator[Any]) -> Any:
    if not isinstance(form, Nest):
        return next(leaves) if form is Leaf else form
    members = [put_together(member, leaves) for member in form.members]
    if issubclass(form.cls, tuple | list):
        return getattr(form.cls, "_make", form.cls)(members)
    if issubclass(form.cls, dict):
        return form.cls(zip(form.keys, members, strict=True))
    instance = object.__new__(form.cls)
    vars(instance).update(zip(form.keys, members, strict=True))
    return instance


def is_array_like(layout: Layout) -> bool:
    """Whether it is one leaf, or a tuple or a list of leaves that have one shape."""
    form, shapes = layout.form, {leaf.shape for leaf in layout.leaves}
    if not (isinstance(form, Nest) and issubclass(form.cls, tuple | list)):
        return form is Leaf
    return len(shapes) == 1 and all(member is Leaf for member in form.members)


def common(layouts: Iterable[Layout | None]) -> Layout | None:
    """A layout that serves for all of these, if there is one."""
    found = list(layouts)
    alike = [layout for layout in found if layout and found[0] and layout.form == found[0].form]
    if not found or len(alike) < len(found):
        return None
    leaves = []
    for types in map(set, zip(*(layout.leaves for layout in alike), strict=True)):
        if len(types) == 1:
            leaves.append(types.pop())
        elif any(t.kind is Kind.ARRAY for t in types) or len({t.dtype == BOOL for t in types}) > 1:
            return None
        else:
            leaves.append(Leaf((), np.result_type(*(t.dtype for t in types)), Kind.ANY_SCALAR))
    return Layout(alike[-1].form, tuple(leaves))


class Seal(NamedTuple):
    container: Any
    members: list[Any]

    def check(self) -> None:
        now = list((_members(self.container) or {}).values())
        if len(now) != len(self.members) or any(map(operator.is_not, now, self.members)):
            raise Untraceable("it edits a list or an object that a loop has given another name too")


def seal(containers: Iterable[Any]) -> None:
    """These must stay as they are to the end of the path, since a loop has made copies of them."""
    current_path().seals += [Seal(c, list((_members(c) or {}).values())) for c in containers]

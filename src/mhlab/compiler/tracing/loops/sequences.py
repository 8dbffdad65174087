"""What a loop runs over, in a form that gives the item of any step."""

import itertools
import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from mhlab.compiler import graph
from mhlab.compiler.graph import Node, Untraceable
from mhlab.compiler.graph.indices import affine, bounds, plus, times
from mhlab.compiler.tracing.loops.lists import LocalList, item_at
from mhlab.compiler.tracing.loops.tables import row_of
from mhlab.compiler.tracing.proxy import Proxy, unwrap
from mhlab.compiler.tracing.symbol import Kind, Symbol, call, is_pandas, is_traced, lift


@dataclass(frozen=True)
class Items:
    """`at` takes a traced position. Without it, a loop can only be unrolled, by the `iterator`."""

    iterator: Iterator[Any]
    count: Any = None  # A whole number, traced or not. None for a `while`.
    at: Callable[[Any], Any] | None = None

    def __iter__(self) -> Iterator[Any]:
        return self.iterator

    @property
    def most(self) -> float:
        return math.inf if self.count is None else max(bounds(lift(self.count).node).high, 0)

    def after_first(self) -> "Items":
        """What is left once the iterator has given one item."""
        at, count = self.at, None if self.count is None else self.count - 1
        return Items(self.iterator, count, at and (lambda position: at(position + 1)))


def whole_number(node: Node, kind: Kind = Kind.PYTHON_SCALAR) -> Any:
    """A real number if it is known, so that it can serve as a size."""
    form = affine(node)
    if form.factors:
        return Symbol(form.node, kind)
    return np.int64(form.shift) if kind is Kind.NUMPY_SCALAR else form.shift


def forever() -> Items:
    return Items(itertools.repeat(None), None, lambda _: None)


def items_of(value: Any) -> Items:
    if isinstance(value, Items):
        return value
    if isinstance(value, range):
        return Items(iter(value), len(value), _progression(value.start, value.step))
    if isinstance(value, LocalList):
        return Items(iter(value), value.length, partial(_from_list, value, lift(value.length).node))
    if isinstance(value, list | tuple):
        return Items(iter(value), len(value), partial(item_at, value))
    real = unwrap(value) if isinstance(value, Proxy) else None
    if isinstance(real, Symbol) and isinstance(real.rows, Node):
        return _selected_rows(real)
    if isinstance(real, Symbol) and real.rows is not None:  # A Series gives Python's numbers.
        values = real.all_rows()
        return Items(iter(values), len(values), lambda position: values[position].item())
    if isinstance(real, Symbol | np.ndarray) and real.ndim:
        return Items(iter(value), len(value), lambda position: value[position])
    if is_pandas(real) and getattr(real, "ndim", 0) == 1:
        return Items(iter(value), len(value), partial(row_of, real))
    return Items(iter(value))


def _counted(count: Any, at: Callable[[Any], Any]) -> Items:
    """For what Python cannot run over, since the count or the start is traced."""
    return Items(map(at, itertools.takewhile(lambda p: p < count, itertools.count())), count, at)


def _progression(start: Any, step: int) -> Callable[[Any], Any]:
    return lambda position: whole_number(plus(lift(start).node, times(lift(position).node, step)))


def _from_list(items: LocalList, length: Node, position: Any) -> Any:
    if lift(items.length).node is not length:
        raise Untraceable("it adds to the list that it loops over")
    return items[position]


def _selected_rows(selection: Symbol) -> Items:
    """Such as `y[:k]` or `y[group == g]`, where `k` or `g` is traced."""
    chosen = Symbol(graph.reshape(selection.rows, selection.full_shape[:1]))
    ranks = np.cumsum(chosen)

    def at(position: Any) -> Any:
        found = np.searchsorted(ranks, position, "right")
        return selection.all_rows()[np.minimum(found, len(chosen) - 1)]

    return _counted(np.minimum(np.sum(chosen), len(chosen)), at)


def looped_over(function: Any, /, *args: Any, **options: Any) -> Any:
    """`function(*args, **options)` in the head of a loop, which alone takes its items."""
    real = unwrap(function)
    if real is range and is_traced(*unwrap(args)):
        return _traced_range(*unwrap(args))
    if real is zip and args:
        return _zipped([items_of(value) for value in args], **options)
    if real is enumerate and args:
        items, start = items_of(args[0]), (*args[1:], options.get("start", 0))[0]
        at, number = items.at, _progression(start, 1)
        iterator = ((start + position, item) for position, item in enumerate(items))
        return Items(iterator, items.count, at and (lambda p: (number(p), at(p))))
    if real is reversed:
        return _reversed(*args)
    if is_pandas(frame := getattr(real, "__self__", None)) and real.__name__ == "itertuples":
        return _frames_rows(frame, function(*args, **options), *args, **options)
    return function(*args, **options)


def _traced_range(*ends: Any) -> Items:
    start, stop, step = (0, *ends, 1) if len(ends) == 1 else (*ends, 1)[:3]
    if isinstance(step, Symbol) or not step or any(lift(end).dtype.kind == "f" for end in ends):
        raise Untraceable("it makes a range whose step varies, or not of integers")
    start, stop, step = call(int, start), call(int, stop), operator.index(step)
    distance = whole_number(lift(stop - start if step > 0 else start - stop).node)
    count = distance if abs(step) == 1 else (distance + abs(step) - 1) // abs(step)
    return _counted(count, _progression(start, step))


def _zipped(parts: list[Items], strict: bool = False) -> Items:
    iterator, getters = zip(*parts, strict=strict), [part.at for part in parts if part.at]
    if len(getters) < len(parts) or (strict and len({lift(p.count).node for p in parts}) > 1):
        return Items(iterator)
    count = reduce(np.minimum, (part.count for part in parts))
    return Items(iterator, count, lambda position: tuple(at(position) for at in getters))


def _reversed(value: Any) -> Any:
    items = items_of(value)
    if not (at := items.at):
        return reversed(value)
    backwards = _counted(items.count, lambda position: at(items.count - 1 - position))
    is_real = value is not items and not is_traced(items.count)
    return replace(backwards, iterator=reversed(value)) if is_real else backwards


def _frames_rows(frame: Any, rows: Any, index: bool = True, name: str | None = "Pandas") -> Items:
    """As `itertuples` gives them."""
    columns = [frame.index] * bool(index) + [column for _, column in frame.items()]
    make = getattr(next(frame.itertuples(index, name), ()), "_make", tuple)
    return Items(rows, len(frame), lambda position: make(row_of(c, position) for c in columns))

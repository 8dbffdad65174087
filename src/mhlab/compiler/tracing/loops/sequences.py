"""What a loop runs over, in a form that gives the item of any step."""

import itertools
import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mhlab.compiler import graph
from mhlab.compiler.graph import INT, Node, Untraceable, constant
from mhlab.compiler.graph.indices import affine, bounds, gap, plus, times
from mhlab.compiler.tracing.loops.lists import LocalList, item_at
from mhlab.compiler.tracing.loops.tables import row_of
from mhlab.compiler.tracing.proxy import Proxy, unwrap
from mhlab.compiler.tracing.symbol import Kind, Symbol, is_pandas, is_traced, lift


@dataclass(frozen=True)
class Items:
    """`at` takes a traced position. Without it, a loop can only be unrolled, by the `iterator`."""

    iterator: Iterator[Any]
    count: Node | None = None  # None for a `while`.
    at: Callable[[Node], Any] | None = None

    def __iter__(self) -> Iterator[Any]:
        return self.iterator

    @property
    def most(self) -> float:
        return max(bounds(self.count).high, 0) if self.count else math.inf

    def after_first(self) -> "Items":
        """What is left once the iterator has given one item."""
        at, count = self.at, self.count and affine(plus(self.count, -1)).node
        return Items(self.iterator, count, at and (lambda position: at(plus(position, 1))))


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
        return Items(iter(value), constant(len(value)), _progression(value.start, value.step))
    if isinstance(value, LocalList):
        length = lift(value.length).node
        return Items(iter(value), length, lambda position: _from_list(value, length, position))
    if isinstance(value, list | tuple):
        return _of_length(value, lambda position: item_at(value, position))
    real = unwrap(value) if isinstance(value, Proxy) else None
    if isinstance(real, Symbol) and isinstance(real.rows, Node):
        return _selected_rows(real)
    if isinstance(real, Symbol) and real.rows is not None:  # A Series gives Python's numbers.
        values = real.all_rows()
        return _of_length(values, lambda position: values[position].item())
    if isinstance(real, Symbol | np.ndarray) and real.ndim:
        return _of_length(value, lambda position: value[position])
    if is_pandas(real) and getattr(real, "ndim", 0) == 1:
        return _of_length(value, lambda position: row_of(real, position))
    return Items(iter(value))


def _of_length(value: Any, at: Callable[[Any], Any]) -> Items:
    return Items(iter(value), constant(len(value)), lambda position: at(whole_number(position)))


def _counted(count: Node, at: Callable[[Node], Any]) -> Items:
    """For what Python cannot run over, since the count or the start is traced."""
    positions = itertools.takewhile(lambda p: p < whole_number(count), itertools.count())
    return Items((at(constant(position)) for position in positions), count, at)


def _progression(start: Any, step: int) -> Callable[[Node], Any]:
    return lambda position: whole_number(plus(lift(start).node, times(position, step)))


def _from_list(items: LocalList, length: Node, position: Node) -> Any:
    if lift(items.length).node is not length:
        raise Untraceable("it adds to the list that it loops over")
    return items[whole_number(position)]


def _selected_rows(selection: Symbol) -> Items:
    """Such as `y[:k]` or `y[group == g]`, where `k` or `g` is traced."""
    chosen = Symbol(graph.reshape(selection.rows, selection.full_shape[:1]))
    ranks = np.cumsum(chosen)

    def at(position: Node) -> Any:
        found = np.searchsorted(ranks, whole_number(position), "right")
        return selection.all_rows()[np.minimum(found, len(chosen) - 1)]

    return _counted(lift(np.minimum(np.sum(chosen), len(chosen))).node, at)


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
    size = abs(operator.index(step))
    distance = plus(lift(stop).node, times(lift(start).node, -1))
    count = whole_number(plus(times(distance, 1 if step > 0 else -1), size - 1))
    if size > 1 and isinstance(count, Symbol):
        steps = graph.apply(np.floor_divide, count.node, constant(size), dtype=INT)
    else:
        steps = count.node if isinstance(count, Symbol) else constant(max(count // size, 0))
    return _counted(steps, _progression(start, int(step)))


def _zipped(parts: list[Items], strict: bool = False) -> Items:
    iterator = zip(*parts, strict=strict)
    counts, getters = [part.count for part in parts if part.count], [p.at for p in parts if p.at]
    if len(counts) < len(parts) or (strict and len(set(counts)) > 1):
        return Items(iterator)
    count = counts[0]
    for other in counts[1:]:
        excess = gap(count, other)
        if excess is None:
            count = graph.apply(np.minimum, count, other, dtype=INT)
        elif excess > 0:
            count = other
    return Items(iterator, count, lambda position: tuple(at(position) for at in getters))


def _reversed(value: Any) -> Any:
    items = items_of(value)
    at, count = items.at, items.count
    if not (at and count):
        return reversed(value)

    def backwards(position: Node) -> Any:
        return at(plus(plus(count, -1), times(position, -1)))

    is_real = value is not items and graph.number_in(count) is not None
    return Items(reversed(value), count, backwards) if is_real else _counted(count, backwards)


def _frames_rows(frame: Any, rows: Any, index: bool = True, name: str | None = "Pandas") -> Items:
    """As `itertuples` gives them."""
    columns = [frame.index] * bool(index) + [column for _, column in frame.items()]
    make = getattr(next(frame.itertuples(index, name), ()), "_make", tuple)

    def at(position: Node) -> Any:
        return make(row_of(column, whole_number(position)) for column in columns)

    return Items(rows, constant(len(frame)), at)

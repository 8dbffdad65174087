"""What a loop runs over, in a form that gives the item of any step."""

import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mhlab.compiler import graph
from mhlab.compiler.graph import INT, Node, Untraceable
from mhlab.compiler.graph.indices import affine, bounds, gap, plus, times
from mhlab.compiler.tracing.loops.lists import GrowingList, item_at
from mhlab.compiler.tracing.loops.tables import row_of
from mhlab.compiler.tracing.proxy import Proxy, unwrap
from mhlab.compiler.tracing.symbol import Kind, Symbol, is_pandas, lift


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
        at = self.at
        count = self.count and _integer(plus(self.count, -1)).node
        return replace(self, count=count, at=at and (lambda position: at(plus(position, 1))))


def _integer(node: Node) -> Symbol:
    return Symbol(affine(node).node, Kind.PYTHON_SCALAR)


class TracedRange:
    """A `range` with a traced end."""

    def __init__(self, *ends: Any) -> None:
        start, stop, step = (0, *ends, 1) if len(ends) == 1 else (*ends, 1)[:3]
        if isinstance(step, Symbol) or not step or any(lift(e).dtype.kind == "f" for e in ends):
            raise Untraceable("it makes a range whose step varies, or not of integers")
        self._start, self._step = lift(start).node, operator.index(step)
        distance = times(plus(lift(stop).node, times(self._start, -1)), 1 if step > 0 else -1)
        known = gap(distance, graph.constant(0))
        if known is not None:
            self.count = graph.constant(len(range(0, known, abs(step))))
        elif abs(step) == 1:
            self.count = affine(distance).node
        else:
            rounded_up, size = plus(distance, abs(step) - 1), graph.constant(abs(step))
            self.count = graph.apply(np.floor_divide, rounded_up, size, dtype=INT)

    def at(self, position: Node) -> Symbol:
        return _integer(plus(self._start, times(position, self._step)))

    def reversed(self) -> "TracedRange":
        last, before_first = self.at(plus(self.count, -1)), self.at(graph.constant(-1))
        return TracedRange(last, before_first, -self._step)

    def __iter__(self) -> Iterator[Symbol]:
        for position in itertools.count():
            known = graph.number_in(self.count)
            if not position < (Symbol(self.count) if known is None else known):
                return
            yield self.at(graph.constant(position))

    def _refuse(self, *_: Any, **__: Any) -> Any:
        raise Untraceable("it uses a range of varying length other than in a `for`")

    __len__ = __getitem__ = __array__ = __eq__ = _refuse


def forever() -> Items:
    return Items(itertools.repeat(None), None, lambda _: None)


def items_of(value: Any) -> Items:
    if isinstance(value, Items):
        return value
    if isinstance(value, TracedRange):
        return Items(iter(value), value.count, value.at)
    if isinstance(value, range):
        first, step = graph.constant(value.start), value.step
        return _of_length(value, lambda position: _integer(plus(first, times(position, step))))
    if isinstance(value, GrowingList):
        length = lift(value.length).node
        return Items(iter(value), length, lambda position: _from_list(value, length, position))
    if isinstance(value, list | tuple):
        return _of_length(value, lambda position: item_at(value, _integer(position)))
    real = unwrap(value) if isinstance(value, Proxy) else None
    if isinstance(real, Symbol) and isinstance(real.rows, Node):
        return _selected_rows(real)
    if isinstance(real, Symbol) and real.rows is not None:  # A Series gives Python's numbers.
        values = real.all_rows()
        return _of_length(values, lambda position: values[_integer(position)].item())
    if isinstance(real, Symbol | np.ndarray) and real.ndim:
        return _of_length(value, lambda position: value[_integer(position)])
    if is_pandas(real) and getattr(real, "ndim", 0) == 1:
        return _of_length(value, lambda position: row_of(real, _integer(position)))
    return Items(iter(value))


def _of_length(value: Any, at: Callable[[Node], Any]) -> Items:
    return Items(iter(value), graph.constant(len(value)), at)


def _from_list(items: GrowingList, length: Node, position: Node) -> Any:
    if lift(items.length).node is not length:
        raise Untraceable("it adds to the list that it loops over")
    return items[_integer(position)]


def _selected_rows(selection: Symbol) -> Items:
    """Such as `y[:k]` or `y[group == g]`, where `k` or `g` is traced."""
    chosen = Symbol(graph.reshape(selection.rows, selection.full_shape[:1]))
    ranks = np.cumsum(chosen)

    def at(position: Node) -> Any:
        found = np.searchsorted(ranks, _integer(position), "right")
        return selection.all_rows()[np.minimum(found, len(chosen) - 1)]

    steps = TracedRange(np.minimum(np.sum(chosen), len(chosen)))
    return Items((at(position.node) for position in steps), steps.count, at)


def combined(function: Any, /, *args: Any, **options: Any) -> Any:
    """`function(*args, **options)`, which is most likely `zip`, `enumerate` or `reversed`."""
    if function is zip and args:
        return _zipped([items_of(value) for value in args], **options)
    if function is enumerate and args:
        items, start = items_of(args[0]), (*args[1:], options.get("start", 0))[0]
        at, first = items.at, lift(start).node
        iterator = ((start + position, item) for position, item in enumerate(items))
        return Items(iterator, items.count, at and (lambda p: (_integer(plus(first, p)), at(p))))
    if function is reversed and isinstance(args[0], TracedRange):
        return items_of(args[0].reversed())
    if function is reversed and isinstance(args[0], Sequence | Proxy):
        items = items_of(args[0])
        forwards, count = items.at, items.count
        if forwards and count:
            last = plus(count, -1)
            return Items(reversed(args[0]), count, lambda p: forwards(plus(last, times(p, -1))))
    return function(*args, **options)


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

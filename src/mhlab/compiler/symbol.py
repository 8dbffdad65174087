"""A stand-in for an array that depends on the parameters: it records instead of computing."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

from mhlab.compiler.graph import Graph, Node, Untraceable

# Filled in by `operations`: what to record for a NumPy or SciPy function, by its name.
RULES: dict[str, Callable[..., Any]] = {}
MAX_ELEMENTS = 50_000_000


def _rule(name: str) -> Callable[..., Any]:
    if name not in RULES:
        raise Untraceable(f"it applies {name} to the parameters")
    return RULES[name]


class Symbol(NDArrayOperatorsMixin):
    def __init__(self, graph: Graph, node: Node, shape: tuple[int, ...], boolean: bool = False):
        if node.size > MAX_ELEMENTS:
            raise Untraceable("it builds a very large array")
        self.graph, self.node, self.shape, self.boolean = graph, node, shape, boolean
        self.size, self.ndim = node.size, len(shape)
        self.has_views = False

    def derive(
        self, operation: str, operands: tuple[Node, ...], shape: tuple[int, ...], detail: Any = None
    ) -> "Symbol":
        node = self.graph.node(operation, operands, math.prod(shape), detail)
        return Symbol(self.graph, node, shape)

    def positions(self) -> NDArray[np.intp]:
        return np.arange(self.size).reshape(self.shape)

    def pick(self, positions: Any) -> "Symbol":
        """The elements at these flat positions.

        Indexing, reshaping and broadcasting are all done by NumPy itself on `positions()`,
        so they mean what they mean in NumPy, and an index past the end is an IndexError.
        """
        shape, flat = np.shape(positions), np.ravel(positions)
        if flat.size == 0:
            node = self.graph.constant(flat)
        elif flat.size > 1 and not (flat[1:] - flat[:-1] == 1).all():
            node = self.graph.node("gather", (self.node, self.graph.constant(flat)), flat.size)
        elif flat.size < self.size:
            node = self.graph.node("slice", (self.node,), flat.size, int(flat[0]))
        else:
            node = self.node
        picked = Symbol(self.graph, node, shape, self.boolean)
        if shape:
            self.has_views = picked.has_views = True
        return picked

    def __getitem__(self, key: Any) -> "Symbol":
        if type(key) is int and self.ndim == 1 and 0 <= key < self.size:  # The common x[0].
            node = self.graph.node("slice", (self.node,), 1, key) if self.size > 1 else self.node
            return Symbol(self.graph, node, (), self.boolean)
        return self.pick(self.positions()[key])

    def __len__(self) -> int:
        return len(self.positions())

    def __iter__(self) -> Iterator["Symbol"]:
        return (self.pick(row) for row in self.positions())

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError("the truth value of an array is ambiguous")
        return self.graph.decide(self.node)

    def _refuse(self, *_: Any, **__: Any) -> Any:
        raise Untraceable("it needs the parameters as concrete numbers")

    __float__ = __int__ = __index__ = __array__ = __setitem__ = __hash__ = __round__ = _refuse

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None, **options: Any
    ) -> Any:
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        result = _rule(name)(*inputs, **options)
        return result if out is None else _in_place(out[0], inputs[0], result)

    def __array_function__(self, function: Any, _types: Any, args: Any, options: Any) -> Any:
        return _rule(function.__name__)(*args, **options)

    @property
    def T(self) -> "Symbol":  # noqa: N802
        return self.pick(self.positions().T)

    def reshape(self, *shape: Any) -> "Symbol":
        return self.pick(self.positions().reshape(*shape))

    def __getattr__(self, name: str) -> Callable[..., Any]:
        """Array methods such as `sum` are the functions of the same name."""
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        rule = _rule(name)
        return lambda *args, **options: rule(self, *args, **options)


def _in_place(target: Any, first_input: Any, result: Symbol) -> Symbol:
    """`a += b`, where no other name may see the old or a half-changed `a`."""
    if target is first_input and isinstance(target, Symbol) and not target.shape:
        return result  # NumPy scalars are immutable too.
    if target is first_input and target.shape == result.shape:
        if isinstance(target, Symbol) and not target.has_views:
            target.node = result.node
            return target
        if isinstance(target, np.ndarray) and target.flags.owndata and target.dtype == np.float64:
            target[...] = np.nan  # Any alias now spoils the result, and the check notices.
            return result
    raise Untraceable("it changes an array in place")

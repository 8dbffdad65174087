"""Records a function's arithmetic by calling it on symbols, once for each way through its `if`s."""

import math
from collections.abc import Callable
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np

from mhlab.compiler import graph
from mhlab.compiler.graph import BOOL, FLOAT, Node, Op, Untraceable
from mhlab.compiler.routine import Sizes
from mhlab.compiler.rules import builtin_operations  # noqa: F401
from mhlab.compiler.rules.numpy import (
    linear_algebra,  # noqa: F401
    operations,  # noqa: F401
)
from mhlab.compiler.tracing.path import PROXY_ERRORS, Path, following
from mhlab.compiler.tracing.sandbox import freeze
from mhlab.compiler.tracing.symbol import Symbol, as_array, cast, unwrap

MAX_PATHS = 64
Body = Callable[..., tuple[Any, Any]]


class Outputs(NamedTuple):
    vector: Node
    number: Node


def argument(name: str, size: int) -> Node:
    return graph.make(Op.ARGUMENT, (), (size,), FLOAT, name)


def trace(body: Body, parts: tuple[Any, ...], sizes: Sizes) -> Outputs:
    """One graph for all paths. Its number is NaN wherever only Python can give the answer."""
    paths, real_booleans = 1, False
    errors: list[Exception] = []

    def follow(planned: list[bool]) -> Outputs | None:
        nonlocal paths, real_booleans
        with following(Path(planned, real_booleans=real_booleans)) as path:
            try:
                outputs = _run(body, parts, sizes, path)
            except PROXY_ERRORS:
                raise
            except Exception as error:
                errors.append(error)  # A chain may never come this way.
                outputs = None
        real_booleans |= path.real_booleans
        conditions, answers = list(path.decisions), list(path.decisions.values())
        depths = range(len(planned), len(conditions))
        # Forks are counted when seen and followed from the top, so an `if` in a loop fails early.
        if (paths := paths + len(depths)) > MAX_PATHS:
            raise Untraceable("it has too many branches")
        others = {depth: follow([*answers[:depth], False]) for depth in depths}
        for depth in reversed(depths):
            outputs = _either(conditions[depth], outputs, others[depth])
        return outputs

    outputs = follow([])
    if real_booleans:  # That was found out on the way, too late for some comparisons.
        paths = 1
        outputs = follow([])
    if outputs is None:
        raise errors[0]
    return outputs


def _run(body: Body, parts: tuple[Any, ...], sizes: Sizes, path: Path) -> Outputs:
    inputs = Symbol(argument("x", sizes.x)), Symbol(argument("noise", sizes.noise))
    for symbol in inputs:
        symbol.memory.locked = ValueError("assignment destination is read-only")
    number, vector = map(unwrap, freeze(body)(*map(freeze, parts), *inputs))
    number = cast(number, FLOAT).node
    vector = cast(as_array(vector), FLOAT).node if sizes.vector else argument("nothing", 0)
    if number.size != 1 or vector.size != sizes.vector:
        raise ValueError("the result has the wrong size")
    number = graph.reshape(number, ())
    if path.doubts:
        doubts = dict.fromkeys(path.doubts)
        doubt = reduce(lambda a, b: graph.apply(np.logical_or, a, b, dtype=BOOL), doubts)
        number = graph.apply(np.where, doubt, graph.constant(math.nan), number)
    return Outputs(graph.reshape(vector, (sizes.vector,)), number)


def _either(condition: Node, first: Outputs | None, second: Outputs | None) -> Outputs | None:
    """Join two paths. Where both go on alike, their common work is done once."""

    @cache
    def join(a: Node, b: Node) -> Node:
        if a is b:
            return a
        if a.operands and not {a, b} & needed_anyway and _outline(a) == _outline(b):
            return a.with_operands(map(join, a.operands, b.operands))
        return graph.apply(
            np.where, condition, a, b, dtype=a.dtype if a.dtype == b.dtype else FLOAT
        )

    if (finished := first or second) is None:
        return None
    on_both = set(graph.in_order(first or ())) & set(graph.in_order(second or ()))
    needed_anyway = on_both.union(graph.in_order([condition]))
    needed_anyway -= {node for node in needed_anyway if node.op is Op.SCATTER}
    failed = Outputs(finished.vector, graph.constant(math.nan))
    return Outputs(*map(join, first or failed, second or failed))


def _outline(node: Node) -> Any:
    scatters = [_outline(piece) for piece in node.operands if piece.op is Op.SCATTER]
    return node.op, node.shape, node.dtype, node.detail, [o.shape for o in node.operands], scatters

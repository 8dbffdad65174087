"""Records a function's arithmetic by calling it on symbols, once for each way through its `if`s."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mhlab.compiler import graph
from mhlab.compiler.graph import FLOAT, Node, Op, TooLong, Untraceable
from mhlab.compiler.routine import Sizes
from mhlab.compiler.rules import builtin_operations  # noqa: F401
from mhlab.compiler.rules.numpy import (  # noqa: F401
    elementwise,
    factorisations,
    products,
    reductions,
    searching,
    shapes,
)
from mhlab.compiler.tracing import arithmetic, indexing  # noqa: F401
from mhlab.compiler.tracing.branches import any_of, explore, joined
from mhlab.compiler.tracing.path import Call, ExecutionPath, current_path, is_our_fault
from mhlab.compiler.tracing.proxy import unwrap
from mhlab.compiler.tracing.sandbox import freeze
from mhlab.compiler.tracing.symbol import Symbol, as_array, cast

Body = Callable[..., tuple[Any, Any]]
_LONGEST_UNROLLED = 1_000  # Steps. Tracing them takes about a second.


class Outputs(NamedTuple):
    vector: Node
    number: Node


def argument(name: str, size: int) -> Node:
    return graph.make(Op.ARGUMENT, (), (size,), FLOAT, name)


def trace(body: Body, parts: tuple[Any, ...], sizes: Sizes) -> Outputs:
    """One graph for all paths. Its number is NaN wherever only Python can give the answer."""
    run, findings = partial(_run, body, parts, sizes), current_path().call.findings
    try:
        return _all_paths(run, longest_unrolled=0)
    except Untraceable as obstacle:
        if not findings.has_loop_node or isinstance(obstacle, TooLong):
            raise
        # What a loop node gives is traced, and the code after it may need a count, or a real list.
        try:
            return _all_paths(run, _LONGEST_UNROLLED)
        except TooLong:
            raise obstacle from None


def _all_paths(run: Callable[[], Outputs], longest_unrolled: int) -> Outputs:
    findings = current_path().call.findings

    def new_path(planned: list[bool]) -> ExecutionPath:
        return ExecutionPath(Call(findings, longest_unrolled), planned)

    try:
        tree = explore(run, new_path)
        return Outputs(*joined(tree, lambda outputs: outputs, graph.constant(math.nan)))
    except TooLong as error:
        cause = findings.why_unrolled
        if cause is None:
            raise
        message = f"{error} with a loop unrolled, which was needed since {cause}"
        raise TooLong(message).with_traceback(cause.__traceback__ or error.__traceback__) from None
    except Exception as error:
        if is_our_fault(error):
            raise
        message = f"tracing it raises {type(error).__name__}: {error}"
        raise Untraceable(message).with_traceback(error.__traceback__) from error


def _run(body: Body, parts: tuple[Any, ...], sizes: Sizes) -> Outputs:
    inputs = Symbol(argument("x", sizes.x)), Symbol(argument("noise", sizes.noise))
    for symbol in inputs:
        symbol.memory.locked = ValueError("assignment destination is read-only")
    number, vector = map(unwrap, freeze(body)(*map(freeze, parts), *inputs))
    number = cast(number, FLOAT).node
    vector = cast(as_array(vector), FLOAT).node if sizes.vector else argument("nothing", 0)
    if number.size != 1 or vector.size != sizes.vector:
        raise ValueError("the result has the wrong size")
    number = graph.reshape(number, ())
    if doubts := current_path().doubts:
        number = graph.apply(np.where, any_of(doubts), graph.constant(math.nan), number)
    return Outputs(graph.reshape(vector, (sizes.vector,)), number)

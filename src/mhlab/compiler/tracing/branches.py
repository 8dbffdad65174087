"""Runs code once for each way through its `if`s, and joins what the runs give into one graph."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np

from mhlab.compiler import graph
from mhlab.compiler.graph import BOOL, FLOAT, Node, Op, TooLong, updates
from mhlab.compiler.tracing.path import (
    MAX_PATHS,
    PROXY_ERRORS,
    ExecutionPath,
    following,
    is_our_fault,
)

T = TypeVar("T")


@dataclass(frozen=True)
class Fork(Generic[T]):
    condition: Node
    if_true: "Tree[T]"
    if_false: "Tree[T]"


# A path that raises is no obstacle, since a chain may never go that way.
Tree: TypeAlias = Fork[T] | T | Exception


def explore(run: Callable[[], T], new_path: Callable[[list[bool]], ExecutionPath]) -> Tree[T]:
    """`new_path` is given the answers that the first `if`s are to get."""
    paths = 1

    def follow(planned: list[bool]) -> Tree[T]:
        nonlocal paths
        tree: Tree[T]
        with following(new_path(planned)) as path:
            try:
                tree = run()
            except PROXY_ERRORS:
                raise
            except Exception as error:
                if is_our_fault(error):
                    raise
                if path.call.refusal:  # The true cause, but only the error knows the line.
                    raise path.call.refusal.with_traceback(error.__traceback__) from None
                tree = error
        conditions, answers = list(path.decisions), list(path.decisions.values())
        depths = range(len(planned), len(conditions))
        # Forks are counted when seen and followed from the top, so an `if` in a loop fails early.
        if (paths := paths + len(depths)) > MAX_PATHS:
            raise TooLong("it has too many branches")
        others = {depth: follow([*answers[:depth], False]) for depth in depths}
        for depth in reversed(depths):
            tree = Fork(conditions[depth], tree, others[depth])
        return tree

    return follow([])


def leaves(tree: Tree[Any]) -> Iterator[Any]:
    if isinstance(tree, Fork):
        yield from leaves(tree.if_true)
        yield from leaves(tree.if_false)
    else:
        yield tree


def any_of(doubts: Sequence[Node]) -> Node:
    unique = list(dict.fromkeys(doubts)) or [graph.constant(False)]
    return reduce(lambda a, b: graph.apply(np.logical_or, a, b, dtype=BOOL), unique)


def joined(tree: Tree[T], nodes_of: Callable[[T], Sequence[Node]], on_error: Node) -> list[Node]:
    """The nodes of whichever path is taken. If that raises, the last of them is `on_error`."""

    def join(tree: Tree[T]) -> list[Node] | None:
        if not isinstance(tree, Fork):
            return None if isinstance(tree, Exception) else list(nodes_of(tree))
        first, second = join(tree.if_true), join(tree.if_false)
        if (finished := first or second) is None:
            return None
        failed = [*finished[:-1], on_error]
        return _either(tree.condition, first or failed, second or failed)

    if (nodes := join(tree)) is None:
        raise next(leaf for leaf in leaves(tree) if isinstance(leaf, Exception))
    return nodes


def _either(condition: Node, first: list[Node], second: list[Node]) -> list[Node]:
    """Join two paths. Where both go on alike, their common work is done once."""

    @cache
    def join(a: Node, b: Node) -> Node:
        if a is b:
            return a
        if Op.UPDATE in (a.op, b.op) and updates.chain(a)[0] is updates.chain(b)[0]:
            return updates.either(a, b, join)
        if not {a, b} & needed_anyway and _go_on_alike(a, b):
            return a.with_operands(map(join, a.operands, b.operands))
        dtype = a.dtype if a.dtype == b.dtype else FLOAT
        return graph.apply(np.where, condition, a, b, dtype=dtype)

    on_both = set(graph.in_order(first)) & set(graph.in_order(second))
    needed_anyway = on_both.union(graph.in_order([condition]))
    needed_anyway -= {node for node in needed_anyway if node.op is Op.SCATTER}
    return list(map(join, first, second))


def _go_on_alike(a: Node, b: Node) -> bool:
    if not a.operands or a.op is Op.RESULT or _outline(a) != _outline(b):
        return False
    # To choose between two arrays, and then read one element, would cost a step of a loop dearly.
    return a.op is not Op.GATHER or len(a.operands) == 1 or a.operands[0] is b.operands[0]


def _outline(node: Node) -> Any:
    scatters = [_outline(piece) for piece in node.operands if piece.op is Op.SCATTER]
    return node.op, node.shape, node.dtype, node.detail, [o.shape for o in node.operands], scatters

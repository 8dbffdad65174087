"""What can be told of a whole number before the code runs, such as the index in `y[t - 1]`."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from mhlab.compiler import graph
from mhlab.compiler.graph import BOOL, INT, Node, Op, number_in

_DEEPEST = 12  # An index is a short formula. Past this depth a node is taken as it is.


class Affine(NamedTuple):
    """`shift`, plus each node of `factors` times its factor."""

    factors: dict[Node, int]
    shift: int

    @property
    def node(self) -> Node:
        terms = [times(node, factor) for node, factor in self.factors.items()]
        total = terms[0] if terms else graph.constant(0)
        for term in terms[1:]:
            total = plus(total, term)
        return plus(total, self.shift) if terms else graph.constant(self.shift)


class Bounds(NamedTuple):
    low: float = -math.inf
    high: float = math.inf


def plus(node: Node, term: Node | int) -> Node:
    if isinstance(term, int):
        return plus(node, graph.constant(term)) if term else node
    return graph.apply(np.add, node, term, dtype=INT)


def times(node: Node, factor: int) -> Node:
    return (
        node if factor == 1 else graph.apply(np.multiply, node, graph.constant(factor), dtype=INT)
    )


def affine(node: Node) -> Affine:
    factors: Counter[Node] = Counter()
    shift = 0

    def add(node: Node, factor: int, depth: int) -> None:
        nonlocal shift
        if (number := number_in(node)) is not None and number % 1 == 0:
            shift += factor * int(number)
        elif depth < _DEEPEST and (terms := _terms(node)):
            for term, own_factor in terms:
                add(term, factor * own_factor, depth + 1)
        else:
            factors[node] += factor

    add(node, 1, 0)
    return Affine({term: factor for term, factor in factors.items() if factor}, shift)


def _terms(node: Node) -> list[tuple[Node, int]]:
    """If it is a sum of integers, each with its factor."""
    if node.dtype != INT or any(operand.dtype.kind == "f" for operand in node.operands):
        return []
    if node.function is np.multiply:
        for factor, term in (node.operands, node.operands[::-1]):
            if (number := number_in(factor)) is not None:
                return [(term, int(number))]
    signs = {np.add: (1, 1), np.subtract: (1, -1), np.negative: (-1,), np.positive: (1,)}
    return list(zip(node.operands, signs.get(node.function, ()), strict=False))


def gap(first: Node, second: Node) -> int | None:
    """`first - second`, if that is always the same."""
    a, b = affine(first), affine(second)
    return a.shift - b.shift if a.factors == b.factors else None


def inputs_of(nodes: Iterable[Node]) -> set[Node]:
    return {node for node in graph.in_order(nodes) if node.op in (Op.ARGUMENT, Op.VARIABLE)}


def is_from_data(nodes: Iterable[Node]) -> bool:
    """Whether constants and the indices of loops settle them, with no parameter or state."""
    return all(node.op is Op.VARIABLE and node.detail.steps for node in inputs_of(nodes))


def bounds(node: Node, depth: int = 0) -> Bounds:
    """Every element of `node` is within these or is NaN, whichever way the function's `if`s go."""
    form = affine(node)
    low = high = float(form.shift)
    for term, factor in form.factors.items():
        ends = [factor * end for end in _bounds_of_term(term, depth + 1)]
        low, high = low + min(ends), high + max(ends)
    return Bounds(low, high)


def _bounds_of_term(node: Node, depth: int) -> Bounds:
    if node.dtype == BOOL:
        return Bounds(0, 1)
    if node.op is Op.VARIABLE and node.detail.steps:
        return Bounds(0, node.detail.steps - 1)
    if node.dtype.kind not in "iu" or not node.size or depth > _DEEPEST // 3:
        return Bounds()
    if node.op is Op.CONSTANT:
        return Bounds(float(node.value.min()), float(node.value.max()))
    if node.op in (Op.GATHER, Op.REARRANGE):
        return bounds(node.operands[0], depth)
    if node.function in (np.minimum, np.maximum):
        return Bounds(*node.function(*(bounds(operand, depth) for operand in node.operands)))
    if node.function in (np.remainder, np.floor_divide):
        divisor, (low, high) = number_in(node.operands[1]) or 0, bounds(node.operands[0], depth)
        if divisor > 0 and math.isfinite(high - low):
            is_remainder = node.function is np.remainder
            return (
                Bounds(0, divisor - 1) if is_remainder else Bounds(low // divisor, high // divisor)
            )
    return Bounds()

"""Evaluates a graph without loops in NumPy, to fold constants. This defines what a node means."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mhlab.arrays import Floats
from mhlab.compiler.graph import Fixed, Node, Op, in_order


def interpret(roots: Sequence[Node], **arguments: Floats) -> list[Floats]:
    values: dict[Node, Floats] = {}
    for node in in_order(roots):
        operands = [values[operand] for operand in node.operands]
        result = arguments[node.detail] if node.op is Op.ARGUMENT else _evaluate(node, operands)
        values[node] = np.asarray(result, dtype=np.float64)
    return [values[root] for root in roots]


def _evaluate(node: Node, operands: list[Floats]) -> Any:
    match node.op:
        case Op.CONSTANT:
            return node.value
        case Op.BROADCAST:
            return np.broadcast_to(operands[0], node.shape)
        case Op.REARRANGE:
            key = tuple(a.position if isinstance(a, Fixed) else slice(None) for a in node.detail)
            order = np.argsort([axis for axis in node.detail if not isinstance(axis, Fixed)])
            return np.transpose(operands[0][key], order).reshape(node.shape)
        case Op.STACK:
            return np.stack(operands)
        case Op.REDUCE:
            axes = tuple(axis for axis, n in enumerate(node.shape) if n == 1)
            return node.detail.reduce(operands[0], axes, keepdims=True)
        case Op.GATHER:
            source, *index = operands
            return source.ravel()[sum(index, node.detail.positions(node.shape)).astype(np.intp)]
        case Op.SCATTER:
            values, *index = operands
            positions = sum(index, node.detail.positions(values.shape)).astype(np.intp)
            return np.bincount(positions.ravel(), values.ravel(), node.size).reshape(node.shape)
        case Op.ASSEMBLE:
            return sum(operands)
        case Op.UPDATE:
            array, values, start = operands
            array = array.copy()
            array.flat[node.detail.positions(values.shape) + int(start)] = values
            return array
    return node.function(*operands)

"""Evaluates formulas of constants in NumPy, while compiling."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mhlab.arrays import Floats
from mhlab.compiler.graph import Fixed, Node, Op, in_order

NOT_INTERPRETED = (Op.STACK, Op.SCATTER, Op.UPDATE, Op.LOOP)


def interpret(root: Node, variables: Mapping[Node, Any]) -> Floats:
    values = dict(variables)
    for node in in_order([root], known=variables):
        result = _evaluate(node, [values[operand] for operand in node.operands])
        values[node] = np.asarray(result, dtype=np.float64)
    return values[root]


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
        case Op.REDUCE:
            axes = tuple(axis for axis, n in enumerate(node.shape) if n == 1)
            return node.detail.reduce(operands[0], axes, keepdims=True)
        case Op.GATHER:
            source, *index = operands
            return source.ravel()[sum(index, node.detail.positions(node.shape)).astype(np.intp)]
    return node.function(*operands)

"""Evaluates a graph in NumPy. This defines what a node means, for folding and for the tests."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mhlab.arrays import Floats
from mhlab.compiler.graph import Fixed, Node, Op, in_order
from mhlab.compiler.graph.loops import Loop, Name


def interpret(roots: Sequence[Node], **arguments: Floats) -> list[Floats]:
    given = {n: arguments[n.detail] for n in in_order(roots) if n.op is Op.ARGUMENT}
    return _values_of(roots, given)


def _values_of(roots: Sequence[Node], values: dict[Node, Any]) -> list[Floats]:
    for node in in_order(roots, known=values):
        if node.op is Op.LOOP:
            values[node] = _histories(node.detail, {o: values[o] for o in node.operands})
        else:
            result = _evaluate(node, [values[operand] for operand in node.operands])
            values[node] = np.asarray(result, dtype=np.float64)
    return [values[root] for root in roots]


def _histories(loop: Loop, operands: dict[Node, Floats]) -> dict[Name, list[Floats]]:
    rows = {state.variable: [operands[state.first]] for state in loop.states}
    for step in range(loop.count):
        if loop.running and not rows[loop.running][-1]:
            break
        now = {loop.index: np.array(float(step))} | {v: past[-1] for v, past in rows.items()}
        following = _values_of([state.following for state in loop.states], operands | now)
        for past, value in zip(rows.values(), following, strict=True):
            past.append(value)
    return {variable.detail: past for variable, past in rows.items()}


def _evaluate(node: Node, operands: list[Any]) -> Any:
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
        case Op.RESULT:
            past = operands[0][node.detail.name]
            return np.resize(past, node.shape) if node.detail.is_history else past[-1]
    return node.function(*operands)

"""Reverse-mode differentiation of a graph, into more nodes of the same graph."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mhlab.compiler import graph
from mhlab.compiler.graph import FLOAT, Fixed, Node, Op, Place, Untraceable
from mhlab.compiler.graph.primitives import Primitive, flat
from mhlab.compiler.tracing.symbol import Symbol, cast

Condition = tuple[Node, bool]  # A `where`'s condition, and the side of it that is meant.


@dataclass(frozen=True)
class _Flow:
    """A share of a node's gradient: `scale * array` where all `conditions` hold, else zero.

    The scalar `scale` is kept apart so that it stays out of loops. The conditions are applied
    last, so that NaN on a side that is not taken stays out of the gradient. `array` may be
    smaller than the node, and then it broadcasts.
    """

    scale: Node
    array: Node
    conditions: tuple[Condition, ...] = ()

    def masked(self, keep: tuple[Condition, ...] = ()) -> "_Flow":
        """With all conditions but `keep` worked in."""
        scale, array = self.scale, self.array
        for condition, side in self.conditions:
            if (condition, side) not in keep:
                if condition.shape or array.op is not Op.CONSTANT:
                    array = _where(condition, side, array)
                if not condition.shape:
                    scale = _where(condition, side, scale)
        return _Flow(scale, array, keep)

    def unmasked_rows(self) -> "_Flow":
        """Ready to be moved about: only conditions that are the same for all elements remain."""
        return self.masked(tuple(pair for pair in self.conditions if not pair[0].shape))

    @property
    def product(self) -> Node:
        return graph.apply(np.multiply, self.scale, self.array)


def _where(condition: Node, side: bool, value: Node) -> Node:
    sides = (value, graph.constant(0.0))
    return graph.apply(np.where, condition, *(sides if side else sides[::-1]))


def gradient(number: Node, argument: Node) -> Node:
    """d number / d argument. Raises Untraceable if it needs a derivative that is not known."""
    order, varying = graph.in_order([number]), {argument}
    for node in order:
        stepped = isinstance(node.op, Primitive) and set(node.op.slopes) == {flat}
        if node.dtype == FLOAT and not stepped and not varying.isdisjoint(node.operands):
            varying.add(node)
    one, forward = graph.constant(1.0), set(order)
    flows: dict[Node, list[_Flow]] = defaultdict(list, {number: [_Flow(one, one)]})
    for node in reversed(order):
        if node is argument or node not in varying or not flows[node]:
            continue
        flow = _total(flows.pop(node))
        for position, operand in enumerate(node.operands):
            if operand in varying:
                flows[operand].extend(_pull_back(node, position, flow, forward))
    if not flows[argument]:
        return graph.constant(np.zeros(argument.shape))
    return graph.broadcast(_total(flows[argument]).masked().product, argument.shape)


def _total(flows: list[_Flow]) -> _Flow:
    if len(flows) == 1 and flows[0].array.op is not Op.SCATTER:
        return flows[0]
    common = tuple(c for c in flows[0].conditions if all(c in flow.conditions for flow in flows))
    scales: dict[Node, Node] = {}
    scatters = []
    for flow in flows:
        if flow.array.op is Op.SCATTER:
            values, *index = flow.array.operands
            values = replace(flow, array=values).masked(common).product
            scatters.append(flow.array.with_operands([values, *index]))
        else:
            flow = flow.masked(common)
            earlier = scales.get(flow.array)
            scales[flow.array] = graph.apply(np.add, earlier, flow.scale) if earlier else flow.scale
    terms = [_Flow(scale, array, common) for array, scale in scales.items()]
    if scatters:
        terms.append(_Flow(graph.constant(1.0), graph.assemble(scatters), common))
    total = terms[0]
    for term in terms[1:]:
        total = _Flow(graph.constant(1.0), graph.apply(np.add, total.product, term.product), common)
    return total


def _pull_back(node: Node, position: int, flow: _Flow, forward: set[Node]) -> Iterator[_Flow]:
    """What the gradient of `node` adds to that of one operand."""
    operand = node.operands[position]
    if node.elementwise or node.op is Op.BROADCAST:
        if node.function is np.where:
            if position == 0:
                return
            conditions = dict.fromkeys((*flow.conditions, (node.operands[0], position == 1)))
            flow = replace(flow, conditions=tuple(conditions))
        elif isinstance(node.op, Primitive):
            if node.op.slopes[position] is flat:
                return
            flow = _times(flow, _by_rule(node, position), forward)
        if operand.shape != node.shape:
            flow = flow.unmasked_rows()
            array = graph.reduce(np.add, graph.broadcast(flow.array, node.shape), operand.shape)
            flow = replace(flow, array=array)
    elif node.op is Op.REDUCE:
        flow = _times(flow, _reduction_slope(node), forward)
    elif isinstance(node.op, Primitive) and node.op.slopes[position] is flat:
        return
    elif node.op is not Op.ASSEMBLE:
        flow = flow.unmasked_rows()
        flow = replace(flow, array=_moved_back(node, position, flow.array))
    if not flow.array.shape and flow.array.op is not Op.SCATTER:
        flow = _Flow(flow.product, graph.constant(1.0), flow.conditions)
    yield flow


def _by_rule(node: Node, position: int, *gradients: Node) -> Node:
    assert isinstance(node.op, Primitive)
    if (rule := node.op.slopes[position]) is None:
        raise Untraceable(f"{node.function.__name__} has no known derivative")
    symbols = (cast(Symbol(item), FLOAT) for item in (*gradients, node, *node.operands))
    return cast(rule(*symbols), FLOAT).node


def _times(flow: _Flow, slope: Node, forward: set[Node]) -> _Flow:
    """Multiply by a slope, whose scalar factors go into the scale."""
    if not slope.shape:
        return replace(flow, scale=graph.apply(np.multiply, flow.scale, slope))
    if slope not in forward:
        if slope.function is np.negative:
            return _times(_times(flow, graph.constant(-1.0), forward), slope.operands[0], forward)
        if slope.function is np.multiply:
            return _times(_times(flow, slope.operands[0], forward), slope.operands[1], forward)
        if slope.function is np.divide and not slope.operands[1].shape:
            flow = replace(flow, scale=graph.apply(np.divide, flow.scale, slope.operands[1]))
            return _times(flow, slope.operands[0], forward)
    return replace(flow, array=graph.apply(np.multiply, flow.array, slope))


def _reduction_slope(node: Node) -> Node:
    if node.detail is np.add:
        return graph.constant(1.0)
    terms, out = Symbol(node.operands[0]), Symbol(node)
    along: Any = {"axis": tuple(a for a, n in enumerate(node.shape) if n == 1), "keepdims": True}
    if node.detail is np.multiply:
        zero: Any = terms == 0
        alone = np.where(zero.sum(**along) == 1, np.where(zero, 1.0, terms).prod(**along), 0.0)
        return cast(np.where(zero, alone, out / terms), FLOAT).node
    extreme: Any = terms == out
    return cast(extreme / extreme.sum(**along), FLOAT).node


def _moved_back(node: Node, position: int, array: Node) -> Node:
    """The transpose of a node that moves numbers about, or the rule of one on whole arrays."""
    operand, whole = node.operands[position], graph.broadcast(array, node.shape)
    strides = Place.contiguous(node.shape).strides
    if array.size == 1 and node.op in (Op.SCATTER, Op.STACK):
        return graph.reshape(array, ())
    match node.op:
        case Op.GATHER:
            return graph.scatter(whole, node.detail, operand.shape, *node.operands[1:])
        case Op.SCATTER if len(node.operands) > 1:
            return graph.gather(whole, node.detail, operand.shape, node.operands[1])
        case Op.SCATTER:
            return graph.view(whole, node.detail, operand.shape)
        case Op.STACK:
            return graph.view(whole, Place(position * strides[0], strides[1:]), operand.shape)
        case Op.REARRANGE if operand.size == node.size:
            if array.size == 1:
                return graph.reshape(array, ())
            steps = (0 if isinstance(axis, Fixed) else strides[axis] for axis in node.detail)
            return graph.view(whole, Place(0, tuple(steps)), operand.shape)
        case Op.REARRANGE:
            pairs = list(zip(node.detail, Place.contiguous(operand.shape).strides, strict=True))
            offset = sum(axis.position * step for axis, step in pairs if isinstance(axis, Fixed))
            steps = (dict(pairs).get(axis, 0) for axis in range(len(node.shape)))
            return graph.scatter(whole, Place(offset, tuple(steps)), operand.shape)
    return _by_rule(node, position, whole)

"""Runs the passes that turn a function into a routine, with or without its gradient."""

from collections import OrderedDict
from typing import Any

from mhlab.compiler import graph
from mhlab.compiler.codegen.machine import machine_code
from mhlab.compiler.codegen.printer import print_program
from mhlab.compiler.graph import Node, Op, Place
from mhlab.compiler.passes.differentiate import gradient
from mhlab.compiler.passes.schedule import schedule
from mhlab.compiler.passes.simplify import simplify
from mhlab.compiler.routine import Routine, Sizes
from mhlab.compiler.tracing.path import Path, following
from mhlab.compiler.tracing.trace import Body, Outputs, argument, trace

MANY_NODES = 12_000  # Beyond this, compiling an unrolled loop takes seconds.
_REMEMBERED, _LARGEST_REMEMBERED = 64, 100_000  # Routines, and the bytes of their constants.
_recent: OrderedDict[Any, Routine] = OrderedDict()


def compile_traced(
    body: Body,
    parts: tuple[Any, ...],
    sizes: Sizes,
    with_gradient: bool = False,
    most_nodes: int = MANY_NODES,
) -> Routine:
    with graph.new_graph() as nodes, following(Path()):
        nodes.limit = most_nodes
        outputs = trace(body, parts, sizes)
        nodes.limit = float("inf")
        key = _fingerprint(outputs, (sizes, with_gradient))
        routine = _recent.pop(key, None) or _routine(outputs, sizes, with_gradient)
    if key is not None:
        _recent[key] = routine
        if len(_recent) > _REMEMBERED:
            _recent.popitem(last=False)
    return routine


def _routine(outputs: Outputs, sizes: Sizes, with_gradient: bool) -> Routine:
    vector = gradient(outputs.number, argument("x", sizes.x)) if with_gradient else outputs.vector
    row = _row(Outputs(*simplify([vector, outputs.number], as_traced=outputs)))
    program = print_program(row, schedule(row))
    code = machine_code(program.source)
    return Routine(code.address, program.constants, program.scratch_size, (code, program))


def _fingerprint(outputs: Outputs, options: Any) -> Any:
    """All that a small graph says, constants included, so that it need not be printed again."""
    order = graph.in_order(outputs)
    if sum(len(node.detail) for node in order if node.op is Op.CONSTANT) > _LARGEST_REMEMBERED:
        return None
    number = {node: position for position, node in enumerate(order)}.get
    nodes = [(n.op, n.shape, n.dtype, n.detail, *map(number, n.operands)) for n in order]
    return options, *map(number, outputs), *nodes


def _row(outputs: Outputs) -> Node:
    """The vector and then the number, as a row of `out`."""
    vector, shape = outputs.vector, (outputs.vector.size + 1,)
    pieces = [graph.scatter(outputs.number, Place(vector.size, ()), shape)]
    if vector.op is Op.ASSEMBLE:  # Its pieces can go straight there.
        pieces += [graph.make(p.op, p.operands, shape, p.dtype, p.detail) for p in vector.operands]
    elif vector.size:
        pieces.append(graph.scatter(vector, Place.contiguous(vector.shape), shape))
    return graph.assemble(pieces, tiled=vector.op is not Op.ASSEMBLE or vector.detail)

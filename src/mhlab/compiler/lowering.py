"""Takes a function through tracing, the passes and the printer, down to a routine."""

import logging
import math
from collections import OrderedDict
from collections.abc import Iterable
from functools import cache
from typing import Any

from mhlab.compiler import graph
from mhlab.compiler.codegen.machine import load
from mhlab.compiler.codegen.printer import print_program
from mhlab.compiler.graph import Node, Op, Place, Untraceable
from mhlab.compiler.graph.primitives import CFunction, WholeArrays
from mhlab.compiler.passes.differentiate import gradient
from mhlab.compiler.passes.prune import prune
from mhlab.compiler.passes.schedule import LANES, schedule
from mhlab.compiler.passes.simplify import simplify
from mhlab.compiler.routine import Routine, Sizes
from mhlab.compiler.tracing.loops.building import MOST_STEPS
from mhlab.compiler.tracing.path import current_path, tracing
from mhlab.compiler.tracing.trace import Body, Outputs, argument, trace

MOST_NODES = 30_000  # Only an unrolled loop has so many, and it takes seconds to compile.
_SLOW_TO_COMPILE = 5_000  # Nodes. With their gradient, so many take several seconds.
_REMEMBERED, _LARGEST_REMEMBERED = 64, 100_000  # Routines, and the bytes of their constants.
_CALL_COST = 10  # A function such as exp takes as long as so many additions.
_STEP_COST = 8  # Operations in a loop wait for each other, and are not vectorised.
_USUAL_STEPS = 10  # A guess for a loop that ends when it is done, such as a root finder.
_recent: OrderedDict[Any, Routine] = OrderedDict()


def compile_traced(
    body: Body, parts: tuple[Any, ...], sizes: Sizes, with_gradient: bool = False
) -> Routine:
    with tracing():
        graph.current_graph().limit = MOST_NODES
        outputs = trace(body, parts, sizes)
        graph.current_graph().limit = math.inf
        cause = current_path().call.findings.why_unrolled
        if cause and len(graph.current_graph().nodes) > _SLOW_TO_COMPILE:
            _announce(f"compiles a loop one iteration at a time, which is slow, because {cause}")
        return compile_graph(outputs, sizes, with_gradient)


@cache
def _announce(news: str) -> None:
    logging.getLogger("mhlab").warning(f"mhlab {news}.")


def compile_graph(outputs: Outputs, sizes: Sizes, with_gradient: bool = False) -> Routine:
    """Within the block of `tracing` that made the outputs."""
    if with_gradient and current_path().call.findings.bisects:
        cause = "the iterations of a bisection do not have the derivative of its root"
        _announce(f"samples without a gradient, because {cause}. scipy.optimize.brentq keeps it")
        raise Untraceable(cause)
    key = _fingerprint(outputs, (sizes, with_gradient))
    routine = _recent.pop(key, None) or _routine(outputs, sizes, with_gradient)
    if key is not None:
        _recent[key] = routine
        if len(_recent) > _REMEMBERED:
            _recent.popitem(last=False)
    return routine


def _routine(outputs: Outputs, sizes: Sizes, with_gradient: bool) -> Routine:
    vector = gradient(outputs.number, argument("x", sizes.x)) if with_gradient else outputs.vector
    roots = prune([vector, outputs.number])
    row = _row(Outputs(*prune(simplify(roots, as_traced=roots[with_gradient:]))))
    program = print_program(row, schedule([row]))
    code = load(program.source)
    return Routine(
        code.address,
        program.constants,
        program.scratch_size,
        (code, program),
        operations=_operations(graph.in_order([row])),
        approximate=current_path().call.findings.solves_odes,
    )


def _operations(nodes: Iterable[Node], in_loop: bool = False) -> int:
    total = 0
    for node in nodes:
        if node.op is Op.LOOP:
            loop = node.detail
            steps = _USUAL_STEPS if loop.count >= MOST_STEPS and loop.running else loop.count
            # What is added to an array in place costs no more than the values that are added.
            in_place = {n for n in loop.step if any(o.op is Op.ASSEMBLE for o in n.operands)}
            each = _operations(loop.step.keys() - in_place, in_loop=True)
            total += steps * each * (1 if in_loop else _STEP_COST)
        elif isinstance(node.code, WholeArrays):  # A matrix, and a right side.
            total += node.operands[0].size * node.operands[-1].shape[-1] // LANES
        elif node.elementwise:
            total += node.size * (_CALL_COST if isinstance(node.code, CFunction) else 1)
    return total


def _fingerprint(outputs: Outputs, options: Any) -> Any:
    """All that a small graph says, constants included, so that it need not be printed again."""
    order = graph.in_order(outputs)
    if any(node.op is Op.LOOP for node in order):
        return None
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

"""The gradient of a loop: a second loop, which runs backwards over the recorded states."""

from collections.abc import Callable, Collection, Container, Mapping
from functools import reduce

import numpy as np

from mhlab.compiler import graph
from mhlab.compiler.graph import BOOL, FLOAT, INT, Node, Op, Place, Untraceable, apply, constant
from mhlab.compiler.graph.indices import plus, times
from mhlab.compiler.graph.loops import SMALL, Loop, State, substitution, variable
from mhlab.compiler.graph.primitives import CFunction

# `differentiate.cotangents`: from the seeds, the leaves and the known nodes.
Cotangents = Callable[[Mapping[Node, Node], Collection[Node], Container[Node]], Mapping[Node, Node]]
_LARGEST_HISTORY = 2**27  # Numbers, which take a gigabyte.


def recording(node: Node, label: object, depth: int) -> State:
    """A state that no step reads. Its history is the value that `node` had at each step."""
    return State(variable(depth, label, node.shape, node.dtype), _zeros(node), node)


def with_tape(loop: Loop) -> Loop:
    """With states that record what the adjoint should not compute again. `prune` drops the rest.

    Those are costly functions, and what is read from a state that is too large to record.
    """
    kept = {state.following for state in loop.states}
    taped = [node for node in loop.step if node not in kept and _is_worth_taping(node)]
    tape = [recording(node, ("tape", i), loop.depth) for i, node in enumerate(taped)]
    if loop.running:
        tape.append(State(_steps_taken(loop), constant(0), plus(loop.index, 1)))
    return loop.with_states([*loop.states, *tape])


def _is_worth_taping(node: Node) -> bool:
    if node.op in (Op.GATHER, Op.REARRANGE):
        return node.operands[0].op is Op.VARIABLE and node.operands[0].size > max(SMALL, node.size)
    return node.size <= SMALL and isinstance(node.code, CFunction)


def _steps_taken(loop: Loop) -> Node:
    return variable(loop.depth, "steps taken", (), INT)


def loop_cotangents(
    loop: Loop, of_results: Mapping[Node, Node], varying: Container[Node], cotangents: Cotangents
) -> list[tuple[Node, Node]]:
    """Each operand of the loop with a cotangent for it, given those of the loop's RESULT nodes."""
    states = [state for state in loop.states if state.variable.dtype == FLOAT]
    of_last, of_history = {}, {}
    for state in states:
        if loop.last(state.variable) in of_results:
            of_last[state] = of_results[loop.last(state.variable)]
        if loop.history(state.variable) in of_results:
            of_history[state] = of_results[loop.history(state.variable)]
    # An invariant's cotangent is summed over the steps, in a state of the adjoint.
    sums = {
        node: variable(loop.depth, ("sum", position), node.shape)
        for position, node in enumerate(loop.invariants)
        if node in varying
    }
    # A state carries a cotangent if its last value has one, or if a step gives it one.
    carrying, leaves = list(of_last), [*(state.variable for state in states), *sums]
    while True:
        seeds = dict(sums)
        for state in states:
            terms = [_cotangent_of(state)] if state in carrying else []
            terms += [row(of_history[state], plus(loop.index, 1))] if state in of_history else []
            if terms:
                terms += [seeds[state.following]] if state.following in seeds else []
                seeds[state.following] = reduce(lambda a, b: apply(np.add, a, b), terms)
        found = cotangents(seeds, leaves, loop.invariants)
        more = [state for state in states if state.variable in found and state not in carrying]
        if not more:
            break
        carrying += more

    backwards = [State(total, _zeros(total), found[node]) for node, total in sums.items()]
    for state in carrying:
        zeros = _zeros(state.variable)
        before = found.get(state.variable, zeros)
        backwards.append(State(_cotangent_of(state), of_last.get(state, zeros), before))
    adjoint = _run_backwards(loop, backwards)
    shares = [(node, adjoint.last(total)) for node, total in sums.items()]
    shares += [(state.first, adjoint.last(_cotangent_of(state))) for state in carrying]
    shares += [(state.first, row(rows, constant(0))) for state, rows in of_history.items()]
    return [(node, share) for node, share in shares if node in varying]


def _run_backwards(loop: Loop, states: list[State]) -> Loop:
    """The adjoint. Its `states` refer to a forward step, which it reads off the tape."""
    steps = loop.last(_steps_taken(loop)) if loop.running else constant(loop.count)
    after = plus(steps, times(loop.index, -1))
    before = plus(after, -1)
    read = {operand for node in loop.step for operand in node.operands if operand.size <= SMALL}
    recorded = {
        state.following: row(loop.history(state.variable), after)
        for state in loop.states
        if state.following in loop.step
        and (state.variable in read or _is_worth_taping(state.following))
    }
    recorded |= {s.variable: row(loop.history(s.variable), before) for s in loop.states}
    replay = substitution(recorded | {loop.index: before}, loop.invariants)
    states = [state._replace(following=replay(state.following)) for state in states]
    if loop.running:
        first, following = (apply(np.greater, n, constant(0), dtype=BOOL) for n in (steps, before))
        states.append(State(loop.running, first, following))
    adjoint = loop.with_states(states)
    if any(node.op is Op.RESULT and node.size > _LARGEST_HISTORY for node in adjoint.invariants):
        raise Untraceable("its gradient would have to keep a large array for each step of a loop")
    return adjoint


def _cotangent_of(state: State) -> Node:
    name = state.variable.detail
    return variable(name.depth, ("cotangent", name.label), state.variable.shape)


def _zeros(like: Node) -> Node:
    return graph.broadcast(constant(0.0), like.shape)


def row(rows: Node, position: Node) -> Node:
    shape = rows.shape[1:]
    start = times(position, rows.size // rows.shape[0])
    return graph.gather(rows, Place.contiguous(shape), shape, start)

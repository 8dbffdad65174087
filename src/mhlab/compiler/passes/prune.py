"""Drops the states of each loop that nothing needs, and marks those whose history is used."""

from collections.abc import Iterable, Sequence

from mhlab.compiler.graph import Node, Op, in_order
from mhlab.compiler.graph.loops import State

# The LOOP nodes around a node, outermost first. Loops side by side have variables of the same
# names, so one node may be needed in one of them and not in the other.
Scope = tuple[Node, ...]


def prune(roots: Sequence[Node]) -> list[Node]:
    needed = _needed(roots)

    def rebuilt(roots: Iterable[Node], scope: Scope, done: dict[Node, Node]) -> dict[Node, Node]:
        for node in in_order(roots, known=done):
            if node.op is not Op.LOOP:
                done[node] = node.with_operands(done[operand] for operand in node.operands)
                continue
            loop, inner = node.detail, (*scope, node)
            states = [state for state in loop.states if (inner, state.variable) in needed]
            outside = {operand: done[operand] for operand in node.operands}
            step = rebuilt((state.following for state in states), inner, outside)
            done[node] = loop.with_states(
                State(own, step[first], step[following], (scope, loop.history(own)) in needed)
                for own, first, following, _ in states
            ).node
        return done

    return list(map(rebuilt(roots, (), {}).__getitem__, roots))


def _needed(roots: Sequence[Node]) -> set[tuple[Scope, Node]]:
    needed: set[tuple[Scope, Node]] = set()
    waiting: list[tuple[Scope, Node]] = [((), root) for root in roots]
    while waiting:
        scope, node = waiting.pop()
        # An invariant belongs further out. A scatter is none, but goes with what assembles it.
        while scope and node not in scope[-1].detail.step and node.op is not Op.SCATTER:
            scope = scope[:-1]
        if (scope, node) in needed:
            continue
        needed.add((scope, node))
        if node.op is Op.RESULT:
            inner, loop = (*scope, *node.operands), node.operands[0].detail
            own = (s.variable for s in loop.states if s.variable.detail == node.detail.name)
            waiting += [(inner, variable) for variable in (*own, loop.running) if variable]
        elif node.op is Op.VARIABLE:
            for state in (s for s in scope[-1].detail.states if s.variable is node):
                waiting += [(scope[:-1], state.first), (scope, state.following)]
        else:
            waiting += [(scope, operand) for operand in node.operands]
    return needed

"""Drops the states of each loop that nothing needs, and marks those whose history is used."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from mhlab.compiler.graph import Node, Op, in_order
from mhlab.compiler.graph.loops import Loop, Result, substitution


def prune(roots: Sequence[Node], known: Collection[Node] = ()) -> list[Node]:
    """Whatever is `known` stays as it is."""
    order, needed = in_order(roots, known), set(roots)
    results: dict[Node, set[Result]] = defaultdict(set)
    loops: dict[Node, Loop] = {}
    for node in reversed(order):
        if node in needed and node.op is Op.LOOP:
            loops[node] = _only_for(results[node], node.detail)
            inside = in_order([loops[node].node], known=set(node.operands))
            needed.update(o for part in inside for o in part.operands if o in node.operands)
        elif node in needed:
            needed.update(node.operands)
            if node.op is Op.RESULT:
                results[node.operands[0]].add(node.detail)
    pruned = {node: node for node in known}
    for node in order:
        if node in loops:
            pruned[node] = loops[node].mapped(substitution(pruned)).node
        elif node in needed:
            pruned[node] = node.with_operands(pruned[operand] for operand in node.operands)
    return [pruned[root] for root in roots]


def _only_for(results: set[Result], loop: Loop) -> Loop:
    names = {result.name for result in results} | {loop.running and loop.running.detail}
    while True:
        states = [state for state in loop.states if state.variable.detail in names]
        following = prune([state.following for state in states], loop.invariants)
        read = {n.detail for n in in_order(following, loop.invariants) if n.op is Op.VARIABLE}
        if read <= names:
            return loop.with_states(
                state._replace(
                    following=value, is_recorded=Result(state.variable.detail, True) in results
                )
                for state, value in zip(states, following, strict=True)
            )
        names |= read

"""The loop node: states, and the step that takes each to its next value.

A step is made of ordinary nodes on VARIABLE leaves. Whatever it uses that is the same at every
step is an operand of the LOOP node, so the other passes see a loop as one node with operands.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from mhlab.compiler import graph
from mhlab.compiler.graph import FLOAT, INT, Node, Op, Shape, in_order

SMALL = 64  # Elements. A state up to this size is cheap to copy, and to record at every step.


class Name(NamedTuple):
    """Of a variable. Loops inside one another differ in `depth`, so their names never clash."""

    depth: int
    label: Hashable
    steps: float = 0  # For the loop's index, which stays below this.


class Result(NamedTuple):
    """A state's last value; or its history, whose row t is the value after t steps."""

    name: Name
    is_history: bool


class State(NamedTuple):
    variable: Node
    first: Node
    following: Node  # Its value after the step.
    is_recorded: bool = False  # Whether its history is used. `passes.prune` finds that out.


def variable(depth: int, label: Hashable, shape: Shape = (), dtype: Any = FLOAT) -> Node:
    return graph.make(Op.VARIABLE, (), shape, dtype, Name(depth, label))


def loop_index(depth: int, steps: float) -> Node:
    return graph.make(Op.VARIABLE, (), (), INT, Name(depth, "index", steps))


@dataclass(frozen=True)
class Loop:
    """Takes `count` steps, or stops before that once the state `running` is false."""

    index: Node
    count: int
    states: tuple[State, ...]
    running: Node | None = None

    @property
    def depth(self) -> int:
        return self.index.detail.depth

    @cached_property
    def step(self) -> dict[Node, None]:
        """The nodes that differ from step to step, each after its operands."""
        variables = [self.index, *(state.variable for state in self.states)]
        return graph.depending_on(variables, in_order(state.following for state in self.states))

    @cached_property
    def invariants(self) -> dict[Node, None]:
        """What the step reads that is the same at every step."""
        used = [state.following for state in self.states]
        used += [operand for node in self.step for operand in node.operands]
        used += [operand for node in used if node.op is Op.SCATTER for operand in node.operands]
        return dict.fromkeys(n for n in used if n not in self.step and n.op is not Op.SCATTER)

    @cached_property
    def node(self) -> Node:
        operands = dict.fromkeys(state.first for state in self.states) | self.invariants
        return graph.make(Op.LOOP, tuple(operands), (), FLOAT, self)

    def last(self, variable: Node) -> Node:
        result = Result(variable.detail, is_history=False)
        return graph.make(Op.RESULT, (self.node,), variable.shape, variable.dtype, result)

    def history(self, variable: Node) -> Node:
        """If the loop stops early, the rows that it did not reach must not be read."""
        shape, result = (self.count + 1, *variable.shape), Result(variable.detail, is_history=True)
        return graph.make(Op.RESULT, (self.node,), shape, variable.dtype, result)

    def with_states(self, states: Iterable[State]) -> "Loop":
        return replace(self, states=tuple(states))

    def mapped(self, function: Callable[[Node], Node]) -> "Loop":
        return self.with_states(
            state._replace(first=function(state.first), following=function(state.following))
            for state in self.states
        )

    def substituted(self, replacements: Mapping[Node, Node]) -> "Loop":
        return self.mapped(substitution(replacements, self.node.operands))


def substitution(
    replacements: Mapping[Node, Node], kept: Iterable[Node] = ()
) -> Callable[[Node], Node]:
    """Rebuilds nodes with these replacements. It does not look inside those that are `kept`."""
    done = {node: node for node in kept} | dict(replacements)

    def substitute(root: Node) -> Node:
        for node in in_order([root], known=done):
            done[node] = node.with_operands(done[operand] for operand in node.operands)
        return done[root]

    return substitute

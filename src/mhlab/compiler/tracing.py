"""Records a function's arithmetic by calling it on symbols, once for each way through its `if`s."""

from dataclasses import dataclass

from mhlab.compiler.graph import Graph, Node, Untraceable
from mhlab.compiler.operations import lift
from mhlab.compiler.routine import Function, Sizes
from mhlab.compiler.symbol import Symbol

MAX_PATHS = 64


@dataclass(frozen=True)
class Result:
    number: Node
    vector: Node | None


@dataclass(frozen=True)
class Branch:
    condition: Node
    if_true: "Tree"
    if_false: "Tree"


Tree = Branch | Result | Exception


def trace(function: Function, sizes: Sizes) -> Tree:
    graph = Graph()
    paths = 0

    def argument(name: str, size: int) -> Symbol:
        symbol = Symbol(graph, graph.node("argument", (), size, name), (size,))
        symbol.has_views = True
        return symbol

    def follow(planned: list[bool]) -> Tree:
        nonlocal paths
        if (paths := paths + 1) > MAX_PATHS:
            raise Untraceable("it has too many branches")
        graph.planned, graph.decisions = planned, []
        tree: Tree
        try:
            number, vector = function(argument("x", sizes.x), argument("noise", sizes.noise))
            tree = Result(
                lift(number, graph).node, lift(vector, graph).node if sizes.vector else None
            )
            if tree.number.size != 1 or (tree.vector and tree.vector.size != sizes.vector):
                raise ValueError("the result has the wrong size")
        except Exception as error:
            tree = error  # A chain may never come this way. If it does, NumPy will raise it.
        decisions = graph.decisions
        for depth in reversed(range(len(planned), len(decisions))):
            other_way = [answer for _, answer in decisions[:depth]] + [False]
            tree = Branch(decisions[depth][0], tree, follow(other_way))
        return tree

    tree = follow([])
    if isinstance(tree, Exception):
        raise tree
    return tree

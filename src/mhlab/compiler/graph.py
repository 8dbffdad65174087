"""The record of what a function does with its arguments, on flat float64 arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np

# Past this, the function loops over rows in Python, which Numba compiles faster as written.
MAX_NODES = 400


class Untraceable(BaseException):
    """The function does something that the graph cannot hold.

    Not an Exception, so that a `try` block in the user's function cannot swallow it.
    """


class Uncompilable(Untraceable):
    """The function has side effects or calls foreign code, so it must stay in Python."""


@dataclass(eq=False)
class Node:
    operation: str
    operands: tuple["Node", ...]
    size: int
    detail: Any = None


class Graph:
    """Makes nodes, and hands back the same node for the same computation."""

    def __init__(self) -> None:
        self._nodes: dict[tuple[Any, ...], Node] = {}
        self.planned: list[bool] = []
        self.decisions: list[tuple[Node, bool]] = []

    def node(
        self, operation: str, operands: tuple[Node, ...], size: int, detail: Any = None
    ) -> Node:
        key = (operation, operands, size, detail)
        if key not in self._nodes:
            if len(self._nodes) >= MAX_NODES:
                raise Untraceable("it is too long to unroll")
            self._nodes[key] = Node(*key)
        return self._nodes[key]

    def constant(self, value: Any) -> Node:
        array = np.asanyarray(value)
        if array.dtype.kind not in "biuf" or type(array) is not np.ndarray:
            raise Untraceable(f"it mixes the parameters with {type(value).__name__} values")
        return self.node("constant", (), array.size, array.astype(np.float64).tobytes())

    def decide(self, condition: Node) -> bool:
        """Answer an `if`: as before if it was asked before, else as planned, else True."""
        for earlier, answer in self.decisions:
            if earlier is condition:
                return answer
        position = len(self.decisions)
        answer = self.planned[position] if position < len(self.planned) else True
        self.decisions.append((condition, answer))
        if position >= MAX_NODES:
            raise Untraceable("it has too many branches")
        return answer

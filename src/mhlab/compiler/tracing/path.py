"""The state of one call of a function on symbols: one way through its `if`s."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from sys import gettrace, settrace
from typing import Any

from mhlab.compiler.graph import Node, Op, TooLong, Untraceable, new_graph

# A stand-in can cause these where a real number would not. Other exceptions are the user's own.
PROXY_ERRORS = (Untraceable, TypeError, AttributeError, RecursionError, MemoryError)
MAX_PATHS = 64


def is_our_fault(error: BaseException) -> bool:
    """Whether the compiler's own code broke, and did not just pass on what Python would raise."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    is_ours = frame.f_globals.get("__name__", "").startswith("mhlab.compiler.")
    return is_ours and isinstance(error, AssertionError | NameError)


@dataclass
class Findings:
    """What holds for all the paths of a trace."""

    has_loop_node: bool = False
    why_unrolled: Untraceable | None = None  # What kept a long loop from being traced as a loop.
    solves_odes: bool = False
    bisects: bool = False


@dataclass
class Call:
    """What a path shares with the paths through the steps of its loops."""

    findings: Findings = field(default_factory=Findings)
    longest_unrolled: int = 0  # A loop up to this length is never made a loop node.
    # If set, SciPy's own solvers run, with the user's tolerances times this.
    tolerance_factor: float | None = None
    # By `id`: the memory of real arrays that have been given traced contents, and the stand-ins.
    overwritten: dict[int, Any] = field(default_factory=dict)
    frozen: dict[int, Any] = field(default_factory=dict)
    refusal: BaseException | None = None


@dataclass
class ExecutionPath:
    call: Call = field(default_factory=Call)
    planned: list[bool] = field(default_factory=list)
    depth: int = 0  # How many loops it is inside.
    inherited: dict[Node, bool] = field(default_factory=dict)  # Decided outside those loops.
    # Whether it takes one way for each length that a selection of the data has in a loop.
    forks_on_lengths: bool = False
    decisions: dict[Node, bool] = field(default_factory=dict)
    # A doubt is a condition under which Python may do something else, such as raise an error.
    # Where one is true, the routine gives NaN, so that Python is asked.
    doubts: list[Node] = field(default_factory=list)
    seals: list[Any] = field(default_factory=list)  # Each a `loops.values.Seal`.

    def decide(self, condition: Node) -> bool:
        """Answer an `if`: as before if it was asked before, else as planned, else True."""
        if condition.op is Op.CONSTANT:
            return bool(condition.value)
        if condition in self.inherited:
            return self.inherited[condition]
        position = len(self.decisions)
        if position > MAX_PATHS:
            raise TooLong("it has too many branches")
        answer = self.planned[position] if position < len(self.planned) else True
        return self.decisions.setdefault(condition, answer)

    def inner(self, planned: list[bool], levels: int = 1) -> "ExecutionPath":
        """A path through a step of a loop."""
        depth, decided = self.depth + levels, self.inherited | self.decisions
        return ExecutionPath(self.call, planned, depth, decided, self.forks_on_lengths)

    def watch_handlers(self, is_watched: Callable[[Any], bool]) -> None:
        """From now on, note any error of a stand-in before an `except` can hide it.

        A NameError is one too, since a variable that a loop cannot carry is left unbound.
        """

        def on_event(_frame: Any, event: str, argument: Any) -> Any:
            if event == "exception" and isinstance(argument[1], (*PROXY_ERRORS, NameError)):
                self.call.refusal = self.call.refusal or argument[1]
            return on_event

        settrace(lambda frame, *_: on_event if is_watched(frame) else None)


_path: ContextVar[ExecutionPath] = ContextVar("path")
current_path = _path.get


@contextmanager
def following(path: ExecutionPath) -> Iterator[ExecutionPath]:
    token, tracer = _path.set(path), gettrace()
    try:
        yield path
    finally:
        if not path.depth and gettrace() is not tracer:
            settrace(tracer)
        _path.reset(token)
    if path.call.refusal:
        raise path.call.refusal
    for seal in path.seals:
        seal.check()


@contextmanager
def tracing(call: Call | None = None) -> Iterator[None]:
    """Within the block, symbols and nodes can be made. Only `explore` may branch on them."""
    with new_graph(), following(ExecutionPath(call or Call())) as path:
        yield
    assert not path.decisions

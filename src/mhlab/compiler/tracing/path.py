"""The state of one call of a function on symbols: one way through its `if`s."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from sys import gettrace, settrace
from typing import Any

from mhlab.compiler.graph import Node, Op, TooLong, Untraceable, current_graph
from mhlab.compiler.tracing.memory import Memory

# A stand-in can cause these where a real number would not. Other exceptions are the user's own.
PROXY_ERRORS = (Untraceable, TypeError, AttributeError, RecursionError, MemoryError)
_ROWS_SAMPLED = 8


@dataclass
class Path:
    planned: list[bool] = field(default_factory=list)
    decisions: dict[Node, bool] = field(default_factory=dict)
    # Where one of these is true, Python may do something else, such as raise, so it must be asked.
    doubts: list[Node] = field(default_factory=list)
    # Real arrays that have been given traced contents, and the sandbox's copies, by `id`.
    overwritten: dict[int, Memory] = field(default_factory=dict)
    frozen: dict[int, Any] = field(default_factory=dict)
    loop_starts: dict[int, int] = field(default_factory=dict)
    real_booleans: bool = False  # The function may ask `is True`, which no stand-in can answer.
    in_library: int = 0
    refusal: BaseException | None = None

    def decide(self, condition: Node) -> bool:
        """Answer an `if`: as before if it was asked before, else as planned, else True."""
        if condition.op is Op.CONSTANT:
            return bool(condition.value)
        position = len(self.decisions)
        answer = self.planned[position] if position < len(self.planned) else True
        return self.decisions.setdefault(condition, answer)

    def note_row(self, array: Any, row: int) -> None:
        """Give up early on a loop over the rows of `array` that will outgrow the graph."""
        nodes = current_graph()
        if row == 1:
            self.loop_starts[id(array)] = len(nodes.nodes)
        elif row == 1 + _ROWS_SAMPLED and id(array) in self.loop_starts:
            growth = len(nodes.nodes) - self.loop_starts.pop(id(array))
            if growth * len(array) > nodes.limit * _ROWS_SAMPLED:
                raise TooLong("it is too long to unroll")

    def watch_handlers(self, is_watched: Callable[[Any], bool]) -> None:
        """From now on, note any error of a stand-in before an `except` can hide it."""

        def on_event(_frame: Any, event: str, argument: Any) -> Any:
            if event == "exception" and isinstance(argument[1], PROXY_ERRORS):
                self.refusal = self.refusal or argument[1]
            return on_event

        settrace(lambda frame, *_: on_event if is_watched(frame) else None)


_path: ContextVar[Path] = ContextVar("path")
current_path = _path.get


@contextmanager
def following(path: Path) -> Iterator[Path]:
    token, tracer = _path.set(path), gettrace()
    try:
        yield path
    finally:
        if gettrace() is not tracer:
            settrace(tracer)
        _path.reset(token)
    if path.refusal:
        raise path.refusal

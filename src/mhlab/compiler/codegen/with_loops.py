"""Prints the nodes that change memory in place: loops, and updates of arrays."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from mhlab.compiler import graph
from mhlab.compiler.codegen.along_axes import AlongAxes
from mhlab.compiler.codegen.assembly import Value, integer
from mhlab.compiler.graph import Node, Op, Place
from mhlab.compiler.graph.loops import SMALL, Loop, Result, State
from mhlab.compiler.graph.updates import changes_in_place
from mhlab.compiler.passes.schedule import LANES, Write, schedule


class WithLoops(AlongAxes):
    """Each state has its own memory. A step first computes all its changes, and then makes them."""

    def __init__(self, output: Node) -> None:
        super().__init__(output)
        self._results: dict[Node, dict[Result, Value]] = {}
        self._depth = 0

    def call(self, node: Node) -> None:
        if node.op is Op.LOOP:
            self._results[node] = self._loop(node.detail)
        elif node.op is Op.RESULT:
            self._buffers[node] = self._results[node.operands[0]][node.detail]
        elif node.op is Op.UPDATE:
            array, values, index = node.operands
            self._buffers[node] = self._allocate(node.size)
            self._copy(array, self._buffers[node])
            self._write(Write(node, values, node.detail, index), self._buffers[node])
        else:
            super().call(node)
        self.written.add(node)

    def _allocate(self, size: int) -> Value:
        """Memory in a step changes from one step to the next, so no load may leave the loop."""
        in_registers = self._depth and size <= SMALL
        return self.code.here(self.code.array(size) if in_registers else super()._allocate(size))

    def _write(self, write: Write, pointer: Value) -> None:
        buffers, self._buffers = self._buffers, self._buffers | {write.target: pointer}
        self._loops([write], (), LANES, {})
        self._buffers = buffers

    def _copy(self, values: Node, pointer: Value) -> None:
        target = graph.make(Op.VARIABLE, (), values.shape, values.dtype, "a copy")
        self._write(Write(target, values, Place.contiguous(values.shape)), pointer)

    @contextmanager
    def _inside_loop(self) -> Iterator[None]:
        """Other loops may have variables of the same names, so all that is learnt is forgotten."""
        outside = self._buffers.copy(), self._elements.copy(), self.written.copy()
        self._depth += 1
        yield
        self._depth -= 1
        self._buffers, self._elements, self.written = outside

    def _loop(self, loop: Loop) -> dict[Result, Value]:
        code, states = self.code, loop.states
        histories = {
            state.variable: self._allocate((loop.count + 1) * state.variable.size)
            for state in states
            if state.is_recorded
        }
        with self._inside_loop():
            memory = {state.variable: self._allocate(state.variable.size) for state in states}
            for state in states:
                self._copy(state.first, memory[state.variable])
                if state.is_recorded:
                    self._copy(state.first, histories[state.variable])
            running = memory[loop.running] if loop.running else None
            if loop.count:
                with code.loop("steps", range(loop.count), running) as step:
                    self._step(loop, step, memory, histories)
        results = {Result(variable.detail, False): at for variable, at in memory.items()}
        return results | {Result(variable.detail, True): at for variable, at in histories.items()}

    def _step(
        self, loop: Loop, step: Value, memory: dict[Node, Value], histories: dict[Node, Value]
    ) -> None:
        code = self.code
        self._buffers |= {variable: code.here(pointer) for variable, pointer in memory.items()}
        self._elements[loop.index, ()] = code.convert(
            "sitofp", code.convert("trunc", step, "i32"), "double"
        )
        writes = [write for state in loop.states for write in _writes(state)]
        self.run(schedule([node for write in writes for node in write.inputs], loop.invariants))
        for write in writes:
            self._write(write, memory[write.target])
            if write.target in histories:
                row = code.binary("add nsw", step, integer(1))
                start = code.binary("mul nsw", row, integer(write.target.size))
                self._copy(write.values, code.address(histories[write.target], start))


def _writes(state: State) -> list[Write]:
    target = state.variable
    changes = None if state.is_recorded else changes_in_place(target, state.following)
    if changes is None:
        return [Write(target, _held_apart(state.following), Place.contiguous(target.shape))]
    writes = []
    for change in changes:
        is_added = change.op is Op.SCATTER
        values, *index = map(_held_apart, change.operands if is_added else change.operands[1:])
        combine: Any = np.add if is_added else None
        writes.append(Write(target, values, change.detail, next(iter(index), None), combine))
    return writes


def _held_apart(node: Node) -> Node:
    """A copy with memory of its own, which keeps its value while the states change."""
    return graph.make(Op.BROADCAST, (node,), node.shape, node.dtype)

"""A function's bytecode as blocks of Numba's IR, and what can be told of its variables."""

import dis
import itertools
from collections import Counter
from types import FunctionType
from typing import Any, NamedTuple

from numba.core import analysis, ir
from numba.core.bytecode import ByteCode, FunctionIdentity
from numba.core.errors import NotDefinedError
from numba.core.interpreter import Interpreter

from mhlab.compiler.as_written import meaning
from mhlab.compiler.graph import Uncompilable


class Source(NamedTuple):
    blocks: dict[int, ir.Block]  # Each after those that lead to it, but for loops going round.
    varying: set[str]  # Assigned more than once, or perhaps never.
    perhaps_unbound: set[str]
    changed: set[str]  # Written into.


def read(function: FunctionType) -> Source:
    _check_bytecode(function)
    identity = FunctionIdentity.from_function(function)
    source = _Reader(identity).interpret(ByteCode(identity))
    flow = analysis.compute_cfg_from_blocks(source.blocks)
    blocks = {label: source.blocks[label] for label in _in_order(flow, flow.entry_point(), set())}
    unbound = _perhaps_unbound(source, flow)
    return Source(blocks, _varying(source) | unbound, unbound, _changed(source))


def _in_order(flow: Any, label: int, seen: set[int]) -> list[int]:
    """Numba's own `topo_order` may put a block before one that leads to it."""
    seen.add(label)
    later: list[int] = []
    for following, _ in sorted(flow.successors(label), key=lambda edge: -edge[0]):
        if following not in seen:
            later = _in_order(flow, following, seen) + later
    return [label, *later]


class _Reader(Interpreter):  # type: ignore[misc]
    _saving = False

    def get(self, name: str) -> Any:
        """In a loop, a variable may be read above the line that assigns it."""
        try:
            return super().get(name)
        except NotDefinedError:
            if self._saving:
                raise
            return self.current_scope.define(name, self.loc)

    def op_LOAD_FAST_AND_CLEAR(self, *args: Any, **options: Any) -> None:  # noqa: N802
        """From Python 3.12 a comprehension saves its variable, which need not be bound."""
        self._saving = True
        super().op_LOAD_FAST_AND_CLEAR(*args, **options)
        self._saving = False

    def _var_used_in_binop(self, *_: Any) -> bool:
        """Yes keeps Numba from dropping a temporary, which it does wrongly after `:=`."""
        return True


def _varying(source: Any) -> set[str]:
    """Numba hands Python's stack from block to block in `$phi` variables. Those that only ever
    hand on one value do not vary."""
    assignments = [s for block in source.blocks.values() for s in block.find_insts(ir.Assign)]
    origins: dict[str, set[str]] = {}
    for step in assignments:
        copied = step.target.name.startswith("$phi") and isinstance(step.value, ir.Var)
        origins.setdefault(step.target.name, set()).update([step.value.name] if copied else [])
    counts = Counter(step.target.name for step in assignments)

    def roots(name: str, seen: set[str]) -> set[str]:
        if not origins.get(name):
            return {name}
        seen.add(name)
        return {
            root for origin in origins[name] if origin not in seen for root in roots(origin, seen)
        }

    return {
        name
        for name, count in counts.items()
        if (sum(counts[root] for root in roots(name, set())) if origins[name] else count) > 1
    }


def _perhaps_unbound(source: Any, flow: Any) -> set[str]:
    """The variables that some way through the function reads before it assigns them."""
    needed, assigned = analysis.compute_use_defs(source.blocks)
    waiting = list(flow.nodes())
    while waiting:
        label = waiting.pop()
        for earlier, _ in flow.predecessors(label):
            if more := needed[label] - assigned[earlier] - needed[earlier]:
                needed[earlier] |= more
                waiting.append(earlier)
    return {name for name in needed[flow.entry_point()] if not name.startswith("$")}


def _changed(source: Any) -> set[str]:
    steps = [step for block in source.blocks.values() for step in block.body]
    updates = [e for block in source.blocks.values() for e in block.find_exprs("inplace_binop")]
    stored = {step.target.name for step in steps if isinstance(step, ir.SetItem)}
    return stored | {update.lhs.name for update in updates}


def _check_bytecode(function: FunctionType) -> None:
    steps = list(dis.get_instructions(function))
    for step, following in itertools.pairwise(steps):
        outer = step.opname == "STORE_DEREF" and step.argval in function.__code__.co_freevars
        if outer or step.opname == "STORE_GLOBAL":
            raise Uncompilable(f"it assigns to the outer variable {step.argval}")
        if step.opname == "PUSH_EXC_INFO" and following.opname != "WITH_EXCEPT_START":
            place = ir.Loc.from_function_id(FunctionIdentity.from_function(function))
            raise meaning.refusal("it catches exceptions beside a loop", place)

"""Keeps Python's meaning where a loop gives one array several names, as in `previous = state`.

The loop carries a copy for each name. That is right until the array is edited in place. So arrays
that may be the same one are linked, and an edit of one makes the others unfit to be read.
"""

from collections.abc import Hashable, Iterable, Mapping

from mhlab.compiler.tracing.loops.snapshot import Slot, Snapshot
from mhlab.compiler.tracing.memory import Memory
from mhlab.compiler.tracing.symbol import Symbol

_Name = tuple[Slot, int]  # A slot's value may hold several arrays.
_Arrays = Mapping[int, Memory]


class Sharing:
    def __init__(self) -> None:
        self._groups: list[set[Hashable]] = []  # Of names, and the memories that they have held.
        self._entry_locks: dict[_Name, BaseException] = {}
        self._final_locks: dict[_Name, BaseException] = {}
        # What a step does to an older array holds for the next step too.
        self._stale: set[Memory] = set()
        self._locked: dict[Memory, BaseException] = {}
        self._start: Snapshot | None = None
        self._applied: object = self._summary()

    def note(self, slot: Slot, first: _Arrays, lasts: list[_Arrays]) -> None:
        """The arrays that a slot holds before the loop, and at each ending of a step."""
        if isinstance(slot.holder, Memory):
            return
        for arrays in (first, *lasts):
            for position, memory in arrays.items():
                self._merge({(slot, position), memory, *memory.copies})
                if memory.locked:
                    self._entry_locks[slot, position] = memory.locked
                if memory.locked and arrays is not first:
                    self._final_locks[slot, position] = memory.locked

    def note_marks(self, older: Iterable[Memory]) -> None:
        for memory in older:
            if memory.is_stale:
                self._stale.add(memory)
            if memory.locked:
                self._locked[memory] = memory.locked

    def is_stale(self, holder: object) -> bool:
        return isinstance(holder, Memory) and holder in self._stale

    def _merge(self, members: set[Hashable]) -> None:
        meeting = [group for group in self._groups if group & members]
        self._groups = [group for group in self._groups if not group & members]
        self._groups.append(members.union(*meeting))

    def _lasting(self, group: set[Hashable]) -> set[Hashable]:
        """Without the memories that lived only within a step."""
        return {
            m for m in group if not isinstance(m, Memory) or (self._start and self._start.has(m))
        }

    def _summary(self) -> object:
        groups = {frozenset(group) for group in map(self._lasting, self._groups) if len(group) > 1}
        return groups, set(self._entry_locks), set(self._stale), set(self._locked)

    def has_news(self) -> bool:
        """Since the last `link`."""
        return self._summary() != self._applied

    def link(self, values: Mapping[Slot, list[Symbol]], start: Snapshot, is_entry: bool) -> None:
        """`values` are what the slots hold as a step starts, or after the loop."""
        self._start = start
        locks = self._entry_locks if is_entry else self._final_locks
        memories: dict[Hashable, Memory] = {}
        for slot, symbols in values.items():
            for position, symbol in enumerate(symbols):
                memories[slot, position] = symbol.memory
                symbol.memory.locked = locks.get((slot, position))
        for group in self._groups:
            found = (m if isinstance(m, Memory) else memories.get(m) for m in self._lasting(group))
            linked = tuple(memory for memory in found if memory)
            group.update(linked)
            for memory in linked:
                memory.copies = tuple({*memory.copies, *linked})
        for memory in self._stale:
            memory.is_stale = True
        for memory, error in self._locked.items():
            memory.locked = error
        self._applied = self._summary()

"""Keeps Python's meaning where a loop gives one array several names, as in `previous = state`.

The loop carries a copy for each name. That is right until the array is edited in place. So arrays
that may be the same one are linked, and an edit of one makes the others stale: unfit to be read.
"""

from collections.abc import Hashable, Mapping

from mhlab.compiler.tracing.memory import Memory


class Sharing:
    """A name is a place where the loop carries an array. An older array is its own name."""

    def __init__(self) -> None:
        self._names: set[Hashable] = set()
        self._groups: list[set[Hashable]] = []  # Of names, and the memories that they have held.
        # What a step does to an array holds for the next step too.
        self._locks: dict[Hashable, BaseException] = {}
        self.stale: set[Hashable] = set()

    def join(self, name: Hashable, memory: Memory) -> None:
        members = {name, memory, *memory.copies}
        meeting = [group for group in self._groups if group & members]
        self._groups = [group for group in self._groups if not group & members]
        self._groups.append(members.union(*meeting))
        self._names.add(name)

    def note(self, name: Hashable, memory: Memory) -> None:
        """What a name holds at the end of a step."""
        self.join(name, memory)
        if memory.locked:
            self._locks[name] = memory.locked
        if memory.is_stale:
            self.stale.add(name)

    def summary(self) -> object:
        groups = (frozenset(group & self._names) for group in self._groups)
        return {group for group in groups if len(group) > 1}, set(self._locks), set(self.stale)

    def link(self, carried: Mapping[Hashable, Memory], is_entry: bool) -> None:
        """The copies that a step finds, or else those that the loop leaves."""
        memories = dict(carried)
        memories.update((name, name) for name in self._names if isinstance(name, Memory))
        for group in self._groups:
            names = group & memories.keys()
            linked = tuple(memories[name] for name in names)
            group.update(linked)
            for name, memory in zip(names, linked, strict=True):
                # In the first step a name still holds an older array, with that one's lock.
                sources = names if is_entry and name in carried else [name]
                memory.locked = next(filter(None, map(self._locks.get, sources)), None)
                memory.copies, memory.is_stale = linked, name in self.stale

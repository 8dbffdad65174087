"""How to read a sparse symmetric matrix from a few products, and how to factorise it."""

import heapq
from itertools import count
from typing import NamedTuple

Links = dict[int, set[int]]  # For each row, the columns off the diagonal that are not zero.


class Colouring(NamedTuple):
    """In an entry's row, no other column has its column's colour. So the matrix times the sum of a
    colour's unit vectors shows all of that colour's entries (Powell & Toint 1979)."""

    colours: dict[int, int]  # By column.
    entries: list[tuple[int, int]]  # One of each symmetric pair, as (row, column).


def colour(links: Links) -> Colouring:
    """Each entry is read in the shorter of its two rows, so a full row costs only one colour."""
    rank = {i: (len(others), i) for i, others in links.items()}
    entries = [(i, j) for i in links for j in sorted({i, *links[i]}) if rank[i] <= rank[j]]
    clashes: Links = {i: set() for i in links}
    for row, column in entries:
        for other in {row, *links[row]} - {column}:
            clashes[column].add(other)
            clashes[other].add(column)
    colours: dict[int, int] = {}
    for column in links:
        taken = {colours.get(other) for other in clashes[column]}
        colours[column] = next(free for free in count() if free not in taken)
    return Colouring(colours, entries)


def eliminate(links: Links, budget: float) -> dict[int, list[int]] | None:
    """The columns of a Cholesky factor in order of minimum degree, each with its later rows.

    None if factorising would take more multiplications than `budget`.
    """
    left, columns = {i: set(others) for i, others in links.items()}, {}
    queue = sorted((len(others), i) for i, others in left.items())
    while queue:
        degree, pivot = heapq.heappop(queue)
        if pivot in columns or degree != len(left[pivot]):
            continue
        budget -= degree * (degree + 3) / 2
        if budget < 0:
            return None
        columns[pivot] = later = left[pivot]
        for row in later:
            left[row] |= later
            left[row] -= {row, pivot}
            heapq.heappush(queue, (len(left[row]), row))
    place = {pivot: index for index, pivot in enumerate(columns)}
    return {pivot: sorted(later, key=place.__getitem__) for pivot, later in columns.items()}

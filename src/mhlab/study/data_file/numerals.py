"""Numbers as people write them, with either decimal mark."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np

_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans(
    "\u2212\u2013\xa0\u2009\u202f\u2019", "--   '"
)  # For wide digits, the typographer's minus, and fixed spaces.
_SHAPE = str.maketrans("23456789", "11111111")  # A million numbers have few shapes.
_THOUSANDS = {".": ", '", ",": ". '"}  # By decimal mark.
_PATTERNS = {
    mark: re.compile(
        rf"[-+]?(((\d+|[1-9]\d?\d?([{thousands}]\d\d\d)+)([{mark}]\d*)?|[{mark}]\d+)(e[-+]?\d+)?"
        "|inf|infinity)",
        re.IGNORECASE | re.ASCII,
    )
    for mark, thousands in _THOUSANDS.items()
}


class StoredNumber(str):
    """A workbook's number, as Python prints it. Nobody typed it, so no decimal mark applies."""


def is_number(cell: str, marks: str = ".,") -> bool:
    text = cell.translate(_ASCII)
    return isinstance(cell, StoredNumber) or any(_PATTERNS[m].fullmatch(text) for m in marks)


def shapes_of(cells: Collection[str]) -> set[str]:
    """Of those that were typed. A shape is a number under the same marks as its cells."""
    typed = [cell for cell in cells if type(cell) is not StoredNumber]
    return set("\0".join(typed).translate(_SHAPE).split("\0")) - {""}


def to_numbers(cells: Collection[str], mark: str) -> Any:
    """Integers if all are written as such, and otherwise floats."""
    if mark == ",":
        cells = [cell.replace(".", ",") if type(cell) is StoredNumber else cell for cell in cells]
    text = "\0".join(cells).translate(_ASCII).translate(str.maketrans(mark, ".", _THOUSANDS[mark]))
    numbers = np.fromiter(map(float, text.split("\0")), float)
    is_whole = re.fullmatch(r"[-+\d\0]*", text) and np.abs(numbers).max() < 2.0**63
    return np.array(text.split("\0"), np.int64) if is_whole else numbers

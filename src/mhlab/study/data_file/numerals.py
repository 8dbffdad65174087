"""Numbers as people write them, with either decimal mark."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np

_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans(
    "\u2212\u2013\xa0\u2009\u202f\u2019", "--   '"
)  # For wide digits, the typographer's minus, and fixed spaces.
_THOUSANDS = {".": ", '", ",": ". '"}  # By decimal mark.
_WHOLE_PART = r"(\d+|[1-9]\d?\d?([{thousands}]\d\d\d)+)"
_NUMBER = r"[-+]?((" + _WHOLE_PART + r"([{mark}]\d*)?|[{mark}]\d+)(e[-+]?\d+)?|inf|infinity)"
_PATTERNS = {
    mark: re.compile(_NUMBER.format(mark=mark, thousands=thousands), re.IGNORECASE | re.ASCII)
    for mark, thousands in _THOUSANDS.items()
}


class StoredNumber(str):
    """A workbook's number, as Python prints it. Nobody typed it, so no decimal mark applies."""


def is_number(cell: str, marks: str = ".,") -> bool:
    text = cell.translate(_ASCII)
    return isinstance(cell, StoredNumber) or any(_PATTERNS[m].fullmatch(text) for m in marks)


def to_numbers(cells: Collection[str], mark: str) -> Any:
    """Integers if all are written as such, and otherwise floats."""
    if mark == ",":
        cells = [cell.replace(".", ",") if type(cell) is StoredNumber else cell for cell in cells]
    text = "\0".join(cells).translate(_ASCII).translate(str.maketrans(mark, ".", _THOUSANDS[mark]))
    numbers = np.fromiter(map(float, text.split("\0")), float)
    is_whole = re.fullmatch(r"[-+\d\0]*", text) and np.abs(numbers).max() < 2.0**63
    return np.array(text.split("\0"), np.int64) if is_whole else numbers

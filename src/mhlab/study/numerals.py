"""Numbers as people write them, with either decimal mark."""

import re
import unicodedata
from typing import Any

import numpy as np

_PLAIN = re.compile(r"[-+0-9.eE\0]*")
_SHAPE = str.maketrans("23456789", "11111111")  # A million numbers have few shapes.
_WHOLE = re.compile(r"[-+0-9\0]*")


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{thousands} '\u2019]\d{{3}})+"
    number = rf"(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[-+]?\d+)?"
    return re.compile(rf"[-+]?(?:{number}|inf|infinity)", re.IGNORECASE | re.ASCII)


PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}  # By decimal mark.


def tidy(text: str) -> str:
    """With ASCII in place of wide digits, fixed spaces and the typographer's minus."""
    if text.isascii():
        return text
    # Only these, as the full mapping would make 102 of 10 squared.
    text = re.sub(
        "[\uff01-\uff5e\xa0\u2009\u202f]", lambda m: unicodedata.normalize("NFKC", m[0]), text
    )
    return text.replace("\u2212", "-").replace("\u2013", "-").replace("\u200b", "")


def is_number(cell: str) -> bool:
    cell = tidy(cell.strip())
    return any(pattern.fullmatch(cell) for pattern in PATTERNS.values())


def is_plain(cells: list[str]) -> bool:
    """Whether they are written as a program writes numbers. It may still not be one: `1.2.3`."""
    return bool(_PLAIN.fullmatch(re.sub("inf(inity)?", "", "\0".join(cells).lower())))


def to_numbers(cells: list[str], decimal: str) -> Any:
    """Integers if all are written as such, and otherwise floats. None if one is not a number."""
    joined = tidy("\0".join(cells))
    if decimal == "," or not _PLAIN.fullmatch(joined):
        if not all(map(PATTERNS[decimal].fullmatch, set(joined.translate(_SHAPE).split("\0")))):
            return None
        marks = " '\u2019" + ("." if decimal == "," else ",")
        joined = joined.translate(dict.fromkeys(map(ord, marks))).replace(",", ".")
    cells = joined.split("\0")
    try:
        numbers = np.fromiter(map(float, cells), float, len(cells))
        is_whole = _WHOLE.fullmatch(joined) and np.abs(numbers).max() < 2.0**63
        return np.fromiter(map(int, cells), np.int64, len(cells)) if is_whole else numbers
    except ValueError:
        return None

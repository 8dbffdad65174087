"""Bytes to text, for data files and study files alike."""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

from charset_normalizer import CharsetMatch, from_bytes

from mhlab.errors import InputError

# What Windows saves around the world. With no list, short Western text passes for rarer code pages.
_ENCODINGS = "utf_8 utf_16 utf_32 cp1252 cp1250 cp1251 gb18030 cp950 cp932 cp949".split()


class Decoded(NamedTuple):
    text: str  # With Unix line ends.
    encoding: str


def decode(content: bytes, encoding: str | None = None, expected: Iterable[str] = ()) -> Decoded:
    """A table has too few words for letter statistics, so words that are `expected` count first."""
    allowed = [encoding] if encoding else _ENCODINGS
    # Columns of codes are not prose, so no reading is too odd.
    matches = from_bytes(content, cp_isolation=allowed, threshold=math.inf, enable_fallback=False)
    if not matches:
        raise InputError(f"it is not text in {encoding or 'any usual encoding'}.")
    words = [word for word in expected if not word.isascii()]

    def support(match: CharsetMatch) -> tuple[int, ...]:
        names = match.could_be_from_charset
        is_western = "cp1252" in names and not re.search(rb"[\x80-\xff]{3}", content)
        return match.bom, sum(word in str(match) for word in words), "utf_8" in names, is_western

    best = max(matches, key=support)
    name = next((name for name in allowed if name in best.could_be_from_charset), best.encoding)
    text = str(best).lstrip("\ufeff").replace("\0", "").replace("\r\n", "\n").replace("\r", "\n")
    return Decoded(text, name.replace("_", "-"))

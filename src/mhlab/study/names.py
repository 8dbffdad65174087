"""Matches a name that someone typed, whatever its letter case and its spaces."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache


@cache
def plain_name(name: str) -> str:
    """Equal for `kid_score`, `Kid Score` and NumPy's `# kid_score`."""
    return re.sub(r"^#|[-_\s]", "", unicodedata.normalize("NFKC", name).casefold()) or name


def spelt_as(typed: str, names: Iterable[str]) -> str:
    """The one of these names that is like it. With none, or with both `T` and `t`, it stays."""
    alike = [name for name in names if plain_name(name) == plain_name(typed)]
    return alike[0] if len(alike) == 1 else typed

"""Finds installed fonts for the letters that Matplotlib's own lacks, such as Chinese ones."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

_DEFAULT = "DejaVu Sans"


def _lacking(font: FT2Font, letters: Iterable[str]) -> frozenset[str]:
    return frozenset(c for c in letters if not c.isascii() and not font.get_char_index(ord(c)))


def _plainest_first(path: str) -> tuple[bool, bool, str]:
    name = Path(path).name.lower()
    return any(word in name for word in ("bold", "italic", "light")), "sans" not in name, path


@cache
def _families(letters: frozenset[str]) -> list[str]:
    """The system is asked afresh, since Matplotlib's cached list misses a newly installed font."""
    families = [_DEFAULT]
    for path in sorted(font_manager.findSystemFonts(), key=_plainest_first):
        with suppress(OSError, RuntimeError):  # A damaged font, or one of bitmaps alone.
            font = FT2Font(path)
            # This one has a box for every letter.
            if (rest := _lacking(font, letters)) != letters and "Resort" not in font.family_name:
                font_manager.fontManager.addfont(path)
                families.append(font.family_name)
                letters = rest
        if not letters:
            break
    return families


def make_legible(figure: Figure) -> None:
    default = font_manager.get_font(font_manager.findfont(_DEFAULT))
    lacking = {text: _lacking(default, text.get_text()) for text in figure.findobj(Text)}
    letters = frozenset().union(*lacking.values())
    for text in filter(lacking.get, lacking):
        text.set(fontfamily=_families(letters), fontweight="normal")

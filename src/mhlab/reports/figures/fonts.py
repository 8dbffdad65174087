"""Finds installed fonts for the letters that Matplotlib's own lacks, such as Chinese ones."""

from contextlib import suppress
from functools import cache
from pathlib import Path

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

_DEFAULT = "DejaVu Sans"


def _lacking(font: FT2Font, letters: frozenset[str]) -> frozenset[str]:
    return frozenset(letter for letter in letters if not font.get_char_index(ord(letter)))


def _plainest_first(path: str) -> tuple[bool, bool, str]:
    name = Path(path).name.lower()
    return any(word in name for word in ("bold", "italic", "light")), "sans" not in name, path


@cache
def _families(letters: frozenset[str]) -> list[str]:
    """The system is asked afresh, since Matplotlib's cached list misses a newly installed font."""
    families = [_DEFAULT]
    letters = _lacking(font_manager.get_font(font_manager.findfont(_DEFAULT)), letters)
    for path in sorted(font_manager.findSystemFonts(), key=_plainest_first) if letters else ():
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
    unusual = [text for text in figure.findobj(Text) if not text.get_text().isascii()]
    letters = frozenset("".join(text.get_text() for text in unusual)) - {"\n"}
    for text in unusual:
        text.set_fontfamily(_families(letters))

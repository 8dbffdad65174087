"""Bytes to text, for data files and study files alike."""

import codecs
import re
import unicodedata
from typing import NamedTuple

import chardet

from mhlab.errors import InputError

# What editors and Excel save: Unicode, the code pages of Windows, and Excel's two other kinds of
# CSV, for MS-DOS and the Macintosh. Each rarer candidate would spoil some guesses of these.
_USUAL = """ascii utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 cp1250 cp1251 cp1252 cp1253
    cp1254 cp1255 cp1256 cp1257 cp1258 cp874 cp932 cp949 gb18030 big5hkscs euc-jis-2004 koi8-r
    cp850 mac-roman""".split()
IF_NO_TEXT = "Give the file's `encoding`; or if it is compressed or binary, save it as text."
_UNIT_SIGNS = set("µ°±²".encode("cp1252"))
_LETTERS = bytes(byte if byte >= ord("@") else ord(" ") for byte in range(256))


class Decoded(NamedTuple):
    text: str  # With Unix line ends, and each accent joined to its letter.
    encoding: str


def decode(content: bytes, encoding: str | None = None) -> Decoded:
    name = encoding or _guess(content)
    try:
        name = codecs.lookup(name).name
        text = content.decode(name)
    except LookupError as error:
        raise InputError(f"`encoding: {name}` is unknown. Try utf-8 or cp1252.") from error
    except UnicodeDecodeError as error:
        line = 1 + content.count(b"\n", 0, error.start)
        raise InputError(f"line {line} is not text in {name}. {IF_NO_TEXT}") from error
    text = re.sub("\r\n?", "\n", text.replace("\ufeff", ""))
    return Decoded(unicodedata.normalize("NFC", text), name)


def _guess(content: bytes) -> str:
    """chardet expects prose, so it is shown each word once, and no numbers.

    Of 120 tables with a few foreign words or units, 118 are then read rightly, and otherwise 72.
    """
    if set(content.translate(None, bytes(range(128)))) <= _UNIT_SIGNS and not content.isascii():
        return "cp1252"  # They show no language, and chardet would take µg for Korean.
    if b"\0" not in content:  # UTF-16 has them, and cannot be cut at any byte.
        content = b" ".join(dict.fromkeys(content.translate(_LETTERS).split()))
    guess = chardet.detect(content, include_encodings=_USUAL, max_bytes=len(content) + 1)
    return guess["encoding"] or "utf-8"

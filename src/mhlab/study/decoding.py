"""Bytes to text, for data files and study files alike."""

import codecs
import re
import unicodedata
from typing import NamedTuple

import chardet

from mhlab.errors import InputError


class Decoded(NamedTuple):
    text: str  # With Unix line ends, and each accent joined to its letter.
    encoding: str


def decode(content: bytes, encoding: str | None = None) -> Decoded:
    era, size = chardet.EncodingEra.MODERN_WEB, len(content) + 1
    name = encoding or chardet.detect(content, encoding_era=era, max_bytes=size)["encoding"]
    try:
        name = codecs.lookup(name or "utf-8").name
        text = content.decode(name)
    except LookupError as error:
        raise InputError(f"`encoding: {name}` is unknown. Try utf-8 or cp1252.") from error
    except UnicodeDecodeError as error:
        line = 1 + content.count(b"\n", 0, error.start)
        raise InputError(f"line {line} is not text in {name}. Give its `encoding`.") from error
    text = re.sub("\r\n?", "\n", text.replace("\ufeff", ""))
    return Decoded(unicodedata.normalize("NFC", text), name)

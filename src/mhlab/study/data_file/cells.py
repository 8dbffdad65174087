"""A CSV file or a workbook as a header and rows of text."""

import io
import re
import unicodedata
import zipfile
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
import python_calamine as calamine

from mhlab import limits
from mhlab.errors import InputError, suggestion
from mhlab.study.data_file.summary_rows import SUMMARY_WORDS
from mhlab.study.data_file.vocabulary import Vocabulary, plain_name
from mhlab.study.decoding import decode
from mhlab.study.numerals import is_number

_SEPARATORS = "\t;|,"  # The comma is last, since it is also found in numbers and in titles.
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_TOP_ROWS = 60  # Where the header is looked for.
_SAMPLE_SIZE = 2**20  # Characters that show the separator and the width.
_MEMORY_PER_BYTE = 15  # Measured: each cell becomes a Python string.
_TOO_MANY_CELLS = (
    "line {} has more cells than the header has names. A cell that holds the separator, "
    "such as a number with a decimal comma, needs quotes."
)


@dataclass(frozen=True)
class Cells:
    rows: pd.DataFrame  # Text, by line number. No row is empty.
    sheet: str | None = None
    encoding: str | None = None
    separator: str | None = None
    header_line: int = 0
    title_lines: int = 0


def read_cells(content: bytes, sheet: str | None, encoding: str | None, words: Vocabulary) -> Cells:
    limits.check_memory(
        _MEMORY_PER_BYTE * _unpacked_size(content), "Reading it", "Use fewer rows or columns."
    )
    if content.startswith(_WORKBOOK_SIGNATURES):
        return _under_header(_read_workbook(content, sheet, words), words)
    text, encoding = decode(content, encoding, words.labels.union(*words.names, SUMMARY_WORDS))
    cells = _parse(unicodedata.normalize("NFC", text))
    return _under_header(replace(cells, encoding=encoding), words)


def _unpacked_size(content: bytes) -> int:
    """For a workbook, a third of its XML: the rest is markup."""
    try:
        return sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist()) // 3
    except zipfile.BadZipFile:
        return len(content)


def _parse(text: str) -> Cells:
    sample = re.sub(r'(?<!\w)"[^"\n]*(\n[^"\n]*){0,5}?"', "x", text[:_SAMPLE_SIZE])
    lines = [line for line in sample.split("\n") if line.strip()]
    if not lines:
        return Cells(pd.DataFrame())
    declared = re.match(r'"?sep=(.)"?\1*\n', text, re.IGNORECASE)
    separator = declared[1] if declared else _separator(lines[: 4 * _TOP_ROWS])
    text = text[declared.end() - 1 :] if declared else text
    width = 1 + max(line.count(separator or "\0") for line in lines)
    try:
        rows = pd.read_csv(
            io.StringIO(text),
            sep=separator or "\x1f",
            names=range(width + 1),  # A spare column lets a later row end in a separator.
            index_col=False,
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        if too_long := re.search(r"fields in line (\d+)", str(error)):
            raise InputError(_TOO_MANY_CELLS.format(too_long[1])) from error
        if "EOF inside string" not in str(error):
            raise InputError(f"it is not a table: {error}") from error
        line = 1 + text.count("\n", 0, text.replace('""', "  ").rindex('"'))
        raise InputError(f'line {line} opens a quote (") that is never closed.') from error
    heights = np.ones(len(rows), dtype=int)
    if len(rows) < text.count("\n") + (not text.endswith("\n")):
        heights += [sum(cell.count("\n") for cell in row) for row in rows.to_numpy()]
    rows.index = 1 + np.cumsum(heights) - heights
    rows, heights = rows[filled := _is_filled(rows)], heights[filled]
    if (heights > 1).any():
        _check_quotes(rows, heights, separator or "\0")
    return Cells(rows, separator=separator)


def _separator(lines: list[str]) -> str | None:
    """The mark that the most lines in a row hold, unless each is a number such as `1,5`."""
    lines = [  # A comment goes, unless it stands right above numbers, as a header does.
        line
        for line, below in zip(lines, [*lines[1:], "0"], strict=True)
        if not line.startswith("# ") or re.match(r"[-+.\d]", below)
    ]
    lines = [re.sub(r"(?<=[,;])[ \t]+", "", line.strip(" ")) for line in lines]

    def longest_run(mark: str) -> int:
        runs = [list(run) for holds, run in groupby(lines, lambda line: mark in line) if holds]
        return max((len(run) for run in runs if not all(map(is_number, run))), default=0)

    if longest_run(best := max(_SEPARATORS, key=longest_run)):
        return best
    words = [line.split() for line in lines]
    is_aligned = len(set(map(len, words))) == 1 and len(words[-1]) > 1
    return " " if is_aligned and any(map(is_number, words[-1])) else None


def _is_filled(rows: pd.DataFrame) -> Any:
    return (rows.to_numpy() != "").any(axis=1)


def _check_quotes(rows: pd.DataFrame, heights: Any, separator: str) -> None:
    """A cell may hold a line break. But between stray quotes it holds pieces of other rows."""
    top = rows[heights == 1].head(_TOP_ROWS).to_numpy()
    width = max((np.flatnonzero(row != "")[-1] + 1 for row in top), default=1)
    numeric = {i for i in range(width) if any(map(is_number, top[:, i]))}

    def holds_rows(cell: str, column: int) -> bool:
        first, *later = (line.split(separator) for line in cell.split("\n"))
        pieces = [
            *enumerate(first[1:], column + 1),
            *(p for line in later for p in enumerate(line)),
        ]
        if not numeric:
            return cell.count(separator) >= width - 1
        is_ditto = not first[0] and (width == 1 or separator in cell)
        return is_ditto or any(i in numeric and is_number(piece) for i, piece in pieces)

    tall = heights > 1
    for line, height, row in zip(
        rows.index[tall], heights[tall], rows[tall].to_numpy(), strict=True
    ):
        if any("\n" in cell and holds_rows(cell, column) for column, cell in enumerate(row)):
            raise InputError(
                f'line {line} opens a quote (") that takes in the rows down to line '
                f"{line + height - 1}. Remove the quotes, and write out any ditto marks."
            )


def _read_workbook(content: bytes, name: str | None, words: Vocabulary) -> Cells:
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheet = _choose_sheet(book, name, words)
        return Cells(_sheet_rows(sheet), sheet=sheet.name)
    except calamine.CalamineError as error:
        raise InputError(f"it cannot be opened as a workbook: {error}.") from error


def _choose_sheet(book: Any, name: str | None, words: Vocabulary) -> Any:
    """Unless one is named: the sheet with the most of the model's columns."""
    names = ", ".join(map(repr, book.sheet_names))
    if name is not None:
        alike = [other for other in book.sheet_names if plain_name(other) == plain_name(name)]
        if name not in alike and len(alike) != 1:
            raise InputError(
                f"it has no sheet {name!r}, only {names}.{suggestion(name, book.sheet_names)}"
            )
        return book.get_sheet_by_name(name if name in alike else alike[0], load_merged_cells=True)
    shown = [
        book.get_sheet_by_name(sheet.name, load_merged_cells=True)
        for sheet in book.sheets_metadata
        if sheet.visible == calamine.SheetVisibleEnum.Visible
        and sheet.typ == calamine.SheetTypeEnum.WorkSheet
    ]
    tops = [_sheet_rows(sheet, _TOP_ROWS).to_numpy() for sheet in shown]
    scores = [max((_known(row, words) for row in top[:-1]), default=-1) for top in tops]
    if scores.count(max(scores, default=0)) != 1 and max(scores, default=0) >= 0:
        raise InputError(f"say which of its sheets holds the data, with `sheet:`. It has {names}.")
    return shown[scores.index(max(scores))]


def _sheet_rows(sheet: Any, count: int | None = None) -> pd.DataFrame:
    values = sheet.to_python(nrows=count, preserve_errors=True)
    rows = pd.DataFrame([list(map(_as_text, row)) for row in values], dtype=object)
    top, left = sheet.start or (0, 0)
    for (first, column), (last, _) in sheet.merged_cell_ranges or ():  # One label for many rows.
        if first - top in rows.index and column - left in rows.columns:
            label = rows.at[first - top, column - left]
            rows.loc[first - top : last - top, column - left] = label
    rows.index += top + 1
    return rows[_is_filled(rows)]


def _as_text(value: Any) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, calamine.CellError):
        return value.value
    return unicodedata.normalize("NFC", str(value)).replace("\0", "").strip()


def _known(row: Any, words: Vocabulary) -> int:
    return len(
        {words.spelling(cell.strip()) for cell in row if cell and not cell.isdigit()} - {None}
    )


def _header_position(top: Any, words: Vocabulary) -> int:
    """The row with the most of the model's columns. Short of that, no full row is skipped."""
    filled = (top != "").sum(axis=1)
    texts = filled - [sum(map(is_number, row)) for row in top]
    has_numbers = texts < filled
    is_heading = ~has_numbers & (np.cumsum(has_numbers) < has_numbers.sum())  # Words over numbers.
    is_comment = np.array([bool(re.match("#.", row[0])) for row in top])
    is_comment &= is_heading[is_comment.argmin()]  # Or else "# failures" is a column's name.
    is_full = (filled >= np.median(filled)) & ~is_comment

    def merit(i: int) -> tuple[int, ...]:
        is_early = not is_full[:i].any()
        known = _known(top[i], words) if is_early or is_heading[i] else 0
        return known, is_early, filled[i] > np.median(filled) / 2, texts[i], not is_comment[i]

    return max(range(len(top)), key=merit)


def _under_header(cells: Cells, words: Vocabulary) -> Cells:
    top = cells.rows.head(_TOP_ROWS).to_numpy()
    position = _header_position(top, words) if len(top) else 0
    if len(rows := cells.rows.iloc[position + 1 :]) == 0:
        raise InputError("it needs a header row and at least one row of data.")
    line = int(cells.rows.index[position])
    names = {column: name.strip() for column, name in enumerate(top[position]) if name.strip()}
    if all(map(is_number, names.values())):
        raise InputError(f"line {line} holds numbers, but must hold the column names.")
    # An unnamed column is row numbers or a workbook's margin. At the end of a line, it is a shift.
    if not cells.sheet and (beyond := _is_filled(rows.iloc[:, max(names) + 1 :])).any():
        raise InputError(_TOO_MANY_CELLS.format(rows.index[beyond][0]))
    rows = rows[list(names)].rename(columns=names)
    if rows.columns.has_duplicates:
        repeated = rows.columns[rows.columns.duplicated()][0]
        raise InputError(f"line {line}: two columns are named {repeated!r}.")
    rows = rows[_is_filled(rows)] if cells.sheet else rows
    return replace(cells, rows=rows, header_line=line, title_lines=position)

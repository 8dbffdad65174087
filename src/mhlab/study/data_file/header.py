"""Finds the table in a file: its sheet, its header, and the names of its columns."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from mhlab.errors import InputError
from mhlab.study.data_file.cells import Grid
from mhlab.study.data_file.numerals import is_number
from mhlab.study.data_file.vocabulary import Vocabulary, plain_name

_TOP_ROWS = 60  # Where the header is looked for.


@dataclass(frozen=True)
class Header:
    grid: Grid
    line: int
    spellings: dict[str, str]  # The model's, for those of the header's cells that it names.


def find_header(grids: list[Grid], sheet: str | None, words: Vocabulary) -> Header:
    sheets = ", ".join(repr(grid.sheet) for grid in grids)
    if sheet is not None and grids[0].sheet is not None:
        alike = [grid for grid in grids if plain_name(str(grid.sheet)) == plain_name(sheet)]
        grids = [grid for grid in alike if grid.sheet == sheet] or alike
        if not grids:
            raise InputError(f"it has no sheet {sheet!r}, only {sheets}.")
    else:
        grids = [grid for grid in grids if not grid.is_hidden]
    headers = [_header(grid, words) for grid in grids if len(grid.cells) > 1]
    # Any sheet with a column of the model's could serve, but for notes that name a few of them.
    most = max((len(header.spellings) for header in headers), default=0)
    headers = [header for header in headers if header.spellings or not most]
    headers = [h for h in headers if len(h.spellings) == most > 0 or _has_numbers(h)] or headers
    if not headers:
        raise InputError("it needs a header row and at least one row of data.")
    if len(headers) > 1:
        raise InputError(f"say which of its sheets holds the data, with `sheet:`. It has {sheets}.")
    return headers[0]


def _has_numbers(header: Header) -> bool:
    return any(map(is_number, header.grid.cells.to_numpy().flat))


def _header(grid: Grid, words: Vocabulary) -> Header:
    """The row with the most of the model's columns. Short of that, no wide row is skipped."""
    top = grid.cells.iloc[:-1].head(_TOP_ROWS).to_numpy()
    reach = np.array([np.flatnonzero(row != "")[-1] + 1 for row in top])
    is_remark = np.array([row[0].startswith("# ") for row in top])
    has_numbers = np.array([any(map(is_number, row)) for row in top])
    is_remark &= not has_numbers[is_remark.argmin()]  # Or else "# failures" is a column's name.
    is_wide = (reach > np.median(reach) / 2) & ~is_remark

    def merit(i: int) -> tuple[int, ...]:
        is_data = has_numbers[i] and is_wide[:i].any()
        known = 0 if is_data else len(set(words.spellings(top[i]).values()) - words.labels)
        return known, is_wide[i], reach[i] if known else 0

    best = max(range(len(top)), key=merit)
    return Header(grid, int(grid.cells.index[best]), words.spellings(top[best]))


def from_header(header: Header) -> pd.DataFrame:
    """Its own cells and those below it, in columns that are named as the model spells them."""
    cells, line = header.grid.cells, header.line
    typed = cells.loc[line]
    typed = typed[(typed != "") | (typed.index == typed.index[0])]  # The first may name the rows.
    if all(map(is_number, filter(None, typed))):
        raise InputError(f"line {line} holds numbers, but must hold the column names.")
    body = cells.loc[line:]
    # A column with no name is a workbook's margin. At the end of a line of text, it is a shift.
    is_long = (body.loc[:, typed.index[-1] + 1 :] != "").any(axis=1)
    for long_line, first in body[is_long].iloc[:, 0].items():
        if header.grid.sheet is None and not first.startswith("# "):
            raise InputError(
                f"line {long_line} has more cells than the header has names. A cell that holds "
                "the separator, such as a number with a decimal comma, needs quotes."
            )
    names: list[str] = []
    own = set(typed)
    for cell in typed:
        name = header.spellings.get(cell, cell)
        name = cell if name in own else name  # Of `T` and `t`, each keeps its own.
        if name in names and cell in header.spellings:
            raise InputError(f"line {line}: two columns are named {name!r}. Rename one.")
        names.append(f"{name}.{len(names)}" if name in names else name)
    body = body[typed.index].set_axis(names, axis=1)
    return body[(body.to_numpy() != "").any(axis=1)]

"""Finds the table in a file: its sheet, its header, and the names of its columns."""

from collections.abc import Collection
from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd

from mhlab.errors import InputError
from mhlab.study.data_file.cells import Grid
from mhlab.study.data_file.numerals import is_number
from mhlab.study.data_file.vocabulary import Vocabulary
from mhlab.study.names import plain_name, spelt_as

_TOP_ROWS = 60  # Where the header is looked for.
_YEARS = set(range(1800, 2100))


def find_table(grids: list[Grid], sheet: str | None, model: Vocabulary) -> Grid:
    """The sheet that holds the data, from its header down."""
    sheets = ", ".join(repr(grid.sheet) for grid in grids)
    if sheet is not None and grids[0].sheet is not None:
        sheet = spelt_as(sheet, [str(grid.sheet) for grid in grids])
        grids = [grid for grid in grids if grid.sheet == sheet]
        if not grids:
            raise InputError(f"it has no sheet {sheet!r}, only {sheets}.")
    else:
        grids = [grid for grid in grids if not grid.is_hidden]
    tables = [_from_header(grid, model) for grid in grids if len(grid.cells) > 1]
    counts = [len(model.spellings(table.cells.iloc[0])) for table in tables]

    def could_serve(table: Grid, count: int) -> bool:
        """Any sheet with a column of the model's could, but for notes that name a few of them."""
        if count == max(counts) > 0:
            return True
        return (count > 0 or not any(counts)) and any(map(is_number, table.cells.to_numpy().flat))

    tables = list(compress(tables, map(could_serve, tables, counts))) or tables
    if not tables:
        raise InputError("it needs a header row and at least one row of data.")
    if len(tables) > 1:
        raise InputError(f"say which of its sheets holds the data, with `sheet:`. It has {sheets}.")
    return tables[0]


def _from_header(grid: Grid, model: Vocabulary) -> Grid:
    """The header has the most of the model's columns. Short of that, no wide row is skipped."""
    top = grid.cells.iloc[:-1].head(_TOP_ROWS).to_numpy()
    reach = np.array([np.flatnonzero(row != "")[-1] + 1 for row in top])
    is_remark = np.array([row[0].startswith("# ") for row in top])
    has_numbers = np.array([any(map(is_number, row)) for row in top])
    is_remark &= not has_numbers[is_remark.argmin()]  # Or else "# failures" is a column's name.
    width = np.median(reach)  # A title may have the names too, but seldom the table's width.
    is_wide = (reach > width / 2) & ~is_remark

    def merit(i: int) -> tuple[float, ...]:
        is_data = has_numbers[i] and is_wide[:i].any()
        known = 0 if is_data else len(set(model.spellings(top[i]).values()) - model.all_labels)
        return known, is_wide[i], -abs(reach[i] - np.ceil(width)) if known else 0

    return replace(grid, cells=grid.cells.iloc[max(range(len(top)), key=merit) :])


def name_columns(grid: Grid, model: Vocabulary, declared: Collection[str]) -> pd.DataFrame:
    """The header and the rows below it, in columns that are named as the model spells them."""
    body, line, typed = grid.cells, grid.cells.index[0], grid.cells.iloc[0]
    typed = typed[(typed != "") | (typed.index == typed.index[0])]  # The first may name the rows.
    own, spellings = set(typed), model.spellings(typed)
    is_declared = set(map(plain_name, declared)) & set(map(plain_name, typed))
    if not is_declared and _is_a_row_of_data(body[typed.index].head(_TOP_ROWS), model):
        raise InputError(
            f"line {line} looks like data, but must hold the column names. Add a line of names "
            "above it. If it has the names, declare one of them under `columns`."
        )
    # A column with no name is a workbook's margin. At the end of a line of text, it is a shift.
    is_long = body.loc[:, typed.index[-1] + 1 :].to_numpy().astype(bool).any(axis=1)
    for long_line, first in body[is_long].iloc[:, 0].items():
        if grid.sheet is None and not first.startswith("# "):
            raise InputError(
                f"line {long_line} has more cells than the header has names. A cell that holds "
                "the separator, such as a number with a decimal comma, needs quotes. If each row "
                "starts with its name, give that column a name too."
            )
    is_stray = body.iloc[1:].drop(columns=typed.index).astype(bool)
    is_stray = is_stray.loc[:, ~is_stray.all()].any(axis=1) & (body.iloc[1:, -1] == "")
    if grid.separator == "\t" and is_stray.any():
        raise InputError(
            f"line {is_stray.idxmax()} has a cell under no name, so its tabs may only align the "
            "text. Put one tab between cells, or name that column."
        )
    names: list[str] = []
    for cell in typed:
        name = spellings.get(cell, cell)
        name = cell if name in own else name  # Of `T` and `t`, each keeps its own.
        if name in names and cell in spellings:
            raise InputError(f"line {line}: two columns are named {name!r}. Rename one.")
        names.append(f"{name}.{len(names)}" if name in names else name)
    body = body[typed.index].set_axis(names, axis=1)
    return body[body.to_numpy().astype(bool).any(axis=1)]


def _is_a_row_of_data(top: pd.DataFrame, model: Vocabulary) -> bool:
    """Whether the first row is like the others."""
    cells = [cell for cell in top.iloc[0] if cell]
    numbers = [cell for cell in cells if is_number(cell)]
    shapes = top.drop_duplicates().replace(r"\d+", "1", regex=True)
    alike = top.iloc[0][(shapes.iloc[1:] == shapes.iloc[0]).any()]  # As B01 is like B02.
    has_a_label = set(alike) - {"", *numbers, *model.taken}
    if set(model.spellings(cells).values()) - model.all_labels:
        return bool(numbers and has_a_label)
    # Numbers may head columns if they are years, or a rising scale that is whole or evenly spaced.
    values = pd.to_numeric(np.array(numbers, object), errors="coerce")
    steps = set(np.diff(values).round(9))
    is_a_scale = len(values) > 2 and min(steps) > 0 and (len(steps) == 1 or all(values % 1 == 0))
    return bool(has_a_label or numbers == cells or not (is_a_scale or set(values) <= _YEARS))

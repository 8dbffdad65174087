"""A data file as a typed table, with the record of how it was read."""

from collections.abc import Collection
from dataclasses import dataclass

import pandas as pd

from mhlab.errors import InputError, suggestion
from mhlab.study.data_file.cells import read_grids
from mhlab.study.data_file.columns import Column, Decimal
from mhlab.study.data_file.header import find_header, from_header
from mhlab.study.data_file.rows import find_remarks, refuse_summaries
from mhlab.study.data_file.vocabulary import Vocabulary, plain_name
from mhlab.study.spec import DataSource

_MOST_NOTES = 5  # For one column.
_KINDS = {"i": "whole numbers", "f": "numbers", "b": "true or false", "M": "dates"}


@dataclass(frozen=True)
class Reading:
    file: str  # Its name, with no folder.
    sheet: str | None  # None for a text file.
    encoding: str | None  # None for a workbook.
    separator: str | None  # None for a workbook, or a file with one column.
    decimal: str
    header_line: int
    rows: int
    left_out: list[int]  # Lines that are no observations.
    columns: dict[str, str]  # The kind of each.
    notes: list[str]  # Sentences: what was respelt, and which labels no cell has.
    doubts: list[str]  # About columns that the model does not name, which stay as typed.


def read_table(source: DataSource, words: Vocabulary) -> tuple[pd.DataFrame, Reading]:
    header = find_header(read_grids(source.path.read_bytes(), source.encoding), source.sheet, words)
    grid, cells = header.grid, from_header(header)
    raw = [name for name in cells if plain_name(name) in map(plain_name, source.raw_columns)]
    declared = {_find(name, cells.columns): kind for name, kind in source.columns.items()}
    vouched = raw + [name for name, kind in declared.items() if isinstance(kind, list)]
    remarks = find_remarks(cells.iloc[1:], cells.iloc[0].tolist(), vouched)
    cells = cells.drop([header.line, *remarks])
    if cells.empty:
        raise InputError("it needs a header row and at least one row of data.")
    if grid.separator == " " and (is_short := cells.iloc[:, -1] == "").any():
        raise InputError(
            f"line {is_short.idxmax()} has fewer cells than the header has names, and spaces do "
            "not show which is missing. Write NA for a gap, and quote a name that has a space."
        )
    columns = [
        Column(name, cells[name], declared.get(name), name in raw, words.usage(name, cells.columns))
        for name in cells
    ]
    decimal = _decimal_marks(columns, source.decimal, grid.separator)
    table = pd.DataFrame({column.name: column.values(decimal) for column in columns})
    refuse_summaries(table, vouched, words.labels)  # First, since such a row causes other doubts.
    for column in columns:
        if column.doubt and (column.usage.is_named or column.declared or column.is_raw):
            raise InputError(column.doubt)
    for column in columns:
        if column.usage.is_named and not column.is_raw:
            column.check_gaps()
    table = table.drop(columns="", errors="ignore").reset_index(drop=True)
    return table, Reading(
        file=source.path.name,
        sheet=grid.sheet,
        encoding=grid.encoding,
        separator=grid.separator,
        decimal=decimal.of_commas or ".",
        header_line=header.line,
        rows=len(table),
        left_out=remarks,
        columns={name: _KINDS.get(kind.kind, "text") for name, kind in table.dtypes.items()},
        notes=[f"In {c.name!r}, {note}" for c in columns for note in c.notes[:_MOST_NOTES]],
        doubts=[column.doubt for column in columns if column.doubt],
    )


def _find(name: str, names: Collection[str]) -> str:
    alike = [other for other in names if plain_name(other) == plain_name(name)]
    if name not in alike and len(alike) != 1:
        raise InputError(
            f"`columns` has {name!r}, but the file has {', '.join(map(repr, names))}."
            + suggestion(name, names)
        )
    return name if name in alike else alike[0]


def _decimal_marks(columns: list[Column], stated: str | None, separator: str | None) -> Decimal:
    """Any column can raise doubt, but only the model's measurements can settle it."""
    shown = {column.marks for column in columns if column.is_measurement} & {".", ","}
    settled = shown.pop() if len(shown) == 1 else None
    may_be_european = separator == ";" or any(column.marks == "," for column in columns)
    of_points = settled if may_be_european else "."
    of_commas = settled if "," in (settled, separator) else None
    return Decimal(stated, stated or of_points, stated or of_commas)

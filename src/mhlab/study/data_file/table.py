"""A data file as a typed table, with the record of how it was read."""

from collections.abc import Collection
from dataclasses import dataclass

import pandas as pd

from mhlab.errors import InputError, suggestion
from mhlab.study.data_file.cells import read_grids
from mhlab.study.data_file.column import Column
from mhlab.study.data_file.header import find_header, under_header
from mhlab.study.data_file.kinds import find_decimal, read_values
from mhlab.study.data_file.rows import find_remarks
from mhlab.study.data_file.summaries import refuse_by_label, refuse_by_numbers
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


def read_table(source: DataSource, model: Vocabulary) -> tuple[pd.DataFrame, Reading]:
    grids = read_grids(source.path.read_bytes(), source.encoding)
    grid, line = find_header(grids, source.sheet, model)
    body = under_header(grid, line, model, source.columns)
    raw = [name for name in body if plain_name(name) in map(plain_name, source.raw_columns)]
    declared = {_find(name, body.columns): kind for name, kind in source.columns.items()}
    vouched = raw + [name for name, kind in declared.items() if isinstance(kind, list)]
    remarks = find_remarks(body, vouched)
    body = body.drop(remarks)
    if body.empty:
        raise InputError("it needs a header row and at least one row of data.")
    if grid.separator == " " and (is_short := body.iloc[:, -1] == "").any():
        raise InputError(
            f"line {is_short.idxmax()} has fewer cells than the header has names, and spaces do "
            "not show which is missing. Write NA for a gap, and quote a name that has a space."
        )
    loose = model.loose_labels(body.columns)
    columns = [Column(body[name], declared.get(name), name in raw, model, loose) for name in body]
    decimal = find_decimal(columns, source.decimal, grid)
    values, doubts = {}, {}
    for column in columns:
        try:
            values[column.name] = column.by_line(read_values(column, decimal))
        except InputError as doubt:
            values[column.name], doubts[column] = column.by_line(column.cells.astype("str")), doubt
    table = pd.DataFrame(values)
    gaps = table.isna()
    has_odd_gap = gaps.loc[:, gaps.mean() < 1 / 2].any(axis=1)
    for column in columns:  # Summaries come first, since such a row causes other doubts.
        if column.name not in vouched and table[column.name].dtype == "str":
            refuse_by_label(column.cells, has_odd_gap, model.all_labels)
    if next(filter(None, body.columns)) not in vouched:
        refuse_by_numbers(table.select_dtypes("number"), body, model.all_labels)
    for column, error in doubts.items():
        if column.is_named or column.declared or column.is_raw:
            raise error
    for column in columns:
        if column.is_named and not column.is_raw:
            _refuse_gaps(column)
    table = table.drop(columns="", errors="ignore").reset_index(drop=True)
    return table, Reading(
        file=source.path.name,
        sheet=grid.sheet,
        encoding=grid.encoding,
        separator=grid.separator,
        decimal=decimal.of_commas or ".",
        header_line=line,
        rows=len(table),
        left_out=remarks[1:],
        columns={name: _KINDS.get(kind.kind, "text") for name, kind in table.dtypes.items()},
        notes=[f"In {c.name!r}, {note}" for c in columns for note in c.notes[:_MOST_NOTES]],
        doubts=list(map(str, doubts.values())),
    )


def _find(name: str, names: Collection[str]) -> str:
    alike = [other for other in names if plain_name(other) == plain_name(name)]
    if name not in alike and len(alike) != 1:
        raise InputError(
            f"`columns` has {name!r}, but the file has {', '.join(map(repr, names))}."
            + suggestion(name, names)
        )
    return name if name in alike else alike[0]


def _refuse_gaps(column: Column) -> None:
    gaps = column.gaps
    problem = f"is a gap. If the model deals with gaps, list {column.name!r} under `raw_columns`."
    column.doubt(gaps[gaps == ""], f"{problem} Otherwise fill it in, or remove the row.")
    column.doubt(gaps, problem, "text")

"""A data file as a typed table, with the record of how it was read."""

from collections.abc import Collection
from dataclasses import dataclass

import pandas as pd

from mhlab.errors import InputError, suggestion
from mhlab.study.data_file.cells import read_grids
from mhlab.study.data_file.columns import Column, DoubtError
from mhlab.study.data_file.header import find_header, under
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
    columns: dict[str, str]  # The kind of each.
    notes: list[str]  # Sentences: what was left out, and what was respelt.
    doubts: list[str]  # About columns that the model does not name, which stay as typed.


def read_table(source: DataSource, words: Vocabulary) -> tuple[pd.DataFrame, Reading]:
    header = find_header(read_grids(source.path.read_bytes(), source.encoding), source.sheet, words)
    grid, body = header.grid, under(header)
    raw = [name for name in body if plain_name(name) in map(plain_name, source.raw_columns)]
    declared = {_find(name, body.columns): kind for name, kind in source.columns.items()}
    listed = [name for name, kind in declared.items() if isinstance(kind, list)]
    remarks = find_remarks(body, list(filter(None, grid.cells.loc[header.line])), raw + listed)
    if (body := body.drop(remarks)).empty:
        raise InputError("it needs a header row and at least one row of data.")
    notes = ["The lines above the header were skipped."] * bool(header.line != grid.cells.index[0])
    notes += [f"Line {line} was left out, as no observation." for line in remarks[:_MOST_NOTES]]
    notes += [f"So were {len(remarks) - _MOST_NOTES:,} more."] * (len(remarks) > _MOST_NOTES)

    plain = {name: plain_name(name) for name in body}
    loose = [labels for name, labels in words.labels.items() if name not in plain.values()]
    columns = [
        Column(
            name,
            cells,
            declared=declared.get(name),
            is_raw=name in raw,
            is_named=name in words.names,
            uses=words.uses.get(plain[name], set()),
            compared=words.labels.get(plain[name], set()),
            maybe_compared=set().union(*loose),
        )
        for name, cells in body.items()
    ]
    decimal = _decimal_marks(columns, source.decimal, grid.separator)
    values: dict[str, pd.Series] = {}
    doubts: list[str] = []
    errors: list[str] = []
    for column in columns:
        try:
            values[column.name] = column.values(decimal, source.decimal)
        except DoubtError as doubt:
            values[column.name] = column.as_typed()
            matters = column.is_named or column.declared or column.is_raw
            (errors if matters else doubts).append(str(doubt))
        notes += [f"In {column.name!r}, {note}" for note in column.notes[:_MOST_NOTES]]
    refuse_summaries(table := pd.DataFrame(values), raw + listed)  # They cause other errors.
    if errors:
        raise InputError(errors[0])
    for column in columns:
        if column.is_named and not column.is_raw:
            column.check_gaps()
    return table.reset_index(drop=True), Reading(
        file=source.path.name,
        sheet=grid.sheet,
        encoding=grid.encoding,
        separator=grid.separator,
        decimal=decimal[","] or ".",
        header_line=header.line,
        rows=len(table),
        columns={name: _KINDS.get(column.dtype.kind, "text") for name, column in values.items()},
        notes=notes,
        doubts=doubts,
    )


def _find(name: str, names: Collection[str]) -> str:
    alike = [other for other in names if plain_name(other) == plain_name(name)]
    if name not in alike and len(alike) != 1:
        raise InputError(
            f"`columns` has {name!r}, but the file has {', '.join(map(repr, names))}."
            + suggestion(name, names)
        )
    return name if name in alike else alike[0]


def _decimal_marks(
    columns: list[Column], stated: str | None, separator: str | None
) -> dict[str, str | None]:
    """That of `1.234` and that of `1,234`. Any column can raise doubt, but few can settle it."""
    shown = {column.marks for column in columns if column.is_measurement} & {".", ","}
    settled = shown.pop() if len(shown) == 1 else None
    may_be_european = separator == ";" or any(column.marks == "," for column in columns)
    return {
        ".": stated or (settled if may_be_european else "."),
        ",": stated or (settled if "," in (settled, separator) else None),
    }

"""A data file as a typed table, with its names and labels spelt as the model spells them."""

from dataclasses import dataclass

import pandas as pd

from mhlab.study.data_file.cells import read_cells
from mhlab.study.data_file.columns import Doubt, Reader, Text, find_decimal_mark
from mhlab.study.data_file.summary_rows import find_summary_rows
from mhlab.study.data_file.vocabulary import Vocabulary, plain_name
from mhlab.study.reading import Reading
from mhlab.study.spec import DataSource

_MOST_NOTES = 5  # For one column.


@dataclass(frozen=True)
class TableFile:
    table: pd.DataFrame
    reading: Reading
    doubts: list[tuple[str, Doubt]]  # Each with its column.
    summary_rows: list[int]
    summary_reason: str
    dressed: tuple[str, ...]  # Columns of numbers with marks that pandas would not read.


def read_table(source: DataSource, words: Vocabulary) -> TableFile:
    cells = read_cells(source.path.read_bytes(), source.sheet, source.encoding, words)
    texts, renamed = {}, []
    for name, column in cells.rows.items():
        asked = words.spelling(name) or name
        if asked != name and asked not in cells.rows and asked not in texts:
            renamed.append(f"{name!r} as {asked!r}")
            name = asked
        texts[name] = Text(column)
    notes = ["The lines above the header were skipped."] if cells.title_lines else []
    notes += [f"Names were read as the model spells them: {', '.join(renamed)}."] if renamed else []

    decimal = source.decimal or find_decimal_mark(texts.values())
    reader = Reader(words, cells.separator, source.decimal, decimal)
    raw = [name for name in texts if plain_name(name) in map(plain_name, source.raw_columns)]
    columns = {name: reader.read(name, text, name in raw) for name, text in texts.items()}
    notes += [f"In {n!r}, {note}" for n, c in columns.items() for note in c.notes[:_MOST_NOTES]]
    table = pd.DataFrame({name: column.values for name, column in columns.items()})
    reading = Reading(
        file=source.path.name,
        sheet=cells.sheet,
        encoding=cells.encoding,
        separator=cells.separator,
        decimal=decimal or ".",
        header_line=cells.header_line,
        rows=len(table),
        columns={name: column.kind for name, column in columns.items()},
        notes=notes,
    )
    doubts = [(name, d) for name, c in columns.items() for d in c.doubts if name not in raw]
    summaries, reason = find_summary_rows(table.drop(columns=raw), texts), ""
    if summaries:
        first = min(summaries)
        reason = (
            f"line {cells.rows.index[first]} is {summaries[first]}, not an observation. Remove it. "
            "If it is an observation, list its columns under raw_columns."
        )
    numeric = table.drop(columns=raw).select_dtypes("number")
    dressed = tuple(name for name in numeric if not texts[name].is_plain)
    return TableFile(table, reading, doubts, list(summaries), reason, dressed)

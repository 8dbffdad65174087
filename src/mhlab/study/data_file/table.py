"""A data file as a typed table, with its names and labels spelt as the model spells them."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from mhlab.study.data_file.cells import read_cells
from mhlab.study.data_file.columns import Reader, Text, find_decimal_mark
from mhlab.study.data_file.summary_rows import find_summary_rows
from mhlab.study.data_file.vocabulary import Vocabulary, plain_name
from mhlab.study.reading import Reading
from mhlab.study.spec import DataSource

_MOST_NOTES = 5  # For one column.


@dataclass(frozen=True, eq=False)
class Trial:
    """A change to doubtful cells, which shows whether the model's data depend on them."""

    reason: str  # The error, if they do.
    columns: list[str]  # Those that hold such cells.
    values: dict[str, Any]  # The changed columns. None stands for no column.


@dataclass(frozen=True)
class TableFile:
    table: pd.DataFrame
    reading: Reading
    trials: list[Trial]
    summary_rows: list[int]
    dressed: tuple[str, ...]  # Columns of numbers with marks that pandas would not read.

    def changed(self, values: dict[str, Any]) -> pd.DataFrame:
        """The table with other values in these columns, and with no summary rows."""
        columns = {n: v for n, v in (dict(self.table.items()) | values).items() if v is not None}
        return pd.DataFrame(columns, self.table.index).drop(index=self.summary_rows)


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
    checked, trials = table.drop(columns=raw), []
    if summaries := find_summary_rows(checked, texts):
        first = min(summaries)
        reason = (
            f"{source.path}: line {cells.rows.index[first]} is {summaries[first]}, not an "
            "observation. Remove it. If it is an observation, list its columns under raw_columns."
        )
        trials.append(Trial(reason, list(table), {}))
    for name in checked:
        for doubt in columns[name].doubts:
            reason = (
                f"{source.path}, column {name!r}, {doubt.reason} "
                f"If the model deals with this itself, list {name!r} under raw_columns."
            )
            trials += [Trial(reason, [name], {name: values}) for values in doubt.trials]
    dressed = tuple(name for name in checked.select_dtypes("number") if not texts[name].is_plain)
    return TableFile(table, reading, trials, list(summaries), dressed)

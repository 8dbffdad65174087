"""Reads a CSV file, and finds the cells that would be misread."""

import csv
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from mhlab.errors import InputError, located

_MISSING = ["", "na", "n/a", "nan", "null", "#n/a"]
_LOOKS_NUMERIC = r"[-+\u2212($€£]*\s?[\d.,' \u00a0\u202f]*\d(?:[eE][-+]?\d+)?\s?[%)€]?"
_UNSEEN = "[\x00-\x20\u200b\ufeff]|[.,;]$"
_TOTALS = ["total", "totals", "sum", "grand total", "mean", "average"]


@dataclass(frozen=True)
class Doubt:
    """A column that cannot be trusted as it is."""

    reason: str
    repairs: list[Any]  # Columns that the user may have meant. None stands for no column.


def read_csv(path: Path) -> tuple[pd.DataFrame, dict[str, Doubt]]:
    """The table, and the doubts about its columns. These matter only if the model reads them."""
    with located(path):
        cells = _read_cells(path)
    columns, doubts = {}, {}
    for name, text in cells.items():
        columns[name], doubt = _convert(text)
        if doubt:
            doubts[name] = Doubt(f"{path}, column {name!r}, {doubt.reason}", doubt.repairs)
    return pd.DataFrame(columns).reset_index(drop=True), doubts


def _read_cells(path: Path) -> pd.DataFrame:
    """The cells as text, indexed by line number."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            reader = csv.reader(file, skipinitialspace=True)
            rows = dict((reader.line_num, r) for r in reader if "".join(r).strip())  # noqa: C402
    except UnicodeDecodeError as error:
        raise InputError("it is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    except csv.Error as error:
        raise InputError(f"it is not a CSV file: {error}.") from error
    if len(rows) < 2:
        raise InputError("it needs a header row and at least one row of data.")
    first = next(iter(rows))
    names = [name.strip() for name in rows.pop(first)]
    _check_layout(names, first, rows)
    cells = pd.DataFrame(rows.values(), index=list(rows), dtype="str").iloc[:, : len(names)]
    cells = cells.fillna("").apply(lambda column: column.str.strip())
    cells.columns = names[: cells.shape[1]]
    return cells.loc[:, cells.columns != ""]


def _check_layout(names: list[str], header_line: int, rows: dict[int, list[str]]) -> None:
    header, next_row = ",".join(names), next(iter(rows.values()))
    for mark, word in ((";", "semicolons"), ("\t", "tabs"), ("|", "bars")):
        if mark in header and mark in ",".join(next_row):
            raise InputError(
                f"its columns are separated by {word}. Use commas, and '.' for decimals."
            )
    named = [name for name in names if name]
    if pd.to_numeric(pd.Series(named), errors="coerce").notna().all():
        raise InputError(f"line {header_line} holds numbers, but must hold the column names.")
    # One unnamed first column is how R and pandas write row numbers.
    width = max(i for i, name in enumerate(names) if name) + 1
    for line, row in rows.items():
        if len(row) > width and "".join(row[width:]).strip():
            raise InputError(
                f"line {line} has more cells than the header on line {header_line} has names. "
                "Remove any title row above the header, and write decimals with '.', not ','."
            )
        if len(row) < width:
            raise InputError(
                f"line {line} has {len(row)} cells, but the header has {width}. Fill the row in, "
                "or remove it if it is a note."
            )
    if repeated := [name for name, count in Counter(named).items() if count > 1]:
        raise InputError(f"two columns are named {repeated[0]!r}.")
    line, last_row = next(reversed(rows.items()))
    label = last_row[0].strip().rstrip(":").lower()
    if label in _TOTALS and sum(row[0] == last_row[0] for row in rows.values()) == 1:
        raise InputError(f"line {line} is a {last_row[0]!r} row, not an observation. Remove it.")


def _convert(text: pd.Series) -> tuple[pd.Series, Doubt | None]:
    try:
        if (numbers := _numbers(text)).notna().all():
            return numbers, None
    except ValueError:
        pass
    lowered = text.str.lower()
    missing = lowered.isin(_MISSING)
    parsed = pd.to_numeric(text.mask(missing), errors="coerce")

    def at(cells: pd.Series, problem: str) -> str:
        line = cells.idxmax()
        return f"line {line}: {repr(text[line]) if text[line] else 'the cell'} {problem}"

    numeric = parsed.notna() | text.str.fullmatch(_LOOKS_NUMERIC)
    if (odd := parsed.isna() & ~missing).any() and numeric.sum() >= (~missing).sum() / 2:
        reason = at(odd, "is not a number. Write decimals with '.', and no separators or units.")
        return text, Doubt(reason, _fillings(parsed.fillna(0.0), odd | missing))
    if not odd.any():
        values = _numbers(text.mask(missing))
    elif lowered[~missing].isin(["true", "false"]).all():
        values = lowered.map({"true": True, "false": False})
    else:
        values = text.mask(text == "")
        usual = _usual_spelling(text)
        if (other := usual != text).any():
            reason = at(other, f"is also spelt {usual[other.idxmax()]!r}. Use one spelling.")
            return values, Doubt(reason, [usual])
    if missing.all():
        return values, Doubt("has no values.", [None])
    if missing.any():
        reason = at(missing, "is empty or missing. Fill it in, or remove the row.")
        return values, Doubt(reason, _fillings(values, missing))
    return values, None


def _usual_spelling(text: pd.Series) -> pd.Series:
    """Among spellings that differ only in case, width, a full stop or an unseen character."""
    spellings = text.value_counts().index
    keys = spellings.str.normalize("NFKC").str.casefold().str.replace(_UNSEEN, "", regex=True)
    return text.map(spellings.to_series().groupby(keys).transform("first"))


def _numbers(text: pd.Series) -> pd.Series:
    # `to_numeric` picks integer or float, but only `astype` rounds the last digit correctly.
    numbers = pd.to_numeric(text)
    return numbers if numbers.dtype.kind == "i" else text.astype("float64")


def _fillings(values: pd.Series, gaps: pd.Series) -> list[Any]:
    common = list(values[~gaps].value_counts().index[:3]) or [1.0]
    return [values.mask(gaps, value) for value in common]

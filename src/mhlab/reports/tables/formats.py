"""A table as CSV, Markdown and LaTeX. In each, the user's text stays text."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tabulate import tabulate

from mhlab.arrays import Integers
from mhlab.files import write_text

_MARKUP = re.compile(
    r"""[\\`*\[\]<>|&$~\#]
    | (?<![^\W_])_ | _(?![^\W_])   # Inside a word an underscore is no markup, and stays readable.
    | ^[-+=](?![\d.])              # A list or a rule, should the text open a line.
    """,
    re.VERBOSE,
)
_NUMBERS = re.compile(r"([-+\d.,e%±() ]|to|likely|inf)*")


def markdown_text(text: Any) -> str:
    marked = _MARKUP.sub(r"\\\g<0>", " ".join(str(text).split()))
    return re.sub(r"^(\d+)([.)])(?= |$)", r"\1\\\2", marked)


def number(value: float, digits: int = 4) -> str:
    if value != value:  # NaN. This runs for every cell, and pandas's test is ten times as slow.
        return ""
    if 10**digits - 0.5 <= abs(value) < 1e9:
        return f"{value:,.0f}"
    return f"{value + 0.0:,.{digits}g}"


def rounded(value: float, scale: float, digits: int = 2) -> str:
    """To the decimal place that shows `digits` figures of `scale`, such as an sd or an error."""
    if not (np.isfinite(value) and 0 < scale < np.inf):
        return number(value)
    places = digits - 1 - int(np.floor(np.log10(scale)))
    if 1e-4 <= max(abs(value), scale) < 1e9:
        return f"{round(value, places) + 0.0:,.{max(places, 0)}f}"
    figures = places + int(np.floor(np.log10(abs(value) or scale)))
    return f"{value:.{min(max(figures, 0), 15)}e}"


def plus_minus(value: float, error: float) -> str:
    if pd.isna(value) or not error > 0:
        return number(value)
    return f"{rounded(value, error)} ± {rounded(error, error)}"


@dataclass(frozen=True)
class Column:
    """How a column is shown to a reader."""

    heading: str  # Markdown, so it may hold an equation. Escape any user's text in it.
    format: str | None = None  # As for `format`, such as ".1%".
    error: str | None = None  # Another column, shown after a ±.
    labels: Mapping[Any, str] | None = None  # Words to show for values.
    markup: bool = False  # The cells are Markdown of our own, such as links.
    digits: int = 4  # Significant ones, where there is no `format`.


def _digits(table: pd.DataFrame, name: str, column: Column) -> list[int]:
    if name.endswith(("mcse", "mcse_mean", "error")):
        return [2] * len(table)
    return list(column.digits + _shared_digits(table, name))


def _shared_digits(table: pd.DataFrame, name: str) -> Integers:
    """For each row, the leading digits that all of its draws or grid have, as in a Julian date."""
    is_location = re.fullmatch(r"(exact_)?mean|q[\d.]+", name)
    if is_location and "sd" in table:
        scale = table["sd"]
    elif is_location and {"q2.5", "q97.5"} <= set(table):
        scale = table["q97.5"] - table["q2.5"]
    elif name == "x":
        scale = table["x"].diff().abs().bfill()
    else:
        return np.zeros(len(table), int)
    ratios = (table[name].astype(float).abs() / scale).replace(np.inf, 1).fillna(1)
    return np.asarray(np.log10(ratios.clip(1, 1e10)), int)


def _cells(
    table: pd.DataFrame, name: str, column: Column, escape: Callable[[str], str]
) -> list[str]:
    labels, text = column.labels or {}, cache(str if column.markup else escape)

    def show(value: Any, error: Any, digits: int) -> str:
        value = labels.get(value, value)
        if isinstance(value, str):
            return text(value)
        if isinstance(value, bool | np.bool_):
            return "yes" if value else "no"
        if value is None or value is pd.NA or value != value:
            return ""
        if column.format:
            shown = (format(part, column.format) for part in (value, error) if not pd.isna(part))
            return text(" ± ".join(shown))
        if column.error:
            return text(plus_minus(value, error))
        return f"{value:,}" if isinstance(value, int | np.integer) else number(value, digits)

    errors = table[column.error].tolist() if column.error else [np.nan] * len(table)
    return list(map(show, table[name].tolist(), errors, _digits(table, name, column)))


def _rows(
    table: pd.DataFrame, columns: Mapping[str, Column], escape: Callable[[str], str]
) -> Iterable[Iterable[str]]:
    return zip(*(_cells(table, *item, escape) for item in columns.items()), strict=True)


def _is_numeric(values: pd.Series) -> bool:
    """Numbers that are already formatted count too."""
    if values.dtype.kind in "iufb":
        return bool(values.dtype.kind != "b")
    return all(_NUMBERS.fullmatch(str(value)) for value in values.dropna().unique())


def to_markdown(table: pd.DataFrame, columns: Mapping[str, Any] | None = None) -> str:
    """`columns` gives each column to show a heading or a `Column`. One with False is left out."""
    chosen = {
        name: Column(shown) if isinstance(shown, str) else shown
        for name, shown in (columns or {name: markdown_text(name) for name in table}).items()
        if shown is not False
    }
    rule = ["--:" if _is_numeric(table[n]) and not c.labels else "---" for n, c in chosen.items()]
    rows: list[Iterable[str]] = [
        [c.heading for c in chosen.values()],
        rule,
        *_rows(table, chosen, markdown_text),
    ]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def to_latex(table: pd.DataFrame) -> str:
    """For the booktabs package."""
    rows = _rows(table, {name: Column(name) for name in table}, lambda text: " ".join(text.split()))
    sides = ["right" if _is_numeric(table[name]) else "left" for name in table]
    options = {"disable_numparse": True, "colalign": sides if len(table) else None}
    latex = tabulate(rows, list(table), "latex_booktabs", **options).replace("|", r"\textbar{}")
    # After the \\ that closes a row, TeX would take a [ or a * for part of that command.
    return re.sub(r"(?m)^ *(?=[\[*])", "{}", latex) + "\n"


def to_csv(table: pd.DataFrame) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    safe = table.copy()
    for name in table.select_dtypes(["str", "object"]):
        # A function, because with pyarrow installed pandas has no look-ahead in patterns.
        safe[name] = table[name].map(_defused)
    for name in table.select_dtypes("float"):
        digits = np.maximum(_shared_digits(table, name) + 3, 6)
        safe[name] = [
            f"{v:.{n}g}" if v == v else "" for v, n in zip(table[name], digits, strict=True)
        ]
    return str(safe.to_csv(index=False, lineterminator="\n"))


def _defused(cell: Any) -> Any:
    runs = isinstance(cell, str) and re.match(r"(?![-+][\d.]+$)[-+=@\t\r]", cell)
    return f"'{cell}" if runs else cell


def write_tables(tables: Mapping[str, pd.DataFrame], paths: Iterable[str | Path]) -> None:
    """Each path's stem names the table, and its suffix the format."""
    writers: dict[str, Callable[[pd.DataFrame], str]] = {
        ".csv": to_csv,
        ".md": to_markdown,
        ".tex": to_latex,
    }
    for path in map(Path, paths):
        write_text(path, writers[path.suffix](tables[path.stem]))

"""A table as CSV, Markdown and LaTeX. In each, the user's text stays text."""

import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mhlab.files import write_text

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"}
_LATEX |= {mark: f"\\{mark}" for mark in "&%$#_{}"}


def number(value: float, digits: int = 4) -> str:
    if pd.isna(value):
        return ""
    if 10**digits <= abs(value) < 1e9:
        return f"{value:,.0f}"
    return f"{value + 0.0:,.{digits}g}"


def markdown_text(text: Any) -> str:
    """An underscore inside a word is no markup, and is left readable."""
    marked = re.sub(r"[\\`*\[\]<>|&$~#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", str(text))
    return " ".join(marked.split())


def _cells(table: pd.DataFrame, escape: Callable[[str], str]) -> list[list[str]]:
    def show(column: str, value: Any, spread: float) -> str:
        if isinstance(value, bool | np.bool_):
            return "yes" if value else "no"
        if isinstance(value, str):
            return escape(value)
        if pd.isna(value) or isinstance(value, int | np.integer):
            return "" if pd.isna(value) else f"{value:,}"
        if column.endswith(("mcse", "mcse_mean", "error")):
            return number(value, 2)
        # A location needs the more digits, the narrower its posterior is.
        located = re.fullmatch(r"(exact_)?mean|q[\d.]+", column) and spread > 0 and value
        extra = int(np.log10(abs(value) / spread)) if located and np.isfinite(value / spread) else 0
        return number(value, 4 + min(max(extra, 0), 10))

    rows = table.to_dict("records")
    return [[show(key, value, row.get("sd", 0)) for key, value in row.items()] for row in rows]


def _numeric(table: pd.DataFrame) -> list[bool]:
    return [dtype.kind in "iuf" for dtype in table.dtypes]


def to_markdown(table: pd.DataFrame) -> str:
    rule = ["--:" if numeric else "---" for numeric in _numeric(table)]
    rows = [list(map(markdown_text, table.columns)), rule, *_cells(table, markdown_text)]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def to_latex(table: pd.DataFrame) -> str:
    """For the booktabs package."""

    def escape(text: str) -> str:
        return "".join(_LATEX.get(letter, letter) for letter in " ".join(text.split()))

    def lines(rows: Iterable[Iterable[str]]) -> str:
        return "".join(" & ".join(row) + " \\\\\n" for row in rows)

    columns = "".join("r" if numeric else "l" for numeric in _numeric(table))
    return (
        f"\\begin{{tabular}}{{{columns}}}\n\\toprule\n{lines([map(escape, table.columns)])}"
        f"\\midrule\n{lines(_cells(table, escape))}\\bottomrule\n\\end{{tabular}}\n"
    )


def to_csv(table: pd.DataFrame) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    safe = table.copy()
    for name in table.select_dtypes(["str", "object"]):
        safe[name] = table[name].replace(r"^(?![-+][\d.]+$)([-+=@\t\r])", r"'\1", regex=True)
    return str(safe.to_csv(index=False, float_format="%.6g", lineterminator="\n"))


def write_tables(tables: Mapping[str, pd.DataFrame], paths: Iterable[str]) -> None:
    """Each path's stem names the table, and its suffix the format."""
    writers = {".csv": to_csv, ".md": to_markdown, ".tex": to_latex}
    for path in map(Path, paths):
        write_text(path, writers[path.suffix](tables[path.stem]))

"""The record of how a data file was read."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Reading:
    file: str  # Its name, with no folder.
    sheet: str | None  # None for a text file.
    encoding: str | None  # None for a workbook.
    separator: str | None  # None for a workbook, or a file with one column.
    decimal: str
    header_line: int
    rows: int
    columns: dict[str, str]  # "whole numbers", "numbers", "true or false", "text" or "empty".
    notes: list[str]  # Sentences: what was skipped, and what was respelt.

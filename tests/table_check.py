"""Compares two folders of CSV tables, cell by cell."""

import csv
import math
from pathlib import Path


def _same(expected: str, found: str, tolerance: float) -> bool:
    try:
        return expected == found or math.isclose(float(expected), float(found), rel_tol=tolerance)
    except ValueError:
        return False


def _rows(path: Path) -> list[list[str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def differences(expected: Path, found: Path, tolerance: float = 0) -> list[str]:
    """A line for each table that is missing or reshaped, and for each cell that differs."""
    lines = []
    for name in sorted(
        {path.name for folder in (expected, found) for path in folder.glob("*.csv")}
    ):
        if missing := [folder for folder in (expected, found) if not (folder / name).exists()]:
            lines.append(f"{name}: not in {missing[0]}")
            continue
        old, new = _rows(expected / name), _rows(found / name)
        if old[:1] != new[:1] or list(map(len, old)) != list(map(len, new)):
            lines.append(f"{name}: the rows or the columns differ")
            continue
        for line, (old_row, new_row) in enumerate(zip(old, new, strict=True), start=1):
            lines += [
                f"{name}, line {line} ({', '.join(old_row[:3])}), {column}: expected {a}, found {b}"
                for column, a, b in zip(old[0], old_row, new_row, strict=True)
                if not _same(a, b, tolerance)
            ]
    return lines

"""Compares two folders of CSV tables, cell by cell.

Another CPU may round differently. In most chains that never reaches a printed digit, since a last
bit seldom turns a rejection into an acceptance. But a chain whose next step depends smoothly and
steeply on its last amplifies the difference, until it is simply another run of the same sampler.
"""

import csv
import math
import os
import platform
import re
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from llvmlite import binding

AMPLIFYING = re.compile(r"\bauto\b|hamiltonian|hit.and.run|simplex", re.IGNORECASE)
ADVICE = "advice.csv"  # Every row draws on such chains, and lists the proposals that tie.
# Between two runs. An error from as few as 8 seeds has heavy tails, and hundreds are compared.
ERRORS = 6
ROUNDING = 2e-5  # One in the sixth digit, either way.
# With the locked packages and glibc 2.36, this CPU and this BLAS kernel made the committed tables.
REFERENCE_CPU, REFERENCE_KERNEL = "znver3", "Haswell"
_OVERRIDES = re.compile(r"NUMBA_(CPU_|ENABLE_AVX)|NPY_\w+_CPU_FEATURES|GLIBC_TUNABLES")
_DIGITS = re.compile(r"\d[\d.,]*")


@dataclass(frozen=True)
class Allowance:
    rounding: float = 0.0
    other_runs: bool = False  # Whether the amplifying chains may have taken other paths.


EXACT = Allowance()


def allowance_here(lock: Path) -> Allowance:
    locked = dict(line.split("==") for line in lock.read_text(encoding="utf-8").split())
    is_the_same = (
        all(version(name) == locked[name] for name in ("numpy", "scipy", "numba", "pandas"))
        and platform.libc_ver() == ("glibc", "2.36")
        and binding.get_host_cpu_name() == REFERENCE_CPU
        and os.environ.get("OPENBLAS_CORETYPE") == REFERENCE_KERNEL
        and not any(map(_OVERRIDES.match, os.environ))
    )
    return EXACT if is_the_same else Allowance(ROUNDING, other_runs=True)


def _number(cell: str | None) -> float:
    try:
        return float(cell or "nan")
    except ValueError:
        return math.nan


def _agree_as_runs(column: str, old: dict[str, str], new: dict[str, str], table: str) -> bool:
    a, b = _number(old[column]), _number(new[column])
    if math.isnan(a) or math.isnan(b):
        if table == ADVICE:
            return bool(set(old[column].split()) & set(new[column].split()))
        return _DIGITS.sub("0", old[column]) == _DIGITS.sub("0", new[column])
    errors = [_number(row.get(f"{column}_mcse", row.get(f"mcse_{column}"))) for row in (old, new)]
    if (error := math.hypot(*errors)) > 0:
        return abs(a - b) <= ERRORS * error
    # What has no error of its own, such as an ESS or a count, is held to its order of size.
    return "mcse" in column or not a * b or 1 / 2 <= a / b <= 2


def _rows(path: Path) -> list[list[str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def differences(expected: Path, found: Path, allowance: Allowance = EXACT) -> list[str]:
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
        for line, cells in enumerate(zip(old[1:], new[1:], strict=True), start=2):
            before, after = (dict(zip(old[0], row, strict=True)) for row in cells)
            amplifies = name == ADVICE or any(map(AMPLIFYING.search, cells[0]))
            place = f"{name}, line {line} ({', '.join(cells[0][:3])})"
            lines += [
                f"{place}, {column}: expected {a}, found {b}"
                for column, a, b in zip(old[0], *cells, strict=True)
                if a != b
                and not (
                    allowance.rounding
                    and math.isclose(_number(a), _number(b), rel_tol=allowance.rounding)
                )
                and not (
                    allowance.other_runs
                    and amplifies
                    and _agree_as_runs(column, before, after, name)
                )
            ]
    return lines

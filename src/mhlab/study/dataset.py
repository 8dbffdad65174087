"""A study's data: read or generated, and then prepared by the model file."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mhlab.errors import InputError
from mhlab.model.data import Unreadable, as_column
from mhlab.study.csv_file import Doubt, read_csv
from mhlab.study.spec import DataSource
from mhlab.study.user_code import blaming, load_member, load_module


@dataclass(frozen=True)
class Dataset:
    table: pd.DataFrame
    columns: dict[str, Any]  # What the model gets.


def load_dataset(source: DataSource) -> Dataset:
    doubts: dict[str, Doubt] = {}
    if source.function is None:
        table, doubts = read_csv(source.path)
    else:
        generate = load_member(source.path, source.function)
        with blaming(source.path):
            table = pd.DataFrame(generate(**source.arguments))
    doubts = {name: doubt for name, doubt in doubts.items() if name not in source.raw_columns}
    load_module(source.model)  # So that a broken file is not blamed on the data.
    try:
        columns = _prepare(source.model, table)
    except InputError as error:
        cured = [
            d for name, d in doubts.items() if _repaired(source.model, table, name, d.repairs[0])
        ]
        found = f" The columns of {source.path} are: {', '.join(map(str, table.columns))}."
        raise InputError(cured[0].reason if cured else f"{error}.{found}") from error

    # Whatever changes when a doubtful cell is changed depends on it, and must not be read.
    unreadable = {}
    for name, doubt in doubts.items():
        advice = f" If the model deals with this itself, list {name!r} under raw_columns."
        for repair in doubt.repairs:
            other = _repaired(source.model, table, name, repair)
            if other is None and repair is None:
                raise InputError(doubt.reason + advice)
            for key, value in columns.items():
                if other and not _same(value, other.get(key)):
                    unreadable[key] = Unreadable(doubt.reason + advice)
    return Dataset(table, columns | unreadable)


def _prepare(model: Path, table: pd.DataFrame) -> dict[str, Any]:
    prepare = getattr(load_module(model), "prepare", lambda table: table)
    with blaming(model):
        prepared = prepare(table.copy())
    if not isinstance(prepared, Mapping | pd.DataFrame):
        raise InputError(f"{model}: prepare must return a mapping or a DataFrame")
    return {str(name): as_column(value) for name, value in prepared.items()}


def _repaired(
    model: Path, table: pd.DataFrame, name: str, repair: pd.Series | None
) -> dict[str, Any] | None:
    changed = table.drop(columns=name) if repair is None else table.copy()
    if repair is not None:
        changed[name] = repair.reset_index(drop=True)
    try:
        return _prepare(model, changed)
    except InputError:
        return None


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and all(map(_same, a, b))
    if not isinstance(a, np.ndarray | np.generic | int | float | str):
        return True
    return np.shape(a) == np.shape(b) and bool(
        pd.Series(np.ravel(a)).equals(pd.Series(np.ravel(b)))
    )

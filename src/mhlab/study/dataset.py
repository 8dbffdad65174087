"""A study's data: read or generated, and then prepared by the model file."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mhlab.errors import InputError, located
from mhlab.model.data import Unreadable, as_column
from mhlab.study.data_file.table import TableFile, read_table
from mhlab.study.data_file.vocabulary import read_vocabulary
from mhlab.study.reading import Reading
from mhlab.study.spec import DataSource
from mhlab.study.user_code import blaming, load_member, load_module


@dataclass(frozen=True)
class Dataset:
    table: pd.DataFrame
    columns: dict[str, Any]  # What the model gets.
    reading: Reading | None = None  # None if a function made the table.


def load_dataset(source: DataSource) -> Dataset:
    model = load_module(source.model)  # First, so that a broken file is not blamed on the data.
    if source.function is not None:
        generate = load_member(source.path, source.function)
        with blaming(source.path):
            table = pd.DataFrame(generate(**source.arguments))
        return Dataset(table, _prepare(source, table))

    with located(source.path):
        file = read_table(source, read_vocabulary(model, source.label_columns))
    try:
        columns = _prepare(source, file.table)
    except InputError as error:
        for reason, table in _trials(file):
            if _try_prepare(source, table) is not None:
                raise InputError(f"{source.path}{reason}") from error
        if file.dressed and file.reading.separator in (",", None):  # It may parse "1,234.5" itself.
            return load_dataset(replace(source, raw_columns=source.raw_columns + file.dressed))
        raise

    # Whatever changes when a doubtful cell is changed depends on it, and must not be read.
    unreadable: dict[str, Unreadable] = {}
    for reason, table in _trials(file):
        other = _try_prepare(source, table)
        if other is None and table.shape[1] < file.table.shape[1]:
            raise InputError(f"{source.path}{reason}")
        for key in columns if other is not None else ():
            if not _same(columns[key], (other or {}).get(key)):
                unreadable.setdefault(key, Unreadable(f"{source.path}{reason}"))
    return Dataset(file.table, columns | unreadable, file.reading)


def _trials(file: TableFile) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each doubt, with tables that differ from the file's in the doubtful cells alone."""
    if file.summary_rows:
        yield f": {file.summary_reason}", file.table.drop(index=file.summary_rows)
    for name, doubt in file.doubts:
        advice = f" If the model deals with this itself, list {name!r} under raw_columns."
        for trial in doubt.trials:
            table = file.table.drop(columns=name) if trial is None else file.table.copy(deep=False)
            if trial is not None:
                table[name] = trial
            yield f", column {name!r}, {doubt.reason}{advice}", table.drop(index=file.summary_rows)


def _prepare(source: DataSource, table: pd.DataFrame) -> dict[str, Any]:
    prepare = getattr(load_module(source.model), "prepare", None)
    try:
        with blaming(source.model):
            prepared = prepare(table.copy()) if prepare else table
    except InputError as error:
        names = ", ".join(map(str, table.columns))
        raise InputError(f"{error}. The columns of {source.path} are: {names}.") from error
    if not isinstance(prepared, Mapping | pd.DataFrame):
        raise InputError(f"{source.model}: prepare must return a mapping or a DataFrame.")
    return {str(name): as_column(value) for name, value in prepared.items()}


def _try_prepare(source: DataSource, table: pd.DataFrame) -> dict[str, Any] | None:
    try:
        return _prepare(source, table)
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

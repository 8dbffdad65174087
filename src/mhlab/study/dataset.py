"""A study's data: read or generated, and then prepared by the model file."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mhlab.errors import InputError, located
from mhlab.model.data import Unreadable, as_column
from mhlab.study.data_file.table import TableFile, Trial, read_table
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

    words = read_vocabulary(model, source.label_columns)
    with located(source.path):
        file = read_table(source, words)
    named = [trial for trial in file.trials if any(map(words.spelling, trial.columns))]
    try:
        columns = _prepare(source, file.table)
    except InputError as error:
        for trial in named or file.trials:
            if _try_prepare(source, file.changed(trial.values)) is not None:
                raise InputError(trial.reason) from error
        if file.dressed and file.reading.separator in (",", None):  # It may parse "1,234.5" itself.
            return load_dataset(replace(source, raw_columns=source.raw_columns + file.dressed))
        raise InputError(f"{error} {named[0].reason}" if named else str(error)) from error
    if not hasattr(model, "prepare"):
        reasons = {name: trial.reason for trial in file.trials[::-1] for name in trial.columns}
    else:
        others = [trial for trial in file.trials if trial not in named]
        reasons = _try_together(source, file, columns, others)
        reasons |= _try_each(source, file, columns, named)
    unreadable = {name: Unreadable(reason) for name, reason in reasons.items()}
    return Dataset(file.table, columns | unreadable, file.reading)


def _try_each(
    source: DataSource, file: TableFile, columns: dict[str, Any], trials: list[Trial]
) -> dict[str, str]:
    """Whatever changes when a doubtful cell is changed depends on it. Gives each its reason."""
    reasons: dict[str, str] = {}
    for trial in trials:
        if (other := _try_prepare(source, file.changed(trial.values))) is not None:
            reasons = dict.fromkeys(_differences(columns, other), trial.reason) | reasons
        elif any(values is None for values in trial.values.values()):  # It needs an empty column.
            raise InputError(trial.reason)
    return reasons


def _try_together(
    source: DataSource, file: TableFile, columns: dict[str, Any], trials: list[Trial]
) -> dict[str, str]:
    """A wide file has gaps in hundreds of columns, which mostly reach no other column."""
    reasons = {name: trial.reason for trial in trials[::-1] for name in trial.columns}
    changed: set[str] = set()
    for ordered in (trials, trials[::-1]) if trials else ():  # Each column's last, then its first.
        values = {name: column for trial in ordered for name, column in trial.values.items()}
        other = _try_prepare(source, file.changed(values))
        changed |= _differences(columns, other or {})
        if other is None or not changed <= values.keys():
            return _try_each(source, file, columns, trials)
    return {name: reasons[name] for name in changed}


def _differences(columns: dict[str, Any], other: dict[str, Any]) -> set[str]:
    return {name for name, value in columns.items() if not _same(value, other.get(name))}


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

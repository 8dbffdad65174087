"""Finds the rows that are no observations: comments, footnotes, repeated headers and totals."""

import re
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mhlab.errors import InputError
from mhlab.study.data_file.numerals import is_number

_TOTALS = (
    "total totals totale subtotal sum summe gesamt gesamtergebnis somme suma soma totaal summa"
)
_TOTALS += " razem итого всего 合计 总计 小计 合計 總計 小計 总和 합계 총계"
_MEANS = "mean average avg mittelwert durchschnitt moyenne promedio среднее"
_MEANS += " 平均 平均值 平均値 均值 평균"
_SURE = {*_TOTALS.split(), *_MEANS.split()}  # The other words are also states and names.
_GRADES = {"good", "poor", "high", "low", "above average"}  # Among them, Average is no mean.
_STATISTICS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys([*_TOTALS.split(), "all", "overall", "\u03c3"], np.sum),
    **dict.fromkeys([*_MEANS.split(), "media", "média"], np.mean),
    **dict.fromkeys("sd std stdev stddev deviation 标准差".split(), partial(np.std, ddof=1)),
    **dict.fromkeys(["min", "minimum"], np.min),
    **dict.fromkeys(["max", "maximum"], np.max),
    **{"median": np.median, "count": len},
}
_WORD = re.compile(r"[^\W\d]+")
_PROSE = re.compile(r"[*†(]|\D.*:(\s|$)|\D\S*\s+\S+\s")
_LEAST_SUMMED = 5  # Fewer small counts add up to the next one by chance.
_MOST_SUSPECTS = 20  # Rows whose numbers are added up, for each column.


def find_remarks(
    body: pd.DataFrame, header: Collection[str], vouched: Collection[str]
) -> list[int]:
    """The lines to leave out. The cells of a `vouched` column are values, however they look."""
    cells = body.to_numpy()
    is_remark = (cells == np.array(header, object)).all(axis=1)
    if (first := body.columns[0]) not in vouched:
        marked = [row for row, cell in enumerate(cells[:, 0]) if cell[:1] == "#"]
        for row in marked if len(marked) < len(cells) else ():
            is_remark[row] |= cells[row, 0][1:2] in " #"
            if not is_remark[row] and not re.fullmatch("#[A-Z/0]+[!?]|#N/A", cells[row, 0]):
                raise _no_observation(body.index[row], "may be commented out", first)
    filled = cells != ""
    is_alone = (filled.sum(axis=1) == 1) & ~is_remark
    is_last = np.logical_and.accumulate((is_alone | is_remark)[::-1])[::-1]
    is_last &= is_alone.sum() == (is_alone & is_last).sum() and not is_last[0]
    for column, name in enumerate(body):
        alone = is_alone & filled[:, column] & (name not in vouched)
        if not alone.any():
            continue
        texts = body[name].reset_index(drop=True).drop_duplicates(keep=False)
        texts = texts[alone[texts.index]]
        is_prose = texts.map(lambda text: bool(_PROSE.match(text)))
        if 2 * is_prose.sum() > len(cells):  # The column's own values are phrases.
            continue
        for row, text in texts[is_prose | is_last[texts.index]].items():
            if is_prose[row] and is_last[row]:
                is_remark[row] = True
            elif not is_number(text):
                raise _no_observation(body.index[row], "looks like a heading or a note", name)
    return list(body.index[is_remark])


def refuse_summaries(table: pd.DataFrame, vouched: Collection[str]) -> None:
    """SD is also a state and Max a name, so such a word needs its row to bear it out."""
    numbers = table.select_dtypes("number").to_numpy(float)
    gaps = table.isna().to_numpy()
    has_odd_gap = gaps[:, gaps.mean(axis=0) < 0.5].any(axis=1)
    for name, column in table.select_dtypes("str").drop(columns=vouched, errors="ignore").items():
        labels = column.reset_index(drop=True).dropna().drop_duplicates()
        if _STATISTICS.keys().isdisjoint(_WORD.findall(" ".join(labels.tolist()).casefold())):
            continue
        known = {"", "grand", "dev", "standard", *labels.str.casefold()}
        words = labels.str.casefold().map(lambda text: _STATISTICS.keys() & _WORD.findall(text))
        for row, (word, *_) in words[words.astype(bool)].head(_MOST_SUSPECTS).items():
            rest = labels[row].casefold().replace(word, "").strip(" :.()")  # As in "A Total".
            is_bare = rest in known
            is_sure = word in _SURE and not (word == "average" and known & _GRADES)
            adds_up = _sums_up(numbers[: row + 1], _STATISTICS[word], 2)
            if (is_bare and (is_sure or adds_up or has_odd_gap[row])) or (is_sure and adds_up):
                raise _no_observation(table.index[row], f"is a {labels[row]!r} row", name)
    if len(vouched) < len(table.columns):
        last, name = table.index[-1], next(name for name in table if name not in vouched)
        numbers = table.drop(columns=vouched).select_dtypes("number").to_numpy(float)
        if _sums_up(numbers, np.sum, 2 if has_odd_gap[-1] else _LEAST_SUMMED):
            raise _no_observation(last, "is the sum of the rows above it", name)
        if gaps[-1, 0] and has_odd_gap[-1] and _sums_up(numbers, np.mean, 2):
            raise _no_observation(last, "is the mean of the rows above it", name)


def _sums_up(numbers: Any, statistic: Callable[[Any], Any], least: int) -> bool:
    """Whether each number in the last row is that statistic of at least so many above it."""
    tolerance = 1e-9 if statistic is np.sum else 0.02  # A mean is shown rounded.
    columns = [column[np.isfinite(column)] for column in numbers.T if np.isfinite(column[-1])]
    return any(np.count_nonzero(column[:-1]) >= least for column in columns) and all(
        len(column) > 2 and np.isclose(column[-1], statistic(column[:-1]), tolerance, 0)
        for column in columns
    )


def _no_observation(line: int, what: str, column: str) -> InputError:
    return InputError(
        f"line {line} {what}, not an observation. Remove it. If it is an observation, or "
        f"`prepare` drops it, list {column!r} under `raw_columns`."
    )

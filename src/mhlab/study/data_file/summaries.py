"""Refuses a row of totals, means or the like: by its label, or by its numbers."""

import re
from collections.abc import Collection
from decimal import Decimal

import numpy as np
import pandas as pd

from mhlab.arrays import Floats
from mhlab.study.data_file.column import Column
from mhlab.study.data_file.rows import no_observation

_STATISTICS = """total totals totale subtotal sum summe gesamt gesamtergebnis somme suma soma
    totaal summa razem итого всего 合计 总计 小计 合計 總計 小計 总和 합계 총계 mean average avg
    mittelwert durchschnitt moyenne promedio среднее 平均 平均值 平均値 均值 평균
    median std stdev 标准差""".split()
# SD is also a state and Max a name, so these count only in the last row, or beside a gap.
_OTHER_STATISTICS = """all overall media média min minimum max maximum count
    sd sem dev deviation variance standardabweichung \u03c3 ø""".split()
_BESIDE_A_STATISTIC = {"", "grand", "dev", "st", "standard"}  # As in "Grand total" and "St. dev."
_EVERYDAY = {"average", *_OTHER_STATISTICS}  # Several rows of one, amid the table, are a group.
_GRADES = {"good", "poor", "high", "low", "above average"}  # Among them, Average is no mean.
_WORD = re.compile(r"[^\W\d]+")
_QUALIFIER = re.compile(r"\(.*\)|\b(of|for|all)\b.*")  # As in "Mean (n = 3)" and "Mean of A".
_FIRST_ROWS, _LAST_ROWS = 100, 5  # Where the first group's summary stands, and the whole table's.
_FALSE_ALARMS = 1e-3  # The share of ordinary files that we allow to be refused, at worst.
_ODD_ROWS = 1 / 50  # How often an observation is the first to lack a cell or a digit.
_EACH_TERM = 1 / 4  # So a sum of five counts is no chance, while 1 + 2 = 3 may be.
_SURE_TERMS = 10  # A sum of so many is no chance, whatever the rest of its row holds.


def refuse_by_label(column: Column, has_odd_gap: pd.Series) -> None:
    """A label that the model compares with is the model's own affair."""
    labels, typed = column.cells[~column.cells.isin(column.model.all_labels)], column.typed
    text = "\n".join(labels.tolist()).casefold()
    if not (suspects := {word for word in _STATISTICS + _OTHER_STATISTICS if word in text}):
        return
    others = {*_BESIDE_A_STATISTIC, *column.cells.str.casefold()}  # As in "A Total".
    ends_a_run = typed.eq(typed.shift()) & typed.ne(typed.shift(-1)) & typed.shift(-1).notna()
    suspects -= _EVERYDAY.intersection(typed[ends_a_run].str.casefold())
    suspects -= {"average"} if others & _GRADES else set()
    for line, label in labels.str.casefold().items():
        for word in suspects.intersection(_WORD.findall(label)):
            is_bare = _QUALIFIER.sub("", label.replace(word, "")).strip(" :.") in others
            signs = is_bare + (word in _STATISTICS) + has_odd_gap[line]
            if signs >= 2 or (is_bare and line == typed.index[-1]):
                raise no_observation(line, f"is a {labels[line]!r} row", column.name)


@np.errstate(all="ignore")
def refuse_by_numbers(numbers: pd.DataFrame, cells: pd.DataFrame, known: Collection[str]) -> None:
    """A row that sums up those above it, where that is too unlikely to be chance."""
    count = len(cells)
    rows = sorted({*range(min(count, _FIRST_ROWS)), *range(max(count - _LAST_ROWS, 0), count)})
    cells = cells.iloc[rows]
    # A row is odd if it lacks what all above it have in some column: a cell, or a digit.
    fullness = cells.map(lambda cell: bool(cell) + any(map(str.isdigit, cell)))
    is_odd = (fullness < fullness.cummin().shift()).any(axis=1)
    is_expected = (cells.isin(known) & ~cells.apply(pd.Series.duplicated)).any(axis=1)
    numbers = numbers.loc[:, (numbers.diff().iloc[1:] != 1).any()]  # No counter of the rows.
    columns = numbers.to_numpy(float).T
    sums, terms = np.nancumsum(np.abs(columns), axis=1), np.cumsum(columns > 0, axis=1)
    for row, line in zip(rows[2:], cells.index[2:], strict=True):
        # The further from the end, the more rows have had the chance.
        chance = min(count - row, _FIRST_ROWS) * (_ODD_ROWS if is_odd[line] else 1.0)
        for column in columns[np.isfinite(columns[:, row]), : row + 1]:
            if chance < np.inf:
                chance *= _coincidence(column[:row][np.isfinite(column[:row])], column[row])
        is_sum = np.abs(sums[:, row - 1] / columns[:, row] - 1) < 1e-12
        is_sum &= columns[:, row] != 2 * columns[:, row - 1]  # A series that doubles is its sum.
        is_sure = (is_sum & (terms[:, row - 1] >= _SURE_TERMS)).any()
        if (is_sure or chance < _FALSE_ALARMS) and not is_expected[line]:
            name = next(filter(None, cells.columns))
            raise no_observation(line, "is the sum or the mean of those above it", name)


def _coincidence(above: Floats, value: float) -> float:
    """The chance that an observation is as near to their sum or mean. Infinite if it is neither."""
    if not above.size:
        return 1.0
    own, usual = _last_digit(value), min(map(_last_digit, above[:_FIRST_ROWS]))
    digit, terms = min(own, usual), int(np.count_nonzero(above))
    width = max(np.sqrt(2 * np.pi) * above.std(), digit)  # One over the normal density's peak.
    rounding = digit * np.sqrt(terms) / 2 if digit < 1 else 0  # Of the terms. Counts are exact.
    if abs(value - above.sum()) <= rounding and abs(value) > np.abs(above).max():
        # Doses of 1, 1, 2, 4 or of 10, 20, 30 are sums by design.
        is_designed = value == 2 * above[-1] or (terms == 2 and value == 3 * above[0])
        return 1.0 if is_designed else float(min(digit / width, _EACH_TERM**terms))
    if (distance := abs(value - above.mean())) <= own / 2:
        has_most_digits = 1 / above.size if own < usual else 1
        return float(min(max(2 * distance, digit) / width, 1) * has_most_digits)
    return np.inf


def _last_digit(value: float) -> float:
    """0.01 for 2.75, and 100 for 300. Digits past the twelfth are a float's rounding errors."""
    return 10.0 ** int(Decimal(f"{value:.12g}").normalize().as_tuple().exponent)

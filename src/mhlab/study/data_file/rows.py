"""Finds the rows that are no observations: comments, footnotes, repeated headers and totals."""

import re
from collections.abc import Collection
from decimal import Decimal

import numpy as np
import pandas as pd

from mhlab.arrays import Floats
from mhlab.errors import InputError
from mhlab.study.data_file.numerals import is_number

_STATISTICS = """total totals totale subtotal sum summe gesamt gesamtergebnis somme suma soma
    totaal summa razem итого всего 合计 总计 小计 合計 總計 小計 总和 합계 총계 mean average avg
    mittelwert durchschnitt moyenne promedio среднее 平均 平均值 平均値 均值 평균
    median std stdev 标准差""".split()
# SD is also a state and Max a name, so these count only in the last row.
_LAST_STATISTICS = "all overall media média sd min minimum max maximum count".split()
_GRADES = {"good", "poor", "high", "low", "above average"}  # Among them, Average is no mean.
_WORD = re.compile(r"[^\W\d]+")
_PROSE = r"[*†(]|\D.*:(?:\s|$)|\D\S*\s+\S+\s"  # A footnote's mark, a colon, or three words.
_QUALIFIER = re.compile(r"\(.*\)|\b(of|for|all)\b.*")  # As in "Mean (n = 3)" and "Mean of A".
_CAPTION = re.compile(r"\D+: ")  # As in "Source: Li, 2024", which a comma splits into a row.
_SPREADSHEET_ERROR = "#[A-Z/0]+[!?]|#N/A"
_FIRST_ROWS, _LAST_ROWS = 100, 5  # Where the first group's summary stands, and the whole table's.
_FALSE_ALARMS = 1e-3  # The share of ordinary files that we allow to be refused, at worst.
_ODD_ROWS = 1 / 50  # How often an observation is the first to lack a cell or a digit.
_EACH_TERM = 1 / 4  # So a sum of five counts is no chance, while 1 + 2 = 3 may be.


def find_remarks(cells: pd.DataFrame, vouched: Collection[str]) -> list[int]:
    """The header's line, and those to leave out. A `vouched` column's cells are always values."""
    is_header = (cells.to_numpy() == cells.to_numpy()[0]).all(axis=1)
    remarks, first = list(cells.index[is_header]), cells.iloc[:, 0][~is_header]
    marked = first[first.to_numpy("U1") == "#"]
    if first.name not in vouched and len(marked) < len(first):  # Else they are #1, #2 and so on.
        is_comment = marked.str.match("#( |#|$)").astype(bool)
        for line in marked.index[~(is_comment | marked.str.fullmatch(_SPREADSHEET_ERROR))]:
            raise _no_observation(line, "may be commented out", first.name)
        remarks += list(marked.index[is_comment])
    remarks += _footnotes(cells.drop(remarks), vouched)
    first = first.drop(remarks, errors="ignore")
    is_caption = len(first) and first.name not in vouched and _CAPTION.match(first.iloc[-1])
    if is_caption and not first.iloc[:-1].str.contains(":").any():
        raise _no_observation(first.index[-1], "looks like a note", first.name)
    return sorted(remarks)


def _footnotes(body: pd.DataFrame, vouched: Collection[str]) -> list[int]:
    """Prose that stands alone in its row, below the table. Amid the table it is an error."""
    is_alone = body.to_numpy().astype(bool).sum(axis=1) == 1
    last_full = body.index[~is_alone].max()  # NaN, if there is one column.
    is_sparse, footnotes = is_alone[body.index < last_full].any(), []
    for name in body.columns.difference(list(vouched)) if is_alone.any() else ():
        may_be_words = ~np.isin(body[name].to_numpy("U1"), list("-.0123456789"))  # For speed.
        texts = body[name][may_be_words | (body.index > last_full)].drop_duplicates(keep=False)
        texts = texts[texts.index.isin(body.index[is_alone]) & (texts != "")]
        is_prose, is_below = texts.str.match(_PROSE).astype(bool), texts.index > last_full
        if is_prose.sum() <= len(body) / 2:  # Else the column's own values are phrases.
            footnotes += list(texts.index[is_prose & is_below])
            for line, text in texts[is_prose != is_below].items():
                if is_prose[line] or not (is_sparse or is_number(text)):
                    raise _no_observation(line, "looks like a heading or a note", name)
    return footnotes


def refuse_named_summaries(labels: pd.Series, last: int, known: Collection[str]) -> None:
    """`labels` are a column's, each once. One that is `known` to the model is its own affair."""
    text = "\n".join(labels.tolist()).casefold()
    suspects = {word for word in _STATISTICS if word in text}
    labels = labels if suspects else labels[labels.index == last]  # For speed.
    others = {"", "grand", "dev", *labels.str.casefold()}  # As in "Grand total" or "A Total".
    suspects -= {"average"} if others & _GRADES else set()
    for line, label in labels[~labels.isin(known)].str.casefold().items():
        suspects.update(_LAST_STATISTICS if line == last else ())
        for word in suspects.intersection(_WORD.findall(label)):
            if _QUALIFIER.sub("", label.replace(word, "")).strip(" :.") in others:
                raise _no_observation(line, f"is a {labels[line]!r} row", labels.name)


def refuse_sums_and_means(
    numbers: pd.DataFrame, cells: pd.DataFrame, known: Collection[str]
) -> None:
    """Refuses a row that sums up those above it, where that is too unlikely to be chance."""
    count = len(cells)
    rows = sorted({*range(min(count, _FIRST_ROWS)), *range(max(count - _LAST_ROWS, 0), count)})
    cells = cells.iloc[rows]
    # A row is odd if it lacks what all above it have in some column: a cell, or a digit.
    fullness = cells.map(lambda cell: bool(cell) + any(map(str.isdigit, cell)))
    is_odd = (fullness < fullness.cummin().shift()).any(axis=1)
    is_expected = (cells.isin(known) & ~cells.apply(pd.Series.duplicated)).any(axis=1)
    numbers = numbers.loc[:, (numbers.diff().iloc[1:] != 1).any()]  # No counter of the rows.
    columns = numbers.to_numpy(float).T
    for row, line in zip(rows[2:], cells.index[2:], strict=True):
        # The further from the end, the more rows have had the chance.
        chance = min(count - row, _FIRST_ROWS) * (_ODD_ROWS if is_odd[line] else 1.0)
        for column in columns[np.isfinite(columns[:, row]), : row + 1]:
            if chance < np.inf:
                chance *= _coincidence(column[:row][np.isfinite(column[:row])], column[row])
        if chance < _FALSE_ALARMS and not is_expected[line]:
            name = next(filter(None, cells.columns))
            raise _no_observation(line, "is the sum or the mean of those above it", name)


@np.errstate(all="ignore")
def _coincidence(above: Floats, value: float) -> float:
    """The chance that an observation is as near to their sum or mean. Infinite if it is neither."""
    if not above.size:
        return 1.0
    own, usual = _last_digit(value), min(map(_last_digit, above[:_FIRST_ROWS]))
    digit, terms = min(own, usual), int(np.count_nonzero(above))
    width = max(np.sqrt(2 * np.pi) * above.std(), digit)  # One over the normal density's peak.
    rounding = digit * np.sqrt(terms) / 2 if digit < 1 else 0  # Of the terms. Counts are exact.
    if abs(value - above.sum()) <= rounding and abs(value) > np.abs(above).max():
        return float(min(digit / width, _EACH_TERM**terms))
    if (distance := abs(value - above.mean())) <= own / 2:
        has_most_digits = 1 / above.size if own < usual else 1
        return float(min(max(2 * distance, digit) / width, 1) * has_most_digits)
    return np.inf


def _last_digit(value: float) -> float:
    """0.01 for 2.75, and 100 for 300. Digits past the twelfth are a float's rounding errors."""
    return 10.0 ** int(Decimal(f"{value:.12g}").normalize().as_tuple().exponent)


def _no_observation(line: int, what: str, column: str) -> InputError:
    return InputError(
        f"line {line} {what}, not an observation. Remove it. If it is an observation, or "
        f"`prepare` drops it, list {column!r} under `raw_columns`."
    )

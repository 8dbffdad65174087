"""Finds the rows that are no observations: comments, footnotes, repeated headers and totals."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from mhlab.errors import InputError
from mhlab.study.data_file.numerals import is_number

_SURE_STATISTICS = """total totals totale subtotal sum summe gesamt gesamtergebnis somme suma soma
    totaal summa razem итого всего 合计 总计 小计 合計 總計 小計 总和 합계 총계 mean average avg
    mittelwert durchschnitt moyenne promedio среднее 平均 平均值 平均値 均值 평균
    median std stdev 标准差""".split()
# SD is also a state and Max a name, so these count only in the last row, or beside a gap.
_OTHER_STATISTICS = "all overall media média sd min minimum max maximum count".split()
_GRADES = {"good", "poor", "high", "low", "above average"}  # Among them, Average is no mean.
_WORD = re.compile(r"[^\W\d]+")
_PROSE = re.compile(r"[*†(]|\D.*:(\s|$)|\D\S*\s+\S+\s")  # A footnote's mark, a colon, or 3 words.
_LEAST_SUMMED = 5  # Fewer small counts add up to the next one by chance.


def find_remarks(body: pd.DataFrame, header: list[str], vouched: Collection[str]) -> list[int]:
    """The lines to leave out. The cells of a `vouched` column are values, however they look."""
    is_remark = (body == header).all(axis=1)
    first = body.iloc[:, 0]
    marked = first[[cell.startswith("#") for cell in first.tolist()]]
    if first.name not in vouched and len(marked) < len(first):
        for line, cell in marked[~is_remark].items():
            if re.match("#( |#|$)", cell):
                is_remark[line] = True
            elif not re.fullmatch("#[A-Z/0]+[!?]|#N/A", cell):  # A spreadsheet's error is a value.
                raise _no_observation(line, "may be commented out", first.name)
    is_alone = ((body != "").sum(axis=1) == 1) & ~is_remark
    last_full = body.index[~is_alone & ~is_remark].max()  # NaN, if there is one column.
    is_sparse = is_alone[body.index < last_full].any()
    for name in body.columns.difference(list(vouched)) if is_alone.any() else ():
        texts = body[name].drop_duplicates(keep=False)[is_alone]
        notes = texts[[bool(_PROSE.match(text)) for text in texts.tolist()]]
        if len(notes) > len(body) / 2:  # The column's own values are phrases.
            continue
        for line in notes.index:
            if not line > last_full:
                raise _no_observation(line, "looks like a heading or a note", name)
            is_remark[line] = True
        for line, text in texts[texts.index > last_full].items():
            if text and not (is_sparse or is_remark[line] or is_number(text)):
                raise _no_observation(line, "looks like a heading or a note", name)
    return list(body.index[is_remark])


def refuse_summaries(table: pd.DataFrame, vouched: Collection[str]) -> None:
    gaps = table.isna()
    has_odd_gap = gaps.loc[:, gaps.mean() < 1 / 2].any(axis=1)
    table = table.drop(columns=list(vouched))
    statistics = {*_SURE_STATISTICS, *_OTHER_STATISTICS}
    for name, column in table.select_dtypes("str").items():
        labels = column.dropna().drop_duplicates()
        if statistics.isdisjoint(_WORD.findall(" ".join(labels.tolist()).casefold())):
            continue
        others = {"", "grand", "dev", *labels.str.casefold()}  # As in "Grand total" or "A Total".
        suspects = statistics - {"average"} if others & _GRADES else statistics
        for line, label in labels.items():
            for word in suspects.intersection(_WORD.findall(label.casefold())):
                is_bare = label.casefold().replace(word, "").strip(" :.()") in others
                is_sure = word in _SURE_STATISTICS
                is_odd = has_odd_gap[line] or (is_bare and line == table.index[-1])
                if (is_bare and is_sure) or (is_odd and (is_bare or is_sure)):
                    raise _no_observation(line, f"is a {label!r} row", name)
    numbers = table.select_dtypes("number").dropna(axis=1, subset=table.index[-1:])
    above, least = numbers.iloc[:-1], 2 if has_odd_gap.iloc[-1] else _LEAST_SUMMED
    is_sum = np.isclose(above.sum(), numbers.iloc[-1], rtol=1e-9, atol=0).all()
    if is_sum and ((above.fillna(0) != 0).sum() >= least).any():
        raise _no_observation(table.index[-1], "is the sum of those above it", numbers.columns[0])


def _no_observation(line: int, what: str, column: str) -> InputError:
    return InputError(
        f"line {line} {what}, not an observation. Remove it. If it is an observation, or "
        f"`prepare` drops it, list {column!r} under `raw_columns`."
    )

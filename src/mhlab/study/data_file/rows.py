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
_QUALIFIER = re.compile(r"\(.*\)|\b(of|for|all)\b")  # As in "Mean (n = 3)" and "Mean of A".
_CAPTION = re.compile(r"\D+: ")  # As in "Source: Li, 2024", which a comma splits into a row.
_SPREADSHEET_ERROR = re.compile("#[A-Z/0]+[!?]|#N/A")
_LEAST_SUMMED = 5  # Fewer small counts add up to the next one by chance.


def find_remarks(body: pd.DataFrame, header: list[str], vouched: Collection[str]) -> list[int]:
    """The lines to leave out. The cells of a `vouched` column are values, however they look."""
    is_header = (body.to_numpy() == np.array(header, dtype=object)).all(axis=1)
    remarks, first = list(body.index[is_header]), body.iloc[:, 0][~is_header]
    if first.name not in vouched:
        remarks += _comments(first)
    remarks += _footnotes(body.drop(remarks), vouched)
    first = first.drop(remarks, errors="ignore")
    is_caption = len(first) and first.name not in vouched and _CAPTION.match(first.iloc[-1])
    if is_caption and not first.iloc[:-1].str.contains(":").any():
        raise _no_observation(first.index[-1], "looks like a note", first.name)
    return sorted(remarks)


def _comments(first: pd.Series) -> list[int]:
    marked = first[[cell.startswith("#") for cell in first.tolist()]]
    if len(marked) == len(first):  # The rows are numbered #1, #2 and so on.
        return []
    is_comment = marked.str.match("#( |#|$)").astype(bool)
    for line, cell in marked[~is_comment].items():
        if not _SPREADSHEET_ERROR.fullmatch(cell):
            raise _no_observation(line, "may be commented out", first.name)
    return list(marked.index[is_comment])


def _footnotes(body: pd.DataFrame, vouched: Collection[str]) -> list[int]:
    """Prose that stands alone in its row, below the table. Amid the table it is an error."""
    is_alone = (body.to_numpy() != "").sum(axis=1) == 1
    last_full = body.index[~is_alone].max()  # NaN, if there is one column.
    footnotes = []
    is_sparse = is_alone[body.index < last_full].any()
    for name in body.columns.difference(list(vouched)) if is_alone.any() else ():
        texts = body[name][is_alone & ~body[name].duplicated(keep=False)]
        is_prose = [bool(_PROSE.match(text)) for text in texts.tolist()]
        if sum(is_prose) > len(body) / 2:  # The column's own values are phrases.
            continue
        for (line, text), prose in zip(texts.items(), is_prose, strict=True):
            is_below = line > last_full
            if prose and is_below:
                footnotes.append(line)
            elif prose or (is_below and text and not is_sparse and not is_number(text)):
                raise _no_observation(line, "looks like a heading or a note", name)
    return footnotes


def refuse_summaries(table: pd.DataFrame, vouched: Collection[str], known: Collection[str]) -> None:
    """A label that is `known` to the model is its own affair."""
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
        for line, label in labels[~labels.isin(known)].str.casefold().items():
            for word in suspects.intersection(_WORD.findall(label)):
                rest = label.replace(word, "")
                is_bare = _QUALIFIER.sub("", rest).strip(" :.") in others
                is_sure = word in _SURE_STATISTICS
                is_odd = has_odd_gap[line] or (is_bare and line == table.index[-1])
                if (is_bare and is_sure) or (is_odd and (is_bare or is_sure)):
                    raise _no_observation(line, f"is a {labels[line]!r} row", name)
    _refuse_unlabelled_sum(table.select_dtypes("number"), has_odd_gap.iloc[-1])


def _refuse_unlabelled_sum(numbers: pd.DataFrame, has_gap: bool) -> None:
    numbers = numbers.dropna(axis=1, subset=numbers.index[-1:])
    above, last = numbers.iloc[:-1], numbers.iloc[-1]
    terms = (above.fillna(0) != 0).sum().max()
    is_sum = last.any() and np.allclose(above.sum(), last, rtol=1e-9, atol=0)
    if is_sum and terms >= (2 if has_gap else _LEAST_SUMMED):
        raise _no_observation(numbers.index[-1], "is the sum of those above it", numbers.columns[0])


def _no_observation(line: int, what: str, column: str) -> InputError:
    return InputError(
        f"line {line} {what}, not an observation. Remove it. If it is an observation, or "
        f"`prepare` drops it, list {column!r} under `raw_columns`."
    )

"""Finds the totals and means that people put under their data."""

import re
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mhlab.study.data_file.columns import Text

_TOTAL = (
    r"(grand|sub-?)?(total[es]?|sum)|(gesamt|zwischen)?summe|(ins)?gesamt(ergebnis)?|somme|suma|soma"
    r"|totaal|summa|razem|итого|всего|合计|总计|小计|合計|總計|小計|总和|합계|총계"
)
_MEAN = (
    r"mean|average|avg|mittelwert|durchschnitt|moyenne|promedio|среднее"
    r"|平均|平均值|平均値|均值|평균"
)
SUMMARY_WORDS = re.findall(r"\w+", f"{_TOTAL}|{_MEAN}")
_STATISTICS: dict[str, Any] = {
    rf"({_TOTAL}).*|.*total|all|overall|\u03c3|∑": np.sum,
    rf"({_MEAN}).*|m[eé]dia": np.mean,
    r"sd|s\.d|std?\.?(dev|ev)?|standard(deviation|abweichung)|标准差": lambda v: np.std(v, ddof=1),
    r"median": np.median,
    r"min(imum)?": np.min,
    r"max(imum)?": np.max,
    r"count|n": len,
}
_LAST_ROWS = 12  # More than any block of statistics.
_LEAST_SUMMED = 5  # Fewer small counts add up to the next one by chance.


class _Suspect(NamedTuple):
    rows: Any
    label: str
    plain: str
    column: str


def find_summary_rows(table: pd.DataFrame, texts: dict[str, Text]) -> dict[int, str]:
    """The position of each, and what it is.

    SD is also a state and Max a name, so a word needs its row's numbers or gaps to bear it out.
    """
    numbers = table.select_dtypes("number").to_numpy(float)
    gaps = np.array([text.missing[text.codes] for text in texts.values()]).T
    is_gappy: Any = gaps[:, ~gaps[: max(1, len(gaps) - _LAST_ROWS)].any(axis=0)].any(axis=1)
    suspects = [s for name in table.select_dtypes("str") for s in _suspects(name, texts[name])]
    is_odd = is_gappy.copy()
    is_odd[[suspect.rows[0] for suspect in suspects]] = True

    found: dict[int, str] = {}
    for rows, label, plain, name in suspects:
        row = rows[0]
        statistic = next(f for word, f in _STATISTICS.items() if re.fullmatch(word, plain))
        is_right = _equals(numbers, row, statistic, 2)
        is_last = len(rows) == 1 and row >= max(2, len(table) - _LAST_ROWS)
        is_grade = plain == "average" and (name, row) != (next(iter(texts)), len(table) - 1)
        is_sure = re.fullmatch(f"{_TOTAL}|{_MEAN}", plain) and not is_grade
        if (
            (is_right and statistic is np.sum)
            or (is_sure and (is_last or rows.tolist() == [0]))
            or (is_last and is_odd[row:].all() and (is_right or is_gappy[row]))
        ):
            found |= dict.fromkeys(rows.tolist(), f"a {label!r} row")
    last = len(table) - 1
    if _equals(numbers, last, np.sum, 2 if is_gappy[last] else _LEAST_SUMMED):
        found.setdefault(last, "the sum of the rows above it")
    elif is_gappy[last] and gaps[last, 0] and _equals(numbers, last, np.mean, 2):
        found.setdefault(last, "the mean of the rows above it")
    return found


def _suspects(name: str, text: Text) -> Iterator[_Suspect]:
    joined = "\n".join(text.plain_forms)
    for match in deque(re.finditer(rf"(?m)^({'|'.join(_STATISTICS)}):?$", joined), _LAST_ROWS):
        code = joined.count("\n", 0, match.start())
        yield _Suspect(
            np.flatnonzero(text.codes == code), text.spellings[code], match[1].rstrip(":"), name
        )


def _equals(numbers: Any, row: int, statistic: Any, least: int) -> bool:
    """Whether each number in the row is that statistic of at least so many numbers above it."""
    tolerance = 1e-9 if statistic is np.sum else 0.02  # A mean is shown rounded.
    columns = [
        column[np.isfinite(column)] for column in numbers[: row + 1].T if np.isfinite(column[-1])
    ]
    return any(np.count_nonzero(column[:-1]) >= least for column in columns) and all(
        len(column) > 2 and np.isclose(column[-1], statistic(column[:-1]), tolerance, 0)
        for column in columns
    )

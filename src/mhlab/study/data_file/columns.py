"""From a column's cells to their values. Where two readings are possible, it is in doubt."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from mhlab.errors import InputError, suggestion
from mhlab.study.data_file import dates
from mhlab.study.data_file.numerals import is_number, shapes_of, to_numbers
from mhlab.study.data_file.vocabulary import Usage

_GAPS = {"", "na", "n/a", "nan", "null", "#n/a", "#null!"}
_TRUE_OR_FALSE = dict.fromkeys("true wahr vrai verdadero".split(), True)
_TRUE_OR_FALSE |= dict.fromkeys("false falsch faux falso".split(), False)
_YES_OR_NO = dict.fromkeys("yes y t ja oui si sí 是".split(), True)
_YES_OR_NO |= dict.fromkeys("no n f nein non 否".split(), False)
_NEARLY_A_NUMBER = re.compile(
    r"[-+\u2212($€£¥<>]*\s?\d[\d,' ]*(\.\d*)?(e[-+]?\d+)?(\s?[-%)€]|\s[^\W\d]\S{0,5})?", re.I
)
_GROUPING = {  # What tells a column's cells apart, and does no arithmetic on them.
    *"labels factorize unique nunique value_counts groupby pivot crosstab get_dummies".split(),
    *"Categorical duplicated drop_duplicates set_index set Counter".split(),
}
_RECASING = {"lower", "upper", "casefold", "title", "capitalize"}
_LONGEST_CODE = 3  # In `mW` or `Aa`, the case of a letter is its meaning.
_SAMPLED = 5_000  # Enough cells to tell a column of numbers from one of text.
_CODE = r"0\d|\d{17}"  # A leading zero, or more digits than a float holds.
_OPEN_MARK = (
    "may have a decimal mark or a thousands mark. "
    "Give `decimal: point` or `decimal: comma`, which then holds for every column."
)


class Decimal(NamedTuple):
    """The decimal mark, or None where it is open."""

    stated: str | None
    of_points: str | None  # In a column of cells like 1.234.
    of_commas: str | None  # In a column of cells like 1,234.


@dataclass
class Column:
    name: str
    cells: pd.Series  # By line.
    declared: str | list[str] | None  # Under `columns`.
    is_raw: bool
    usage: Usage
    doubt: str = ""  # If it has one, its cells stay as typed.
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        # Each spelling is looked at once, under the first line that has it.
        self._codes = pd.factorize(self.cells.to_numpy())[0]
        self._distinct = self.cells.iloc[np.unique(self._codes, return_index=True)[1]]

    @cached_property
    def _labels(self) -> set[str]:
        listed = isinstance(self.declared, list)
        return set(self.declared or ()) if listed else self.usage.labels | self.usage.loose_labels

    @cached_property
    def present(self) -> pd.Series:
        """If it is a label, NA is North America."""
        gaps = {""} if self.declared == "text" else _GAPS - set(map(str.lower, self._labels))
        is_present = [cell.lower() not in gaps for cell in self._distinct.tolist()]
        return self._distinct[np.array(is_present)]

    @cached_property
    def _shapes(self) -> set[str]:
        return shapes_of(self.present.tolist())

    @cached_property
    def marks(self) -> str:
        """The decimal marks under which all its cells are numbers."""
        if not all(map(is_number, self.present.head(1))):  # Spares a column of text the rest.
            return ""
        return "".join(m for m in ".," if all(is_number(shape, m) for shape in self._shapes))

    @property
    def _is_grouped(self) -> bool:
        return bool(self.usage.calls & _GROUPING)

    @property
    def is_measurement(self) -> bool:
        """A specimen's number, such as 1.1, says nothing about the decimal mark."""
        return self.usage.is_named and self.declared in (None, "number") and not self._is_grouped

    def check_gaps(self) -> None:
        gaps = self._distinct.drop(self.present.index)
        problem = f"is a gap. If the model deals with gaps, list {self.name!r} under `raw_columns`."
        self._doubt(gaps[gaps == ""], f"{problem} Otherwise fill it in, or remove the row.")
        self._doubt(gaps, problem, "text")

    def values(self, decimal: Decimal) -> pd.Series:
        """For each line, with NaN in the gaps."""
        try:
            values = self._convert(decimal)
        except InputError as doubt:
            values, self.doubt = self.present.astype("str"), str(doubt)
        if values.dtype == bool and len(values) < len(self._distinct):
            values = values.astype("boolean")  # Beside NaN they would be objects, and ~True is -2.
        values = values.reindex(self._distinct.index)
        return values.iloc[self._codes].set_axis(self.cells.index)

    def _convert(self, decimal: Decimal) -> pd.Series:
        if self.present.empty:
            return self.present.astype(float)
        match self.declared or self._kind():
            case "number":
                return self._numbers(decimal)
            case "boolean":
                return self._booleans()
            case str(kind) if kind.startswith("date"):
                return self._dates(kind.removeprefix("date").strip())
        return self._text().astype("str")

    def _doubt(self, cells: pd.Series, problem: str, *kinds: str) -> None:
        """About the first of these cells, if there are any. Each of the kinds would settle it."""
        if len(cells):
            line, cell = cells.index[0], repr(cells.iloc[0][:60]) if cells.iloc[0] else "the cell"
            settings = " or ".join(f"`columns: {{{self.name}: {kind}}}`" for kind in kinds)
            advice = f" Mend it, or declare {settings}." if kinds else ""
            raise InputError(f"column {self.name!r}, line {line}: {cell} {problem}{advice}")

    def _kind(self) -> str:
        """Of a column that is not declared."""
        cells = self.present.head(_SAMPLED)
        words = {cell.lower() for cell in cells.tolist()}
        if "to_datetime" in self.usage.calls and (kind := self._kind_for_to_datetime(cells)):
            return kind
        if "str" in self.usage.calls or words & set(map(str.lower, self.usage.labels)):
            return "text"
        are_truths = words <= {"0", "1"} or words <= _TRUE_OR_FALSE.keys()
        if are_truths and self.usage.labels and not self.usage.is_numeric:
            self._doubt(cells, f"can never equal the model's {min(self.usage.labels)!r}.", "text")
        if self.marks:
            return "text" if all(re.fullmatch(dates.MONTH, word) for word in words) else "number"
        is_compared = words & set(map(str.lower, self._labels))
        if words <= _TRUE_OR_FALSE.keys() and not is_compared:
            return "boolean"
        if self.is_raw:
            return "text"
        if self.usage.is_numeric and not is_compared:
            problem = "is text, where the model needs a number or a truth value."
            self._doubt(cells[~cells.map(is_number)], problem, "boolean", "text")
        if words <= {*_TRUE_OR_FALSE, *_YES_OR_NO} and not (is_compared or self._is_grouped):
            self._doubt(cells, "may be a truth value or a label.", "boolean", "text")
        if self._is_grouped and all(re.search(r"\d", word) for word in words):
            return "text"  # Specimens 1, 2 and 2b.
        numeric = cells[[bool(is_number(c) or _NEARLY_A_NUMBER.fullmatch(c)) for c in cells]]
        counts = pd.Series(np.bincount(self._codes), self._distinct.index)
        share = counts[numeric.index].sum() / counts[cells.index].sum()
        return "number" if max(share, len(numeric) / len(cells)) >= 1 / 2 else "text"

    def _kind_for_to_datetime(self, cells: pd.Series) -> str | None:
        """Dates, only where pandas might misread the cells and the model does not say how."""
        calls = self.usage.calls
        if calls & {"format", "unit", "str"} or cells.str.match(dates.ZONE).any():
            return "text" if cells.str.match(_CODE).any() else None
        day_first, is_open = dates.day_and_month(cells)
        if is_open.any():
            return "text" if "dayfirst" in calls else "date"
        are_years = cells.str.fullmatch(r"\d{4}").all()  # With columns for month and day.
        are_dates = dates.to_dates(cells).notna().all() and not are_years
        return "date" if day_first or are_dates else None

    def _numbers(self, decimal: Decimal) -> pd.Series:
        cells = self.present
        numbers = pd.Series(to_numbers(cells.tolist(), self._mark(decimal)), cells.index)
        # 1.1 and 1.10 are one measurement, but two specimens. 1 and 1.0 are never two.
        twins = cells[numbers.duplicated(keep=False)].str.replace(r"[.,]0+$", "", regex=True)
        twins = twins.drop_duplicates()
        are_codes = self._is_grouped or twins.str.match(_CODE).any()
        if are_codes and not (self.declared or self.is_raw):
            others = cells[twins.index][numbers[twins.index].duplicated()]
            self._doubt(others, "is a number above it, written another way.", "number", "text")
        return numbers

    def _mark(self, decimal: Decimal) -> str:
        cells, typed = self.present, "".join(self._shapes)
        if not self.marks or (decimal.stated or "") not in self.marks:
            self._doubt(cells[~cells.map(is_number)], "is not a number.", "text")
            usual = decimal.stated or max(".,", key=lambda m: sum(is_number(c, m) for c in cells))
            fits = cells.map(lambda cell: is_number(cell, usual))
            self._doubt(cells[~fits], f"does not fit the decimal mark {usual!r}.", "text")
        if len(self.marks) == 1 or not re.search("[.,]", typed):
            return self.marks[0]
        mark = decimal.of_points if "." in typed else decimal.of_commas
        if mark is None:
            self._doubt(cells[cells.str.contains("[.,]")], _OPEN_MARK)
        return str(mark)

    def _booleans(self) -> pd.Series:
        truths = _TRUE_OR_FALSE | _YES_OR_NO | {"1": True, "0": False, "1.0": True, "0.0": False}
        values = self.present.str.lower().map(truths)
        self._doubt(self.present[values.isna()], "is neither true nor false.", "text")
        quoted = self.present.str.lower().isin(set(map(str.lower, self.usage.labels)))
        self._doubt(self.present[quoted], "is text where the model compares it.", "text")
        return values.astype(bool)

    def _dates(self, form: str) -> pd.Series:
        day_first, is_open = dates.day_and_month(self.present)
        mark = next(iter(re.findall("[-./] ?", self.present.iloc[0])), ".")
        orders = [f"date {order}".replace(".", mark) for order in ("%d.%m.%Y", "%m.%d.%Y")]
        values = dates.to_dates(self.present, form or "mixed", day_first)
        self._doubt(self.present[values.isna()], "is not a date.", "date FORMAT")
        if not form:
            self._doubt(self.present[is_open], "may be read in more than one order.", *orders)
        return values

    def _text(self) -> pd.Series:
        if self.is_raw or not (self.usage.is_named or self.declared):
            return self.present
        listed = self.declared if isinstance(self.declared, list) else []
        if self.usage.calls & _RECASING and not listed:  # The model evens out the spellings itself.
            return self.present
        cells = self._respelt(self.present)
        if listed:
            self._doubt(cells[~cells.isin(listed)], f"is not under `columns`: {', '.join(listed)}.")
        self._check_absent_labels(cells, listed)
        if not self.declared:
            self._check_spellings(cells)
        return cells

    def _check_absent_labels(self, cells: pd.Series, listed: list[str]) -> None:
        for label in sorted((self.usage.labels | self._labels).difference(cells, listed)):
            others = cells[~cells.isin(self.usage.labels | self.usage.loose_labels)].head(_SAMPLED)
            if label in self.usage.labels:
                self.notes.append(f"no cell is {label!r}, which the model looks for.")
            else:  # It may be about another column, so a short code is no evidence.
                others = others[[_is_word(cell) and _is_word(label) for cell in others]]
            near = others[[_is_near(cell, label) for cell in others]]
            problem = f"may be the model's {label!r}, which no cell is."
            if not label.isascii():
                problem += " If its letters are garbled, give the `encoding`."
            self._doubt(near, problem, f"[{label}, and every other label]")

    def _check_spellings(self, cells: pd.Series) -> None:
        labels = [*self._labels, *cells.tolist()]
        firsts: dict[str, str] = {}
        for label, form in zip(labels, _plain_forms(labels), strict=True):
            if firsts.setdefault(form, label) != label and label not in self._labels:
                problem = f"differs from {firsts[form]!r} only in case, spaces or a full stop."
                self._doubt(cells[cells == label], problem, "text")

    def _respelt(self, cells: pd.Series) -> pd.Series:
        """The one change to a cell: `FAILED` is the label `Failed`, unless two labels fit."""
        counts = Counter(map(str.casefold, self._labels))
        words = {w.casefold(): w for w in self._labels if _is_word(w) and counts[w.casefold()] == 1}
        respelt = cells.map(lambda cell: words.get(cell.casefold(), cell)) if words else cells
        for line in cells.index[respelt != cells]:
            self.notes.append(f"{cells[line]!r} was read as {respelt[line]!r}.")
        return respelt


def _is_word(label: str) -> bool:
    return sum(map(str.isalpha, label)) > _LONGEST_CODE or label.lower() in ("yes", "no")


def _plain_forms(labels: Collection[str]) -> list[str]:
    """Equal for labels that differ only in case, width, spaces or a closing full stop."""
    joined = unicodedata.normalize("NFKC", "\0".join(labels)).casefold()  # One pass, for speed.
    return re.sub("[\x01-\x20\u200b]+|[.,;](?=\0|$)", "", joined).split("\0")


def _is_near(cell: str, label: str) -> bool:
    """`F`, `Failure` and `Faield` may be meant as `Failed`, and any odd letter may be garbled."""
    cell, label = cell.casefold(), label.casefold()
    if cell != label and re.search(r"\d", cell + label):  # B02 is no slip for B01.
        return False
    is_garbled = not (cell.isascii() or label.isascii())
    is_cut_short = label.startswith(cell) or cell.startswith(label)
    return is_garbled or is_cut_short or bool(suggestion(cell, [label]))

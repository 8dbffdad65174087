"""From a column's cells to their values. Where two readings are possible, it is in doubt."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from mhlab.errors import InputError, suggestion
from mhlab.study.data_file import dates
from mhlab.study.data_file.numerals import is_number, shapes_of, to_numbers

_GAPS = {"", "na", "n/a", "nan", "null", "#n/a"}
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
_DECIMAL = "Give `decimal: point` or `decimal: comma`, which then holds for every column."


class DoubtError(InputError):
    """It matters only if the model uses the column."""


@dataclass
class Column:
    name: str
    cells: pd.Series  # By line.
    declared: str | list[str] | None  # Under `columns`.
    is_raw: bool
    is_named: bool  # By the model.
    uses: set[str]  # What the model calls on it.
    compared: set[str]  # The labels that the model compares it with.
    maybe_compared: set[str]  # Those that it compares with something that may be this column.
    notes: list[str] = field(default_factory=list)

    @cached_property
    def _distinct(self) -> pd.Series:
        """Each spelling is looked at once, under the first line that has it."""
        return self.cells.drop_duplicates()

    @cached_property
    def _labels(self) -> set[str]:
        listed = isinstance(self.declared, list)
        return set(self.declared or ()) if listed else self.compared | self.maybe_compared

    @cached_property
    def present(self) -> pd.Series:
        """If it is a label, NA is North America."""
        gaps = {""} if self.declared == "text" else _GAPS - set(map(str.lower, self._labels))
        cells = self._distinct
        return cells[[cell.lower() not in gaps for cell in cells.tolist()]]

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
    def is_measurement(self) -> bool:
        """A specimen's number, such as 1.1, says nothing about the decimal mark."""
        return self.is_named and self.declared in (None, "number") and not self.uses & _GROUPING

    def check_gaps(self) -> None:
        gaps = self._distinct.drop(self.present.index)
        problem = f"is a gap. If the model deals with gaps, list {self.name!r} under `raw_columns`."
        self._doubt(gaps[gaps == ""], f"{problem} Otherwise fill it in, or remove the row.")
        self._doubt(gaps, problem, "text")

    def values(self, decimal: Mapping[str, str | None], stated: str | None) -> pd.Series:
        """`decimal` has the decimal mark of `1.234` under ".", and that of `1,234` under ","."""
        if self.present.empty:
            return self._by_row(self.present.astype(float))
        match self.declared or self._kind():
            case "number":
                return self._by_row(self._numbers(decimal, stated))
            case "boolean":
                return self._by_row(self._booleans())
            case str(kind) if kind.startswith("date"):
                return self._by_row(self._dates(kind.removeprefix("date").strip()))
        return self._by_row(self._text().astype("str"))

    def as_typed(self) -> pd.Series:
        return self._by_row(self.present.astype("str"))

    def _by_row(self, values: Any) -> pd.Series:
        values = pd.Series(values, self.present.index).reindex(self._distinct.index)
        return values.iloc[pd.factorize(self.cells)[0]].set_axis(self.cells.index)

    def _doubt(self, cells: pd.Series, problem: str, *kinds: str) -> None:
        """About the first of these cells, if there are any. Each of the kinds would settle it."""
        if len(cells):
            line, cell = cells.index[0], repr(cells.iloc[0][:60]) if cells.iloc[0] else "the cell"
            settings = " or ".join(f"`columns: {{{self.name}: {kind}}}`" for kind in kinds)
            advice = f" Mend it, or declare {settings}." if kinds else ""
            raise DoubtError(f"column {self.name!r}, line {line}: {cell} {problem}{advice}")

    def _kind(self) -> str:
        """Of a column that is not declared."""
        cells = self.present.head(_SAMPLED)
        words = {cell.lower() for cell in cells.tolist()}
        if "to_datetime" in self.uses and not self.uses & {"format", "dayfirst", "unit", "str"}:
            return "date"
        if "str" in self.uses or words & set(map(str.lower, self.compared)):
            return "text"
        if self.compared and (words <= {"0", "1"} or words <= _TRUE_OR_FALSE.keys()):
            self._doubt(cells, f"can never equal the model's {min(self.compared)!r}.", "text")
        if self.marks:
            return "text" if all(re.fullmatch(dates.MONTH, word) for word in words) else "number"
        if words <= {*_TRUE_OR_FALSE, *_YES_OR_NO} - set(map(str.lower, self._labels)):
            if words <= _TRUE_OR_FALSE.keys():
                return "boolean"
            if not self.is_raw and not self.uses & _GROUPING:
                self._doubt(cells, "may be a truth value or a label.", "boolean", "text")
        if self.is_raw or (self.uses & _GROUPING and all(re.search(r"\d", w) for w in words)):
            return "text"  # Specimens 1, 2 and 2b.
        numeric = cells[[bool(is_number(c) or _NEARLY_A_NUMBER.fullmatch(c)) for c in cells]]
        share = self.cells.isin(numeric).sum() / self.cells.isin(cells).sum()
        return "number" if max(share, len(numeric) / len(cells)) >= 0.5 else "text"

    def _numbers(self, decimal: Mapping[str, str | None], stated: str | None) -> Any:
        cells = self.present
        if not self.marks or (stated and stated not in self.marks):
            self._doubt(cells[~cells.map(is_number)], "is not a number.", "text")
            mark = stated or max(".,", key=lambda m: sum(is_number(cell, m) for cell in cells))
            fits = cells.map(lambda cell: is_number(cell, mark))
            self._doubt(cells[~fits], f"does not fit the decimal mark {mark!r}.", "text")
        mark = self.marks[0]
        if len(self.marks) > 1 and (typed := re.search("[.,]", "".join(self._shapes))):
            mark = decimal[typed[0]] or ""
            marked = cells[[not mark and typed[0] in cell for cell in cells.tolist()]]
            self._doubt(marked, f"may have a decimal mark or a thousands mark. {_DECIMAL}")
        numbers = pd.Series(to_numbers(cells.tolist(), mark), cells.index)
        if not (self.declared or self.is_raw) and (twins := numbers.duplicated(False)).any():
            # 1.1 and 1.10 are one measurement, but two specimens. 1 and 1.0 are never two.
            spellings = cells[twins].str.replace(r"[.,]0+$", "", regex=True).drop_duplicates()
            others = cells[spellings.index][numbers[spellings.index].duplicated()]
            if self.uses & _GROUPING or spellings.str.match(r"0\d|\d{17}").any():
                self._doubt(others, "is a number above it, written another way.", "number", "text")
        return numbers

    def _booleans(self) -> pd.Series:
        truths = _TRUE_OR_FALSE | _YES_OR_NO | {"1": True, "0": False, "1.0": True, "0.0": False}
        values = self.present.str.lower().map(truths)
        self._doubt(self.present[values.isna()], "is neither true nor false.", "text")
        quoted = self.present.str.lower().isin(set(map(str.lower, self.compared)))
        self._doubt(self.present[quoted], "is text where the model compares it.", "text")
        return values.astype(bool)

    def _dates(self, form: str) -> pd.Series:
        day_first, is_open = dates.day_and_month(self.present)
        mark = next(iter(re.findall("[-./]", self.present.iloc[0])), ".")
        orders = [f"date {order}".replace(".", mark) for order in ("%d.%m.%Y", "%m.%d.%Y")]
        values = dates.to_dates(self.present, form or "mixed", day_first)
        self._doubt(self.present[values.isna()], "is not a date.", "date FORMAT")
        if not form:
            self._doubt(self.present[is_open], "may be read in more than one order.", *orders)
        return values

    def _text(self) -> pd.Series:
        if self.is_raw or not (self.is_named or self.declared):
            return self.present
        if isinstance(self.declared, list):
            cells = self._respelt(self.present)
            listed = ", ".join(self.declared)
            self._doubt(cells[~cells.isin(self.declared)], f"is not under `columns`: {listed}.")
        elif self.uses & _RECASING:  # The model evens out the spellings itself.
            return self.present
        else:
            cells = self._respelt(self.present)
        for label in sorted(self.compared.difference(cells, self.declared or ())):
            self.notes.append(f"no cell is {label!r}, which the model looks for.")
            others = cells[~cells.isin(self.compared)].head(_SAMPLED)
            near = others[[_is_near(cell, label) for cell in others]]
            problem = f"may be the model's {label!r}, which no cell is."
            garbled = " If its letters are garbled, give the `encoding`." * (not label.isascii())
            self._doubt(near, problem + garbled, f"[{label}, and every other label]")
        if not self.declared:
            labels = pd.Series([*self._labels, *cells], [0] * len(self._labels) + list(cells.index))
            firsts = labels.groupby(_plain_forms(labels.tolist()), sort=False).transform("first")
            is_twin = (labels != firsts) & ~labels.isin(self._labels)
            for other in firsts[is_twin].head(1):
                problem = f"differs from {other!r} only in case, spaces or a full stop."
                self._doubt(labels[is_twin], problem, "text")
        return cells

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
    return (
        is_garbled
        or label.startswith(cell)
        or cell.startswith(label)
        or bool(suggestion(cell, [label]))
    )

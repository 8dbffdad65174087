"""One column of a file: its cells, and what the study and the model say about it."""

from functools import cached_property

import numpy as np
import pandas as pd

from mhlab.errors import InputError
from mhlab.study.data_file.numerals import is_number, shapes_of
from mhlab.study.data_file.vocabulary import Vocabulary, plain_name

_GAPS = {"", *"NA na N/A n/a NaN nan NAN NULL Null null #N/A #NULL!".split()}
_GROUPING = {  # What tells a column's cells apart, and does no arithmetic on them.
    *"labels factorize unique nunique value_counts groupby pivot crosstab get_dummies".split(),
    *"Categorical cat duplicated drop_duplicates set_index set Counter".split(),
}


class Column:
    """Each spelling is judged once, under the first line that has it."""

    def __init__(
        self,
        name: str,
        body: pd.DataFrame,
        declared: str | list[str] | None,
        is_raw: bool,
        model: Vocabulary,
    ) -> None:
        self.name, self.declared, self.is_raw, self.model = name, declared, is_raw, model
        self.listed = declared if isinstance(declared, list) else []
        self.is_named = name in model.taken or name in model.texts
        self.calls = model.calls.get(plain_name(name or "#"), set())
        self.is_grouped = bool(self.calls & _GROUPING)
        self.compared = model.labels.get(plain_name(name or "#"), set())
        self.notes: list[str] = []
        self._columns, self._lines = body.columns, body.index
        self._codes = pd.factorize(body[name].to_numpy())[0]
        self._spellings = body[name].iloc[np.unique(self._codes, return_index=True)[1]]
        gaps = {""} if declared == "text" else _GAPS - self.labels  # NA may be North America.
        is_gap = self._spellings.isin(gaps)
        self.cells, self.gaps = self._spellings[~is_gap], self._spellings[is_gap]

    @cached_property
    def labels(self) -> set[str]:
        """What the model compares with a variable may be about this column too."""
        relies_on_letters = self.calls & {"str", "startswith", "endswith"}
        if self.listed or (relies_on_letters and "strip" not in self.calls):
            return set(self.listed or self.compared)
        variables = self.model.labels.keys() - set(map(plain_name, filter(None, self._columns)))
        return self.compared.union(*(self.model.labels[name] for name in variables))

    @cached_property
    def shapes(self) -> set[str]:
        return shapes_of(self.cells.tolist())

    @cached_property
    def marks(self) -> str:
        """The decimal marks under which all its cells are numbers."""
        if not all(map(is_number, self.cells.head(1))):  # Spares a column of text the rest.
            return ""
        return "".join(m for m in ".," if all(is_number(shape, m) for shape in self.shapes))

    def by_line(self, values: pd.Series) -> pd.Series:
        """From a value for each of `cells` to one for each row, with NaN in the gaps."""
        if values.dtype == bool and len(self.gaps):
            values = values.astype("boolean")  # Beside NaN they would be objects, and ~True is -2.
        return values.reindex(self._spellings.index).iloc[self._codes].set_axis(self._lines)

    def doubt(self, cells: pd.Series, problem: str, *kinds: str) -> None:
        """Raises about the first of these cells, if there are any. Each kind would settle it."""
        if len(cells):
            line, cell = cells.index[0], repr(cells.iloc[0][:60]) if cells.iloc[0] else "the cell"
            settings = " or ".join(f"`columns: {{{self.name}: {kind}}}`" for kind in kinds)
            advice = f" Mend it, or declare {settings}." if kinds else ""
            raise InputError(f"column {self.name!r}, line {line}: {cell} {problem}{advice}")

"""What `simulate` returns, matched to the data columns that it replicates."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mhlab.arrays import Floats, as_floats
from mhlab.errors import InputError
from mhlab.model.calls import Call
from mhlab.model.data import arrays_of, changed, spelling
from mhlab.model.over_draws import as_mapping


class Replicates:
    def __init__(self, simulate: Call, density: Call, point: Floats) -> None:
        if simulate.data is None:
            raise InputError("simulate replicates the data, but no data is given.")
        self._simulate, self._data = simulate, simulate.data
        self.support = simulate.support
        self._columns: dict[str, str] = {}
        for key, values in self._at(point, np.random.default_rng(0)).items():
            known = key.casefold() in map(str.casefold, self._data)
            name = spelling(self._data, key) if known else self._match(key, density, point)
            column = np.asarray(self._data[name])
            if column.dtype.kind not in "biuf" or name in self._columns.values():
                raise InputError(f"simulate must give each column once, and of numbers: {name!r}.")
            self._columns[key] = name
            self._check(name, values)
        self.observed = {name: np.asarray(self._data[name]) for name in self._columns.values()}

    def __call__(self, point: Floats, rng: np.random.Generator) -> dict[str, Floats]:
        replicates = self._at(point, rng)
        if replicates.keys() != self._columns.keys():
            raise InputError("simulate must return the same columns at every draw.")
        return {name: self._check(name, replicates[key]) for key, name in self._columns.items()}

    def _check(self, name: str, values: Floats) -> Floats:
        if values.shape != (shape := np.shape(self._data[name])):
            raise InputError(
                f"simulate must give a value for each row of {name!r}, which has shape {shape}, "
                f"but it gave shape {values.shape}. Pass size=len(data.{name}) to the generator."
            )
        return values

    def _at(self, point: Floats, rng: np.random.Generator, data: Any = None) -> dict[str, Floats]:
        result = self._simulate(point, rng, data)
        is_column = np.ndim(result) == 1 and hasattr(result, "__array__")  # A Series has items too.
        parts = (None if is_column else as_mapping(result)) or {"": result}
        return {str(k): as_floats(v, "What simulate returns") for k, v in parts.items()}

    def _match(self, key: str, density: Call, point: Floats) -> str:
        """The column of its shape and kind that the density reads, and `simulate` does not."""

        def replicate(columns: dict[str, Any]) -> Floats:
            return self._at(point, np.random.default_rng(0), changed(self._data, columns))[key]

        def is_input(name: str) -> bool:
            try:
                return not np.array_equal(replicate({name: arrays[name] + 1}), values)
            except InputError:
                return True

        values, arrays = replicate({}), arrays_of(self._data)
        names = [
            name
            for name in density.columns_read(point)
            if name in arrays and arrays[name].dtype.kind in "biuf"
            if arrays[name].shape == values.shape
        ]
        names = [name for name in names if key.startswith(f"{name}_")] or names  # As in y_rep.
        names = [name for name in names if not is_input(name)] or names
        names = [name for name in names if is_binary(arrays[name]) == is_binary(values)] or names
        if len(names) != 1:
            raise InputError(
                f"simulate returns {repr(key) if key else 'values'} of shape {values.shape}, and "
                "it is not clear which data column that replicates. Return a dict such as "
                f"{{{next(iter(names or arrays), 'y')!r}: values}}, with a value for each row."
            )
        return names[0]


def is_binary(values: NDArray[Any]) -> bool:
    return bool(((values == 0) | (values == 1)).all())

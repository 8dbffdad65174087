"""A model on its data: the one object that the library and studies both work from."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from mhlab import limits
from mhlab.arrays import Floats
from mhlab.errors import InputError, located
from mhlab.model.calls import Call, Calls, binds, pinned
from mhlab.model.curves import Curves
from mhlab.model.data import Data, as_data, changed, spelling
from mhlab.model.definition import Function, Model
from mhlab.model.derived import Derived
from mhlab.model.gaps import find_gaps, gap_error
from mhlab.model.over_draws import OverDraws
from mhlab.model.parameters import Axis, Variable, as_labels, names_of, variables_of
from mhlab.model.replicates import Replicates
from mhlab.model.starts import find_start
from mhlab.model.support import Block, Support, make_support


class BoundModel:
    """Whatever sampling does not need is made on first use."""

    def __init__(
        self,
        functions: Mapping[str, Any],
        support: Support,
        data: Data | None,
        declared: tuple[Variable, ...] = (),
    ) -> None:
        self.functions, self.support, self.data = functions, support, data
        self.names, self.declared = support.names, declared

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        return self.declared or variables_of(self.names)

    @cached_property
    def _calls(self) -> Calls:
        return Calls(self.functions, self.variables, self.support, self.data)

    @cached_property
    def log_density(self) -> Function:
        """Of `x`, and of `data` if there are any."""
        return self._calls.density() if self.declared else self.functions["log_density"]

    def call(self, role: str) -> Call | None:
        return self._calls.call(role) if role in self.functions else None

    @cached_property
    def density_call(self) -> Call:
        density, code = self.log_density, getattr(self.log_density, "__code__", None)

        def function(x: Floats, data: Data | None, _rng: None) -> Any:
            return density(x) if data is None else density(x, data)

        return Call("The log-density", function, self.data, self.support, home=code)

    def start(self, given: Mapping[str, Any] | None, rng: np.random.Generator) -> Floats:
        """A point with density. The parameters that are not given are drawn at random."""
        return find_start(self.density_call, self.variables, given or {}, rng)

    # Each of these learns names and shapes from `point`, which may be any that has density.

    def derived(self, point: Floats) -> Derived:
        return Derived(self.call("derived"), self.declared, point)

    def term(self, role: str, point: Floats) -> OverDraws | None:
        """`log_prior` or `log_likelihood`, as a row of values for each draw."""
        call = self.call(role)
        return None if call is None else OverDraws(call, np.size(call(point)))

    def replicates(self, point: Floats) -> Replicates | None:
        call = self.call("simulate")
        return None if call is None else Replicates(call, self.density_call, point)

    def check(self, point: Floats) -> Derived:
        """Tries each function once, so that a mistake in one does not wait for the chains."""
        self.replicates(point)
        if call := self.call("curves"):
            Curves(call, point, point)(point, np.random.default_rng(0))
        return self.derived(point)


def bind(model: Model, table: Any, constraints: Any, space: str) -> BoundModel:
    data = None if table is None else as_data(table)
    variables: list[Variable] = []
    bounds: list[tuple[float | None, float | None]] = []
    blocks = []
    for parameter in model.parameters:
        labels, axis = parameter.labels, None
        if isinstance(labels, str):
            with located(f"parameters.{parameter.name}.labels"):
                axis, (labels, data) = labels, _label(data, labels)
        size = len(labels) if labels else parameter.size
        columns = range(len(bounds), len(bounds) + (size or 1))
        limits.check_run(1, 1, columns.stop, 8 * columns.stop)
        axes = (Axis(labels or range(size), axis),) if size else ()
        variables.append(Variable(parameter.name, columns, axes))
        bounds += [(parameter.lower, parameter.upper)] * len(columns)
        if parameter.kind != "real":
            blocks.append(Block(parameter.kind, columns.start, len(columns)))
    support = make_support(len(bounds), bounds, constraints, space, names_of(variables), blocks)
    bound = BoundModel(pinned(model.functions), support, data, tuple(variables))
    for role in model.functions:
        bound.call(role)  # A misspelt argument is reported now, and not after the chains have run.
    return bound


def bind_function(function: Any, table: Any, support: Support) -> BoundModel:
    """For a plain `log_density(x, data)`."""
    if not callable(function):
        raise InputError(f"The log-density must be a function or a mhlab.Model, not {function!r}.")
    data = None if table is None else as_data(table)
    if not binds(function, data):
        raise InputError(
            f"The log-density must be a function of ({'x' if data is None else 'x, data'}), since "
            f"{'no ' * (data is None)}data is given. {HOW_TO_PASS_DATA} For parameters by name, "
            "use mhlab.Model."
        )
    return BoundModel({"log_density": function}, support, data)


HOW_TO_PASS_DATA = (
    "Further inputs go in one argument: write log_density(x, data), read data.t and data.y in it, "
    "and call mhlab.sample(log_density, data={'t': t, 'y': y})."
)


def _label(data: Data | None, name: str) -> tuple[tuple[Any, ...], Data]:
    """A column's distinct values, and the data with each row's place among them as NAME_index."""
    if data is None:
        raise InputError(f"{name!r} names a data column, but no data is given.")
    column = data[name]
    if np.ndim(column) != 1 or not len(column):
        raise InputError(f"the column {name!r} must hold one label per row.")
    if (gaps := find_gaps(column)).any():
        raise gap_error(spelling(data, name), gaps, "It labels a parameter, so")
    numeric = column.dtype.kind in "iuf"
    values, first, places = np.unique(
        column if numeric else column.astype(str), return_index=True, return_inverse=True
    )
    # Repeated numbers rise, so that codes 0, 1, 2 ... are their own places. Others keep their
    # order, so that with a row per unit, entry i belongs to row i.
    order = np.argsort(values if numeric and len(values) < len(column) else first)
    index, key = np.argsort(order)[places], f"{name}_index"
    if key in data and not np.array_equal(data[key], index):
        raise InputError(f"the data's own column {key!r} is in the way of the labels' index.")
    return as_labels(values[order].tolist()), changed(data, {key: index})

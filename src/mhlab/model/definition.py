"""`mhlab.Model`: parameters by name, and the functions of them that a user writes."""

from collections.abc import Mapping, Sequence
from typing import Any

from mhlab.errors import InputError
from mhlab.model.binding import BoundModel, bind
from mhlab.model.calls import OUTPUTS, TERMS, Function
from mhlab.model.parameters import Parameter, declare

ROLES = ("log_density", *TERMS, *OUTPUTS)


class Model:
    """A posterior, and what to learn from it.

    Each function takes, by name, any of the parameters, `x` (all of them in one vector) and
    `data`. The last three may also take `rng`, a seeded NumPy Generator.

    Args:
        parameters: `{name: settings}`. The settings are `lower` and `upper`; `size`, which is a
            length or a shape; `labels`, which is a list, the name of a data column, or one of
            those per axis; `kind`, which is "integer", "ordered", "simplex", "sum_to_zero",
            "correlation" or "covariance"; and `value`, which fixes the parameter.
        log_prior: The log prior density. It is flat if left out.
        log_population: In a hierarchy, the log density of the units' own parameters given those of
            their population. It is kept apart so that the check on the prior leaves it alone.
        log_likelihood: One value per observation.
        log_density: The whole log posterior up to a constant, in place of the three above.
        derived: `{name: number or array}`, to be summarised like a parameter.
        simulate: `{column: a replicate of that data column}`, for predictive checks.
        curves: `{name: {x name: grid, y name: values}}`, to be drawn with credible bands.
    """

    def __init__(
        self,
        parameters: Mapping[str, Mapping[str, Any] | None] | Sequence[str | Parameter],
        log_prior: Function | None = None,
        log_likelihood: Function | None = None,
        *,
        log_population: Function | None = None,
        log_density: Function | None = None,
        derived: Function | Mapping[str, Function] | None = None,
        simulate: Function | Mapping[str, Function] | None = None,
        curves: Function | Mapping[str, Function] | None = None,
    ) -> None:
        self.parameters = declare(parameters)
        given = (log_density, log_prior, log_population, log_likelihood, derived, simulate, curves)
        self.functions = {role: f for role, f in zip(ROLES, given, strict=True) if f is not None}
        for role, function in self.functions.items():
            several = role in OUTPUTS and isinstance(function, Mapping)
            if not all(map(callable, function.values() if several else [function])):  # type: ignore[union-attr]
                raise InputError(f"{role} must be a function, not {function!r}.")
        terms = [role for role in TERMS if role in self.functions]
        if log_density is not None and terms:
            raise InputError(
                f"Give log_density or {terms[0]}, not both: log_density is the whole posterior."
            )
        if log_density is None and not terms:
            raise InputError("A model must define log_density, or log_prior and log_likelihood.")

    def bind(self, data: Any = None, constraints: Any = None, space: str = "natural") -> BoundModel:
        """The model on these data. `mhlab.sample` does this for you."""
        return bind(self.parameters, self.functions, data, constraints, space)

    def __repr__(self) -> str:
        names = ", ".join(parameter.name for parameter in self.parameters)
        return f"Model({names}; with {', '.join(self.functions)})"

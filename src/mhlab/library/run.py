"""What `mhlab.sample` returns."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module, util
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from mhlab.analysis.verdict import Verdict
from mhlab.arrays import Floats, as_count
from mhlab.errors import InputError, suggestion
from mhlab.library.job import Progress
from mhlab.model.binding import BoundModel
from mhlab.model.parameters import Variable, names_of, variables_of
from mhlab.proposals.auto.mode import Mode
from mhlab.sampler.chain import generator
from mhlab.sampler.report import ChainReport

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from matplotlib.figure import Figure

    from mhlab.analysis.assessment import Assessment

_MODES_SHOWN, _PARAMETERS_SHOWN = 5, 3
_SAME_DENSITY = 1e-6  # Relative. Compiled code agrees with Python far more closely.


@dataclass(frozen=True, repr=False, eq=False)
class Run:
    draws: Floats
    """(chain, draw, parameter), after burn-in, on the natural scale."""
    log_density: Floats
    """(chain, draw): the model's own, with no Jacobian."""
    names: Sequence[str]
    seed: int
    compiled: bool
    """False if the density ran as plain Python."""
    verdict: Verdict
    reports: Sequence[ChainReport]
    steps: range
    """The step at which each draw was made, counting burn-in."""
    _declared: tuple[Variable, ...] = ()
    _quantities: Floats | None = None  # `draws`, and a column for each derived value.
    _model: BoundModel | None = None
    _progress: Progress | None = None
    _assessments: dict[tuple[str, ...], "Assessment"] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Floats:
        """A parameter or a derived quantity, as (chain, draw), with more axes for a vector."""
        for variable in self._variables:
            if variable.name == name:
                return variable.take(self._all)
        if name in (names := names_of(self._variables)):
            columns = [column for variable in self._variables for column in variable.columns]
            return self._all[..., columns[names.index(name)]]
        known = [variable.name for variable in self._variables]
        raise KeyError(
            f"The run has {', '.join(known)}; not {name!r}.{suggestion(str(name), known)}"
        )

    def keys(self) -> list[str]:
        return [variable.name for variable in self._variables]

    def __iter__(self) -> Any:
        return iter(self.keys())

    @property
    def _variables(self) -> tuple[Variable, ...]:
        return self._declared or variables_of(self.names)

    @property
    def _all(self) -> Floats:
        return self.draws if self._quantities is None else self._quantities

    @property
    def _all_names(self) -> Sequence[str]:
        return names_of(self._declared) or self.names

    def _per_chain(self, name: str) -> NDArray[Any]:
        return np.array([getattr(report, name) for report in self.reports])

    @property
    def converged(self) -> bool:
        """If not, `verdict.message` says why, and what to try."""
        return self.verdict.converged

    @property
    def acceptance_rate(self) -> Floats:
        """Per chain, after burn-in."""
        return self._per_chain("acceptance_rate")

    @property
    def evaluations(self) -> NDArray[np.int64]:
        """Density evaluations per chain, with burn-in and tuning."""
        return self._per_chain("evaluations")

    @property
    def cost(self) -> NDArray[np.int64]:
        """The same, but every candidate counts, feasible or not, and a gradient counts for more."""
        return self._per_chain("cost")

    @property
    def divergences(self) -> NDArray[np.int64]:
        """Per chain, after burn-in: Hamiltonian paths that blew up or met a wall."""
        return np.asarray(self._per_chain("divergences") + self._per_chain("walls"))

    @property
    def choice(self) -> list[str]:
        """Per chain: the move that `Auto` settled on."""
        return [report.choice for report in self.reports]

    @property
    def reason(self) -> list[str]:
        """Per chain: why."""
        return [report.reason for report in self.reports]

    @property
    def modes(self) -> tuple[Mode, ...]:
        """Those of the chain that found most, each with its point and weight; none if just one."""
        return max((report.modes for report in self.reports), key=len)

    @property
    def stuck(self) -> NDArray[np.bool_]:
        """Per chain: it never moved after burn-in."""
        # A step too small to change a float is accepted, and is still no move.
        unmoved = (self.draws[:, 0] == self.draws[:, -1]).all(axis=1) & (self.draws.shape[1] > 2)
        for chain in np.flatnonzero(unmoved):  # Whole numbers often end where they began.
            unmoved[chain] = (self.draws[chain] == self.draws[chain, 0]).all()
        return np.asarray(unmoved | (self.acceptance_rate == 0))

    def summary(self) -> "pd.DataFrame":
        """A row per parameter and derived value: moments, quantiles, MCSE, ESS and R-hat."""
        from mhlab.analysis.diagnostics import summarise

        table = summarise(self._all, self._all_names, verdict=self.verdict)
        table.attrs["notes"] = self._notes()
        return table

    def extend(self, steps: int) -> "Run":
        """A new Run with so many more steps per chain: the same as one run of the whole length."""
        steps = as_count(steps, "steps", 1)
        self._unchanged_model("extend")
        if self._progress is None:
            raise InputError("Only a run of mhlab.sample can be extended.")
        return finish(self._progress.extended(steps))

    def loo(self) -> "pd.DataFrame":
        """Per observation: elpd, p_loo and Pareto k. `mhlab.compare` gives the totals."""
        return self._table("loo", "pointwise", "a log_likelihood with a value per observation")

    def sensitivity(self) -> "pd.DataFrame":
        """Per quantity: how far it moves as the prior, or the likelihood, is given more weight."""
        return self._table("sensitivity", "sensitivity", "log_prior and log_likelihood")

    def checks(self) -> "pd.DataFrame":
        """Statistics of the data, beside those of data simulated from the fit."""
        return self._table("predictive", "checks", "simulate")

    def curves(self) -> "pd.DataFrame":
        """Each curve's median, and its 50% and 95% bands."""
        return self._table("curves", "curves", "curves")

    def _table(self, part: str, name: str, needs: str) -> "pd.DataFrame":
        from mhlab.library.table import Table

        table = getattr(self._assessment(part), name)
        if table.empty:
            raise InputError(f"This needs a mhlab.Model with {needs}.")
        return Table(table.set_index("parameter") if "parameter" in table else table.copy())

    def _assessment(self, *parts: str) -> "Assessment":
        from mhlab.analysis.assessment import assess

        if parts not in self._assessments:
            model = self._unchanged_model("assess")
            self._assessments[parts] = assess(model, self._all, self.seed, parts)
        return self._assessments[parts]

    def _unchanged_model(self, action: str) -> BoundModel:
        if self._model is None:
            raise InputError(f"Cannot {action} this run: a pickled Run does not keep its model.")
        then, now = self.log_density[0, -1], np.sum(self._model.density_call(self.draws[0, -1]))
        if not abs(now - then) <= _SAME_DENSITY * max(1.0, abs(then)):
            raise InputError(
                f"Cannot {action} this run: its model or its data have changed since. At the last "
                f"draw the log-density was {then:.8g}, and is now {now:.8g}. Sample again."
            )
        return self._model

    def _has(self, *roles: str) -> bool:
        return self._model is not None and not self._model.functions.keys().isdisjoint(roles)

    def plot(self) -> "Figure":
        """Estimates, curves, predictive checks and traces, as a study's report draws them."""
        from matplotlib import pyplot

        from mhlab.reports.figures.overview import plot

        fit = self._assessment("predictive", "curves") if self._has("simulate", "curves") else None
        return plot(self._all, self._all_names, fit, np.array(self.steps, float), pyplot.figure())

    def to_arviz(self) -> Any:
        """An xarray DataTree; or an InferenceData if the ArviZ installed is older than 1.0."""
        tree = self._tree()
        if util.find_spec("arviz") and (arviz := import_module("arviz")).__version__[:2] == "0.":
            return arviz.InferenceData(**{name: tree[name].to_dataset() for name in tree.children})
        return tree

    def save(self, path: str | Path) -> None:
        """Write what `to_arviz` holds as netCDF, for `arviz.from_netcdf`."""
        from mhlab.analysis.export import save

        save(self._tree(), path)

    def _tree(self) -> "xr.DataTree":
        from mhlab.analysis.export import run_to_datatree

        model = self._model
        if self._has("log_likelihood", "simulate"):
            model = self._unchanged_model("export")
        return run_to_datatree(self._all, self._variables, self.log_density, model, self.seed)

    def __getstate__(self) -> dict[str, Any]:
        """Neither machine code nor a lambda can be pickled, so the model stays behind."""
        return vars(self) | {"_model": None, "_progress": None}

    def _notes(self) -> list[str]:
        notes = [] if self.converged else [self.verdict.message]
        for choice, reason in dict(zip(self.choice, self.reason, strict=True)).items():
            if reason:
                count = f"{self.choice.count(choice)} of {len(self.choice)} chains"
                notes.append(f"Auto chose the {choice} move on {count}, because {reason}.")
        if self.modes:
            notes.append(f"There are {len(self.modes)} modes, so a mean may lie between them:")
        for mode in sorted(self.modes, key=lambda mode: -mode.weight)[:_MODES_SHOWN]:
            pairs = zip(self.names[:_PARAMETERS_SHOWN], mode.point, strict=False)
            place = ", ".join(f"{name} = {value:.4g}" for name, value in pairs)
            notes.append(f"  {mode.weight:.1%} near {place}")
        return notes

    def __repr__(self) -> str:
        chains, draws, parameters = self.draws.shape
        head = (
            f"Run({chains} chains x {draws:,} draws x {parameters} parameters, "
            f"acceptance {self.acceptance_rate.mean():.3f}, seed {self.seed}"
            f"{', converged' * self.converged})"
        )
        return "\n".join([head, *self._notes()])


def finish(progress: Progress) -> Run:
    """Judges the chains, and warns the user if they have not converged."""
    job, derived, finished = progress.job, progress.derived, progress.finished
    run = Run(
        finished.recorder.draws,
        finished.recorder.log_density,
        job.model.names,
        job.seed,
        finished.setup.target.code.compiled,
        progress.verdict(),
        finished.reports,
        range(job.burn_in + job.thin, job.steps + 1, job.thin),
        job.model.declared,
        _model=job.model,
        _progress=progress,
    )
    if not run.converged:
        warnings.warn(run.verdict.message, run.verdict.warning, stacklevel=3)
    if not derived.names:
        return run
    try:
        rngs = [generator(job.seed, start="derived", index=i) for i in range(job.chains)]
        quantities = derived.append_to(run.draws, rngs)
    except InputError as error:  # The draws may have taken hours, and are sound.
        warnings.warn(
            f"The run has no derived quantities, as {error}", RuntimeWarning, stacklevel=3
        )
        return run
    return replace(run, _declared=(*run._declared, *derived.variables), _quantities=quantities)

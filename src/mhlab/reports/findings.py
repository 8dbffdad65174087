"""What a user's study found, model by model. The tables, figures and report all draw on this."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from mhlab.analysis.checks.assessment import Assessment
from mhlab.analysis.checks.comparison import comparable, compare
from mhlab.model.variables import Variable, variables_of
from mhlab.reports.tables.ranking import stack, summaries_of
from mhlab.study.outcome import Outcome
from mhlab.study.results import Results, select

_DISAGREEMENT = 6  # In combined Monte Carlo errors. High, because many pairs are compared.
_COMPARED = "elpd se elpd_diff dse p_loo unreliable verdict comparison".split()


@dataclass(frozen=True)
class Fit:
    """A model whose chains can be trusted, as its best variant found it."""

    variant: str
    estimates: pd.DataFrame
    assessment: Assessment

    def rows(self, kind: str) -> dict[Variable, pd.DataFrame]:
        """The estimates of each "parameter" or "derived" quantity, by the names of its entries."""
        table = select(self.estimates, kind=kind).set_index("parameter")
        return {v: table.iloc[list(v.columns)] for v in variables_of(list(table.index))}


class Findings:
    def __init__(self, results: Results) -> None:
        (self.study,) = results.studies.values()
        self.results, self.ranking = results, results.tables["ranking"]
        self.summaries = summaries_of(self.study, results)
        self.converged = self.ranking[self.ranking["converged"]]

    def label(self, name: str) -> str:
        """As the study's `quantities` call it: "Wear rate [A]", for rate[A]."""
        stem, bracket, entry = name.partition("[")
        quantity = self.study.quantities.get(stem)
        return f"{quantity.label} {bracket}{entry}".strip() if quantity else name

    def unit(self, name: str) -> str:
        quantity = self.study.quantities.get(name.partition("[")[0])
        return quantity.unit if quantity else ""

    def title(self, name: str) -> str:
        return f"{self.label(name)} ({self.unit(name)})".removesuffix(" ()")

    def outcome(self, variant: str) -> Outcome:
        return self.results.outcome(self.study.name, variant)

    @cached_property
    def conflicts(self) -> dict[str, str]:
        """By model. Its converged variants must agree, or each may have found its own mode."""
        found = {}
        for model, variants in self.converged.groupby("model", sort=False)["variant"]:
            for a, b in combinations(variants, 2):
                first, second = (
                    select(self.summaries[name].estimates, kind="parameter") for name in (a, b)
                )
                errors = np.hypot(first["mcse_mean"], second["mcse_mean"])
                gaps = (first["mean"] - second["mean"]).abs() / errors
                if gaps.max() > _DISAGREEMENT:
                    found[model] = (
                        f"{a} and {b} disagree about {first['parameter'][gaps.idxmax()]} by "
                        f"{gaps.max():.0f} Monte Carlo errors"
                    )
        return found

    @cached_property
    def fits(self) -> dict[str, Fit]:
        """By model, in the study's order."""
        best = self.converged.drop_duplicates("model")
        return {
            model: Fit(
                variant,
                self.summaries[variant].estimates,
                self.results.assessment(self.study.name, model),
            )
            for model, variant in zip(best["model"], best["variant"], strict=True)
            if model not in self.conflicts
        }

    def frames(self, name: str) -> dict[str, pd.DataFrame]:
        """One of the assessment's tables, by model."""
        return {model: getattr(fit.assessment, name) for model, fit in self.fits.items()}

    def stacked(self, name: str) -> pd.DataFrame:
        return stack(self.frames(name), "model") if self.fits else pd.DataFrame()

    def compare_models(self) -> pd.DataFrame:
        """A row per posterior. Those on the same observations share a `comparison`, best first."""
        scored = {
            m: fit.assessment for m, fit in self.fits.items() if len(fit.assessment.pointwise)
        }
        rows: dict[str, dict[str, Any]] = {}
        for number, group in enumerate(comparable(scored), start=1):
            table = compare({model: scored[model] for model in group}).assign(comparison=number)
            if len(group) == 1:
                table["verdict"] = "no rival"
            rows |= table.to_dict("index")
        for model in self.study.posteriors:
            why = "no log_likelihood" if model in self.fits else "not converged"
            rows.setdefault(model, {"verdict": why})
        table = pd.DataFrame.from_dict(rows, "index").reindex(index=list(rows), columns=_COMPARED)
        table = table.rename_axis("model").astype({"unreliable": "Int64", "comparison": "Int64"})
        table.insert(0, "variant", self.ranking.groupby("model")["variant"].first())
        return table.reset_index()

    @property
    def models(self) -> pd.DataFrame:
        return self.results.tables["models"]

    @cached_property
    def worse(self) -> set[str]:
        """The models that a rival clearly beats."""
        return set(select(self.models, verdict="worse")["model"])

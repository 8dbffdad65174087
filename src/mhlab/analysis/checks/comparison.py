"""Ranks models by how well they predict the same observations."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from mhlab.errors import InputError

if TYPE_CHECKING:
    from mhlab.analysis.checks.assessment import Assessment

# Below 4, a difference's standard error is not to be trusted (Sivula et al. 2020).
_LEAST_DIFFERENCE = 4.0
_LEAST_ERRORS = 2.0
_MOST_SHIFTED = 0.05  # Of the values. Lags let a few depend on other rows than they do in a rival.


def compare(assessments: Mapping[str, "Assessment"]) -> pd.DataFrame:
    """A row per model, best first. `elpd_diff` is how far it falls short of the best."""
    names = list(assessments)
    for i, name in enumerate(names):
        if assessments[name].pointwise.empty:
            raise InputError(
                f"{name!r} cannot be compared: its model needs a log_likelihood that returns one "
                "value per observation, not their sum."
            )
        for other in names[:i]:
            if evidence := _difference(assessments[other], assessments[name]):
                raise InputError(
                    f"{other!r} and {name!r} do not predict the same observations: {evidence}."
                )
    tables = {name: assessment.pointwise for name, assessment in assessments.items()}
    names.sort(key=lambda name: -tables[name]["elpd"].sum())
    rows = []
    for table in map(tables.__getitem__, names):
        shortfall = tables[names[0]]["elpd"] - table["elpd"]
        elpd = dict(zip(("elpd", "se"), _total(table["elpd"]), strict=True))
        difference = dict(zip(("elpd_diff", "dse"), _total(shortfall), strict=True))
        rows.append(elpd | difference | {key: table[key].sum() for key in ("p_loo", "unreliable")})
    ranking = pd.DataFrame(rows, pd.Index(names, name="model", tupleize_cols=False))
    tied = ranking["elpd_diff"] < np.maximum(_LEAST_DIFFERENCE, _LEAST_ERRORS * ranking["dse"])
    ranking["verdict"] = np.where(tied, "tie" if tied.sum() > 1 else "best", "worse")
    return ranking


def _total(values: pd.Series) -> tuple[float, float]:
    """The sum over observations, and its standard error."""
    return values.sum(skipna=False), np.sqrt(len(values) * values.var(ddof=0))


def comparable(assessments: Mapping[str, "Assessment"]) -> list[list[str]]:
    """The names, in groups that predict the same observations."""
    groups: list[list[str]] = []
    for name, assessment in assessments.items():
        if not assessment.pointwise.empty:
            for group in groups:
                if not any(_difference(assessments[other], assessment) for other in group):
                    group.append(name)
                    break
            else:
                groups.append([name])
    return groups


def _difference(one: "Assessment", other: "Assessment") -> str | None:
    """Evidence that the outcomes differ. Rival models may well read other predictors."""
    if len(one.pointwise) != len(other.pointwise):
        return f"one has {len(one.pointwise):,} and the other {len(other.pointwise):,}"
    first, second = one.observations, other.observations
    if first.empty or second.empty:
        return None
    for ours, theirs in ((first, second), (second, first)):
        absent = ours["simulated"] & ~ours["digest"].isin(theirs["digest"])
        if absent.any():
            return f"only one reads the values of {ours['column'][absent].iloc[0]!r}"
    for shared in first.merge(second, on="digest").itertuples():
        ours, theirs = shared.early_x, shared.early_y
        if min((ours & ~theirs).mean(), (theirs & ~ours).mean()) > _MOST_SHIFTED:
            return f"they give their values for the rows of {shared.column_x!r} in different orders"
    if first["simulated"].any() and second["simulated"].any():
        return None
    both = first.merge(second, on="column")
    differing = both["column"][both["digest_x"] != both["digest_y"]]
    if len(differing):
        return f"their columns {differing.iloc[0]!r} differ, in values or in order"
    if not first["digest"].isin(second["digest"]).any():
        return f"one reads {', '.join(first['column'])} and the other {', '.join(second['column'])}"
    return None

"""The simulated values beside the exact ones."""

from collections.abc import Mapping, Sequence

import pandas as pd

_COLUMNS = {
    "exact": "study variant mean sd acceptance iat moment_error acceptance_error iat_error cells",
    "approach": "study variant start steps distance error mean",
    "comparison": (
        "study variant start parameter mean mean_mcse exact_mean sd exact_sd rmse rmse_mcse "
        "acceptance acceptance_mcse exact_acceptance iat iat_mcse exact_iat r_hat"
    ),
}


def comparison_tables(
    summary: pd.DataFrame, exact: Sequence[Mapping[str, pd.DataFrame]]
) -> dict[str, pd.DataFrame]:
    tables = {}
    for name in ("exact", "approach"):
        parts = [part[name] for part in exact if len(part[name])]
        empty = pd.DataFrame(columns=_COLUMNS[name].split())
        tables[name] = pd.concat(parts or [empty], ignore_index=True)
    theory = tables["exact"].set_index(["study", "variant"])[["acceptance", "iat"]]
    theory = theory.astype(float).add_prefix("exact_")
    simulated = summary.dropna(subset="exact_mean")
    tables["comparison"] = simulated.join(theory, on=["study", "variant"])
    return {name: table[_COLUMNS[name].split()] for name, table in tables.items()}

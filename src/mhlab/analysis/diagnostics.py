"""Posterior summaries."""

import html
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd

from mhlab.analysis import mixing
from mhlab.analysis.verdict import Verdict, judge
from mhlab.arrays import Floats

QUANTILES = {"q2.5": 0.025, "q5": 0.05, "q50": 0.5, "q95": 0.95, "q97.5": 0.975}
_PRINTED = ["mean", "sd", "q2.5", "q97.5", "mcse_mean", "ess_bulk", "ess_tail", "r_hat"]
_PRINTED += ["converged"]
_FORMATS = {"r_hat": "{:.3f}", "ess_bulk": "{:.0f}", "ess_tail": "{:.0f}", "mcse_mean": "{:.2g}"}


class Summary(pd.DataFrame):  # type: ignore[misc]
    """A DataFrame that prints its main columns whole, where pandas would hide R-hat and ESS.

    The lines in `attrs["notes"]` are shown below it.
    """

    def __repr__(self) -> str:
        if not set(_PRINTED) <= set(self.columns):
            return str(super().__repr__())
        text = self[_PRINTED].to_string(
            formatters={name: form.format for name, form in _FORMATS.items()},
            float_format="{:.5g}".format,
            max_rows=pd.get_option("display.max_rows"),
            index_names=False,
        )
        others = ", ".join(str(name) for name in self.columns if name not in _PRINTED)
        return "\n".join([text, f"Also: {others}", *self.attrs.get("notes", ())])

    def _repr_html_(self) -> str | None:
        table = super()._repr_html_()
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self.attrs.get("notes", ()))
        return table and table + notes


def ess_of_mean(chains: Floats) -> float:
    """For draws of shape (chain, draw). NaN where no chain moves."""
    with np.errstate(all="ignore"):
        return float(mixing.ess_of_means(mixing.standardised(chains[None])[0])[0])


def autocorrelation(chain: Floats) -> Floats:
    if not np.ptp(chain):
        return np.ones_like(chain)
    (covariance,) = mixing.autocovariance(mixing.standardised(chain[None, None])[0])
    return np.asarray(covariance / covariance[0])


def _describe(block: Floats) -> dict[str, Any]:
    chains = np.ascontiguousarray(block, dtype=np.float64)
    with np.errstate(all="ignore"):
        values, scale = mixing.standardised(chains)
        sd = scale * values.std(axis=(1, 2), ddof=int(values[0].size > 1))
        ess_mean, measured = mixing.ess_of_means(values), mixing.measure(values)
        return {
            "mean": chains.mean(axis=(1, 2)),
            "sd": sd,
            "mcse_mean": sd / np.sqrt(ess_mean),
            "ess_mean": ess_mean,
            "ess_bulk": measured.ess_bulk,
            "ess_tail": measured.ess_tail,
            "r_hat": measured.r_hat,
            **dict(zip(QUANTILES, mixing.quantiles(chains, (*QUANTILES.values(),)).T, strict=True)),
        }


def summarise(
    draws: Floats, names: Sequence[str], threads: int | None = None, verdict: Verdict | None = None
) -> pd.DataFrame:
    """A row per quantity, from draws of shape (chain, draw, quantity).

    `verdict` is about the first quantities, the parameters. The rest are derived from them, and
    share it. By default every quantity is a parameter, judged by its draws alone.
    """
    with ThreadPoolExecutor(threads or min(4, os.cpu_count() or 1)) as pool:
        blocks = list(pool.map(_describe, mixing.in_blocks(draws)))
    columns = {key: np.concatenate([block[key] for block in blocks]) for key in blocks[0]}
    verdict = verdict or judge(draws, names)
    derived = (0, len(names) - len(verdict.stuck))
    measured = mixing.Mixing(columns["r_hat"], columns["ess_bulk"], columns["ess_tail"])
    columns["stuck"] = np.pad(verdict.stuck, derived)
    columns["runaway"] = np.pad(verdict.runaway, derived)
    columns["converged"] = verdict.by_quantity(measured.enough)
    return Summary(columns, index=pd.Index(names, name="parameter"))

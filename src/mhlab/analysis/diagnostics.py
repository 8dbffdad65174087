"""Posterior summaries."""

import html
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from mhlab import limits
from mhlab.analysis.convergence import mixing
from mhlab.analysis.convergence.verdict import Verdict, judge, to_within
from mhlab.arrays import Floats
from mhlab.errors import InputError

INTERVAL = 0.95
_LEVELS = (0.025, 0.05, 0.5, 0.95, 0.975)
_DIAGNOSTICS = ["mcse_mean", "ess_bulk", "ess_tail", "r_hat", "converged"]
_FORMATS = {"r_hat": "{:.3f}", "ess_bulk": "{:.0f}", "ess_tail": "{:.0f}", "mcse_mean": "{:.2g}"}


class Summary(pd.DataFrame):  # type: ignore[misc]
    """A DataFrame that prints its main columns whole, where pandas would hide R-hat and ESS.

    The lines in `attrs["notes"]` are shown below it.
    """

    def __repr__(self) -> str:
        printed = ["mean", "sd", *self.attrs.get("interval", ()), *_DIAGNOSTICS]
        if not set(printed) <= set(self.columns):
            return str(super().__repr__())
        table = pd.DataFrame(self[printed])
        for name in ("mean", *self.attrs.get("interval", ())):  # A date may need ten digits.
            table[name] = list(map(partial(to_within, least=5), table[name], table["sd"]))
        text = table.to_string(
            formatters={name: form.format for name, form in _FORMATS.items()},
            float_format="{:.5g}".format,
            max_rows=pd.get_option("display.max_rows"),
            index_names=False,
        )
        others = ", ".join(str(name) for name in self.columns if name not in printed)
        return "\n".join([text, f"Also: {others}", *self.attrs.get("notes", ())])

    def _repr_html_(self) -> str | None:
        table = super()._repr_html_()
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self.attrs.get("notes", ()))
        return table and table + notes


def ess_of_mean(chains: Floats) -> float:
    """For draws of shape (chain, draw). NaN where no chain moves."""
    with np.errstate(all="ignore"):
        return float(mixing.ess_of_means(mixing.standardised(chains[None])[0])[0])


def _describe(levels: tuple[float, ...], block: Floats) -> dict[str, Any]:
    chains = np.ascontiguousarray(block, dtype=np.float64)
    with np.errstate(all="ignore"):
        mean = chains.mean(axis=(1, 2))
        has_moments, has_order = np.isfinite(mean), ~np.isnan(chains).any(axis=(1, 2))
        finite = chains if has_moments.all() else clipped(chains, axis=(1, 2))
        values, scale = mixing.standardised(finite)
        sd = scale * values.std(axis=(1, 2), ddof=int(values[0].size > 1))
        ess_mean, measured = mixing.ess_of_means(values), mixing.measure(values)
        quantiles = mixing.quantiles(chains, levels).T
    quantiles[np.isnan(quantiles)] = -np.inf  # Part of the way from there to a number.
    moments = {"sd": sd, "mcse_mean": sd / np.sqrt(ess_mean), "ess_mean": ess_mean}
    ranks = {"ess_bulk": measured.ess_bulk, "ess_tail": measured.ess_tail, "r_hat": measured.r_hat}
    ranks |= zip(map(_quantile_name, levels), quantiles, strict=True)
    return (
        {"mean": mean}
        | {key: np.where(has_moments, column, np.nan) for key, column in moments.items()}
        | {key: np.where(has_order, column, np.nan) for key, column in ranks.items()}
    )


def clipped(draws: Floats, axis: int | tuple[int, ...]) -> Floats:
    """An infinity becomes the furthest finite value on its side, and so keeps its rank."""
    finite: Any = {"axis": axis, "where": np.isfinite(draws), "keepdims": True}
    least, most = draws.min(initial=np.inf, **finite), draws.max(initial=-np.inf, **finite)
    return np.nan_to_num(np.clip(draws, least, most))


def _quantile_name(level: float) -> str:
    return f"q{100 * level:.10g}"


def summarise(
    draws: Floats,
    names: Sequence[str],
    threads: int | None = None,
    verdict: Verdict | None = None,
    interval: float = INTERVAL,
) -> pd.DataFrame:
    """A row per quantity, from draws of shape (chain, draw, quantity).

    `verdict` is about the first quantities, the parameters. The rest are derived from them, and
    share it. By default every quantity is a parameter, judged by its draws alone.
    """
    if not (isinstance(interval, Real) and 0 < interval < 1):
        raise InputError(f"interval must lie between 0 and 1, such as 0.9; not {interval!r}.")
    ends = round((1 - interval) / 2, 12), round((1 + interval) / 2, 12)
    describe = partial(_describe, tuple(sorted({*_LEVELS, *ends})))
    with ThreadPoolExecutor(threads or min(4, limits.usable_cores())) as pool:
        blocks = list(pool.map(describe, mixing.in_blocks(draws)))
    columns = {key: np.concatenate([block[key] for block in blocks]) for key in blocks[0]}
    verdict = verdict or judge(draws, names)
    derived = (0, len(names) - len(verdict.stuck))
    measured = mixing.Mixing(columns["r_hat"], columns["ess_bulk"], columns["ess_tail"])
    columns["stuck"] = np.pad(verdict.stuck, derived)
    columns["runaway"] = np.pad(verdict.runaway, derived)
    columns["converged"] = verdict.by_quantity(measured.passes())
    table = Summary(columns, index=pd.Index(names, name="parameter"))
    table.attrs["interval"] = [_quantile_name(end) for end in ends]
    return table

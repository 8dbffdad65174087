"""The claims that wang2016 draws from its mixture example."""

import numpy as np
import pandas as pd

from mhlab.analysis.thresholds import MAX_R_HAT
from mhlab.papers.claims.base import ERRORS, Evidence, Finding, agrees, claim, exceeds
from mhlab.pipeline.results import only, select
from mhlab.reports.tables.published import CENTRAL_SHARE
from mhlab.reports.tables.seeds import over_seeds

_SMALL = 0.1
_READINGS = ["beta_2_10", "beta_2_10_prior"]


@claim(
    "W1",
    "3",
    "The uniform independence proposal mixes well from either start.",
    f"(a) R-hat across the starts is at most {MAX_R_HAT}, and (b, c) from each start the RMSE is "
    f"under {_SMALL:.0%} of the posterior sd.",
    see=("wang2016_figure2", "wang2016_comparison"),
)
def uniform_mixes(evidence: Evidence) -> Finding:
    rows = select(evidence.results.tables["summary"], variant="beta_1_1")
    shares, r_hat = rows["rmse"] / rows["exact_sd"], rows["r_hat"].max()
    text = f"R-hat is {r_hat:.3f}, and the RMSE is at most {shares.max():.1%} of the posterior sd."
    return Finding([r_hat <= MAX_R_HAT, *(shares < _SMALL)], text)


@claim(
    "W2",
    "3",
    "The skewed Beta proposal gives a low mean because its chain has not converged. A long run "
    "would cure it.",
    f"(a) R-hat is above {MAX_R_HAT} under both readings; and the exact mean after the longest "
    f"run is within {_SMALL:.0%} of a posterior sd of the uniform prior's posterior mean (b) with "
    "the stated uniform prior and (c) with the proposal as the prior.",
    reading=(
        "The paper takes the likelihood ratio as the M-H ratio, which makes the proposal the "
        "prior, yet it states a uniform prior. With that prior the claim is true."
    ),
    see=("wang2016_figure3", "w2_long_run"),
)
def long_run_cures(evidence: Evidence) -> Finding:
    tables, truth = evidence.results.tables, evidence.exact("beta_1_1")
    r_hats = select(tables["ranking"], variant=_READINGS)["r_hat"]
    approach = select(tables["approach"], variant=_READINGS, start="0")
    longest = approach["steps"].max()
    limits = [only(approach, variant=name, steps=longest)["mean"] for name in _READINGS]
    table = select(evidence.experiments["mean_by_length"], variant=_READINGS)
    table = table.assign(target_mean=[evidence.exact(name)["mean"] for name in table["variant"]])
    text = (
        f"It mixes badly under both readings (R-hat at least {r_hats.min():.2f}). After "
        f"{longest:,} steps the mean is {limits[0]:.3f} with the uniform prior, but "
        f"{limits[1]:.3f} with the proposal as the prior."
    )
    cured = [abs(limit - truth["mean"]) < _SMALL * truth["sd"] for limit in limits]
    return Finding([(r_hats > MAX_R_HAT).all(), *cured], text, {"w2_long_run": table})


@claim(
    "W3",
    "3",
    "The walk works, well with short steps and poorly with long ones, even if candidates outside "
    "the unit interval go unchecked, because their likelihood is smaller.",
    "(a) On the paper's data no chain ends outside the interval, and the long step's RMSE is the "
    f"higher by over {ERRORS} Monte Carlo errors. (b) No chain ends outside on data whose two "
    "counts are even.",
    reading=(
        "We take it that a negative likelihood rejects, and that a positive one counts wherever "
        "it is. Which occurs outside the interval is an accident of the counts' parity."
    ),
    see=("wang2016_figure4",),
)
def unchecked_walk(evidence: Evidence) -> Finding:
    seeds = evidence.side_seeds("out_of_range")
    seeds = seeds[seeds["variant"].str.startswith("unchecked")]
    on_paper_data = seeds["variant"].str.endswith("odd")
    seeds = seeds.assign(
        exact_mean=np.where(on_paper_data, evidence.exact("beta_1_1")["mean"], np.nan)
    )
    table = over_seeds(seeds).set_index("variant")[["seeds", "mean", "rmse", "rmse_mcse"]]
    table["ends_outside"] = (~seeds["last"].between(0, 1)).groupby(seeds["variant"]).mean()
    odd, even = (
        table.filter(like=parity, axis=0)["ends_outside"].mean() for parity in ("odd", "even")
    )
    ordered = exceeds(table.loc["unchecked_a8_odd"], table.loc["unchecked_a1_odd"], "rmse")
    text = (
        f"With odd counts in the two components the likelihood is negative outside, and {odd:.0%} "
        f"of chains leave. With even counts it is positive and grows, and {even:.0%} leave for "
        "good."
    )
    return Finding([odd == 0 and ordered, even == 0], text, {"w3_unchecked": table.reset_index()})


@claim(
    "W4",
    "3",
    "Resetting an out-of-range value to one half is a crude fix.",
    f"The reset walk's mean is biased by over {ERRORS} Monte Carlo errors (a) with the short step "
    "and (b) with the long one.",
    reading=(
        "The paper speaks of resetting the posterior value, and reports no run. We reset the "
        "candidate, and then apply the usual ratio."
    ),
)
def reset_is_crude(evidence: Evidence) -> Finding:
    summary = select(evidence.side_summary("out_of_range"), variant=["reset_a1", "reset_a8"])
    table = select(summary, parameter="theta")[
        ["variant", "mean", "mean_mcse", "exact_mean", "bias"]
    ]
    table = table.assign(
        mass_on_reset_value=select(summary, parameter="on_reset_value")["mean"].to_numpy()
    )
    (_, short), (_, long) = table.iterrows()
    text = (
        f"The means are {short['mean']:.3f} and {long['mean']:.3f}, not "
        f"{short['exact_mean']:.3f}, with {short['mass_on_reset_value']:.0%} and "
        f"{long['mass_on_reset_value']:.0%} of the draws on the reset value."
    )
    return Finding(
        [not agrees(row["bias"], 0, row["mean_mcse"]) for row in (short, long)],
        text,
        {"w4_reset": table},
    )


@claim(
    "W5",
    "3",
    "The logit walk is one chain, whether it is seen on the natural scale or on the logit scale.",
    "Given the same random numbers, the two views agree at every draw, for each of the paper's "
    "step sizes.",
)
def two_views(evidence: Evidence) -> Finding:
    table = evidence.experiments["w5_two_views"]
    text = (
        f"{table['differing_draws'].sum()} of {table['draws'].sum():,} draws differ by more than "
        "rounding."
    )
    return Finding(list(table["differing_draws"] == 0), text, {"w5_two_views": table})


@claim(
    "W6",
    "3",
    "Reparameterising improves the chain.",
    f"The logit walk's exact IAT is lower than the natural walk's by over {_SMALL:.0%} (a) at the "
    "paper's better step for each, and (b) at the best step for each.",
    see=("w6_step_size",),
)
def logit_is_better(evidence: Evidence) -> Finding:
    table = evidence.experiments["w6_step_size"]
    natural, logit = (evidence.exact(name)["iat"] for name in ("walk_a1", "logit_b1"))
    best_natural, best_logit = (
        select(table, scale=scale).nsmallest(1, "iat").squeeze() for scale in ("natural", "logit")
    )
    text = (
        f"As the paper tunes them, the IAT falls from {natural:.1f} to {logit:.1f}. At their best "
        f"the two have {best_natural['iat']:.2f} (a = {best_natural['reach']}) and "
        f"{best_logit['iat']:.2f} (b = {best_logit['reach']})."
    )
    parts = [logit < (1 - _SMALL) * natural, best_logit["iat"] < (1 - _SMALL) * best_natural["iat"]]
    return Finding(parts, text, {"w6_step_size": table})


@claim(
    "W7",
    "3",
    "The smaller sd with the long logit step shows poor mixing, and the tiny step's mean near "
    "the true weight is luck.",
    "(a) Averaged over seeds, the long step lowers the sd by at least half as much as in the "
    "paper. (b) Fewer than half of the seeds give the tiny step a mean as near the true weight "
    "as the paper's.",
    see=("wang2016_figure5", "wang2016_figure6", "published"),
)
def luck(evidence: Evidence) -> Finding:
    seeds, published = (
        evidence.results.studies["wang2016"].seeds,
        evidence.results.tables["published"],
    )
    rows = []
    for variant, start, statistic in (
        ("logit_b1", "0", "sd"),
        ("logit_b10", "0", "sd"),
        ("logit_b001", "1", "mean"),
    ):
        values = select(seeds, variant=variant, start=start)[statistic]
        value = only(published, variant=variant, start=start, statistic=statistic)["published"]
        rows.append((variant, start, statistic, value, values.mean(), values.sem(), values.std()))
    table = pd.DataFrame(
        rows, columns="variant start statistic published average average_mcse spread".split()
    )
    (_, short), (_, long), (_, tiny) = table.iterrows()
    truth = evidence.experiments["fresh_data"]["true_weight"][0]
    as_near = ((values - truth).abs() <= abs(tiny["published"] - truth)).mean()
    text = (
        f"Poor mixing makes the sd {long['spread'] / short['spread']:.1f} times as variable, but "
        f"on average it is {long['average']:.4f} against {short['average']:.4f}. Only "
        f"{as_near:.0%} of seeds give a mean as near as {tiny['published']}."
    )
    lowered = short["average"] - long["average"] >= (short["published"] - long["published"]) / 2
    return Finding([lowered, as_near < 0.5], text, {"w7_luck": table})


@claim(
    "W8",
    "3",
    "The estimates lie below the true weight because of this particular sample.",
    "Over fresh data sets, (a) the exact posterior mean averages to its expected value within "
    f"{ERRORS} Monte Carlo errors, and (b) this sample's lies in their central "
    f"{CENTRAL_SHARE:.0%}.",
    reading=(
        "Our sample is fitted to the paper's means, so this shows that such a sample is "
        "unremarkable."
    ),
    see=("wang2016_figure1",),
)
def sample_explains(evidence: Evidence) -> Finding:
    fresh, ours = evidence.experiments["fresh_data"], evidence.exact("beta_1_1")["mean"]
    means, size, truth = fresh["posterior_mean"], fresh["size"][0], fresh["true_weight"][0]
    count = (evidence.results.data("wang2016")["component"] == 1).sum()
    lower, upper = np.quantile(means, [(1 - CENTRAL_SHARE) / 2, (1 + CENTRAL_SHARE) / 2])
    row = {
        "data_sets": len(fresh),
        "mean": means.mean(),
        "mean_mcse": means.sem(),
        "expected_mean": (size * truth + 1) / (size + 2),
        "lower": lower,
        "upper": upper,
        "this_sample": ours,
        "share_as_low": (fresh["first_component"] <= count).mean(),
        "share_as_low_mcse": (fresh["first_component"] <= count).sem(),
    }
    text = (
        f"Over {len(fresh):,} fresh data sets the posterior mean averages {means.mean():.3f}, and "
        f"{row['share_as_low']:.0%} have {count} or fewer points in the first component."
    )
    parts = [agrees(row["mean"], row["expected_mean"], row["mean_mcse"]), lower <= ours <= upper]
    return Finding(parts, text, {"w8_fresh_data": pd.DataFrame([row])})


CLAIMS = (
    uniform_mixes,
    long_run_cures,
    unchecked_walk,
    reset_is_crude,
    two_views,
    logit_is_better,
    luck,
    sample_explains,
)

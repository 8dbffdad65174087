"""The claims of chen2018."""

import numpy as np
import pandas as pd

from mhlab.papers.claims.base import CLOSE, ERRORS, WORSE, Evidence, Finding, claim, exceeds
from mhlab.pipeline.results import only, select

HISTOGRAM_EDGES = np.linspace(3, 8, 51)
_WALKS = ["walk_normal", "walk_uniform"]
_MATCHED, _MISMATCHED = "independence_normal", "independence_uniform"


@claim(
    "C1",
    "2.2",
    "The matched independence sampler and both walks give nearly the same histogram.",
    "For each of the three, the median over the kept seeds of the total variation distance from "
    f"its histogram to the exact posterior is under {CLOSE}.",
    see=("chen2018_figure1", "chen2018_figure2", "chen2018_figure3"),
)
def histograms(evidence: Evidence) -> Finding:
    rows = []
    for variant in (_MATCHED, *_WALKS):
        glimpse = evidence.results.studies["chen2018"].glimpses[variant]
        assert glimpse.posterior is not None
        edges = np.array([-np.inf, *HISTOGRAM_EDGES, np.inf])
        exact = np.diff(glimpse.posterior.cdf(edges))
        chains = glimpse.draws[0, :, :, 0]
        distances = [np.abs(np.histogram(c, edges)[0] / c.size - exact).sum() / 2 for c in chains]
        rows.append((variant, len(chains), np.median(distances), max(distances)))
    table = pd.DataFrame(rows, columns=["variant", "seeds", "median_distance", "largest_distance"])
    medians = table["median_distance"]
    text = f"Their distances to the exact posterior are {medians.min():.3f} to {medians.max():.3f}."
    return Finding(list(medians < CLOSE), text, {"c1_histograms": table})


@claim(
    "C2",
    "2.1, 3",
    "An independence proposal far from the posterior does badly.",
    f"Against the matched proposal, the uniform one has (a) at least {WORSE} times the exact IAT, "
    f"and (b) started at the sample mean, an RMSE higher by over {ERRORS} Monte Carlo errors.",
    reading="The paper does not give the uniform proposal's range. We take its trace axis.",
    see=("chen2018_comparison",),
)
def mismatch(evidence: Evidence) -> Finding:
    ratio = evidence.exact(_MISMATCHED)["iat"] / evidence.exact(_MATCHED)["iat"]
    far, near = (evidence.simulated(variant, "5.0981") for variant in (_MISMATCHED, _MATCHED))
    text = f"It has {ratio:.1f} times the IAT, and {far['rmse'] / near['rmse']:.1f} times the RMSE."
    return Finding([ratio >= WORSE, exceeds(far, near, "rmse")], text)


@claim(
    "C3",
    "3",
    "Independence sampling is the less efficient, and the random walk cures that.",
    "Both walks have a lower exact IAT than (a) the uniform and (b) the matched independence "
    "sampler.",
    reading=(
        "The authors grant that a matched proposal converges fast, so this judges their general "
        "statement. How it fares from a distant start rests on the start that we assume."
    ),
    see=("chen2018_comparison", "approach"),
)
def walk_is_better(evidence: Evidence) -> Finding:
    matched, mismatched, *walks = (
        evidence.exact(v)["iat"] for v in (_MATCHED, _MISMATCHED, *_WALKS)
    )
    burn_in = evidence.results.studies["chen2018"].study.variants[_MATCHED].burn_in
    tables = evidence.results.tables
    approach = select(tables["approach"], study="chen2018", steps=burn_in)
    table = approach.merge(tables["summary"], on=["study", "variant", "start"])
    table = table.rename(columns={"distance": "distance_after_burn_in"})
    table = table[
        ["variant", "start", "distance_after_burn_in", "stuck_fraction", "rmse", "rmse_mcse"]
    ]
    trapped = only(table, variant=_MATCHED, start="0")["distance_after_burn_in"]
    text = (
        f"The walks' IATs, {walks[0]:.2f} and {walks[1]:.2f}, compare with {mismatched:.1f} for "
        f"the uniform proposal and {matched:.2f} for the matched one. But from the distant start, "
        f"{trapped:.1%} of the matched sampler's chains have not arrived when burn-in ends."
    )
    return Finding([max(walks) < mismatched, max(walks) < matched], text, {"c3_slow_start": table})


@claim(
    "C4",
    "1, 2",
    "The share of heads is close to normal after a few dozen tosses, and simulation shows it.",
    f"The binomial law is within {CLOSE} of the normal in total variation (a) for a fair coin and "
    f"(b) for a biased one; and (c) each simulated probability is within {ERRORS} Monte Carlo "
    "errors of the exact one.",
    reading="The paper describes this and does not run it. The two coins are our choice.",
    see=("c4_coin",),
)
def coin(evidence: Evidence) -> Finding:
    table = evidence.experiments["c4_coin"]
    distances = (table["exact"] - table["normal"]).abs().groupby(
        table["theta"], sort=False
    ).sum() / 2
    common = table[table["exact"] > 1e-4]  # Rarer counts are too few for a normal error.
    errors = (common["simulated"] - common["exact"]).abs() / common["simulated_mcse"]
    found = " and ".join(
        f"{distance:.3f} at theta = {theta}" for theta, distance in distances.items()
    )
    text = f"After {table['tosses'][0]} tosses the distance is {found}."
    return Finding([*(distances < CLOSE), errors.max() <= ERRORS], text, {"c4_coin": table})


CLAIMS = (histograms, mismatch, walk_is_better, coin)

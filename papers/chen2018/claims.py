"""The claims of chen2018."""

import numpy as np
import pandas as pd

from mhlab.arrays import Floats
from mhlab.study.results import Results, only, select
from papers.chen2018.experiments.coin import TOSSES
from papers.chen2018.experiments.far_proposals import MATCHED, UNIFORM
from papers.estimates import average
from papers.judging import (
    ACCURATE,
    CLOSE,
    RUN,
    STATED,
    WORSE,
    Finding,
    above,
    below,
    claim,
    judge_claims,
)
from papers.lookup import dataset, posterior

STUDY = "chen2018"
WALKS = ["walk_normal", "walk_uniform"]
DISTANT, NEAR = "0", "5.0981"
BIN_EDGES = np.array([-np.inf, *np.linspace(3, 8, 51), np.inf])  # Over the paper's axis.


def _iat(results: Results, variant: str) -> float:
    return float(only(results.tables["exact"], study=STUDY, variant=variant)["iat"])


def _histograms(results: Results, variant: str) -> Floats:
    chains = results.outcome(STUDY, variant).kept_chains[..., 0]
    return np.array([np.histogram(chain, BIN_EDGES)[0] / chain.size for chain in chains])


@claim(
    "C1",
    RUN,
    section="2.1, 2.2",
    title="Three different proposals give almost the same histogram",
    statement="The matched independence sampler gives a very satisfactory histogram. The normal "
    "walk gives almost the same one, and the uniform walk also reproduces the posterior.",
    reading="We use bins 0.1 wide, and average over the kept seeds of every start.",
)
def histograms(results: Results) -> Finding:
    exact = np.diff(posterior(results, STUDY, MATCHED).cdf(BIN_EDGES))
    matched, normal, uniform = (_histograms(results, name) for name in (MATCHED, *WALKS))
    pairs = {
        "Distance from the matched sampler's histogram to the posterior": (matched, exact),
        "Distance from the normal walk's histogram to the matched sampler's": (normal, matched),
        "Distance from the uniform walk's histogram to the posterior": (uniform, exact),
    }
    parts = [
        below(test, average(np.abs(first - second).sum(axis=1) / 2), CLOSE)
        for test, (first, second) in pairs.items()
    ]
    largest = max((part.found for part in parts), key=lambda found: found.value)
    return Finding(
        parts,
        f"The largest of the three distances is {largest}.",
        "Histograms that look alike hide a difference in precision: the uniform walk needs "
        f"{_iat(results, WALKS[1]) / _iat(results, MATCHED):.1f} times the steps of the matched "
        "sampler.",
    )


@claim(
    "C2",
    RUN,
    section="2.1, 3",
    title="An independence proposal must be close to the posterior",
    statement="An independence sampler converges fast and is accurate if its proposal is close to "
    "the posterior. If the two differ greatly it does poorly, and may not even converge.",
    reading="The paper does not give its start, so the rule uses numbers that depend on no choice "
    "of ours between starts. Its uniform proposal does converge. To try the last clause we move "
    "the matched proposal away from the posterior, which is our own test.",
)
def mismatch(results: Results) -> Finding:
    experiment = results.experiment(STUDY, "far_proposals")
    simulated = select(results.tables["summary"], study=STUDY)
    errors = experiment["errors"].merge(simulated[["variant", "start", "rmse", "rmse_mcse"]])
    exact = errors.set_index(["variant", "start"])
    ratios = exact.loc[UNIFORM, "exact_rmse"] / exact.loc[MATCHED, "exact_rmse"]
    worst_error = exact.loc[MATCHED, "exact_rmse"].max() / posterior(results, STUDY, MATCHED).sd
    slower = _iat(results, UNIFORM) / _iat(results, MATCHED)
    farthest = experiment["missed"].iloc[-1]
    burn_in = results.studies[STUDY].variants[MATCHED].burn_in
    approach = select(results.tables["approach"], study=STUDY)
    trapped = only(approach, variant=MATCHED, start=DISTANT, steps=burn_in)
    return Finding(
        [
            below("RMSE of the matched proposal in posterior sds, at worst", worst_error, ACCURATE),
            above("IAT of the uniform proposal over the matched one's", slower, WORSE),
            above(
                f"Distance to the posterior at the end of the run, with the proposal "
                f"{farthest['sds_away']:.0f} sds away, from the best start",
                farthest["least_distance"],
                CLOSE,
            ),
        ],
        f"The uniform proposal has {slower:.1f} times the IAT of the matched one, and a proposal "
        f"{farthest['sds_away']:.0f} sds away does not converge within the run.",
        "A close proposal is not enough from a distant start. At μ = 0 the matched sampler waits "
        f"{exact.loc[(MATCHED, DISTANT), 'first_move']:.0f} steps on average for its first move, "
        f"and {trapped['distance']:.1%} of chains are still there when burn-in ends. So the "
        f"uniform proposal's RMSE is {ratios[NEAR]:.1f} times the matched one's from the sample "
        f"mean, but {ratios[DISTANT]:.2f} times from μ = 0.",
        {"c2_errors": errors, "c2_far_proposals": experiment["missed"]},
        caveat="From a distant start, the close proposal has the larger error.",
    )


@claim(
    "C3",
    RUN,
    section="3",
    title="The random walk overcomes the independence sampler's inefficiency",
    statement="Independence sampling is relatively inefficient. The random walk overcomes this, "
    "needs no proposal close to the posterior, and converged fast in both examples.",
    reading="The conclusion speaks of independence sampling in general, so we set the walks "
    "against both of the paper's proposals. The abstract has the narrower form, about a poor "
    "match.",
)
def walk_is_better(results: Results) -> Finding:
    matched, uniform, *walks = (_iat(results, name) for name in (MATCHED, UNIFORM, *WALKS))
    burn_in = results.studies[STUDY].variants[MATCHED].burn_in
    approach = select(results.tables["approach"], study=STUDY)
    arrived = select(approach, variant=WALKS, steps=burn_in)["distance"]
    return Finding(
        [
            below("IAT of the slower walk over the uniform proposal's", max(walks) / uniform, 1),
            below("IAT of the faster walk over the matched proposal's", min(walks) / matched, 1),
            below(
                "The walks' distance to the posterior after burn-in, from the worst start",
                arrived.max(),
                CLOSE,
            ),
        ],
        f"The walks' IATs are {walks[0]:.2f} and {walks[1]:.2f}. That beats the uniform proposal's "
        f"{uniform:.1f}, but not the matched one's {matched:.2f}.",
        "The walk's merit is that it is safe: it needs no knowledge of where the posterior is, and "
        "no start traps it here. A good independence proposal is faster.",
    )


@claim(
    "C4",
    STATED,
    section="1, 2",
    title=f"The share of heads is about normal by {TOSSES} tosses",
    statement=f"Once the number of tosses n is large enough, and {TOSSES} will do, the share of "
    "heads can be taken as normal with mean θ and variance θ(1 - θ)/n. Simulation shows its rough "
    "shape.",
    reading="We judge it at θ = 1/2, the only value that the paper names. That the simulation "
    "agrees with the binomial law tests our code alone, and is not counted.",
)
def coin(results: Results) -> Finding:
    experiment = results.experiment(STUDY, "coin")
    distances = experiment["distances"].set_index("theta")["distance"]
    enough = distances.index[distances < CLOSE]
    return Finding(
        [below("Distance from the binomial law to the normal, at θ = 1/2", distances[0.5], CLOSE)],
        f"For a fair coin the distance is {distances[0.5]:.4f}.",
        f"{TOSSES} tosses suffice for θ from {enough.min()} to {enough.max()}. A more biased coin "
        f"needs more: at θ = 0.1 the distance is {distances[0.1]:.3f}.",
        {"c4_coin": experiment["laws"], "c4_range": experiment["distances"]},
    )


def tables(results: Results) -> dict[str, pd.DataFrame]:
    return {
        **judge_claims(STUDY, (histograms, mismatch, walk_is_better, coin), results),
        "data": pd.DataFrame({"study": STUDY, "y": dataset(results, STUDY).table["y"]}),
        "sensitivity_prior_location": results.experiment(STUDY, "prior_location"),
    }

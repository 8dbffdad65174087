"""The claims that wang2016 makes about its mixture example, in section 3."""

import numpy as np
import pandas as pd
from scipy import stats

from mhlab.arrays import Floats
from mhlab.reports.tables.published import CENTRAL_SHARE
from mhlab.study.results import Results, only, select
from papers.estimates import Estimate, average, in_row, share
from papers.judging import ACCURATE, CLOSE, RUN, STATED, WORSE, Finding, above, below, claim
from papers.lookup import dataset
from papers.wang2016.experiments import escapes
from papers.wang2016.models.wang2016 import SIZE, TRUE_WEIGHT

STUDY = "wang2016"
READINGS = {"beta_2_10": "uniform prior", "beta_2_10_prior": "proposal as the prior"}
RARE = 0.1  # Of chains.


def exact(results: Results, variant: str) -> pd.Series:
    return only(results.tables["exact"], study=STUDY, variant=variant)


def _error(results: Results, variant: str, start: str) -> Estimate:
    """The RMSE of a run's mean, in posterior sds."""
    row = only(results.tables["summary"], study=STUDY, variant=variant, start=start)
    return in_row(row, "rmse") / Estimate(row["exact_sd"])


def _distance(results: Results, variant: str, steps: int) -> float:
    """To the posterior, from the worse start."""
    rows = select(results.tables["approach"], study=STUDY, variant=variant, steps=steps)
    return float(rows["distance"].max())


def _published(results: Results, variant: str, start: str, statistic: str) -> float:
    wanted = {"variant": variant, "start": start, "statistic": statistic}
    return float(only(results.tables["published"], study=STUDY, **wanted)["published"])


@claim(
    "W1",
    RUN,
    section="3",
    title="The uniform independence proposal mixes well",
    statement="With the Beta(1, 1) proposal the chain soon leaves its start and mixes well. It "
    "converges whether it starts at 0 or at 1.",
)
def uniform_mixes(results: Results) -> Finding:
    burn_in = results.studies[STUDY].variants["beta_1_1"].burn_in
    errors = {start: _error(results, "beta_1_1", start) for start in "01"}
    row = exact(results, "beta_1_1")
    return Finding(
        [
            below(
                f"Distance to the posterior after {burn_in} steps, from the worse start",
                _distance(results, "beta_1_1", burn_in),
                CLOSE,
            ),
            *(below(f"RMSE in posterior sds, from {k}", e, ACCURATE) for k, e in errors.items()),
        ],
        f"The chain has arrived when burn-in ends, and its IAT is {row['iat']:.2f}.",
        f"It accepts {row['acceptance']:.0%} of its candidates. Proposing from the prior works "
        f"here because the posterior is still wide, with an sd of {row['sd']:.3f}.",
    )


@claim(
    "W2",
    RUN,
    section="3",
    title="The Beta(2, 10) chain has not converged, but a long run would",
    statement="With the Beta(2, 10) proposal the chain has not converged, and its results do not "
    "convince. Yet the posterior is still its limit, so in principle a long run would estimate it.",
    reading="The section opens by proposing from the prior, and then says that the prior is "
    "uniform. We infer that its M-H ratio is the likelihood ratio, but our copy lacks the formula. "
    "If so, Beta(2, 10) acts as the prior. Each reading is judged against its own posterior.",
)
def long_run_cures(results: Results) -> Finding:
    longest, parts = int(results.tables["approach"]["steps"].max()), []
    for variant, case in READINGS.items():
        parts += [
            above(f"RMSE in posterior sds, from {s}", _error(results, variant, s), ACCURATE, case)
            for s in "01"
        ]
        distance = _distance(results, variant, longest)
        parts.append(below(f"Distance after {longest:,} steps", distance, CLOSE, case))
    uniform, skewed = (exact(results, variant) for variant in READINGS)
    seeds = select(results.experiment(STUDY, "chain_length"), variant=list(READINGS))
    means = seeds.groupby(["variant", "start", "steps"], sort=False)["mean"]
    table = means.agg(mean="mean", mean_mcse="sem", mean_spread="std").reset_index()
    return Finding(
        parts,
        f"The IAT is {uniform['iat']:,.0f} with the uniform prior and {skewed['iat']:,.0f} with "
        "the proposal as the prior. Either chain reaches its own posterior in the end.",
        f"The two limits differ. With the uniform prior the mean tends to {uniform['mean']:.3f}. "
        f"With the proposal as the prior it tends to {skewed['mean']:.3f}: the paper's low means "
        "would then come from the prior, and a longer run would not raise them.",
        {
            "w2_long_run": table.assign(
                target_mean=[exact(results, v)["mean"] for v in table.variant]
            )
        },
        caveat=f"With the proposal as the prior, the chain's mean tends to {skewed['mean']:.3f}, "
        f"and not to {uniform['mean']:.3f}.",
    )


@claim(
    "W3",
    RUN,
    section="3",
    title="The walk works even if its candidates leave [0, 1] unchecked",
    statement="The walk works very well with a = 1 and rather poorly with a = 8, although "
    "candidates leave [0, 1] and the density can turn negative. The chain hardly ever accepts such "
    "a candidate, because it lowers the likelihood.",
    reading="We have not seen the authors' program. In ours a negative likelihood rejects, and a "
    "positive one counts wherever it is. The reason is given without conditions, so we also run "
    f"{escapes.STEPS:,} steps with a = {escapes.REACH:g} on each of {escapes.SAMPLES} fresh "
    "samples.",
)
def unchecked_walk(results: Results) -> Finding:
    posterior, rows = exact(results, "beta_1_1"), []
    for name, variant in results.side_studies["out_of_range"].variants.items():
        if name.startswith("unchecked"):
            outcome = results.outcome("out_of_range", name)
            rows.append(
                {
                    "reach": variant.proposal["step"]["scale"] / 2,
                    "seeds": variant.seeds,
                    **share(np.abs(outcome.last[0, :, 0] - 0.5) > 0.5).columns("ends_outside"),
                }
            )
    table = pd.DataFrame(rows)
    ours = in_row(table.nlargest(1, "ends_outside").iloc[0], "ends_outside")
    fresh = results.experiment(STUDY, "escapes")
    escaping = {row["count"]: in_row(row, "ends_outside") for _, row in fresh.iterrows()}
    of_any, (odd, even) = escaping[escapes.ANY_COUNT], map(str, escapes.COUNTS)
    short, long = exact(results, "walk_a1"), exact(results, "walk_a8")
    means = results.outcome("out_of_range", "unchecked_a1").mean[0, :, 0]
    squared = average(((means - posterior["mean"]) / posterior["sd"]) ** 2)
    return Finding(
        [
            below("RMSE in posterior sds, unchecked, with a = 1", squared.root(), ACCURATE),
            above("IAT with a = 8 over that with a = 1", long["iat"] / short["iat"], WORSE),
            below("Share of chains that end outside, on our data", ours, RARE),
            below("The same, over fresh samples", of_any, RARE),
        ],
        f"On our data the walk behaves as described, and {ours.value:.0%} of chains end outside. "
        f"On fresh samples, {of_any:.0%} do.",
        "It is mostly an accident of parity. Well outside [0, 1], the points of one component all "
        "give negative factors. An odd number of them makes the likelihood negative, which "
        "rejects. An even number makes it positive, and it grows without limit. The walk escapes "
        f"on {escaping[odd]:.0%} of samples with {odd} points in the first component, and on "
        f"{escaping[even]:.0%} of those with {even}. The count is not the whole story, since a "
        "point midway between the components can change the parity. Always reject a candidate "
        "outside the support.",
        {"w3_unchecked": table, "w3_fresh_samples": fresh},
        caveat=f"On {of_any:.0%} of fresh samples the chain leaves [0, 1].",
    )


@claim(
    "W4",
    STATED,
    section="3",
    title="Resetting an out-of-range value to 0.5 is crude",
    statement="To reset a value outside [0, 1] to 0.5 is a rather crude fix. It is better to "
    "reparameterise.",
    reading="The paper speaks of resetting the posterior value, and reports no run. We reset the "
    "candidate, apply the usual ratio, and take crude to mean biased.",
)
def reset_is_crude(results: Results) -> Finding:
    posterior, rows = exact(results, "beta_1_1"), []
    for reach in (1, 8):
        theta, on_reset_value = results.outcome("out_of_range", f"reset_a{reach}").mean[0].T
        rows.append(
            {"reach": reach, "exact_mean": posterior["mean"]}
            | average(theta).columns("mean")
            | average((posterior["mean"] - theta) / posterior["sd"]).columns("shortfall")
            | average(on_reset_value).columns("on_reset_value")
        )
    table = pd.DataFrame(rows)
    (_, short), (_, long) = table.iterrows()
    return Finding(
        [
            above(
                f"Bias in posterior sds, with a = {row['reach']:g}",
                in_row(row, "shortfall"),
                ACCURATE,
            )
            for row in (short, long)
        ],
        f"The mean is {in_row(short, 'mean')} with a = 1 and {in_row(long, 'mean')} with a = 8, "
        f"where it should be {posterior['mean']:.4f}.",
        "The fix is wrong, and a longer run does not help. The reset makes the proposal lopsided, "
        "the ratio does not allow for that, and draws pile up on 0.5 itself.",
        {"w4_reset": table},
    )


@claim(
    "W5",
    STATED,
    section="3",
    title="There are two views of the logit walk",
    statement="The logit walk can be seen as a chain on θ, with a Jacobian in the proposal, or as "
    "a chain on u, with a Jacobian in the target.",
    reading="Our copy lacks both ratios, so we derived them. They are equal by algebra. A run can "
    "only test our code, and so this claim is not counted.",
)
def two_views(results: Results) -> Finding:
    table = results.experiment(STUDY, "demonstrations")["two_views"]
    return Finding(
        [],
        f"Given the same random numbers, {table['differing_draws'].sum()} of "
        f"{table['draws'].sum():,} draws differ by more than rounding.",
        "Either view needs the factor θ(1 - θ). Without it, the chain samples another posterior.",
        {"w5_two_views": table},
    )


@claim(
    "W6",
    RUN,
    section="3",
    title="Reparameterising can improve the chain",
    statement="A walk on the reparameterised scale behaves differently from one on the original "
    "scale, and reparameterising can improve the chain.",
    reading="To show that it can, one case is enough. We take the paper's better increment on "
    "each scale.",
)
def logit_is_better(results: Results) -> Finding:
    table = results.experiment(STUDY, "step_size")
    natural, logit = (exact(results, name)["iat"] for name in ("walk_a1", "logit_b1"))
    best_natural, best_logit = (
        select(table, scale=scale).nsmallest(1, "iat").iloc[0] for scale in ("natural", "logit")
    )
    return Finding(
        [above("IAT with a = 1 over that with b = 1", natural / logit, WORSE)],
        f"The IAT falls from {natural:.1f} with a = 1 to {logit:.2f} with b = 1.",
        "Here the gain comes from the size of the increment, and not from the logit. At their best "
        f"the walks tie, with IATs of {best_natural['iat']:.2f} (a = {best_natural['reach']}) and "
        f"{best_logit['iat']:.2f} (b = {best_logit['reach']}). This posterior is far from both "
        "bounds.",
        {"w6_step_size": table},
        caveat="Once both walks are tuned, they tie.",
    )


@claim(
    "W7",
    RUN,
    section="3",
    title="One good-looking run is no proof of a good chain",
    statement="The run with b = 10 has the smaller sd, 0.0435 against 0.0492. That is no merit, "
    "but a sign of poor mixing. With b = 0.01 the mean 0.7083 is near the true 0.7 by chance, as "
    "that chain mixes very badly.",
)
def luck(results: Results) -> Finding:
    def sds(variant: str) -> Floats:
        return results.outcome(STUDY, variant).sd[..., 0]

    low = _published(results, "logit_b10", "0", "sd")
    lucky = _published(results, "logit_b001", "1", "mean")
    as_low, ever = share(sds("logit_b10")[0] <= low), sds("logit_b1").ravel() <= low
    means = results.outcome(STUDY, "logit_b001").mean[1, :, 0]
    as_near = share(np.abs(means - TRUE_WEIGHT) <= abs(lucky - TRUE_WEIGHT))
    table = pd.DataFrame(
        {"variant": variant, "iat": exact(results, variant)["iat"], "spread": sds(variant).std()}
        | average(sds(variant).ravel()).columns("sd")
        for variant in ("logit_b1", "logit_b10")
    )
    (_, short), (_, long) = table.iterrows()
    return Finding(
        [
            above("IAT with b = 10 over that with b = 1", long["iat"] / short["iat"], WORSE),
            above(f"Chance of an sd of {low} or less: b = 10 less b = 1", as_low - share(ever), 0),
            below(f"Share of chains with b = 0.01 as near 0.7 as {lucky}", as_near, 0.5),
            above("Their RMSE in posterior sds", _error(results, "logit_b001", "1"), ACCURATE),
        ],
        f"An sd so low comes up in {as_low:.1%} of chains with b = 10, and in "
        f"{ever.sum() or 'none'} of {ever.size:,} with b = 1. With b = 0.01, {as_near:.1%} of "
        "chains come as near 0.7.",
        "Poor mixing scatters the sd more than it shrinks it. On average it is "
        f"{in_row(long, 'sd'):.5f} with b = 10, and {in_row(short, 'sd'):.5f} with b = 1. An sd "
        "that is too high is as much a warning.",
        {"w7_luck": table},
    )


@claim(
    "W8",
    RUN,
    section="3",
    title="The estimates fall below 0.7 because of the sample",
    statement="The estimates lie near 0.65, below the true 0.7, mainly because of these particular "
    "100 observations.",
    reading="We fitted our sample to those estimates, so its own mean proves nothing. We ask "
    "whether such a sample is plausible, and whether the prior could explain the gap instead.",
)
def sample_explains(results: Results) -> Finding:
    count = int((dataset(results, STUDY).table["component"] == 1).sum())
    chance = stats.binom.cdf(count, SIZE, TRUE_WEIGHT)
    fresh_means = results.experiment(STUDY, "demonstrations")["fresh_means"]
    fresh, ours = average(fresh_means), exact(results, "beta_1_1")["mean"]
    explained = (Estimate(TRUE_WEIGHT) - fresh) / Estimate(TRUE_WEIGHT - ours)
    row = {"data_sets": len(fresh_means), **fresh.columns("mean"), "our_sample": ours}
    return Finding(
        [
            above(
                f"Chance of {count} or fewer points in the first component",
                chance,
                round((1 - CENTRAL_SHARE) / 2, 6),
            ),
            below("Share of the gap to 0.7 that remains over fresh samples", explained, 0.5),
        ],
        f"{chance:.1%} of samples have {count} or fewer points in the first component. Over "
        f"{len(fresh_means):,} fresh samples the posterior mean averages {fresh}.",
        f"So 0.7 is the wrong yardstick for a sampler. A perfect one would give {ours:.4f} on our "
        "data, and we measure every error from that.",
        {"w8_fresh_data": pd.DataFrame([row | {"chance_as_low": chance}])},
    )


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

"""The general advice in wang2016's first two sections. The paper runs none of it."""

import pandas as pd

from mhlab.study.results import Results, only, select
from papers.estimates import Estimate, average, efficiency, in_row
from papers.judging import ACCURATE, STATED, WORSE, Finding, above, below, claim
from papers.wang2016.claims.example import STUDY, exact
from papers.wang2016.experiments.increments import DIMENSIONS, FREEDOM, LENGTHS
from papers.wang2016.experiments.tails import FAR_OUT, TAIL

ADVISED_IN_ONE, ADVISED_ABOVE_FIVE, SAFE_BAND = 0.45, 0.25, (0.15, 0.5)
NEAR_BEST = 0.85  # Of the best efficiency.
HARDLY_MOVES = 0.01  # An acceptance rate.
# The true mean of each coordinate of the targets in studies/geometry.yaml.
TRUE_MEANS = {"correlated": 0.0, "thin_box": 0.0, "simplex": 1 / 11}


@claim(
    "W9",
    STATED,
    section="2",
    title="Aim for a moderate acceptance rate",
    statement="A higher acceptance rate is not always better. Gelman and others suggest a little "
    "under 0.5 for one parameter and about 0.25 for more than five, though that is only their "
    "advice. With Robert, they suggest keeping it between 0.15 and 0.5.",
    reading="We try a normal walk on a standard normal, and read a little under 0.5 as "
    f"{ADVISED_IN_ONE}. The classic source of such rules is Gelman, Roberts and Gilks (1996).",
)
def acceptance_advice(results: Results) -> Finding:
    table = results.experiment(STUDY, "acceptance")
    kept = table.pivot(index="acceptance", columns="dimension", values="share_of_best")
    one, many = kept.loc[ADVISED_IN_ONE, 1], kept.loc[ADVISED_ABOVE_FIVE, 6:].min()
    at_edges = kept.loc[list(SAFE_BAND)].stack().sort_values()
    (worst_rate, worst_dimension), (worst, next_worst) = at_edges.index[0], at_edges.iloc[:2]
    best = table.loc[table.groupby("dimension")["efficiency"].idxmax()].reset_index(drop=True)
    first, last = best.iloc[0], best.iloc[-1]
    return Finding(
        [
            above(
                f"Share of the best efficiency at {ADVISED_IN_ONE}, in one dimension",
                one,
                NEAR_BEST,
            ),
            above(
                f"The least share at {ADVISED_ABOVE_FIVE}, above five dimensions", many, NEAR_BEST
            ),
            below("IAT at the band's worst rate over the best IAT", 1 / worst, WORSE),
        ],
        f"The advised rates keep at least {min(one, many):.1%} of the best efficiency. The band "
        f"is a little too wide: with d = {worst_dimension}, a rate of {worst_rate} keeps only "
        f"{worst:.0%}. Its edges otherwise keep at least {next_worst:.0%}.",
        f"The best efficiency is {first['efficiency']:.4f} in one dimension, at a rate of "
        f"{first['acceptance']}, and {last['efficiency']:.4f} in {last['dimension']:.0f}, at "
        f"{last['acceptance']}. The peak is flat, so rough tuning will do. But no tuning stops the "
        "walk's cost from growing with the dimension.",
        {"w9_acceptance": table, "w9_best": best.drop(columns="share_of_best")},
    )


@claim(
    "W10",
    STATED,
    section="2",
    title="An independence proposal should cover the target's tails",
    statement="Independence sampling can work well only if the proposal resembles the target and "
    "covers its tails. Where the target far outweighs the proposal, the chain stays for a long "
    "time.",
    reading="Our target is a Student-t with 5 degrees of freedom. A run starts at its centre, and "
    f"estimates the chance of lying beyond ±{TAIL:g}.",
)
def tails(results: Results) -> Finding:
    table = results.experiment(STUDY, "tails")
    light, heavy = select(table, tails="light"), select(table, tails="heavy")
    ratio, wait = light["rmse"].min() / heavy["rmse"].max(), light["wait_far_out"].min()
    steps = results.studies[STUDY].variants["beta_1_1"].steps
    return Finding(
        [
            above("RMSE of the better light tail over the worse heavy one's", ratio, WORSE),
            above(f"Steps to leave x = {FAR_OUT:g} with the better light tail", wait, steps),
        ],
        f"The tail probability is {table['tail_probability'].iloc[0]:.5f}. Light tails estimate it "
        f"with at least {ratio:.1f} times the error of heavy ones.",
        f"The acceptance rate gives no warning: the light-tailed proposals accept at least "
        f"{light['acceptance'].min():.0%}. Mengersen and Tweedie (1996) give the theory.",
        {"w10_tails": table},
    )


@claim(
    "W11",
    STATED,
    section="2",
    title="An increment with sd 1 will usually do, and two modes need more",
    statement="In general the normal increment may have sd 1. If the target has two modes, a "
    "suitably larger sd is advised.",
    reading="The paper may take a parameter of about unit scale for granted. We try sd 1 on a "
    "standard normal and on the paper's own posterior. Our two modes are unit normals at -4 and 4.",
)
def unit_step(results: Results) -> Finding:
    experiment = results.experiment(STUDY, "unit_step")
    one_mode, two_modes = experiment["one_mode"], experiment["two_modes"]
    (_, normal), (_, own) = one_mode.iterrows()
    unit, best = only(two_modes, step_sd=1.0), two_modes.nsmallest(1, "steps_to_cross").iloc[0]
    faster = unit["steps_to_cross"] / best["steps_to_cross"]
    return Finding(
        [
            below("IAT with sd 1 over the tuned IAT, on a standard normal", normal["ratio"], WORSE),
            below("The same, on the paper's own posterior", own["ratio"], WORSE),
            above("Steps to cross with sd 1 over those with the best larger sd", faster, WORSE),
        ],
        f"With sd 1 the walk takes {normal['ratio']:.1f} times a tuned walk's steps on a standard "
        f"normal, but {own['ratio']:.1f} times on the paper's own posterior. It crosses between "
        f"two modes in {unit['steps_to_cross']:,.0f} steps, against {best['steps_to_cross']:.0f} "
        f"with sd {best['step_sd']:g}.",
        "An increment has the units of its parameter, so no one number can suit all. For one "
        "parameter take about 2.4 posterior sds, and for two modes about the gap between them.",
        {"w11_unit_step": one_mode, "w11_bimodal": two_modes},
    )


def _geometry(results: Results) -> pd.DataFrame:
    names, rows = list(results.side_studies["geometry"].variants), []
    outcomes = {name: results.outcome("geometry", name) for name in names}
    for name, outcome in outcomes.items():
        target, _, method = name.partition(".")
        # A target's first variant mixes well, so it gives the scale.
        sd = next(o for n, o in outcomes.items() if n.startswith(target)).sd.mean()
        errors = (outcome.mean[0] - TRUE_MEANS[target]) / sd
        rows.append(
            {"target": target, "method": method, "dimension": errors.shape[1]}
            | average(outcome.acceptance[0]).columns("acceptance")
            | average((errors**2).mean(axis=1)).root().columns("rmse")
            | efficiency(errors, outcome).columns("efficiency")
        )
    return pd.DataFrame(rows)


@claim(
    "W12",
    STATED,
    section="2",
    title="Componentwise updates and hit-and-run have their uses",
    statement="In high dimensions it is hard to draw the whole vector at once, and one can draw "
    "its components one by one instead. Where the space is very restricted and other methods "
    "struggle to explore it, hit-and-run may do fairly well.",
    reading="The paper claims that componentwise updates are feasible, not that they are faster. "
    "We try the same increment in one coordinate and in all 50 of a correlated normal. "
    "Hit-and-run, untuned, meets the best of three walks on a thin slanting box and on a simplex.",
)
def geometry(results: Results) -> Finding:
    table = _geometry(results)

    def over_best_walk(target: str, method: str) -> Estimate:
        rows = select(table, target=target)
        best = rows[rows["method"].str.startswith("walk")].nlargest(1, "efficiency").iloc[0]
        return in_row(only(rows, method=method), "efficiency") / in_row(best, "efficiency")

    sweep, joint = (only(table, method=method) for method in ("componentwise", "joint"))
    box, simplex = (over_best_walk(target, "hit_and_run") for target in ("thin_box", "simplex"))
    return Finding(
        [
            below(
                "Acceptance of the increment in all coordinates",
                in_row(joint, "acceptance"),
                HARDLY_MOVES,
            ),
            below("RMSE in sds, one coordinate at a time", in_row(sweep, "rmse"), ACCURATE),
            above("Hit-and-run's efficiency over the best walk's, in the box", box, 1 / WORSE),
            above("The same, on the simplex", simplex, 1 / WORSE),
        ],
        f"An increment is accepted {sweep['acceptance']:.0%} of the time in one coordinate, and "
        f"{joint['acceptance']:.1%} in all at once. Hit-and-run has {box:.1f} and {simplex:.1f} "
        "times the efficiency of the best walk.",
        "Feasible is not faster. A joint walk also works once its increment is shrunk to suit the "
        "dimension, and componentwise updates then have "
        f"{over_best_walk('correlated', 'componentwise'):.2f} times its efficiency. They gain "
        "where one coordinate is cheaper to evaluate than all, which we did not try.",
        {"w12_geometry": table},
    )


@claim(
    "W13",
    STATED,
    section="1",
    title="Repeated values must be kept",
    statement="M-H generalises rejection sampling. Its repeated values should be kept, because "
    "their frequency corrects for the difference between the proposal and the target.",
    reading="That one method generalises the other is a description, so only the repeats are "
    "tested. Both methods propose from the prior of the mixture example.",
)
def rejection(results: Results) -> Finding:
    posterior = exact(results, "beta_1_1")
    table = results.experiment(STUDY, "demonstrations")["rejection"]
    (_, rejected), (_, chain), (_, dropped) = table.iterrows()
    wrong = abs(in_row(dropped, "sd") / Estimate(posterior["sd"]) - Estimate(1))
    return Finding(
        [above("Relative error of the sd once the repeats are dropped", wrong, ACCURATE)],
        f"Without the repeats the sd is {in_row(dropped, 'sd')}, where it should be "
        f"{posterior['sd']:.5f}.",
        f"With the same proposal M-H accepts {chain['acceptance']:.0%}, and rejection sampling "
        f"{rejected['acceptance']:.0%}. M-H needs no bound on the density, and pays for that with "
        "correlated draws.",
        {"w13_rejection": table.assign(exact_mean=posterior["mean"], exact_sd=posterior["sd"])},
    )


@claim(
    "W14",
    STATED,
    section="2",
    title="A scaled t or a sphere will also do for the increment",
    statement="The walk's increment should in general be normal, uniform on a sphere about the "
    "origin, or a scaled t.",
    reading=f"On a standard normal we set each of the other two against the normal increment, all "
    f"at the best of {len(LENGTHS)} sizes. Our t has {FREEDOM} degrees of freedom in each "
    "coordinate.",
)
def other_increments(results: Results) -> Finding:
    table = results.experiment(STUDY, "increments")

    def tuned(increment: str, dimension: int) -> Estimate:
        rows = select(table, increment=increment, dimension=dimension)
        return in_row(rows.nlargest(1, "efficiency").iloc[0], "efficiency")

    parts = [
        above(
            f"Efficiency of the {increment} over the normal's, with d = {dimension}",
            tuned(increment, dimension) / tuned("normal", dimension),
            1 / WORSE,
        )
        for increment in ("scaled t", "sphere")
        for dimension in DIMENSIONS
    ]
    ratios = sorted((part.found for part in parts), key=lambda ratio: ratio.value)
    return Finding(
        parts,
        f"They have from {ratios[0]:.2f} to {ratios[-1]:.2f} times the normal's efficiency.",
        "The size of the increment matters more than its law. With one parameter a sphere is just "
        "two points, so the chain would keep to a lattice and never reach its target.",
        {"w14_increments": table},
        caveat="A sphere needs at least two parameters.",
    )


CLAIMS = (acceptance_advice, tails, unit_step, geometry, rejection, other_increments)

"""The general advice in wang2016's first two sections. The paper runs none of it."""

import numpy as np
import pandas as pd

from mhlab.papers.claims.base import (
    ERRORS,
    SAFE_BAND,
    USABLE,
    WORSE,
    Evidence,
    Finding,
    agrees,
    claim,
)
from mhlab.pipeline.results import only, select
from mhlab.study.outcome import Outcome
from mhlab.study.spec import Variant

ADVISED_IN_ONE, ADVISED_ABOVE_FIVE = 0.45, 0.25
_NEAR_BEST = 0.85
_IN_A_MODE = 2.0
_OUR_TARGETS = "The paper gives no example, so the targets are our choice."


def _efficiency(variant: Variant, outcome: Outcome) -> dict[str, float]:
    """Independent draws per candidate, from the spread of the seeds' means in all coordinates."""
    means, sds = outcome.mean[0], outcome.sd[0]
    between = means.var(axis=0, ddof=1).mean()
    sweep = len(variant.parameters) if variant.proposal["proposal"] == "componentwise" else 1
    efficiency = ((sds**2).mean() + between) / between / (variant.draws * sweep)
    squares = pd.Series(((means - means.mean(axis=0)) ** 2).mean(axis=1))
    return {
        "acceptance": outcome.acceptance.mean(),
        "efficiency": efficiency,
        "efficiency_mcse": efficiency * squares.sem() / squares.mean(),
        "evaluations_per_candidate": outcome.evaluations.mean() / (variant.steps * sweep + 1),
    }


def _efficiencies(evidence: Evidence, study: str) -> pd.DataFrame:
    variants = evidence.side_studies[study].variants
    rows = [
        {
            "variant": name,
            "dimension": len(variants[name].parameters),
            **_efficiency(variants[name], outcome),
        }
        for name, outcome in evidence.side_outcomes[study].items()
    ]
    return pd.DataFrame(rows)


@claim(
    "W9",
    "2",
    "Aim for an acceptance rate a little under one half in one dimension, and about a quarter "
    "above five. A broad band around these is safe.",
    f"On N(0, I), a normal walk keeps at least {_NEAR_BEST:.0%} of its best efficiency (a) at "
    f"acceptance {ADVISED_IN_ONE} in one dimension and (b) at {ADVISED_ABOVE_FIVE} above five; "
    f"and (c) no rate from {SAFE_BAND[0]} to {SAFE_BAND[1]} costs over {USABLE} times the steps.",
    reading="The authors hedge this advice, and credit it to Gelman and Robert.",
    see=("w9_acceptance",),
)
def acceptance_advice(evidence: Evidence) -> Finding:
    table = _efficiencies(evidence, "acceptance").drop(columns="evaluations_per_candidate")
    table["relative_efficiency"] = table["efficiency"] / table.groupby("dimension")[
        "efficiency"
    ].transform("max")
    curves = dict(iter(table.sort_values("acceptance").groupby("dimension")))

    def kept(dimension: int, rate: float) -> float:
        return float(
            np.interp(
                rate, curves[dimension]["acceptance"], curves[dimension]["relative_efficiency"]
            )
        )

    one, many = kept(1, ADVISED_IN_ONE), min(kept(d, ADVISED_ABOVE_FIVE) for d in curves if d > 5)
    worst = min(kept(dimension, rate) for dimension in curves for rate in SAFE_BAND)
    text = (
        f"The advised rates keep {one:.0%} of the best efficiency in one dimension and at least "
        f"{many:.0%} above five. The band's worst edge keeps {worst:.0%}."
    )
    return Finding(
        [one >= _NEAR_BEST, many >= _NEAR_BEST, worst >= 1 / USABLE], text, {"w9_acceptance": table}
    )


@claim(
    "W10",
    "2",
    "An independence proposal must cover the target's tails.",
    "On a Student-t target, (a) from the centre, each light-tailed proposal's estimate of a tail "
    f"probability varies at least {WORSE} times as much over seeds as each heavy-tailed one's; "
    "and (b) from a start in the tail, some light-tailed chains are stuck there when burn-in "
    "ends, and no heavy-tailed one is.",
    reading=_OUR_TARGETS,
)
def tails(evidence: Evidence) -> Finding:
    table = select(evidence.side_summary("tails"), parameter="in_tail")
    table = table[
        ["variant", "start", "mean", "mean_mcse", "mean_spread", "acceptance", "stuck_fraction"]
    ]
    light, heavy = (table[table["variant"].str.startswith(kind)] for kind in ("light", "heavy"))
    ratio = (
        select(light, start="centre")["mean_spread"].min()
        / select(heavy, start="centre")["mean_spread"].max()
    )
    stuck = select(light, start="tail")["stuck_fraction"]
    text = (
        f"Light tails make the estimate of a tail probability at least {ratio:.1f} times as "
        f"variable. Started in the tail, {stuck.min():.0%} to {stuck.max():.0%} of their chains "
        f"are stuck, against {heavy['stuck_fraction'].max():.0%}."
    )
    parts = [ratio >= WORSE, stuck.min() > 0 and heavy["stuck_fraction"].max() == 0]
    return Finding(
        parts,
        text,
        {
            "w10_tails": table.rename(
                columns={"mean": "tail_probability", "mean_mcse": "mcse", "mean_spread": "spread"}
            )
        },
    )


@claim(
    "W11",
    "2",
    "A normal step with unit sd is a fair default, and a bimodal target needs a larger one.",
    f"(a) A larger step crosses between two modes at least {WORSE} times as often. (b) The unit "
    f"step costs at most {USABLE} times the steps of a tuned one, on N(0, 1) and on both papers' "
    "posteriors.",
    reading=(
        "The default is fair on a parameter of about unit scale, which the paper may take for "
        "granted."
    ),
    see=("w11_bimodal",),
)
def unit_step(evidence: Evidence) -> Finding:
    rows = []
    for name, outcome in evidence.side_outcomes["bimodal"].items():
        chains = outcome.kept_chains[..., 0]
        crossings = pd.Series(
            [np.count_nonzero(np.diff(np.sign(c[np.abs(c) > _IN_A_MODE]))) for c in chains]
        )
        steps = chains.shape[1] / crossings.mean()
        sigma = evidence.side_studies["bimodal"].variants[name].proposal["step"]["scale"]
        rows.append(
            (
                float(sigma),
                outcome.acceptance.mean(),
                steps,
                steps * crossings.sem() / crossings.mean(),
            )
        )
    table = pd.DataFrame(
        rows, columns=["sigma", "acceptance", "steps_to_cross", "steps_to_cross_mcse"]
    )
    unit, best = only(table, sigma=1.0), table.nsmallest(1, "steps_to_cross").squeeze()
    unimodal = evidence.experiments["w11_unit_step"]
    costs = 1 / unimodal.set_index("target")["relative_efficiency"]
    text = (
        f"Crossing takes {unit['steps_to_cross']:,.0f} steps with the unit step, and "
        f"{best['steps_to_cross']:.0f} at sd {best['sigma']:g}. The unit step costs "
        f"{costs['N(0, 1)']:.1f} times a tuned one on N(0, 1), but {costs['wang2016']:.1f} times "
        "on the paper's own posterior."
    )
    parts = [
        best["sigma"] > 1 and unit["steps_to_cross"] >= WORSE * best["steps_to_cross"],
        costs.max() <= USABLE,
    ]
    return Finding(parts, text, {"w11_bimodal": table, "w11_unit_step": unimodal})


@claim(
    "W12",
    "2",
    "Componentwise updates suit high dimensions, and hit-and-run may suit tightly constrained "
    "spaces.",
    f"On each of two targets, the method needs at most {WORSE} times the candidates of the best "
    "of three walks: (a, b) componentwise, (c, d) hit-and-run.",
    reading=(
        f"{_OUR_TARGETS} We take 'suits' as 'is competitive', not as 'wins'. The cost is counted "
        "per candidate: an infeasible one needs no density evaluation, so by evaluations alone a "
        "walk that is nearly always rejected would look best. The table has both counts."
    ),
)
def geometry(evidence: Evidence) -> Finding:
    table = _efficiencies(evidence, "geometry")
    table["efficiency_per_evaluation"] = table["efficiency"] / table.pop(
        "evaluations_per_candidate"
    )
    targets, is_walk = (
        table["variant"].str.partition(".")[0],
        table["variant"].str.contains(".walk", regex=False),
    )
    table["relative_to_best_walk"] = table["efficiency"] / table["efficiency"].where(
        is_walk
    ).groupby(targets).transform("max")
    ratios = table.loc[~is_walk, "relative_to_best_walk"].to_list()
    text = (
        "Against the best walk, componentwise updates have {:.2f} and {:.2f} times the "
        "efficiency on an independent and a correlated normal. Hit-and-run, with no tuning, has "
        "{:.2f} times on a thin box and {:.2f} on a simplex."
    ).format(*ratios)
    return Finding([ratio >= 1 / WORSE for ratio in ratios], text, {"w12_geometry": table})


@claim(
    "W13",
    "1",
    "M-H generalises rejection sampling, and its repeated values must be kept.",
    f"With one envelope, (a) both methods give the exact mean and sd within {ERRORS} Monte Carlo "
    "errors, and M-H accepts at least as often; (b) dropping the repeats biases the sd by more "
    "than that.",
)
def rejection(evidence: Evidence) -> Finding:
    exact, table = evidence.exact("beta_1_1"), evidence.experiments["w13_rejection"]
    (_, rejected), (_, chain), (_, thinned) = table.iterrows()
    right = all(
        agrees(row[m], exact[m], row[f"{m}_mcse"])
        for row in (rejected, chain)
        for m in ("mean", "sd")
    )
    text = (
        f"M-H accepts {chain['acceptance']:.1%} of candidates, and rejection sampling "
        f"{rejected['acceptance']:.1%}. Without the repeats the sd is {thinned['sd']:.4f}, not "
        f"{exact['sd']:.4f}."
    )
    parts = [
        right and chain["acceptance"] >= rejected["acceptance"],
        not agrees(thinned["sd"], exact["sd"], thinned["sd_mcse"]),
    ]
    return Finding(
        parts, text, {"w13_rejection": table.assign(exact_mean=exact["mean"], exact_sd=exact["sd"])}
    )


CLAIMS = (acceptance_advice, tails, unit_step, geometry, rejection)

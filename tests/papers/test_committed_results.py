"""Holds the committed tables to independent values, so that no wrong one is the reference."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from helpers import ERRORS, ROOT, read_table
from scipy import integrate, stats

from mhlab.reports.html import to_html
from papers.wang2016.experiments.acceptance import normal_walk

RESULTS = ROOT / "results"
# Acceptance and IAT, from an independent prototype on an idealised Beta(66, 36) for wang2016.
PROTOTYPE = {
    "independence_normal": (0.823, 2.12),
    "independence_uniform": (0.102, 14.6),
    "walk_normal": (0.467, 4.44),
    "walk_uniform": (0.702, 8.17),
    "beta_1_1": (0.150, 9.65),
    "beta_2_10_prior": (0.0024, 1_270),
    "beta_2_10": (0.00085, 4_700),
    "walk_a1": (0.075, 20.3),
    "walk_a8": (0.0094, 169),
    "logit_b1": (0.330, 4.04),
    "logit_b10": (0.033, 46.9),
    "logit_b001": (0.990, 5_250),
}
SHARP_MEANS = [0.6467, 0.6483, 0.6476, 0.6502]
NOT_STATIONARY = ["beta_2_10_prior", "beta_2_10", "logit_b001"]


def moments(density, lower, upper):
    mass, first, second = (
        integrate.quad(lambda x, k=k: x**k * density(x), lower, upper, epsabs=0)[0]
        for k in range(3)
    )
    return first / mass, np.sqrt(second / mass - (first / mass) ** 2)


def test_exact_moments_follow_from_the_committed_data():
    data, exact = (
        read_table(RESULTS, "data").groupby("study")["y"],
        read_table(RESULTS, "exact").set_index("variant"),
    )
    chen, wang = data.get_group("chen2018"), data.get_group("wang2016")

    def likelihood(theta):
        return np.prod(
            theta * stats.norm.pdf(wang, 6, 0.5) + (1 - theta) * stats.norm.pdf(wang, 9, 0.5)
        )

    for variant, found in {
        "walk_normal": moments(
            lambda mu: stats.t.pdf(mu, 5) * stats.norm.pdf(chen, mu).prod(), 2, 8
        ),
        "logit_b1": moments(likelihood, 0, 1),
        "beta_2_10_prior": moments(lambda t: likelihood(t) * stats.beta.pdf(t, 2, 10), 0, 1),
    }.items():
        np.testing.assert_allclose(
            exact.loc[variant, ["mean", "sd"]].astype(float), found, rtol=2e-5
        )
    assert (exact.loc["walk_normal", "mean"], round(exact.loc["logit_b1", "mean"], 4)) == (
        4.99796,
        0.6466,
    )


def test_exact_acceptance_and_iat_are_within_two_percent_of_the_prototype():
    exact = read_table(RESULTS, "exact").set_index("variant")
    assert list(exact.index) == list(PROTOTYPE)
    np.testing.assert_allclose(exact[["acceptance", "iat"]], list(PROTOTYPE.values()), rtol=0.02)


def test_stationary_chains_agree_with_the_exact_values():
    rows = read_table(RESULTS, "comparison")
    rows = rows[~rows["variant"].isin(NOT_STATIONARY)]
    assert len(rows) == 27
    assert ((rows["mean"] - rows["exact_mean"]).abs() < ERRORS * rows["mean_mcse"]).all()
    rows = rows[rows["variant"] != "auto"]
    assert (
        (rows["acceptance"] - rows["exact_acceptance"]).abs() < ERRORS * rows["acceptance_mcse"]
    ).all()


def test_the_spread_over_seeds_is_what_the_exact_iat_predicts():
    rows = read_table(RESULTS, "summary").merge(
        read_table(RESULTS, "exact"), on="variant", suffixes=("", "_exact")
    )
    trapped = (rows["variant"] == "independence_normal") & (rows["start"] == "0")
    rows = rows[~rows["variant"].isin(NOT_STATIONARY) & ~trapped]
    draws = np.where(rows["study"] == "chen2018", 9_000, 9_900)
    ratio = rows["mean_spread"] / (rows["exact_sd"] * np.sqrt(rows["iat_exact"] / draws))
    assert (np.abs(ratio - 1) < ERRORS / np.sqrt(2 * rows["seeds"])).all()


def test_the_share_stuck_after_burn_in_is_the_exact_one():
    trapped = "variant == 'independence_normal' and start == '0'"
    row = read_table(RESULTS, "summary").query(trapped).squeeze()
    exact = read_table(RESULTS, "approach").query(f"{trapped} and steps == 1000")["distance"].item()
    assert round(exact, 3) == 0.012
    assert abs(row["stuck_fraction"] - exact) < ERRORS * np.sqrt(exact / 1_000)


def test_each_published_verdict_follows_the_rule():
    rows = read_table(RESULTS, "published")
    assert (len(rows), rows["published"].nunique()) == (14, 12)
    inside = rows["published"].between(rows["lower"], rows["upper"])
    assert (rows["verdict"] == np.where(inside, "consistent", "outside")).all()
    marked = read_table(RESULTS, "published_numbers")
    np.testing.assert_array_equal(marked["percentile"], rows["percentile"])
    assert set(marked.dropna(subset="fitted")["published"]) == {*SHARP_MEANS, 0.5987, 0.7083}
    assert list(marked.loc[marked["could_move"], "published"]) == [0.0492]


def test_only_our_count_fits_the_sharp_means_and_each_count_centres_on_its_beta():
    rows = read_table(RESULTS, "sensitivity_count")
    rows = rows[rows["published"].isin(SHARP_MEANS)]
    fits = (rows["verdict"] == "consistent").groupby(rows["count"]).all()
    assert fits.to_dict() == {63: False, 64: False, 65: True, 66: False, 67: False}
    # A central 99% is 5.15 sds wide, and a median's error is 1.25 times a mean's.
    error = 1.25 * (rows["upper"] - rows["lower"]) / 5.15 / np.sqrt(rows["seeds"])
    assert ((rows["median"] - (rows["count"] + 1) / 102).abs() < 0.0005 + ERRORS * error).all()


def test_the_range_of_a_well_mixed_mean_shrinks_with_the_length_as_its_iat_predicts():
    rows = read_table(RESULTS, "sensitivity_chain_length").query("published == 0.6476")
    expected = 5.15 * 0.0472 * np.sqrt(4.04 / (rows["steps"] - 100))
    error = np.hypot(rows["lower_mcse"], rows["upper_mcse"])
    assert list(rows["steps"]) == [500, 1_000, 2_000, 5_000, 10_000, 20_000]
    assert ((rows["upper"] - rows["lower"] - expected).abs() < ERRORS * error).all()


def test_the_papers_twelve_variants_are_as_in_the_first_release():
    first = pd.read_csv(Path(__file__).with_name("summary_of_the_first_release.csv"), dtype=str)
    now = pd.read_csv(RESULTS / "tables/summary.csv", dtype=str).query("variant != 'auto'")
    assert first["variant"].nunique() == 12
    pd.testing.assert_frame_equal(now.reset_index(drop=True), first)


def test_every_claim_has_its_verdict():
    table = read_table(RESULTS, "claims")
    assert table.groupby("verdict")["claim"].agg(" ".join).to_dict() == {
        "holds": "C1 C2 C4 W1 W2 W4 W6 W7 W8 W10 W12 W13 W14",
        "partly": "C3 W3 W9 W11",
        "true by algebra": "W5",
    }
    (readings,) = table["by_reading"].dropna()
    assert readings == "holds (uniform prior); holds (proposal as the prior)"


def test_no_part_of_a_rule_is_near_its_threshold():
    """Two errors more than the rule asks for, so that other seeds leave it decided too."""
    parts = read_table(RESULTS, "claim_parts").dropna(subset="found_mcse")
    assert ((parts["found"] - parts["threshold"]).abs() > 6 * parts["found_mcse"]).all()


def test_the_exact_rmse_of_a_run_agrees_with_the_seeds_and_with_a_geometric_wait():
    rows = read_table(RESULTS, "c2_errors")
    assert ((rows["rmse"] - rows["exact_rmse"]).abs() < ERRORS * rows["rmse_mcse"]).all()
    # The matched proposal is the likelihood, so a move from 0 is accepted by the prior's ratio.
    leaves = stats.norm(5.0981, 0.1**0.5).expect(lambda mu: (1 + mu**2 / 5) ** -3)
    stays = (1 - leaves) ** 1_000 * (2 / leaves**2) * (5 / 9_000) ** 2
    expected = [1 / leaves, np.sqrt(stays + 2.12 * 0.318**2 / 9_000)]
    np.testing.assert_allclose(list(rows.loc[0, ["first_move", "exact_rmse"]]), expected, rtol=0.01)


def test_the_exact_evidence_has_the_known_values():
    coins = read_table(RESULTS, "c4_range").query("distance < 0.05")["theta"]
    assert (coins.min(), coins.max()) == (0.14, 0.86)
    centred = read_table(RESULTS, "sensitivity_prior_location").iloc[1]
    assert list(centred[["mean", "sd"]].round(4)) == [5.0881, 0.2997]
    best = read_table(RESULTS, "w6_step_size").groupby("scale")["iat"].min()
    assert list(best.round(1)) == [3.6, 3.6]
    tails = read_table(RESULTS, "w10_tails")["tail_probability"]
    np.testing.assert_allclose(tails, 2 * stats.t.sf(4, 5), rtol=1e-5)
    assert round(read_table(RESULTS, "w8_fresh_data")["chance_as_low"].item(), 3) == 0.163


def test_the_acceptance_curve_in_one_dimension_is_the_closed_form():
    rows = read_table(RESULTS, "w9_acceptance").query("dimension == 1").set_index("acceptance")
    np.testing.assert_allclose(rows.index, 2 / np.pi * np.arctan(2 / rows["step_sd"]), rtol=1e-4)
    np.testing.assert_allclose(rows.loc[[0.44, 0.36], "efficiency"], [0.227, 0.215], atol=0.002)


def test_the_reset_walk_has_the_prototypes_bias():
    rows = read_table(RESULTS, "w4_reset")
    # The prototype's posterior mean is 0.0005 higher, and it gives three decimals.
    assert ((rows["mean"] - [0.635, 0.564]).abs() < 0.001 + ERRORS * rows["mean_mcse"]).all()
    assert list(read_table(RESULTS, "w3_unchecked")["ends_outside"]) == [0, 0]


def test_the_unchecked_walk_escapes_as_often_as_in_an_independent_run():
    rows = read_table(RESULTS, "w3_fresh_samples")
    independent = np.array([0.25, 0.94, 0.54])  # Also from 400 samples each, so as uncertain.
    assert list(rows["count"]) == ["65", "70", "any"]
    error = np.sqrt(2) * rows["ends_outside_mcse"]
    assert ((rows["ends_outside"] - independent).abs() < ERRORS * error).all()


def test_the_simulated_normal_increments_have_their_exact_efficiency():
    for row in read_table(RESULTS, "w14_increments").query("increment == 'normal'").itertuples():
        acceptance, iat = normal_walk(row.dimension, row.length / row.dimension**0.5)
        assert abs(row.acceptance - acceptance) < ERRORS * row.acceptance_mcse
        assert abs(row.efficiency - 1 / iat) < ERRORS * row.efficiency_mcse


def test_the_raced_walks_have_the_efficiency_that_exact_analysis_gives():
    rows = read_table(RESULTS, "which_proposal")
    rows = rows[(rows["method"] == "walk") & rows["target"].str.startswith("normal")]
    assert list(rows["dimension"]) == [1, 3, 10, 30, 100]
    for row in rows.itertuples():
        acceptance, iat = normal_walk(row.dimension, row.scale)
        assert abs(row.acceptance - acceptance) < ERRORS * row.acceptance_mcse
        assert abs(row.for_mean - 0.9 / iat) < ERRORS * row.for_mean_mcse  # Less burn-in.


def test_the_advice_names_the_best_proposal_that_explored_each_target():
    raced = read_table(RESULTS, "which_proposal").query("explored")
    best = raced.loc[raced.groupby("target", sort=False)["ess_per_cost"].idxmax()]
    for row, advice in zip(
        best.itertuples(), read_table(RESULTS, "advice").itertuples(), strict=True
    ):
        assert row.method in advice.use.split()
        assert (row.target, row.ess_per_cost) == (advice.target, advice.ess_per_cost)


def test_every_candidate_costs_and_a_slow_chain_is_not_called_discordant():
    ranking = read_table(RESULTS, "ranking").set_index("variant")
    assert ranking.loc["walk_a8", "ess_per_cost"] < ranking.loc["walk_a1", "ess_per_cost"] / 4
    assert ranking.loc["walk_a8", "reason"] == "too few effective draws"


def test_the_report_has_no_dead_anchor_and_no_column_name_for_a_heading():
    text = (RESULTS / "README.md").read_text(encoding="utf-8")
    html = to_html(text, RESULTS)
    assert set(re.findall(r'href="#([^"]+)"', html)) <= set(re.findall(r' id="([^"]+)"', html))
    assert not [name for name in re.findall(r"<th[^>]*>([^<]*)", html) if "_" in name]
    assert html.count('display="block"') == text.count("$$") / 2 > 0
    numbers = re.findall(r"\*\*Figure (\d+)\.", text)
    assert numbers == [str(n + 1) for n in range(html.count("<img "))]
    assert not re.search(r"\bnan\b|\bNone\b(?! of)", text)


def test_the_report_links_only_to_files_that_exist_and_shows_every_figure():
    links = set(re.findall(r"\]\(([^#)]+)\)", (RESULTS / "README.md").read_text(encoding="utf-8")))
    assert all((RESULTS / link).exists() for link in links if not link.startswith("https://"))
    assert {f"figures/{path.name}" for path in RESULTS.glob("figures/*.png")} <= links

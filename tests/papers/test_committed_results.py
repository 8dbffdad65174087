"""Holds the committed tables to independent values, so that no wrong one is the reference."""

import re

import numpy as np
import pandas as pd
import pytest
from helpers import ERRORS, ROOT, read_table
from scipy import integrate, stats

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
    row = read_table(RESULTS, "c3_slow_start").iloc[0]
    exact = row["distance_after_burn_in"]
    assert round(exact, 3) == 0.012
    assert abs(row["stuck_fraction"] - exact) < ERRORS * np.sqrt(exact / 1_000)


def test_each_published_verdict_follows_the_rule():
    rows = read_table(RESULTS, "published")
    assert (len(rows), rows["published"].nunique()) == (14, 12)
    inside = rows["published"].between(rows["lower"], rows["upper"])
    assert (rows["verdict"] == np.where(inside, "consistent", "outside")).all()
    by_length = read_table(RESULTS, "sensitivity_chain_length").query("steps == 10000")
    np.testing.assert_allclose(by_length["percentile"], rows["percentile"])


@pytest.mark.parametrize(
    ("verdict", "claims"), [("holds", "C1 C2 W1 W4 W5 W8 W9"), ("partly", "C3 W2 W3 W6 W7")]
)
def test_the_claims_fall_as_the_prototype_found(verdict, claims):
    table = read_table(RESULTS, "claims").set_index("claim")
    assert len(table) == 17
    assert set(table.loc[claims.split(), "verdict"]) == {verdict}


def test_the_simulated_acceptance_on_a_normal_is_the_closed_form():
    rows = read_table(RESULTS, "w9_acceptance").query("dimension == 1")
    sigma = pd.to_numeric(rows["variant"].str.removeprefix("d1_length"))
    # Accepts are correlated, so allow twice the binomial error of 1,200 seeds of 4,000 draws.
    assert (
        np.abs(rows["acceptance"] - 2 / np.pi * np.arctan(2 / sigma)) < ERRORS / np.sqrt(4.8e6)
    ).all()


def test_the_report_links_only_to_files_that_exist_and_shows_every_figure():
    links = set(re.findall(r"\]\(([^#)]+)\)", (RESULTS / "README.md").read_text(encoding="utf-8")))
    assert all((RESULTS / link).exists() for link in links)
    assert {f"figures/{path.name}" for path in RESULTS.glob("figures/*.png")} <= links

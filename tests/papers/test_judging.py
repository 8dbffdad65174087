"""Verdicts, errors and the report's counts, on made-up inputs."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from helpers import ERRORS

from mhlab.study.spec import Published
from papers.estimates import Estimate, average, efficiency, share
from papers.judging import RUN, Finding, above, below, claim, judge_claims, verdict
from papers.other_seeds import changes, is_stable
from papers.published import by_number, place

MET, NOT_MET = above("a", 2, 1), below("b", 2, 1)
NOISY = above("c", Estimate(1.39, 0.1), 1)


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ([MET, below("d", Estimate(0.59, 0.1), 1)], "holds"),
        ([MET, NOT_MET], "partly"),
        ([NOT_MET, above("d", Estimate(0.59, 0.1), 1)], "fails"),
        ([MET, NOISY], "undecided"),
        ([above("d", np.nan, 1)], "undecided"),
        ([], "true by algebra"),
    ],
)
def test_a_verdict_follows_its_parts_and_never_their_noise(parts, expected):
    assert verdict(parts) == expected


def test_each_reading_gets_its_own_verdict():
    parts = [above("a", 2, 1, "one way"), above("a", 0, 1, "another")]
    made = claim("X1", RUN, section="1", title="T", statement="S")(lambda _: Finding(parts, "", ""))
    (row,) = judge_claims("paper", [made], None)["claims"].itertuples()
    assert (row.verdict, row.by_reading) == ("partly", "holds (one way); fails (another)")


def test_an_event_that_was_never_seen_still_has_an_error():
    assert below("a", share(np.zeros(10, bool)), 0.1).outcome == "undecided"
    assert below("a", share(np.zeros(1_000, bool)), 0.1).outcome == "met"


def test_the_error_of_a_ratio_is_its_spread_over_repeats():
    rng, repeats = np.random.default_rng(0), 1_000
    ratios = [
        (average(rng.normal(4, 2, 100)) / average(rng.normal(2, 1, 100))).root()
        for _ in range(repeats)
    ]
    spread, stated = np.std([r.value for r in ratios]), np.mean([r.mcse for r in ratios])
    assert abs(spread / stated - 1) < ERRORS / np.sqrt(2 * repeats)


def test_independent_draws_have_an_efficiency_of_one_and_a_missed_mode_next_to_none():
    means = np.random.default_rng(0).normal(size=(400, 100, 3)).mean(axis=1)
    outcome = SimpleNamespace(cost=np.full((1, 400), 100))
    found = efficiency(means, outcome)
    assert abs(found.value - 1) < ERRORS * found.mcse
    assert efficiency(means + 1, outcome).value < 0.011


@pytest.mark.parametrize("size", [150, 1_000])
def test_only_a_number_near_an_edge_could_move(size):
    values = np.random.default_rng(0).normal(size=size)
    seeds = pd.DataFrame({"variant": "v", "start": "s", "parameter": "x", "mean": values})
    entries = [Published("1", "v", "s", "x", "mean", value) for value in (0.0, 2.58, -6.0, -2.58)]
    table = place(seeds, entries)
    assert list(table["could_move"]) == [False, True, False, True]
    assert list(table["verdict"][[0, 2]]) == ["consistent", "outside"]


def test_a_number_with_two_readings_counts_once_and_must_pass_both():
    same = {"figure": "3", "start": "0", "statistic": "mean", "published": 0.59}
    table = pd.DataFrame(same | {"verdict": ["consistent", "outside"]})
    assert list(by_number(table)["consistent"]) == [False]


@pytest.mark.parametrize(
    ("part", "numbers", "stable"),
    [("met", "ab", True), ("met", "xb", True), ("met", "ax", False), ("undecided", "ab", False)],
)
def test_other_seeds_may_move_only_the_numbers_that_the_report_names(
    tmp_path, part, numbers, stable
):
    for folder, outcome, verdicts in (("old", "met", "ab"), ("new", part, numbers)):
        (tmp_path / folder).mkdir()
        for name, columns in {
            "claim_parts": {"outcome": [outcome]},
            "published_numbers": {"verdict": list(verdicts), "could_move": [True, False]},
            "advice": {"use": [folder]},
        }.items():
            pd.DataFrame(columns).to_csv(tmp_path / folder / f"{name}.csv")
    assert is_stable(changes(tmp_path / "old", tmp_path / "new")) == stable

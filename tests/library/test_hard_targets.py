"""The default settings may fail on a hard target, but may not vouch for a wrong answer."""

from collections import Counter
from dataclasses import replace

import pytest
from hard_targets import TARGETS, outcome


def test_a_wrong_answer_would_be_noticed():
    target = TARGETS["lognormal"]
    assert outcome(target, 0) == "right"
    assert outcome(replace(target, means=[1.1 * target.means[0]]), 0) == "wrong"


@pytest.mark.long
def test_at_most_one_run_in_a_hundred_is_converged_and_wrong():
    runs = {(name, seed): outcome(TARGETS[name], seed) for name in TARGETS for seed in range(7)}
    counts = Counter(runs.values())
    assert counts["wrong"] <= len(runs) / 100, [run for run in runs if runs[run] == "wrong"]
    proper = sum(TARGETS[name].means is not None for name, _ in runs)
    assert counts["right"] >= proper / 3  # A verdict that failed every run would be no use.

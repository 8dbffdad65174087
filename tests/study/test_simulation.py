"""The jobs of a study repeat one search and find one length, however the seeds are split."""

import numpy as np
import pytest

from mhlab.analysis.running import length
from mhlab.study.loading import load_study
from mhlab.study.outcome import Outcome
from mhlab.study.simulation import simulate

MODEL = """import numpy as np
def log_density(a): return np.logaddexp(-0.5 * a**2, -0.5 * (a - 20) ** 2)
"""


def variant_with(folder, settings=""):
    (folder / "model.py").write_text(MODEL)
    (folder / "study.yaml").write_text("model: model.py\nparameters: {a: {}}\n" + settings)
    return load_study(folder / "study.yaml").variants["auto"]


@pytest.mark.parametrize("costly", [False, True])
def test_batches_and_threads_change_nothing(tmp_path, monkeypatch, costly):
    if costly:
        monkeypatch.setattr(length, "_COSTLY", 0)
    variant = variant_with(tmp_path)
    whole = simulate(variant, None, range(4), 1)
    joined = Outcome.join([simulate(variant, None, part, 2) for part in (range(1), range(1, 4))])
    np.testing.assert_array_equal(whole.kept, joined.kept)
    assert whole.reports == joined.reports
    assert len(whole.reports[0].modes) == 2
    burn_in, draws = whole.first_burn_in.shape[1], whole.kept.shape[2]
    assert (burn_in == 300 and draws < 3_000) if costly else (burn_in, draws) == (2_000, 18_000)


def test_steps_that_are_given_are_taken(tmp_path, monkeypatch):
    monkeypatch.setattr(length, "_COSTLY", 0)
    assert simulate(variant_with(tmp_path, "steps: 5000"), None, range(1), 1).kept.shape[2] == 4_500

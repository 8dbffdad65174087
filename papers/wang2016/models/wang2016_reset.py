"""Wrong on purpose: a candidate outside [0, 1] becomes 0.5, and the usual ratio judges it."""

import numpy as np

import mhlab
from papers.wang2016.models import wang2016

prepare, log_density = wang2016.prepare, wang2016.log_density


class ResetWalk(mhlab.Proposal):
    symmetric = True  # It is not, and that is the fault.

    def __init__(self, reach):
        self.reach = reach

    def noise(self, rng, count, dimension):
        return rng.uniform(-self.reach, self.reach, (count, dimension))

    def propose(self, x, noise):
        candidate = x + noise
        return np.where((candidate < 0) | (candidate > 1), 0.5, candidate)


def derived(x, data):
    return {"on_reset_value": x[0] == 0.5}

"""wang2016, with the Beta(2, 10) proposal taken as the prior too."""

import numpy as np

from papers.wang2016.models import wang2016

prepare = wang2016.prepare


def log_density(x, data):
    return wang2016.log_density(x, data) + np.log(x[0]) + 9 * np.log1p(-x[0])

"""chen2018, with the prior centred on the value that generated the data."""

import chen2018

prepare = chen2018.prepare


def log_density(x, data):
    return chen2018.log_density(x, data, prior_location=5.0)

def log_density(x, data):
    return -0.5 * (((data.wear - x[0] * data.years) / 0.5) ** 2).sum()


def derived(x, data):
    return {"years_to_10": 10 / x[0]}

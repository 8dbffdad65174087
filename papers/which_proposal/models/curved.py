"""A banana: `along` is standard normal, and `across` follows its square, with normal noise."""

NOISE_SD = 1.0
SPREAD = (2 + NOISE_SD**2) ** 0.5  # The sd of along^2 plus the noise, by which `across` is divided.
# A chi-square with one degree of freedom has the central moments 2 and 60.
KURTOSIS = (60 + 6 * 2 * NOISE_SD**2 + 3 * NOISE_SD**4) / SPREAD**4


def log_density(along, across):
    noise = SPREAD * across - (along**2 - 1)
    return -0.5 * along**2 - 0.5 * (noise / NOISE_SD) ** 2

"""For `auto`, until it uses `HamiltonianWarmUp`."""

from mhlab.arrays import Floats


class Metric:
    @staticmethod
    def of_factor(factor: Floats) -> Floats:
        return factor

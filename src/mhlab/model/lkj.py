"""`mhlab.lkj`: the usual prior of a correlation matrix, which SciPy lacks."""

import math
from typing import Any

import numpy as np
from scipy import special

from mhlab.errors import InputError
from mhlab.model.kinds import TYPING_SLACK


class LKJ:
    """The distribution of Lewandowski, Kurowicka & Joe (2009) over correlation matrices.

    Its density is proportional to det(R) ** (eta - 1). With `eta` = 1 it is uniform, and a larger
    `eta` favours weaker correlations. It is normalised over the entries above the diagonal, so
    `eta` may be a parameter too.
    """

    def logpdf(self, matrix: Any, eta: Any = 1.0) -> Any:
        """The log density: -inf if `matrix` is no correlation matrix, and NaN unless `eta` > 0."""
        matrix = np.asarray(matrix, dtype=float)
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
            raise InputError(f"lkj takes one square matrix, not the shape {matrix.shape}.")
        try:
            log_determinant = 2 * np.sum(np.log(np.diag(np.linalg.cholesky(matrix))))
        except np.linalg.LinAlgError:
            return -np.inf
        # So many partial correlations are each Beta(c, c) on (-1, 1), and all are independent.
        counts = np.arange(1, len(matrix))
        c = eta + (counts - 1) / 2
        log_mass = np.sum(counts * ((2 * c - 1) * math.log(2) + special.betaln(c, c)))
        mirrored = np.where(np.eye(len(matrix), dtype=bool), 1.0, matrix.T)
        is_inside = np.all(np.abs(matrix - mirrored) <= TYPING_SLACK)
        inside = np.where(is_inside, (eta - 1) * log_determinant - log_mass, -np.inf)
        return np.where(eta > 0, inside, np.nan)[()]

    def pdf(self, matrix: Any, eta: Any = 1.0) -> Any:
        """The density."""
        return np.exp(self.logpdf(matrix, eta))


lkj = LKJ()

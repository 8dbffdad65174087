"""scipy.special, traced, against SciPy itself over the whole range."""

import math

import numpy as np
import pytest
from compiler.compiling import check_gradient, check_values, traced
from scipy import special

import mhlab.compiler.rules.scipy.special  # noqa: F401  It fills the table.
from mhlab.compiler.graph.primitives import PRIMITIVES, CFunction

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
TABLE = {
    function.__name__: entry
    for function, entry in PRIMITIVES.items()
    if isinstance(function, np.ufunc) and getattr(special, function.__name__, 0) is function
}
EDGES = [0.0, 1.0, -1.0, 0.5, -30.0, -37.5, 709.0, -745.0, np.inf, -np.inf, np.nan]


def is_scipys_own_code(entry):
    return isinstance(entry.code, CFunction) and entry.code.address is not None


@pytest.mark.parametrize("name", TABLE)
def test_values_are_scipys_everywhere(name):
    function, rng = TABLE[name].function, np.random.default_rng(0)
    if is_scipys_own_code(TABLE[name]):  # This shows that the right one is called.
        points = rng.uniform(-0.2, 1.5, (40, function.nin))
    else:
        shape = (6_000, function.nin)
        points = np.exp(rng.normal(size=shape) * rng.choice([1, 3, 40], shape))
        points *= rng.choice([1, -1], shape)
        points = np.where(rng.random(shape) < 0.1, rng.choice(EDGES, shape), points)
    found = traced(lambda x, _: function(*x), function.nin)(points)[:, 0]
    np.testing.assert_allclose(found, function(*points.T), 1e-12, 1e-300)


@pytest.mark.parametrize("name", TABLE)
def test_derivatives_match_finite_differences(name):
    entry = TABLE[name]
    points = np.random.default_rng(0).uniform(0.05, 0.95, (6, entry.function.nin))
    points[3:, 0] *= 1 if name in ("logit", "ndtri", "erfinv", "erfcinv") else 20
    points *= -1 if name == "ndtri_exp" else 1
    check_gradient(lambda x, _: entry.function(*x), points)


@pytest.mark.parametrize(
    ("model", "point", "derivative"),
    [
        (lambda x, _: special.log_expit(x[0]), 0.0, 0.5),
        (lambda x, _: special.log_expit(x[0]), -800.0, 1.0),
        (lambda x, _: special.log_ndtr(x[0]), -1e9, 1e9),
        (lambda x, _: special.log_ndtr(x[0]), 30.0, math.exp(-450) / math.sqrt(2 * math.pi)),
        (lambda x, _: special.betaln(x[0], 0.5), 1e14, -0.5e-14),
        (lambda x, _: special.xlogy(0, x[0]), 0.0, 0.0),
    ],
)
def test_derivatives_where_differences_fail(model, point, derivative):
    found = traced(model, 1, gradient=True)(np.array([[point]]), vector_size=1)[0, 0]
    assert found == pytest.approx(derivative, rel=1e-10, abs=0)


@pytest.mark.parametrize(
    ("function", "point", "derivative"),
    [
        (special.digamma, -2.5, special.polygamma(1, -2.5)),
        (special.exp1, 1e-30, -1e30),
        (special.j0, 1e4, -special.j1(1e4)),
        (lambda power: special.boxcox(3.0, power), 0.0, math.log(3) ** 2 / 2),
    ],
)
def test_a_central_difference_suits_its_step_to_the_operand(function, point, derivative):
    routine = traced(lambda x, _: function(x[0]), 1, gradient=True)
    assert routine(np.array([[point]]), vector_size=1)[0, 0] == pytest.approx(derivative, rel=1e-6)


def test_math_and_functions_made_of_others():
    def model(x, _):
        total = math.lgamma(abs(x[0])) + math.gamma(x[1]) + math.erf(x[2]) + math.erfc(x[3])
        total += special.comb(3 + x[0], 2) + special.factorial(x[1])
        return total + special.multigammaln(3 + x[0] ** 2, 3) + special.softplus(x[1])

    check_values(model)
    check_gradient(model)

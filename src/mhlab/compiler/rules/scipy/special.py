"""`scipy.special` as primitives, with their derivatives.

Each is SciPy's own compiled function, unless a formula that vectorises is as accurate everywhere.
"""

import math
from collections.abc import Callable
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np
from scipy import special as sp

from mhlab.compiler.graph.primitives import PRIMITIVES, CFunction, Formula, primitive
from mhlab.compiler.rules.scipy.insides import special_address
from mhlab.compiler.rules.stats.formulas import numbers
from mhlab.compiler.tracing.arithmetic import like_math
from mhlab.compiler.tracing.registry import replaces
from mhlab.compiler.tracing.symbol import defer_if, lift

_ROOT_2PI = math.sqrt(2 * math.pi)
_FAR_TAIL = -30.0  # Below this the normal's asymptotic series is exact to rounding.
_RELATIVE_STEP = 1e-5  # A central difference is best near the cube root of the rounding error.


def _compiled(function: np.ufunc, *derivatives: Callable[..., Any] | None) -> None:
    """A derivative that is None, or is left out, is a central difference."""
    name, given = function.__name__, zip_longest(range(function.nin), derivatives)
    rules = (rule or partial(_difference, function, position) for position, rule in given)
    primitive(function, CFunction(f"scipy_{name}", partial(special_address, name)), *rules)


def _difference(function: np.ufunc, position: int, _out: Any, *operands: Any) -> Any:
    """Good to about 8 digits. The step never crosses zero, where many domains end."""
    size = np.abs(operands[position])
    step = _RELATIVE_STEP * np.where(size == 0, 1.0, np.minimum(size, np.sqrt(size)))
    above, below = (
        function(*operands[:position], operands[position] + change, *operands[position + 1 :])
        for change in (step, -step)
    )
    return (above - below) / (2 * step)


def _inverse(function: np.ufunc, forward: np.ufunc) -> None:
    """`function` undoes `forward` in its last operand, so implicit differentiation serves."""
    *by_shapes, by_value = rules = PRIMITIVES[forward].derivatives

    def derivative(position: int, out: Any, *operands: Any) -> Any:
        at = (operands[-1], *operands[:-1], out)
        change = -by_shapes[position](*at) if position < len(by_shapes) else 1.0  # type: ignore[misc]
        return change / by_value(*at)  # type: ignore[misc]

    _compiled(function, *(partial(derivative, position) for position in range(len(rules))))


def _tail_series(z: Any) -> Any:
    """The lower tail of the normal over its density, far below zero."""
    w = 1 / np.square(z)
    return (1 + w * (-1 + w * (3 + w * (-15 + w * (105 + w * (-945 + w * 10395)))))) / -z


def _log_ndtr(z: Any) -> Any:
    tail = 0.5 * sp.erfc(np.abs(z) * math.sqrt(0.5))
    argument = np.where(z > 0, 1 - tail, np.where(z < _FAR_TAIL, _tail_series(z) / _ROOT_2PI, tail))
    rounded_off = (1 - (1 - tail)) - tail
    rest = np.where(z > 0, rounded_off, np.where(z < _FAR_TAIL, -0.5 * np.square(z), 0.0))
    return np.log(argument) + rest


def _log_ndtr_derivative(out: Any, z: Any) -> Any:
    near = np.exp(-0.5 * np.square(z) - out) / _ROOT_2PI
    return np.where(z < _FAR_TAIL, 1 / _tail_series(z), near)


def _digamma_rise(start: Any, step: Any) -> Any:
    """digamma(start + step) - digamma(start), whose terms cancel where `start` is large."""
    end = start + step
    series = np.log1p(step / start) + step / start / (2 * end)
    return np.where(np.minimum(start, end) > 1e4, series, sp.digamma(end) - sp.digamma(start))


def _gamma_density(a: Any, x: Any) -> Any:
    return np.exp(sp.xlogy(a - 1, x) - x - sp.gammaln(a))


def _beta_density(a: Any, b: Any, x: Any) -> Any:
    return np.exp(sp.xlogy(a - 1, x) + sp.xlog1py(b - 1, -x) - sp.betaln(a, b))


def _student_density(df: Any, z: Any) -> Any:
    height = sp.poch(df / 2, 0.5) / np.sqrt(np.pi * df)
    return height * np.exp(-(df + 1) / 2 * np.log1p(np.square(z) / df))


def _times_log(log: np.ufunc, a: Any, b: Any) -> Any:
    return np.where((a == 0) & ~np.isnan(b), 0.0, a * log(b))


def _logit(p: Any) -> Any:
    return np.where(p > 0.25, np.log1p((2 * p - 1) / (1 - p)), np.log(p / (1 - p)))


primitive(sp.expit, Formula(lambda v: 1 / (1 + np.exp(-v))), lambda out, v: out * (1 - out))
primitive(sp.log_expit, Formula(lambda v: -np.logaddexp(0.0, -v)), lambda out, v: sp.expit(-v))
primitive(sp.logit, Formula(_logit), lambda out, p: 1 / (p * (1 - p)))
primitive(
    sp.xlogy,
    Formula(partial(_times_log, np.log)),
    lambda out, a, b: np.log(b),
    lambda out, a, b: a / b,
)
primitive(
    sp.xlog1py,
    Formula(partial(_times_log, np.log1p)),
    lambda out, a, b: np.log1p(b),
    lambda out, a, b: a / (1 + b),
)
primitive(sp.erf, CFunction("erf"), lambda out, v: 2 / math.sqrt(math.pi) * np.exp(-np.square(v)))
primitive(sp.erfc, CFunction("erfc"), lambda _, v: -2 / math.sqrt(math.pi) * np.exp(-np.square(v)))
primitive(
    sp.ndtr,
    Formula(lambda z: 0.5 * sp.erfc(z * -math.sqrt(0.5))),
    lambda out, z: np.exp(-0.5 * np.square(z)) / _ROOT_2PI,
)
primitive(sp.log_ndtr, Formula(_log_ndtr), _log_ndtr_derivative)

_compiled(sp.gammaln, lambda out, v: sp.digamma(v))
_compiled(sp.loggamma, lambda out, v: sp.digamma(v))
_compiled(sp.gamma, lambda out, v: out * sp.digamma(v))
_compiled(sp.betaln, lambda _, a, b: -_digamma_rise(a, b), lambda _, a, b: -_digamma_rise(b, a))
_compiled(
    sp.poch, lambda out, a, m: out * _digamma_rise(a, m), lambda out, a, m: out * sp.digamma(a + m)
)
_compiled(sp.gammainc, None, lambda _, a, x: _gamma_density(a, x))
_compiled(sp.gammaincc, None, lambda _, a, x: -_gamma_density(a, x))
_compiled(sp.betainc, None, None, lambda _, a, b, x: _beta_density(a, b, x))
_compiled(sp.betaincc, None, None, lambda _, a, b, x: -_beta_density(a, b, x))
_compiled(sp.stdtr, None, lambda _, df, z: _student_density(df, z))
_compiled(sp.iv, None, lambda out, order, v: sp.iv(order + 1, v) + order / v * out)
_compiled(sp.kv, None, lambda out, order, v: order / v * out - sp.kv(order + 1, v))
_compiled(sp.huber, lambda _, k, r: np.maximum(np.abs(r) - k, 0), lambda _, k, r: np.clip(r, -k, k))
for _name in (
    "digamma rgamma beta binom erfcx erfi dawsn owens_t voigt_profile chdtr chdtrc chdtri fdtr "
    "fdtrc fdtri pdtr pdtrc pdtrik i0 i0e i1 i1e ive k0 k0e k1 k1e kve j0 j1 jv exp1 expi exprel "
    "hyp1f1 hyp2f1 entr rel_entr kl_div pseudo_huber boxcox boxcox1p inv_boxcox"
).split():
    _compiled(getattr(sp, _name))
for _pair in (
    "ndtri:ndtr ndtri_exp:log_ndtr erfinv:erf erfcinv:erfc gammaincinv:gammainc "
    "gammainccinv:gammaincc betaincinv:betainc betainccinv:betaincc stdtrit:stdtr"
).split():
    _inverse(*(getattr(sp, name) for name in _pair.split(":")))

replaces(sp.expm1)(lambda v: np.expm1(v))
replaces(sp.cosm1)(lambda v: -2 * np.square(np.sin(0.5 * v)))
replaces(sp.log1p)(lambda v: np.log1p(v))
replaces(sp.softplus)(lambda v: np.logaddexp(0, lift(v)))
replaces(math.lgamma)(like_math(sp.gammaln))
for _name in ("gamma", "erf", "erfc"):
    replaces(getattr(math, _name))(like_math(getattr(sp, _name)))


@replaces(sp.comb)
def _comb(n: Any, k: Any) -> Any:
    n, k = numbers(n), numbers(k)
    return np.where((k >= 0) & (k <= n), sp.binom(n, k), 0.0)[()]


@replaces(sp.factorial)
def _factorial(n: Any) -> Any:
    return np.where(numbers(n) < 0, 0.0, sp.gamma(numbers(n) + 1))[()]


@replaces(sp.multigammaln)
def _multigammaln(a: Any, d: int) -> Any:
    a = lift(a)
    defer_if(a <= 0.5 * (d - 1))
    return d * (d - 1) / 4 * math.log(math.pi) + sum(sp.gammaln(a - j / 2) for j in range(d))

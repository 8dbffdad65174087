"""Traced code gives what Python gives, or asks Python, or is refused. It never guesses."""

import contextlib
import copy
import enum
import functools
import io
import itertools
import math
import numbers
import operator
import warnings
from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from compiler.compiling import POINTS, check_gradient, check_values, in_python, traced

from mhlab.compiler.graph import Untraceable

WIDE = np.vstack([POINTS * 3, np.zeros(4), np.ones(4), -np.ones(4), [800, -800, 1e30, 2]])
SHUFFLED = pd.Series([1.0, 2.0, 4.0], index=[2, 0, 1])
ORDERED = pd.Series([1.0, 3.0, 9.0])
SMALL = np.array([200, 100], dtype=np.uint8)
SINGLE = np.array([0.1, 0.7], dtype=np.float32)
OUTSIDE, LOG, SETTINGS = np.zeros(3), [], {"calls": 0}
MISSING = object()
ORDERED_SETTINGS = OrderedDict(k=2)
cached = functools.cache(lambda n: np.arange(n).sum())
BUFFER = io.StringIO()
COUNTER = iter(range(10**9))


class Link(enum.Enum):
    LOG, IDENTITY = 1, 2


@dataclass
class Prior:
    scale: float

    def __call__(self, value):
        return -abs(value) / self.scale if isinstance(value, float) else 99.0


class Remembering:
    def density(self, x, d):
        self.last = x
        return x[0]


def bounded(value, upper=None):
    return -np.inf if isinstance(upper, (int, float)) and value > upper else 0.0


class Shifted(Prior):
    def __call__(self, value):
        return super().__call__(value - 1)


SHIFTED = Shifted(3.0)


def edited_chosen_row(x, d):
    matrix = np.zeros((2, 3))
    row = matrix[int(x[0] > 0) * (x[1] > 0).sum()]
    row += x[2]
    return matrix.sum()


def edited_through_a_cut(x, d):
    rates, number = np.ones(d.n), np.asarray(x[1])
    head, same = rates[: int(9 * np.tanh(x[0]))], number[...]
    head *= x[2]
    rates[3] = 7
    same += 1
    return rates @ d.t + head.sum() + number


def edited_selections(x, d):
    values = x[0] * d.y
    values[values > 1] *= 2
    values[int(9 * np.tanh(x[1])) :] += x[2]
    np.divide(values, d.t, out=values, where=d.t > 1)
    return values @ d.t


def optional(value, shift=MISSING, link=Link.LOG, function=np.exp):
    value = value if shift is MISSING else value + shift
    return function(value / 99) if link is Link.LOG and function is np.exp else value


def aliased(x, d):
    total = np.zeros(d.n)
    same, head = total, total[:5]
    total += x[0]
    head *= 2
    return same.sum()


def changed_through_a_view(x, d):
    eta = x[0] * d.design
    column, kept, row = eta.T[1], eta[0, 0], eta[[2]]
    eta += x[1]
    column[::2] = 1
    return eta.sum() + column[1] + kept + row.sum()


def changed_after_use(x, d):
    weights = np.ones(4)
    first = weights @ x
    weights[0] = 5
    return first + weights @ x


def changed_by_a_helper(x, d):
    def double(values):
        values *= 2

    scalar, array, no_axes = x[0], x * 1, np.asarray(x[1])
    for value in (scalar, array, no_axes):
        double(value)
    return scalar + array.sum() + no_axes


def overlapping(x, d):
    values = np.array(x)
    values[1:] += values[:-1]
    values[[0, 0]] += 1
    np.exp(values / 1e30, out=values[::-1])
    return values @ [1, 2, 3, 4]


def stored_as_integers(x, d):
    counts = np.zeros(2, dtype=int)
    counts[0] = x[0]
    return counts.sum() / 2


def column_order(x, d):
    matrix = np.zeros((2, 3), order="F")
    matrix[0] = x[:3]
    matrix.T[1, 1] = x[3]
    return np.sum(matrix * np.arange(6).reshape(2, 3))


def edited_after_reshaping(x, d):
    matrix = np.outer(x, x).T * 2
    flat = matrix.ravel()
    flat[0] = 1
    return matrix.sum()


def caught(x, d):
    try:
        return math.log(x[0]) + 1 / float(x[1])
    except (ValueError, ZeroDivisionError):
        return -7.0


def caught_factorisation(x, d):
    try:
        np.linalg.cholesky(np.array([[1, x[0]], [x[0], 1]]))
    except np.linalg.LinAlgError:
        return -7.0
    return x[1]


def caught_index(x, d):
    try:
        return d.y[int(20 * x[0])]
    except IndexError:
        return -7.0


def caught_own_error(x, d):
    try:
        if x[0] < 0:
            raise ValueError("negative")
        return x[0] * SETTINGS["absent"]
    except KeyError:
        return x[1]
    except ValueError:
        return x[2]


def bare_except(x, d):
    try:
        return np.spacing(x[0]) if x[0] > 2 else x[0]
    except:  # noqa: E722
        return -7.0


def caught_type_error(x, d):
    try:
        return float.__add__(x[0], 1.0)
    except Exception:
        return -7.0


def swallowed_by_finally(x, d):
    value = -7.0
    try:
        value = np.spacing(x[0])
    finally:
        return value  # noqa: B012


def suppressed(x, d):
    with contextlib.suppress(BaseException):
        return np.spacing(x[0])
    return -7.0


def raising_numpy(x, d):
    with np.errstate(invalid="raise"):
        return np.sqrt(x[0])


def quiet_numpy(x, d):
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        return np.fmax(np.sqrt(x[0]), 0.5)


def message_with_a_value(x, d):
    if x[0] > 2:
        raise ValueError(f"{x[0]:.2f} is too large")
    return x[0]


def matched(x, d):
    match x[0]:
        case float():
            return x[1]
    return -7.0


def unbound(x, d):
    if x[0] < 2:
        value = x[0]
    return value


def imported_inside(x, d):
    from math import exp

    return exp(x[0] / 999)


def appends(x, d):
    LOG.append(1)
    return x[0]


def counts(x, d):
    SETTINGS["calls"] += 1
    return x[0]


def fills_a_buffer(x, d):
    OUTSIDE[:] = x[:3]
    return OUTSIDE.sum()


def adds_to_a_buffer(x, d):
    np.add(OUTSIDE, 1, out=OUTSIDE)
    return x[0]


def reads_on_after_any(x, d):
    are_high = (y > 1 for y in d.y)
    return x[0] * (any(are_high) + sum(are_high))


def repeats_a_filled_list(x, d):
    return len(int(2 + np.tanh(x[0])) * [x[1] * y for y in d.y])


def named(*functions):
    return {function.__name__: function for function in functions}


EXACT = {
    "type of a constant": lambda x, d: bounded(x[0], upper=2.0) + x[1],
    "type of a parameter": lambda x, d: bounded(x[0], upper=x[1]) + bounded(x[2], x[:1]),
    "abstract types": lambda x, d: (
        isinstance(x[0], numbers.Real)
        + 2 * isinstance(x, Iterable)
        + 4 * isinstance(x[0], Iterable)
    ),
    "array types": lambda x, d: (
        isinstance(x, np.ndarray) + 2 * isinstance(d.y, np.ndarray | list) + 4 * np.isscalar(x[0])
    ),
    "exact types": lambda x, d: (
        (type(x[0]) is float) + 2 * (type(float(x[0])) is float) + 4 * (type(x[0]) is np.float64)
    ),
    "container types": lambda x, d: isinstance(SETTINGS, dict) + 2 * (type(LOG) is list),
    "no axes": lambda x, d: isinstance(np.where(x[0] > 0, 1.0, x[1]), float) + 2 * np.ndim(x[0]),
    "attributes": lambda x, d: (
        hasattr(x[0], "__len__") + 2 * hasattr(x, "shape") + 4 * hasattr(float(x[0]), "shape")
    ),
    "absent attributes": lambda x, d: getattr(x, "values", x)[0] + getattr(d, "weight", 2),
    "types of results": lambda x, d: (
        ((x > 0).sum().dtype == int) + 2 * ((x * 2).dtype == np.float64)
    ),
    "a method's types": lambda x, d: Prior(2.0)(x[0]) + isinstance(Prior(x[1]), Prior),
    "inheritance": lambda x, d: Shifted(2.0)(x[0]) + SHIFTED(x[1]),
    "identity": lambda x, d: optional(x[0]) + (d.y is d.y) + 2 * (np.asarray(x) is x),
    "identity of a setting": lambda x, d: x[0] if (d.n > 0) is True and x[1] > 0 else x[2],
    "NumPy's booleans": lambda x, d: 1.5 * ((x[0] > 0) + (x[0] > 1)) + ~(x[1] > 0),
    "Python's booleans": lambda x, d: (float(x[0]) > 0) + (math.tanh(x[0]) > 0.5) - (x.item(1) > 0),
    "mixed booleans": lambda x, d: 2.0 * ((float(x[0]) > 0) + (x[0] > 1)) + (True + (x[1] > 0)),
    "summed booleans": lambda x, d: sum([x[0] > 0, x[1] > 0]) + 4 * ((x > 0) @ (x > 1)),
    "boolean exponent": lambda x, d: x[0] ** (x[1] > -2),
    "negative base": lambda x, d: np.sum(np.tanh(d.y ** np.floor(np.tanh(x[0]) * 3))),
    "zero base": lambda x, d: np.sum(np.arange(9.0) ** np.maximum(np.tanh(x[0]), 0)),
    "exact powers": lambda x, d: np.floor(10.0 ** np.floor(3 * np.tanh(x[0]))) % 7,
    "exact array powers": lambda x, d: np.floor(
        np.arange(2.0, 20) ** np.floor(3 + np.sin(x[0]))
    ).sum(),
    "exact quotients": lambda x, d: np.floor(
        49.0 * np.arange(20) / np.floor(49.5 + np.tanh(x[0]) / 9)
    ).sum(),
    "negative exponent": lambda x, d: 2 ** int(np.floor(3 * np.tanh(x[0]))),
    "integer division": lambda x, d: (k := int(9 * np.tanh(x[0]))) // 2 + k % -3 + k / 2,
    "zero remainder": lambda x, d: np.arctan2(np.floor(x[0]) % -1, -1),
    "integer zero": lambda x, d: np.arctan2(-np.tanh(x).astype(int), -1).sum(),
    "look-ups": lambda x, d: x[0] * ORDERED_SETTINGS.get("k") + cached(3) + (Link(1) is Link.LOG),
    "plumbing": lambda x, d: functools.reduce(operator.mul, itertools.chain(x[:2], [2])),
    "rounding": lambda x, d: round(2.5 * np.tanh(99 * x[0])) + math.ceil(np.tanh(x[1])),
    "max with NaN": lambda x, d: max(x[1], np.sqrt(x[0])) + np.isnan(max(np.sqrt(x[0]), x[1])),
    "and, or": lambda x, d: (x[0] > 0 and x[1]) + (x[2] or 5) + (not x[3]) + (0 < x[0] < 1),
    "membership": lambda x, d: (x[0] in (0, 1)) + 2 * (1 in x) + sorted([x[1], x[2]])[0],
    "small integers": lambda x, d: np.sum(SMALL * x[0] + SINGLE * x[1]) + (SMALL + SMALL)[0],
    "infinite terms": lambda x, d: np.logaddexp(*np.log(np.maximum(x[:2], 0))),
    **named(aliased, changed_through_a_view, changed_after_use, changed_by_a_helper, overlapping),
    **named(edited_chosen_row, edited_selections, edited_through_a_cut),
    **named(stored_as_integers, column_order, caught_own_error, quiet_numpy, imported_inside),
}
ASKS_PYTHON = {
    "domain error": lambda x, d: max(0.0, math.sqrt(x[0])),
    "overflow": lambda x, d: 1 / (1 + math.exp(x[0])),
    "division by zero": lambda x, d: math.atan(1 / float(x[0])),
    "complex power": lambda x, d: abs(float(x[0]) ** 0.5),
    "NumPy's negative exponent": lambda x, d: np.int64(2) ** np.int64(np.tanh(x[0]) * 3),
    "large integers": lambda x, d: (int(x[2]) + 1) % 2,
    "wrapping integers": lambda x, d: (np.abs(x[:1]).astype(int) ** 9)[0],
    "index past the end": lambda x, d: x[9] if x[0] > 2 else x[1],
    "NaN in a Series": lambda x, d: np.log(ORDERED + x[0]).sum(),
    "empty selection": lambda x, d: np.arctan(d.y[d.y > x[0]].max()),
    **named(caught, caught_factorisation, caught_index, message_with_a_value, unbound),
}
REFUSED = {
    "identity of booleans": lambda x, d: ((float(x[0]) > 0) is True) + 2 * ((x[1] > 0) is True),
    "identity of NumPy's": lambda x, d: ((x > -1).all() is np.True_) + x[0],
    "identity with no source": eval("lambda x, d: (float(x[0]) > 0) is True"),
    "aligned Series": lambda x, d: (SHUFFLED * x[0] * ORDERED).sum(),
    "labels of a Series": lambda x, d: (SHUFFLED * x[0])[0],
    "pandas' variance": lambda x, d: (ORDERED * x[0]).var(),
    "single precision": lambda x, d: np.sum(SINGLE * float(x[0])),
    "wrapping bytes": lambda x, d: np.sum(SMALL + int(x[0] > 0) * 99),
    "masked array": lambda x, d: np.sum(np.ma.masked_less(d.y, 0) * x[0]),
    "repeated list": lambda x, d: len([1] * int(x[0] > 0 or x[1])),
    "key of a dict": lambda x, d: {0.0: 1.0}.get(x[0], 2.0),
    "class": lambda x, d: float(x[0].__class__ is np.float64),
    "slices of two lengths": lambda x, d: np.sum(d.y[: int(x[0])] * d.y[: int(x[1])]),
    "shallow copy": lambda x, d: copy.copy(x)[0],
    "loop of varying length": lambda x, d: sum(range(int(x[0]))),
    **named(bare_except, caught_type_error, swallowed_by_finally, suppressed, raising_numpy),
    **named(matched, edited_after_reshaping, repeats_a_filled_list),
}
SIDE_EFFECTS = {
    "random": lambda x, d: x[0] + np.random.normal(),
    "generator": lambda x, d: x[0] + np.random.default_rng().normal(),
    "sampled rows": lambda x, d: x[0] + ORDERED.sample(1).sum(),
    "iterator": lambda x, d: x[0] + sum(zip(COUNTER, [1], strict=False).__next__()),
    "a file": lambda x, d: ORDERED.to_frame().to_json(BUFFER) or x[0],
    "print": lambda x, d: print("here") or x[0],
    "attribute": Remembering().density,
    **named(appends, counts, fills_a_buffer, adds_to_a_buffer),
}


@pytest.mark.parametrize("name", EXACT)
def test_traced_code_gives_what_python_gives(name):
    check_values(EXACT[name], WIDE[:-1])


def test_a_function_that_asks_for_identity_leaves_the_passes_their_symbols():
    def model(x, d):
        return optional(np.where(x[0] > 0, x[1], x[2])) + np.sign(x[3]) + np.logaddexp(x[0], x[1])

    check_gradient(model)


@pytest.mark.parametrize("name", ASKS_PYTHON)
def test_where_python_may_differ_it_is_asked(name):
    found, expected = traced(ASKS_PYTHON[name])(WIDE)[:, 0], in_python(ASKS_PYTHON[name], WIDE)
    asked = np.isnan(found)
    assert 0 < asked.sum() < len(WIDE)
    np.testing.assert_allclose(found[~asked], expected[~asked], 1e-12)


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_kept_is_refused(name):
    with pytest.raises((Untraceable, TypeError)):
        traced(REFUSED[name])


def test_bisect_finds_the_interval_of_a_datum_or_of_a_parameter():
    cuts = [-1.0, 0.0, 1.0]
    check_gradient(lambda x, d: x[bisect_right(cuts, d.y[0])] * x[bisect_right(cuts, x[0])])


def test_a_generator_that_any_has_read_is_not_taken_to_be_empty():
    with pytest.raises(Untraceable, match="reads a generator"):
        traced(reads_on_after_any)


@pytest.mark.parametrize("name", SIDE_EFFECTS)
def test_side_effects_are_refused_before_they_happen(name, capsys):
    with pytest.raises(Untraceable):
        traced(SIDE_EFFECTS[name])
    assert (OUTSIDE.any(), LOG, SETTINGS) == (False, [], {"calls": 0})
    assert capsys.readouterr().out == BUFFER.getvalue() == ""

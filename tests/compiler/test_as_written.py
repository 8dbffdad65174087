"""The form for loops over rows. Each test calls it directly, so no other form can take over."""

import dataclasses
import functools
import math
import subprocess
import sys
import types
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from compiler.compiling import COLUMNS, DATA, POINTS, body, in_python
from scipy import special, stats

from mhlab.compiler.as_written import compile_as_written, machine, meaning, reading
from mhlab.compiler.graph import Untraceable
from mhlab.compiler.routine import NOTHING, Sizes
from mhlab.compiler.selection import compile_function
from mhlab.model.data import as_data

FRAME = pd.DataFrame({"y": COLUMNS["y"], "event": COLUMNS["event"]})
SETTINGS = {"scale": 2.0, "weights": [1, 2, 3]}
PRIOR = stats.gamma(2, scale=3)
ROWS = [[1, 2], [3, 4]]
SHIFT = 0.0


def values(model, points=POINTS, data=DATA):
    routine = compile_as_written(body, (model, data), Sizes(points.shape[1]), points, NOTHING)
    return routine(points)[:, 0]


def check(model, data=DATA):
    np.testing.assert_allclose(values(model, data=data), in_python(model, data=data), 1e-11, 1e-11)


def volatility(x, d):
    variance, total = 0.25, stats.norm.logpdf(x[0], 0, 10) + PRIOR.logpdf(abs(x[1]))
    for i in range(len(d["y"])):
        total += stats.t.logpdf(d["y"][i], 3 + x[3] ** 2, x[0], np.sqrt(variance))
        total += special.log_ndtr(x[1] * d.t[i]) + stats.poisson(np.exp(x[2])).logpmf(d.group[i])
        variance = 0.1 + special.expit(x[1]) * (d.y[i] - x[0]) ** 2 + 0.5 * variance
    return total + stats.norm.logpdf(1.0)


def hidden_states(x, d):
    moves = special.softmax(x.reshape(2, 2), axis=1)
    total = stats.dirichlet.logpdf(moves[0], [2, 3])
    forward = np.log([0.5, 0.5])
    for y in d.y:
        forward = special.logsumexp(forward[:, None] + np.log(moves), axis=0)
        forward += stats.norm.logpdf(y, x[:2], 1.5)
    return total + special.logsumexp(forward)


def lists_and_groups(x, d):
    means = []
    for t in d.t:
        means.append(x[0] * t)
    total = stats.norm.logpdf(d.y, means, np.exp(x[1])).sum()
    for end in range(2, 6):
        total += np.sum(stats.laplace.logpdf(d.y[:end], x[2]))
    return total + special.logsumexp([x[0], x[1], 0]) + special.logsumexp(means)


def generators(x, d):
    centre = x[0]
    total = sum((y - centre) ** 2 for y in d.y if y > 0)
    total += sum(sum(w * v for v in x) for w in SETTINGS["weights"])
    if any(v > 1.5 for v in x):
        total += max(y * x[1] for y in d.y)
    return total / SETTINGS.get("scale")


def from_a_frame(x, _):
    total = 0.0
    for i in reversed(range(len(FRAME))):
        total = 0.9 * total + FRAME["y"][i] * x[0] + FRAME.y.iloc[i] - FRAME.y.std()
        total += (FRAME.event == "Failed").to_numpy()[i] * x[1]
    for gap in FRAME.y - x[2]:
        total -= gap**2
    return total


@dataclasses.dataclass
class Line:
    level: float
    slope: float

    def at(self, t):
        return self.level + self.slope * t


class Pair(NamedTuple):
    low: float
    high: float


def penalty(value, *, power=2, limit=None):
    if limit is not None and value > limit:
        return 100.0
    return abs(value) ** power


class Model:
    weights = np.array([1.0, 2.0])

    @property
    def first(self):
        return self.weights[0]

    def __call__(self, x, d):
        line, pair, named = Line(x[0], slope=x[1]), Pair(x[2], x[3]), {"mu": x[0]}
        low, high = pair

        def gap(y, t):
            return y - line.at(t)

        total = self.first * named["mu"] + pair.low * high + low
        with np.errstate(all="ignore"):
            for y, t in zip(d.y, d.t):  # noqa: B905
                total += penalty(gap(y, t), limit=3) + functools.partial(penalty, power=3)(y)
        return total


def by_name(level, slopes, data):
    total = 0
    for y in data.y:
        total = total / 2 + (y - level) * slopes[1]
    return total


WRAPPER = eval(
    "lambda x, data: p if (p := np.sum(f(x[0]))) == -np.inf "
    "else p + np.sum(g(level=x[0], slopes=x[1:4], data=data))",
    {"__name__": __name__, "np": np, "f": lambda v: 0.0 if v < 1 else -np.inf, "g": by_name},
)


def aliases(x, d):
    logs, room = np.log(d.t), [0] * 3
    same = logs
    logs[0] = x[0]
    logs[1:] += logs[:-1]  # NumPy reads the old values.
    room[1] = x[1]
    return same[5] + same[1] + room[1] + 2 ** int(np.floor(x[2])) + int(3 * x[3]) ** 2


def comprehensions(x, d):
    return np.array([y * x[0] for y in d.y]).mean() + np.mean([y * x[1] for y in d.y])


def carried_over(x, d):
    total, centre = 0.0, x[0]
    for i, (row, t) in enumerate(zip(FRAME[["y"]].itertuples(), d.t, strict=True), start=1):
        law = stats.norm(centre, 2)
        centre += row.y  # The distribution keeps the centre that it was given.
        if i > 1:
            total += law.logpdf(previous) * float(t > 1)  # noqa: F821
        previous = np.clip(t * x[1], -1, 1)  # noqa: F841
    return total


@pytest.mark.parametrize(
    "model", [volatility, generators, from_a_frame, WRAPPER, comprehensions, carried_over]
)
def test_everyday_loops_compile_and_agree_with_python(model):
    check(model)


@pytest.mark.long
@pytest.mark.parametrize("model", [hidden_states, lists_and_groups, aliases])
def test_calls_on_whole_arrays_compile_beside_a_loop(model):
    check(model)


def test_objects_helpers_and_closures_are_seen_through():
    check(Model())


def test_a_long_loop_takes_this_form():
    data = as_data({"y": np.tile(COLUMNS["y"], 200)})
    assert compile_function(body, (WRAPPER, data), Sizes(4), POINTS[:1]).form == "numba"


def test_a_vector_and_noise():
    def running(x, noise):
        out = np.zeros(2)
        for i in range(2):
            out[i] = x[i] + noise[0]
        return x[0], out

    noise = POINTS[:, 3:]
    found = compile_as_written(running, (), Sizes(4, 1, 2), POINTS, noise)(POINTS, noise, 2)
    np.testing.assert_array_equal(found, np.column_stack([POINTS[:, :2] + noise, POINTS[:, 0]]))


def test_blocks_are_translated_after_those_that_lead_to_them():
    for function in (where_python_differs, meaning.deliver, penalty):
        blocks = reading.read(function).blocks
        place = {label: position for position, label in enumerate(blocks)}
        for label, block in blocks.items():
            assert all(place[label] < place[target] for target in block.terminator.get_targets())


def where_python_differs(x, d):
    case, big = int(x[0]), int(x[1])
    if case == 0:
        bound = 1.0
    if case == 1:
        return bound
    if case == 2:
        return float(big * big * big)
    if case == 3:
        return float(d.small[0] + d.small[big % 2])
    if case == 4:
        return float(7 // (big - 10**7))
    if case == 5:
        return max(0.0, math.log(x[1] - 1e7))
    if case == 6:
        return float(int(x[1] ** 3) % 7)
    if case == 7:
        return d.y[big]
    if case == 8:
        return float(big**3 % 7)
    if case == 9:
        return float(1 << big // 10**5)
    if case == 10 and big > 1:
        raise ValueError(f"too large: {big}")
    return 0.0


def test_python_is_asked_wherever_it_would_raise_grow_or_wrap():
    data = as_data({"small": np.array([100, 1], dtype=np.int8), "y": np.arange(3.0)})
    hard, easy = (np.column_stack([np.arange(1.0, 11), np.full(10, v)]) for v in (1e7, 1.0))
    assert np.isnan(values(where_python_differs, hard, data)).all()
    expected = in_python(where_python_differs, easy[1:], data)
    assert np.isfinite(expected).sum() == 8
    np.testing.assert_array_equal(values(where_python_differs, easy[1:], data), expected)


def catching(x, d):
    try:
        return math.log(x[0])
    except ValueError:
        return -math.inf


def into_integers(x, d):
    counts = [1, 2]
    counts[0] = x[0]
    return counts[0]


def counted_from_false(x, d):
    count = False
    for y in d.y:
        count += y > x[0]
    return count


def shared_list(x, d):
    first = second = [0.0]
    first[0] = x[0]
    return second[0]


def changes_a_global(x, d):
    SETTINGS["weights"].append(x[0])
    return 0.0


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (lambda x, d: (math.exp(x[0]) > 3) + (math.exp(x[0]) > 6), "truth values"),
        (lambda x, d: ~(float(x[0]) > 3), "truth values"),
        (lambda x, d: x[0] * (d.event[: int(x[1])] == "Failed"), "compares text"),
        (lambda x, d: (d.group.astype(np.int8) * int(x[0]))[0], "small integers"),
        (lambda x, d: isinstance(x[0], float), "isinstance"),
        (lambda x, d: (FRAME.y - x[0]).std(), "pandas method std"),
        (lambda x, d: x[0] + np.random.normal(), "normal from numpy"),
        (lambda x, d: (SETTINGS["weights"] * int(x[0]))[1], "with a list"),
        (lambda x, d: len(ROWS[int(x[0])] + ROWS[int(x[1])]), "joining or repeating lists"),
        (lambda x, d: special.expit(x, out=np.empty(4))[0], "write into an array"),
        (counted_from_false, "now a truth value"),
        (shared_list, "SharedList"),
        (catching, "catches exceptions"),
        (into_integers, "list of integers"),
        (changes_a_global, "append"),
    ],
)
def test_what_numba_would_change_is_refused_at_its_line(model, reason):
    with pytest.raises(Untraceable, match=reason) as caught:
        values(model)
    assert caught.value.loc.filename == __file__
    assert SETTINGS["weights"] == [1, 2, 3]


def test_whatever_changes_between_calls_is_read_anew(monkeypatch):
    maths, weights = types.ModuleType("maths"), np.zeros(2)
    maths.UPPER = 0.0

    def model(x, d):
        return SHIFT + maths.UPPER + weights[int(x[0] > 9)] + d.y[int(x[0] > 9)]

    def value(y=0.0):
        return values(model, POINTS[:1], as_data({"y": [y, 0.0]})).item()

    assert value() == 0
    monkeypatch.setitem(globals(), "SHIFT", 1.0)
    assert value() == 1
    maths.UPPER = 2.0
    assert value() == 3
    monkeypatch.setattr(machine, "_compile", None)  # New numbers in arrays need no new code.
    weights[0] = 4.0
    assert value(8.0) == 15


SCRIPT = """
import sys
import numpy as np
from scipy import special
from mhlab.compiler.as_written import compile_as_written, machine
from mhlab.compiler.routine import NOTHING, Sizes
if sys.argv[1] == "cached":
    machine._compile = None
def body(x, noise):
    return sum(special.gammaln(v) for v in x + 1), None
print(compile_as_written(body, (), Sizes(2), NOTHING, NOTHING)(np.array([[2.0, 3.0]])).item())
"""


def test_another_process_needs_no_compiling_and_no_source(monkeypatch, tmp_path):
    monkeypatch.setenv("MHLAB_CACHE", str(tmp_path))
    for word in ("fresh", "cached"):
        printed = subprocess.check_output([sys.executable, "-", word], input=SCRIPT, text=True)
        assert float(printed) == pytest.approx(math.log(12))

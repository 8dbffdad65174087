"""Random programs with loops and branches agree with Python, in values and in gradients."""

import itertools
import linecache
import math
from textwrap import indent

import numpy as np
import pytest
from compiler.compiling import POINTS, check_gradient, check_values
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from mhlab.compiler.graph import updates

# Indices stay in range, and numbers stay moderate, so Python never raises.
NUMBERS = "a b x[0] x[3] 0.3 y d.t[t] s[0] s[d.group[t]] v[t] v[t-1] v[t+1] v[-1] m[t,1] m[t-1][0]"
NUMBERS += " xs[-1] xs[0] count len(xs) v[t:t+3].sum() s@m[t] pair[0] x[t%4]"
FORMULAS = ["({} + {})", "({} * np.tanh({}))", "(np.sin({}) - {} / 3)", "max({}, {} + 0.137)"]
ASSIGNMENTS = [
    *(f"{target} = math.sin({{}})" for target in "a b v[t] v[t+1] v[3] s[1] m[t,0] xs[-1]".split()),
    *(f"{target} += np.cos({{}}) / 9" for target in "a v[d.group[t]] m[t] s s[t%2] total".split()),
    "total -= np.log(2 + np.sin({}))",
    "s = np.sin(s[::-1] + {})",
    "m[t+1] = s * np.tanh({})",
    "v[t:t+2] = np.tanh({})",
    "xs.append(np.sin({}))",
    "a, b = b, np.tanh({})",
    "pair = (pair[1], np.sin({}))",
    "count += 1",
]
CONDITIONS = ["{} > 0.2137", "{} < y", "y > 0", "t % 3 == 1", "x[1] > 0"]
LEAVINGS = ["continue", "break", "return a + total + v.sum()"]
LOOPS = [
    "for t in range(20):\n    y = d.y[t]",
    "for t in range(30, 2, -1):\n    y = d.t[t]",
    "for t, y in enumerate(d.y):",
    "for y, t in zip(d.t, d.sorted_group[::5]):",
    "for t in range(3, min(9 + int(3 * x[2]), 12)):",
    "for t in range(3):",
]
PROGRAM = """def model(x, d):
    a, b, y, t, total, count, pair = 0, x[1], 0.5, 0, 0.0, 0, (0.0, x[2])
    s, v, m, xs = x[:2] * 1, np.zeros(80), np.ones((40, 2)), [0.1]
{}
    return a + 2 * b + total + s @ s + v @ np.cos(np.arange(80)) + m.sum() + sum(xs) + count + y
"""
_names = itertools.count()


def block(head, statements):
    return "\n".join([head, *(indent(statement, "    ") for statement in statements)])


def while_loop(statements):
    """It counts for itself, and so always ends. No list can grow in it."""
    left = f"left{len(''.join(statements))}"
    body = [s.replace("xs.append", "abs") for s in statements]
    return f"{left} = 2 + x[2] ** 2\n" + block(f"while {left} > 0.1:", [f"{left} /= 2", *body])


numbers = st.recursive(
    st.sampled_from(NUMBERS.split()),
    lambda inner: st.builds(str.format, st.sampled_from(FORMULAS), inner, inner),
    max_leaves=3,
)
assignments = st.builds(str.format, st.sampled_from(ASSIGNMENTS), numbers)
tests = st.builds(str.format, st.sampled_from(CONDITIONS), numbers).map("if {}:".format)
few = st.lists(assignments, min_size=1, max_size=2)
branches = st.one_of(
    st.builds(block, tests, few),
    st.builds(lambda test, a, b: f"{block(test, a)}\n{block('else:', b)}", tests, few, few),
    st.builds(block, tests, st.lists(st.sampled_from(LEAVINGS), min_size=1, max_size=1)),
)


def loops_of(statements):
    bodies = st.lists(statements, min_size=2, max_size=4)
    return st.one_of(st.builds(block, st.sampled_from(LOOPS), bodies), bodies.map(while_loop))


simple = st.one_of(assignments, assignments, branches)
nested = loops_of(st.one_of(simple, simple, loops_of(simple)))
PROGRAMS = st.lists(nested, min_size=1, max_size=2).map(
    lambda loops: PROGRAM.format(indent("\n".join(loops), "    "))
)


def defined(source):
    """As a notebook does it, so that the source can be found."""
    name, scope = f"<program {next(_names)}>", {"np": np, "math": math}
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    exec(compile(source, name, "exec"), scope)
    return scope["model"]


def check(source):
    """`traced` raises unless the tracer took the program, and a NaN would fail the comparison."""
    model = defined(source)
    check_values(model, POINTS[:4], tolerance=1e-8)
    check_gradient(model, POINTS[:1])


@settings(max_examples=20)
@given(PROGRAMS)
def test_values_and_gradients(source):
    check(source)


@pytest.mark.long
@settings(max_examples=200)
@given(PROGRAMS)
def test_values_and_gradients_of_many_more(source):
    check(source)


def test_a_step_that_misses_its_own_edits_fails_this_test(monkeypatch):
    monkeypatch.setattr(updates, "_typed", lambda values, array: updates.constant(0.0))

    @settings(phases=[Phase.generate], max_examples=200)
    @given(PROGRAMS)
    def same_property(source):
        check(source)

    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        same_property()

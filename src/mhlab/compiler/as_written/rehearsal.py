"""Runs a program in Python, to learn the shapes that its borrowed calls meet."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.core import ir

from mhlab.arrays import Floats
from mhlab.compiler.as_written.program import Program

_EXHAUSTED = object()


def rehearse(program: Program, x: Floats, noise: Floats, is_done: Callable[[], bool]) -> None:
    out = np.empty(program.sizes.vector + 1)
    values = {program.x.name: x, program.noise.name: noise, program.out.name: out, **program.arrays}
    label = program.start
    while not is_done():
        for step in program.blocks[label].body:
            match step:
                case ir.Assign():
                    values[step.target.name] = _evaluate(step.value, values, program)
                case ir.SetItem():
                    values[step.target.name][values[step.index.name]] = values[step.value.name]
                case ir.Jump():
                    label = step.target
                case ir.Branch():
                    label = step.truebr if values[step.cond.name] else step.falsebr
                case _:
                    return


def _evaluate(e: Any, values: dict[str, Any], program: Program) -> Any:
    if isinstance(e, ir.Var):
        return values.get(e.name)
    if not isinstance(e, ir.Expr):
        return e.value
    match e.op:
        case "call":
            function = values[e.func.name]
            function = program.meanings.get(id(function), function)
            args = [values[arg.name] for arg in e.args]
            return function(*args, **{key: values[value.name] for key, value in e.kws})
        case "binop" | "inplace_binop":
            left, right = values[e.lhs.name], values[e.rhs.name]
            return e.fn(left, right)
        case "build_tuple" | "build_list":
            return (tuple if e.op == "build_tuple" else list)(values[v.name] for v in e.items)
        case "undef":
            return None
    steps: dict[str, Callable[[Any], Any]] = {
        "unary": lambda value: e.fn(value),
        "getattr": lambda value: getattr(value, e.attr),
        "getitem": lambda value: operator.getitem(value, values[e.index.name]),
        "exhaust_iter": tuple,
        "getiter": iter,
        "iternext": lambda value: next(value, _EXHAUSTED),
        "pair_second": lambda value: value is not _EXHAUSTED,
    }
    return steps.get(e.op, lambda value: value)(values[e.value.name])

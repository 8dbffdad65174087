"""All that mhlab uses of SciPy's insides. A new version of SciPy can break only this file."""

import sys
from collections.abc import Callable
from functools import cache
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address


@cache
def special_address(name: str) -> int:
    """Of a function of `scipy.special`. Cython has several versions: this is the one in doubles."""
    from scipy.special import cython_special

    for key, capsule in cython_special.__pyx_capi__.items():
        kinds = set(repr(capsule).split('"')[1].replace("(", "").replace(",", "").split()[:-2])
        if key in (name, f"__pyx_fuse_0{name}", f"__pyx_fuse_1{name}") and kinds == {"double"}:
            return get_cython_function_address(cython_special.__name__, key)
    raise LookupError(f"SciPy exports no compiled {name}")


def shapes_loc_scale(family: Any, *args: Any, **options: Any) -> tuple[Any, Any, Any]:
    return family._parse_args(*args, **options)


def frozen_class(multivariate: Any) -> Any:
    family = type(multivariate)
    return getattr(sys.modules[family.__module__], family.__name__.replace("_gen", "_frozen"))


def has_hook(family: Any, name: str) -> bool:
    """Whether a univariate family has its own `_name`, and not the slow, general one."""
    defining = next(base for base in type(family).__mro__ if f"_{name}" in vars(base))
    return defining.__name__ not in ("rv_generic", "rv_continuous", "rv_discrete")


def hook(family: Any, name: str) -> Callable[..., Any]:
    """Its formula `_name` for the standard form, which now takes symbols where it would mask."""
    source = getattr(type(family), f"_{name}")
    scope = source.__globals__ | {"xpx": _MASKING, "_lazyselect": _lazy_select}
    copy = FunctionType(source.__code__, scope, None, source.__defaults__, source.__closure__)
    return MethodType(copy, family)


def _apply_where(condition: Any, args: Any, f: Any, g: Any = None, fill_value: Any = None) -> Any:
    args = args if isinstance(args, tuple) else (args,)
    return np.where(condition, f(*args), fill_value if g is None else g(*args))


def _lazy_select(conditions: Any, choices: Any, args: Any, default: Any = 0) -> Any:
    return np.select(conditions, [choice(*args) for choice in choices], default)


_MASKING = SimpleNamespace(apply_where=_apply_where)


def spline_of(curve: Any) -> Any:
    """The B-spline that an `interp1d` follows. None if it has jumps, gaps or several columns."""
    from scipy import interpolate

    if type(curve) is not interpolate.interp1d or curve.y.ndim > 1:
        return None
    if not (np.isfinite(curve.y).all() and (np.diff(curve.x) > 0).all()):
        return None
    if curve._kind == "linear":
        return interpolate.make_interp_spline(curve.x, curve.y, k=1)
    spline = getattr(curve, "_spline", None)
    return spline and interpolate.BSpline(spline.t, spline.c[:, 0], spline.k)

"""What all stand-ins have in common: they catch Python's operators, and can be unwrapped."""

import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from mhlab.compiler.graph.primitives import Rule
from mhlab.compiler.tracing.registry import REPLACEMENTS

# To the type checker a proxy may be anything, as it is to the user's function.
if TYPE_CHECKING:
    _Anything = Any
else:
    _Anything = object


class Proxy(_Anything):  # type: ignore[misc]
    """Anything that the user's function is handed in place of the real thing.

    Its own members have a prefix, so that they hide none of the real thing's.
    """

    __slots__ = ()
    __pandas_priority__ = 10_000  # Makes `series + proxy` ask the proxy.

    def _proxy_unwrapped(self) -> Any:
        """A symbol, or the real value."""
        return self

    def _proxy_operate(self, python_operator: Rule, ufunc: np.ufunc, *operands: Any) -> Any:
        """`a + b` and its like, where `self` is one of the operands."""
        return REPLACEMENTS[operator](ufunc, *operands)

    def _proxy_update(
        self, in_place: Rule, python_operator: Rule, ufunc: np.ufunc, other: Any
    ) -> Any:
        """`self += other` and its like."""
        return self._proxy_operate(python_operator, ufunc, self, other)


def _define_operators() -> None:
    def define(name: str, ufunc: np.ufunc, reflected: bool) -> None:
        plain = getattr(operator, f"__{name}__")
        setattr(Proxy, f"__{name}__", lambda a, *b: a._proxy_operate(plain, ufunc, a, *b))
        if reflected:
            in_place = getattr(operator, f"__i{name}__")
            setattr(Proxy, f"__r{name}__", lambda a, b: a._proxy_operate(plain, ufunc, b, a))
            setattr(Proxy, f"__i{name}__", lambda a, b: a._proxy_update(in_place, plain, ufunc, b))

    binary = "add:add sub:subtract mul:multiply truediv:divide floordiv:floor_divide pow:power"
    binary += " mod:remainder matmul:matmul and:bitwise_and or:bitwise_or xor:bitwise_xor"
    others = "lt:less le:less_equal gt:greater ge:greater_equal eq:equal ne:not_equal"
    others += " neg:negative pos:positive abs:absolute invert:invert"
    for pair in f"{binary} {others}".split():
        name, ufunc = pair.split(":")
        define(name, getattr(np, ufunc), reflected=pair in binary.split())


_define_operators()


def unwrap(value: Any) -> Any:
    """`value` with only symbols and real values in it."""
    if type(value) in (float, int, np.ndarray):
        return value
    if hasattr(type(value), "_proxy_unwrapped"):  # A proxy, or one of the lists that loops fill.
        return value._proxy_unwrapped()
    if isinstance(value, list):
        return list(map(unwrap, value))
    if type(value) is tuple:
        return tuple(map(unwrap, value))
    if type(value) is slice:
        return slice(unwrap(value.start), unwrap(value.stop), unwrap(value.step))
    return {k: unwrap(item) for k, item in value.items()} if isinstance(value, dict) else value

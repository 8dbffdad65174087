"""What becomes of a call: it is inlined, worked out now, left to Numba, or given traced code."""

import builtins
import dataclasses
import inspect
import itertools
import math
import operator
from collections.abc import Callable, Iterator
from functools import partial
from types import MethodType, SimpleNamespace
from typing import Any

import numpy as np
from numba.core import ir
from numba.core.registry import cpu_target

from mhlab.compiler.as_written import meaning
from mhlab.compiler.as_written.borrowed import Borrowed, Site, kernel, run_routine, scalar_source
from mhlab.compiler.as_written.program import Display, Program, leaves, rebuilt
from mhlab.compiler.as_written.translation import (
    Closure,
    Generator,
    Method,
    Record,
    Walker,
    is_known,
    values_of,
)
from mhlab.compiler.graph import Untraceable
from mhlab.compiler.routine import Sizes
from mhlab.compiler.traced import compile_traced
from mhlab.compiler.tracing.inspection import is_pure_library, is_users_function


def _builtins(names: str) -> list[Any]:
    return [getattr(builtins, name) for name in names.split()]


_NUMBAS_BUILTINS = _builtins(
    "abs bool divmod enumerate float int len list max min range round slice sorted sum zip"
)
_CONSTANT_BUILTINS = _NUMBAS_BUILTINS + _builtins(
    "all any dict getattr hasattr isinstance pow reversed str tuple type"
)
_FINITE = [itertools.product, itertools.combinations, itertools.permutations, itertools.pairwise]
_REDUCTIONS = ("mean", "std", "var", "min", "max", "prod", "cumsum")
_OPTIONS_NUMBA_LACKS = {"axis", "keepdims", "ddof"}
_TO_INTEGER = (int, round, math.floor, math.ceil, math.trunc)
# Their results are there to be changed or used up, so each call needs its own.
_NEVER_CONSTANT = (
    "empty zeros ones full empty_like zeros_like ones_like full_like copy list zip enumerate"
)
_METHODS_THAT_READ = "get keys values items index count lower upper strip startswith endswith"
_SERIES_AS_ARRAY = (len, zip, enumerate, sum, np.sum, np.asarray, np.array, np.dot, np.where, abs)


def _among(function: Any, functions: Any) -> bool:
    return any(function is other for other in functions)


def _home(function: Any) -> str:
    if isinstance(function, np.ufunc):
        return "numpy" if getattr(np, function.__name__, None) is function else "scipy.special"
    return str(
        getattr(getattr(function, "__self__", None), "__module__", None)
        or getattr(function, "__module__", "")
    )


class Translator(Walker):
    """`sites` is None until a rehearsal has found the shapes that borrowed calls meet."""

    def __init__(self, program: Program, sites: list[Site | None] | None = None) -> None:
        super().__init__(program)
        self._sites = iter(sites) if sites is not None else None
        self.placeholders: list[Placeholder] = []

    def call(self, function: Any, args: list[Any], options: dict[str, Any]) -> Any:
        function = getattr(function, "py_func", function)  # Already jitted.
        if args and isinstance(args[0], Generator) and not is_users_function(function):
            if function is sum:
                return self._sum(*args, **options)
            args = [self._listed(args[0]), *args[1:]]
        if isinstance(function, Closure):
            if inspect.isgeneratorfunction(function.function):
                return Generator(function, args)
            return self.inline(function.function, args, options, function.outer)
        if isinstance(function, Method):
            return self._method(function, args, options)
        if isinstance(function, ir.Var):
            raise Untraceable("it calls a function that it picks as it goes")
        if _among(function, meaning.BY_TYPE):
            return self.program.call(function, *args)
        if is_users_function(function):
            return self.inline(function, args, options)
        if isinstance(function, partial):
            return self.call(function.func, [*function.args, *args], function.keywords | options)
        if isinstance(function, MethodType) and is_users_function(function.__func__):
            return self.call(function.__func__, [function.__self__, *args], options)
        instance = function.instance if isinstance(function, Record) else function
        if is_users_function(type(instance).__call__):
            return self.call(type(instance).__call__, [function, *args], options)
        if function is np.errstate and set(options.values()) <= {"ignore", "warn"}:
            return np.errstate()
        if _holds_fields(function):
            made = function(*map(self.held, args), **{k: self.held(v) for k, v in options.items()})
            return made if isinstance(made, tuple | dict | partial) else Record(made)
        return self._library(function, args, options)

    def _sum(self, terms: Generator, start: Any = 0) -> ir.Var:
        total = self.store(self.program.variable("total"), start)
        self._each(terms, lambda term: self.store(total, self.operate(operator.add, total, term)))
        return total

    def _listed(self, items: Generator) -> ir.Var:
        listed = self.store(self.program.variable("items"), Display())
        self._each(items, lambda item: self.call(Method(listed, "append"), [item], {}))
        return listed

    def _each(self, items: Generator, on_yield: Callable[[Any], Any]) -> None:
        self.inline(items.closure.function, items.args, {}, items.closure.outer, on_yield)

    def _method(self, method: Method, args: list[Any], options: dict[str, Any]) -> Any:
        borrowed = Borrowed(method, tuple(args), options)
        if isinstance(method.owner, Borrowed):
            return self._borrow(borrowed, _is_univariate(method.owner.function))
        along_axis = _OPTIONS_NUMBA_LACKS & set(options) or (args and method.name in _REDUCTIONS)
        if along_axis and method.name != "sum":
            return self._borrow(borrowed, elementwise=False)
        bound = ir.Expr.getattr(method.owner, method.name, self.program.place)
        args = [_as_tuples(arg) if method.name != "append" else arg for arg in args]
        return self.program.call(self.program.compute(bound), *args, **options)

    def _library(self, function: Any, args: list[Any], options: dict[str, Any]) -> Any:
        name, home = getattr(function, "__name__", type(function).__name__), _home(function)
        owner, parts = getattr(function, "__self__", None), list(leaves((*args, options)))
        reads = isinstance(owner, dict | list | tuple | str) and name in _METHODS_THAT_READ.split()
        if reads and is_known(*args):
            found = function(*args, **options)
            return tuple(found) if name in ("keys", "values", "items") else found
        pure = is_pure_library(function) or _among(function, _CONSTANT_BUILTINS + _FINITE)
        if not pure or options.get("inplace"):
            raise Untraceable(f"it calls {name} from {home.partition('.')[0]}, beside a loop")
        if any(
            isinstance(p, Closure | partial | MethodType) or is_users_function(p) for p in parts
        ):
            raise Untraceable(f"it hands a function to {name}, beside a loop")
        if function is len and isinstance(args[0], tuple | dict | Display):
            return len(args[0])
        if is_known(*parts) and (name not in _NEVER_CONSTANT.split() or home.startswith("pandas")):
            return self._constant(function, args, options, home)
        if isinstance(owner, np.ndarray):
            return self._method(Method(self.program.live(owner), name), args, options)
        if home.startswith("scipy.stats") and not hasattr(function, "__name__"):
            # It makes a frozen distribution.
            return Borrowed(function, *rebuilt((tuple(args), options), self.held))
        if home.startswith("scipy") or (
            home.startswith("numpy") and _numba_lacks(function, options)
        ):
            elementwise = isinstance(function, np.ufunc) or _is_univariate(owner)
            return self._borrow(Borrowed(function, tuple(args), options), elementwise)
        return self._by_numba(function, args, options, name, home)

    def _constant(self, function: Any, args: list[Any], options: dict[str, Any], home: str) -> Any:
        if function is reversed:
            return self.call(meaning.STAND_INS[reversed], args, options)
        fold = self.fold_anew if home.startswith(("numpy", "scipy")) else self.fold
        result = fold(function, *args, **options)
        return tuple(result) if isinstance(result, Iterator) else result

    def _by_numba(self, function: Any, args: list[Any], options: Any, name: str, home: str) -> Any:
        program = self.program
        if function is np.clip and len(args) == 3 and not any(v is None for v in args):
            return self.call(meaning.clip, args, options)
        if function in meaning.STAND_INS:
            return self.call(meaning.STAND_INS[function], args, options)
        if function is tuple and type(args[0]) is tuple:
            return args[0]
        if function is zip and options.pop("strict", False):
            for other in args[1:]:
                self.call(meaning.require_same_length, [args[0], other], {})
        if function is zip or function is enumerate:
            args = [*map(values_of, args), *([options.pop("start")] if "start" in options else [])]
        series = any(map(self.is_series, leaves(tuple(args))))
        known = home.startswith(("numpy", "math")) or _among(function, _NUMBAS_BUILTINS)
        if not known or (
            series and not (isinstance(function, np.ufunc) or _among(function, _SERIES_AS_ARRAY))
        ):
            raise Untraceable(f"it applies {name} to the parameters, beside a loop")
        if _among(function, _TO_INTEGER):
            self.call(meaning.require_small, args, {})
        if home.startswith("numpy"):  # Numba is quicker with tuples, and takes more kinds of them.
            args = [_as_tuples(arg) for arg in args]
            if name in (*_REDUCTIONS, "sum") or isinstance(function, np.ufunc):
                args = [
                    program.call(meaning.as_operand, v)
                    if self.is_list(v) or type(v) is tuple
                    else v
                    for v in args
                ]
        result = program.call(function, *args, **options)
        if home == "math" and not name.startswith("is"):
            self.call(meaning.require_finite, [result], {})
        if series and (isinstance(function, np.ufunc) or function is abs):
            self.series.add(result.name)
        return result

    def _borrow(self, borrowed: Borrowed, elementwise: bool) -> ir.Var:
        program, variables = self.program, borrowed.variables()
        if "out" in borrowed.options or len(borrowed.args) > getattr(
            borrowed.function, "nin", math.inf
        ):
            raise Untraceable("it has a library write into an array, beside a loop")
        constants = [part for part in leaves((borrowed.args, borrowed.options)) if is_known(part)]
        listed = any(
            isinstance(arg, tuple | list) for arg in (*borrowed.args, *borrowed.options.values())
        )
        if elementwise and not listed and not any(np.ndim(part) for part in constants):
            try:
                name, function = kernel(scalar_source(borrowed))
            except Untraceable:
                pass  # A frozen distribution with arrays in it, say. Shapes will tell.
            else:
                operands = tuple(program.call(meaning.as_operand, v) for v in variables)
                program.meanings[id(function)] = lambda values: borrowed.given(iter(values))
                return program.call(function, operands, name=name)
        if self._sites is None:
            self.placeholders.append(Placeholder(borrowed))
            return program.call(self.placeholders[-1], *variables, name="placeholder")
        if (site := next(self._sites)) is None:
            raise Untraceable("a call beside a loop is not reached at the start")
        return self._run(site, variables)

    def _run(self, site: Site, variables: list[ir.Var]) -> Any:
        """Copy the arguments into scratch memory, run the site's routine, and take its result."""
        program, sizes = self.program, [math.prod(shape) for shape in site.shapes]
        size, width = sum(sizes), math.prod(site.result)
        routine = compile_traced(site.body, (), Sizes(size, 0, width))
        x, out, scratch = (program.reserve(n) for n in (size, width + 1, routine.scratch_size))
        row, offset = self.held(program.view(x, (size,), writable=True)), 0
        for variable, shape, count in zip(variables, site.shapes, sizes, strict=True):
            self.call(meaning.put, [row, offset, shape, variable], {})
            offset += count
        constants = program.address(routine.constants.ctypes.data, routine)
        program.call(
            run_routine, program.address(routine.address, routine), x, constants, out, scratch
        )
        results = [
            program.view(out, (width + 1,)),
            program.view(out, site.result or (1,)),
            bool(site.result),
        ]
        return self.call(meaning.take, results, {})


@dataclasses.dataclass(eq=False)
class Placeholder:
    """Stands for a borrowed call in a rehearsal, and notes the shapes that it meets."""

    borrowed: Borrowed
    site: Site | None = None

    def __call__(self, *values: Any) -> Any:
        result = self.borrowed.given(iter(values))
        # SciPy takes integers as the same floats, but NumPy does not.
        function = self.borrowed.function
        takes_any = _home(function).startswith("scipy") or isinstance(
            getattr(function, "owner", None), Borrowed
        )
        kinds = {np.asarray(value).dtype for value in (result, *(() if takes_any else values))}
        if isinstance(result, tuple) or kinds != {np.dtype(float)}:
            raise Untraceable("it needs more than floats from a function that Numba lacks")
        self.site = Site(self.borrowed, [np.shape(value) for value in values], np.shape(result))
        return result


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, Display) else value


def _holds_fields(function: Any) -> bool:
    """Whether calling it only puts its arguments into a new object."""
    if _among(function, (dict, partial, SimpleNamespace)):
        return True
    if not isinstance(function, type):
        return False
    if dataclasses.is_dataclass(function):
        generated = function.__init__.__code__.co_filename.startswith("<string")
        return generated and not hasattr(function, "__post_init__")
    return issubclass(function, tuple) and "_fields" in vars(function)


def _is_univariate(distribution: Any) -> bool:
    return any(base.__name__ in ("rv_generic", "rv_frozen") for base in type(distribution).__mro__)


def _numba_lacks(function: Any, options: dict[str, Any]) -> bool:
    if _OPTIONS_NUMBA_LACKS & set(options) and not _among(function, (np.stack, np.concatenate)):
        return True
    if isinstance(function, type):
        return False
    cpu_target.target_context.refresh()
    try:
        cpu_target.typing_context.resolve_value_type(function)
    except Exception:
        return True
    return False

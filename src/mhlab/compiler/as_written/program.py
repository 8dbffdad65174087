"""One function in Numba's IR, under construction. A value in it is an `ir.Var`, or is known."""

import itertools
import operator
from collections.abc import Callable, Iterator
from functools import cache
from types import EllipsisType, NoneType
from typing import Any

import numpy as np
from numba import from_dtype, types
from numba.core import ir
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from mhlab.arrays import Floats
from mhlab.compiler.graph import Untraceable
from mhlab.compiler.routine import Sizes

ARGUMENTS = ("x", "noise", "constants", "out", "scratch")  # Each is an address.
_SCALARS = (bool, int, float, str, NoneType, EllipsisType)
_LONGEST_TUPLE = 50  # Numba compiles a tuple item by item, so a longer one becomes an array.


class Display(list[Any]):
    """A list such as `[a, 2]` that has no name yet, so nothing can have changed it."""


@cache
def _array_at(shape: tuple[int, ...], dtype: np.dtype[Any], writable: bool) -> Any:
    kind = types.Array(from_dtype(dtype), len(shape), "C", readonly=not writable)
    strides = [dtype.itemsize * int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))]

    def lower(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        array = context.make_array(kind)(context, builder)
        lengths, steps, (size,) = (
            [context.get_constant(types.intp, n) for n in numbers]
            for numbers in (shape, strides, [dtype.itemsize])
        )
        data = builder.inttoptr(args[0], array.data.type)
        populate_array(array, data, lengths, steps, size, meminfo=None)
        return array._getvalue()

    return intrinsic(lambda _, address: (kind(types.int64), lower))


@intrinsic
def _word(_typing: Any, _address: Any, _position: Any) -> Any:
    def lower(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        table = builder.inttoptr(args[0], args[0].type.as_pointer())
        return builder.load(builder.gep(table, [args[1]]))

    return types.int64(types.int64, types.int64), lower


def is_pandas(value: Any) -> bool:
    return type(value).__module__.partition(".")[0] == "pandas"


class Program:
    """It returns whether it finished. Where it did not, plain Python is asked."""

    def __init__(self, sizes: Sizes) -> None:
        self.sizes, self.place = sizes, ir.Loc("", 0)
        self.scope = ir.Scope(None, self.place)
        self.blocks: dict[int, ir.Block] = {}
        self.kept: list[Any] = []  # What the addresses point to.
        self.scratch_size = 0
        self.has_lists = False  # Whether some of its arrays stand for lists or tuples.
        self.arrays: dict[str, Any] = {}  # The constant arrays, by variable.
        self.meanings: dict[int, Any] = {}  # In Python, of what only Numba can call, by `id`.
        self._addresses: list[int] = []
        self._numbers = itertools.count()
        self._variables_of_arrays: dict[int, ir.Var] = {}
        self.entry, self.start, self.unfinished = (self.new_block() for _ in range(3))
        self.block = self.unfinished
        self.add(ir.Return(self.compute(ir.Expr.cast(self.live(False), self.place)), self.place))
        self.block = self.entry
        self.arguments = {
            name: self.assign(self.variable(name), ir.Arg(name, position, self.place))
            for position, name in enumerate(ARGUMENTS)
        }
        self.x = self.view(self.arguments["x"], (sizes.x,))
        self.noise = self.view(self.arguments["noise"], (sizes.noise,))
        self.out = self.view(self.arguments["out"], (sizes.vector + 1,), writable=True)
        self.block = self.start

    def new_block(self) -> int:
        self.blocks[label := len(self.blocks)] = ir.Block(self.scope, self.place)
        return label

    def variable(self, hint: str = "$") -> ir.Var:
        """Numba fuses array arithmetic across temporaries, whose names begin with `$`."""
        return self.scope.define(f"{hint.replace('.', '_')}_{next(self._numbers)}", self.place)

    def add(self, statement: ir.Stmt) -> None:
        self.blocks[self.block].append(statement)

    def assign(self, target: ir.Var, value: Any) -> ir.Var:
        self.add(ir.Assign(value, target, self.place))
        return target

    def compute(self, expression: Any) -> ir.Var:
        return self.assign(self.variable(), expression)

    def is_arithmetic(self, variable: ir.Var) -> bool:
        """Whether an operator has just made it, so that it is a view of nothing."""
        latest = self.blocks[self.block].find_variable_assignment(variable.name)
        return variable.is_temp and getattr(getattr(latest, "value", None), "op", "") == "binop"

    def jump(self, label: int) -> None:
        self.add(ir.Jump(label, self.place))

    def call(self, function: Any, *args: Any, name: str = "", **options: Any) -> ir.Var:
        """`name` must tell the function from all others, since the cache is keyed by the text."""
        if not isinstance(function, ir.Var):
            function = self.compute(ir.Global(name or _name(function), function, self.place))
        keywords = [(key, self.live(value)) for key, value in options.items()]
        return self.compute(
            ir.Expr.call(function, list(map(self.live, args)), keywords, self.place)
        )

    def view(self, address: Any, shape: Any, dtype: Any = float, writable: bool = False) -> ir.Var:
        form = (shape, np.dtype(dtype), writable)
        return self.call(_array_at(*form), address, name=f"array{form}")

    def address(self, address: int, owner: Any) -> ir.Var:
        """Passed in `constants`, so that other data of the same size reuse the code."""
        self._addresses.append(address)
        self.kept.append(owner)
        return self.call(_word, self.arguments["constants"], len(self._addresses) - 1)

    def reserve(self, size: int) -> ir.Var:
        """The address of room for so many floats."""
        start, self.scratch_size = self.live(8 * self.scratch_size), self.scratch_size + size
        address = ir.Expr.binop(operator.add, self.arguments["scratch"], start, self.place)
        return self.assign(self.variable("room"), address)

    def constants(self) -> Floats:
        return np.array(self._addresses, dtype=np.uint64).view(np.float64)

    def live(self, value: Any) -> ir.Var:
        """A variable that holds `value`."""
        place = self.place
        if isinstance(value, ir.Var):
            return value
        if type(value) in _SCALARS and not (type(value) is int and abs(value) >= 2**63):
            return self.compute(ir.Const(value, place))
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            item = self.live(value.item())
            return (
                item
                if value.dtype.itemsize == 8 or value.dtype.kind in "bU"
                else self.call(type(value), item)
            )
        if isinstance(value, slice | range):
            ends = (value.start, value.stop, value.step)
            return self.call(type(value), *(ends[:2] if value.step in (None, 1) else ends))
        if isinstance(value, Display):
            return self.compute(ir.Expr.build_list(list(map(self.live, value)), place))
        if isinstance(value, list | tuple):
            plain = all(isinstance(item, int | float | np.number) for item in value)
            rows = value and all(hasattr(row, "_fields") for row in value)
            if rows or len(value) > _LONGEST_TUPLE or (plain and isinstance(value, list)):
                self.has_lists = True
                return self._array(value)
            return self.compute(ir.Expr.build_tuple(list(map(self.live, value)), place))
        if type(value) is np.ndarray or _is_plain_series(value):
            return self._array(value)
        if value in (float, int, bool) if isinstance(value, type) else False:
            value = np.dtype(value).type
        if isinstance(value, np.dtype) or (
            isinstance(value, type) and issubclass(value, np.generic)
        ):
            return self.compute(ir.Global(str(np.dtype(value)), np.dtype(value).type, place))
        raise Untraceable(f"it needs a {type(value).__name__} that varies, or in a loop")

    def _array(self, value: Any) -> ir.Var:
        if id(value) not in self._variables_of_arrays:
            array = _as_array(value)
            if array.dtype == object and all(isinstance(cell, str) for cell in array.flat):
                array = array.astype(str)
            if array.dtype.kind not in "biufUV" or array.dtype == np.uint64:
                raise Untraceable(f"it loops over an array of {array.dtype}")
            # A copy, as the user may change the original while this code is still in use.
            array = np.array(array, array.dtype.newbyteorder("="), order="C")
            array.flags.writeable = False
            current, self.block = self.block, self.entry
            address = self.address(array.ctypes.data, (array, value))
            variable = self.assign(
                self.variable("array"), self.view(address, array.shape, array.dtype)
            )
            self._variables_of_arrays[id(value)], self.arrays[variable.name] = variable, array
            self.block = current
        return self._variables_of_arrays[id(value)]

    def finish(self) -> None:
        self.add(ir.Return(self.compute(ir.Expr.cast(self.live(True), self.place)), self.place))
        self.block = self.entry
        self.jump(self.start)

    def text(self) -> str:
        """All that the machine code depends on."""
        blocks = {label: _spelled(block.body) for label, block in self.blocks.items()}
        return repr((blocks, self.sizes, self.has_lists))


def _as_array(value: Any) -> Any:
    """Named tuples, as from a DataFrame's `itertuples`, become records."""
    if isinstance(value, list | tuple):
        if names := getattr(next(iter(value), None), "_fields", None):
            return np.rec.fromrecords(list(value), names=names)
        if len({isinstance(cell, str) for cell in np.array(value, dtype=object).flat}) > 1:
            raise Untraceable("it loops over a list of text and numbers")
    return np.asarray(value)


def _spelled(part: Any) -> Any:
    """A piece of IR without its places in the source, or the addresses of Python's objects."""
    if isinstance(part, ir.Var | ir.Global):
        return part.name
    if isinstance(part, list | tuple):
        return list(map(_spelled, part))
    if isinstance(part, ir.Expr):
        return part.op, _spelled(list(part._kws.items()))
    if isinstance(part, ir.Stmt | ir.Const | ir.Arg):
        return type(part).__name__, _spelled([(k, v) for k, v in vars(part).items() if k != "loc"])
    return repr(part)


def _name(function: Any) -> str:
    function = getattr(function, "_defn", function)
    return f"{getattr(function, '__module__', '')}.{function.__name__}"


def _is_plain_series(value: Any) -> bool:
    """One whose labels are its positions, and that has no gaps for pandas to skip."""
    if not (is_pandas(value) and type(value).__name__ == "Series"):
        return False
    return np.array_equal(value.index, np.arange(len(value))) and not value.isna().any()


def rebuilt(value: Any, change: Callable[[Any], Any]) -> Any:
    """`value` with `change` applied to each thing in its tuples, displays and dicts."""
    if type(value) in (tuple, Display):
        return type(value)(rebuilt(item, change) for item in value)
    if type(value) is dict:
        return {key: rebuilt(item, change) for key, item in value.items()}
    return change(value)


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple | Display | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield value

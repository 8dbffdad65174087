"""Walks a function's bytecode, as Numba's IR, and writes into the program what is not constant.

Helpers are inlined, so a constant stays one wherever it is passed. That is how `data["y"]`, a
global DataFrame or `self.scale` reach Numba as plain arrays and numbers.
"""

import inspect
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from types import CellType, FunctionType, MethodType
from typing import Any

import numpy as np
from numba.core import ir

from mhlab.arrays import read_only
from mhlab.compiler.as_written import meaning, reading
from mhlab.compiler.as_written.program import Display, Program, is_pandas, leaves
from mhlab.compiler.graph import Untraceable
from mhlab.compiler.tracing.inspection import is_users_function

_DEEPEST_CALL = 30


class Pending:
    """Something that exists only while translating, and that may hold variables."""


class SharedList(Pending):
    """What is left of a display once a variable holds its list."""


@dataclass
class Closure(Pending):
    """A function that is defined inside another, whose variables it reads."""

    function: FunctionType
    outer: "Frame"


@dataclass
class Generator(Pending):
    closure: Closure
    args: list[Any]


@dataclass
class Method(Pending):
    owner: Any
    name: str


@dataclass
class Record(Pending):
    """An instance of a dataclass, say, with variables among its fields."""

    instance: Any


def is_known(*values: Any) -> bool:
    return not any(isinstance(leaf, ir.Var | Pending) for leaf in leaves(values))


@dataclass
class Frame:
    """One inlined call."""

    function: FunctionType
    arguments: dict[str, Any]
    outer: "Frame | None"
    on_yield: Callable[[Any], Any] | None
    varying: set[str]
    changed: set[str]
    values: dict[str, Any] = field(default_factory=dict)
    bound: dict[str, ir.Var] = field(default_factory=dict)  # Has the variable a value yet?


class Walker(ABC):
    def __init__(self, program: Program) -> None:
        self.program = program
        self.fresh: dict[int, Any] = {}  # Constant arrays that have no name yet, by `id`.
        self.series: set[str] = set()  # Variables that Python would hold as pandas Series.
        self.lists: set[str] = set()
        self._depth = 0

    @abstractmethod
    def call(self, function: Any, args: list[Any], options: dict[str, Any]) -> Any: ...

    def inline(
        self,
        function: FunctionType,
        args: list[Any],
        options: dict[str, Any],
        outer: Frame | None = None,
        on_yield: Callable[[Any], Any] | None = None,
    ) -> Any:
        if self._depth == _DEEPEST_CALL:
            raise Untraceable("it is recursive")
        given = inspect.signature(function, follow_wrapped=False).bind(*args, **options)
        given.apply_defaults()
        program, source = self.program, reading.read(function)
        frame = Frame(function, given.arguments, outer, on_yield, source.varying, source.changed)
        for name in sorted(source.perhaps_unbound):
            frame.bound[name] = program.assign(program.variable("bound"), program.live(False))
        caller, self._depth = program.place, self._depth + 1
        labels, returns = {next(iter(source.blocks)): program.block}, []
        for label, block in source.blocks.items():
            if label in labels:  # Otherwise a constant condition has ruled it out.
                program.block = labels[label]
                returns += self._block(block, frame, labels)
        program.place, self._depth = caller, self._depth - 1
        return self._join(returns)

    def _block(self, block: ir.Block, frame: Frame, labels: dict[int, int]) -> list[Any]:
        program, end = self.program, block.terminator

        def reach(label: int) -> int:
            if label not in labels:
                labels[label] = program.new_block()
            return labels[label]

        if isinstance(end, ir.Raise | ir.StaticRaise):  # Python will word the message.
            program.jump(program.unfinished)
            return []
        for step in block.body:
            if not str(frame.function.__module__).startswith("mhlab."):
                program.place = step.loc
            if step is not end:
                self._statement(step, frame)
        if isinstance(end, ir.Return):
            return [(program.block, self._read(end.value, frame))]
        if isinstance(end, ir.Jump):
            program.jump(reach(end.target))
        elif not isinstance(end, ir.Branch):
            pass  # The end of a `with`, which a jump follows.
        elif is_known(condition := self._read(end.cond, frame)):
            program.jump(reach(end.truebr if condition else end.falsebr))
        else:
            program.add(ir.Branch(condition, reach(end.truebr), reach(end.falsebr), program.place))
        return []

    def _join(self, returns: list[tuple[int, Any]]) -> Any:
        program = self.program
        if not returns:
            raise Untraceable("a function in it always raises")
        if len(returns) == 1:
            program.block, result = returns[0]
            return result
        result, after = program.variable("result"), program.new_block()
        for program.block, value in returns:
            self.store(result, value)
            program.jump(after)
        program.block = after
        return result

    def _statement(self, step: ir.Stmt, frame: Frame) -> None:
        program = self.program
        if isinstance(step, ir.Assign):
            self._bind(step.target.name, self._value(step.value, frame), frame)
        elif isinstance(step, ir.SetItem):
            target, *rest = (self._read(v, frame) for v in (step.target, step.index, step.value))
            if not isinstance(target, ir.Var) or self.is_series(target):
                raise Untraceable("it changes a dict, a Series or an array that is not its own")
            program.add(ir.SetItem(target, *map(program.live, rest), program.place))
        elif isinstance(step, ir.EnterWith):
            if not isinstance(self._read(step.contextmanager, frame), np.errstate):
                raise Untraceable("it has a `with` block")
        elif not isinstance(step, ir.PopBlock):
            raise Untraceable("it changes an object's attributes, or deletes an item")

    def _bind(self, name: str, value: Any, frame: Frame) -> None:
        program, named = self.program, not name.startswith("$")
        if isinstance(value, Generator) and name.startswith("$phi"):  # Python 3.14 inlines `any`.
            value = program.compute(ir.Expr.getiter(self.call(list, [value], {}), program.place))
        kept = named or name in frame.varying
        is_fresh = kept and self.fresh.pop(id(value), None) is not None
        if is_fresh and name in frame.changed | frame.varying:
            constant = value
            value = self.held(self.call(Method(program.live(constant), "copy"), [], {}))
            frame.values |= {alias: value for alias, v in frame.values.items() if v is constant}
        if name in frame.varying:
            self.store(self._variable(name, frame), value)
        elif named and isinstance(value, Generator):
            raise Untraceable("it keeps a generator in a variable")
        elif isinstance(value, ir.Var) and not named and value.is_temp:
            frame.values[name] = value
        elif isinstance(value, ir.Var) or (isinstance(value, Display) and (named or not value)):
            frame.values[name] = self.store(program.variable(name), value)
        else:
            frame.values[name] = value
        if name in frame.bound:
            program.assign(frame.bound[name], program.live(True))

    def store(self, variable: ir.Var, value: Any) -> ir.Var:
        if self.is_series(value):
            self.series.add(variable.name)
        if isinstance(value, Display) or self.is_list(value):
            self.lists.add(variable.name)
        self.program.assign(variable, self.program.live(value))
        if isinstance(value, Display):
            value[:] = [SharedList()]  # The list may now change, so no other name may go by this.
        return variable

    def held(self, value: Any) -> Any:
        """For a tuple or a record: the value as it is now, whatever becomes of its variable."""
        self.fresh.pop(id(value), None)
        live = isinstance(value, ir.Var)
        return self.store(self.program.variable("item"), value) if live else value

    def _variable(self, name: str, frame: Frame) -> ir.Var:
        if name not in frame.values:
            frame.values[name] = self.program.variable(name.lstrip("$"))
        return frame.values[name]

    def _read(self, variable: ir.Var, frame: Frame) -> Any:
        name = variable.name
        if name in frame.bound:
            self.call(meaning.require, [frame.bound[name]], {})
        return self._variable(name, frame) if name in frame.varying else frame.values[name]

    def _value(self, value: Any, frame: Frame) -> Any:
        match value:
            case ir.Var():
                return self._read(value, frame)
            case ir.Arg():
                return frame.arguments[value.name]
            case ir.FreeVar() if frame.outer:
                return self._outer(value.name, frame.outer)
            case ir.Const() | ir.Global() | ir.FreeVar():
                if value.value is ir.UNDEFINED:
                    raise Untraceable(f"{value.name} is not defined")
                return value.value
            case ir.Yield() if frame.on_yield:
                return frame.on_yield(self._read(value.value, frame))
            case ir.Expr():
                return self._expression(value, lambda v: self._read(v, frame), frame)
        raise Untraceable("it calls a generator function")

    def _outer(self, name: str, frame: Frame) -> Any:
        free = frame.function.__code__.co_freevars
        if name not in free:
            return self._read(ir.Var(None, name, self.program.place), frame)
        if frame.outer:
            return self._outer(name, frame.outer)
        return (frame.function.__closure__ or ())[free.index(name)].cell_contents

    def _expression(self, e: ir.Expr, read: Callable[[ir.Var], Any], frame: Frame) -> Any:
        program = self.program
        match e.op:
            case "cast":
                return read(e.value)
            case "build_tuple" | "build_list":
                items = [self.held(read(item)) for item in e.items]
                return tuple(items) if e.op == "build_tuple" else Display(items)
            case "build_map" if is_known(*(read(key) for key, _ in e.items)):
                return {read(key): self.held(read(item)) for key, item in e.items}
            case "make_function":
                cells = tuple(CellType(None) for _ in e.code.co_freevars)
                defaults = (
                    tuple(map(read, e.defaults))
                    if type(e.defaults) is tuple
                    else e.defaults and read(e.defaults)
                )
                defaults = defaults and tuple(map(self.held, defaults))
                inner = FunctionType(e.code, frame.function.__globals__, None, defaults, cells)
                return Closure(inner, frame)
            case "call":
                args = list(map(read, e.args))
                if e.vararg and isinstance(rest := read(e.vararg), ir.Var):
                    raise Untraceable("it spreads an array over a function's arguments")
                args += rest if e.vararg else []
                return self.call(read(e.func), args, {key: read(v) for key, v in e.kws})
            case "getattr":
                return self.attribute(read(e.value), e.attr)
            case "getitem":
                return self._item(read(e.value), read(e.index))
            case "static_getitem":
                return self._item(read(e.value), e.index)
            case "unary":
                return self.operate(e.fn, read(e.value))
            case "binop":
                return self.operate(e.fn, read(e.lhs), read(e.rhs))
            case "inplace_binop":
                return self._update(e, read(e.lhs), read(e.rhs))
            case "exhaust_iter":
                if isinstance(whole := read(e.value), ir.Var):
                    return program.compute(ir.Expr.exhaust_iter(whole, e.count, program.place))
                if len(items := list(whole)) != e.count:
                    raise Untraceable("it unpacks the wrong number of values")
                return tuple(items)
            case "getiter" | "iternext" | "pair_first" | "pair_second":
                whole = program.live(values_of(read(e.value)))
                return program.compute(getattr(ir.Expr, e.op)(whole, program.place))
            case "undef":
                return program.compute(ir.Expr.undef(program.place))
        raise Untraceable("it builds a set, or a dict with keys that vary")

    def fold(self, function: Any, *args: Any, **options: Any) -> Any:
        """Work out a constant, from arrays that cannot be changed on the way."""

        def locked(value: Any) -> Any:
            return read_only(value) if isinstance(value, np.ndarray) else value

        return function(*map(locked, args), **{k: locked(v) for k, v in options.items()})

    def fold_anew(self, function: Any, *args: Any, **options: Any) -> Any:
        """The same, for a function that hands out no array but its own."""
        result = self.fold(function, *args, **options)
        if type(result) is np.ndarray and result.flags.writeable:
            self.fresh[id(result)] = result
        return result

    def is_series(self, value: Any) -> bool:
        return value.name in self.series if isinstance(value, ir.Var) else is_pandas(value)

    def is_list(self, value: Any) -> bool:
        return isinstance(value, ir.Var) and value.name in self.lists

    def attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, ir.Var):
            if self.is_series(owner) and name not in ("sum", "mean", "size", "shape", "values"):
                raise Untraceable(f"it applies the pandas method {name} to the parameters")
            if name == "values":
                return self.program.compute(owner)
            if callable(getattr(np.ndarray, name, None) or getattr(list, name, None)):
                return Method(owner, name)
            return self.program.compute(ir.Expr.getattr(owner, name, self.program.place))
        if isinstance(owner, Pending) and not isinstance(owner, Record):
            return Method(owner, name)
        instance = owner.instance if isinstance(owner, Record) else owner
        defined = inspect.getattr_static(type(instance), name, None)
        if isinstance(defined, property) and is_users_function(defined.fget):
            return self.call(defined.fget, [owner], {})
        found = getattr(instance, name)
        own = isinstance(found, MethodType) and found.__self__ is instance is not owner
        return partial(found.__func__, owner) if own else found

    def _item(self, whole: Any, index: Any) -> Any:
        whole = whole.instance if isinstance(whole, Record) else whole
        if is_known(index) and not isinstance(whole, ir.Var):
            return self.fold(operator.getitem, whole, index)
        if type(whole).__name__ == "_iLocIndexer":
            whole = whole.obj.to_numpy()
        if self.is_series(whole) or isinstance(whole, list | tuple):
            index = self.program.call(meaning.position, index)  # A slice would not be an array.
        whole, index = self.program.live(whole), self.program.live(_as_index(index))
        return self.program.compute(ir.Expr.getitem(whole, index, self.program.place))

    def operate(self, function: Any, *operands: Any) -> Any:
        program = self.program
        if (
            function is operator.mul
            and isinstance(operands[0], Display)
            and repr(operands[0]) == "[0]"
        ):
            operands = (Display([0.0]), operands[1])  # Room for floats, which Numba would truncate.
        if is_known(*operands) and not any(isinstance(v, Display) for v in operands[:1]):
            return self.fold_anew(function, *operands)
        if function in (operator.is_, operator.is_not):
            if not any(value is None for value in operands):
                raise Untraceable("it asks whether two values are the same object")
            if not any(isinstance(value, ir.Var) for value in operands):
                return function(*operands)
        if function is operator.add and all(type(value) is tuple for value in operands):
            return function(*operands)
        if any(type(value) is list for value in operands) and function is not operator.contains:
            raise Untraceable("it does arithmetic with a list")
        if function is operator.pow and not meaning.keeps_its_type(*operands):
            result = program.call(meaning.power, *operands)
        else:
            make = ir.Expr.unary if len(operands) == 1 else ir.Expr.binop
            result = program.compute(make(function, *map(program.live, operands), program.place))
        if any(map(self.is_series, operands)):
            self.series.add(result.name)
        return result

    def _update(self, e: ir.Expr, target: Any, change: Any) -> Any:
        program = self.program
        if isinstance(target, int | float | np.generic | tuple):
            return self.operate(e.immutable_fn, target, change)
        if not isinstance(target, ir.Var) or self.is_series(target) or self.is_series(change):
            raise Untraceable("it changes a Series, or an array that is not its own")
        if e.fn is operator.ipow and not meaning.keeps_its_type(target, change):
            change = program.call(float, change)
        elif isinstance(change, ir.Var) and not program.is_arithmetic(change):
            change = program.call(meaning.detached, change)
        update = ir.Expr.inplace_binop(
            e.fn, e.immutable_fn, target, program.live(change), program.place
        )
        return program.compute(update)


def values_of(value: Any) -> Any:
    """To a loop, a Series is its values, whatever its labels."""
    return value.to_numpy() if is_pandas(value) and getattr(value, "ndim", 0) == 1 else value


def _as_index(index: Any) -> Any:
    return np.asarray(index) if isinstance(index, Display) and is_known(index) else index

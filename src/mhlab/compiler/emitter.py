"""Writes a trace as the source of one Numba function, with array expressions fused into loops."""

import math
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from mhlab.arrays import Floats
from mhlab.compiler.graph import Node
from mhlab.compiler.routine import Sizes
from mhlab.compiler.templates import ARITHMETIC, C_LIBRARY, LOGIC, REDUCTIONS
from mhlab.compiler.tracing import Branch, Result, Tree

_TEMPLATES = ARITHMETIC | LOGIC
_HEADER = "def routine(rows, x, noise, constants, out, scratch):\n    for row in range(rows):"
_FACTORS_PER_LOG = 1000  # So many mantissas below 2 cannot overflow.


@dataclass(frozen=True)
class Program:
    """Every number of the model is in `constants`, so new data of the same size reuses the code."""

    source: str
    constants: Floats
    scratch_size: int


def emit(tree: Tree, sizes: Sizes) -> Program:
    writer = _Writer(sizes)
    writer.count_uses(tree)
    writer.write_tree(tree)
    source = "\n".join([_HEADER, *writer.lines, ""])
    return Program(source, np.frombuffer(bytearray().join(writer.constants)), writer.scratch_size)


class _Writer:
    def __init__(self, sizes: Sizes) -> None:
        self.lines: list[str] = []
        self.constants: list[bytes] = []
        self.scratch_size = 0
        self._out_width = sizes.vector + 1
        self._depth = 2
        self._variables = 0
        self._uses: Counter[Node] = Counter()
        self._costly: set[Node] = set()
        self._offsets: dict[Node, int] = {}
        # What the enclosing blocks have computed: elements in variables, whole arrays in scratch.
        self._known: dict[tuple[Node, str], str] = {}
        self._stored: dict[Node, int] = {}

    def count_uses(self, item: Tree | Node | None) -> None:
        if isinstance(item, Branch | Result):
            for part in vars(item).values():
                self.count_uses(part)
        elif isinstance(item, Node):
            self._uses[item] += 1
            if self._uses[item] == 1:
                for operand in dict.fromkeys(item.operands):
                    self.count_uses(operand)
                inherited = any(o.size > 1 and o in self._costly for o in item.operands)
                if inherited or item.operation in C_LIBRARY or item.operation == "matvec":
                    self._costly.add(item)

    def write_tree(self, tree: Tree) -> None:
        if isinstance(tree, Branch):
            with self._block(f"if {self._scalar(tree.condition)} != 0.0:"):
                self.write_tree(tree.if_true)
            with self._block("else:"):
                self.write_tree(tree.if_false)
            return
        number = "math.nan"
        if isinstance(tree, Result):
            if tree.vector:
                self._write_array(tree.vector, f"out[row * {self._out_width}", 0)
            number = self._scalar(tree.number)
        self._line(f"out[row * {self._out_width} + {self._out_width - 1}] = {number}")

    def _line(self, text: str) -> None:
        self.lines.append("    " * self._depth + text)

    def _name(self, prefix: str) -> str:
        self._variables += 1
        return f"{prefix}{self._variables}"

    def _assign(self, expression: str) -> str:
        name = self._name("v")
        self._line(f"{name} = {expression}")
        return name

    @contextmanager
    def _block(self, header: str) -> Iterator[None]:
        self._line(header)
        outside = dict(self._known), dict(self._stored)
        self._depth += 1
        yield
        self._depth -= 1
        self._known, self._stored = outside

    @contextmanager
    def _loop(self, *limits: int | str) -> Iterator[str]:
        index = self._name("i")
        with self._block(f"for {index} in range({', '.join(map(str, limits))}):"):
            yield index

    def _scalar(self, node: Node) -> str:
        if (node, "0") not in self._known:
            if node.operation == "reduce":
                self._prepare(node.operands[0])
                self._known[node, "0"] = self._reduction(node, "0")
            elif node.operation == "join":
                self._known[node, "0"] = self._scalar(max(node.operands, key=lambda o: o.size))
            else:
                self._prepare_operands(node)
        return self._element(node, "0")

    def _prepare(self, node: Node, random_access: bool = False) -> None:
        """Compute, ahead of a loop over `node`, whatever should not be computed inside it."""
        if node.size == 1:
            self._scalar(node)
        elif node not in self._stored and node.operands:
            reused = self._uses[node] > 1 and node in self._costly
            if reused or node.operation in ("reduce", "join") or random_access:
                offset = self.scratch_size
                self.scratch_size += node.size
                self._write_array(node, "scratch[0", offset)
                self._stored[node] = offset
            else:
                self._prepare_operands(node)

    def _prepare_operands(self, node: Node) -> None:
        for operand in node.operands:
            scattered = node.operation in ("gather", "matvec") and operand.operation != "slice"
            self._prepare(operand, random_access=scattered)

    def _write_array(self, node: Node, place: str, offset: int) -> None:
        if node.operation == "join":
            for part in node.operands:
                self._write_array(part, place, offset)
                offset += part.size
        elif node.size == 1:
            self._line(f"{place} + {offset}] = {self._scalar(node)}")
        else:
            self._prepare_operands(node)
            with self._loop(node.size) as index:
                self._line(f"{place} + {offset} + {index}] = {self._element(node, index)}")

    def _element(self, node: Node, index: str) -> str:
        key = (node, "0" if node.size == 1 else index)
        if key not in self._known:
            self._known[key] = self._compute(*key)
        return self._known[key]

    def _compute(self, node: Node, index: str) -> str:
        if node in self._stored:
            return self._assign(f"scratch[{self._stored[node]} + {index}]")
        match node.operation:
            case "argument":
                return self._assign(f"{node.detail}[row * {node.size} + {index}]")
            case "constant":
                if node not in self._offsets:
                    self._offsets[node] = sum(map(len, self.constants)) // 8
                    self.constants.append(node.detail)
                return self._assign(f"constants[{self._offsets[node]} + {index}]")
            case "slice":
                return self._element(node.operands[0], f"({node.detail} + {index})")
            case "gather":
                source, positions = node.operands
                return self._element(source, f"int({self._element(positions, index)})")
            case "reduce":
                return self._reduction(node, index)
            case "matvec":
                return self._row_times_vector(node, index)
        operands = [self._element(operand, index) for operand in node.operands]
        return self._assign(_TEMPLATES[node.operation].format(*operands))

    def _row_times_vector(self, node: Node, row: str) -> str:
        matrix, vector = node.operands
        total = self._assign("0.0")
        with self._loop(vector.size) as column:
            by_column = f"({column} * {node.size} + {row})"
            by_row = f"({row} * {vector.size} + {column})"
            entry = self._element(matrix, by_column if node.detail else by_row)
            product = f"{entry} * {self._element(vector, column)}"
            self._line(f"{total} = lib.add_in_any_order({total}, {product})")
        return total

    def _reduction(self, node: Node, row: str) -> str:
        (terms,) = node.operands
        first, combine = REDUCTIONS[node.detail]
        length = terms.size // max(node.size, 1)
        total = self._assign(first)

        def plain_loop() -> None:
            self._line(f"{total} = {first}")
            with self._loop(length) as index:
                term = self._element(terms, f"({row} * {length} + {index})")
                self._line(f"{total} = {combine.format(total, term)}")

        logs = node.detail == "add" and terms.operation == "log" and terms not in self._stored
        if logs and node.size == 1 and length >= 8:
            with self._block(f"if {self._sum_of_logs(terms.operands[0], total)}:"):
                plain_loop()
        else:
            plain_loop()
        return total

    def _sum_of_logs(self, factors: Node, total: str) -> str:
        """Add log(product) to `total`, with the exponents kept apart so that nothing underflows.

        Returns the flag that says that a factor was not a positive normal number.
        """
        odd = self._assign("0")
        with self._loop(0, factors.size, _FACTORS_PER_LOG) as first:
            product, exponent = self._assign("1.0"), self._assign("0")
            with self._loop(first, f"min({first} + {_FACTORS_PER_LOG}, {factors.size})") as index:
                factor = self._element(factors, index)
                biased = self._assign(f"lib.biased_exponent({factor})")
                self._line(
                    f"{product} = lib.multiply_in_any_order({product}, lib.mantissa({factor}))"
                )
                self._line(f"{exponent} += {biased} - {sys.float_info.max_exp - 1}")
                # Negative unless 1 <= biased <= 2046. A sign bit makes it 2048 or more.
                self._line(f"{odd} |= ({biased} - 1) | (2046 - {biased})")
            self._line(f"{total} += lib.log({product}) + {exponent} * {math.log(2)!r}")
        return f"{odd} < 0"

"""The source text of each elementwise operation, by its NumPy name."""

C_LIBRARY = {
    **{name: name for name in "exp expm1 log log1p log2 log10 sin cos tan".split()},
    **{name: name for name in "sinh cosh tanh erf erfc".split()},
    **{"arctan": "atan", "gammaln": "lgamma", "gamma": "tgamma", "power": "pow"},
}

ARITHMETIC = {
    **{name: f"lib.{c_name}({{0}})" for name, c_name in C_LIBRARY.items()},
    "power": "lib.pow({0}, {1})",
    # glibc's own log1p takes twice as long. The second term puts back what 1 + v rounded off.
    "log1p": (
        "lib.log(1.0 + {0})"
        " + lib.select(abs({0}) < 1.0, ({0} - (1.0 + {0} - 1.0)) / (1.0 + {0}), 0.0)"
    ),
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "{0} / {1}",
    "remainder": "{0} % {1}",
    "negative": "-{0}",
    "square": "{0} * {0}",
    "absolute": "abs({0})",
    "sqrt": "math.sqrt({0})",
    "maximum": "lib.select(({0} > {1}) | ({0} != {0}), {0}, {1})",
    "minimum": "lib.select(({0} < {1}) | ({0} != {0}), {0}, {1})",
    "where": "lib.select({0} != 0.0, {1}, {2})",
}

# Truth values are held as 0.0 and 1.0.
LOGIC = {
    name: f"lib.select({test}, 1.0, 0.0)"
    for name, test in {
        "less": "{0} < {1}",
        "less_equal": "{0} <= {1}",
        "greater": "{0} > {1}",
        "greater_equal": "{0} >= {1}",
        "equal": "{0} == {1}",
        "not_equal": "{0} != {1}",
        "logical_and": "({0} != 0.0) & ({1} != 0.0)",
        "logical_or": "({0} != 0.0) | ({1} != 0.0)",
        "logical_not": "{0} == 0.0",
        "isnan": "{0} != {0}",
        "isinf": "abs({0}) == math.inf",
        "isfinite": "abs({0}) < math.inf",
    }.items()
}

# The first value, and how the next element joins it.
REDUCTIONS = {
    "add": ("0.0", "lib.add_in_any_order({0}, {1})"),
    "multiply": ("1.0", ARITHMETIC["multiply"]),
    "maximum": ("-math.inf", ARITHMETIC["maximum"]),
    "minimum": ("math.inf", ARITHMETIC["minimum"]),
}

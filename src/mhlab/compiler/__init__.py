"""Turns a Python function into machine code, with its gradient. It knows nothing of sampling.

compiling   is the way in. It checks what `lowering` gives against NumPy, or else warns and keeps
            the function in Python
lowering    takes a function through the folders below, in their order
routine     is the one calling convention, of compiled and of plain functions alike

tracing/    calls the function on symbols, in a sandbox. `tracing/loops/` does so for its loops
rules/      says what each function of Python, NumPy and SciPy traces to
graph/      is the record of what was computed: nodes, their primitives, and the loop node
passes/     adds the gradient to the graph, rewrites it, and decides what is stored
codegen/    prints LLVM IR, compiles it, and caches the result

`terms` splits a traced density into its terms. `native` lets the sampler's own Numba code call
routines, and `numba_internals` holds all that mhlab uses of Numba's insides.

Compiled code never imitates an error. Where Python might raise one, the trace notes a "doubt", the
routine gives NaN, and the caller asks the user's own function.
"""

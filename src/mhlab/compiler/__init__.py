"""Turns a Python function into machine code. It knows nothing of sampling.

`selection` is the way in: it picks a form, and `traced` runs these passes for the fastest.

tracing         calls the function on symbols, in a sandbox, and gives a `graph` of `primitives`
differentiate   adds the gradient to that graph
simplify        rewrites it
schedule        decides what is stored, and which loops are fused
printer         writes LLVM IR, vectorised `across_rows` or `along_axes`
machine         compiles and caches that

`operations` and its neighbours say what each library function traces to. `interpreter` evaluates
a graph in NumPy. `as_written` is the next form, for long loops.
"""

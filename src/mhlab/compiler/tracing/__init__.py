"""Calls a function on symbols, which record a graph instead of computing.

trace        is the way in. `branches` repeats the call for each `path` through the `if`s
sandbox      gives the function stand-ins for all that it can reach, so that it has no side effects
inspection   tells whose a function is, and what it may do, without running it
symbol       is the stand-in for a value that depends on the parameters. It is one kind of `proxy`
registry     finds the rule for a library's function, when that is called on a symbol
solvers      runs a solver that has no rule, if its function does not depend on the parameters
arithmetic   and `indexing` are the rules for Python's operators
memory       holds an array's contents as it is edited, for all its views to share
loops/       traces the user's loops, and `functional` those of our own rules
"""

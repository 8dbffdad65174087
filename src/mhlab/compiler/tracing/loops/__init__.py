"""Traces a `for`, a `while` or a comprehension as one loop node, however many steps it has.

rewriting   turns the body of each loop into a function, its step
running     is called in the loop's place, and chooses between a loop node and unrolling
building    runs the step for a traced index, and makes the node
carrying    says how a variable that the step changes becomes states of that node

They rest on these:

sequences   what a loop runs over: ranges, arrays, lists, `zip`, `enumerate` and `itertuples`
tables      pandas and text, read at a traced index
lists       lists that a loop fills
snapshot    all that a step could change, so that a run can be undone
values      Python's values, taken apart into numbers and arrays
sharing     arrays that have two names

Whatever does not fit raises Untraceable, and the loop is then unrolled, as plain Python runs it.
"""

"""Passes over the graph, in the order in which they run.

narrow, vectorise   move work out of each loop, as soon as it has been traced
differentiate       adds the gradient. For a loop that is a second loop, its `adjoint`
prune               drops the states of loops that nothing needs
simplify            rewrites the graph into a cheaper one
schedule            decides what is stored, and which writes share a pass over the arrays
"""

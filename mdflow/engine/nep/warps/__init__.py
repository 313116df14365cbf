"""The warp kernels: a force evaluation in five GPU launches, whose threads cooperate.

Each kernel is a traced function of (replica, thread, arrays). Sums whose order would depend on the
neighbour list are in fixed point, and the rest are taken in the order of the neighbours' rows.
"""

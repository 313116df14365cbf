"""The interpreter's operations. Each PTX instruction becomes one of them, or a few."""

# Arithmetic that is frequent enough to be done in vectors.
EXTEND, ADD, SUBTRACT, MULTIPLY_ADD, AND, OR, XOR, SHIFT_LEFT, SHIFT_RIGHT = range(9)
SELECT, COMPARE, COMPARE32, COMPARE64, FMA32, FMA64, PARAMETER = range(9, 16)
# The rest of the integer arithmetic.
MULTIPLY_HIGH, DIVIDE, REMAINDER, MINIMUM, MAXIMUM, COUNT_BITS, FIND_BIT = range(16, 23)
REVERSE_BITS, EXTRACT_FIELD, INSERT_FIELD, PERMUTE, LOOK_UP = range(23, 28)
# The rest of the floating-point arithmetic.
FLOAT_TO_INTEGER, INTEGER_TO_FLOAT, FLOAT_TO_FLOAT, ROUND, FLUSH = range(28, 33)
DIRECTED_FMA, FLOAT_DIVIDE, FLOAT_MINIMUM, FLOAT_MAXIMUM = range(33, 37)
SQRT, RSQRT, EXP2, LOG2, SIN, COS, TANH = range(37, 44)
LOAD, STORE, ATOMIC = range(44, 47)
BRANCH, EXIT, TRAP, FENCE, ACTIVE_MASK, BARRIER_VOTES = range(47, 53)
# Those at which lanes wait for each other.
SHUFFLE, VOTE, WARP_BARRIER, BARRIER = range(53, 57)

# An instruction's `mode`, by the names that PTX gives them.
NEAREST, TO_ZERO, DOWNWARD, UPWARD = range(4)
ROUNDINGS = ("rn", "rz", "rm", "rp")
UP, DOWN, BUTTERFLY, INDEXED = range(4)
SHUFFLES = ("up", "down", "bfly", "idx")
ALL, ANY, UNIFORM, BALLOT = range(4)
VOTES = ("all", "any", "uni", "ballot")
SUM, LEAST, MOST, EXCHANGE, INCREMENT, SWAP_IF, BOTH, EITHER, FLOAT_SUM = range(9)
ATOMICS = ("add", "min", "max", "exch", "inc", "cas", "and", "or")
COHERENT, NOT_COHERENT = range(2)
LESS, EQUAL, GREATER, UNORDERED = 1, 2, 4, 8
"""A comparison's mode is the sum of the outcomes that make it true."""

"""SOAP: Adam in the eigenvectors of the gradients' row and column covariances.

Vyas et al., arXiv:2409.11321. A NEP's descriptors, and its basis functions, are strongly
correlated with each other. That is what slows Adam, and just what this rotation takes out.
"""

import numpy as np

_MOMENTUM, _MEMORY = 0.9, 0.97
_ROTATE_EVERY = 20
_TINY = 1e-12


class Soap:
    """The optimiser of one stack of matrices. Its attributes, all arrays, are its whole state."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        stack, rows, columns = shape
        self.mean, self.square = np.zeros(shape), np.zeros(shape)
        """Moving averages of the gradient and its square, in the rotated axes."""
        self.left, self.right = (np.tile(np.eye(size), (stack, 1, 1)) for size in (rows, columns))
        self.row_covariance, self.column_covariance = 0 * self.left, 0 * self.right

    def direction(self, gradient: np.ndarray, step: int) -> np.ndarray:
        """The preconditioned gradient, with entries of at most about 1. `step` counts from 0."""
        # A copy, because NumPy's shortcut for a matrix times its own transpose is slow.
        transposed = gradient.mT.copy()
        self.row_covariance *= _MEMORY
        self.row_covariance += gradient @ transposed
        self.column_covariance *= _MEMORY
        self.column_covariance += transposed @ gradient
        rotated = self.left.mT @ gradient @ self.right
        self.mean += (1 - _MOMENTUM) * (rotated - self.mean)
        self.square += (1 - _MEMORY) * (rotated * rotated - self.square)
        unbias = np.sqrt(1 - _MEMORY ** (step + 1)) / (1 - _MOMENTUM ** (step + 1))
        direction = self.left @ (self.mean / (np.sqrt(self.square) + _TINY)) @ self.right.mT
        if step % _ROTATE_EVERY == 0 or step < _ROTATE_EVERY:
            self._rotate()
        return unbias * direction

    def _rotate(self) -> None:
        left, right = (np.linalg.eigh(c)[1] for c in (self.row_covariance, self.column_covariance))
        turn_left, turn_right = left.mT @ self.left, self.right.mT @ right
        self.mean = turn_left @ self.mean @ turn_right
        self.square = turn_left**2 @ self.square @ turn_right**2
        self.left, self.right = left, right

"""Means and standard deviations of chains that arrive a block at a time."""

import numpy as np

from mhlab.arrays import Floats


class Moments:
    """Blocks are (chain, step, quantity), and results (chain, quantity)."""

    def __init__(self) -> None:
        self._count = 0
        self.mean = self._squares = np.zeros(())

    def add(self, block: Floats) -> None:
        # Offsets from a draw keep the digits of a narrow posterior, and make a stuck chain's sd 0.
        offsets = np.ascontiguousarray((block - block[:, :1]).transpose(0, 2, 1))
        count = block.shape[1]
        shift = offsets.sum(axis=2) / count
        squares = np.einsum("ijk,ijk->ij", offsets, offsets) - count * shift**2
        gap, total = block[:, 0] + shift - self.mean, self._count + count
        self._squares = self._squares + squares + gap**2 * (self._count * count / total)
        self.mean, self._count = self.mean + gap * (count / total), total

    @property
    def sd(self) -> Floats:
        return np.asarray(np.sqrt(np.maximum(self._squares, 0.0) / max(self._count - 1, 1)))

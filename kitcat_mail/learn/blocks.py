"""A large matrix of messages by features, cut into blocks whose products fit in the CPU's cache.

A message has 1 for a feature of its headers, and its length factor for a feature of its body. A
block stores no numbers, only which features each message has: one row for the body, and further
down one for the headers. That keeps it to four bytes an entry.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kitcat_mail.learn.arrays import Floats, Ints, Mask

_MESSAGES = 256
_FEWEST_BLOCKS = 16


class Block(NamedTuple):
    rows: slice
    lengths: Floats
    """A column of length factors."""
    features: Ints
    """Those that any of the messages has. The matrices have no others."""
    matrix: sparse.csc_array
    transposed: sparse.csr_array

    def by_message(self, values: Floats, power: int = 1) -> Floats:
        """Multiply values that go by feature by the block, with its entries raised to a power."""
        sums, size = self.matrix @ values, len(self.lengths)
        return np.asarray(sums[:size] * self.lengths**power + sums[size:])

    def by_feature(self, values: Floats, power: int = 1) -> Floats:
        """The same for values that go by message."""
        return np.asarray(self.transposed @ np.concatenate((values * self.lengths**power, values)))


class Blocks(NamedTuple):
    each: list[Block]
    features: int

    def narrowed(self, keep: Mask) -> "Blocks":
        """With only the features to keep, numbered afresh."""
        if keep.all():
            return self
        numbers, narrowed = keep.cumsum(dtype=np.int32) - 1, []
        for rows, lengths, features, matrix, _ in self.each:
            kept = np.flatnonzero(keep[features])
            matrix = matrix[:, kept]
            matrix.data = _ones(matrix.nnz)
            narrowed.append(Block(rows, lengths, numbers[features[kept]], matrix, matrix.T))
        return Blocks(narrowed, int(keep.sum()))

    def by_message(self, values: Floats, power: int = 1) -> Floats:
        parts = [
            block.by_message(values.take(block.features, axis=0), power) for block in self.each
        ]
        return np.vstack(parts)

    def by_feature(self, values: Floats, power: int = 1) -> Floats:
        """With a power of 0, this sums the values of the messages that have each feature."""
        sums = np.zeros((self.features, values.shape[1]), np.float32)
        for block in self.each:
            if (own := values[block.rows].astype(np.float32)).any():
                sums[block.features] += block.by_feature(own, power)
        return sums


def cut_blocks(passes: sparse.csr_array, lengths: Floats, in_body: Mask) -> Iterator[Block]:
    step = min(_MESSAGES, 1 + len(lengths) // _FEWEST_BLOCKS)
    for start in range(0, len(lengths), step):
        rows = slice(start, start + step)
        block = passes[rows].tocsc()
        features = np.flatnonzero(block.indptr[1:] != block.indptr[:-1]).astype(np.int32)
        starts = np.append(block.indptr[features], block.indptr[-1]).astype(np.int32)
        size = block.shape[0]
        places = block.indices + np.where(in_body[features], 0, size).repeat(np.diff(starts))
        parts = _ones(block.nnz), places.astype(np.int32), starts
        matrix = sparse.csc_array(parts, (2 * size, len(features)))
        yield Block(rows, lengths[rows, None].astype(np.float32), features, matrix, matrix.T)


def _ones(size: int) -> Floats:
    """They take no memory."""
    return np.broadcast_to(np.float32(1), size)

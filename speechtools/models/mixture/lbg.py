"""Codebooks by the method of Linde, Buzo and Gray: split the cells, run k-means, and repeat."""

from collections.abc import Callable

import numpy as np

from speechtools.arrays import Floats, Integers

# The size of the sample that k-means runs on while a codebook grows.
FRAMES_PER_CODEWORD, MIN_SAMPLE_FRAMES = 48, 8192
KMEANS_ITERATIONS = 4
CACHE_VALUE_COUNT = 1 << 17
SPLIT_OFFSET_SD = 0.1
# The heavy-ball method is stable while STEP_SIZE < 2 (1 + MOMENTUM). The last LLOYD_PASS_COUNT use no momentum.
STEP_SIZE, MOMENTUM, LLOYD_PASS_COUNT = 2.5, 0.6, 2


class Quantizer:
    """Finds nearest codewords by |x - c|^2 = |x|^2 - 2 (x . c - |c|^2 / 2), one matrix product."""

    def __init__(self, codewords: Floats) -> None:
        self.center = codewords.mean(axis=0).astype(np.float32)
        centered = codewords - self.center
        self.coefficients = np.vstack([centered.T, -0.5 * (centered**2).sum(axis=1)]).astype(np.float32)

    def find_nearest(self, frames: Floats) -> tuple[Integers, Floats]:
        """Each frame's codeword, and its squared distance from it."""
        cells, distances = np.empty(len(frames), np.intp), np.empty(len(frames), np.float32)
        block_rows = max(64, CACHE_VALUE_COUNT // sum(self.coefficients.shape))
        terms = np.ones((min(block_rows, len(frames)), len(self.coefficients)), np.float32)
        for start in range(0, len(frames), block_rows):
            rows = slice(start, start + block_rows)
            block = terms[: len(cells[rows])]
            centered = np.subtract(frames[rows], self.center, out=block[:, :-1])
            scores = block @ self.coefficients
            nearest = scores.argmax(axis=1, out=cells[rows])
            distances[rows] = np.einsum("ij,ij->i", centered, centered) - 2 * scores[np.arange(len(nearest)), nearest]
        return cells, np.maximum(distances, 0)


def sum_by_cell(frames: Floats, cells: Integers, cell_count: int) -> Floats:
    """The sum of the frames in each of `cell_count` cells, [cell_count, columns]."""
    return np.column_stack([np.bincount(cells, column, cell_count) for column in frames.T])


def train_codebook(frames: Floats, cell_count: int, seed: int) -> Floats:
    """A codebook of any `cell_count` for frames [rows, columns] of float32."""
    rng = np.random.default_rng(seed)
    frames = frames[rng.permutation(len(frames))]
    codewords: Floats = frames.mean(axis=0, dtype=np.float64)[None]
    while len(codewords) < cell_count:
        next_size = min(2 * len(codewords), cell_count)
        sample = frames[: max(MIN_SAMPLE_FRAMES, FRAMES_PER_CODEWORD * next_size)]
        codewords = run_kmeans(
            sample, _split_cells(sample, codewords, next_size - len(codewords), rng), KMEANS_ITERATIONS
        )
    return codewords


def run_kmeans(frames: Floats, codewords: Floats, pass_count: int) -> Floats:
    """Lloyd's algorithm. An empty cell is reinitialized at a frame with high distortion."""
    for _ in range(pass_count):
        cells, distances = Quantizer(codewords).find_nearest(frames)
        counts = np.bincount(cells, minlength=len(codewords))
        codewords = sum_by_cell(frames, cells, len(codewords)) / np.maximum(counts, 1)[:, None]
        if len(empty_cells := np.flatnonzero(counts == 0)):
            codewords[empty_cells] = frames[np.resize(np.argsort(-distances, kind="stable"), len(empty_cells))]
    return codewords


def compute_cell_statistics(codewords: Floats, frames: Floats) -> Floats:
    """Each cell's count, squared error and sum of frames, [codewords, 2 + columns]. They are additive."""
    cells, distances = Quantizer(codewords).find_nearest(frames)
    return sum_by_cell(np.vstack([np.ones_like(distances), distances, frames.T]).T, cells, len(codewords))


def refine_codebook(codewords: Floats, pass_count: int, gather_statistics: Callable[[Floats], Floats]) -> Floats:
    """k-means with momentum, on the `compute_cell_statistics` of all frames. It needs a fifth of Lloyd's passes."""
    centroids = previous = codewords
    for remaining_passes in reversed(range(pass_count)):
        statistics = gather_statistics(codewords)
        centroids = np.where(statistics[:, :1] > 0, statistics[:, 2:] / np.maximum(statistics[:, :1], 1), centroids)
        extrapolated = codewords + STEP_SIZE * (centroids - codewords) + MOMENTUM * (codewords - previous)
        uses_momentum = (statistics[:, :1] > 1) & (remaining_passes >= LLOYD_PASS_COUNT)
        codewords, previous = np.where(uses_momentum, extrapolated, centroids), codewords
    return centroids


def _split_cells(frames: Floats, codewords: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Split the `count` cells with the most distortion, each along a direction of high variance."""
    cells, distances = Quantizer(codewords).find_nearest(frames)
    split_indices = np.argsort(-np.bincount(cells, distances, len(codewords)), kind="stable")[:count]
    # One step of the power method from a random direction.
    residuals = frames - codewords[cells].astype(np.float32)
    projections = np.einsum("ij,ij->i", residuals, rng.standard_normal(codewords.shape, np.float32)[cells])
    directions = sum_by_cell(residuals * np.sign(projections)[:, None], cells, len(codewords))
    counts = np.maximum(np.bincount(cells, minlength=len(codewords)), 1)
    shift = SPLIT_OFFSET_SD * (directions / counts[:, None])[split_indices]
    shifted = codewords.copy()
    shifted[split_indices] -= shift
    return np.concatenate([shifted, codewords[split_indices] + shift])

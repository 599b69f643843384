import numpy as np
from sklearn.cluster import KMeans

from speechtools.models.mixture.lbg import (
    Quantizer,
    compute_cell_statistics,
    refine_codebook,
    run_kmeans,
    train_codebook,
)


def sample_frames(count, seed, shift=0.0):
    values = np.random.default_rng(seed).normal(shift, 1, (count, 3))
    return (values @ [[1, 5, 0], [0, 10, 0], [0, 0, 0.1]] + [0, 500, -3]).astype(np.float32)


def test_lbg_distortion_is_within_two_percent_of_scikit_learn():
    x = sample_frames(6000, 0)
    distortion = (
        Quantizer(refine_codebook(train_codebook(x, 50, 0), 20, lambda words: compute_cell_statistics(words, x)))
        .find_nearest(x)[1]
        .sum()
    )
    assert distortion < 1.02 * KMeans(50, random_state=0).fit(x).inertia_


def test_codebook_with_more_codewords_than_frames_has_no_distortion():
    x = sample_frames(5, 0)
    assert Quantizer(run_kmeans(x, train_codebook(x, 16, 0), 4)).find_nearest(x)[1].max() < 1e-3

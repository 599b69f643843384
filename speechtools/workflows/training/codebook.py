"""train-vq: LBG on a sample, then k-means on all frames, streamed from disk."""

from functools import partial, reduce

import numpy as np

from speechtools.arrays import Floats
from speechtools.io.hdf5.archive_reader import Archive
from speechtools.io.hdf5.model_file import ModelFile
from speechtools.models.mixture.lbg import (
    FRAMES_PER_CODEWORD,
    MIN_SAMPLE_FRAMES,
    compute_cell_statistics,
    refine_codebook,
    train_codebook,
)
from speechtools.settings.training import CodebookSettings
from speechtools.workflows.parallel import limit_blas_threads, parallel_map
from speechtools.workflows.progress import logger
from speechtools.workflows.training.frames import compute_frame_statistics, iterate_complete_blocks, sample_frames


def train_vq(archive: Archive, settings: CodebookSettings, *, jobs: int | None = None) -> ModelFile:
    distortions = []

    def gather_cell_statistics(codewords: Floats) -> Floats:
        cell_statistics = reduce(
            np.add, parallel_map(partial(compute_cell_statistics, codewords), iterate_complete_blocks(archive), jobs)
        )
        distortions.append(cell_statistics[:, 1].sum())
        return cell_statistics

    with limit_blas_threads():
        frame_count = compute_frame_statistics(archive, settings.words, "words").count
        sample = sample_frames(archive, frame_count, max(MIN_SAMPLE_FRAMES, FRAMES_PER_CODEWORD * settings.words))
        codewords = refine_codebook(
            train_codebook(sample, settings.words, settings.seed), settings.iterations, gather_cell_statistics
        )
    if distortions:
        logger.info(
            f"Trained on {frame_count} frames. Squared error per frame in the last pass: "
            f"{distortions[-1] / frame_count:.6g}."
        )
    header = archive.header.append_history("train-vq", settings.get_changes(), shard=None, skipped={})
    return ModelFile("codebook", header, {"words": codewords})

"""Training a GMM. A cluster runs the same initialization, E step and M step as separate commands."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from speechtools.arrays import Floats
from speechtools.errors import SettingError
from speechtools.io.hdf5.archive_reader import Archive
from speechtools.io.hdf5.model_file import ModelFile
from speechtools.limits import MAX_MODEL_VALUES
from speechtools.models.mixture import em
from speechtools.models.mixture.gmm import GMM, make_gmm
from speechtools.models.mixture.lbg import FRAMES_PER_CODEWORD
from speechtools.settings.training import GmmSettings, MixtureSettings
from speechtools.workflows.parallel import limit_blas_threads, parallel_map
from speechtools.workflows.progress import logger, track_progress
from speechtools.workflows.training.frames import compute_frame_statistics, iterate_complete_blocks, sample_frames

# The default schedule. Early passes make large updates, for which a sample of the frames is accurate enough.
FRAMES_PER_COMPONENT_SCHEDULE = (64, 64, 64, 128, 128, 256, 512, 1024, np.inf)
MIN_SAMPLE_FRAMES = 32768
MAX_EM_PASSES = 120


def load_gmm(model: ModelFile) -> GMM:
    return make_gmm(model["weights"], model["means"], model["covariances"])


def gmm_to_arrays(gmm: GMM) -> dict[str, Any]:
    return {"weights": gmm.weights, "means": gmm.means, "covariances": gmm.covariances}


def train_gmm(archive: Archive, settings: GmmSettings, *, jobs: int | None = None) -> ModelFile:
    model, frame_count = _initialize_model(archive, settings, "train-gmm")
    gmm, log_likelihood = load_gmm(model), -np.inf
    if settings.iterations is None and settings.tolerance is None:
        fractions = [
            max(MIN_SAMPLE_FRAMES, count * settings.components) / frame_count for count in FRAMES_PER_COMPONENT_SCHEDULE
        ]
    else:
        fractions = [1.0] * (MAX_EM_PASSES if settings.iterations is None else settings.iterations)
    pass_count = 0
    for fraction in track_progress(fractions, len(fractions), "passes"):
        stats = gather_statistics(gmm, iterate_complete_blocks(archive, fraction), jobs)
        with limit_blas_threads():
            gmm = em.update_parameters(gmm, stats, model["floor"])
        gain, log_likelihood = stats.mean_log_likelihood - log_likelihood, stats.mean_log_likelihood
        pass_count += 1
        if settings.tolerance and gain < settings.tolerance:
            break
    if pass_count:
        logger.info(
            f"Trained on {frame_count} frames. Log-likelihood per frame in pass {pass_count}, the last: "
            f"{log_likelihood:.4f}."
        )
    return replace(model, arrays={**model.arrays, **gmm_to_arrays(gmm)})


def start_gmm(archive: Archive, settings: MixtureSettings) -> ModelFile:
    """The initial model for EM."""
    return _initialize_model(archive, settings, "start-gmm")[0]


def check_model_size(component_count: int, covariance_size: int) -> None:
    if component_count * covariance_size > MAX_MODEL_VALUES:
        raise SettingError(
            f"{component_count} covariances of {covariance_size} values are over the limit of "
            f"{MAX_MODEL_VALUES} in total. Use fewer components or columns, or diagonal covariances."
        )


def _initialize_model(archive: Archive, settings: MixtureSettings, command: str) -> tuple[ModelFile, int]:
    check_model_size(settings.components, len(archive.columns) ** (2 if settings.covariance == "full" else 1))
    with limit_blas_threads():
        frame_stats = compute_frame_statistics(archive, settings.components, "components")
        floor = em.compute_variance_floor(frame_stats.mean, frame_stats.variance, settings.floor)
        sample = sample_frames(
            archive, frame_stats.count, max(MIN_SAMPLE_FRAMES, FRAMES_PER_CODEWORD * settings.components)
        )
        gmm = em.initialize_gmm(sample, settings.components, settings.covariance, floor, settings.seed)
    header = archive.header.append_history(command, settings.get_changes(), shard=None, skipped={})
    return ModelFile("gmm", header, {**gmm_to_arrays(gmm), "floor": floor}), frame_stats.count


def gather_statistics(gmm: GMM, blocks: Iterable[Floats], jobs: int | None) -> em.GmmStatistics:
    with limit_blas_threads():
        zero_stats = em.accumulate_statistics(gmm, np.empty((0, gmm.means.shape[1]), np.float32))
    return sum(parallel_map(partial(em.accumulate_statistics, gmm), blocks, jobs), zero_stats)

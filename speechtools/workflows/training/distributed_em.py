"""An EM pass across machines: statistics files from shards, and an update from all of them."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from speechtools.errors import InputError, SettingError
from speechtools.features import resolve_model_columns
from speechtools.io.hdf5.archive_reader import Archive
from speechtools.io.hdf5.model_file import ModelFile
from speechtools.models.mixture import em
from speechtools.shards import merge_headers
from speechtools.workflows.progress import logger
from speechtools.workflows.training.frames import BLOCK_VALUE_COUNT, MissingValueCounter
from speechtools.workflows.training.gmm import check_model_size, gather_statistics, gmm_to_arrays, load_gmm


def accumulate_gmm(archive: Archive, model: ModelFile, *, jobs: int | None = None) -> ModelFile:
    """The statistics of the frames in `archive`, which may be a shard, under `model`."""
    column_indices = resolve_model_columns(archive.header, archive.name, model.header, model.name)
    counter = MissingValueCounter(model.header.names, archive.name)
    blocks = archive.iterate_blocks(BLOCK_VALUE_COUNT // len(archive.columns) + 1)
    stats = gather_statistics(
        load_gmm(model), (counter.drop_incomplete_rows(block[:, column_indices]) for block in blocks), jobs
    )
    arrays = {"counts": stats.counts, "first": stats.first, "second": stats.second, "missing": counter.missing_counts}
    arrays |= {"log_likelihood": np.array([stats.log_likelihood]), "rows": np.array([counter.row_count])}
    header = archive.header.append_history("accumulate-gmm", {}, columns=model.header.columns)
    return ModelFile("statistics", header, {**arrays, "model": [model.compute_digest()]})


def update_gmm(model: ModelFile, statistics: Iterable[ModelFile], *, split: int | None = None) -> ModelFile:
    """One EM step from statistics files, read one at a time. With `split`, the model then grows to that size."""
    totals: dict[str, Any] = dict.fromkeys(("counts", "first", "second", "log_likelihood", "missing", "rows"), 0)
    names_by_digest: dict[str, str] = {}
    headers, model_digest = [], model.compute_digest()
    for shard_file in statistics:
        if shard_file["model"] != [model_digest]:
            raise InputError(
                f"{shard_file.name} holds statistics of another model than {model.name}. Accumulate it again."
            )
        if (part_digest := shard_file.compute_digest()) in names_by_digest and not shard_file.header.shard:
            raise InputError(
                f"{shard_file.name} holds the same statistics as {names_by_digest[part_digest]}. Give each once."
            )
        totals = {name: total + shard_file[name] for name, total in totals.items()}
        headers.append((shard_file.header, shard_file.name))
        names_by_digest[part_digest] = shard_file.name
    merge_headers(*zip(*headers, strict=True))
    stats = em.GmmStatistics(totals["counts"], totals["first"], totals["second"], float(totals["log_likelihood"][0]))
    if not (frame_count := round(stats.counts.sum())):
        raise InputError(f"{headers[0][1]} and any other statistics given hold no frames. Accumulate them on speech.")
    counter = MissingValueCounter(model.header.names, "the statistics")
    counter.missing_counts, counter.row_count = totals["missing"], int(totals["rows"][0])
    counter.incomplete_count = counter.row_count - frame_count if counter.missing_counts.any() else 0
    counter.check_fraction()
    logger.info(f"Log-likelihood per frame before the update: {stats.mean_log_likelihood:.4f}.")
    gmm = em.update_parameters(load_gmm(model), stats, model["floor"])
    if split is not None:
        if split < len(gmm.weights):
            raise SettingError(f"--split is {split}, but {model.name} has {len(gmm.weights)} components. Give more.")
        check_model_size(split, gmm.covariances[0].size)
        gmm = em.split_components(gmm, split, seed=0)
    return ModelFile(
        "gmm", model.header.append_history("update-gmm", {"split": split}), {**model.arrays, **gmm_to_arrays(gmm)}
    )

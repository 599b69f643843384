"""fratio-select: an archive's columns ranked by how well they separate its labels."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from speechtools.arrays import Floats
from speechtools.errors import InputError, SettingError, format_truncated_list
from speechtools.evaluation import fratio
from speechtools.features import Stream, find_compatible_columns, match_columns
from speechtools.io.hdf5.archive_reader import Archive
from speechtools.settings.classification import RankSettings
from speechtools.workflows.classification.batches import encode_labels, plan_batches
from speechtools.workflows.parallel import limit_blas_threads
from speechtools.workflows.progress import logger


def rank_columns(
    archive: Archive, labels: Mapping[str, str], settings: RankSettings, *, columns: str | None = None
) -> list[dict[str, Any]]:
    """A row for each column that matches `columns`, best first: `rank`, `column`, `f_ratio` and any `partial_f`."""
    (names, codes), keys, lengths = encode_labels(archive, labels), list(archive), np.array(archive.get_lengths())
    column_indices = sorted(match_columns(archive.columns, columns or "*", archive.name))
    if empty := [name for name, frames in zip(names, np.bincount(codes, lengths), strict=True) if not frames]:
        raise InputError(
            f"{archive.name} has no frames for {format_truncated_list(empty)}. Exclude them with select --keys."
        )

    def read_chunks() -> Iterator[tuple[int, Floats]]:
        for batch in plan_batches(archive, 4 * len(archive.columns)):
            frame_labels = np.repeat(codes[batch], lengths[batch])
            for frames in archive.select_keys(keys[batch]).iterate_blocks(len(frame_labels)):
                chunks = np.split(
                    frames[np.argsort(frame_labels, kind="stable")][:, column_indices],
                    np.cumsum(np.bincount(frame_labels)),
                )
                yield from ((code, chunk) for code, chunk in enumerate(chunks) if len(chunk))

    with limit_blas_threads():
        ranking = fratio.rank_by_fratio(
            read_chunks, (len(names), len(column_indices)), partial=settings.ranking == "partial"
        )
    if undefined := [archive.columns[column_indices[i]] for i in np.flatnonzero(np.isnan(ranking.ratios))]:
        logger.warning(
            f"Some label has only NaN in {format_truncated_list(undefined)} of {archive.name}, which rank last."
        )
    statistics = {"f_ratio": ranking.ratios} | ({} if ranking.partial is None else {"partial_f": ranking.partial})
    return [
        {"rank": rank, "column": archive.columns[column_indices[i]]}
        | {name: float(f[i]) for name, f in statistics.items()}
        for rank, i in enumerate(ranking.order, 1)
    ]


def select_best_columns(archive: Archive, ranking: Sequence[Mapping[str, Any]], top: int | None) -> Stream:
    """The `top` columns of a ranking, best first."""
    if top and top > len(ranking):
        raise SettingError(f"--top is {top}, but only {len(ranking)} columns of {archive.name} are ranked. Lower it.")
    return _select_columns(archive, [archive.columns.index(row["column"]) for row in ranking[:top]])


def select_same_columns(archive: Archive, other: Archive) -> Stream:
    """The columns that `other` has, which must have the same signatures."""
    return _select_columns(
        archive, find_compatible_columns(archive.header.columns, archive.name, other.header.columns, other.name)
    )


def _select_columns(archive: Archive, column_indices: list[int]) -> Stream:
    columns = tuple(archive.header.columns[i] for i in column_indices)
    header = archive.header.append_history("select", {"columns": ",".join(c.name for c in columns)}, columns=columns)
    return Stream(header, (u.with_frames(u.frames[:, column_indices]) for u in archive.iterate_utterances()))

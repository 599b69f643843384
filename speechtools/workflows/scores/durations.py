"""The amount of speech on each side of a trial, which calibration can use as a quality measure."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path

import h5py
import numpy as np

from speechtools.arrays import Floats
from speechtools.errors import InputError, format_truncated_list
from speechtools.features import SPEECH_DURATION
from speechtools.io.filesystem.atomic_file import PathOrStdio
from speechtools.io.hdf5.archive_reader import Archive
from speechtools.io.hdf5.container import read_file_kind
from speechtools.io.hdf5.speakers_file import SpeakersFile
from speechtools.io.tables.kaldi_lists import KEY_FIELD, read_values
from speechtools.io.tables.parser import Field
from speechtools.io.tables.trials import TrialList
from speechtools.keys import resolve_key

DURATION_FIELD = Field("duration speechduration dur seconds speech", number=True)


def read_trial_durations(
    trials: TrialList, enrolled_source: PathOrStdio | None, test_source: PathOrStdio | None
) -> Floats | None:
    """Seconds of speech, [trials, 2], with infinity for a side that has no source. None if neither has one."""
    if enrolled_source is None and test_source is None:
        return None
    trials.require_names()
    durations = np.full((len(trials), 2), np.inf)
    for side, (source, column) in enumerate([(enrolled_source, trials.enrolled), (test_source, trials.test)]):
        if source is not None:
            table = _read_durations(source, column.values)
            seconds = np.array([table.get(resolve_key(name, table), np.nan) for name in column.values], np.float64)
            if invalid := [name for name, s in zip(column.values, seconds, strict=True) if not 0 <= s < np.inf]:
                raise InputError(
                    f"{source} has no valid duration for {format_truncated_list(invalid)} of {trials.name}. Give the "
                    "file that verify read for that side, or a table of name and seconds."
                )
            durations[:, side] = seconds[column.codes]
    return durations


def is_embedding_archive(archive: Archive) -> bool:
    return "e1" in archive.columns and max(archive.get_lengths(), default=0) <= 1


def compute_speech_durations(archive: Archive) -> dict[str, float]:
    """Each key's seconds of speech: the duration of its frames, or the value stored with its embedding, or NaN."""
    if SPEECH_DURATION in archive.columns:
        index = archive.columns.index(SPEECH_DURATION)
        return {key: float(rows[:, index].sum()) for key, rows in archive.items()}
    if is_embedding_archive(archive):
        return dict.fromkeys(archive, np.nan)
    return {key: count * archive.header.grid.step for key, count in zip(archive, archive.get_lengths(), strict=True)}


def _read_durations(source: PathOrStdio, names: Collection[str]) -> Mapping[str, float]:
    """Read a speakers file, a feature archive (by key and by recording), or a table such as Kaldi's utt2dur."""
    if not (Path(source).is_file() and h5py.is_hdf5(source)):
        return read_values(source, names, Field(f"{KEY_FIELD.names} speaker spk model"), DURATION_FIELD)
    if read_file_kind(source, "features", "speakers") == "speakers":
        speakers = SpeakersFile(source)
        return {name: p.duration for name, p in zip(speakers.names, speakers.provenances, strict=True)}
    with Archive(source) as archive:
        durations, totals = compute_speech_durations(archive), defaultdict[str, float](float)
        for key, recording in archive.get_recordings().items():
            totals[recording] += durations[key]
        return totals | durations

"""The Python API on one recording in an array, which is chunked and analyzed exactly as a file is."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from speechtools.arrays import Floats
from speechtools.errors import InputError
from speechtools.features import Grid, make_missing_column_error
from speechtools.io.audio.decoder import check_sample_rate
from speechtools.io.filesystem.atomic_file import PathOrStdio
from speechtools.settings.extraction import FormantSettings, MfccSettings, PitchSettings
from speechtools.workflows.corpus.channels import read_mono_blocks, select_channel
from speechtools.workflows.corpus.chunks import Analyzer, split_into_chunks
from speechtools.workflows.corpus.sources import Recording


@dataclass(frozen=True)
class Features:
    """`frames` is [times, columns], and `times` are in seconds. `features["f0"]` is one column."""

    frames: Floats
    times: Floats
    columns: tuple[str, ...]

    def __getitem__(self, column: str) -> Floats:
        if column not in self.columns:
            raise make_missing_column_error(column, self.columns, "The result")
        return self.frames[:, self.columns.index(column)]


def read_audio(source: PathOrStdio, *, channel: int | None = None) -> tuple[Floats, int]:
    """The samples of a file, with full scale at 1, and their rate. `channel` counts from 1."""
    if channel is not None and channel < 1:
        raise InputError(f"There is no channel {channel}. Channels count from 1.")
    with Recording("", os.fspath(source)).open() as audio:
        blocks = read_mono_blocks(audio, select_channel(audio, channel))
        return np.concatenate([np.empty(0, np.float32), *blocks]), audio.rate


def extract_mfcc(samples: ArrayLike, rate: int, /, preset: str | None = None, **options: Any) -> Features:
    """Mel-frequency cepstra. `options` are those of the command, so `rate=` is the rate to analyze at."""
    from speechtools.frontend.cepstra.mfcc import extract_mfcc_checked

    settings = _resolve_mfcc_settings(rate, preset, **options)
    return _analyze_samples(
        samples,
        rate,
        partial(extract_mfcc_checked, settings=settings),
        settings.step,
        settings.get_column_names(),
    )


@lru_cache(typed=True)
def _resolve_mfcc_settings(input_rate: int, /, preset: str | None, **options: Any) -> MfccSettings:
    """Checking the settings takes half as long as analyzing a second of audio."""
    return MfccSettings.from_preset(preset, **options).resolve_rate(input_rate)


def get_f0(samples: ArrayLike, rate: int, /, preset: str | None = None, **options: Any) -> Features:
    """F0 in Hz, NaN where unvoiced, and the probability of voicing. `options` are those of the command."""
    from speechtools.frontend.pitch.tracker import track_pitch

    settings = PitchSettings.from_preset(preset, **options)
    return _analyze_samples(samples, rate, partial(track_pitch, settings=settings), settings.step, ("f0", "voicing"))


def track_formants(samples: ArrayLike, rate: int, /, preset: str | None = None, **options: Any) -> Features:
    """F1..F4, B1..B4, sd_F1..sd_F4 and the ceiling, in Hz. `options` are those of the command."""
    from speechtools.frontend.formants.tracker import COLUMNS, track_formants

    settings = FormantSettings.from_preset(preset, **options)
    return _analyze_samples(samples, rate, partial(track_formants, settings=settings), settings.step, COLUMNS)


def _analyze_samples(
    samples: ArrayLike, rate: int, analyzer: Analyzer, step: float, columns: Sequence[str]
) -> Features:
    check_sample_rate(rate, "The signal")
    grid, parts = Grid(step), [np.empty((0, len(columns)), np.float32)]
    chunks = split_into_chunks([_convert_to_unit_scale(np.asarray(samples))], int(rate), grid)
    frames = np.concatenate(parts + [chunk.analyze(analyzer, grid) for chunk in chunks if chunk.frame_indices])
    return Features(frames, grid.compute_times(np.arange(len(frames))), tuple(columns))


def _convert_to_unit_scale(samples: Floats) -> Floats:
    if samples.ndim != 1:
        raise InputError(f"The samples have the shape {samples.shape}. Give one channel, as a vector.")
    if samples.dtype in (np.int16, np.int32):
        return np.divide(samples, -np.iinfo(samples.dtype.name).min, dtype=np.float32)
    if samples.dtype.kind != "f":
        raise InputError(f"The samples are {samples.dtype}, whose full scale is unknown. Give floats, int16 or int32.")
    if not np.isfinite(samples).all():
        raise InputError("The samples include NaN or infinity. Replace those.")
    return np.require(samples, np.float32, ["C", "W"])

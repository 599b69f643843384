"""Mel-frequency cepstra: c_i = sum over bands m of e_m cos(pi i (m + 1/2) / bands), for log band energies e.

ETSI ES 201 108 takes a Hamming window and leaves this transform unscaled. Kaldi takes the Povey window, makes the
transform orthonormal, and multiplies c_i by the lifter 1 + 11 sin(pi i / 22).
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from speechtools.arrays import Floats
from speechtools.errors import InputError
from speechtools.frontend.cepstra.filterbank import (
    INT16_FULL_SCALE,
    FilterbankConfig,
    create_filterbank_plan,
    project_log_energies,
)
from speechtools.frontend.framing import compute_window_starts, resample
from speechtools.kernels.matrix_product import PackedMatrix, pack_matrix
from speechtools.settings.extraction import MfccSettings

LIFTER = 22
MAX_PEAK = 16.0  # 24 dB over full scale, which leaves headroom for overs in float recordings
DIGITAL_SILENCE_LOG_ENERGY = 0.0  # the logE of one 16-bit step


class MfccPlan(NamedTuple):
    filterbank: FilterbankConfig
    window: Floats
    cosines: Floats  # [bands, coefficients]
    projection: PackedMatrix  # [bands + 1, columns]: `cosines`, and a 1 that copies logE to its column

    @property
    def rate(self) -> int:
        return self.filterbank.rate


def extract_mfcc(samples: Floats, rate: int, times: Floats, settings: MfccSettings) -> Floats:
    """Frames centered on `times`, [frames, columns], in the order of `settings.get_column_names()`."""
    return extract_mfcc_batch([samples], rate, times, [len(times)], settings)


def extract_mfcc_batch(
    signals: Sequence[Floats], rate: int, times: Floats, frame_counts: Sequence[int], settings: MfccSettings
) -> Floats:
    """`extract_mfcc` of each signal at `times[:frame_count]`, concatenated."""
    plan = build_mfcc_plan(settings.resolve_rate(rate))
    starts = compute_window_starts(times, plan.rate, len(plan.window))
    if rate != plan.rate:
        signals = [resample(signal, rate, plan.rate) for signal in signals]
    return project_log_energies(signals, starts, frame_counts, plan.filterbank, plan.projection)


def extract_mfcc_checked(samples: Floats, rate: int, times: Floats, settings: MfccSettings) -> Floats:
    """`extract_mfcc` for float samples whose scale is not known to be right, since c0 and logE depend on it."""
    if (peak := max(samples.max(initial=0), -samples.min(initial=0))) > MAX_PEAK:
        raise InputError(
            f"The samples reach {peak:.0f}, but floats must have full scale at 1. "
            f"If they are at the scale of 16-bit integers, divide them by {INT16_FULL_SCALE}."
        )
    return extract_mfcc(samples, rate, times, settings)


@cache
def build_mfcc_plan(settings: MfccSettings) -> MfccPlan:
    assert settings.rate
    is_etsi = settings.convention == "etsi"
    filterbank = FilterbankConfig(
        rate=settings.rate,
        band_count=settings.bands,
        window_shape="hamming" if is_etsi else "povey",
        window_seconds=settings.window,
        low_hz=settings.low_freq,
        high_hz=settings.high_freq,
        is_mel=settings.scale == "mel",
        is_etsi=is_etsi,
    )
    orders = np.arange(0 if settings.c0 else 1, settings.coefficients + 1)
    cosines = np.cos(np.pi * np.outer(np.arange(settings.bands) + 0.5, orders) / settings.bands)
    if not is_etsi:
        cosines *= np.sqrt(np.where(orders, 2, 1) / settings.bands) * (1 + LIFTER / 2 * np.sin(np.pi * orders / LIFTER))
    is_energy = np.array(settings.get_column_names()) == "logE"
    projection = np.zeros((settings.bands + 1, len(is_energy)), np.float32)
    projection[:-1, ~is_energy], projection[-1, is_energy] = cosines, 1
    return MfccPlan(
        filterbank, create_filterbank_plan(filterbank).window, cosines.astype(np.float32), pack_matrix(projection)
    )

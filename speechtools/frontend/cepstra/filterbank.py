"""Log filterbank energies: e_m = log sum over bins k of weight_m[k] |DFT(window * pre-emphasized frame)[k]|^p.

ETSI ES 201 108 removes DC with a recursive filter, pre-emphasizes the whole signal, and takes magnitudes (p = 1) and
triangles rounded to DFT bins. Kaldi subtracts each frame's mean, pre-emphasizes within the frame, and takes power
(p = 2) and exact triangles. Both work on samples at the scale of 16-bit integers.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Literal, NamedTuple

import numpy as np

from speechtools.arrays import Floats, Integers
from speechtools.errors import SettingError
from speechtools.frontend.fft import FftPlan, compute_block_power, create_fft_plan
from speechtools.frontend.framing import allocate_block, compute_frame_means, gather_frames, scatter_frames
from speechtools.kernels import kernel, kernel_helper
from speechtools.kernels.elementary import compute_log
from speechtools.kernels.matrix_product import PackedMatrix, multiply_rows, pack_matrix
from speechtools.kernels.signatures import Float32, Floats1D, Floats2D, Integers1D, Integers2D
from speechtools.kernels.vectors import LANES, Vector, create_zero_vector, load_row, store_row

INT16_FULL_SCALE = 32768
PRE_EMPHASIS = np.float32(0.97)
DC_FILTER_POLE = 0.999
ETSI_FLOOR, KALDI_FLOOR = math.exp(-50), 2.0**-23
POVEY_EXPONENT = 0.85


class FilterbankConfig(NamedTuple):
    """The defaults are those of Kaldi's compute-fbank-feats, without dither."""

    rate: int = 16000
    band_count: int = 23
    window_shape: Literal["povey", "hamming"] = "povey"
    window_seconds: float = 0.025
    low_hz: float = 20.0
    high_hz: float | None = None  # None is the Nyquist frequency
    is_mel: bool = True  # False spaces the bands linearly
    is_etsi: bool = False
    full_scale: float = INT16_FULL_SCALE  # what a sample of 1 is scaled to


class FilterbankPlan(NamedTuple):
    window: Floats1D
    fft_size: int
    weights: Floats2D  # [bands, bins]
    bin_ranges: Integers2D  # [bands, start or stop]: the bins with non-zero weights


def compute_log_energies(samples: Floats, starts: Integers, config: FilterbankConfig) -> Floats:
    """[frames, bands + 1] for the frames that begin at the indices `starts`. The last column is the frame's logE."""
    return project_log_energies([samples], starts, [len(starts)], config, pack_matrix(np.eye(config.band_count + 1)))


def project_log_energies(
    signals: Sequence[Floats],
    starts: Integers,
    frame_counts: Sequence[int],
    config: FilterbankConfig,
    matrix: PackedMatrix,
) -> Floats:
    """`compute_log_energies(signal, starts[:frame_count], config) @ matrix` of each signal, concatenated.

    A frame's values do not depend on the other signals, provided that it overlaps its own.
    """
    plan = create_filterbank_plan(config)
    gap = np.zeros(len(plan.window) + 1, np.float32)
    joined = np.concatenate([part for signal in signals for part in (signal, gap)], dtype=np.float32)
    lengths = np.array([len(signal) for signal in signals], np.int64)
    offsets = (lengths + len(gap)).cumsum() - lengths - len(gap)
    if config.is_etsi:
        _remove_dc(joined, offsets, lengths)
    joined_starts = np.concatenate([starts[:count] for count in frame_counts]) + offsets.repeat(frame_counts)
    fft_plan = create_fft_plan(plan.fft_size)
    return _project_frames(joined, joined_starts, config.is_etsi, config.full_scale, plan, fft_plan, matrix)


@cache
def create_filterbank_plan(config: FilterbankConfig) -> FilterbankPlan:
    length = int(config.window_seconds * config.rate + 1e-6)
    fft_size = 1 << (length - 1).bit_length()
    window = np.hamming(length) if config.window_shape == "hamming" else np.hanning(length) ** POVEY_EXPONENT
    bins, bin_hz = np.arange(fft_size // 2 + 1.0), config.rate / fft_size
    axis: Floats
    if config.is_etsi:
        points = np.floor(compute_band_points(config) * (fft_size / config.rate) + 0.5)[:, None]
        axis, left, right = bins, points[:-2] - 1, points[2:] + 1
    else:
        points = _warp_frequencies(compute_band_points(config), config)[:, None]
        axis, left, right = _warp_frequencies(bins * bin_hz, config), points[:-2], points[2:]
    rising, falling = (axis - left) / (points[1:-1] - left), (right - axis) / (right - points[1:-1])
    weights = np.maximum(0, np.minimum(rising, falling)).astype(np.float32)
    if not weights.any(axis=1).all():
        raise SettingError(
            f"{config.band_count} --bands are too narrow for this window. Give fewer, or a longer --window."
        )
    first_bins = (weights > 0).argmax(axis=1)
    bin_ranges = np.column_stack([first_bins, first_bins + np.count_nonzero(weights, axis=1)])
    return FilterbankPlan(window.astype(np.float32), fft_size, weights, bin_ranges)


def compute_band_points(config: FilterbankConfig) -> Floats:
    """The lowest edge, each band's center and the highest edge, in Hz."""
    low, high = _warp_frequencies(np.array([config.low_hz, config.high_hz or config.rate / 2]), config)
    points = np.linspace(low, high, config.band_count + 2)
    return 700 * np.expm1(points) if config.is_mel else points


def _warp_frequencies(frequencies_hz: Floats, config: FilterbankConfig) -> Floats:
    return np.log1p(frequencies_hz / 700) if config.is_mel else frequencies_hz


@kernel
def _remove_dc(joined: Floats1D, offsets: Integers1D, lengths: Integers1D) -> None:
    """Filter each signal in place by ETSI's s[n] = x[n] - x[n-1] + 0.999 s[n-1].

    That is s[n] = x[n] - 0.001 u[n-1] with u[n] = x[n] + 0.999 u[n-1]. The state u advances four samples at a time,
    since the latency of the recursion limits the speed.
    """
    pole, leak = DC_FILTER_POLE, 1 - DC_FILTER_POLE
    for index in range(len(offsets)):
        x, state = joined[offsets[index] : offsets[index] + lengths[index]], 0.0
        for group in range(len(x) // 4):
            n = 4 * group
            a, b, c, d = x[n], x[n + 1], x[n + 2], x[n + 3]
            after_b = pole * a + b
            after_c = pole * after_b + c
            x[n], x[n + 1] = a - leak * state, b - leak * (pole * state + a)
            x[n + 2], x[n + 3] = c - leak * (pole**2 * state + after_b), d - leak * (pole**3 * state + after_c)
            state = pole**4 * state + (pole * after_c + d)
        for n in range(len(x) // 4 * 4, len(x)):
            x[n], state = x[n] - leak * state, pole * state + x[n]


@kernel
def _project_frames(
    signal: Floats1D,
    starts: Integers1D,
    is_etsi: bool,
    full_scale: Float32,
    plan: FilterbankPlan,
    fft_plan: FftPlan,
    matrix: PackedMatrix,
) -> Floats2D:
    (band_count, bin_count), floor = plan.weights.shape, np.float32(ETSI_FLOOR if is_etsi else KALDI_FLOOR)
    block, spectrum = allocate_block(plan.fft_size + 1), allocate_block(bin_count)
    energies, log_energies = allocate_block(band_count + 1), np.empty((len(starts), band_count + 1), np.float32)
    flat_spectrum, flat_energies = np.ravel(spectrum[:bin_count]), np.ravel(energies[: band_count + 1])
    for first in range(0, len(starts), LANES):
        gather_frames(signal, starts[first : first + LANES], -1, len(plan.window) + 1, block)
        store_row(energies, band_count, _emphasize_frames(block, len(plan.window), is_etsi, np.float32(full_scale)))
        compute_block_power(block, plan.window, fft_plan, spectrum)
        for n in range(len(flat_spectrum) if is_etsi else 0):
            flat_spectrum[n] = np.sqrt(flat_spectrum[n])
        for band in range(band_count):
            total = create_zero_vector()
            for k in range(plan.bin_ranges[band, 0], plan.bin_ranges[band, 1]):
                total += load_row(spectrum, k) * plan.weights[band, np.uint64(k)]
            store_row(energies, band, total)
        for n in range(len(flat_energies)):
            flat_energies[n] = compute_log(max(flat_energies[n], floor))
        scatter_frames(energies, log_energies[first : first + LANES])
    return multiply_rows(log_energies, matrix)


@kernel_helper
def _emphasize_frames(block: Floats, length: int, is_etsi: bool, full_scale: np.float32) -> Vector:
    """Move rows 1 to `length` up by one, scaled and pre-emphasized, and return their energy before the emphasis.

    Row 0 is the sample before the frame. Kaldi takes row 1 for it, and subtracts the frame's mean.
    """
    mean = create_zero_vector() if is_etsi else compute_frame_means(block[1:], length)
    previous, energy = (load_row(block, 0 if is_etsi else 1) - mean) * full_scale, create_zero_vector()
    other_energy = energy  # Two sums hide the latency of an addition.
    for n in range(length):
        current = (load_row(block, n + 1) - mean) * full_scale
        store_row(block, n, current - previous * PRE_EMPHASIS)
        previous, energy, other_energy = current, other_energy, energy + current * current
    return energy + other_energy

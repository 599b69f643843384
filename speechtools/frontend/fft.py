"""Short-time power spectra, by an FFT that transforms `LANES` frames at once.

A real frame of N samples is packed as z[n] = x[2n] + i x[2n+1]. Its N/2-point DFT Z is computed in place by decimation
in frequency, in radix-4 stages and at most one of radix 2, and is unpacked by

    2 X[k] = Z[k] + Z*[N/2-k] - i exp(-2 pi i k / N) (Z[k] - Z*[N/2-k]).

A block is [rows, frames]. Rows 2n and 2n+1 are the real and imaginary parts of element n.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from speechtools.arrays import Floats, Integers
from speechtools.frontend.framing import allocate_block, gather_frames, scatter_frames
from speechtools.kernels import kernel, kernel_helper
from speechtools.kernels.signatures import Floats1D, Floats2D, Integers1D
from speechtools.kernels.vectors import LANES, Vector, create_zero_vector, load_row, store_row


class FftPlan(NamedTuple):
    twiddles: Floats2D  # [N, real or imaginary]: exp(-2 pi i k / N)
    bin_elements: Integers1D  # [N/2 + 1]: where the last stage leaves Z[k], which is in digit-reversed order


@cache
def create_fft_plan(fft_size: int) -> FftPlan:
    """`fft_size` is a power of two, and at least 2."""
    twiddles = np.exp(-2j * np.pi * np.arange(fft_size) / fft_size).astype(np.complex64)
    radix_4_count, radix_2_count = divmod(fft_size.bit_length() - 2, 2)
    elements = np.arange(fft_size // 2).reshape([4] * radix_4_count + [2] * radix_2_count).T.ravel()
    return FftPlan(twiddles.view(np.float32).reshape(-1, 2), np.append(elements, 0))


def compute_power_spectra(signal: Floats, starts: Integers, window: Floats, fft_size: int) -> Floats:
    """|DFT|^2, unscaled, of the windowed frames of a float32 `signal`: [len(starts), fft_size / 2 + 1].

    Frames begin at the sample indices `starts`, and are zero-padded to `fft_size`. Outside `signal` samples are zero.
    """
    power = np.empty((len(starts), fft_size // 2 + 1), np.float32)
    _fill_power_spectra(signal, starts, window, create_fft_plan(fft_size), power)
    return power


@kernel
def _fill_power_spectra(signal: Floats1D, starts: Integers1D, window: Floats1D, plan: FftPlan, power: Floats2D) -> None:
    block, block_power = allocate_block(len(plan.twiddles)), allocate_block(power.shape[1])
    for first in range(0, len(starts), LANES):
        gather_frames(signal, starts[first : first + LANES], 0, len(window), block)
        compute_block_power(block, window, plan, block_power)
        scatter_frames(block_power, power[first : first + LANES])


@kernel_helper
def compute_block_power(block: Floats, window: Floats, plan: FftPlan, power: Floats) -> None:
    """Set row k of `power` to |X[k]|^2, for k <= N/2. The first rows of `block` are the frames, and are overwritten."""
    for n in range(len(window)):
        store_row(block, n, load_row(block, n) * window[n])
    for n in range(len(window), len(plan.twiddles)):
        store_row(block, n, create_zero_vector())
    span = half_size = len(plan.twiddles) // 2
    while span >= 4:
        _apply_radix_4_stage(block, plan.twiddles, span)
        span //= 4
    for element in range(0, half_size if span == 2 else 0, 2):
        (ar, ai), (br, bi) = _load_element(block, element), _load_element(block, element + 1)
        _store_element(block, element, ar + br, ai + bi)
        _store_element(block, element + 1, ar - br, ai - bi)
    for k in range(half_size // 2 + 1):
        ar, ai = _load_element(block, plan.bin_elements[k])
        br, bi = _load_element(block, plan.bin_elements[half_size - k])
        odd_r, odd_i = _multiply_complex(ai + bi, br - ar, plan.twiddles[k, 0], plan.twiddles[k, 1])
        real, imaginary = ar + br + odd_r, ai - bi + odd_i
        store_row(power, k, (real * real + imaginary * imaginary) * np.float32(0.25))
        real, imaginary = ar + br - odd_r, ai - bi - odd_i
        store_row(power, half_size - k, (real * real + imaginary * imaginary) * np.float32(0.25))


@kernel_helper
def _apply_radix_4_stage(block: Floats, twiddles: Floats, span: int) -> None:
    """Split each transform of `span` consecutive elements into four."""
    quarter, transform_count = span // 4, len(twiddles) // 2 // span
    for j in range(quarter):
        k = 2 * j * transform_count
        w1r, w1i, w2r, w2i = twiddles[k, 0], twiddles[k, 1], twiddles[2 * k, 0], twiddles[2 * k, 1]
        w3r, w3i = twiddles[3 * k, 0], twiddles[3 * k, 1]
        for transform in range(transform_count):
            a = transform * span + j
            b, c, d = a + quarter, a + 2 * quarter, a + 3 * quarter
            (ar, ai), (br, bi) = _load_element(block, a), _load_element(block, b)
            (cr, ci), (dr, di) = _load_element(block, c), _load_element(block, d)
            sum_ac_r, sum_ac_i, diff_ac_r, diff_ac_i = ar + cr, ai + ci, ar - cr, ai - ci
            sum_bd_r, sum_bd_i, diff_bd_r, diff_bd_i = br + dr, bi + di, br - dr, bi - di
            _store_element(block, a, sum_ac_r + sum_bd_r, sum_ac_i + sum_bd_i)
            _store_element(block, b, *_multiply_complex(diff_ac_r + diff_bd_i, diff_ac_i - diff_bd_r, w1r, w1i))
            _store_element(block, c, *_multiply_complex(sum_ac_r - sum_bd_r, sum_ac_i - sum_bd_i, w2r, w2i))
            _store_element(block, d, *_multiply_complex(diff_ac_r - diff_bd_i, diff_ac_i + diff_bd_r, w3r, w3i))


@kernel_helper
def _load_element(block: Floats, index: int) -> tuple[Vector, Vector]:
    return load_row(block, 2 * index), load_row(block, 2 * index + 1)


@kernel_helper
def _store_element(block: Floats, index: int, real: Vector, imaginary: Vector) -> None:
    store_row(block, 2 * index, real)
    store_row(block, 2 * index + 1, imaginary)


@kernel_helper
def _multiply_complex(ar: Vector, ai: Vector, br: np.float32, bi: np.float32) -> tuple[Vector, Vector]:
    return ar * br - ai * bi, ar * bi + ai * br

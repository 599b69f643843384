"""Adding noise, y = x + g n with g^2 = sum x^2 / (10^(SNR / 10) sum n^2), and spectral subtraction.

Spectral subtraction (Boll 1979) keeps each short-time phase, and sets |Y| = max(|X| - gain |N|, floor |X|), where |N|
is the mean magnitude in the pauses. Signals come as blocks of any size, so memory stays bounded.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from speechtools.arrays import Floats
from speechtools.settings.audio import DenoiseSettings


def pair_with_noise(blocks: Iterable[Floats], noise: Floats | None, seed: list[int]) -> Iterator[tuple[Floats, Floats]]:
    """Yield each block with as many samples of `noise`, looped from a random offset. None gives white noise."""
    rng = np.random.default_rng(seed)
    position = 0 if noise is None else int(rng.integers(len(noise)))
    for block in blocks:
        if noise is None:
            yield block, rng.standard_normal(len(block), np.float32)
        else:
            yield block, noise[np.arange(position, position := position + len(block)) % len(noise)]


def compute_energy(samples: Floats) -> float:
    """The sum of squares after the mean is removed."""
    return float(samples.var(dtype=np.float64)) * len(samples) if len(samples) else 0.0


def compute_noise_gain(speech_energy: float, noise_energy: float, snr: float) -> float:
    return (speech_energy / noise_energy / 10 ** (snr / 10)) ** 0.5


def compute_mean_magnitude(blocks: Iterable[Floats], length: int) -> Floats | None:
    """The mean magnitude spectrum of adjacent frames of `length` samples, or None if the samples do not fill one."""
    total, count = np.zeros(length // 2 + 1), 0
    for frames in _iterate_frames(blocks, length, length):
        total += np.abs(_compute_spectra(frames)).sum(axis=0)
        count += len(frames)
    return (total / count).astype(np.float32) if count else None


def subtract_spectrum(blocks: Iterable[Floats], noise: Floats, settings: DenoiseSettings) -> Iterator[Floats]:
    """The output has the length of the input, and no delay."""
    length, hop = settings.window, round(settings.window * (1 - settings.overlap))
    overlap, input_length = length - hop, 0
    # The products of the analysis and synthesis windows overlap-add to one, for any hop.
    phases = np.arange(length) % hop
    synthesis_window = (
        _build_sqrt_hann_window(length) / np.bincount(phases, _build_sqrt_hann_window(length) ** 2)[phases]
    ).astype(np.float32)

    def pad_blocks() -> Iterator[Floats]:
        nonlocal input_length
        yield np.zeros(overlap, np.float32)
        for block in blocks:
            input_length += len(block)
            yield block
        yield np.zeros(length, np.float32)

    position, tail = -overlap, np.zeros(overlap, np.float32)
    for frames in _iterate_frames(pad_blocks(), length, hop):
        spectra = _compute_spectra(frames)
        spectra *= np.maximum(1 - settings.gain * noise / np.maximum(np.abs(spectra), 1e-20), settings.floor)
        signal = _overlap_add(np.fft.irfft(spectra, length, norm="ortho") * synthesis_window, hop)
        signal[:overlap] += tail
        finished, tail = signal[:-overlap], signal[-overlap:]
        yield finished[max(0, -position) : input_length - position]
        position += len(finished)


def _build_sqrt_hann_window(length: int) -> Floats:
    return np.sin(np.pi * (np.arange(length) + 0.5) / length).astype(np.float32)


def _compute_spectra(frames: Floats) -> np.ndarray:
    return np.fft.rfft(frames * _build_sqrt_hann_window(frames.shape[1]), norm="ortho")


def _iterate_frames(blocks: Iterable[Floats], length: int, hop: int) -> Iterator[Floats]:
    buffer: Floats = np.empty(0, np.float32)
    for block in blocks:
        buffer = np.concatenate([buffer, block])
        if len(buffer) >= length:
            frames = sliding_window_view(buffer, length)[::hop]
            buffer = buffer[len(frames) * hop :]
            yield frames


def _overlap_add(frames: Floats, hop: int) -> Floats:
    count, length = frames.shape
    rows = np.zeros((count + length // hop, hop), np.float32)
    for row, start in enumerate(range(0, length, hop)):
        part = frames[:, start : start + hop]
        rows[row : row + count, : part.shape[1]] += part
    return rows.ravel()[: (count - 1) * hop + length]

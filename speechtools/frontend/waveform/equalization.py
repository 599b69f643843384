"""Blind equalization: a filter that moves a recording's long-term spectrum towards that of a reference.

A channel multiplies the spectrum, which shifts the peaks and widths that a formant tracker finds in a way that no later
subtraction undoes. This is the waveform's counterpart of cepstral mean subtraction.
"""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from speechtools.arrays import Floats

BIN_SPACING_HZ = 125  # too coarse to resolve harmonics, and the same at every sample rate
SPEECH_BINS = slice(2, 28)  # 250 to 3375 Hz, over which a spectrum's level is normalized
MAX_LOG_GAIN = np.log(10)  # 20 dB


def compute_long_term_spectrum(blocks: Iterable[Floats], rate: int) -> Floats | None:
    """The log magnitude of the louder half of the frames, normalized for gain. None for silence."""
    length = 2 * round(rate / BIN_SPACING_HZ / 2)
    total, window = np.zeros(length // 2 + 1), np.hanning(length).astype(np.float32)
    for block in (block for block in blocks if len(block) >= length):
        frames = (block - block.mean())[: len(block) // length * length].reshape(-1, length)
        power = np.abs(np.fft.rfft(frames * window, norm="forward")) ** 2
        energy = power.sum(axis=1)
        total += power[energy >= np.median(energy)].sum(axis=0)
    if not total.any():
        return None
    spectrum = np.log(total + 1e-10 * total.max()) / 2
    return spectrum - spectrum[SPEECH_BINS].mean()


def design_equalizing_filter(spectrum: Floats, reference: Floats, strength: float) -> Floats:
    """A linear-phase FIR filter of odd length that roughly preserves power. Above `reference` its gain is flat."""
    difference = reference[: len(spectrum)] - spectrum[: len(reference)]
    gain = np.exp(np.clip(strength * difference, -MAX_LOG_GAIN, MAX_LOG_GAIN))
    gain = np.pad(gain, (0, len(spectrum) - len(gain)), "edge")
    response = np.fft.irfft(gain / np.sqrt(np.average(gain**2, weights=np.exp(2 * spectrum))))
    half = len(response) // 2
    return (response[np.arange(-half, half + 1)] * np.hanning(2 * half + 1)).astype(np.float32)


def apply_filter(blocks: Iterable[Floats], taps: Floats) -> Iterator[Floats]:
    """The output has the length of the input, and no delay."""
    buffer = padding = np.zeros(len(taps) // 2, np.float32)
    for block in chain(blocks, [padding]):
        buffer = np.concatenate([buffer, block])
        if len(buffer) >= len(taps):
            yield np.convolve(buffer, taps, "valid")
            buffer = buffer[1 - len(taps) :]

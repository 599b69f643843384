"""Detection of one recording inside another, after any change of gain, codec, rate or start time.

The fingerprint is the change of several cepstra over 30 ms in the speech frames. Two utterances of the same words
differ in that detail, and two copies of one utterance do not.
"""

import numpy as np

from speechtools.arrays import Floats, Mask

LAG_FRAMES = 3
CEPSTRA = slice(4, 12)  # The lowest coefficients follow the words, and the highest follow the noise.
MAX_CEPSTRAL_CHANGE = 15.0  # keeps a few onsets from dominating the correlation
MIN_SPEECH_FRAMES = 100
MIN_COPY_CORRELATION = 0.4


def compute_fingerprint(cepstra: Floats, is_speech: Mask) -> Floats:
    """[frames, coefficients], from liftered `cepstra`. It is 0 outside speech."""
    selected, changes = cepstra[:, CEPSTRA], np.zeros_like(cepstra[:, CEPSTRA], np.float16)
    changes[LAG_FRAMES:] = np.clip(
        selected[LAG_FRAMES:] - selected[:-LAG_FRAMES], -MAX_CEPSTRAL_CHANGE, MAX_CEPSTRAL_CHANGE
    )
    return changes * is_speech[:, None]


class FingerprintMatcher:
    """One fingerprint, which keeps its last transform so that it is quick to compare with many."""

    def __init__(self, fingerprint: Floats) -> None:
        self._values = fingerprint.T.astype(np.float32)
        frame_energies = np.sum(self._values**2, axis=0, dtype=np.float64)
        self._has_speech = np.count_nonzero(frame_energies) >= MIN_SPEECH_FRAMES
        self._energies = np.cumulative_sum(frame_energies, include_initial=True)
        self._spectra = np.empty((0, 0), np.complex64)

    def compute_correlation(self, other: FingerprintMatcher) -> float:
        """The highest normalized correlation of the shorter with any part of the longer; 0 with too little speech."""
        if not (self._has_speech and other._has_speech):
            return 0.0
        shorter, longer = sorted((self, other), key=lambda matcher: len(matcher._energies))
        size = 1 << len(longer._energies).bit_length()
        products = np.fft.irfft(np.vecdot(shorter._compute_spectra(size).T, longer._compute_spectra(size).T))
        starts, shorter_energy = np.arange(size), shorter._energies[-1]
        window_energies = longer._energies.take(starts + len(shorter._energies) - 1, mode="clip")
        window_energies -= longer._energies.take(starts, mode="clip")
        return float((products / np.sqrt(np.maximum(window_energies, shorter_energy) * shorter_energy)).max())

    def _compute_spectra(self, size: int) -> np.ndarray:
        if self._spectra.shape[1] != size // 2 + 1:
            self._spectra = size * np.fft.rfft(self._values, size, norm="forward")
        return self._spectra

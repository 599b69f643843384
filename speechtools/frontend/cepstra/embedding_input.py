"""The input of speaker embedding networks: Kaldi's log mel filterbank, minus each band's mean over the input frames."""

from collections.abc import Mapping

import numpy as np

from speechtools.arrays import Floats, Integers
from speechtools.frontend.cepstra.filterbank import FilterbankConfig, compute_log_energies, create_filterbank_plan
from speechtools.frontend.framing import compute_window_starts, resample

FRONT_ENDS: Mapping[str, FilterbankConfig] = {
    "wespeaker": FilterbankConfig(band_count=80, window_shape="hamming"),
    "3d-speaker": FilterbankConfig(band_count=80, window_shape="povey", full_scale=1),
}
SPEECH_RMS = 0.05  # -26 dBFS


def compute_embedding_input(samples: Floats, rate: int, times: Floats, config: FilterbankConfig) -> Floats:
    """[times, bands]. The frames are scaled to SPEECH_RMS, so the floor on the energies does not depend on gain."""
    signal = resample(samples - samples.mean(), rate, config.rate)
    window_length = len(create_filterbank_plan(config).window)
    starts = compute_window_starts(times, config.rate, window_length)
    gain = SPEECH_RMS / max(_compute_frame_rms(signal, starts, window_length), 1e-10)
    log_energies = compute_log_energies(signal * np.float32(gain), starts, config)[:, :-1]
    return log_energies - log_energies.mean(axis=0)


def _compute_frame_rms(signal: Floats, starts: Integers, length: int) -> float:
    energies = np.cumulative_sum(signal**2, dtype=np.float64, include_initial=True)
    return float(np.mean(energies.take(starts + length, mode="clip") - energies[starts.clip(0)]) / length) ** 0.5

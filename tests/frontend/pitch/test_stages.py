import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from speechtools.frontend.pitch.low_band import compute_spectra, decimate_samples, design_low_band, synthesize_signal
from speechtools.frontend.pitch.nccf import find_nccf_peaks
from speechtools.frontend.pitch.noise_suppression import suppress_noise
from speechtools.frontend.viterbi import find_viterbi_path


def compute_band_spectra(samples, band):
    return compute_spectra(decimate_samples(samples.astype(np.float32), band), band)


@given(seed=st.integers(0, 2**32), state_counts=st.lists(st.integers(1, 3), max_size=5))
def test_viterbi_path_matches_exhaustive_search(seed, state_counts):
    rng = np.random.default_rng(seed)
    local_costs, transition_costs = (
        rng.standard_normal((len(state_counts), *shape), np.float32) for shape in ([3], [3, 3])
    )
    for t, count in enumerate(state_counts):
        local_costs[t, count:] = transition_costs[t, count:] = -1e9

    def compute_path_cost(path):
        return sum(
            float(local_costs[t, j]) + (float(transition_costs[t, j, path[t - 1]]) if t else 0)
            for t, j in enumerate(path)
        )

    expected = min(itertools.product(*map(range, state_counts)), key=compute_path_cost)
    assert tuple(find_viterbi_path(local_costs, transition_costs, np.array(state_counts, np.int64))) == expected


@pytest.mark.parametrize("rate", [8000, 11025, 44100])
def test_low_band_passes_in_band_tone_without_delay_and_rejects_others(rate):
    band = design_low_band(rate, 50.0, 900.0)
    times = (np.arange(rate) + 0.5) / rate
    samples = sum(np.sin(2 * np.pi * frequency_hz * times) for frequency_hz in (5, 310, 1500, 3700))
    signal = synthesize_signal(compute_band_spectra(samples, band), band)[200:3400]
    expected = np.sin(2 * np.pi * 310 * np.arange(200, 3400) / band.rate)
    assert np.corrcoef(signal, expected)[0, 1] > 0.999


def test_nccf_peaks_match_the_definition_in_every_block():
    noise = np.random.default_rng(0).standard_normal(9000)
    signal = np.convolve(noise, np.sinc(np.arange(-40, 41) / 4) * np.hanning(81)).astype(np.float32)
    centers = np.arange(100, 8900, 40)
    lags, heights, energy = find_nccf_peaks(signal, centers, 7, 80, 40, 0, 3)
    for center, lag, height in zip(centers, np.rint(lags[0]).astype(int), heights[0], strict=True):
        u, v = (signal[center - 20 + (shift + 1) // 2 :][:40] for shift in (-lag, lag))
        assert height == pytest.approx(2 * u @ v / (u @ u + v @ v), abs=0.08)
    assert (np.diff(heights, axis=0) <= 1e-4).all()
    assert energy == pytest.approx([np.sum(signal[center - 19 : center + 21 : 2] ** 2) for center in centers], rel=0.2)


def test_noise_is_attenuated_and_has_an_snr_deficit_but_a_tone_has_none():
    band = design_low_band(8000, 50.0, 900.0)
    samples = 0.1 * np.random.default_rng(0).standard_normal(16000)
    samples[8000:] += np.sin(0.2 * np.arange(8000))
    original = compute_band_spectra(samples, band)
    suppressed = original.copy()
    snr_deficits_db = suppress_noise(suppressed, band).snr_deficits_db
    assert snr_deficits_db[5:55].min() > 2 and snr_deficits_db[70:120].max() == 0
    gains = [suppressed[windows].std() / original[windows].std() for windows in (slice(5, 55), slice(70, 120))]
    assert gains[0] < 0.7 * gains[1]

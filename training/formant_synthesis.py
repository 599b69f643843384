"""Synthetic speech with exact formant labels, including the cases that LPC mislabels.

These are merged formants, nasal and subglottal pole-zero pairs, high F0, whisper and fast transitions.
"""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter

from speechtools.arrays import Floats
from speechtools.frontend.waveform.synthesis import BANDWIDTHS_HZ, VOWEL_FORMANTS_HZ, render_tracks
from training.augmentation import apply_random_filter
from training.formant_labels import RATE_HZ, LabeledSpeech

TRACK_STEP_S = 0.0025
# F1..F4 of a man. The extra vowels are back vowels in which F1 and F2 merge, and tense mid front vowels.
VOWELS_HZ = np.array([
    *VOWEL_FORMANTS_HZ.values(), (500, 740, 2800, 3200), (400, 720, 2550, 3300), (600, 860, 2800, 3250),
    (600, 1950, 2580, 3600), (470, 2080, 2680, 3600),
], float)  # fmt: skip
# Ranges of the pole's frequency and of the zero's frequency relative to it, for a man.
NASAL_PAIRS = ((220, 320), (1.1, 1.7)), ((800, 1200), (0.85, 1.25))
SUBGLOTTAL_PAIRS = (((950, 1400), (0.82, 1.2)),)
CONSONANTS_HZ = np.array([
    (250, 750, 2200, 3300), (250, 1700, 2650, 3500), (250, 2150, 2900, 3500), (320, 1100, 1550, 3200),
    (300, 650, 2250, 3300), (350, 950, 2800, 3500), (260, 2200, 3000, 3600),
], float)  # fmt: skip
MIN_FORMANT_GAPS_HZ = 130, 200, 200
TRACT_SCALES, TYPICAL_F0S_HZ = (0.9, 1, 1.16, 1.32, 1.42), (100, 122, 212, 255, 290)
AMPLITUDE, NASALITY, FORMANTS = 0, 1, slice(2, 6)  # the columns of a target


def synthesize_speech(duration_s: float, corpus_vowels_hz: Floats, rng: Generator) -> LabeledSpeech:
    """Random syllables by a random voice. `corpus_vowels_hz` is [vowel, F1..F4], scaled to a ceiling of 5000 Hz."""
    scale = rng.uniform(TRACT_SCALES[0], TRACT_SCALES[-1])
    f0_hz = float(np.clip(np.interp(scale, TRACT_SCALES, TYPICAL_F0S_HZ) * rng.lognormal(0, 0.19), 65, 480))
    if rng.random() < 0.15:
        f0_hz = _draw_log_uniform(70, 420, rng)
    knots, targets = _draw_targets(duration_s, corpus_vowels_hz, rng)
    formants = targets[:, FORMANTS]
    formants *= scale * rng.lognormal(0, [0.04, 0.035, 0.04, 0.05])
    if rng.random() < 0.2:  # F3 and F4 cluster, as in a resonant voice
        formants[:, 3] = np.minimum(formants[:, 3], scale * rng.uniform(3000, 3300))
    formants[:, 0] = np.maximum(formants[:, 0], 200)
    for index, gap_hz in enumerate(MIN_FORMANT_GAPS_HZ):
        formants[:, index + 1] = np.maximum(formants[:, index + 1], formants[:, index] + gap_hz * scale)
    bandwidths = scale * rng.lognormal(0, 0.3, 4) * BANDWIDTHS_HZ * rng.lognormal(0, 0.25, formants.shape)
    bandwidths[:, 0] *= 1 + 1.5 * targets[:, NASALITY]

    times = np.arange(0, duration_s, TRACK_STEP_S)
    rows = np.column_stack([targets, bandwidths, f0_hz * rng.lognormal(0, 0.08, len(knots))])
    tracks = np.column_stack([np.interp(times, knots, column) for column in rows.T])
    roughness = rng.random() ** 2
    samples = render_tracks(
        times,
        tracks[:, -1] * rng.lognormal(0, 0.04 * roughness, len(times)),
        tracks[:, FORMANTS],
        tracks[:, FORMANTS.stop : -1],
        RATE_HZ,
        amplitude=tracks[:, AMPLITUDE] * rng.lognormal(0, 0.2 * roughness, len(times)),
        duration=duration_s,
        tilt=_draw_log_uniform(60, 900, rng),
        breath=_draw_log_uniform(0.01, 0.4, rng) if rng.random() < 0.96 else 20,  # the second is whisper
        rng=rng,
    )
    track_rows = np.arange(len(samples)) // round(TRACK_STEP_S * RATE_HZ)
    if targets[:, NASALITY].any():
        nasalized = _add_pole_zero_pairs(samples, NASAL_PAIRS, scale, rng)
        samples = samples + tracks[track_rows, NASALITY] * (nasalized - samples)
    if rng.random() < 0.5:
        samples = _add_pole_zero_pairs(samples, SUBGLOTTAL_PAIRS, scale, rng)
    samples = _vary_source_spectrum(samples, f0_hz, rng)
    noise = apply_random_filter(
        rng.standard_normal(len(samples), np.float32), RATE_HZ, rng, ripple_db=6, tilt_db=rng.uniform(-15, 25)
    )
    is_fricative = (tracks[track_rows, AMPLITUDE] == 0) & (rng.random() < 0.5)
    noise_levels = np.where(is_fricative, 10 ** rng.uniform(-2, -0.5), 10 ** rng.uniform(-4, -2))
    samples += noise_levels * noise * ((samples.std() + 1e-6) / noise.std())

    ceiling_hz = 4900 * scale
    frequencies_hz = np.vstack([tracks[:, FORMANTS].T, np.full(len(times), ceiling_hz)])
    return LabeledSpeech(samples, times, frequencies_hz, np.tile(np.minimum(1, tracks[:, AMPLITUDE] / 0.2), (5, 1)))


def _draw_targets(duration_s: float, corpus_vowels_hz: Floats, rng: Generator) -> tuple[Floats, Floats]:
    """Times, and a target at each. A vowel is followed by a voiced consonant, a pause or another vowel."""

    def draw_vowel() -> Floats:
        if rng.random() < 0.15:
            return corpus_vowels_hz[rng.integers(len(corpus_vowels_hz))]
        vowel, other = rng.choice(VOWELS_HZ, 2)
        return (vowel + rng.beta(0.4, 2.5) * (other - vowel)) * rng.lognormal(0, [0.1, 0.09, 0.05, 0.03])

    typical_vowel_s, is_nasal_voice = _draw_log_uniform(0.06, 0.3, rng), rng.random() < 0.35
    durations, targets, onset = [-rng.uniform(0, 0.1)], [], draw_vowel()
    while sum(durations) < duration_s + 0.1:
        offset, next_onset = onset + rng.beta(0.5, 2) * (draw_vowel() - onset), draw_vowel()
        amplitude, nasality = rng.uniform(0.4, 1), is_nasal_voice * (rng.random() < 0.6) * rng.random()
        consonant, transition_s = rng.choice(CONSONANTS_HZ) * rng.lognormal(0, 0.06, 4), rng.uniform(0.025, 0.08)
        targets += [[amplitude, nasality, *onset], [amplitude * rng.uniform(0.5, 1.1), nasality, *offset]]
        durations += [typical_vowel_s * rng.lognormal(0, 0.4), transition_s]
        match rng.choice(["consonant", "pause", "vowel"], p=[0.4, 0.4, 0.2]):
            case "consonant":
                targets += 2 * [[rng.uniform(0.1, 0.5), nasality, *consonant]]
                durations += [rng.uniform(0.02, 0.07), transition_s]
            case "pause":
                is_abrupt = rng.random() < 0.5
                targets += [[0, nasality, *(offset + rng.random() * (consonant - offset))]]
                targets += [[0, nasality, *(next_onset if is_abrupt else consonant)]]
                durations += [rng.uniform(0.04, 0.25), transition_s / (1 + is_abrupt)]
        onset = next_onset
    return np.cumsum(durations[:-1]), np.array(targets)


def _add_pole_zero_pairs(
    samples: Floats, pairs: Sequence[Sequence[tuple[float, float]]], scale: float, rng: Generator
) -> Floats:
    def design_root_pair(frequency_hz: float, bandwidth_hz: float) -> list[float]:
        radius = np.exp(-np.pi * bandwidth_hz / RATE_HZ)
        return [1, -2 * radius * np.cos(2 * np.pi * frequency_hz / RATE_HZ), radius**2]

    for pole_range_hz, zero_ratio_range in pairs:
        pole_hz = scale * rng.uniform(*pole_range_hz)
        zeros = design_root_pair(pole_hz * rng.uniform(*zero_ratio_range), rng.uniform(100, 250))
        samples = lfilter(zeros, design_root_pair(pole_hz, rng.uniform(80, 200)), samples)
    return samples


def _vary_source_spectrum(samples: Floats, f0_hz: float, rng: Generator) -> Floats:
    """A stronger first harmonic, a steeper or flatter tilt, and spectral ripple, each at random."""

    def apply_low_pass(signal: Floats, corner_hz: float) -> Floats:
        pole = np.exp(-2 * np.pi * corner_hz / RATE_HZ)
        return lfilter([1 - pole], [1, -pole], signal)

    if rng.random() < 0.7:
        samples = samples + rng.uniform(0, 3) * apply_low_pass(apply_low_pass(samples, f0_hz), f0_hz)
    if rng.random() < 0.35:
        samples = apply_low_pass(samples, rng.uniform(700, 4000))
    elif rng.random() < 0.55:
        samples = samples - rng.uniform(0.5, 0.95) * apply_low_pass(samples, rng.uniform(1500, 4000))
    return apply_random_filter(samples.astype(np.float32), RATE_HZ, rng, ripple_db=4 * rng.random() ** 2, tilt_db=0)


def _draw_log_uniform(low: float, high: float, rng: Generator) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))

"""Training examples for the formant networks: spectra of degraded speech, with the labels of the clean speech."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.signal import fftconvolve

from speechtools.arrays import Floats
from speechtools.frontend.formants.prior import PRIOR_STEP_S, PRIOR_WINDOW_S, normalize_frequencies
from speechtools.frontend.formants.spectra import Spectra
from training import augmentation
from training.augmentation import Augmenter, apply_random_filter, resample
from training.formant_labels import RATE_HZ, LabeledSpeech, compute_training_spectra
from training.formant_synthesis import synthesize_speech

DURATION_RANGE_S = 0.6, 2.2
SYNTHETIC_FRACTION = 0.4
CEILING_RANGE_HZ = 4300, 7400  # after speed perturbation
COPIES_PER_EXCERPT = 2
RATES_HZ, RATE_PROBABILITIES = (RATE_HZ, 8000, 6000, 10000, 11025), (0.78, 0.18, 0.01, 0.015, 0.015)
LOSS_WEIGHTS = np.array([[1.3, 1.3, 1, 0.4, 0.3]], np.float32).T  # F1..F4 and the ceiling


class Example(NamedTuple):
    spectra: Spectra  # an even number of frames
    targets: Floats  # [normalized log frequency or weight, F1..F4 and ceiling, frame]
    is_synthetic: bool
    is_degraded: bool


def split_speakers(corpus: Sequence[LabeledSpeech]) -> tuple[list[LabeledSpeech], list[LabeledSpeech]]:
    """The speakers of the prior and of the fusion network, which must see the prior's errors on unseen speakers."""
    return [speech for index, speech in enumerate(corpus) if index % 10], list(corpus[::10])


def generate_examples(
    speakers: Sequence[LabeledSpeech], augmenter: Augmenter, rng: Generator, *, equalized_fraction: float
) -> Iterator[Example]:
    """An infinite sequence of real and synthetic excerpts, each in `COPIES_PER_EXCERPT` random conditions."""
    labels = np.hstack([speech.frequencies_hz[:, (speech.weights > 0.9).all(axis=0)] for speech in speakers])
    corpus_vowels_hz = (5000 * labels[:4] / labels[4]).T
    while True:
        duration_s, is_synthetic = rng.uniform(*DURATION_RANGE_S), rng.random() < SYNTHETIC_FRACTION
        if is_synthetic:
            speech = synthesize_speech(duration_s, corpus_vowels_hz, rng)
        else:
            speech = _draw_excerpt(speakers[int(rng.integers(len(speakers)))], duration_s, rng)
        labels = np.vstack(
            [
                normalize_frequencies(np.ascontiguousarray(speech.frequencies_hz, np.float32)),
                speech.weights * LOSS_WEIGHTS,
            ]
        )
        for _ in range(COPIES_PER_EXCERPT):
            samples, rate = _degrade_speech(speech.samples, speakers, augmenter, equalized_fraction, rng)
            is_degraded = samples is not speech.samples
            if rate == RATE_HZ:
                rate = int(rng.choice(RATES_HZ, p=RATE_PROBABILITIES))
                samples = resample(samples, RATE_HZ, rate)
            # A shorter step simulates slower speech, as in citation forms.
            step = PRIOR_STEP_S * (1 if is_synthetic or rng.random() < 0.6 else rng.uniform(0.5, 1))
            times = PRIOR_WINDOW_S / 2 + step * np.arange((len(samples) / rate - PRIOR_WINDOW_S) // (2 * step) * 2)
            targets = np.array([np.interp(times, speech.times, row) for row in labels], np.float32)
            spectra = compute_training_spectra(samples.astype(np.float32), rate, times)
            yield Example(spectra, targets.reshape(2, -1, len(times)), is_synthetic, is_degraded)


def _draw_excerpt(speech: LabeledSpeech, duration_s: float, rng: Generator) -> LabeledSpeech:
    """The most voiced of three random excerpts, at a random speed."""
    speed = np.clip(rng.lognormal(0.01, 0.085), *np.divide(CEILING_RANGE_HZ, speech.frequencies_hz[4, 0]))
    frame_count = min(int(duration_s * speed / PRIOR_STEP_S), len(speech.times) - 1)
    candidates = [slice(start, start + frame_count) for start in rng.integers(len(speech.times) - frame_count, size=3)]
    frames = max(candidates, key=lambda candidate: speech.weights[4, candidate].sum())
    hop = round(PRIOR_STEP_S * RATE_HZ)
    samples = resample(speech.samples[frames.start * hop : (frames.stop + 1) * hop], RATE_HZ * speed, RATE_HZ)
    times = speech.times[:frame_count] / speed
    return LabeledSpeech(samples, times, speed * speech.frequencies_hz[:, frames], speech.weights[:, frames])


def _degrade_speech(
    samples: Floats, speakers: Sequence[LabeledSpeech], augmenter: Augmenter, equalized_fraction: float, rng: Generator
) -> tuple[Floats, int]:
    """A random chain of room, equalization, noise, clipping and telephone. Returns the samples and their rate."""
    if rng.random() < 0.83:
        if rng.random() < 0.33:
            samples = _add_reverberation(samples, augmenter, rng)
        if rng.random() < equalized_fraction:
            samples = apply_random_filter(samples, RATE_HZ, rng, ripple_db=rng.uniform(1, 4), tilt_db=rng.normal(0, 6))
        if rng.random() < 0.6:
            noise = _draw_noise(len(samples), speakers, augmenter, rng)
            samples = augmentation.mix_at_snr(samples, noise, rng.triangular(-2, 8, 32))
        if rng.random() < 0.04:
            limit = np.abs(samples).max() * rng.uniform(0.1, 0.7)
            samples = np.clip(samples, -limit, limit)
        if rng.random() < 0.2:
            return resample(augmentation.apply_telephone_channel(samples, RATE_HZ, rng), RATE_HZ, 8000), 8000
    return samples, RATE_HZ


def _add_reverberation(samples: Floats, augmenter: Augmenter, rng: Generator) -> Floats:
    """A recorded response on a random frequency scale, or a simulated one with discrete early reflections."""
    if rng.random() < 0.4:
        response = resample(augmenter.rooms[rng.integers(len(augmenter.rooms))], rng.lognormal(0, 0.15), 1)
    else:
        response, reflection_count = augmentation.simulate_room(RATE_HZ, rng), rng.integers(6)
        delays = np.exp(rng.uniform(np.log(6), np.log(200), reflection_count)).astype(int)
        response[delays] += rng.uniform(-0.2, 0.7, reflection_count)
    return fftconvolve(samples, response)[np.abs(response).argmax() :][: len(samples)]


def _draw_noise(sample_count: int, speakers: Sequence[LabeledSpeech], augmenter: Augmenter, rng: Generator) -> Floats:
    def draw_loop(clip: Floats, length: int) -> Floats:
        return clip.take(np.arange(length) + rng.integers(len(clip)), mode="wrap") / (clip.std() + np.float32(1e-6))

    match rng.choice(["recorded", "harmonic", "babble", "stationary"], p=[0.43, 0.1, 0.07, 0.4]):
        case "recorded":
            speed, clip = np.exp(rng.uniform(-0.5, 0.4)), augmenter.noises[rng.integers(len(augmenter.noises))]
            noise = resample(draw_loop(clip, int(sample_count * speed) + 8), speed, 1)[:sample_count]
            return apply_random_filter(noise, RATE_HZ, rng, ripple_db=rng.uniform(0, 4), tilt_db=rng.normal(-1, 6))
        case "harmonic":
            return _generate_harmonic_noise(sample_count, rng)
        case "babble":
            indices = rng.integers(len(speakers), size=rng.integers(3, 8))
            return np.sum([draw_loop(speakers[index].samples, sample_count) for index in indices], axis=0)
    return augmentation.generate_colored_noise(sample_count, RATE_HZ, rng)


def _generate_harmonic_noise(sample_count: int, rng: Generator) -> Floats:
    """An intermittent harmonic tone with a gliding F0, like an animal call or a siren."""
    indices = np.arange(sample_count)
    knots = np.linspace(0, sample_count, 2 + int(sample_count / RATE_HZ * rng.uniform(1, 10)))
    log_f0 = rng.normal(rng.uniform(np.log(200), np.log(1500)), rng.uniform(0, 0.2), len(knots))
    phases = (2 * np.pi / RATE_HZ * np.exp(np.interp(indices, knots, log_f0)).cumsum()).astype(np.float32)
    tone = np.tanh(rng.uniform(0.2, 6) * (np.sin(phases) + 0.5))
    tone += rng.uniform(0, 0.5) * rng.standard_normal(sample_count, np.float32) - tone.mean()
    envelope = np.interp(indices, knots, np.maximum(0, rng.normal(size=len(knots))) + 0.01).astype(np.float32)
    return envelope * apply_random_filter(tone, RATE_HZ, rng, ripple_db=10, tilt_db=0)

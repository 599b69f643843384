"""Speech that the training corpus lacks: whisper, falsetto, sustained vowels and the output of `synthesize`."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy.linalg import solve_toeplitz
from scipy.signal import istft, lfilter, stft

from speechtools.arrays import Floats, Mask
from speechtools.frontend.waveform.synthesis import VOWEL_FORMANTS_HZ, sample_voice, synthesize_vowels
from training.synthetic_sounds import draw_log_uniform, generate_random_contour, render_harmonics

VOCODER_WINDOW_S = 0.032
VOCODER_LIFTER_S = 0.0025


def convert_to_whisper(samples: Floats, rate: int, rng: Generator) -> Floats:
    """The speech with noise as its source, and weak low frequencies."""
    cutoff_hz, slope = rng.uniform(400, 1100), rng.uniform(1.5, 3)
    noise = rng.standard_normal(len(samples) + int(VOCODER_WINDOW_S * rate), np.float32)
    return _replace_source(samples, noise, rate, lambda hz: 1 / (1 + (cutoff_hz / (hz + 30)) ** slope))


def convert_to_falsetto(samples: Floats, rate: int, rng: Generator) -> Floats:
    """The speech with a source of about 280 to 700 Hz, and its own formants."""
    sample_count = len(samples) + int(VOCODER_WINDOW_S * rate)
    contour = generate_random_contour(sample_count, rng.uniform(2, 8) * sample_count / rate, rng)
    f0_hz = draw_log_uniform(280, 700, rng) * np.exp(rng.uniform(0.03, 0.15) * contour)
    source = render_harmonics(f0_hz, np.arange(1, 30) ** -rng.uniform(0, 1), rate, rng)
    source += source.std() * draw_log_uniform(0.01, 0.2, rng) * rng.standard_normal(sample_count, np.float32)
    return _replace_source(samples, source, rate, np.ones_like)


def _replace_source(samples: Floats, source: Floats, rate: int, compute_gain: Callable[[Floats], Floats]) -> Floats:
    """`source`, which is one window longer, filtered by the cepstrally smoothed envelope of `samples`."""
    length, lifter = int(VOCODER_WINDOW_S * rate), int(VOCODER_LIFTER_S * rate)
    frequencies_hz, _, spectra = stft(np.pad(samples, (0, length)), rate, nperseg=length)
    cepstra = np.fft.irfft(np.log(np.abs(spectra) + 1e-7), axis=0)
    cepstra[lifter : 1 - lifter] = 0
    envelope = np.exp(np.fft.rfft(cepstra, axis=0).real) * compute_gain(frequencies_hz)[:, None]
    result = istft(stft(source, rate, nperseg=length)[2] * envelope, rate)[1][: len(samples)]
    return (result * (samples.std() / (result.std() + 1e-10))).astype(np.float32)


def generate_sustained_vowel(sample_count: int, rate: int, speech: Floats, rng: Generator) -> Floats:
    """A held vowel, from healthy to very hoarse. The filter is from a loud frame of `speech`, or a tabulated vowel."""
    duration_s = sample_count / rate
    drift = draw_log_uniform(0.002, 0.04, rng) * generate_random_contour(sample_count, 3 * duration_s, rng)
    jitter = draw_log_uniform(0.002, 0.05, rng) * generate_random_contour(sample_count, 150 * duration_s, rng)
    f0_hz = draw_log_uniform(75, 330, rng) if rng.random() < 0.92 else rng.uniform(330, 600)
    cycles = np.cumsum(f0_hz / rate * np.exp(drift + jitter), dtype=np.float64)
    # Each pulse is split between two samples, so that rounding adds no jitter.
    pulse_times = np.interp(np.arange(1, cycles[-1]), cycles, np.arange(sample_count))
    amplitudes = rng.lognormal(0, draw_log_uniform(0.01, 0.25, rng), len(pulse_times))
    indices, fractions = pulse_times.astype(np.intp), pulse_times % 1
    weights = np.r_[amplitudes * (1 - fractions), amplitudes * fractions]
    pulses = np.bincount(np.r_[indices, indices + 1], weights, sample_count + 1)[:sample_count]
    source = pulses - pulses.mean()
    noise = lfilter([1, -rng.uniform(0, 1)], 1, rng.standard_normal(sample_count))
    source += noise * source.std() * draw_log_uniform(0.03, 1.2, rng)
    denominator = _estimate_vocal_tract(speech, rate, rng) if rng.random() < 0.5 else _draw_vocal_tract(rate, rng)
    vowel = lfilter([1], denominator, source)
    vowel *= np.exp(
        rng.uniform(0.02, 0.25) * generate_random_contour(sample_count, rng.uniform(1, 6) * duration_s, rng)
    )
    ramp = np.minimum(np.arange(sample_count) / (rate * rng.uniform(0.01, 0.08)), 1)
    return (vowel * ramp * ramp[::-1] / vowel.std()).astype(np.float32)


def _estimate_vocal_tract(speech: Floats, rate: int, rng: Generator) -> Floats:
    """The LPC polynomial of the loudest of 12 random frames."""
    length, order = int(0.04 * rate), 4 + rate // 1000
    frames = speech[rng.integers(len(speech) - length, size=(12, 1)) + np.arange(length)] * np.hanning(length)
    frame = frames[frames.var(axis=1).argmax()]
    lags = np.correlate(frame, frame, "full")[length - 1 :][: order + 1]
    lags[0] = lags[0] * (1 + 1e-6) + 1e-12
    return np.r_[1, -solve_toeplitz(lags[:-1], lags[1:])] * 0.997 ** np.arange(order + 1)


def _draw_vocal_tract(rate: int, rng: Generator) -> Floats:
    """The all-pole polynomial of a tabulated vowel with source tilt. /a/, the clinical vowel, is the commonest."""
    label = str(rng.choice(["aa", "ah"] if rng.random() < 0.5 else list(VOWEL_FORMANTS_HZ)))
    formants_hz = np.r_[VOWEL_FORMANTS_HZ[label], 4500:8000:1000] * rng.uniform(0.92, 1.3) * rng.lognormal(0, 0.06, 8)
    formants_hz = formants_hz[formants_hz < 0.49 * rate]
    bandwidths_hz = (60 + 0.04 * formants_hz) * rng.lognormal(0.1, 0.4, len(formants_hz))
    poles = np.exp((2j * formants_hz - bandwidths_hz) * np.pi / rate)
    tilt_poles = np.exp(
        -2 * np.pi / rate * np.array([draw_log_uniform(100, 1500, rng), draw_log_uniform(500, 8000, rng)])
    )
    return np.poly(np.r_[poles, poles.conj(), tilt_poles]).real


def generate_vowel_sequence(rate: int, rng: Generator) -> tuple[Floats, Mask]:
    """A recording as `synthesize` makes it, and which of its 10 ms frames are speech."""
    speech = synthesize_vowels(
        sample_voice(rng), rng.choice(list(VOWEL_FORMANTS_HZ), rng.integers(1, 12)).tolist(), rate, rng
    )
    return speech.samples, np.r_[False, np.isfinite(speech.f0)]

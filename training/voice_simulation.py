"""Speech with exactly known F0: an LPC vocoder that re-excites the spectral envelopes of recorded speech."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter

from speechtools.arrays import Floats
from speechtools.kernels import kernel
from speechtools.kernels.signatures import Doubles1D, Doubles2D, Floats1D
from training.augmentation import apply_random_filter, resample

RATE_HZ = 8000
HOP_SAMPLES = 80
FRAME_STEP_S = HOP_SAMPLES / RATE_HZ
LPC_ORDER, LPC_WINDOW_SAMPLES, PREEMPHASIS = 10, 200, 0.9
PULSE_OVERSAMPLING = 4
MIN_VOICED_F0_HZ = 48.0


class LabeledSpeech(NamedTuple):
    """Frame t is centered at t * FRAME_STEP_S."""

    samples: Floats
    voicing: Floats  # [frames], 0 to 1
    log_f0: Floats  # [frames]: log2 Hz, interpolated across unvoiced frames
    weights: Floats  # [frames]: 0 where the label is unreliable


def compute_envelopes(samples: Floats, frame_count: int) -> Floats:
    """[frames, 1 + LPC_ORDER]: the residual RMS and the reflection coefficients of the pre-emphasized signal."""
    padded = np.pad(lfilter([1, -PREEMPHASIS], 1, samples), (LPC_WINDOW_SAMPLES // 2, 2 * LPC_WINDOW_SAMPLES))
    frames = np.lib.stride_tricks.sliding_window_view(padded, LPC_WINDOW_SAMPLES)[::HOP_SAMPLES][:frame_count]
    frames = frames * np.hanning(LPC_WINDOW_SAMPLES)
    lags = np.arange(LPC_ORDER + 1)
    autocorrelation = np.column_stack([np.vecdot(frames[:, lag:], frames[:, : -lag or None]) for lag in lags])
    autocorrelation *= np.exp(-0.5 * (2 * np.pi * 40 * lags / RATE_HZ) ** 2)  # A lag window, to smooth over harmonics.
    error = 1.0001 * autocorrelation[:, 0] + 1e-12
    predictor, envelopes = np.zeros((frame_count, 0)), np.empty((frame_count, LPC_ORDER + 1))
    for order in lags[1:]:
        reflection = -(autocorrelation[:, order] + np.vecdot(predictor, autocorrelation[:, order - 1 : 0 : -1])) / error
        predictor = np.column_stack([predictor + reflection[:, None] * predictor[:, ::-1], reflection])
        envelopes[:, order], error = reflection, error * (1 - reflection**2)
    envelopes[:, 0] = np.sqrt(error / (0.375 * LPC_WINDOW_SAMPLES))
    return envelopes


def vocode_speech(source: LabeledSpeech, envelopes: Floats, median_f0_hz: float, rng: Generator) -> LabeledSpeech:
    """`source` at another F0 and tempo. Some copies have creaky intervals, and some are whispered."""
    frame_count = len(source.voicing)
    positions = np.arange(frame_count) * rng.choice([1.0, rng.uniform(0.3, 1.2)], p=[0.7, 0.3]) % (frame_count - 1)
    indices = np.rint(positions).astype(int)
    is_voiced = (source.voicing[indices] > 0.5) & (rng.random() > 0.03)
    deviation = np.interp(positions, np.arange(frame_count), source.log_f0 - np.median(source.log_f0))
    log_f0 = np.log2(median_f0_hz) + rng.uniform(0.5, 1.4) * np.clip(deviation, -0.7, 0.7)
    jitter = np.full(frame_count, rng.uniform(0, 0.15) ** 2)
    if median_f0_hz < 250 and rng.random() < 0.3:
        is_creaky = _draw_smooth_noise(frame_count, 30, rng) > rng.uniform(-2, 1)
        creak_log_f0 = rng.uniform(4.3, 6.1) + 0.25 * _draw_smooth_noise(frame_count, 15, rng)
        log_f0, jitter[is_creaky] = np.where(is_creaky, creak_log_f0, log_f0), rng.uniform(0.02, 0.25)
    return _synthesize_from_envelopes(envelopes[indices], is_voiced, log_f0, jitter, rng)


def sustain_vowels(source: LabeledSpeech, envelopes: Floats, median_f0_hz: float, rng: Generator) -> LabeledSpeech:
    """Held vowels or notes with the envelopes of loud voiced frames: steady, gliding or with vibrato."""
    frame_count = len(source.voicing)
    loudness = envelopes[:, 0] * (source.voicing > 0.5)
    vowel_indices = np.flatnonzero(loudness >= np.quantile(loudness, 0.8))
    note_indices = np.cumsum(rng.random(frame_count) < rng.choice([0, 0, 0.005, 0.03]))
    note_count, times = note_indices[-1] + 1, FRAME_STEP_S * np.arange(frame_count)
    held = envelopes[rng.choice(vowel_indices, note_count)][note_indices]
    is_voiced = (rng.random(note_count) > 0.3 * (np.arange(note_count) != 0))[note_indices]
    is_voiced &= np.abs(times / times[-1] - 0.5) <= rng.choice([1, rng.uniform(0.2, 0.5)])
    swell = np.exp(rng.choice([0, 0.2, 0.6]) * _draw_smooth_noise(frame_count, 80, rng))
    held[:, 0] *= is_voiced * swell
    log_f0 = np.log2(median_f0_hz) + rng.normal(0, rng.choice([0.1, 0.5]), note_count)[note_indices]
    log_f0 += rng.choice([0, 0.01, 0.05, 0.5]) * _draw_smooth_noise(frame_count, int(rng.integers(25, 100)), rng)
    log_f0 += rng.choice([0, 0, rng.uniform(0, 0.12)]) * np.sin(2 * np.pi * rng.uniform(4, 7) * times)
    log_f0 = np.clip(log_f0, np.log2(50), np.log2(1100))
    if rng.random() < 0.25:
        phases = 2 * np.pi * np.cumsum(np.exp2(_upsample_frames(log_f0))) / RATE_HZ
        harmonic_count = min(int(rng.choice([1, 1, 3, 12])), int(RATE_HZ / 2 / np.exp2(log_f0.max())))
        slope = rng.uniform(0, 2)
        tone = sum(np.sin(k * phases.astype(np.float32)) / k**slope for k in range(1, harmonic_count + 1))
        samples = 0.1 * tone * _upsample_frames(is_voiced * swell)
        return LabeledSpeech(samples.astype(np.float32), is_voiced.astype(float), log_f0, np.ones(frame_count))
    jitter = np.full(frame_count, rng.choice([0, rng.uniform(0, 0.2) ** 2], p=[0.35, 0.65]), float)
    return _synthesize_from_envelopes(held, is_voiced, log_f0, jitter, rng)


def _synthesize_from_envelopes(
    envelopes: Floats, is_voiced: Floats, log_f0: Floats, jitter: Floats, rng: Generator
) -> LabeledSpeech:
    """Frames below `MIN_VOICED_F0_HZ`, or with a relative `jitter` above 0.12, are labeled unvoiced."""
    frame_count, sample_count = len(log_f0), len(log_f0) * HOP_SAMPLES
    pulse_rate = PULSE_OVERSAMPLING * RATE_HZ
    perturbations = rng.standard_normal((sample_count // 4, 2))
    pulses = _generate_pulses(pulse_rate / np.exp2(log_f0), jitter, perturbations, PULSE_OVERSAMPLING * HOP_SAMPLES)
    pulses = 2 * resample(pulses, pulse_rate, RATE_HZ)[:sample_count]
    pulses -= pulses.mean()
    noise = lfilter([1, -0.7], 1, rng.standard_normal(sample_count))
    gate = _upsample_frames(is_voiced.astype(float))
    excitation = gate * (pulses + 10 ** rng.uniform(-2, -0.2) * noise) + 0.7 * (1 - gate) * noise
    samples = lfilter([1, -1], [1, -0.97], lfilter([1], [1, -PREEMPHASIS], _filter_lattice(excitation, envelopes)))
    samples = apply_random_filter(samples.astype(np.float32), RATE_HZ, rng, ripple_db=3, tilt_db=rng.normal(0, 8))
    is_periodic = is_voiced * (log_f0 > np.log2(MIN_VOICED_F0_HZ)) * (jitter < 0.12)
    return LabeledSpeech(samples, is_periodic.astype(float), log_f0, np.ones(frame_count))


def _draw_smooth_noise(frame_count: int, knot_spacing: int, rng: Generator) -> Floats:
    knots = rng.standard_normal(frame_count // knot_spacing + 2)
    return np.interp(np.arange(frame_count) / knot_spacing, np.arange(len(knots)), knots)


def _upsample_frames(values: Floats) -> Floats:
    return np.interp(np.arange(len(values) * HOP_SAMPLES) / HOP_SAMPLES, np.arange(len(values)), values)


@kernel
def _generate_pulses(periods: Doubles1D, jitter: Doubles1D, perturbations: Doubles2D, hop: int) -> Floats1D:
    """A unit-power pulse train. Each row of `perturbations` scales the jitter and the shimmer of one cycle."""
    pulses = np.zeros(len(periods) * hop + 1, np.float32)
    position, cycle = 0.0, 0
    while position < len(pulses) - 1:
        frame = min(int(position / hop + 0.5), len(periods) - 1)
        midpoint = min((position + periods[frame] / 2) / hop, len(periods) - 1.001)
        index = int(midpoint)
        period = periods[index] + (midpoint - index) * (periods[index + 1] - periods[index])
        amplitude = np.sqrt(period) * np.exp(min(5 * jitter[frame], 0.35) * perturbations[cycle, 1])
        pulses[int(position)] += amplitude * (1 - position % 1)
        pulses[int(position) + 1] += amplitude * (position % 1)
        position += period * np.exp(jitter[frame] * perturbations[cycle, 0])
        cycle += 1
    return pulses


@kernel
def _filter_lattice(excitation: Doubles1D, envelopes: Doubles2D) -> Doubles1D:
    """An all-pole lattice filter, with gain and reflection coefficients interpolated between frames."""
    output, state = np.empty(len(excitation)), np.zeros(LPC_ORDER + 1)
    for n in range(len(excitation)):
        frame, fraction = n // HOP_SAMPLES, n % HOP_SAMPLES / HOP_SAMPLES
        current, following = envelopes[frame], envelopes[min(frame + 1, len(envelopes) - 1)]
        value = excitation[n] * (current[0] + fraction * (following[0] - current[0])) + 1e-12
        for order in range(LPC_ORDER, 0, -1):
            reflection = current[order] + fraction * (following[order] - current[order])
            value -= reflection * state[order - 1]
            state[order] = state[order - 1] + reflection * value
        state[0] = output[n] = value
    return output

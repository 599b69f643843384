"""Synthetic non-speech for the speech detector: music, signalling tones, hum, impacts, calls and fluctuating noise.

Each generator takes (sample_count, rate, rng) and returns float32 samples at an arbitrary level.
"""

import numpy as np
from numpy.random import Generator
from scipy.signal import iirpeak, lfilter

from speechtools.arrays import Floats, Mask
from training.augmentation import apply_random_filter, generate_colored_noise, resample

WAVETABLE_SIZE = 2048
SCALES = (0, 2, 4, 5, 7, 9, 11), (0, 2, 3, 5, 7, 8, 10), (0, 3, 5, 7, 10)
SIGNALLING_TONES_HZ = (425,), (440, 480), (400, 450), (350, 440), (480, 620), (1000,), (697, 1209), (852, 1477)


def draw_log_uniform(low: float, high: float, rng: Generator) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def generate_random_contour(sample_count: int, knot_count: float, rng: Generator) -> Floats:
    """Linear interpolation between standard normal values."""
    knots = rng.standard_normal(2 + int(knot_count), np.float32)
    ramp = np.linspace(0, 1, sample_count // (len(knots) - 1) + 1, endpoint=False, dtype=np.float32)
    return (knots[:-1, None] + np.diff(knots)[:, None] * ramp).ravel()[:sample_count]


def render_harmonics(f0_hz: Floats, amplitudes: Floats, rate: int, rng: Generator) -> Floats:
    """The harmonics below the Nyquist frequency of an F0 that is given for every sample, with random phases."""
    amplitudes = amplitudes[: max(1, int(rate / 2 / f0_hz.max()))]
    spectrum = np.r_[0, amplitudes * np.exp(2j * np.pi * rng.random(len(amplitudes)))]
    table = np.fft.irfft(spectrum, WAVETABLE_SIZE, norm="forward").astype(np.float32)
    return table[(np.cumsum(f0_hz, dtype=np.float64) * (WAVETABLE_SIZE / rate)).astype(np.intp) % WAVETABLE_SIZE]


def draw_timbre(rng: Generator) -> Floats:
    """The amplitudes of 80 harmonics."""
    numbers = np.arange(1, 81)
    amplitudes = numbers ** -rng.uniform(0.3, 3) * rng.lognormal(0, rng.uniform(0, 1), len(numbers))
    amplitudes[1::2] *= 0.1 if rng.random() < 0.2 else 1
    return amplitudes * np.exp(-numbers / draw_log_uniform(2, 80, rng))


def add_event(samples: Floats, event: Floats | Mask, start: int) -> None:
    target = samples[start : start + len(event)]
    target += event[: len(target)]


def generate_music(sample_count: int, rate: int, rng: Generator) -> Floats:
    """One to four instruments on a common scale and beat, and often drums."""
    samples = np.zeros(sample_count, np.float32)
    beat_samples = int(rate * rng.uniform(0.1, 0.35))
    degrees = rng.uniform(0, 12) + np.add.outer(12 * np.arange(8), SCALES[rng.integers(len(SCALES))]).ravel()
    for _ in range(rng.integers(1, 5)):
        samples += _generate_instrument(sample_count, rate, 41.2 * 2 ** (degrees / 12), beat_samples, rng)
    for _ in range(rng.integers(1, 4) if rng.random() < 0.5 else 0):
        hit, pattern = _generate_impact(rate, rng) * draw_log_uniform(0.3, 4, rng), rng.random(8) < 0.45
        for beat, start in enumerate(range(0, sample_count, beat_samples)):
            if pattern[beat % len(pattern)]:
                add_event(samples, hit, start)
    return samples


def _generate_instrument(sample_count: int, rate: int, pitches_hz: Floats, beat_samples: int, rng: Generator) -> Floats:
    samples = np.zeros(sample_count, np.float32)
    timbre, register = draw_timbre(rng), rng.integers(4, len(pitches_hz) * 9 // 16)
    attack_s, release_s = draw_log_uniform(0.002, 0.12, rng), draw_log_uniform(0.01, 0.3, rng)
    decay_s, vibrato = draw_log_uniform(0.08, 5, rng), rng.uniform(0, 0.015) * (rng.random() < 0.4)
    chord_size, max_beats, is_plucked = rng.choice([1, 1, 1, 2, 3]), rng.choice([2, 3, 5, 9]), rng.random() < 0.5
    notes: dict[tuple[int, int], Floats] = {}
    start = 0
    while start < sample_count:
        length, root = int(beat_samples * rng.integers(1, max_beats)), int(register + rng.integers(-4, 5))
        for degree in range(root, root + 2 * chord_size, 2) if rng.random() < 0.88 else ():
            if (degree, length) not in notes:
                times = np.arange(length + int(release_s * rate), dtype=np.float32) / rate
                f0_hz = float(pitches_hz[degree]) * (1 + vibrato * np.sin(2 * np.pi * 5.5 * times))
                note = render_harmonics(f0_hz, timbre, rate, rng)
                if is_plucked:  # the upper harmonics decay first
                    note *= np.exp(-4 * times / decay_s)
                    note += render_harmonics(f0_hz, timbre[:3], rate, rng)
                gate = np.minimum(np.minimum(times / attack_s, 1), (times[-1] - times) / release_s)
                notes[degree, length] = note * gate * np.exp(-times / decay_s)
            add_event(samples, notes[degree, length] * rng.uniform(0.5, 1), start)
        start += length
    samples = apply_random_filter(samples, rate, rng, ripple_db=rng.uniform(0, 7), tilt_db=rng.normal(0, 6))
    return samples * (draw_log_uniform(0.3, 1, rng) / (samples.std() + 1e-10))


def generate_tones(sample_count: int, rate: int, rng: Generator) -> Floats:
    """Ring, busy, dial and key tones, beeps, warbles and sirens, continuous or in a cadence."""
    times = np.arange(sample_count, dtype=np.float32) / rate
    frequencies_hz: tuple[int, ...] = SIGNALLING_TONES_HZ[rng.integers(len(SIGNALLING_TONES_HZ))]
    if rng.random() < 0.55:
        frequencies_hz = tuple(int(draw_log_uniform(100, 2800, rng)) for _ in range(rng.integers(1, 4)))
    period_s = draw_log_uniform(0.12, 5, rng)
    cycles = times / period_s + rng.random()
    sweep = np.sin(2 * np.pi * draw_log_uniform(0.2, 25, rng) * times)
    keys = rng.uniform(-1, 1, int(cycles[-1]) + 1)[cycles.astype(np.intp)]
    modulation = (0 * sweep, 0 * sweep, 0 * sweep, sweep, np.sign(sweep), keys)[rng.integers(6)]
    timbre, depth = draw_timbre(rng)[: rng.choice([1, 1, 3, 80])], rng.uniform(0.03, 0.35)
    partials = [render_harmonics(hz * (1 + depth * modulation), timbre, rate, rng) for hz in frequencies_hz]
    return np.sum(partials, axis=0) * (cycles % 1 < rng.uniform(0.25, 1.25))


def generate_hum(sample_count: int, rate: int, rng: Generator) -> Floats:
    """Mains hum and buzz, or a motor whose speed drifts."""
    if rng.random() < 0.65:
        f0_hz = np.full(sample_count, rng.choice([50, 60, 100, 120]) * rng.normal(1, 0.001))
    else:
        drift = generate_random_contour(sample_count, rng.uniform(0, 8), rng)
        f0_hz = draw_log_uniform(12, 90, rng) * np.exp(rng.uniform(0, 0.1) * drift)
    return render_harmonics(f0_hz, draw_timbre(rng)[: rng.choice([3, 8, 20, 80, 80])], rate, rng)


def _generate_impact(rate: int, rng: Generator) -> Floats:
    """A click, knock or bell of unit peak: decaying noise and decaying inharmonic modes."""
    decay_s = draw_log_uniform(0.002, 0.2, rng)
    times = np.arange(int(6 * decay_s * rate), dtype=np.float32) / rate
    impact = generate_colored_noise(len(times), rate, rng)
    impact *= draw_log_uniform(0.03, 3, rng) / impact.std()
    for _ in range(rng.integers(0, 5)):
        impact += rng.random() * np.sin(2 * np.pi * draw_log_uniform(50, 3800, rng) * times)
    impact *= np.exp(-times / decay_s)
    return impact / np.abs(impact).max()


def generate_impacts(sample_count: int, rate: int, rng: Generator) -> Floats:
    """Clicks, typing, footsteps and knocks."""
    samples = np.zeros(sample_count, np.float32)
    impacts = [_generate_impact(rate, rng) for _ in range(rng.integers(1, 6))]
    for start in rng.integers(sample_count, size=1 + int(sample_count / rate * draw_log_uniform(0.3, 10, rng))):
        add_event(samples, impacts[rng.integers(len(impacts))] * rng.lognormal(0, 0.7), start)
    return samples


def generate_calls(sample_count: int, rate: int, rng: Generator) -> Floats:
    """Repeated high-pitched rough bursts with one fixed resonance pattern, like animal calls and squeaks."""
    samples = np.zeros(sample_count, np.float32)
    base_hz = draw_log_uniform(300, 900 if rng.random() < 0.6 else 2500, rng)
    duration_s, gap_s, timbre = draw_log_uniform(0.08, 0.6, rng), draw_log_uniform(0.06, 0.7, rng), draw_timbre(rng)
    roughness, arch, glide = draw_log_uniform(0.005, 0.25, rng), rng.uniform(0, 0.5), rng.normal(0, 0.2)
    start, skew = 0, rng.uniform(0.3, 1)
    while start < sample_count:
        phase = np.linspace(0, 1, int(rate * duration_s * rng.lognormal(0, 0.2)), dtype=np.float32)
        shape = np.abs(np.sin(np.pi * phase**skew))
        jitter = roughness * generate_random_contour(len(phase), 400 * duration_s, rng)
        f0_hz = base_hz * np.exp(rng.normal(0, 0.05) + arch * (shape - 0.7) + glide * phase + jitter)
        add_event(samples, render_harmonics(f0_hz, timbre, rate, rng) * shape * rng.uniform(0.5, 1), start)
        start += len(phase) + int(rate * (gap_s * rng.lognormal(0, 0.25) + (rng.random() < 0.2) * rng.uniform(0, 2)))
    for _ in range(rng.integers(0, 4)):
        resonance = iirpeak(draw_log_uniform(400, 3000, rng), rng.uniform(2, 8), fs=rate)
        samples += rng.uniform(1, 8) * lfilter(*resonance, samples)
    return apply_random_filter(samples, rate, rng, ripple_db=rng.uniform(2, 9), tilt_db=rng.normal(0, 8))


def repeat_excerpt(source: Floats, speed: float, sample_count: int, rate: int, rng: Generator) -> Floats:
    """A loud excerpt of `source` as a train of bursts, each at about `speed` times the original frequencies."""
    samples = np.zeros(sample_count, np.float32)
    length = min(int(rate * speed * draw_log_uniform(0.1, 0.4, rng)), len(source))
    excerpt = max((source[start:][:length] for start in rng.integers(len(source) - length + 1, size=6)), key=np.var)
    excerpt = excerpt * np.abs(np.sin(np.pi * np.linspace(0, 1, length, dtype=np.float32) ** rng.uniform(0.3, 1)))
    start, gap_s = 0, draw_log_uniform(0.05, 0.7, rng)
    while start < sample_count:
        burst = resample(excerpt, rate * speed * rng.lognormal(0, 0.04), rate)
        add_event(samples, burst * rng.uniform(0.5, 1), start)
        start += len(burst) + int(rate * (gap_s * rng.lognormal(0, 0.25) + (rng.random() < 0.2) * rng.uniform(0, 2)))
    return samples


def generate_fluctuating_noise(sample_count: int, rate: int, rng: Generator) -> Floats:
    """Wind, traffic, rustling and breathing: colored noises with random or periodic envelopes."""
    samples = np.zeros(sample_count, np.float32)
    for _ in range(rng.integers(1, 3)):
        modulation_hz = draw_log_uniform(0.3, 25, rng)
        if rng.random() < 0.75:
            contour = generate_random_contour(sample_count, modulation_hz * sample_count / rate, rng)
        else:
            contour = np.sin(np.arange(sample_count, dtype=np.float32) * (2 * np.pi * modulation_hz / rate))
        noise = generate_colored_noise(sample_count, rate, rng)
        samples += noise / noise.std() * np.exp(rng.uniform(0.1, 1.6) * contour)
    return samples

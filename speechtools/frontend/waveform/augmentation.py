"""Data augmentation: speed perturbation, random channels and synthetic noise."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from speechtools.arrays import Floats
from speechtools.frontend.framing import resample
from speechtools.frontend.waveform.noise import compute_energy, compute_noise_gain

LOG_SPEED_RANGE = -0.1, 0.13
CHANNEL_RIPPLE_SD_DB, CHANNEL_TILT_SD_DB = 3.0, 4.5
SNR_RANGE_DB = -8.0, 25.0
NOISE_RIPPLE_RANGE_DB, NOISE_TILT_RANGE_DB = (0.0, 8.0), (-40.0, 10.0)
BABBLE_PROBABILITY, MODULATION_PROBABILITY = 0.25, 0.5


def perturb_speed_and_channel(samples: Floats, rate: int, rng: Generator) -> Floats:
    """Change the speed, which scales F0 and every formant, and apply a random smooth filter."""
    resampled = resample(samples, rate * np.exp(rng.uniform(*LOG_SPEED_RANGE)), rate, quality="MQ")
    return _apply_random_filter(resampled, rate, CHANNEL_RIPPLE_SD_DB, rng.normal(0, CHANNEL_TILT_SD_DB), rng)


def add_random_noise(samples: Floats, rate: int, talkers: Sequence[Floats], rng: Generator) -> Floats:
    """Add babble made from `talkers`, or noise with a random spectrum, at a random SNR."""
    length = len(samples)
    if rng.random() < BABBLE_PROBABILITY:
        chosen = (talkers[i] for i in rng.integers(len(talkers), size=rng.integers(3, 9)))
        babble = np.sum([np.resize(np.roll(x, rng.integers(len(x))), length) / x.std() for x in chosen], axis=0)
        noise = _apply_random_filter(babble, rate, CHANNEL_RIPPLE_SD_DB, rng.normal(0, CHANNEL_TILT_SD_DB), rng)
    else:
        white = rng.standard_normal(length, np.float32)
        ripple_db, tilt_db = rng.uniform(*NOISE_RIPPLE_RANGE_DB), rng.uniform(*NOISE_TILT_RANGE_DB)
        noise = _apply_random_filter(white, rate, ripple_db, tilt_db, rng)
        if rng.random() < MODULATION_PROBABILITY:
            knot_count = 2 + int(length / rate * rng.uniform(1, 12))
            noise *= _sample_gain_curve(np.linspace(0, 1, length), knot_count, rng.uniform(0, 5), 0, rng)
    snr_db = rng.uniform(*SNR_RANGE_DB)
    return samples + noise * compute_noise_gain(compute_energy(samples), compute_energy(noise) + 1e-20, snr_db)


def _apply_random_filter(samples: Floats, rate: int, ripple_db: float, tilt_db: float, rng: Generator) -> Floats:
    fft_size = -(-len(samples) // 4096) * 4096  # a length with small prime factors
    axis = np.log1p(np.fft.rfftfreq(fft_size, 1 / rate) / 300)
    gains = _sample_gain_curve(axis / axis[-1], int(rng.integers(3, 12)), ripple_db, tilt_db, rng)
    return np.fft.irfft(np.fft.rfft(samples, fft_size, norm="ortho") * gains, norm="ortho")[: len(samples)]


def _sample_gain_curve(axis: Floats, knot_count: int, ripple_db: float, tilt_db: float, rng: Generator) -> Floats:
    """Gains along `axis`, from 0 to 1, that rise by `tilt_db`, with a deviation of `ripple_db` at each knot."""
    knots = np.linspace(0, 1, knot_count)
    gains_db = np.interp(axis, knots, rng.normal(tilt_db * knots, ripple_db)).astype(np.float32)
    return np.exp(gains_db * np.float32(np.log(10) / 20))

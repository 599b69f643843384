"""A source-filter synthesizer: speakers and vowels whose F0 and formants are known.

A band-limited pulse train with a little breath noise is tilted by one real pole, then passes through a cascade of
resonators, y[n] = (1 - b - c) x[n] + b y[n - 1] + c y[n - 2], with b = 2 r cos(2 pi F / rate), c = -r^2 and
r = exp(-pi B / rate). Above the given formants, those of a uniform tube fill the band.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from speechtools.arrays import Floats
from speechtools.errors import InputError
from speechtools.frontend.framing import resample
from speechtools.kernels import kernel
from speechtools.kernels.signatures import Doubles1D, Doubles2D

INTERNAL_RATE_HZ = 20_000  # Synthesis runs at this rate, so that a voice is the same at every output rate.
INTERPOLATION_SAMPLES = 10  # over which a resonator's coefficients are interpolated linearly
FIRST_FRAME_SECONDS, STEP_SECONDS = 0.0125, 0.01

# F1 to F4 of a man, in Hz: round figures typical of American English, under their ARPAbet names.
VOWEL_FORMANTS_HZ = {
    "iy": (280, 2250, 2950, 3600),
    "ih": (410, 1980, 2600, 3550),
    "eh": (550, 1800, 2500, 3550),
    "ae": (680, 1700, 2420, 3500),
    "aa": (740, 1150, 2480, 3500),
    "ao": (590, 880, 2450, 3400),
    "uh": (450, 1050, 2300, 3350),
    "uw": (320, 900, 2250, 3300),
    "ah": (630, 1230, 2450, 3500),
    "er": (480, 1360, 1720, 3300),
}
BANDWIDTHS_HZ = (70, 90, 140, 200)
# The typical F0 in Hz, and the formants relative to a man's.
SPEAKER_GROUPS = {"man": (115.0, 1.0), "woman": (210.0, 1.16), "child": (270.0, 1.32)}


@dataclass(frozen=True)
class Voice:
    group: str
    f0: float
    tilt: float  # Hz above which the source falls by 6 dB an octave
    breath: float  # noise relative to the pulses, in amplitude
    formants: dict[str, Floats]  # F1..F4 of each vowel
    bandwidths: Floats


@dataclass(frozen=True)
class SyntheticSpeech:
    """Samples, and their ground-truth tracks at `times`, the default grid. The tracks are NaN in pauses."""

    samples: Floats
    times: Floats
    f0: Floats
    formants: Floats
    bandwidths: Floats
    vowels: list[tuple[str, float, float]]  # label, start, end


def sample_voice(rng: np.random.Generator, group: str | None = None) -> Voice:
    """A man, a woman or a child, with a random vocal tract length and random vowel targets."""
    group = group or str(rng.choice(list(SPEAKER_GROUPS)))
    f0, scale = SPEAKER_GROUPS[group]
    tract_scale = scale * rng.lognormal(0, 0.03) * rng.lognormal(0, 0.02, 4)
    return Voice(
        group=group,
        f0=f0 * rng.lognormal(0, 0.12),
        tilt=rng.uniform(100, 400),
        breath=rng.uniform(0.01, 0.05),
        formants={
            label: tract_scale * typical * rng.lognormal(0, 0.02, 4) for label, typical in VOWEL_FORMANTS_HZ.items()
        },
        bandwidths=scale * rng.lognormal(0, 0.15, 4) * BANDWIDTHS_HZ,
    )


def synthesize_vowels(voice: Voice, vowels: Sequence[str], rate: int, rng: np.random.Generator) -> SyntheticSpeech:
    """The `vowels` in turn, each joined to the next by a glide or separated from it by a pause, over faint noise."""
    if not vowels or not set(vowels) <= set(VOWEL_FORMANTS_HZ):
        raise InputError(f"Cannot synthesize {' '.join(vowels)!r}. Give one or more of {', '.join(VOWEL_FORMANTS_HZ)}.")
    knots, targets, spans = [], [], []
    envelope = [(0.0, 0.0)]
    elapsed = rng.uniform(0.1, 0.15)
    for number, label in enumerate(vowels, 1):
        start, end = elapsed, elapsed + rng.uniform(0.16, 0.28)
        formants, level = voice.formants[label] * rng.lognormal(0, 0.015, 4), rng.uniform(0.6, 1)
        spans.append((label, start, end))
        knots += [start, end]
        targets += [[voice.f0 * rng.lognormal(0, 0.06), *formants] for _ in range(2)]
        if envelope[-1][1] == 0:
            envelope.append((start, 0))
        envelope += [(start + 0.015, level), (end - 0.015, level)]
        pause = number == len(vowels) or rng.random() < 0.4
        if pause:
            envelope.append((end, 0))
        elapsed = end + (rng.uniform(0.1, 0.15) if pause else rng.uniform(0.04, 0.08))

    sample_count = round(elapsed * rate)
    control_times = np.arange(0, elapsed + 0.002, 0.0025)  # includes every frame's center
    tracks = _interpolate_tracks(control_times, np.array(knots), np.array(targets))
    amplitude = np.interp(control_times, *np.transpose(envelope))
    bandwidths = np.tile(voice.bandwidths, (len(control_times), 1))
    samples = render_tracks(
        control_times, tracks[:, 0], tracks[:, 1:], bandwidths, rate,
        amplitude=amplitude, duration=sample_count / rate, tilt=voice.tilt, breath=voice.breath, rng=rng,
    )  # fmt: skip
    samples += 2e-4 * rng.standard_normal(sample_count, np.float32)

    times = FIRST_FRAME_SECONDS + STEP_SECONDS * np.arange((200 * sample_count - 5 * rate) // (2 * rate) + 1)
    truth = _interpolate_tracks(times, control_times, np.column_stack([tracks, bandwidths]))
    truth[np.interp(times, control_times, amplitude) < 0.01] = np.nan
    return SyntheticSpeech(samples, times, truth[:, 0], truth[:, 1:5], truth[:, 5:], spans)


def render_tracks(
    times: Floats,
    f0: Floats,
    formants: Floats,
    bandwidths: Floats,
    rate: int,
    *,
    amplitude: Floats | None = None,
    duration: float | None = None,
    tilt: float = 200.0,
    breath: float = 0.0,
    rng: np.random.Generator | None = None,
) -> Floats:
    """Samples, peaking at 0.5, that follow finite tracks given at `times`: `formants` is [times, formants] in Hz.

    Unless `duration` is given, the output ends 12.5 ms after the last time, and so has exactly those frames.
    """
    sample_count = round(rate * (times[-1] + FIRST_FRAME_SECONDS if duration is None else duration))
    sample_times = (
        np.arange(int(sample_count * INTERNAL_RATE_HZ / rate) + INTERPOLATION_SAMPLES) + 0.5
    ) / INTERNAL_RATE_HZ
    source = _generate_pulse_train(np.interp(sample_times, times, f0))
    source += breath * (rng or np.random.default_rng(0)).standard_normal(len(source))
    if amplitude is not None:
        source *= np.interp(sample_times, times, amplitude)

    formant_count = formants.shape[1]
    spacing = formants[:, -1].mean() / (formant_count - 0.5)
    upper_formants = np.tile(np.arange((formant_count + 0.5) * spacing, INTERNAL_RATE_HZ / 2, spacing), (len(times), 1))
    knots = (np.arange(0, len(sample_times) + INTERPOLATION_SAMPLES, INTERPOLATION_SAMPLES) + 0.5) / INTERNAL_RATE_HZ
    angles = 2 * np.pi / INTERNAL_RATE_HZ * _interpolate_tracks(knots, times, np.hstack([formants, upper_formants]))
    radii = np.exp(
        -np.pi / INTERNAL_RATE_HZ * _interpolate_tracks(knots, times, np.hstack([bandwidths, 0.08 * upper_formants]))
    )
    output = _apply_resonators(
        source, np.exp(-2 * np.pi * tilt / INTERNAL_RATE_HZ), 2 * radii * np.cos(angles), -(radii**2)
    )
    samples = resample(output, INTERNAL_RATE_HZ, rate)[:sample_count]
    return (0.5 * samples / (np.abs(samples).max() or 1)).astype(np.float32)


def _interpolate_tracks(query_times: Floats, times: Floats, tracks: Floats) -> Floats:
    return np.column_stack([np.interp(query_times, times, track) for track in tracks.T])


def _generate_pulse_train(f0: Floats) -> Floats:
    """Equal harmonics up to the Nyquist frequency, with unit power: the sum of cos(k phase) in closed form."""
    half_phase = np.pi * (np.cumsum(f0) - f0 / 2) / INTERNAL_RATE_HZ
    harmonics = np.floor(INTERNAL_RATE_HZ / 2 / f0)
    sine = np.sin(half_phase)
    ratio = np.divide(np.sin((2 * harmonics + 1) * half_phase), sine, out=2 * harmonics + 1, where=np.abs(sine) > 1e-6)
    return (ratio - 1) / np.sqrt(2 * harmonics)


@kernel
def _apply_resonators(source: Doubles1D, pole: float, b: Doubles2D, c: Doubles2D) -> Doubles1D:
    output = np.empty(len(source))
    history = np.zeros((b.shape[1], 2))
    tilted = 0.0
    for n in range(len(source)):
        tilted = source[n] + pole * tilted
        value, row, fraction = tilted, n // INTERPOLATION_SAMPLES, n % INTERPOLATION_SAMPLES / INTERPOLATION_SAMPLES
        for k in range(b.shape[1]):
            b_now = b[row, k] + fraction * (b[row + 1, k] - b[row, k])
            c_now = c[row, k] + fraction * (c[row + 1, k] - c[row, k])
            value += b_now * (history[k, 0] - value) + c_now * (history[k, 1] - value)
            history[k, 1], history[k, 0] = history[k, 0], value
        output[n] = value
    return output

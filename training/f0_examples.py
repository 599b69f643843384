"""Training examples for the F0 network: labeled clean speech, and degraded copies of it.

Recorded speech is model-labelled, by `get-f0 --costs correlation` on the clean signal. Vocoded speech has exact labels.
No recorded room is used, so all of them can serve for scoring.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy.signal import butter, sosfilt
from scipy.special import expit

from speechtools.arrays import Floats
from speechtools.frontend.pitch.candidates import extract_band_signal, find_candidates
from speechtools.frontend.pitch.low_band import design_low_band
from speechtools.frontend.pitch.tracker import track_pitch
from speechtools.settings.extraction import PitchSettings
from training import augmentation
from training.voice_simulation import (
    FRAME_STEP_S,
    HOP_SAMPLES,
    RATE_HZ,
    LabeledSpeech,
    compute_envelopes,
    sustain_vowels,
    vocode_speech,
)

SIMULATED_ROOM_COUNT = 1000
DRY_DECAY_DB, TAIL_FRAMES_PER_DB = 27.0, 0.3
MAX_LABEL_DEVIATION_OCTAVES = 0.75  # Labels further from the speaker's median F0 are mostly errors, and are ignored.


class ExampleGenerator:
    def __init__(self, data_directory: Path, rng: Generator) -> None:
        self.rng = rng
        paths = sorted(data_directory.glob("training/*.opus"))
        recordings = [augmentation.read_audio(path, RATE_HZ) for path in paths]
        decays_db = np.array([measure_level_decay(samples) for samples in recordings])
        self.recordings = list(map(label_recording, recordings, decays_db, strict=True))
        weights = 0.15 + expit((decays_db - 22) / 2)  # The labels of dry recordings are more exact.
        self.probabilities = weights / weights.sum()
        self.envelopes = [compute_envelopes(each.samples, len(each.voicing)) for each in self.recordings]
        rooms = [simulate_room_with_reflections(rng) for _ in range(SIMULATED_ROOM_COUNT)]
        self.augmenter = replace(augmentation.Augmenter.load(data_directory, RATE_HZ), rooms=rooms)

    def draw_example(self) -> LabeledSpeech:
        """Hum or stationary noise alone (1%), sustained vowels alone (8%), or one or two degraded voices."""
        rng = self.rng
        if rng.random() < 0.01:
            silence = make_silence(1050)
            noise = augmentation.generate_colored_noise(len(silence.samples), RATE_HZ, rng)
            if rng.random() < 0.5:
                hum = generate_hum(len(noise), int(rng.choice([1, 2])), rng)
                noise = augmentation.mix_at_snr(hum, noise, rng.uniform(0, 70))
            return silence._replace(samples=noise)
        if rng.random() < 0.08:
            vowel = self._draw_voice("sustained")
            noise = augmentation.generate_colored_noise(len(vowel.samples), RATE_HZ, rng)
            return vowel._replace(samples=augmentation.mix_at_snr(vowel.samples, noise, rng.uniform(5, 80)))
        kinds = rng.choice(["recorded", "vocoded", "sustained"], 1 + (rng.random() < 0.25), p=[0.75, 0.19, 0.06])
        parts = [self._draw_voice(kind) for kind in kinds]
        for index in range(len(parts), -1, -1):
            if rng.random() < 0.35:
                parts.insert(index, make_silence(int(rng.integers(5, 120))))
        speech = LabeledSpeech(*map(np.concatenate, zip(*parts, strict=True)))
        return speech._replace(samples=self._degrade_samples(speech.samples).astype(np.float32))

    def _draw_voice(self, kind: str) -> LabeledSpeech:
        rng = self.rng
        index = rng.choice(len(self.recordings), p=self.probabilities)
        recording = self.recordings[index]
        frame_count = min(int(rng.integers(100, 600)), len(recording.voicing) - 1)
        start = rng.integers(len(recording.voicing) - frame_count)
        frames = slice(start, start + frame_count)
        samples = recording.samples[frames.start * HOP_SAMPLES : frames.stop * HOP_SAMPLES]
        speech = LabeledSpeech(samples, *(labels[frames] for labels in recording[1:]))
        median_f0_hz = np.exp(rng.uniform(np.log(50), np.log(rng.choice([300, 900]))))
        match kind:
            case "recorded":
                octave_range = np.array([(-0.3, 0.2), (-0.6, 1.2)])[rng.choice(2, p=[0.85, 0.15])]
                speech = change_speed(speech, np.exp2(rng.uniform(*octave_range)))
            case "vocoded":
                speech = vocode_speech(speech, self.envelopes[index][frames], median_f0_hz, rng)
            case "sustained":
                speech = sustain_vowels(speech, self.envelopes[index][frames], median_f0_hz, rng)
        gain = rng.choice([-1, 1]) * 10 ** (rng.normal(0, 6) / 20) / (speech.samples.std() + 1e-9)
        return speech._replace(samples=speech.samples * np.float32(gain))

    def _degrade_samples(self, samples: Floats) -> Floats:
        rng, sample_count = self.rng, len(samples)
        if rng.random() < 0.12:
            return samples
        if is_reverberant := rng.random() < 0.42:
            samples = self.augmenter.add_reverberation(samples, rng)
        if rng.random() < 0.55:
            samples = augmentation.apply_random_filter(samples, RATE_HZ, rng, ripple_db=3, tilt_db=rng.normal(4, 10))
        if rng.random() < (0.35 if is_reverberant else 0.72):
            samples = augmentation.mix_at_snr(samples, self._draw_noise(sample_count), rng.triangular(-6, 0, 28))
        if rng.random() < 0.4:
            noise = augmentation.generate_colored_noise(sample_count, RATE_HZ, rng)
            samples = augmentation.mix_at_snr(samples, noise, rng.uniform(20, 60))
        if rng.random() < 0.08:
            hum = generate_hum(sample_count, int(rng.choice([1, 1, 2])), rng)
            samples = augmentation.mix_at_snr(samples, hum, rng.uniform(5, 50))
        if rng.random() < 0.03:
            limit = rng.uniform(0.1, 0.6) * np.abs(samples).max()
            samples = np.clip(samples, -limit, limit)
        if rng.random() < 0.02:
            samples = sosfilt(butter(8, rng.uniform(1200, 2500), fs=RATE_HZ, output="sos"), samples)
        if rng.random() < 0.1:
            samples = sosfilt(butter(2, rng.uniform(60, 400), "high", fs=RATE_HZ, output="sos"), samples)
        return augmentation.apply_telephone_channel(samples, RATE_HZ, rng) if rng.random() < 0.15 else samples

    def _draw_noise(self, sample_count: int) -> Floats:
        rng = self.rng
        match rng.choice(["recorded", "stationary", "modulated", "babble", "notes"], p=[0.52, 0.2, 0.12, 0.08, 0.08]):
            case "recorded":
                noise = self.augmenter.draw_recorded_noise(sample_count, rng)
                if rng.random() < 0.3:  # An octave lower, cries and crows resemble barks and engines.
                    noise = augmentation.resample(noise, RATE_HZ, RATE_HZ * rng.uniform(1.2, 2.2))[:sample_count]
                return augmentation.apply_random_filter(noise, RATE_HZ, rng, ripple_db=3, tilt_db=rng.normal(-3, 8))
            case "stationary":
                return augmentation.generate_colored_noise(sample_count, RATE_HZ, rng)
            case "modulated":
                knots = rng.normal(0, rng.uniform(0.3, 1.5), 2 + int(sample_count / RATE_HZ * 40 ** rng.random()))
                gains = np.exp(np.interp(np.linspace(0, len(knots) - 1, sample_count), np.arange(len(knots)), knots))
                return augmentation.generate_colored_noise(sample_count, RATE_HZ, rng) * gains.astype(np.float32)
            case "babble":
                talkers = [
                    self.recordings[i].samples for i in rng.integers(len(self.recordings), size=rng.integers(4, 12))
                ]
                talkers = [
                    np.resize(np.roll(each, rng.integers(len(each))), sample_count) / each.std() for each in talkers
                ]
                return self.augmenter.add_reverberation(np.sum(talkers, axis=0), rng)
        return self.augmenter.add_reverberation(generate_notes(sample_count, rng), rng)


def measure_level_decay(samples: Floats) -> float:
    """The 95th percentile of the fall in level over 50 ms from loud frames: about 30 dB if dry, and 12 dB in a room."""
    times = FRAME_STEP_S * np.arange(len(samples) // HOP_SAMPLES)
    signal = extract_band_signal(samples.astype(np.float32), design_low_band(RATE_HZ, 50.0, 900.0), False)
    levels_db = np.convolve(find_candidates(signal, times, 50.0, 600.0).levels_db, [0.5, 0.5], "valid")
    is_loud = levels_db[:-5] > np.quantile(levels_db, 0.95) - 12
    return float(np.quantile((levels_db[:-5] - levels_db[5:])[is_loud], 0.95))


def label_recording(samples: Floats, decay_db: float) -> LabeledSpeech:
    """The correlation tracker follows reverberant tails, so a low `decay_db` shortens each voiced run."""
    times = FRAME_STEP_S * np.arange(len(samples) // HOP_SAMPLES)
    log_f0 = np.log2(track_pitch(samples, RATE_HZ, times, PitchSettings(costs="correlation"))[:, 0])
    is_voiced = np.isfinite(log_f0)
    is_outlier = np.abs(log_f0 - np.median(log_f0[is_voiced])) > MAX_LABEL_DEVIATION_OCTAVES
    is_reliable = is_voiced & ~is_outlier
    contour = np.interp(times, times[is_reliable], log_f0[is_reliable])
    for _ in range(round(TAIL_FRAMES_PER_DB * (DRY_DECAY_DB - decay_db))):
        is_voiced[:-1] &= is_voiced[1:]
    return LabeledSpeech(samples, is_voiced.astype(float), contour, 1.0 - is_outlier)


def make_silence(frame_count: int) -> LabeledSpeech:
    samples = np.zeros(frame_count * HOP_SAMPLES, np.float32)
    return LabeledSpeech(samples, np.zeros(frame_count), np.full(frame_count, 7.0), np.ones(frame_count))


def change_speed(speech: LabeledSpeech, factor: float) -> LabeledSpeech:
    """Multiply every frequency by `factor`, and divide every time by it."""
    samples = augmentation.resample(speech.samples, RATE_HZ * factor, RATE_HZ)
    positions = factor * np.arange(len(samples) // HOP_SAMPLES)
    voicing, log_f0, weights = (np.interp(positions, np.arange(len(labels)), labels) for labels in speech[1:])
    return LabeledSpeech(samples[: len(positions) * HOP_SAMPLES], voicing, log_f0 + np.log2(factor), weights)


def simulate_room_with_reflections(rng: Generator) -> Floats:
    """A diffuse tail, and up to eight discrete reflections within 30 ms."""
    response = augmentation.simulate_room(RATE_HZ, rng)
    delays = rng.integers(8, int(0.03 * RATE_HZ), rng.integers(9))
    response[delays] += rng.uniform(-0.4, 0.5, len(delays))
    response[1:] *= np.exp(-rng.uniform(0, 8) * np.arange(1, len(response)) / RATE_HZ) * rng.uniform(1, 1.6)
    return response


def generate_hum(sample_count: int, multiple: int, rng: Generator) -> Floats:
    """Harmonics of `multiple` times the mains frequency, with random levels about a falling slope."""
    frequency_hz = multiple * rng.choice([50, 60]) * rng.normal(1, 0.001)
    harmonics = np.arange(1, rng.choice([2, 4, 8, 20]))[:, None]
    amplitudes = rng.lognormal(0, rng.uniform(0, 1), harmonics.shape) / harmonics ** rng.uniform(0.3, 2)
    phases = 2 * np.pi * (frequency_hz * np.arange(sample_count) / RATE_HZ % 1).astype(np.float32)
    offsets = rng.uniform(0, 2 * np.pi, harmonics.shape).astype(np.float32)
    return amplitudes[:, 0].astype(np.float32) @ np.sin(harmonics.astype(np.float32) * phases + offsets)


def generate_notes(sample_count: int, rng: Generator) -> Floats:
    """Overlapping decaying tones of constant frequency, as from an instrument or an alarm."""
    notes = np.zeros(sample_count, np.float32)
    for start in rng.integers(sample_count, size=1 + int(sample_count / RATE_HZ * rng.uniform(1, 6))):
        times = np.arange(min(sample_count - start, int(RATE_HZ * rng.uniform(0.1, 1))), dtype=np.float32) / RATE_HZ
        phases = 2 * np.pi * 100 * 10 ** rng.random() * times
        tone = sum(rng.random() / k * np.sin(k * phases) for k in range(1, 4))
        notes[start : start + len(times)] += tone * np.exp(-rng.uniform(0, 8) * times)
    return notes

"""Random labelled scenes for the speech detector: speech and other sounds, in a room, in noise, through a channel.

Labels are model-labelled: they come from the energy of the clean speech, with short pauses bridged.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy import ndimage
from scipy.signal import butter, sosfilt

from speechtools.arrays import Floats, Mask
from training import synthetic_sounds as sounds
from training.augmentation import (
    Augmenter,
    apply_random_filter,
    apply_telephone_channel,
    generate_colored_noise,
    read_audio,
    resample,
)
from training.synthetic_sounds import add_event, draw_log_uniform
from training.synthetic_voices import (
    convert_to_falsetto,
    convert_to_whisper,
    generate_sustained_vowel,
    generate_vowel_sequence,
)

LABEL_RATE_HZ = 100
SCENE_FRAMES = 1024
MAX_PAUSE_FRAMES = 49
ONSET_MARGIN_FRAMES, OFFSET_MARGIN_FRAMES = 3, 6
SOUND_PROBABILITIES = {
    sounds.generate_music: 0.34,
    sounds.generate_tones: 0.12,
    sounds.generate_hum: 0.09,
    sounds.generate_impacts: 0.13,
    sounds.generate_calls: 0.16,
    sounds.generate_fluctuating_noise: 0.16,
}
RECORDED_SOUND_PROBABILITY, REPEATED_EXCERPT_PROBABILITY = 0.32, 0.1


def label_clean_speech(samples: Floats, rate: int) -> Mask:
    """The runs of 10 ms frames that stand above the noise floor and come within 18 dB of the 95th-percentile level."""
    hop = rate // LABEL_RATE_HZ
    band = sosfilt(butter(2, 150, "high", fs=rate, output="sos"), samples)[: len(samples) // hop * hop]
    levels_db = 10 * np.log10(ndimage.uniform_filter1d(band.reshape(-1, hop).var(axis=1), 3).clip(1e-12))
    floor_db, peak_db = np.quantile(levels_db[levels_db > -100], [0.05, 0.95])
    is_active = levels_db > np.clip(floor_db + 10, peak_db - 33, peak_db - 18)
    return ndimage.binary_propagation(ndimage.binary_opening(levels_db > peak_db - 18, np.ones(4)), mask=is_active)


def bridge_pauses(is_active: Mask) -> Mask:
    padded = np.pad(is_active, MAX_PAUSE_FRAMES)
    closed = ndimage.binary_closing(padded, np.ones(MAX_PAUSE_FRAMES))[MAX_PAUSE_FRAMES:-MAX_PAUSE_FRAMES]
    margins = np.ones(ONSET_MARGIN_FRAMES + 1 + OFFSET_MARGIN_FRAMES)
    return np.convolve(closed, margins)[ONSET_MARGIN_FRAMES:][: len(closed)] > 0


@dataclass(frozen=True)
class SceneGenerator:
    """`recordings` holds clean speech with unit variance, and its frame labels."""

    augmenter: Augmenter
    recordings: list[tuple[Floats, Mask]]

    @classmethod
    def load(cls, data_directory: Path, rate: int) -> Self:
        speech = [read_audio(path, rate) for path in sorted(data_directory.glob("training/*.opus"))]
        return cls(Augmenter.load(data_directory, rate), [(x / x.std(), label_clean_speech(x, rate)) for x in speech])

    def generate_scene(
        self, foregrounds: dict[str, float], babble_probability: float, rng: Generator
    ) -> tuple[Floats, Mask]:
        """`SCENE_FRAMES` frames of audio, and which of them are speech. `foregrounds` has each kind's probability."""
        rate = self.augmenter.rate
        kind = str(rng.choice(list(foregrounds), p=list(foregrounds.values())))
        samples, is_speech = self._generate_foreground(kind, rng)
        sample_count = len(samples)
        # Only running speech stays recognizable at a low SNR.
        min_snr_db = -2 if kind == "speech" else 12
        if kind == "none":
            samples += self._draw_sound(sample_count, rng)
        if rng.random() < 0.3:
            samples += self._draw_sound(sample_count, rng) * _to_amplitude(-rng.uniform(min_snr_db, 30))
        if rng.random() < 0.5:
            self._add_sounds_in_pauses(samples, is_speech, rng)
        if babble_probability and rng.random() < babble_probability:
            snr_db = rng.uniform(-30, 0) if kind == "none" else rng.uniform(4, 25)
            samples += self._generate_babble(sample_count, rng) * _to_amplitude(-snr_db)
        if rng.random() < 0.45:
            samples = self.augmenter.add_reverberation(samples, rng)
        if kind == "none" and rng.random() < 0.12:
            samples *= 1e-3
        if rng.random() < 0.88:
            noise = generate_colored_noise(sample_count, rate, rng)
            snr_db = rng.uniform(min_snr_db, 28) if rng.random() < 0.6 else rng.uniform(25, 60)
            samples += noise * (_to_amplitude(-snr_db) / noise.std())
        if rng.random() < 0.25:
            rumble = self._generate_rumble(sample_count, rng)
            samples += rumble * _to_amplitude(-rng.uniform(min_snr_db - 12, 30))
        if rng.random() < 0.7:
            samples = apply_random_filter(samples, rate, rng, ripple_db=rng.uniform(0, 4), tilt_db=rng.normal(0, 7))
        samples /= np.abs(samples).max() + 1e-10
        if rng.random() < 0.05:
            samples = np.clip(samples * rng.uniform(1, 6), -1, 1)
        if rng.random() < 0.25:
            samples = apply_telephone_channel(samples, rate, rng)
        samples *= draw_log_uniform(0.02, 1, rng)
        return (np.rint(samples * 32768) / 32768).astype(np.float32), is_speech

    def _generate_foreground(self, kind: str, rng: Generator) -> tuple[Floats, Mask]:
        hop = self.augmenter.rate // LABEL_RATE_HZ
        samples, is_active = np.zeros(SCENE_FRAMES * hop, np.float32), np.zeros(SCENE_FRAMES, np.float32)
        start = 0 if rng.random() < 0.4 else int(rng.integers(300))
        while kind != "none" and start < SCENE_FRAMES:
            turn, labels = self._generate_turn(kind, rng)
            add_event(samples, turn * _to_amplitude(rng.uniform(-9, 3)), start * hop)
            add_event(is_active, labels, start)
            start += max(10, len(labels) + int(rng.uniform(-50, 40) if rng.random() < 0.3 else rng.uniform(40, 400)))
        return samples, bridge_pauses(is_active > 0)

    def _generate_turn(self, kind: str, rng: Generator) -> tuple[Floats, Mask]:
        rate = self.augmenter.rate
        hop = rate // LABEL_RATE_HZ
        samples, labels = self.recordings[rng.integers(len(self.recordings))]
        if kind == "synthetic":
            samples, labels = generate_vowel_sequence(rate, rng)
            return samples / samples.std(), labels
        if kind == "vowel":
            frame_count = int(draw_log_uniform(50, 500, rng)) if rng.random() < 0.6 else SCENE_FRAMES
            return generate_sustained_vowel(frame_count * hop, rate, samples, rng), np.ones(frame_count, bool)
        frame_count = min(int(draw_log_uniform(25, 1000, rng)), len(labels))
        start = rng.integers(len(labels) - frame_count + 1)
        samples, labels = samples[start * hop : (start + frame_count) * hop], labels[start : start + frame_count]
        speed = np.exp(rng.uniform(-0.18, 0.15))
        samples = resample(samples, rate * speed, rate)
        labels = labels.take(((np.arange(len(samples) // hop) + 0.5) * speed).astype(np.intp), mode="clip")
        if kind == "whisper":
            samples = convert_to_whisper(samples, rate, rng)
        elif kind == "falsetto":
            samples = convert_to_falsetto(samples, rate, rng)
        ramp = np.minimum(np.arange(len(samples), dtype=np.float32) / hop, 1)
        return samples * ramp * ramp[::-1], labels

    def _draw_sound(self, sample_count: int, rng: Generator) -> Floats:
        """Recorded or synthetic non-speech with unit variance."""
        rate = self.augmenter.rate
        choice = rng.random()
        if choice < RECORDED_SOUND_PROBABILITY:
            sound = self.augmenter.draw_recorded_noise(sample_count, rng)
        elif choice < RECORDED_SOUND_PROBABILITY + REPEATED_EXCERPT_PROBABILITY:
            if rng.random() < 0.4:  # a syllable, too high in F0 and formants to be human
                source, speed = self.recordings[rng.integers(len(self.recordings))][0], rng.uniform(1.7, 2.8)
            else:
                source, speed = self.augmenter.draw_recorded_noise(5 * rate, rng), rng.uniform(0.6, 1.2)
            sound = sounds.repeat_excerpt(source, speed, sample_count, rate, rng)
        else:
            generators = list(SOUND_PROBABILITIES)
            sound = generators[rng.choice(len(generators), p=list(SOUND_PROBABILITIES.values()))](
                sample_count, rate, rng
            )
        return (sound / (sound.std() + 1e-10)).astype(np.float32)

    def _add_sounds_in_pauses(self, samples: Floats, is_speech: Mask, rng: Generator) -> None:
        hop = self.augmenter.rate // LABEL_RATE_HZ
        for (pause,) in ndimage.find_objects(ndimage.label(~is_speech)[0]):
            if (pause_frames := pause.stop - pause.start) > 50 and rng.random() < 0.7:
                frame_count = int(rng.integers(20, min(pause_frames, 400)))
                start = pause.start + rng.integers(pause_frames - frame_count + 1)
                sound = self._draw_sound(frame_count * hop, rng)
                add_event(samples, sound * _to_amplitude(rng.uniform(-22, 4)), start * hop)

    def _generate_babble(self, sample_count: int, rng: Generator) -> Floats:
        """A crowd of 5 to 19 distant talkers, with unit variance."""
        babble = np.zeros(sample_count, np.float32)
        for index in rng.integers(len(self.recordings), size=rng.integers(5, 20)):
            talker = self.recordings[index][0]
            babble += np.resize(np.roll(talker, rng.integers(len(talker))), sample_count) * rng.uniform(0.4, 1)
        babble = self.augmenter.add_reverberation(babble, rng)
        return babble / babble.std()

    def _generate_rumble(self, sample_count: int, rng: Generator) -> Floats:
        """Ventilation and handling noise below 200 Hz, which can dominate logE."""
        rate = self.augmenter.rate
        sections = butter(rng.integers(1, 4), draw_log_uniform(15, 200, rng), fs=rate, output="sos")
        rumble = sosfilt(sections, rng.standard_normal(sample_count)).astype(np.float32)
        rumble *= np.exp(rng.uniform(0, 1) * sounds.generate_random_contour(sample_count, rng.uniform(0, 30), rng))
        return rumble / rumble.std()


def _to_amplitude(gain_db: float) -> float:
    return float(10 ** (gain_db / 20))

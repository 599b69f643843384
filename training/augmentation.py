"""The degradations that all bundled networks are trained on: recorded noise, rooms and telephone channels.

Three noise categories and every third room are held out, so that the networks can be scored on unseen conditions.
Every function keeps the length and the timing of its input, and returns float32.
"""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import soundfile
import soxr
from numpy.random import Generator
from scipy.signal import butter, fftconvolve, sosfiltfilt

from speechtools.arrays import Floats

HELD_OUT_NOISE_CATEGORIES = ("dog", "helicopter", "sea_waves")
HELD_OUT_ROOMS = ("01", "04", "07", "10")
TELEPHONE_RATE_HZ = 8000


def read_audio(path: Path, rate: int) -> Floats:
    """The first channel, resampled to `rate`."""
    samples, file_rate = soundfile.read(path, dtype="float32", always_2d=True)
    return resample(samples[:, 0], file_rate, rate)


def resample(samples: Floats, input_rate: float, output_rate: float) -> Floats:
    return samples if input_rate == output_rate else soxr.resample(samples, input_rate, output_rate, "MQ")


def list_noise_files(data_directory: Path, *, held_out: bool = False) -> list[Path]:
    paths = sorted(data_directory.glob("nonspeech/*/*.opus"))
    return [path for path in paths if (path.parent.name in HELD_OUT_NOISE_CATEGORIES) == held_out]


def list_room_files(data_directory: Path, *, held_out: bool = False) -> list[Path]:
    return [path for path in sorted(data_directory.glob("rooms/*.flac")) if (path.stem in HELD_OUT_ROOMS) == held_out]


@dataclass(frozen=True)
class Augmenter:
    """Noise clips and room impulse responses at `rate` Hz."""

    rate: int
    noises: list[Floats]
    rooms: list[Floats]

    @classmethod
    def load(cls, data_directory: Path, rate: int, *, held_out: bool = False) -> Self:
        noises = [read_audio(path, rate) for path in list_noise_files(data_directory, held_out=held_out)]
        rooms = [read_audio(path, rate) for path in list_room_files(data_directory, held_out=held_out)]
        return cls(rate, noises, rooms)

    def draw_recorded_noise(self, sample_count: int, rng: Generator) -> Floats:
        """Concatenated clips of unit variance, each at a random speed."""
        clips: list[Floats] = []
        while sum(map(len, clips)) < sample_count:
            clip = self.noises[rng.integers(len(self.noises))]
            clip = resample(clip, self.rate * np.exp(rng.uniform(-0.4, 0.3)), self.rate)
            clips.append(np.roll(clip, rng.integers(len(clip))) / (clip.std() + np.float32(1e-4)))
        return np.concatenate(clips)[:sample_count]

    def add_reverberation(self, samples: Floats, rng: Generator) -> Floats:
        """A recorded room or, half of the time, a simulated one."""
        is_recorded = rng.random() < 0.5
        response = self.rooms[rng.integers(len(self.rooms))] if is_recorded else simulate_room(self.rate, rng)
        delay = int(np.argmax(np.abs(response)))
        return fftconvolve(samples, response / np.linalg.norm(response))[delay : delay + len(samples)]


def mix_at_snr(samples: Floats, noise: Floats, snr_db: float) -> Floats:
    return samples + noise * np.float32(samples.std() / (noise.std() + 1e-10) * 10 ** (-snr_db / 20))


def apply_random_filter(samples: Floats, rate: int, rng: Generator, *, ripple_db: float, tilt_db: float) -> Floats:
    """A zero-phase filter that rises by `tilt_db` over the band and deviates from that line by about `ripple_db`."""
    fft_size = -(-len(samples) // 4096) * 4096
    axis = np.log1p(np.fft.rfftfreq(fft_size, 1 / rate) / 300)
    knots = np.linspace(0, 1, rng.integers(3, 12))
    gains_db = np.interp(axis / axis[-1], knots, rng.normal(tilt_db * knots, ripple_db)).astype(np.float32)
    spectrum = np.fft.rfft(samples, fft_size, norm="ortho") * np.exp(gains_db * np.float32(np.log(10) / 20))
    return np.fft.irfft(spectrum, norm="ortho")[: len(samples)]


def generate_colored_noise(sample_count: int, rate: int, rng: Generator) -> Floats:
    """Stationary Gaussian noise: white a third of the time, and otherwise with a random spectrum."""
    white = rng.standard_normal(sample_count, np.float32)
    if rng.random() < 1 / 3:
        return white
    return apply_random_filter(white, rate, rng, ripple_db=rng.uniform(0, 8), tilt_db=rng.uniform(-40, 10))


def simulate_room(rate: int, rng: Generator) -> Floats:
    """A direct path and exponentially decaying noise: RT60 0.15 to 0.9 s, direct-to-reverberant -3 to 12 dB."""
    rt60_s = np.exp(rng.uniform(np.log(0.15), np.log(0.9)))
    times = np.arange(int(rt60_s * rate)) / rate
    tail = rng.standard_normal(len(times), np.float32)
    tail = apply_random_filter(tail, rate, rng, ripple_db=2, tilt_db=rng.uniform(-8, 0))
    tail *= 10 ** (-3 * times / rt60_s) * (times > rng.uniform(0.002, 0.012))
    tail *= 10 ** (-rng.uniform(-3, 12) / 20) / np.linalg.norm(tail)
    tail[0] = 1
    return tail


def apply_telephone_channel(samples: Floats, rate: int, rng: Generator) -> Floats:
    """A band-pass filter of about 300 to 3400 Hz, then GSM 06.10 or mu-law coding. The result is at `rate` again."""
    band_edges_hz = rng.uniform(150, 400), rng.uniform(3000, 3700)
    sections = butter(rng.integers(2, 5), band_edges_hz, "band", fs=TELEPHONE_RATE_HZ, output="sos")
    band = sosfiltfilt(sections, resample(samples, rate, TELEPHONE_RATE_HZ))
    gain = rng.uniform(0.2, 0.9) / (np.abs(band).max() + 1e-10)
    encoded = io.BytesIO()
    soundfile.write(encoded, gain * band, TELEPHONE_RATE_HZ, "GSM610" if rng.random() < 0.7 else "ULAW", format="WAV")
    decoded = soundfile.read(io.BytesIO(encoded.getvalue()), dtype="float32")[0] / np.float32(gain)
    return resample(np.pad(decoded, (0, 2)), TELEPHONE_RATE_HZ, rate)[: len(samples)]

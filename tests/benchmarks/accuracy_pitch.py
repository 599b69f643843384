"""Print the tables of docs/results/pitch.md.

usage: python -m tests.benchmarks.accuracy_pitch DATA [--peers]

DATA holds pitch/ (the FDA database), arctic/, noise/, nonspeech/, rooms/, vowels/, an4/, librispeech/ and speechocean/.
The table of other voices needs parselmouth and pysptk. The peers' columns also need tclsh with Snack, and swift-f0.

A tracker maps (samples, rate) to (times, F0), with an F0 of 0 in unvoiced frames.
"""

import io
import subprocess
import sys
import tempfile
import zlib
from collections import defaultdict
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from scipy.signal import butter, fftconvolve, sosfiltfilt

from speechtools.features import Grid
from speechtools.frontend.framing import resample
from speechtools.frontend.pitch.tracker import track_pitch
from speechtools.frontend.waveform import synthesis
from speechtools.settings.extraction import PitchSettings
from training.augmentation import list_noise_files, read_audio


class Recording(NamedTuple):
    key: str
    samples: np.ndarray
    rate: int
    times: np.ndarray
    f0: np.ndarray  # the reference, 0 where unvoiced


class Score(NamedTuple):
    frame_error_percent: float  # wrong voicing, or F0 more than 20% off
    fine_error_cents: float  # the mean over the other voiced frames


class Reliability(NamedTuple):
    """One value for each tenth of the range of `voicing`."""

    frame_fractions: np.ndarray
    mean_voicing: np.ndarray
    voiced_fractions: np.ndarray


def analyze_samples(samples, rate, preset=None, **changes):
    """Frame times, F0 (NaN where unvoiced) and voicing."""
    settings = PitchSettings.from_preset(preset, **changes)
    grid = Grid(settings.step)
    times = grid.compute_times(np.arange(grid.count_frames(len(samples) / rate)))
    return times, *track_pitch(samples.astype(np.float32), rate, times, settings).T


def run_get_f0(samples, rate, **options):
    times, f0, _ = analyze_samples(samples, rate, **options)
    return times, np.nan_to_num(f0)


def run_praat(samples, rate):
    import parselmouth

    pitch = parselmouth.Sound(samples, rate).to_pitch_ac(0.01, pitch_floor=50, pitch_ceiling=500)
    return pitch.xs(), pitch.selected_array["frequency"]


def run_pysptk(samples, rate):
    import pysptk

    f0 = pysptk.rapt((32767 * samples).astype(np.float32), rate, rate // 100, min=50, max=500)
    return 0.006 + 0.01 * np.arange(len(f0)), f0


def run_snack(samples, rate):
    with tempfile.NamedTemporaryFile(suffix=".wav") as file:
        soundfile.write(file.name, samples, rate)
        script = f"""package require snack; snack::sound s -load {file.name}
                     puts [join [s pitch -method esps -minpitch 50 -maxpitch 500] \\n]"""
        lines = subprocess.run(["tclsh"], input=script, capture_output=True, text=True, check=True).stdout.splitlines()
    return 0.006 + 0.01 * np.arange(len(lines)), np.loadtxt(lines)[:, 0]


@cache
def load_swift_f0():
    from swift_f0 import SwiftF0

    return SwiftF0(threads=1, spin=False)


def run_swift_f0(samples, rate):
    result = load_swift_f0().detect(samples, rate, 50, 500)
    return result.timestamps, result.pitch_hz * (result.confidence > 0.5)


def find_nearest_frames(times, query_times):
    return np.searchsorted((times[1:] + times[:-1]) / 2, query_times)


def interpolate_f0(times, f0, query_times):
    """Log-linear between two frames less than 20% apart, otherwise the nearest frame's F0, and 0 outside the track."""
    nearest, half_step = find_nearest_frames(times, query_times), (times[1] - times[0]) / 2
    neighbor = np.clip(nearest + np.sign(query_times - times[nearest]).astype(int), 0, len(times) - 1)
    is_continuous = np.maximum(f0[nearest], f0[neighbor]) < 1.2 * np.minimum(f0[nearest], f0[neighbor])
    interpolated = np.exp(np.interp(query_times, times, np.log(np.maximum(f0, 1))))
    is_covered = np.abs(query_times - times[nearest]) <= 1.001 * half_step
    return np.where(is_continuous, interpolated, f0[nearest]) * is_covered


def score_tracker(tracker, recordings, shift_s=0.0):
    expected = np.concatenate([each.f0 for each in recordings])
    actual = np.concatenate(
        [interpolate_f0(*tracker(each.samples, each.rate), each.times + shift_s) for each in recordings]
    )
    is_correct = np.abs(actual - expected) <= 0.2 * expected
    is_fine = is_correct & (expected > 0)
    return Score(100 - 100 * is_correct.mean(), 1200 * np.abs(np.log2(actual[is_fine] / expected[is_fine])).mean())


def compute_reliability(recordings, **options):
    probabilities = []
    for each in recordings:
        times, _, voicing = analyze_samples(each.samples, each.rate, **options)
        probabilities.append(voicing[find_nearest_frames(times, each.times)])
    voicing, is_voiced = np.concatenate(probabilities), np.concatenate([each.f0 for each in recordings]) > 0
    bins = np.minimum(10 * voicing, 9).astype(int)
    counts = np.bincount(bins, minlength=10)
    means = (np.bincount(bins, values, 10) / np.maximum(counts, 1) for values in (voicing, is_voiced))
    return Reliability(counts / len(voicing), *means)


def compute_calibration_error(recordings, **options):
    """The expected calibration error, in percentage points."""
    frame_fractions, mean_voicing, voiced_fractions = compute_reliability(recordings, **options)
    return 100 * frame_fractions @ np.abs(mean_voicing - voiced_fractions)


def read_reference_corpus(directory):
    """The recordings in `directory`/audio, with the reference in `directory`/f0.tsv."""
    rows = defaultdict(list)
    for line in (directory / "f0.tsv").read_text().splitlines()[1:]:
        key, *numbers = line.split("\t")
        rows[key].append(numbers)
    return [
        Recording(key, *soundfile.read(directory / f"audio/{key}.flac"), *np.array(numbers, float).T)
        for key, numbers in rows.items()
    ]


def label_by_consensus(paths):
    """The reference is Praat's F0, in the frames where pysptk is within 10% of it or both are unvoiced."""
    recordings = []
    for path in paths:
        samples, rate = soundfile.read(path)
        samples *= 0.9 / np.abs(samples).max()
        times, f0 = run_praat(samples, rate)
        is_agreed = np.abs(interpolate_f0(*run_pysptk(samples, rate), times) - f0) <= 0.1 * f0
        recordings.append(Recording(path.stem, samples, rate, times[is_agreed], f0[is_agreed]))
    return recordings


def synthesize_recordings(count, rate=16000):
    rng, recordings = np.random.default_rng(1), []
    for index in range(count):
        voice = synthesis.sample_voice(rng, list(synthesis.SPEAKER_GROUPS)[index % 3])
        speech = synthesis.synthesize_vowels(voice, list(rng.choice(list(synthesis.VOWEL_FORMANTS_HZ), 8)), rate, rng)
        recordings.append(Recording(str(index), speech.samples, rate, speech.times, np.nan_to_num(speech.f0)))
    return recordings


def generate_white_noise(sample_count, rate, rng):
    return rng.standard_normal(sample_count)


def generate_hum(sample_count, rate, rng):
    phase = 2 * np.pi * rng.choice([50, 60]) * rng.normal(1, 0.0005) * np.arange(sample_count) / rate
    return sum(np.sin(harmonic * phase + rng.uniform(0, 7)) / harmonic for harmonic in range(1, 8))


def make_noise_source(paths):
    """A noise generator that loops one of the files at `paths`, from a random offset."""
    read_cached = cache(read_audio)

    def draw_noise(sample_count, rate, rng):
        clip = read_cached(paths[rng.integers(len(paths))], rate)
        noise = clip.take(rng.integers(10**7) + np.arange(sample_count), mode="wrap")
        return noise if noise.std() > 0.1 * clip.std() else draw_noise(sample_count, rate, rng)

    return draw_noise


def add_noise(recordings, generate_noise, snr_db):
    """The SNR is relative to the variance of each whole recording."""
    mixtures = []
    for each in recordings:
        rng = np.random.default_rng(zlib.crc32(f"{each.key}/{snr_db}".encode()))
        noise = generate_noise(len(each.samples), each.rate, rng)
        samples = each.samples + noise * each.samples.std() / noise.std() * 10 ** (-snr_db / 20)
        mixtures.append(each._replace(samples=samples / max(1, np.abs(samples).max())))
    return mixtures


def add_reverberation(recordings, response_paths):
    """Convolve with each impulse response in turn, with the direct path at zero delay."""
    reverberant = []
    for index, each in enumerate(recordings):
        response = read_audio(response_paths[index % len(response_paths)], each.rate)
        samples = fftconvolve(each.samples, response)[np.abs(response).argmax() :][: len(each.samples)]
        reverberant.append(each._replace(samples=0.9 * samples / np.abs(samples).max()))
    return reverberant


def apply_telephone_band(recordings):
    """Resample to 8 kHz, with a passband of 300 to 3400 Hz and zero gain below 250 Hz."""
    filtered = []
    for each in recordings:
        samples = resample(each.samples, each.rate, 8000)
        gains = np.interp(np.fft.rfftfreq(len(samples), 1 / 8000), [250, 300, 3400, 3600], [0, 1, 1, 0])
        filtered.append(each._replace(samples=np.fft.irfft(np.fft.rfft(samples) * gains), rate=8000))
    return filtered


def apply_gsm_codec(recordings):
    """A Butterworth band-pass filter of 300 to 3400 Hz, then GSM 06.10."""
    sections, coded = butter(2, [300, 3400], "band", fs=8000, output="sos"), []
    for each in recordings:
        samples, file = sosfiltfilt(sections, resample(each.samples, each.rate, 8000)), io.BytesIO()
        soundfile.write(file, 0.5 * samples / np.abs(samples).max(), 8000, "GSM610", format="WAV")
        coded.append(each._replace(samples=soundfile.read(io.BytesIO(file.getvalue()))[0][: len(samples)], rate=8000))
    return coded


def iterate_conditions(recordings, data):
    """(name, degraded recordings). No recorded noise or room here is in the network's training data."""
    yield "clean", recordings
    yield "room", add_reverberation(recordings, sorted(data.glob("rooms/*.flac")))
    yield "GSM", apply_gsm_codec(recordings)
    yield "telephone band", apply_telephone_band(recordings)
    yield "hum, 10 dB", add_noise(recordings, generate_hum, 10)
    noises = {"white": generate_white_noise, "ESC-10": make_noise_source(list_noise_files(data, held_out=True))}
    noises |= {path.stem: make_noise_source([path]) for path in sorted(data.glob("noise/*.ogg"))}
    for name, generate_noise in noises.items():
        for snr_db in 10, 0:
            yield f"{name}, {snr_db} dB", add_noise(recordings, generate_noise, snr_db)


def iterate_other_voices(data):
    patterns = {name: f"{name}/test/*/*.flac" for name in ("librispeech", "an4", "speechocean")}
    paths = {name: sorted(data.glob(pattern)) for name, pattern in patterns.items()}
    paths["children"] = sorted(data.glob("vowels/audio/[bg]*.flac"))
    corpora = {name: label_by_consensus(files[1 :: len(files) // 60 + 1]) for name, files in paths.items()}
    for name, recordings in (corpora | {"synthetic": synthesize_recordings(30)}).items():
        yield name, recordings
        yield f"{name}, telephone band", apply_telephone_band(recordings)
        yield f"{name}, white, 0 dB", add_noise(recordings, generate_white_noise, 0)


def find_best_shift(tracker, recordings):
    """The time shift in seconds, within 6 ms, with the lowest frame error."""
    tracks = {id(each.samples): tracker(each.samples, each.rate) for each in recordings}
    score_shift = partial(score_tracker, lambda samples, _: tracks[id(samples)], recordings)
    return min(np.arange(-0.006, 0.007, 0.002), key=score_shift)


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def print_table(title, conditions, scorers):
    print_row(title, *scorers, "Calibration error")
    for name, recordings in conditions:
        cells = ("{:.1f} ({:.0f})".format(*score(recordings)) for score in scorers.values())
        print_row(name, *cells, f"{compute_calibration_error(recordings):.1f}")
    print()


def main(data, include_peers):
    peers = {"SwiftF0": run_swift_f0, "pysptk": run_pysptk, "Snack": run_snack, "Praat": run_praat}
    for corpus in "arctic", "pitch":
        recordings = read_reference_corpus(data / corpus)
        development_set, test_set = recordings[::2], recordings[1::2]
        scorers = {
            "`get-f0`": partial(score_tracker, run_get_f0),
            "`--preset rapt`": partial(score_tracker, partial(run_get_f0, preset="rapt")),
        }
        for name, peer in peers.items() if include_peers else ():
            scorers[name] = partial(score_tracker, peer, shift_s=find_best_shift(peer, development_set))
        print_table(corpus, iterate_conditions(test_set, data), scorers)
        for name, values in compute_reliability(test_set)._asdict().items():
            print_row(name, *(f"{100 * value:.0f}" for value in values))
        print()
    scorers = {name: score for name, score in scorers.items() if name not in ("`--preset rapt`", "Snack")}
    print_table("Voices", iterate_other_voices(data), scorers)


if __name__ == "__main__":
    main(Path(sys.argv[1]), "--peers" in sys.argv)

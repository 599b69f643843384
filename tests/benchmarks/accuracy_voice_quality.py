"""Voice quality and spectral moments against Praat: python -m tests.benchmarks.accuracy_voice_quality DATA_DIRECTORY"""

import sys
from pathlib import Path
from tempfile import NamedTemporaryFile

import numpy as np
import parselmouth
import soundfile
from scipy.stats import spearmanr

from speechtools import get_f0, read_audio
from speechtools.features import Grid
from speechtools.frontend.framing import resample
from speechtools.frontend.voice_quality.measures import COLUMN_UNITS, measure_voice_quality
from speechtools.frontend.voice_quality.periodicity import ANALYSIS_RATE_HZ, find_cycles
from speechtools.frontend.voice_quality.spectral_moments import measure_spectral_moments
from speechtools.settings.extraction import SpectralMomentSettings, VoiceQualitySettings
from tests.benchmarks.peers import measure_praat_voice_quality


def measure_means(path):
    samples, rate = read_audio(path)
    times = Grid().compute_times(np.arange(Grid().count_frames(len(samples) / rate)))
    frames = measure_voice_quality(samples, rate, times, VoiceQualitySettings())
    return dict(zip(COLUMN_UNITS, np.ma.masked_invalid(frames).mean(axis=0).filled(np.nan), strict=True))


def measure_praat_without_dc(path):
    """Praat's shimmer counts a DC offset as amplitude, and the VOICED recordings have a large one."""
    samples, rate = read_audio(path)
    with NamedTemporaryFile(suffix=".wav") as file:
        soundfile.write(file.name, samples - samples.mean(), rate)
        return measure_praat_voice_quality(file.name)


def print_agreement(title, actual, expected):
    for name in expected[0]:
        pairs = np.array([[a[name], e[name]] for a, e in zip(actual, expected, strict=True)])
        pairs = pairs[np.isfinite(pairs).all(axis=1)]
        quartiles = np.quantile(pairs[:, 0] - pairs[:, 1], [0.25, 0.5, 0.75]).round(2)
        print(
            f"{title}\t{name}\t{len(pairs)} recordings\trank correlation {spearmanr(pairs).statistic:.3f}\t"
            f"Praat's median {np.median(pairs[:, 1]):.2f}\tquartiles of the offset {quartiles}"
        )


def print_intensity_error(paths):
    errors_db = []
    for path in paths:
        intensity = parselmouth.Sound(str(path)).to_intensity()
        actual = measure_spectral_moments(*read_audio(path), intensity.xs(), SpectralMomentSettings())[:, 0]
        errors_db.append(np.abs(actual - intensity.values[0]))
    print(
        "intensity, dB from Praat's: median, 99th percentile, maximum",
        np.nanquantile(np.hstack(errors_db), [0.5, 0.99, 1]),
    )


def print_period_error(directory):
    """Each cycle's period against that between the glottal closures on either side of its mark."""
    table = np.genfromtxt(directory / "closures.tsv", dtype=None, names=["key", "time"], skip_header=1)
    errors = []
    for path in sorted(directory.glob("audio/*.flac")):
        samples, rate = read_audio(path)
        track = get_f0(samples, rate)
        signal, closures = resample(samples, rate, ANALYSIS_RATE_HZ), table["time"][table["key"] == path.stem]
        for run in np.ma.clump_unmasked(np.ma.masked_invalid(track["f0"])):
            centers, periods = track.times[run] * ANALYSIS_RATE_HZ, ANALYSIS_RATE_HZ / track["f0"][run].astype(float)
            marks, periods = np.divide(find_cycles(signal, centers, periods, ANALYSIS_RATE_HZ / 100), ANALYSIS_RATE_HZ)
            expected = np.diff(closures).take(np.searchsorted(closures, marks + periods / 3) - 1, mode="clip")
            errors.append(100 * np.abs(periods / expected - 1))
    errors = np.hstack(errors)
    print(
        f"periods of {len(errors)} cycles, % from the EGG's: median and 90th percentile",
        np.nanquantile(errors, [0.5, 0.9]),
    )


if __name__ == "__main__":
    data = Path(sys.argv[1])
    print_period_error(data / "arctic")
    for pattern in "voices/audio/*.flac", "pitch/audio/*[05].flac":
        paths = sorted(data.glob(pattern))
        print_intensity_error(paths)
        actual = list(map(measure_means, paths))
        print_agreement(pattern, actual, list(map(measure_praat_voice_quality, paths)))
        print_agreement(f"{pattern}, without DC", actual, list(map(measure_praat_without_dc, paths)))

"""Speech detection on real recordings: python -m tests.benchmarks.accuracy_speech DATA_DIRECTORY [MUSIC_DIRECTORY]"""

import sys
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

from speechtools.features import Grid
from speechtools.frontend.cepstra.mfcc import extract_mfcc
from speechtools.frontend.vad.detector import classify_envelope, compute_speech_probability
from speechtools.frontend.vad.envelope import compute_envelope
from speechtools.frontend.vad.pauses import find_active_speech
from speechtools.settings.extraction import MfccSettings
from tests.benchmarks.peers import compute_silero_probability
from training.augmentation import list_noise_files


def load_reference_sets(data):
    """Name -> [(path, speech intervals)]"""
    intervals = defaultdict(list)
    for table, header_rows in ("vad/speech.tsv", 1), ("forensic/speech_segments", 0):
        for line in (data / table).read_text().splitlines()[header_rows:]:
            key, *_, start, end = line.split()
            intervals[key].append((float(start), float(end)))
    calls = sorted(data.glob("forensic/questioned/*/*"))
    return {
        "meetings": [(path, intervals[path.stem]) for path in sorted(data.glob("vad/audio/*"))],
        "calls": [(path, intervals[f"{path.parent.name}/{path.stem}"]) for path in calls],
        "held-out noise": [(path, []) for path in list_noise_files(data, held_out=True)],
        "vowels": [(path, [(0, np.inf)]) for path in sorted(data.glob("voices/audio/*"))],
    }


def score_detector(detector, recordings):
    """Percentages of frames. `error` is the mean of those of `miss` and `false_alarm` that the recordings define."""
    expected, actual = [], []
    for path, intervals in recordings:
        samples, rate = soundfile.read(path, dtype="float32")
        times = Grid().compute_times(np.arange(Grid().count_frames(len(samples) / rate)))
        starts, ends = np.reshape(intervals, (-1, 2)).T
        expected.append(((times[:, None] >= starts) & (times[:, None] < ends)).any(axis=1))
        actual.append(detector(samples, rate, times) > 0.5)
    expected, actual = np.concatenate(expected), np.concatenate(actual)
    errors = {"miss": ~actual[expected], "false_alarm": actual[~expected]}
    rates = {name: 100 * float(is_error.mean()) for name, is_error in errors.items() if len(is_error)}
    return rates | {"error": float(np.mean(list(rates.values())))}


def detect_in_mfcc(samples, rate, times, settings, use_cepstra=True):
    """What select --speech computes. logE is the last column of `settings`."""
    settings = settings.resolve_rate(rate)
    mfcc = extract_mfcc(samples, rate, times, settings)
    orders = tuple(range(not settings.c0, settings.coefficients + 1)) if use_cepstra else ()
    envelope = compute_envelope(mfcc[:, : len(orders)], orders, mfcc[:, -1], settings)
    return find_active_speech(classify_envelope(envelope, settings.step) > 0.5, mfcc[:, -1].copy())


DETECTORS = {
    "detect-speech": compute_speech_probability,
    "select --speech, preset speaker": partial(detect_in_mfcc, settings=MfccSettings.from_preset("speaker")),
    "select --speech, preset etsi": partial(detect_in_mfcc, settings=MfccSettings()),
    "select --speech, logE alone": partial(detect_in_mfcc, settings=MfccSettings(), use_cepstra=False),
    "Silero VAD": compute_silero_probability,
}

if __name__ == "__main__":
    reference_sets = load_reference_sets(Path(sys.argv[1]))
    for directory in sys.argv[2:]:
        reference_sets["music"] = [(path, []) for path in sorted(Path(directory).glob("*.wav"))]
    for detector_name, detector in DETECTORS.items():
        for set_name, recordings in reference_sets.items():
            scores = score_detector(detector, recordings)
            print(detector_name, set_name, *(f"{name} {value:.1f}" for name, value in scores.items()), sep="\t")

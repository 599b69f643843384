"""Print the tables of docs/results/formant-prediction.md that the recipe does not make.

usage: python tests/benchmarks/accuracy_prediction.py DATA OUT...

DATA holds vowels/ (Hillenbrand et al. 1995). Each OUT is a directory in which the recipe has built `noise`.
"""

import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from speechtools.evaluation.formant_error import compute_error_sums
from speechtools.io.hdf5.archive_reader import open_archive
from speechtools.io.hdf5.model_file import read_model
from speechtools.settings.prediction import PredictionSettings
from speechtools.workflows.prediction.inference import predict_formants


def print_vowel_errors(data):
    truth = defaultdict(list)
    for line in (data / "vowels/formants.tsv").read_text().splitlines()[1:]:
        key, *numbers = line.split("\t")
        truth[key].append(np.array(numbers, float))
    pairs = defaultdict(list)
    with tempfile.TemporaryDirectory() as directory:
        chain = 'speechtools extract-mfcc --rate 8000 "$0" | speechtools predict-formants -o "$1"'
        subprocess.run(["sh", "-c", chain, data / "vowels/audio", f"{directory}/predicted.h5"], check=True)
        with open_archive(f"{directory}/predicted.h5") as archive:
            for key, rows in truth.items():
                times, *edited = np.transpose(rows)
                actual = [np.interp(times, archive.times(key), track) for track in archive[key].T]
                for group in key[0], "all":
                    pairs[group].append(np.array([actual, edited]).transpose(0, 2, 1))
    print("talkers", "mean error in Hz", "over 20% off", "mean_error", "gross_errors", sep="\t")
    for group in *"mwbg", "all":
        actual, edited = np.concatenate(pairs[group], axis=1)
        errors, values_hz = (
            compute_error_sums(actual, edited),
            np.nanmean(np.where(edited > 0, np.abs(actual - edited), np.nan), axis=0),
        )
        means = f"{errors.mean_error.mean():.2f}", f"{errors.gross_errors.mean():.2f}"
        print(group, values_hz.round(), errors.gross_errors.round(1), *means, sep="\t")


def print_calibration(out):
    """Errors in units of the predicted deviation, over voiced frames and all formants."""
    print(out.name, "RMS", "within 1", "within 2", "RMS by third of the relative deviation", sep="\t")
    for system, model in ("paper", "work/everyone-32.gmm"), ("best", "predictor.h5"):
        for condition, name in ("clean", "mfcc"), ("0 dB", "mfcc-0"):
            with open_archive(out / f"work/test/{name}.h5") as mfcc, open_archive(out / "work/test/everyone.h5") as ref:
                stream = predict_formants(mfcc, read_model(out / model), PredictionSettings(deviations=True))
                actual = np.vstack([u.frames[ref.read_utterance(u.key).frame_index] for u in stream.utterances])
                values_hz, deviations = np.hsplit(actual, 2)
                z = np.abs(values_hz - np.vstack(list(ref.values()))[:, : values_hz.shape[1]]) / deviations
            z = z[np.isfinite(z)][np.argsort((deviations / values_hz)[np.isfinite(z)])]
            thirds = " ".join(f"{np.mean(part**2) ** 0.5:.2f}" for part in np.array_split(z, 3))
            coverage = f"{np.mean(z < 1):.1%}", f"{np.mean(z < 2):.1%}"
            print(f"{system}, {condition}", f"{np.mean(z**2) ** 0.5:.2f}", *coverage, thirds, sep="\t")


if __name__ == "__main__":
    print_vowel_errors(Path(sys.argv[1]))
    for directory in sys.argv[2:]:
        print_calibration(Path(directory))

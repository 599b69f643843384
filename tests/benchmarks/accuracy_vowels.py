"""Print the tables for `paper` and `best` in docs/results/classification.md.

usage: python tests/benchmarks/accuracy_vowels.py DATA OUT

DATA holds vowels/ (Hillenbrand et al. 1995). The recipe leaves its features in OUT. Every second talker belongs to the
development half, on which all settings were chosen, and the others to the evaluation half.
"""

import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
from hmmlearn.hmm import GaussianHMM

from speechtools.features import Stream
from speechtools.io.hdf5.archive_reader import open_archive
from speechtools.io.hdf5.archive_writer import write_archive
from speechtools.settings.archives import NormalizeSettings
from speechtools.settings.classification import HmmSettings, LdaSettings, RankSettings
from speechtools.settings.extraction import MfccSettings
from speechtools.workflows.archives.selection import select_features
from speechtools.workflows.archives.transforms import normalize_features
from speechtools.workflows.classification.fratio import rank_columns, select_best_columns
from speechtools.workflows.classification.hmm import train_hmm
from speechtools.workflows.classification.inference import classify_utterances
from speechtools.workflows.classification.lda import train_lda
from speechtools.workflows.corpus.sources import find_corpus
from speechtools.workflows.extraction.mfcc import extract_mfcc

VOWELS, OUT = Path(sys.argv[1], "vowels").resolve(), Path(sys.argv[2]).resolve()
RECIPE = Path(__file__).parents[2] / "examples" / "vowel-classification"
LABELS, SPEAKERS = (dict(map(str.split, (VOWELS / name).read_text().splitlines())) for name in ("utt2label", "utt2spk"))
TALKERS = sorted(set(SPEAKERS.values()))
DEVELOPMENT, EVALUATION = TALKERS[::2], TALKERS[1::2]
# Each protocol is a list of the talkers to train on and those to test.
PROTOCOLS = {
    "development": [(set(DEVELOPMENT) - set(DEVELOPMENT[i::6]), DEVELOPMENT[i::6]) for i in range(6)],
    "evaluation": [(DEVELOPMENT, EVALUATION)],
    "evaluation, more training": [(set(TALKERS) - set(EVALUATION[i::7]), EVALUATION[i::7]) for i in range(7)],
}
FRONT_VOWELS = "iy", "ih", "ei", "eh", "ae"


def write_scratch_archive(stream):
    write_archive(stream, OUT / "scratch.h5")
    return open_archive(OUT / "scratch.h5")


def classify_with_hmms(training, test, top=8, ranking="plain", **options):
    order = rank_columns(training, LABELS, RankSettings(ranking=ranking))
    return classify_utterances(
        test,
        train_hmm(write_scratch_archive(select_best_columns(training, order, top)), LABELS, HmmSettings(**options)),
    ).get_predicted_labels()


def classify_with_hmmlearn(training, test, top):
    columns = [training.columns.index(row["column"]) for row in rank_columns(training, LABELS, RankSettings())[:top]]
    models = {}
    for label in sorted(set(LABELS.values())):
        label_frames = [frames[:, columns].astype(float) for key, frames in training.items() if LABELS[key] == label]
        models[label] = GaussianHMM(3, random_state=0).fit(np.vstack(label_frames), list(map(len, label_frames)))
    return {key: max(models, key=lambda label: models[label].score(test[key][:, columns])) for key in test}


def classify_with_lda(training, test, speakers=SPEAKERS, **options):
    return classify_utterances(
        test, train_lda(training, LABELS, LdaSettings(**options), speakers=speakers), speakers=speakers
    ).get_predicted_labels()


def classify_after_speaker_centering(training, test):
    settings = NormalizeSettings(per="speaker")
    training, test = (
        write_scratch_archive(normalize_features(part, settings, utt2spk=VOWELS / "utt2spk"))
        for part in (training, test)
    )
    return classify_with_lda(training, test, speakers=None)


def mask_tracks_at_random(archive):
    """F0 and each formant are each wholly NaN in 30% of the tokens."""
    random, tracked = np.random.default_rng(0), np.array([name[0] in "fF" for name in archive.columns])
    masks = (tracked & (random.random(len(tracked)) < 0.3) for _ in archive)
    pairs = zip(archive.iterate_utterances(), masks, strict=True)
    return write_scratch_archive(
        Stream(archive.header, (u.with_frames(np.where(mask, np.nan, u.frames)) for u, mask in pairs))
    )


def print_accuracy_row(name, system, archive, test_archive=None, vowels=None):
    cells = []
    for folds in PROTOCOLS.values():
        predicted = {}
        for training_talkers, test_talkers in folds:
            keys = [key for key in archive if SPEAKERS[key] in test_talkers and (not vowels or LABELS[key] in vowels)]
            predicted |= system(
                archive.select_keys(k for k in archive if SPEAKERS[k] in training_talkers),
                (test_archive or archive).select_keys(keys),
            )
        cells.append(f"{100 * np.mean([label == LABELS[key] for key, label in predicted.items()]):.1f}")
    print("|", " | ".join([name, *cells]), "|", flush=True)


def main():
    features = [OUT / "train" / name for name in ("paper.h5", "best.h5")]
    subprocess.run(["make", "-sC", RECIPE, f"TRAIN={VOWELS}", f"TEST={VOWELS}", f"OUT={OUT}", *features], check=True)
    paper, best = map(open_archive, features)
    corpus = find_corpus(VOWELS / "audio", segments=VOWELS / "segments")
    wideband = write_scratch_archive(extract_mfcc(corpus, MfccSettings(window=0.03, c0=False, energy="none")))
    recipe = partial(classify_with_hmms, states=5, covariance="full")

    print("| Accuracy, % |", " | ".join(PROTOCOLS), "|")
    print_accuracy_row("`paper`", recipe, paper)
    print_accuracy_row("`paper` with all 12 MFCCs", partial(recipe, top=12), paper)
    print_accuracy_row("`paper` with `--ranking partial`", partial(recipe, ranking="partial"), paper)
    print_accuracy_row("`paper` with the defaults of `train-hmm`", classify_with_hmms, paper)
    for top in 8, 12:
        print_accuracy_row(
            f"the defaults of `train-hmm`, best {top} MFCCs at 16 kHz", partial(classify_with_hmms, top=top), wideband
        )
        print_accuracy_row(
            "hmmlearn's `GaussianHMM(3)` on the same columns", partial(classify_with_hmmlearn, top=top), wideband
        )
    print()
    print_accuracy_row("`best`", classify_with_lda, best)
    print_accuracy_row("without `--utt2spk`", partial(classify_with_lda, speakers=None), best)
    print_accuracy_row("with `normalize --per speaker` in place of `--utt2spk`", classify_after_speaker_centering, best)
    print_accuracy_row("with `--no-duration`", partial(classify_with_lda, duration=False), best)
    for terms in 1, 3:
        print_accuracy_row(f"with `--terms {terms}`", partial(classify_with_lda, terms=terms), best)
    print_accuracy_row(
        "MFCCs and logE only", classify_with_lda, write_scratch_archive(select_features(best, columns="c*,logE"))
    )
    print_accuracy_row(
        "F0 and formants only", classify_with_lda, write_scratch_archive(select_features(best, columns="f0,F*"))
    )
    print_accuracy_row(
        "F0, F1, F2 and F3 each NaN in 30% of the test tokens",
        classify_with_lda,
        best,
        test_archive=mask_tracks_at_random(best),
    )
    print_accuracy_row("test talkers say only the 5 front vowels", classify_with_lda, best, vowels=FRONT_VOWELS)
    print_accuracy_row(
        "the same, with `normalize --per speaker` in place of `--utt2spk`",
        classify_after_speaker_centering,
        best,
        vowels=FRONT_VOWELS,
    )


if __name__ == "__main__":
    main()

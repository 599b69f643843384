"""The benchmarks' inputs. Each is built from the real speech the first time that a command names it as {name}."""

import os
import re
import subprocess
from itertools import cycle, islice
from pathlib import Path

import kaldiio
import numpy as np
import soundfile
import soxr

from speechtools import open_archive
from speechtools.features import BlockStream
from speechtools.io.hdf5.archive_writer import write_archive
from speechtools.io.hdf5.model_file import read_model

INPUT_DIRECTORY = Path(os.environ.get("SPEECHTOOLS_BENCH", "build/bench")).resolve()
DATA = Path(os.environ.get("SPEECHTOOLS_TEST_DATA", "")).resolve()
SPEAKER_PIPELINE = "speechtools add-deltas | speechtools select --speech --drop '*logE*' | speechtools normalize"
PEER = f"python {Path(__file__).with_name('peers.py')}"
VOWELS = f"{DATA}/vowels"


def resolve_inputs(command):
    """The command with each {name} replaced by the path of that input. Other braces are left as they are."""
    INPUT_DIRECTORY.mkdir(parents=True, exist_ok=True)
    return re.sub(r"\{([\w.-]+)\}", lambda match: build_input(match[1]), command)


def build_input(name):
    path = INPUT_DIRECTORY / name
    if not path.exists():
        recipe, partial_path = RECIPES[name], INPUT_DIRECTORY / f"partial-{name}"
        if callable(recipe):
            recipe(partial_path)
        else:
            command = ["bash", "-eo", "pipefail", "-c", f"({resolve_inputs(recipe)}) > {partial_path}"]
            subprocess.run(command, check=True, cwd=INPUT_DIRECTORY, stderr=subprocess.DEVNULL)
        partial_path.rename(path)
    return str(path)


def read_sentences(rate):
    """LibriSpeech at 8 kHz, and the 20 kHz sentences of the pitch corpus at higher rates."""
    for path in sorted(DATA.glob("librispeech/*/*/*.flac" if rate == 8000 else "pitch/audio/*.flac")):
        samples, source_rate = soundfile.read(path, dtype="float32")
        yield np.clip(soxr.resample(samples, source_rate, rate), -1, 1)


def read_one_second_clips(rate):
    for sentence in read_sentences(rate):
        yield from (sentence[start : start + rate] for start in range(0, len(sentence) - rate, rate))


def make_corpus_recipe(read_signals, rate, hours, suffix="wav"):
    """An .scp list of `hours` of audio, which repeats the files as often as needed."""

    def write_list(target):
        directory, files = INPUT_DIRECTORY / f"{read_signals.__name__}-{rate}-{suffix}", []
        directory.mkdir(exist_ok=True)
        for index, samples in enumerate(read_signals(rate)):
            files.append((path := directory / f"{index}.{suffix}", len(samples)))
            if not path.exists():
                soundfile.write(path, samples, rate, "PCM_16")
        lines, sample_count = [], 0
        for index, (path, length) in enumerate(cycle(files)):
            lines.append(f"s{index // 100:04}/{index:06} {path}\n")
            if (sample_count := sample_count + length) >= round(hours * 3600 * rate):
                break
        target.write_text("".join(lines))

    return write_list


def make_recording_recipe(rate, hours):
    """An .scp list of one long recording."""

    def write_list(target):
        path = INPUT_DIRECTORY / f"recording-{rate}-{hours}.wav"
        with soundfile.SoundFile(path, "w", rate, 1, "PCM_16") as file:
            for samples in cycle(read_sentences(rate)):
                file.write(samples[: hours * 3600 * rate - file.frames])
                if file.frames >= hours * 3600 * rate:
                    break
        target.write_text(f"long {path}\n")

    return write_list


def make_trials_recipe(millions, has_scores):
    """Synthetic trials of 1000 speakers against every utterance, with labels or with scores."""

    def write_trials(target):
        random = np.random.default_rng(0)
        with target.open("w") as file:
            for speaker in range(1000):
                is_target = np.arange(1000 * millions) % 1000 == speaker
                labels = np.where(is_target, "target", "nontarget")
                values = random.normal(3.0 * is_target).round(6) if has_scores else labels
                file.writelines(f"s{speaker}\ts{i % 1000}/u{i}\t{value}\n" for i, value in enumerate(values.tolist()))

    return write_trials


def make_embeddings_recipe(keys, seed):
    """A Kaldi archive of synthetic embeddings. `keys` have the speakers of `make_trials_recipe`."""

    def write_embeddings(target):
        voices, random = np.random.default_rng(0).normal(size=(1000, 192)), np.random.default_rng(seed)
        vectors = {key: voices[index % 1000] + random.normal(size=192) for index, key in enumerate(keys)}
        kaldiio.save_ark(str(target), {key: vector.astype(np.float32) for key, vector in vectors.items()})

    return write_embeddings


def write_kaldi_ubm(target):
    """The UBM in Kaldi's text format."""
    ubm = read_model(build_input("ubm.h5"))
    parts = {"WEIGHTS": [ubm["weights"]], "MEANS_INVVARS": ubm["means"] / ubm["covariances"]}
    parts["INV_VARS"] = 1 / ubm["covariances"]
    rows = {tag: "\n".join(" ".join(map(str, row)) for row in values) for tag, values in parts.items()}
    target.write_text("<DiagGMM> " + " ".join(f"<{tag}> [ {text} ]" for tag, text in rows.items()) + " </DiagGMM>\n")


def make_vowel_table_recipe(name, copy_count):
    """A table of the vowel corpus with `copy_count` copies of every token."""

    def write_table(target):
        lines = (DATA / "vowels" / name).read_text().splitlines()
        copies = islice(cycle(lines), copy_count * len(lines))
        target.write_text("".join(f"{index // len(lines)}-{line}\n" for index, line in enumerate(copies)))

    return write_table


def make_repeated_archive_recipe(name, copy_indices):
    """Copies of an archive under prefixed keys, which is quicker than extracting the repeated audio."""

    def write_copies(target):
        with open_archive(build_input(name)) as archive:
            blocks = (
                block._replace(keys=(keys := [f"{index}{key}" for key in block.keys]), recordings=keys)
                for index in copy_indices
                for block in archive.iterate_utterance_blocks()
            )
            write_archive(BlockStream(archive.header, blocks), target)

    return write_copies


RECIPES = {
    "one-second.scp": make_corpus_recipe(read_one_second_clips, 8000, 1 / 3600),
    "10000-short.scp": make_corpus_recipe(read_one_second_clips, 8000, 10_000 / 3600),
    "100000-short.scp": make_corpus_recipe(read_one_second_clips, 8000, 100_000 / 3600),
    "10h.scp": make_corpus_recipe(read_sentences, 8000, 10),
    "100h.scp": make_corpus_recipe(read_sentences, 8000, 100),
    "1h.scp": make_corpus_recipe(read_sentences, 8000, 1),
    "2h.scp": make_corpus_recipe(read_sentences, 8000, 2),
    "20min.scp": make_corpus_recipe(read_sentences, 8000, 1 / 3),
    "1h-flac.scp": make_corpus_recipe(read_sentences, 8000, 1, "flac"),
    "1min-16k.scp": make_corpus_recipe(read_sentences, 16000, 1 / 60),
    "2min-16k.scp": make_corpus_recipe(read_sentences, 16000, 1 / 30),
    "10min-16k.scp": make_corpus_recipe(read_sentences, 16000, 1 / 6),
    "30min-16k.scp": make_corpus_recipe(read_sentences, 16000, 1 / 2),
    "2h-16k.scp": make_corpus_recipe(read_sentences, 16000, 2),
    "10h-16k.scp": make_corpus_recipe(read_sentences, 16000, 10),
    "10min-44k.scp": make_corpus_recipe(read_sentences, 44100, 1 / 6),
    "1h-44k.scp": make_corpus_recipe(read_sentences, 44100, 1),
    "1h-long.scp": make_recording_recipe(8000, 1),
    "3h-48k-long.scp": make_recording_recipe(48000, 3),
    "5m.trials": make_trials_recipe(5, has_scores=False),
    "5m.scores": make_trials_recipe(5, has_scores=True),
    "10m.trials": make_trials_recipe(10, has_scores=False),
    "10m.scores": make_trials_recipe(10, has_scores=True),
    "1m.trials": make_trials_recipe(1, has_scores=False),
    "1m.scores": make_trials_recipe(1, has_scores=True),
    "enrolled.ark": make_embeddings_recipe([f"s{i}" for i in range(1000)], 1),
    "tested.ark": make_embeddings_recipe([f"s{i % 1000}/u{i}" for i in range(10_000)], 2),
    "tested.h5": "speechtools import --embeddings {tested.ark}",
    "tested.spk2utt": "speechtools info {tested.h5} --keys |"
    " awk -F/ '{keys[$1] = keys[$1] space $0} END {for (s in keys) print s keys[s]}' space=' '",
    "backend.h5": "speechtools train-backend {tested.h5}",
    "plda.kaldi": "ivector-compute-plda ark:{tested.spk2utt} ark:{tested.ark} -",
    "plda-speakers.h5": "speechtools import --embeddings {enrolled.ark} |"
    " speechtools enroll --per-utterance --backend {backend.h5}",
    "1m.pairs": "cut -f 1,2 {1m.trials}",
    "mfcc.h5": "speechtools extract-mfcc {10h.scp}",
    "f0.h5": "speechtools get-f0 {10h.scp}",
    "formants.h5": "speechtools track-formants {10h.scp}",
    "mfcc-100h.h5": make_repeated_archive_recipe("mfcc.h5", range(10)),
    "f0-100h.h5": make_repeated_archive_recipe("f0.h5", range(10)),
    "part-1.h5": make_repeated_archive_recipe("mfcc.h5", range(5)),
    "part-2.h5": make_repeated_archive_recipe("mfcc.h5", range(5, 10)),
    "speech-20min.h5": "speechtools extract-mfcc --preset speaker {20min.scp} | " + SPEAKER_PIPELINE,
    "speech.h5": "speechtools extract-mfcc --preset speaker {1h.scp} | " + SPEAKER_PIPELINE,
    "test.h5": "speechtools extract-mfcc --preset speaker {2h.scp} | " + SPEAKER_PIPELINE,
    "ubm.h5": "speechtools train-gmm {speech.h5} --components 1024",
    "ubm.stats": "speechtools accumulate-gmm {speech.h5} --model {ubm.h5}",
    "ubm.txt": write_kaldi_ubm,
    "ubm.kaldi": "gmm-global-copy {ubm.txt} -",
    "ten.utt2spk": "speechtools info {speech.h5} --keys | awk '{print $1, NR % 10}'",
    "speakers.h5": "speechtools enroll {speech.h5} --ubm {ubm.h5} --utt2spk {ten.utt2spk}",
    "joint.h5": "speechtools paste {mfcc.h5} {formants.h5} {f0.h5} |"
    " speechtools select --where 'f0>0 and F4>0' --columns 'c[0-9]*,logE,F[1-4]'",
    "joint-gmm.h5": "speechtools train-gmm {joint.h5} --covariance full",
    "predicted.h5": "speechtools predict-formants {mfcc.h5} --model {joint-gmm.h5}",
    "vowels.segments": make_vowel_table_recipe("segments", 10),
    "vowels.labels": make_vowel_table_recipe("utt2label", 10),
    "vowels.h5": f"speechtools extract-mfcc {VOWELS}/audio --segments {{vowels.segments}} --no-c0 --energy none",
    "vowels-once.h5": f"speechtools extract-mfcc {VOWELS}/audio --segments {VOWELS}/segments --no-c0 --energy none",
    "reading.h5": f"speechtools track-formants {DATA}/aligned",
    "reading.csv": f"speechtools measure {{reading.h5}} --segments {DATA}/aligned --only vowels --csv",
    "hmm.h5": "speechtools train-hmm {vowels.h5} --labels {vowels.labels}",
    "hmm.npz": PEER + " train_hmmlearn {vowels.h5} {vowels.labels} 1",
}
for name in "mfcc", "mfcc-100h", "f0-100h", "part-1", "part-2", "speech", "test":
    RECIPES[f"{name}.ark"] = f"speechtools export {{{name}.h5}} --format kaldi"

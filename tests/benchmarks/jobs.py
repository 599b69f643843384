"""What the speed benchmark runs: each job as a speechtools command, and as its peers' commands.

Inputs are sized so that the slowest peer of a job takes well under a minute.
"""

from pathlib import Path
from typing import NamedTuple

from tests.benchmarks.inputs import DATA, PEER, SPEAKER_PIPELINE, VOWELS

SNACK = f"tclsh {Path(__file__).with_name('snack.tcl')}"
BASELINE = f"python {Path(__file__).with_name('baselines.py')}"
EMBEDDING_MODEL = DATA / "models/campplus.onnx"
BARE_IMPORTS = "python -c 'import numpy, h5py, soundfile, click'"


class Job(NamedTuple):
    """`command` follows `speechtools`. A job that `is_parallel` is also run on two cores.

    `baseline` is a command that does only the job's unavoidable work. A job that moves many files or gigabytes needs
    a `min_run_count`, since the first run to fill the page cache pays more for it.
    """

    command: str
    input: str
    peers: dict[str, str]
    is_parallel: bool = False
    baseline: str = ""
    min_run_count: int = 1


# The first job of a peer is the shortest, so that its repeated runs fill the peer's own caches.
SHARED_CORPORA = {
    "one file of 1 s": "{one-second.scp}",
    "10,000 files of 1 s": "{10000-short.scp}",
    "one recording of 1 h": "{1h-long.scp}",
    "1 h of FLAC, 8 kHz": "{1h-flac.scp}",
}
MFCC_CORPORA = {"10 h, 8 kHz": "{10h.scp}", "10 h, 16 kHz": "{10h-16k.scp}", "1 h, 44.1 kHz": "{1h-44k.scp}"}
TRACKER_CORPORA = {"2 h, 8 kHz": "{2h.scp}", "30 min, 16 kHz": "{30min-16k.scp}", "10 min, 44.1 kHz": "{10min-44k.scp}"}


def make_extraction_job(command, description, scp):
    rate = 16000 if scp.endswith("k.scp}") else 8000
    kaldi = f"compute-mfcc-feats --dither=0 --allow-downsample --sample-frequency={rate} scp:{scp} ark:out"
    peers = {
        "extract-mfcc": {"Kaldi": kaldi, "librosa": f"{PEER} run_librosa_mfcc {scp}"},
        "get-f0": {"pysptk": f"{PEER} run_pysptk_rapt {scp}", "Snack": f"{SNACK} pitch {scp}"},
        "track-formants": {"Praat": f"{PEER} run_praat_burg {scp}", "Snack": f"{SNACK} formant {scp}"},
    }[command]
    # Kaldi and Snack read no FLAC. librosa, the slower peer, is left out of the largest corpora.
    omitted_peers = {"Kaldi", "Snack"} if "flac" in scp else {"librosa"} if "10h" in scp else set()
    peers = {peer: line for peer, line in peers.items() if peer not in omitted_peers}
    if "16k" in scp or "short" in scp:
        peers["our Python API"] = f"{PEER} run_python_api {command.replace('-', '_')} {scp}"
    is_main_corpus = scp in ("{10h.scp}", "{2h.scp}")
    baseline = f"{BASELINE} compute_ffts {scp} 256" if is_main_corpus else BARE_IMPORTS if "second" in scp else ""
    return Job(
        f"{command} {scp}", description, peers, is_main_corpus, baseline, 3 if "short" in scp or "10h" in scp else 1
    )


EXTRACTION_JOBS = [
    *(make_extraction_job("extract-mfcc", *corpus) for corpus in (SHARED_CORPORA | MFCC_CORPORA).items()),
    *(make_extraction_job("get-f0", *corpus) for corpus in (SHARED_CORPORA | TRACKER_CORPORA).items()),
    *(make_extraction_job("track-formants", *corpus) for corpus in (SHARED_CORPORA | TRACKER_CORPORA).items()),
    *(Job(command + " {10h.scp}", "10 h, 8 kHz", {}, is_parallel=True) for command in ("get-f0", "track-formants")),
    Job("track-formants {1min-16k.scp}", "1 min, 16 kHz", {"fasttrackpy": PEER + " run_fasttrack {1min-16k.scp}"}),
    Job("detect-speech {1h.scp}", "1 h, 8 kHz", {"Silero VAD": PEER + " run_silero {1h.scp}"}),
    Job("detect-speech {2h-16k.scp}", "2 h, 16 kHz", {"Silero VAD": PEER + " run_silero {2h-16k.scp}"}),
    Job(
        "extract-voice-quality {2min-16k.scp}",
        "2 min, 16 kHz",
        {"Praat": PEER + " run_praat_voice_quality {2min-16k.scp}"},
    ),
    Job("extract-spectral-moments {2h-16k.scp}", "2 h, 16 kHz", {"Praat": PEER + " run_praat_moments {2h-16k.scp}"}),
    Job(
        f"extract-embeddings {{2min-16k.scp}} --model {EMBEDDING_MODEL}",
        "2 min, 16 kHz, CAM++",
        {"sherpa-onnx": f"{PEER} run_sherpa_embeddings {{2min-16k.scp}} {EMBEDDING_MODEL}"},
        is_parallel=True,
    ),
]
SKLEARN_EM = PEER + " run_sklearn_em "
KALDI_TOP_FIVE_SCORING = (
    "gmm-gselect --n=5 {ubm.kaldi} ark:{test.ark} ark:best; for model in $(seq 11); do "
    "gmm-global-get-frame-likes --average --gselect=ark:best {ubm.kaldi} ark:{test.ark} ark,t:out; done"
)
MODEL_JOBS = [
    Job(
        "accumulate-gmm {speech.h5} --model {ubm.h5}",
        "an EM pass, 1024 x 38 diagonal, speech of 1 h",
        {
            "scikit-learn": SKLEARN_EM + "{speech.h5} {ubm.h5} 1",
            "Kaldi": "gmm-global-acc-stats {ubm.kaldi} ark:{speech.ark} out",
        },
        baseline=BASELINE + " multiply_matrices {speech.h5} 1024 77 2 float32",
    ),
    Job(
        "train-gmm {speech-20min.h5} --components 1024",
        "1024 x 38 from scratch, speech of 20 min",
        {"scikit-learn, ten passes": SKLEARN_EM + "{speech-20min.h5} {ubm.h5} 10"},
    ),
    Job("train-gmm {speech.h5} --components 1024", "the same, speech of 1 h", {}, is_parallel=True),
    Job(
        "accumulate-gmm {joint.h5} --model {joint-gmm.h5}",
        "an EM pass, 32 x 18 full, voiced frames of 10 h",
        {"scikit-learn": SKLEARN_EM + "{joint.h5} {joint-gmm.h5} 1"},
        baseline=BASELINE + " multiply_matrices {joint.h5} 32 190 2 float64",
    ),
    Job(
        "train-vq {speech-20min.h5}",
        "1024 x 38, speech of 20 min",
        {"scikit-learn": PEER + " run_sklearn_kmeans {speech-20min.h5} 1024"},
        baseline=BASELINE + " multiply_matrices {speech-20min.h5} 1024 39 20 float32",
    ),
    Job(
        "verify {test.h5} --speakers {speakers.h5}",
        "top 5 of 1024, speech of 2 h against 10 speakers",
        {"Kaldi": KALDI_TOP_FIVE_SCORING},
        is_parallel=True,
        baseline=BASELINE + " multiply_matrices {test.h5} 1024 77 1 float32",
    ),
    Job(
        "train-backend {tested.h5}",
        "10,000 synthetic embeddings of 192 dimensions",
        {"Kaldi": "ivector-compute-plda ark:{tested.spk2utt} ark:{tested.ark} out"},
    ),
    Job(
        "verify {tested.h5} --speakers {plda-speakers.h5} --trials {1m.pairs}",
        "PLDA, 1 million trials",
        {"Kaldi": "ivector-plda-scoring {plda.kaldi} ark:{enrolled.ark} ark:{tested.ark} {1m.pairs} out"},
    ),
    Job(
        "train-hmm {vowels.h5} --labels {vowels.labels} --tolerance 0",
        "ten passes, 10 copies of the vowels",
        {"hmmlearn": PEER + " train_hmmlearn {vowels.h5} {vowels.labels} 10"},
        baseline=BASELINE + " multiply_matrices {vowels.h5} 3 25 20 float64",
    ),
    Job(
        "classify {vowels.h5} --model {hmm.h5}",
        "10 copies of the vowels",
        {"hmmlearn": PEER + " classify_hmmlearn {vowels.h5} {hmm.npz}"},
    ),
    Job(
        "det {5m.scores} --trials {5m.trials}",
        "5 million trials",
        {"pandas": PEER + " run_pandas_det {5m.scores} {5m.trials}"},
    ),
    Job(
        "calibrate {1m.scores} --trials {1m.trials}",
        "1 million trials",
        {"pandas": PEER + " run_sklearn_calibration {1m.scores} {1m.trials}"},
    ),
]
KALDI_ARCHIVE_COMMANDS = {
    "paste {mfcc-100h.h5} {f0-100h.h5}": "paste-feats ark:{mfcc-100h.ark} ark:{f0-100h.ark} ark:out",
    "select {mfcc-100h.h5} --drop c0,logE": "select-feats 1-12 ark:{mfcc-100h.ark} ark:out",
    "add-deltas {mfcc-100h.h5}": "add-deltas --delta-order=1 ark:{mfcc-100h.ark} ark:out",
    "normalize {mfcc-100h.h5}": "compute-cmvn-stats ark:{mfcc-100h.ark} ark:sums; "
    "apply-cmvn ark:sums ark:{mfcc-100h.ark} ark:out",
    "merge {part-1.h5} {part-2.h5}": "copy-feats 'ark:cat {part-1.ark} {part-2.ark} |' ark:out",
}
KALDI_SPEAKER_PIPELINE = (
    "compute-mfcc-feats --dither=0 --sample-frequency=8000 --num-ceps=20 --frame-length=20 scp:{10h.scp} ark:mfcc; "
    "compute-vad ark:mfcc ark:speech; add-deltas --delta-order=1 ark:mfcc ark:- | "
    "select-voiced-frames ark:- ark:speech ark:- | select-feats 1-19,21-39 ark:- ark:selected; "
    "compute-cmvn-stats ark:selected ark:sums; apply-cmvn ark:sums ark:selected ark:out"
)
COMMANDS_WITHOUT_PEER = {
    "info {mfcc.h5}": "10 h",
    "rescale {formants.h5} --radians 'F?,B?'": "10 h",
    "export {mfcc.h5} --format kaldi": "10 h",
    "import {mfcc.ark}": "10 h",
    "predict-formants {mfcc.h5} --model {joint-gmm.h5}": "10 h",
    "formant-error {predicted.h5} --reference {formants.h5}": "10 h",
    "train-predictor {1h.scp} --examples 300000": "1 h, a tenth of the examples",
    "spectra {one-second.scp}": "a frame",
    "equalize {1h.scp} --like {1h.scp} -o audio": "1 h",
    "start-gmm {speech.h5} --components 1024": "speech of 1 h",
    "update-gmm {ubm.stats} --model {ubm.h5}": "1024 x 38",
    "enroll {speech.h5} --ubm {ubm.h5} --utt2spk {ten.utt2spk}": "speech of 1 h",
    "norm-scores {1m.scores} --z-cohort {1m.scores} --t-cohort {1m.scores}": "1 million trials",
    "fratio-select {vowels.h5} --labels {vowels.labels} --top 8": "10 copies of the vowels",
    "train-lda {vowels.h5} --labels {vowels.labels}": "10 copies of the vowels",
    "measure {vowels.h5} --at 20,50,80": "10 copies of the vowels",
    f"holdout {{vowels-once.h5}} --labels {VOWELS}/utt2label --groups {VOWELS}/utt2spk": "the vowels, 50 rounds",
    f"plot --tokens {{reading.csv}} --audio {DATA}/aligned --max-tokens 100 -o out.pdf": "100 tokens",
    "plot {formants.h5} --audio {10h.scp} --key s0000/000000 -o out.png": "a sentence",
    f"add-noise {{1h.scp}} --noise {DATA}/noise/train.ogg -o audio": "1 h",
    "denoise {1h.scp} -o audio": "1 h",
    "synthesize -o audio": "32 recordings",
}
JOBS = [
    *EXTRACTION_JOBS,
    *MODEL_JOBS,
    Job(
        "extract-mfcc --preset speaker {10h.scp} | " + SPEAKER_PIPELINE,
        "piped on to add-deltas, select and normalize, 10 h",
        {"Kaldi": KALDI_SPEAKER_PIPELINE},
        min_run_count=5,
    ),
    *(Job(command, "100 h", {"Kaldi": kaldi}, min_run_count=5) for command, kaldi in KALDI_ARCHIVE_COMMANDS.items()),
    *(Job(command, description, {}) for command, description in COMMANDS_WITHOUT_PEER.items()),
]

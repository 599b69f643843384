"""The Python peers as programs: `peers.py FUNCTION ARGUMENT...`. Each imports only what it needs.

They read the same files as speechtools does, and write their results to standard output.
"""

import sys
import warnings
from functools import cache
from pathlib import Path

import numpy as np


def read_recordings(scp, dtype):
    import soundfile

    return (soundfile.read(line.split()[1], dtype=dtype) for line in Path(scp).read_text().splitlines())


def read_datasets(path, *names):
    import h5py

    with h5py.File(path) as file:
        return [file[name][()] for name in names]


def write_result(array):
    sys.stdout.buffer.write(np.ascontiguousarray(array, np.float32))


def run_python_api(function, scp):
    import speechtools

    for line in Path(scp).read_text().splitlines():
        write_result(getattr(speechtools, function)(*speechtools.read_audio(line.split()[1])).frames)


def run_sherpa_embeddings(scp, model):
    import sherpa_onnx

    config = sherpa_onnx.SpeakerEmbeddingExtractorConfig(model=model, num_threads=1)
    extractor = sherpa_onnx.SpeakerEmbeddingExtractor(config)
    for samples, rate in read_recordings(scp, "float32"):
        stream = extractor.create_stream()
        stream.accept_waveform(rate, samples)
        stream.input_finished()
        write_result(extractor.compute(stream))


def run_librosa_mfcc(scp):
    import librosa

    for samples, rate in read_recordings(scp, "float32"):
        if rate > 16000:
            samples, rate = librosa.resample(samples, orig_sr=rate, target_sr=16000), 16000
        sizes = {"n_fft": 256 * rate // 8000, "win_length": rate // 40, "hop_length": rate // 100}
        write_result(librosa.feature.mfcc(y=samples, sr=rate, n_mfcc=13, n_mels=23, center=False, **sizes))


def run_pysptk_rapt(scp):
    import pysptk

    for samples, rate in read_recordings(scp, "int16"):
        write_result(pysptk.rapt(samples.astype(np.float32), rate, rate // 100, min=50, max=500))


def run_praat_burg(scp):
    """Reading the values out of Praat's object is not counted."""
    import parselmouth

    for line in Path(scp).read_text().splitlines():
        sound = parselmouth.Sound(line.split()[1])
        ceiling = min(5500, sound.sampling_frequency / 2)
        write_result([sound.to_formant_burg(0.01, 5 if ceiling > 4000 else 4, ceiling).nx])


@cache
def load_silero_session():
    """Silero's model for whole sequences, its fastest. The package itself is not imported, since it needs PyTorch."""
    from importlib.metadata import distribution

    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    path = distribution("silero-vad").locate_file("silero_vad/data/silero_vad_16k_sequence.onnx")
    return onnxruntime.InferenceSession(str(path), options)


def compute_silero_probability(samples, rate, times):
    import soxr

    samples = samples if rate == 16000 else soxr.resample(samples, rate, 16000)
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(samples, (64, 512)), 576)[::512]
    hidden = cell = np.zeros((1, 1, 128), np.float32)
    blocks = []
    for start in range(0, len(frames), 512):
        inputs = {"input": frames[start : start + 512].copy(), "h": hidden, "c": cell}
        probability, hidden, cell = load_silero_session().run(None, inputs)
        blocks.append(probability)
    return np.concatenate(blocks)[(times * 16000 // 512).astype(int)]


def run_silero(scp):
    for samples, rate in read_recordings(scp, "float32"):
        write_result(compute_silero_probability(samples, rate, np.arange(0, len(samples) / rate - 0.02, 0.01)))


def measure_praat_voice_quality(path):
    """Praat's values for a whole recording, at its defaults. CPPS has no tilt subtraction and a straight trend line."""
    import parselmouth
    from parselmouth.praat import call

    sound = parselmouth.Sound(str(path))
    pulses = call(sound, "To PointProcess (periodic, cc)", 75, 600)
    cepstrogram = call(sound, "To PowerCepstrogram", 60, 0.002, 5000, 50)
    cpps_arguments = False, 0.01, 0.001, 60, 330, 0.05, "Parabolic", 0.001, 0, "Straight", "Robust"
    return {
        "hnr": call(sound.to_harmonicity_cc(), "Get mean", 0, 0),
        "cpp": call(cepstrogram, "Get CPPS", *cpps_arguments),
        "jitter": 100 * call(pulses, "Get jitter (local)", 0, 0, 0.0001, 0.02, 1.3),
        "shimmer": 100 * call([sound, pulses], "Get shimmer (local)", 0, 0, 0.0001, 0.02, 1.3, 1.6),
    }


def run_praat_voice_quality(scp):
    for line in Path(scp).read_text().splitlines():
        write_result(list(measure_praat_voice_quality(line.split()[1]).values()))


def run_praat_moments(scp):
    """Intensity and the spectrogram. Taking the moments of its frames is not counted."""
    import parselmouth

    for line in Path(scp).read_text().splitlines():
        sound = parselmouth.Sound(line.split()[1])
        write_result(sound.to_intensity(time_step=0.01).values)
        shape = parselmouth.SpectralAnalysisWindowShape.HANNING
        write_result([sound.to_spectrogram(0.025, sound.sampling_frequency / 2, 0.01, 31.25, shape).nx])


def run_fasttrack(scp):
    import parselmouth
    from fasttrackpy import CandidateTracks

    for line in Path(scp).read_text().splitlines():
        write_result(CandidateTracks(sound=parselmouth.Sound(line.split()[1]), time_step=0.01).winner.formants)


def run_sklearn_em(archive, model, pass_count):
    """EM passes from a given initial model, without the extra E steps of `fit`."""
    from sklearn.mixture import GaussianMixture

    (frames,) = read_datasets(archive, "frames")
    weights, means, covariances = (
        a.astype(np.float32) for a in read_datasets(model, "weights", "means", "covariances")
    )
    is_full = covariances.ndim == 3
    gmm = GaussianMixture(len(weights), covariance_type="full" if is_full else "diag", reg_covar=1e-3)
    gmm.weights_, gmm.means_ = weights, means
    gmm.precisions_cholesky_ = np.linalg.inv(np.linalg.cholesky(covariances)).mT if is_full else covariances**-0.5
    for _ in range(int(pass_count)):
        gmm._m_step(frames, gmm._e_step(frames)[1])
    write_result(gmm.means_)


def run_sklearn_kmeans(archive, cluster_count):
    from sklearn.cluster import KMeans

    (frames,) = read_datasets(archive, "frames")
    error = KMeans(int(cluster_count), random_state=0).fit(frames).inertia_ / len(frames)
    print(f"Squared error per frame: {error:.6g}.", file=sys.stderr)


def read_tokens(archive):
    frames, offsets, keys = read_datasets(archive, "frames", "offsets", "keys")
    return dict(zip(np.char.decode(keys), np.split(frames, offsets[1:-1]), strict=True))


def train_hmmlearn(archive, table, pass_count):
    from hmmlearn.hmm import GaussianHMM

    labels, frames, models = dict(map(str.split, Path(table).read_text().splitlines())), read_tokens(archive), []
    for label in sorted(set(labels.values())):
        label_tokens = [frames[key] for key in labels if labels[key] == label]
        hmm = GaussianHMM(3, n_iter=int(pass_count), tol=-np.inf, init_params="c", implementation="scaling")
        hmm.startprob_, hmm.transmat_ = np.eye(3)[0], np.array([[0.9, 0.1, 0], [0, 0.9, 0.1], [0, 0, 1]])
        hmm.means_ = np.mean([token[np.array([1, 3, 5]) * len(token) // 6] for token in label_tokens], axis=0)
        hmm.fit(np.concatenate(label_tokens), list(map(len, label_tokens)))
        models.append((hmm.transmat_, hmm.means_, np.diagonal(hmm.covars_, axis1=1, axis2=2)))
    np.savez(sys.stdout.buffer, *zip(*models, strict=True))


def classify_hmmlearn(archive, model_path):
    from hmmlearn.hmm import GaussianHMM

    models = []
    for parameters in zip(*np.load(model_path).values(), strict=True):
        models.append(hmm := GaussianHMM(3))
        hmm.startprob_, (hmm.transmat_, hmm.means_, hmm.covars_) = np.eye(3)[0], parameters
    for key, frames in read_tokens(archive).items():
        print(key, np.argmax([hmm.score(frames) for hmm in models]))


def join_scores_to_trials(scores, trials):
    import pandas as pd

    files = {"score": scores, "label": trials}
    left, right = (pd.read_csv(path, sep="\t", names=["speaker", "key", name]) for name, path in files.items())
    return left.merge(right, on=["speaker", "key"])


def run_pandas_det(scores, trials):
    from sklearn.metrics import det_curve

    table = join_scores_to_trials(scores, trials)
    false_alarm, miss, _ = det_curve(table["label"] == "target", table["score"])
    print(miss[np.abs(miss - false_alarm).argmin()])


def run_sklearn_calibration(scores, trials):
    from sklearn.linear_model import LogisticRegression

    table = join_scores_to_trials(scores, trials)
    write_result(LogisticRegression(class_weight="balanced").fit(table[["score"]], table["label"] == "target").coef_)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    globals()[sys.argv[1]](*sys.argv[2:])

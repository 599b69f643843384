"""Other programs' features for accuracy_verification.py. Each function maps {key: path} to {key: array}."""

import subprocess
import tempfile
from pathlib import Path

import kaldi_native_fbank
import kaldiio
import numpy as np
import onnxruntime
import soundfile
import soxr

KALDI_PIPELINE = """
compute-mfcc-feats --dither=0 --sample-frequency=8000 --num-ceps=20 --frame-length=20 scp:wav.scp ark:mfcc
compute-vad ark:mfcc ark:speech
add-deltas --delta-order=1 ark:mfcc ark:- | select-voiced-frames ark:- ark:speech ark:- |
  select-feats 1-19,21-39 ark:- ark:selected
compute-cmvn-stats ark:selected ark:sums
apply-cmvn ark:sums ark:selected ark:features
"""
SNACK_SCRIPT = """
package require sound
snack::sound s
foreach path [glob *.wav] {
    s read $path
    set f [open $path.f0 w]; puts $f [join [s pitch -method esps -minpitch 50 -maxpitch 500] \\n]; close $f
    set f [open $path.formants w]; puts $f [join [s formant] \\n]; close $f
}
"""
SNACK_FORMANT_DELAY_FRAMES = 2


def write_wav_files(paths, directory):
    for index, path in enumerate(paths.values()):
        soundfile.write(Path(directory, f"{index}.wav"), *soundfile.read(path, dtype="int16"))


def extract_kaldi_mfccs(paths):
    """19 MFCCs with deltas, an energy detector and mean subtraction."""
    with tempfile.TemporaryDirectory() as directory:
        write_wav_files(paths, directory)
        Path(directory, "wav.scp").write_text("".join(f"{key} {index}.wav\n" for index, key in enumerate(paths)))
        subprocess.run(
            ["bash", "-eo", "pipefail", "-c", KALDI_PIPELINE], cwd=directory, check=True, capture_output=True
        )
        return dict(kaldiio.load_ark(f"{directory}/features"))


def extract_snack_features(paths):
    """Log F0, and F1 to F4 and B1 to B4 in radians, of the frames with an F0 under 350 Hz."""
    features = {}
    with tempfile.TemporaryDirectory() as directory:
        write_wav_files(paths, directory)
        subprocess.run(["tclsh"], input=SNACK_SCRIPT, cwd=directory, check=True, capture_output=True, text=True)
        for index, key in enumerate(paths):
            f0 = np.loadtxt(f"{directory}/{index}.wav.f0")[SNACK_FORMANT_DELAY_FRAMES:, 0]
            formants = np.loadtxt(f"{directory}/{index}.wav.formants")[: len(f0)]
            rows = np.flatnonzero((f0[: len(formants)] > 0) & (f0[: len(formants)] < 350))
            features[key] = np.column_stack([np.log(f0[rows]), formants[rows] * 2 * np.pi / 8000])
    return features


def extract_plain_embeddings(paths, model):
    """A 3D-Speaker network as its authors use it: the whole recording, with kaldi-native-fbank and onnxruntime."""
    session_options, fbank_options = onnxruntime.SessionOptions(), kaldi_native_fbank.FbankOptions()
    session_options.intra_op_num_threads = 1
    fbank_options.frame_opts.dither, fbank_options.mel_opts.num_bins = 0, 80
    session, embeddings = onnxruntime.InferenceSession(model, session_options), {}
    for key, path in paths.items():
        fbank = kaldi_native_fbank.OnlineFbank(fbank_options)
        fbank.accept_waveform(16000, soxr.resample(*soundfile.read(path, dtype="float32"), 16000))
        frames = np.array([fbank.get_frame(index) for index in range(fbank.num_frames_ready)], np.float32)
        embeddings[key] = session.run(None, {session.get_inputs()[0].name: (frames - frames.mean(axis=0))[None]})[0][0]
    return embeddings

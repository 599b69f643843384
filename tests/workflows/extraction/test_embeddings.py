import hashlib
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import kaldi_native_fbank
import numpy as np
import onnxruntime
import pytest
import soundfile

from speechtools import InputError, open_archive, read_audio
from speechtools.settings.extraction import EmbeddingSettings
from speechtools.workflows.corpus.sources import find_corpus
from speechtools.workflows.extraction.embeddings import extract_embeddings
from tests.embedding_model import DIMENSION, write_embedding_model


def extract_rows(audio, model, jobs=1, **options):
    stream = extract_embeddings(find_corpus(audio), EmbeddingSettings(**options), model=str(model), jobs=jobs)
    return {utterance.key: utterance.frames[0] for utterance in stream.utterances}


def compute_reference_embedding(samples, model, window, scale):
    options = kaldi_native_fbank.FbankOptions()
    options.frame_opts.dither, options.frame_opts.window_type, options.mel_opts.num_bins = 0, window, 80
    extractor = kaldi_native_fbank.OnlineFbank(options)
    extractor.accept_waveform(16000, samples * scale)
    extractor.input_finished()
    frames = np.array([extractor.get_frame(i) for i in range(extractor.num_frames_ready)])
    embedding = onnxruntime.InferenceSession(model).run(None, {"feats": (frames - frames.mean(axis=0))[None]})[0][0]
    return embedding / np.linalg.norm(embedding)


@pytest.mark.parametrize(
    ("framework", "window", "scale"), [("wespeaker", "hamming", 32768), ("3d-speaker", "povey", 1)]
)
def test_front_end_from_metadata_matches_kaldi_native_fbank(tmp_path, framework, window, scale):
    model = write_embedding_model(tmp_path / "model.onnx", {"framework": framework})
    samples = (np.random.default_rng(0).normal(0, 0.05, 16000) * np.linspace(0.5, 1.4, 16000)).astype(np.float32)
    soundfile.write(tmp_path / "noise.wav", samples, 16000, "FLOAT")
    row = extract_rows(tmp_path / "noise.wav", model, detect_speech=False)["noise"]
    np.testing.assert_allclose(row[:-1], compute_reference_embedding(samples, model, window, scale), atol=1e-3)
    assert row[-1] == pytest.approx(0.98)


def test_real_model_matches_its_reference_pipeline(data):
    audio, model = data / "etsi/librivox_0880_16k.wav", data / "models/campplus.onnx"
    (row,) = extract_rows(audio, model, detect_speech=False).values()
    assert row[:-1] @ compute_reference_embedding(read_audio(audio)[0], model, "povey", 1) > 0.999


def test_gain_and_surrounding_noise_barely_change_the_row_and_non_speech_is_nan(corpus, tmp_path):
    samples, rate = read_audio(corpus / "audio/s01/01.wav")
    noise = np.random.default_rng(0).normal(0, 2e-4, 4 * rate)
    signals = {"plain": samples, "quiet": samples / 300, "padded": np.r_[noise, samples, noise], "noise": 100 * noise}
    for name, signal in (signals | {"empty": samples[:0]}).items():
        soundfile.write(tmp_path / f"{name}.wav", signal, rate, "FLOAT")
    rows = extract_rows(tmp_path, corpus / "model.onnx")
    np.testing.assert_allclose(rows["quiet"], rows["plain"], atol=1e-3)
    assert rows["padded"][:-1] @ rows["plain"][:-1] > 0.95
    assert rows["padded"][-1] == pytest.approx(rows["plain"][-1], abs=0.6)
    for name in "noise", "empty":
        assert np.isnan(rows[name][:-1]).all() and rows[name][-1] == 0


def test_long_recording_is_chunked_identically_for_any_job_count(corpus, tmp_path):
    samples, rate = read_audio(corpus / "audio/s01/01.wav")
    soundfile.write(tmp_path / "long.wav", np.resize(samples, 80 * rate), rate)
    one, two = (extract_rows(tmp_path, corpus / "model.onnx", jobs)["long"] for jobs in (1, 2))
    np.testing.assert_array_equal(one, two)
    assert one.shape == (DIMENSION + 1,) and 50 < one[-1] <= 80


def test_front_end_is_never_guessed(corpus, tmp_path):
    audio, bare = corpus / "audio/s01/01.wav", write_embedding_model(tmp_path / "bare.onnx", {})
    with pytest.raises(InputError, match="Give --preset wespeaker or 3d-speaker"):
        extract_rows(audio, bare)
    np.testing.assert_array_equal(
        extract_rows(audio, bare, preset="wespeaker")["01"], extract_rows(audio, corpus / "model.onnx")["01"]
    )
    with pytest.raises(InputError, match="names the front end 'wespeaker'"):
        extract_rows(audio, corpus / "model.onnx", preset="3d-speaker")
    with pytest.raises(InputError, match="names the front end 'nemo'"):
        extract_rows(audio, write_embedding_model(tmp_path / "nemo.onnx", {"framework": "nemo"}), preset="wespeaker")


def test_unusable_models_and_a_missing_extra_name_the_remedy(corpus, tmp_path, monkeypatch):
    audio = corpus / "audio/s01/01.wav"
    (tmp_path / "cut.onnx").write_bytes((corpus / "model.onnx").read_bytes()[:5000])
    for model, message in (tmp_path / "cut.onnx", "truncated"), ("a/b/c.onnx", "no model file"), ("hf://a", "no file"):
        with pytest.raises(InputError, match=message):
            extract_rows(audio, model)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(InputError, match=r"speechtools\[embeddings\]"):
        extract_rows(audio, corpus / "model.onnx")


def test_default_model_is_fetched_from_a_hub_and_its_hash_is_in_the_signature(demo, run):
    content = Path(write_embedding_model(demo / "bare.onnx", {})).read_bytes()
    sha256 = hashlib.sha256(content).hexdigest()

    class MockHub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            is_default = self.path == "/Wespeaker/wespeaker-voxceleb-resnet34-LM/resolve/main/voxceleb_resnet34_LM.onnx"
            self.send_response(200 if is_default else 404)
            for header in (
                ("X-Repo-Commit", "0" * 40),
                ("ETag", f'"{sha256}"'),
                ("Content-Length", len(content) * is_default),
            ):
                self.send_header(*header)
            self.end_headers()
            return is_default

        def do_GET(self):
            self.wfile.write(content * self.do_HEAD())

    with HTTPServer(("127.0.0.1", 0), MockHub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        environment = (
            f"HF_ENDPOINT=http://127.0.0.1:{server.server_port} HF_HOME=hub HF_HUB_CACHE=hub NO_PROXY=127.0.0.1"
        )
        command = f"{environment} HF_HUB_ETAG_TIMEOUT=10 speechtools extract-embeddings audio/s01/01.wav -o e.h5"
        run(command)
        error = run(f"{command} --model hf://owner/absent/model.onnx", 1).stderr
        server.shutdown()
    assert error.count("\n") == 1 and "Cannot download hf://owner/absent/model.onnx" in error
    signature = open_archive(demo / "e.h5").header.columns[0].signature
    assert signature == (("extract-embeddings", {"model": f"sha256:{sha256}", "front_end": "wespeaker"}),)

import kaldi_native_fbank
import numpy as np
import pytest
from scipy.signal import lfilter

from speechtools import read_audio
from speechtools.frontend.cepstra.filterbank import FilterbankConfig, compute_log_energies


@pytest.mark.parametrize(("window_shape", "full_scale"), [("povey", 32768), ("hamming", 32768), ("povey", 1)])
def test_fbank_matches_kaldi(data, window_shape, full_scale):
    samples, rate = read_audio(data / "etsi/librivox_0880_16k.wav")
    options = kaldi_native_fbank.FbankOptions()
    options.frame_opts.dither, options.frame_opts.window_type, options.mel_opts.num_bins = 0, window_shape, 80
    oracle = kaldi_native_fbank.OnlineFbank(options)
    oracle.accept_waveform(rate, (samples * full_scale).tolist())
    oracle.input_finished()
    expected = [oracle.get_frame(i) for i in range(oracle.num_frames_ready)]
    config = FilterbankConfig(rate, 80, window_shape, full_scale=full_scale)
    errors = np.abs(compute_log_energies(samples, 160 * np.arange(len(expected)), config)[:, :-1] - expected)
    # In a narrow band at a deep spectral null, both programs show their float32 rounding.
    assert np.quantile(errors, 0.9999) < 1e-3
    assert errors.max() < 3e-3


@pytest.mark.parametrize("length", [200, 201, 203, 131_089])
def test_etsi_energy_follows_the_recursive_dc_filter(length):
    samples = np.random.default_rng(length).normal(0.3, 0.1, length).astype(np.float32)
    last_frame = 32768 * lfilter([1, -1], [1, -0.999], samples.astype(np.float64))[-200:]
    energies = compute_log_energies(samples, np.array([length - 200]), FilterbankConfig(8000, is_etsi=True))
    assert energies[0, -1] == pytest.approx(np.log(last_frame @ last_frame), abs=1e-5)

import json
import shutil

import numpy as np
import pytest
import soundfile

from speechtools import open_archive


def test_kaldi_directory_with_channels_and_pipes(run, demo):
    channels = [soundfile.read(demo / f"audio/s0{n}/01.wav", frames=32000, dtype="int16")[0] for n in (1, 2)]
    soundfile.write(demo / "call.wav", np.column_stack(channels), 16000)
    (demo / "kaldi").mkdir()
    (demo / "kaldi/wav.scp").write_text("call cat call.wav |\n")
    (demo / "kaldi/segments").write_text("a call 0.5 1.0 0\nb call 0.25 1.5 1\n")
    assert "--allow-pipes" in run("speechtools extract-mfcc kaldi -o x.h5", 1).stderr
    run("speechtools extract-mfcc kaldi --allow-pipes -o x.h5")
    cut, whole = open_archive(demo / "x.h5"), open_archive(demo / "mfcc.h5")
    np.testing.assert_allclose(cut["a"], whole["s01/01"][49:99], atol=1e-3)
    np.testing.assert_allclose(cut["b"], whole["s02/01"][24:149], atol=1e-3)
    (demo / "kaldi/segments").write_text("a call 0.5 9 0\n")
    assert "to 9 s, but" in run("speechtools extract-mfcc kaldi --allow-pipes -o x.h5", 1).stderr


@pytest.mark.parametrize("converter", ["sox audio/s01/01.wav -t wav - trim 0", "ffmpeg -i audio/s01/01.wav -f wav -"])
def test_audio_on_a_pipe_is_read_to_its_end(run, demo, converter):
    if not shutil.which(converter.split()[0]):
        pytest.skip(f"{converter.split()[0]} is not installed")
    run(f"{converter} | speechtools extract-mfcc - -o x.h5")
    np.testing.assert_array_equal(open_archive(demo / "x.h5")["stdin"], open_archive(demo / "mfcc.h5")["s01/01"])


def test_directory_with_accents_spaces_and_other_files(run, demo):
    directory = demo / "my recordings/Jose\u0301 M"
    directory.mkdir(parents=True)
    shutil.copy(demo / "audio/s01/01.wav", directory / "take 1.WAV")
    for clutter in ".DS_Store", "._take 1.WAV", "notes.txt":
        (directory / clutter).write_text("clutter")
    run("speechtools extract-mfcc 'my recordings' -o x.h5; speechtools info x.h5 --keys -o keys")
    assert run("speechtools select x.h5 --keys keys | speechtools info --keys").stdout == "José M/take 1\n"


def test_mixed_rates_need_an_explicit_rate(run, demo):
    soundfile.write(demo / "audio/phone.wav", np.zeros(8000), 8000)
    assert "--rate 8000" in run("speechtools extract-mfcc audio --skip-bad -o x.h5", 1).stderr
    run("speechtools extract-mfcc audio --rate 8000 -o x.h5")
    assert len(open_archive(demo / "x.h5")) == 33


def test_bad_recording_fails_unless_skipped(run, demo):
    (demo / "audio/s04/bad.wav").write_text("not audio")
    assert "s04/bad.wav" in run("speechtools extract-mfcc audio -o x.h5", 1).stderr
    assert not list(demo.glob("*x.h5*"))
    report = json.loads(run("speechtools extract-mfcc audio --skip-bad | speechtools info --json").stdout)
    assert (report["utterances"], list(report["skipped"])) == (32, ["s04/bad"])


@pytest.mark.parametrize("command", ["extract-mfcc", "get-f0", "track-formants"])
def test_features_do_not_depend_on_jobs_or_order(run, demo, command):
    samples = np.concatenate([soundfile.read(path)[0] for path in sorted(demo.glob("audio/*/*.wav"))])
    soundfile.write(demo / "long.wav", samples, 16000)
    assert len(samples) > 80 * 16000
    run(f"speechtools {command} long.wav audio/s01 -j 1 -o a.h5; speechtools {command} audio/s01 long.wav -j 8 -o b.h5")
    assert (demo / "a.h5").read_bytes() == (demo / "b.h5").read_bytes()


def test_output_never_replaces_an_input_of_a_kaldi_directory(run, demo):
    (demo / "kaldi").mkdir()
    shutil.copy(demo / "audio/s01/01.wav", demo / "take1")
    (demo / "kaldi/wav.scp").write_text("a take1\n")
    (demo / "kaldi/segments").write_text("x a 0 1\n")
    for target in "kaldi/segments", "take1":
        assert "both an input and an output" in run(f"speechtools extract-mfcc kaldi -o {target}", 2).stderr

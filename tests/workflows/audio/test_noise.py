import numpy as np
import pytest
import soundfile

from speechtools.io.hdf5.archive_reader import open_archive
from speechtools.settings.audio import NoiseSettings
from speechtools.workflows.audio.noise import add_noise
from speechtools.workflows.corpus.sources import find_corpus


def compute_snr(clean, noisy):
    return 10 * np.log10(clean.var() / (noisy - clean).var())


@pytest.fixture
def tone(tmp_path):
    """Two recordings of a tone between pauses, in `in/`."""
    samples = 0.1 * np.sin(np.arange(24000) * 0.3) * (np.abs(np.arange(24000) - 12000) < 4000)
    (tmp_path / "in/é 1").mkdir(parents=True)
    for name in "é 1/a.b", "007":
        soundfile.write(tmp_path / f"in/{name}.wav", samples, 8000)
    return soundfile.read(tmp_path / "in/007.wav")[0]


def test_snr_is_exact_and_noise_depends_only_on_key_and_seed(run, tmp_path, tone):
    run("speechtools add-noise in --snr 5 -o all -j 2; speechtools add-noise in/007.wav --snr 5 -o one -j 1")
    run("speechtools add-noise in --snr 5 -o seeded --seed 1")
    first, other, seeded = (soundfile.read(tmp_path / f"{n}.wav")[0] for n in ("all/007", "all/é 1/a.b", "seeded/007"))
    assert compute_snr(tone, first) == pytest.approx(5, abs=0.001)
    assert (tmp_path / "all/007.wav").read_bytes() == (tmp_path / "one/007.wav").read_bytes()
    assert np.abs(np.corrcoef([first - tone, other - tone, seeded - tone])[0, 1:]).max() < 0.05


def test_each_shard_has_its_own_directory_even_if_it_is_empty(run, tone):
    run("for i in 1 2 3; do speechtools add-noise in --shard $i/3 -o part$i; done")
    assert run("speechtools extract-mfcc part? | speechtools info --keys").stdout == "007\né 1/a.b\n"
    assert "holds shard 1/3" in run("speechtools add-noise in --shard 2/3 -o part1", 1).stderr


def test_training_and_test_get_different_halves_of_a_resampled_noise(run, tmp_path, tone):
    times = np.arange(22050) / 22050
    hum = 0.5 * np.concatenate([np.sin(2 * np.pi * frequency_hz * times) for frequency_hz in (1000, 3000)])
    soundfile.write(tmp_path / "hum.wav", np.column_stack([0 * hum, hum]), 22050)
    for part, frequency_hz in ("train", 1000), ("test", 3000):
        run(f"speechtools add-noise in --noise hum.wav --part {part} -o {part}")
        power = np.abs(np.fft.rfft(soundfile.read(tmp_path / part / "007.wav")[0] - tone)) ** 2
        assert power[3 * frequency_hz] > 0.99 * power.sum()


def test_loud_mixture_is_attenuated_without_clipping(run, tmp_path, tone):
    assert "Attenuated 2 recordings" in run("speechtools add-noise in --snr -25 -o out").stderr
    noisy = np.abs(soundfile.read(tmp_path / "out/007.wav")[0])
    assert noisy.max() < 1
    assert (noisy > 0.998).sum() == 1


def test_segments_keep_their_keys_and_times(run, tmp_path, tone):
    (tmp_path / "segments").write_text("x 007 1.0 1.5\ny 007 2.25 -1\n")
    run("speechtools add-noise in --segments segments -o out; speechtools extract-mfcc out -o out.h5")
    run("speechtools extract-mfcc in --segments segments -o in.h5")
    with open_archive(tmp_path / "in.h5") as clean, open_archive(tmp_path / "out.h5") as noisy:
        assert list(noisy) == ["x", "y"]
        assert all((clean.times(key) == noisy.times(key)).all() for key in clean)


def test_denoise_raises_snr_and_copies_recordings_without_pauses(run, tmp_path, tone):
    run("speechtools add-noise in --snr 5 -o noisy; speechtools denoise noisy -o cleaned")
    assert compute_snr(tone, soundfile.read(tmp_path / "cleaned/007.wav")[0]) > 18
    soundfile.write(tmp_path / "steady.wav", tone[9000:15000], 8000)
    assert "unchanged" in run("speechtools denoise steady.wav -o same").stderr
    assert (soundfile.read(tmp_path / "same/steady.wav")[0] == tone[9000:15000]).all()


def test_invalid_input_leaves_existing_files_intact(run, tmp_path, tone):
    run("speechtools add-noise in -o out")
    before = (tmp_path / "out/007.wav").read_bytes()
    assert "holds the input" in run("speechtools denoise out -o out", 2).stderr
    assert "would be lost" in run("speechtools denoise out -o in", 1).stderr
    soundfile.write(tmp_path / "quiet.wav", np.zeros(8000), 8000)
    assert "quiet.wav is silent" in run("speechtools add-noise in --noise quiet.wav -o out", 1).stderr
    (tmp_path / "in/bad.wav").write_text("no audio")
    assert "bad.wav" in run("speechtools add-noise in --snr 0 -o out", 1).stderr
    assert (tmp_path / "out/007.wav").read_bytes() == before
    run("speechtools add-noise in --skip-bad -o out")
    assert (tmp_path / "out/skipped.tsv").read_text().startswith("bad\t")


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("equalize in --like out -o out", 2, "holds the input"),
        ("add-noise in --noise out/007.wav -o out", 2, "holds the input"),
        ("add-noise wav.scp --allow-pipes -o out", 2, "holds the input"),
        ("denoise in -o out", 1, "output of `add-noise`"),
        ("extract-mfcc in | speechtools export --format htk -o out", 1, "output of `add-noise`"),
    ],
)
def test_output_directory_is_not_replaced_by_its_reader_or_another_command(
    run, tmp_path, tone, command, status, message
):
    add_noise(find_corpus(tmp_path / "in"), tmp_path / "out", NoiseSettings())
    (tmp_path / "wav.scp").write_text("a cat out/007.wav |\n")
    before = (tmp_path / "out/007.wav").read_bytes()
    assert message in run(f"speechtools {command}", status).stderr
    assert (tmp_path / "out/007.wav").read_bytes() == before
